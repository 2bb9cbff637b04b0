"""The profiler's options by name, as `record` and `capture` take them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from typing import TypeAlias

from xtrace.recording.errors import RecordingError

Options: TypeAlias = Mapping[str, bool | int | str]

# The fields of XLA's `ProfileOptions` that choose what is recorded. Any other name goes into its
# `advanced_configuration`, whose keys each backend defines for itself.
DEFAULTS: Options = {
    "host_tracer_level": 2,
    "device_tracer_level": 1,
    "python_tracer_level": 0,  # tracing every call slows the host enough to starve the device
    "include_dataset_ops": True,
    "enable_hlo_proto": True,
}
_HIGHEST_LEVEL = 3
_NAME = re.compile(r"[a-z][a-z0-9_]{0,99}")
_NAMES_A_PLACE = re.compile(r"(^|_)(path|dir|directory|folder|file|filename)s?(_|$)")
_TEXT = re.compile(r"(?!.*\.\.)[\w ,.+-]{0,4096}", re.ASCII)


def checked(options: object) -> Options:
    """Checks options. A server accepts the same from a request, so none may lead to a file."""
    if not isinstance(options, Mapping):
        raise RecordingError(
            f"The profiler's options are a {type(options).__name__}. Give a dict, such as "
            "{'python_tracer_level': 1}."
        )
    for name, value in options.items():
        if remedy := _remedy(name, value):
            setting = f"{name}={value!r}"[:200]
            raise RecordingError(f"The profiler has no option {setting}. {remedy}")
    return dict(options)


def split(options: Options) -> tuple[Options, Options]:
    """Returns all the fields, and the advanced configuration."""
    fields = dict(DEFAULTS)
    for name in options.keys() & DEFAULTS.keys():
        fields[name] = (bool if isinstance(DEFAULTS[name], bool) else int)(options[name])
    return fields, {name: value for name, value in options.items() if name not in DEFAULTS}


def _remedy(name: object, value: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        return "Give a name such as python_tracer_level."
    if isinstance(DEFAULTS.get(name), bool):
        return "" if isinstance(value, int) and value in (0, 1) else "Give true or false."
    if name in DEFAULTS:
        is_level = isinstance(value, int) and 0 <= value <= _HIGHEST_LEVEL
        return "" if is_level else f"Give a level from 0 to {_HIGHEST_LEVEL}."
    if meant := difflib.get_close_matches(name, DEFAULTS, 1, cutoff=0.8):
        return f"Did you mean {meant[0]}?"  # the profiler would pass over it in silence
    if _NAMES_A_PLACE.search(name) or (isinstance(value, str) and not _TEXT.fullmatch(value)):
        return "Leave it out: xtrace passes on no option that could name a file."
    is_valid = type(value) in (str, bool) or (type(value) is int and abs(value) < 1 << 63)
    return "" if is_valid else "Give a whole number, true, false or a word."
