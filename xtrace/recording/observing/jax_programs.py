"""What JAX told a program apart by, from the keys of two of its private caches.

`pjit._infer_params_cached` is asked for each call, and `pjit._pjit_lower` for each program.
"""

from __future__ import annotations

import re
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# JAX runs an op outside a jit through a function of this file, one for each set of parameters.
_EAGER_OP = re.compile(r"jax[/\\]_src[/\\]dispatch\.py:\d+$")
_JAXS_OWN = re.compile(r"jax[/\\]_src[/\\]")


@dataclass(frozen=True)
class JitCall:
    function: weakref.ref[Any]
    jit: Any  # the arguments of `jax.jit`
    signature: Any
    avals: tuple[Any, ...]

    @property
    def origin(self) -> str:
        return str(self.jit.fun_sourceinfo)

    def statics(self) -> dict[str, Any]:
        values, keywords = self.signature.static_args, self.signature.static_arg_names
        positional = len(values) - len(keywords)
        given = positional + len(self.trees()) - len(self.signature.dynamic_arg_names)
        places = sorted(n + given if n < 0 else n for n in self.jit.static_argnums)[:positional]
        parameters = getattr(self.jit.fun_signature, "parameters", {}).values()
        known = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
        names = [known[n] if n < len(known) else f"argument {n}" for n in places]
        return dict(zip([*names, *keywords], values, strict=True))

    def trees(self) -> list[Any]:
        return list(self.signature.dynamic_arg_treedefs)


@dataclass(frozen=True)
class TracedProgram:
    """It holds neither the function nor the jaxpr, whose constants may be large arrays."""

    name: str
    origin: str  # such as "step at train.py:12"; for an eager loop, that of its bodies
    is_jaxs_own: bool
    parameters: dict[str, Any] | None  # of an eager op, except its bodies
    has_bodies: bool
    arguments: tuple[str, ...]  # such as "batch['x']"
    avals: tuple[Any, ...]
    shardings: dict[int, Any]  # by argument; JAX may leave out those that are not used
    layouts: dict[int, Any]
    options: dict[str, Any]
    context: tuple[Any, ...]  # JAX's settings
    outline: int  # a hash of its ops' kinds
    results: tuple[Any, ...]
    call: JitCall | None = None  # unknown under a transformation such as `grad`
    source: str = ""


def program_of(
    jaxpr: Any, context: Sequence[Any], others: Sequence[Any], named: Mapping[str, Any]
) -> TracedProgram:
    """From the arguments of `_pjit_lower`."""
    shardings, out_shardings, layouts, out_layouts, donated, mesh, name, *_, compiler = others
    # Recent versions have taken unused arguments out of the jaxpr by now.
    whole: Any = named.get("all_args_info", jaxpr)
    debug, avals = _opened(whole).debug_info, tuple(whole.in_avals)
    kept = sorted(named.get("kept_var_idx", range(len(avals))))
    names = debug.arg_names or ("",) * len(avals)
    origin, parameters, bodies = str(debug.func_src_info), None, []
    if _EAGER_OP.search(origin) and jaxpr.eqns:
        parameters = dict(jaxpr.eqns[-1].params)
        for key, value in list(parameters.items()):
            parts = value if isinstance(value, tuple | list) else [value]
            if inner := [_opened(p) for p in parts if hasattr(p, "eqns")]:
                bodies += [str(body.debug_info.func_src_info) for body in inner]
                del parameters[key]
    return TracedProgram(
        name=name,
        origin=" and ".join(bodies) or origin,
        is_jaxs_own=bool(_JAXS_OWN.search(" ".join(bodies) or origin)),
        parameters=parameters,
        has_bodies=bool(bodies),
        arguments=tuple(text or f"input {n}" for n, text in enumerate(names)),
        avals=avals,
        shardings=dict(zip(kept, shardings, strict=False)),
        layouts=dict(zip(kept, layouts, strict=False)),
        options={
            "the mesh": mesh,
            "out_shardings": (out_shardings, out_layouts),
            "donation": donated,
            **{f"the compiler's option {key}": value for key, value in compiler},
        },
        context=tuple(context),
        outline=hash(tuple(op.primitive.name for op in jaxpr.eqns)),
        results=tuple(jaxpr.out_avals),
    )


def _opened(jaxpr: Any) -> Any:
    return getattr(jaxpr, "jaxpr", jaxpr)
