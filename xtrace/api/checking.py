"""`xtrace.check`: the findings of a capture, of the logs of its run, or of both."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from xtrace.api.loading import read
from xtrace.base.errors import XtraceError
from xtrace.diagnosis import checks
from xtrace.diagnosis.checks.finding import Finding, worst_first
from xtrace.diagnosis.checks.logs import check_logs
from xtrace.diagnosis.checks.neuron import check_neuron
from xtrace.diagnosis.checks.notes import notes
from xtrace.inputs.sources.listing import Source
from xtrace.inputs.sources.neuron import NeuronProfileError
from xtrace.inputs.topology import declared_cores
from xtrace.reports import Capture, Check, Fact
from xtrace.trace import Trace, whole_of


def check(
    source: Trace | Source | Iterable[Source] | None = None,
    logs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
    *,
    cross_check: bool = False,
    **options: Any,
) -> Check:
    """Is every core here, and can the capture be trusted?

    Args:
        source: A trace, or whatever `load` takes.
        logs: Paths of the run's logs, which can explain why it left no capture.
        cross_check: Compare each op's time with XProf's.
        options: Passed on to `load`.

    Raises:
        XtraceError: If the source cannot be read and there is nothing else to report.
    """
    paths = [logs] if isinstance(logs, str | os.PathLike) else logs
    from_logs = check_logs([os.fspath(path) for path in paths])
    if source is None:
        return Check(worst_first(from_logs))
    try:
        trace = source if isinstance(source, Trace) else read(source, **options)
    except NeuronProfileError as error:
        declared = declared_cores(options.get("expect_cores"), options.get("topology"))
        return _of_neuron(error, declared, from_logs)
    except XtraceError as error:
        if not from_logs:
            raise
        return Check(worst_first(from_logs), error=error)
    return _of_trace(trace, from_logs, cross_check)


def _of_trace(trace: Trace, from_logs: list[Finding], with_xprof: bool) -> Check:
    whole = whole_of(trace)
    capture, found, remarks = Capture.of(whole), checks.findings(whole), notes(whole)
    if with_xprof:
        whole.merged.require_times("times to compare with XProf's")
        from xtrace.diagnosis.checks.cross_check import cross_check

        differences, compared = cross_check(whole.merged)
        found, remarks = [*found, *differences], [*remarks, *compared]
    findings = worst_first([*from_logs, *found])
    return Check(
        findings, capture.facts, list(remarks), capture.cores_found, capture.cores_expected
    )


def _of_neuron(error: NeuronProfileError, declared: int | None, from_logs: list[Finding]) -> Check:
    expected, findings = check_neuron(error.cores, declared)
    facts = [Fact("Cores", f"{len(error.cores)} NeuronCores, by the file names")]
    return Check(worst_first([*from_logs, *findings]), facts, [], len(error.cores), expected, error)
