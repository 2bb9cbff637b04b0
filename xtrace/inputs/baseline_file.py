"""Reads and writes a baseline, as JSON with a line for each module."""

from __future__ import annotations

import json
from typing import Any

import msgspec

from xtrace.base import limits
from xtrace.base.errors import BaselineError, UnreadableError
from xtrace.base.wording import natural_key
from xtrace.inputs import readers
from xtrace.inputs.figures import FORMAT_VERSION, Figures
from xtrace.inputs.readers.sniffing import encoding_of
from xtrace.inputs.sources.blob import Blob
from xtrace.inputs.sources.listing import Source, list_source

_EXPORT_AGAIN = "Write it again with `xtrace export --to baseline`."


class _Version(msgspec.Struct):
    baseline_format: int


def baselines_in(source: Source) -> list[Blob]:
    """The file, or those of a folder in the order of their names."""
    listing = list_source(source)
    named = (b for b in listing.blobs if listing.is_single_file or ".json" in b.file_name)
    found = sorted(filter(_is_baseline, named), key=lambda blob: natural_key(blob.name))
    if not found:
        remedy = "Write one with `xtrace export --to baseline`."
        raise UnreadableError(listing.name, "it is not a baseline", remedy)
    return found


def _is_baseline(blob: Blob) -> bool:
    try:
        readers.format_of(blob)
    except UnreadableError as error:
        return isinstance(error, BaselineError)
    return False


def read(blob: Blob) -> Figures:
    blob.download()
    with blob.unpacked() as stream:
        data = stream.read(limits.MAX_BASELINE_BYTES + 1)
    if len(data) > limits.MAX_BASELINE_BYTES:
        cause = f"it is over {limits.MAX_BASELINE_BYTES >> 20} MiB, the limit for a baseline"
        raise UnreadableError(blob.name, cause, "Give the capture instead.")
    try:
        text = data.decode(encoding_of(data))
        if msgspec.json.decode(text, type=_Version).baseline_format > FORMAT_VERSION:
            raise UnreadableError(
                blob.name, "a newer xtrace wrote this baseline", "Upgrade xtrace."
            )
        return msgspec.json.decode(text, type=Figures)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        is_unmerged = b"\n<<<<<<< " in data
        why = "it has a merge conflict" if is_unmerged else str(error)[:200]
        raise UnreadableError(
            blob.name, f"the baseline is damaged ({why})", _EXPORT_AGAIN
        ) from None


def text_of(figures: Figures) -> str:
    return _laid_out(msgspec.to_builtins(figures), "") + "\n"


def _laid_out(value: Any, indent: str, key: str = "") -> str:
    """A module or a list of numbers takes one line, so that a change of it is one in a review."""
    if isinstance(value, dict) and value:
        lay_out = _compact if key == "times" else _laid_out
        lines = (f"{_compact(k)}: {lay_out(v, f'{indent} ', k)}" for k, v in value.items())
        brackets = "{}"
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        lines, brackets = (_laid_out(item, f"{indent} ") for item in value), "[]"
    else:
        return _compact(value)
    body = ",\n".join(f"{indent} {line}" for line in lines)
    return f"{brackets[0]}\n{body}\n{indent}{brackets[1]}"


def _compact(value: Any, *_: str) -> str:
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    return text.encode(errors="replace").decode()
