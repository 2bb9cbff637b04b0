"""The tables of what holds a device's memory."""

from __future__ import annotations

from xtrace.base.tables import columns as common
from xtrace.base.tables.columns import Table, flag, integer, share, text

_KINDS = (
    *("parameter", "optimizer-state", "input", "argument", "output", "constant"),
    *("activation", "gradient", "temporary"),
)
_PEAK_SHARE = share("peak_share", "The share of the program's peak")
_PADDING = integer("padding_bytes", "Bytes that only fill up a TPU's tiles")

MEMORY = Table(
    "program and module, including its ancestors and `(unscoped)`. Bytes are those of one device "
    "at the program's peak, with submodules except in `self_bytes`",
    (
        *(common.PROGRAM, common.MODULE, common.DEPTH),
        integer("self_bytes", "Bytes in the module's own buffers"),
        integer("total_bytes", "Bytes with submodules"),
        _PEAK_SHARE,
        _PADDING,
        *(integer(f"{kind.replace('-', '_')}_bytes", f"Bytes of kind `{kind}`") for kind in _KINDS),
    ),
)

BUFFERS = Table(
    "buffer that is live at its program's peak, the largest first",
    (
        common.PROGRAM,
        text("op", "The instruction that computes it"),
        common.MODULE,
        common.PHASE,
        text("kind", "One of " + ", ".join(f"`{kind}`" for kind in _KINDS)),
        text("shape", "Its shape on one device"),
        integer("bytes", "Its size on one device"),
        _PADDING,
        text("source", "The `file:line` that computes it, or that reads an argument"),
        _PEAK_SHARE,
        text("path", "The pytree path of the argument that it is, copies or replaces"),
        flag("inferred", "The module was not taken from its instruction's own name"),
    ),
)

DEVICE_MEMORY = Table(
    "core whose memory the capture describes",
    (
        common.CORE,
        common.HOST,
        integer("peak_bytes", "The most bytes in use at any allocation event", optional=True),
        integer("capacity_bytes", "The allocator's capacity, or else the GPU's", optional=True),
        text("program", "The program with the largest peak that ran there"),
        integer("program_bytes", "That program's peak", optional=True),
        integer("other_bytes", "`peak_bytes` minus `program_bytes`", optional=True),
        integer(
            "reserved_bytes",
            "The part of `peak_bytes` that is set aside for programs' temporaries",
            optional=True,
        ),
        share("fragmentation", "At the peak, the free bytes outside the largest free block"),
    ),
)
