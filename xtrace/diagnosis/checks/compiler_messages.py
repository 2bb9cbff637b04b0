"""Reads the warnings of XLA's compiler, and its errors other than those of memory.

The text has been squeezed, so it has no spaces and no line breaks.
"""

from __future__ import annotations

import re

from xtrace.base.wording import clipped
from xtrace.hlo import scopes

_LONGEST_MESSAGE = 4000
_LONGEST_NAME = 120
_SHAPE = r"[a-z][a-z0-9]{0,15}\[[\d,]{0,200}\]"
_OP = re.compile(rf"(?:HLOoperation:?|\ds:)%?([\w.-]{{1,200}})=\(?({_SHAPE})")
_NAME = re.compile(r'op_name="([^"]{0,2000})"')
_SOURCE = re.compile(r'source_file="([^"]{0,500})"source_line=(\d{1,9})')
_OP_END = re.compile(r"Asthelastresort|Youprobablywant|Thisisn'tnecessarily|Involuntaryfull")
_LIMIT = re.compile(r"istaking>(\d{1,9})s")
_ARGUMENT = re.compile(
    rf"expectedparameter(\d{{1,9}})ofsize\d+\(({_SHAPE}[^ ]{{0,100}}?)\)butgotbuffer"
    rf"withincompatiblesize\d+\(({_SHAPE}(?:\{{[^}}]{{0,100}}\}})?)"
)
_BLOCK = re.compile(r"hastiling(\([\d,]{1,40}\)),butitsblockshape(\([\d,.]{1,80}\))")
_MULTIPLE = re.compile(r"indexindimension(\d{1,3})isamultipleof(\d{1,9})")
# By what the runtime says of a halt: the cause, and the remedy.
_HALTS = {
    r"observederrorsare:\[(Hardware|Network|Power)": (
        "The runtime blames the hardware, the network or the power.",
        "Run the job again. If the same host fails twice, take it out of the pool.",
    ),
    "launchgroup": (
        "The cores of one launch ran different programs.",
        "Give every host the same code, shapes, XLA_FLAGS and versions of JAX and libtpu.",
    ),
    "BoundsCheck": (
        "An op addressed memory outside its buffer.",
        "Check the indices and block specs of your Pallas kernels, for example in interpret mode.",
    ),
    "nonzerovalueuponexit": (
        "A kernel ended with a semaphore that nothing waited for.",
        "In your Pallas kernels, wait for each DMA that is started and each signal that is sent.",
    ),
}


def involuntary_remat(squeezed: str) -> tuple[str, str]:
    return (
        f"The partitioner replicates {_value(squeezed) or 'an array'} on every device, because it "
        "knows no direct way from one of its shardings to the next.",
        "Give the array the same sharding on both sides, or change one mesh axis at a time with "
        "jax.lax.with_sharding_constraint.",
    )


def constant_folding(squeezed: str) -> tuple[str, str]:
    limit = _LIMIT.search(squeezed[:_LONGEST_MESSAGE])
    return (
        f"The compiler took {f'over {limit[1]} s' if limit else 'long'} to compute "
        f"{_value(squeezed) or 'a value'} from constants.",
        "An array that the function closes over becomes a constant of the program. Pass it as "
        "an argument.",
    )


def _value(squeezed: str) -> str:
    """The shape of the op that a message quotes, with its name and its place."""
    if not (op := _OP.search(squeezed, 0, _LONGEST_MESSAGE)):
        return ""
    rest = _OP_END.split(squeezed[op.end() : op.end() + _LONGEST_MESSAGE])[0]
    name, source = _NAME.search(rest), _SOURCE.search(rest)
    place = [op[1]]
    if name and (module := scopes.parse(name[1]).module) != scopes.UNSCOPED:
        place.append(f"in {clipped(module, _LONGEST_NAME)}")
    if source:
        place.append(f"at {clipped(source[1], _LONGEST_NAME)}:{source[2]}")
    return f"{op[2]} ({' '.join(place)})"


def core_halt(squeezed: str) -> tuple[str, str]:
    message = "A TPU core halted in the middle of a program."
    for sign, (cause, remedy) in _HALTS.items():
        if re.search(sign, squeezed[:_LONGEST_MESSAGE]):
            return f"{message} {cause}", remedy
    return message, (
        "Look for an earlier error on any host. If there is none and the program has no kernel "
        "of yours, report it to XLA with a dump."
    )


def argument_mismatch(squeezed: str) -> tuple[str, str]:
    message = "An argument has another size in memory than the program was compiled for."
    if found := _ARGUMENT.search(squeezed[:_LONGEST_MESSAGE]):
        message += f" Argument {found[1]} should be {found[2]}, and is {found[3]}."
    return message, (
        "If only the layouts differ, the array or the program was saved under other flags or for "
        "other devices. Make both with the same XLA version, flags and topology."
    )


def misaligned_block(squeezed: str) -> tuple[str, str]:
    found = _BLOCK.search(squeezed[:_LONGEST_MESSAGE])
    sizes = f" The block is {found[2]}, and a tile {found[1]}." if found else ""
    return (
        f"A Pallas kernel's block does not fit the tiles of its array.{sizes}",
        "Make the block's last two dimensions multiples of the tile's, or as large as the array's.",
    )


def unproven_alignment(squeezed: str) -> tuple[str, str]:
    found = _MULTIPLE.search(squeezed[:_LONGEST_MESSAGE])
    what = (
        f"in dimension {found[1]} is a multiple of {found[2]}" if found else "is aligned to a tile"
    )
    return (
        f"The compiler cannot show that a Pallas kernel's index {what}.",
        "If it is, say so with pl.multiple_of. If not, pad the array or load an aligned block.",
    )
