"""One small model in Flax NNX and in Equinox, with the ways that people run its blocks."""

import jax
import jax.numpy as jnp

WIDTH, DEPTH = 8, 3

# Compiling the initializers would otherwise take most of the tests' time.
jax.config.update("jax_default_prng_impl", "unsafe_rbg")
jax.config.update("jax_disable_most_optimizations", True)


def nnx_library():
    from flax import nnx

    class MLP(nnx.Module):
        def __init__(self, width, rngs):
            self.up = nnx.Linear(width, width, rngs=rngs)
            self.down = nnx.Linear(width, width, rngs=rngs)

        def __call__(self, x):
            return self.down(jnp.tanh(self.up(x)))

    class Block(nnx.Module):
        def __init__(self, width, rngs):
            self.mlp = MLP(width, rngs)

        def __call__(self, x):
            return x + self.mlp(x)

    class GPT(nnx.Module):
        def __init__(self, run, seed=0, width=WIDTH, stacked=False):
            rngs = nnx.Rngs(seed)
            blocks = [Block(width, rngs) for _ in range(DEPTH)]
            self.blocks = stack(blocks) if stacked else nnx.List(blocks)
            self.head = nnx.Linear(width, width, rngs=rngs)
            self.run = run

        def __call__(self, x):
            return self.head(self.run(self.blocks, x))

        def encode(self, x):
            return jnp.sin(self.run(self.blocks, x))

    return GPT


def equinox_library():
    import equinox as eqx

    class MLP(eqx.Module):
        up: eqx.nn.Linear
        down: eqx.nn.Linear

        def __init__(self, width, key):
            self.up, self.down = (eqx.nn.Linear(width, width, key=k) for k in jax.random.split(key))

        def __call__(self, x):
            return jax.vmap(self.down)(jnp.tanh(eqx.filter_vmap(self.up)(x)))

    class Block(eqx.Module):
        mlp: MLP

        def __call__(self, x):
            return x + self.mlp(x)

    class GPT(eqx.Module):
        blocks: list
        head: eqx.nn.Linear
        run: object = eqx.field(static=True)

        def __init__(self, run, seed=0, width=WIDTH, stacked=False):
            key, *keys = jax.random.split(jax.random.key(seed), DEPTH + 1)
            blocks = [Block(MLP(width, k)) for k in keys]
            self.blocks = stack(blocks) if stacked else blocks
            self.head = eqx.nn.Linear(width, width, key=key)
            self.run = run

        def __call__(self, x):
            return jax.vmap(self.head)(self.run(self.blocks, x))

        def encode(self, x):
            return jnp.sin(self.run(self.blocks, x))

    return GPT


def stack(blocks):
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *blocks)


def apply(block, x):
    return block(x)


def each(call):
    """Runs the blocks one after the other, each through `call(block, x)`."""

    def run(blocks, x):
        for block in blocks:
            x = call(block, x)
        return x

    return run


def scanned(blocks, x):
    return jax.lax.scan(lambda x, block: (jax.checkpoint(apply)(block, x), None), x, blocks)[0]
