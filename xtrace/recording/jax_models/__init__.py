"""Layer names for the models that run on JAX: Flax NNX, Equinox and torchax."""
