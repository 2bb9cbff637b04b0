"""A run's figures for a comparison, apart from those of its modules."""

from __future__ import annotations

import dataclasses
import hashlib
import re

import msgspec
import numpy as np

from xtrace.analysis.census import devices_per_core, is_one_whole_mesh
from xtrace.analysis.idle import idle_per_step
from xtrace.analysis.peaks import main_without_peak, peaks
from xtrace.analysis.split import step_split
from xtrace.analysis.steps import StepTime, periods, step_time
from xtrace.base.arrays import PS_PER_US
from xtrace.base.wording import clipped
from xtrace.inputs.figures import FORMAT_VERSION, About, Figures, Idle, Peak, Series, Setup, Step
from xtrace.reports.heading import Capture, known
from xtrace.reports.utilization import Utilization
from xtrace.store.merge.selection import Selection
from xtrace.store.merge.view import View
from xtrace.store.reduce.model import FoundBy

_FOLDERS = re.compile(r"(?<![^\s=(])(?:\w+://|[A-Za-z]:[/\\]|[/\\~])\S*[/\\]")
_LEAST_IDLE_SHARE = 0.001  # of the step, for a cause to be kept
_LONGEST_VERSION = 120


def figures_of(view: View, whole: View) -> Figures:
    series = [_series(own, step) for own in view.by_series.values() if (step := step_time(own))]
    return Figures(FORMAT_VERSION, _about(view, whole), series, _peaks(view))


def filter_text(selection: Selection) -> str:
    return dataclasses.replace(selection, series=None).describe()


def _about(view: View, whole: View) -> About:
    capture, merged, chosen = Capture.of(whole), whole.merged, view.selection
    recordings = sorted(repr((each.digest, each.start_ns)) for each in merged.captures)
    return About(
        name=re.split(r"[/\\]", capture.run.rstrip("/"))[-1],
        framework=capture.framework,
        recording=hashlib.sha256("".join(recordings).encode()).hexdigest()[:16],
        has_times=merged.has_times,
        cores=f"{capture.cores_count} {capture.device}" if capture.cores_found else capture.cores,
        cores_found=capture.cores_found,
        cores_expected=capture.cores_expected,
        selected_cores=sum(bool(core.computed) for core in view.cores),
        is_one_whole_mesh=is_one_whole_mesh(whole),
        devices_per_core=devices_per_core(view),
        filter=filter_text(chosen),
        hides_ops=chosen.filters_ops,
        series_filter=None if chosen.series is None else " ".join(chosen.series),
        series_count=len(merged.series),
        lacks_main_peak=bool(main_without_peak(view)),
        setup=_setup(whole, capture),
    )


def _setup(whole: View, capture: Capture) -> Setup:
    """Where hosts differ, a version is that of each."""
    stated: dict[str, set[str]] = {}
    manifests = [each.manifest for each in whole.merged.captures if each.manifest]
    for versions in (
        *(c.versions for c in whole.merged.captures),
        *(m.versions for m in manifests),
    ):
        for name, version in versions.items():
            stated.setdefault(name, set()).add(clipped(_FOLDERS.sub("", version), _LONGEST_VERSION))
    flags = [manifest.flags for manifest in manifests if manifest.flags is not None]
    return Setup(
        capture.device,
        {name: " and ".join(sorted(stated[name])) for name in sorted(stated)},
        sorted({flag for own in flags for flag in own}) if flags else None,
    )


def _series(view: View, step: StepTime) -> Series:
    ops, use = view.merged.ops, Utilization.of(view, step_split(view))
    names = ops.program.map(lambda key: key.name)
    unfiltered = dataclasses.replace(view.selection, modules=(), phases=None, programs=())
    everything = View(view.merged, unfiltered, step.series) if view.selection.filters_ops else view
    least = _LEAST_IDLE_SHARE * step.mean_us * PS_PER_US
    found_by = view.merged.series[step.series].found_by
    return Series(
        step=msgspec.convert(step.record(), Step),
        is_named_by_job=found_by in (FoundBy.MARKERS, FoundBy.ANNOTATION),
        main_program=names.values[int(np.argmax(np.bincount(names.codes, everything.op_time)))],
        op_time_us=float(np.nansum(everything.times.per_step[~ops.waits_for_host])) / PS_PER_US,
        flops_per_step=use.flops_per_step if use else None,
        flops_coverage=use.coverage if use else None,
        mfu=known(use.model_share) if use else None,
        idle=[
            Idle(cause.kind, _FOLDERS.sub("", cause.name), float(time) / PS_PER_US)
            for cause, time in idle_per_step(view, view.cores).items()
            if time >= least
        ],
        periods_us=(periods(view) / PS_PER_US).tolist(),
    )


def _peaks(view: View) -> list[Peak]:
    program = view.merged.ops.program
    ran = {
        name: set(program.take(np.flatnonzero(own.times.per_step > 0)).values)
        for name, own in view.by_series.items()
    }
    return [
        Peak(key.name, key.label, int(size), [name for name in ran if key in ran[name]])
        for key, size, *_ in peaks(view)
    ]
