"""Checks the cores of an AWS Neuron profile, as far as its file names tell."""

from __future__ import annotations

from xtrace.base.wording import numbered
from xtrace.diagnosis.checks.finding import Finding


def check_neuron(
    cores: tuple[tuple[int, int], ...], declared: int | None
) -> tuple[int | None, list[Finding]]:
    """The number of cores expected, and the findings. `cores` are pairs of instance and core."""
    if not cores:
        return declared, [
            Finding(
                "host-only",
                "The Neuron profile has no device data: no .ntff file with content.",
                "Capture again with NEURON_RT_INSPECT_DEVICE_PROFILE=1.",
            )
        ]
    numbers = {number for _, number in cores}
    gaps = set(range(min(numbers), max(numbers))) - numbers
    expected = declared or (len(cores) + len(gaps) if gaps else None)
    if expected is None or len(cores) >= expected:
        return expected, []
    evidence = "as declared" if declared else "going by gaps in the file names"
    absent = f" Absent: {numbered('NeuronCore', gaps)}." if gaps else ""
    return expected, [
        Finding(
            "missing-cores",
            f"Only {len(cores)} of {expected} NeuronCores have a device profile, {evidence}.{absent}",
            "Profile in every worker process, and gather all their .ntff files in one folder.",
        )
    ]
