"""Which of the user's functions the Python tracer saw at work, and what it called in a library.

The tracer names only a file, without its folder, so libraries are told by the files through which
programs usually enter them.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from xtrace.base import limits
from xtrace.base.arrays import Flags, Ints, flags
from xtrace.base.intervals import Nesting, Spans
from xtrace.inputs.readers.model import Events
from xtrace.store.backends.host_roles import FRAME_PREFIX

_SHORTEST_FRAME_PS = 5_000_000  # a shorter call counts for its caller
_MOST_SHORT_CALLS = 100  # for each longer one; the longer ones were then interrupted
_FUNCTION = re.compile(r"\$(\S+):(\d+) (.+)", re.DOTALL)
_ANONYMOUS = ("<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>", "<lambda>")
_ENTRY_FILES = {
    "jax": "api api_util array array_constructors array_creation array_methods basearray compiler "
    "config core custom_derivatives dispatch dtypes functions indexing lax lax_numpy linear_util "
    "loops mesh multihost_utils partial_eval pjit pmap profiler pxla reductions scatter shard_map "
    "sharding sharding_impls slicing source_info_util stages tensor_contractions traceback_util "
    "tree tree_util ufunc_api ufuncs xla_bridge",
    "flax": "compilation extract frozen_dict graph graphlib module pytreelib rnglib scope statelib "
    "struct train_state variablelib",
    "keras": "callback_list epoch_iterator progbar traceback_utils",
    "loaders": "arrow_dataset data_loader dataloader iterator_ops parallel_loader prefetch",
    "numpy": "arrayprint fromnumeric npyio numeric shape_base",
    "orbax": "async_checkpointer checkpoint_manager checkpointer standard_checkpointer",
    "python": "connection decoder encoder handlers iostream synchronize thread",
    "torch": "functional grad_mode optimizer serialization torch_xla xla_model",
    "tqdm": "std",
}
_LIBRARY_FILES = frozenset(" ".join(_ENTRY_FILES.values()).split()) | sys.stdlib_module_names


class Calls(NamedTuple):
    """Nested spans in time order. The last two columns are rows of the labels, or -1."""

    spans: Spans
    function: Ints  # the user's innermost that has a name
    library: Ints  # what that function called, where the span is a library's


def frame_name(label: str) -> str:
    """`$data.py:10 load` as `load (data.py:10)`, and `$time sleep` as `time.sleep`."""
    if found := _FUNCTION.fullmatch(label):
        return f"{found[3]} ({found[1]}:{found[2]})"
    return label.removeprefix(FRAME_PREFIX).removeprefix("<unknown> ").replace(" ", ".", 1)


def frame_source(label: str) -> str:
    found = _FUNCTION.fullmatch(label)
    return f"{found[1]}:{found[2]}" if found else ""


def users_calls(frames: Events, labels: Sequence[str], users_files: Set[str]) -> Calls:
    """`frames` are in time order. `users_files` are known to be the user's, by their names."""
    is_long = frames.duration >= _SHORTEST_FRAME_PS
    is_quick = np.bincount(frames.kind) > _MOST_SHORT_CALLS * np.bincount(frames.kind, is_long)
    frames = frames.take(is_long & ~is_quick[frames.kind])
    spans = Spans(frames.start, frames.start + frames.duration)
    kinds, kind = np.unique(frames.kind, return_inverse=True)
    parsed = [_FUNCTION.fullmatch(labels[row]) for row in kinds.tolist()]
    is_users = _is_users([found[1] if found else "" for found in parsed], kind, spans, users_files)
    is_named = is_users & flags(found and found[3] not in _ANONYMOUS for found in parsed)[kind]
    parent = Nesting(*spans).parent
    owner = np.where(is_named, np.arange(len(frames)), parent)
    for _ in range(limits.MAX_NAME_DEPTH.bit_length()):
        owner = np.where(owner >= 0, owner[owner], -1)
    is_kept = is_users | (parent < 0) | is_users[parent]
    return Calls(
        Spans(spans.start[is_kept], spans.end[is_kept]),
        np.where(owner >= 0, frames.kind[owner], -1)[is_kept].astype(np.int64),
        np.where(is_users, -1, frames.kind)[is_kept].astype(np.int64),
    )


def _is_users(files: list[str], kind: Ints, spans: Spans, users_files: Set[str]) -> Flags:
    """An unknown file is the user's if anything but a library calls it. Builtins have no file."""
    is_library = flags(file not in users_files and _is_of_library(file) for file in files)[kind]
    in_library = Spans(spans.start[is_library], spans.end[is_library]).union()
    is_outside = ~is_library & (in_library.overlap(*spans) < spans.end - spans.start)
    found = {files[row] for row in np.unique(kind[is_outside]).tolist()} | set(users_files)
    return flags(file and file in found for file in files)[kind]


def _is_of_library(file: str) -> bool:
    is_private = file.startswith(("_", "<frozen")) and file != "__main__.py"
    return is_private or file.removesuffix(".py") in _LIBRARY_FILES
