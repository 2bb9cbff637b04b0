"""Recognises the profile folders of AWS Neuron, whose device data only Neuron's tools decode."""

from __future__ import annotations

import re
from collections.abc import Sequence

from xtrace.base.errors import ForeignFormatError
from xtrace.base.wording import count
from xtrace.inputs.sources.blob import Blob

_FILE = re.compile(r"(^ntrace\.pb|\.neff|\.ntff)$", re.IGNORECASE)
_CORE = re.compile(r"_instid_(\d{1,6})_vnc_(\d{1,6})\.ntff$", re.IGNORECASE)


class NeuronProfileError(ForeignFormatError):
    """The source holds a Neuron profile and no XLA capture."""

    cores: tuple[tuple[int, int], ...] = ()  # instance and NeuronCore


def is_neuron_file(blob: Blob) -> bool:
    return bool(_FILE.search(blob.file_name))


def describe(name: str, blobs: Sequence[Blob]) -> NeuronProfileError:
    matches = (_CORE.search(blob.name) for blob in blobs if blob.size)
    cores = tuple(sorted({(int(match[1]), int(match[2])) for match in matches if match}))
    error = NeuronProfileError(
        name,
        f"it holds an AWS Neuron profile with device data of {count(len(cores), 'NeuronCore')}, "
        "in a format that only Neuron's tools decode",
        "Open it with `neuron-profile view -d FOLDER` or Neuron Explorer.",
    )
    error.cores = cores
    return error
