"""Reads what an out-of-memory message says: the totals, and the largest buffers if it lists them.

The text has been squeezed, so it has no spaces and no line breaks.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from xtrace.base.byte_sizes import parse_size, size_text
from xtrace.base.patterns import lazy_pattern
from xtrace.base.wording import clipped
from xtrace.diagnosis.checks.finding import Finding
from xtrace.hlo import scopes
from xtrace.store.merge.view import View

DUMP_REMEDY = (
    'Run it with XLA_FLAGS="--xla_dump_to=dump --xla_dump_hlo_as_proto" and without a compilation '
    "cache (in JAX, JAX_ENABLE_COMPILATION_CACHE=false). Then `xtrace memory dump` names the layers."
)
_VMEM_REMEDY = (
    "One kernel or fusion needs more than the TPU's vector memory. Give a Pallas kernel smaller "
    "blocks, or raise the limit with LIBTPU_INIT_ARGS=--xla_tpu_scoped_vmem_limit_kib=N."
)
_SPARSE_CORE_REMEDY = (
    "The two share one memory. For the SparseCores' part, shard the embedding tables further or "
    "lower max_ids_per_partition. For the rest, use a smaller batch."
)
_EARLY_REMEDY = (
    "Shard the model further, or use a smaller batch. To learn which buffers are too large, let "
    "the compiler go on with LIBTPU_INIT_ARGS=--xla_tpu_impure_oom_fast_exit_threshold=-1."
)
_MOST_LISTED = 3
_LONGEST_ENTRY = 4000
_LONGEST_NAME = 120
_LONGEST_SENTENCE = 400

_SIZE = r"\d{1,18}(?:\.\d{1,9})?(?:[KMGT](?:iB)?|B|bytes)"
# What is needed, and of how much. The first that matches counts.
_TOTALS = [
    (
        lazy_pattern(
            pattern.replace("NEED", f"(?P<need>{_SIZE})").replace("HAVE", f"(?P<have>{_SIZE})")
        ),
        text,
    )
    for pattern, text in (
        ("UsedNEEDofHAVE", "The program needs {need} of {memory}, and there is {have}."),
        (
            r"requiredfor\w{0,60}\(NEED\)exceedsavailable\w{1,8}\(HAVE\)",
            "The program needs {need} of {memory}, and there is {have}.",
        ),
        (
            "RequiresNEED,hasHAVEavailable",
            "The compiler gave up early: the program needs {need} of {memory}, and there is {have}.",
        ),
        (
            rf"TensorCoreHbmusage:?NEED,SparseCoreHbmusage:?(?P<sparse>{_SIZE}),"
            "exceedingavailablebytes:?HAVE",
            "The program needs {need} of HBM, of which {sparse} for the SparseCores, and there is "
            "{have}.",
        ),
        ("withsizeNEEDandlimitHAVE", "One op needs {need} of {memory}, and its limit is {have}."),
        (
            r"Allocation\(size=(?P<need>\d{1,18})\)wouldexceedmemory\(size=(?P<have>\d{1,18})\)",
            "One buffer needs {need} of {memory}, and there is {have}.",
        ),
        (
            "Attemptingto(?:allocate|reserve)NEED.{0,80}?ThereareHAVEfree",
            "The device ran out of {memory} while the job ran: {need} more was asked for, and "
            "{have} was free.",
        ),
        (
            "(?:tryingtoallocate|toallocaterequestfor|Outofmemoryallocating)NEED",
            "The device ran out of {memory} while the job ran, when {need} more was asked for.",
        ),
    )
]
_MEMORY = lazy_pattern(
    r"(?:inmemoryspace|memoryon|space=|CompileTime(?:Scoped)?|TensorCore)([hvsc](?:bm|mem))",
    re.IGNORECASE,
)
_ENTRY = lazy_pattern(rf"(?:(?<![a-z])|(?<=Buffer))Size:({_SIZE})|Largestprogramallocationsin")
_NAME = lazy_pattern(r'op_name="([^"]{0,2000})"')
_TYPE = lazy_pattern(r'op_type="([^"]{0,200})"')
_SOURCE = lazy_pattern(r'source_file="([^"]{0,500})"source_line=(\d{1,9})')
_SHAPE = lazy_pattern(
    r"(?:[Ss]hape:|\[shape='|onstackfor%?[\w.-]{1,200}=\(?)([a-z][a-z0-9]{0,15}\[[\d,]{0,200}\])"
)
_UNPADDED = lazy_pattern(rf"Unpaddedsize:({_SIZE})")
_TAG = lazy_pattern(r"tag='(?:outputof|scopedmemoryfor)([\w.-]{1,200})")
_ONE_BUFFER = lazy_pattern(r"wouldexceedmemory\(size=\d+\)::#\w*\[shape=[^#]{0,600}")
_SEPARATOR = lazy_pattern(r"={10,}")


def refused_program(view: View) -> Iterator[Finding]:
    if refusal := view.merged.refusal:
        remedy = (
            "Shard or recompute what holds the peak, or use a smaller batch. "
            "trace.memory_report() names the layer."
        )
        yield Finding("out-of-memory", f"The compiler refused the program. {refusal}", remedy)


class Totals(NamedTuple):
    needed_bytes: int
    available_bytes: int | None
    wording: str


def totals(squeezed: str) -> Totals | None:
    """The first that the text states."""
    matches = [(found, text) for pattern, text in _TOTALS if (found := pattern.search(squeezed))]
    if not matches:
        return None
    found, text = min(matches, key=lambda match: match[0].start())
    have, sparse = (found.groupdict().get(key) for key in ("have", "sparse"))
    more = parse_size(sparse) if sparse else 0
    text = text.replace("{sparse}", size_text(more))
    return Totals(parse_size(found["need"]) + more, parse_size(have) if have else None, text)


def hbm_capacity(squeezed: str) -> int | None:
    """The capacity of HBM that a compiler's out-of-memory message states."""
    stated = totals(squeezed)
    return stated.available_bytes if stated and _memory(squeezed) == "HBM" else None


def _memory(squeezed: str) -> str:
    named = _MEMORY.search(squeezed, 0, _LONGEST_SENTENCE)
    return named[1].lower().replace("hbm", "HBM") if named else "memory"


def explain(squeezed: str) -> tuple[str, str]:
    """The message and the remedy, from text that begins with the error."""
    head = squeezed[: 2 * _LONGEST_ENTRY]
    memory = _memory(squeezed)
    message = f"The device ran out of {memory}."
    if stated := totals(head):
        need, have = size_text(stated.needed_bytes), size_text(stated.available_bytes)
        message = stated.wording.format(need=need, have=have, memory=memory)
    listed, one = _listed(squeezed), _ONE_BUFFER.search(head)
    if listed:
        lead = "The largest buffers are" if len(listed) > 1 else "The largest buffer is"
        message += f" {lead} {'; '.join(entry.text for entry in listed)}."
    elif place := _entry(None, one[0] if one else head if memory == "vmem" else "").text:
        message += f" It is {place}."
    if memory == "vmem":
        return message, _VMEM_REMEDY
    if one and not listed:
        return message, f"Shard that buffer, or compute it in parts. {DUMP_REMEDY}"
    if "SparseCoreHbmusage" in head:
        return message, f"{_SPARSE_CORE_REMEDY} {DUMP_REMEDY}"
    if "unlikelytohaveenoughmemory" in head:
        return message, f"{_EARLY_REMEDY} {DUMP_REMEDY}"
    if not listed:
        return message, f"The log names no buffer. {DUMP_REMEDY}"
    if listed[0].is_mostly_padding:
        return message, (
            "Most of the largest buffer is padding: a TPU rounds the last two dimensions up to "
            f"tiles of 8 x 128, so reshape it to end in large ones. {DUMP_REMEDY}"
        )
    return message, f"Shard or recompute the largest buffers, or use a smaller batch. {DUMP_REMEDY}"


class _Entry(NamedTuple):
    text: str
    is_mostly_padding: bool


def _listed(squeezed: str) -> list[_Entry]:
    """The first list of buffers. It is sorted, so it has ended where a size grows."""
    entries: list[_Entry] = []
    marks = list(_ENTRY.finditer(squeezed))
    smallest = None
    for mark, following in zip(marks, [*marks[1:], None], strict=False):
        if mark[1] is None:  # the head of a list
            if entries:
                break
            continue
        size = parse_size(mark[1])
        if len(entries) == _MOST_LISTED or (smallest is not None and size > smallest):
            break
        end = min(following.start() if following else len(squeezed), mark.end() + _LONGEST_ENTRY)
        body = _SEPARATOR.split(squeezed[mark.end() : end])[0]
        if _SHAPE.search(body):
            entries.append(_entry(size, body))
            smallest = size
    return entries


def _entry(size: int | None, body: str) -> _Entry:
    name, kind, shape, source, unpadded = (
        pattern.search(body) for pattern in (_NAME, _TYPE, _SHAPE, _SOURCE, _UNPADDED)
    )
    words = [size_text(size)] if size is not None else []
    if shape:
        words.append(f"of {shape[1]}" if words else shape[1])
    if tag := _TAG.search(body):
        words.append(f"of the op {tag[1]}")
    module = scopes.parse(name[1], kind[1] if kind else "").module if name else scopes.UNSCOPED
    if module != scopes.UNSCOPED:
        words.append(f"in {clipped(module, _LONGEST_NAME)}")
    if source:
        words.append(f"({clipped(source[1], _LONGEST_NAME)}:{source[2]})")
    text, values = " ".join(words), parse_size(unpadded[1]) if unpadded else 0
    if size is None or not 0 < values < size:
        return _Entry(text, False)
    text += (
        f", of which {size_text(size - values)} is padding ({size / values:.3g} times its values)"
    )
    return _Entry(text, 2 * values < size)
