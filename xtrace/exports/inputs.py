"""Recognises the files that an export must never replace, whether or not it read them."""

from __future__ import annotations

from pathlib import Path

from xtrace.base.errors import NoCaptureError, OwnExportError, UnreadableError
from xtrace.inputs import readers
from xtrace.inputs.sources import names, neuron
from xtrace.inputs.sources.blob import Blob
from xtrace.inputs.sources.listing import list_archive, local_blob


def is_profiler_data(path: Path) -> bool:
    """By content or by name, so that a damaged capture is spared too."""
    return _is_profiler_data(local_blob(str(path)))


def _is_profiler_data(blob: Blob) -> bool:
    is_named = (
        names.is_capture(blob.name) or names.is_manifest(blob.name) or neuron.is_neuron_file(blob)
    )
    if not blob.size:
        return is_named
    try:
        if archive := list_archive(blob):
            is_nested = blob.archive is not None
            return is_nested or bool(archive.damage) or any(map(_is_profiler_data, archive.blobs))
        readers.format_of(blob)
    except OwnExportError:
        return False
    except NoCaptureError:
        return is_named
    except UnreadableError:  # another profiler's, damaged, or closed to us: it may be one
        return True
    return True
