"""All that a diff needs to know of one run, apart from its programs. A baseline stores just this.

Runs are compared only in this form, so a baseline and its capture cannot give different results.
The fields are a stored format: add ones with defaults, and raise the version for any other change.
"""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

FORMAT_VERSION = 1
Amount = Annotated[float, Meta(ge=0, le=1e30)]
Signed = Annotated[float, Meta(ge=-1e30, le=1e30)]
Count = Annotated[int, Meta(ge=0, le=1 << 62)]
Path = Annotated[str, Meta(pattern=r"\A(?:[^/]*/){0,512}[^/]*\Z")]


class Spread(Struct, frozen=True, array_like=True):
    """How a time varies from step to step."""

    deviation_us: Amount = 0
    most_above_mean_us: Amount = 0
    # Of the logarithms, and so only of a time that every step has.
    log_deviation: Amount | None = None
    log_below_mean: Amount | None = None  # the logarithm of the mean, less the mean logarithm


class Module(Struct, frozen=True, omit_defaults=True):
    """Microseconds of its own ops on one core."""

    forward: Amount = 0
    backward: Amount = 0
    recompute: Amount = 0
    other: Amount = 0
    # These two are parts of the above.
    waiting: Amount = 0  # in collectives, for a later core
    host_wait: Amount = 0
    spread: Spread | None = None
    total_spread: Spread | None = None  # with submodules, where that differs
    layers: tuple[Amount, ...] = ()  # in a scan, its time in each


class Modules(Struct, frozen=True):
    sampled_steps: Count  # that the spreads are of; 0 where there are none
    times: dict[Path, Module]


class Step(Struct, frozen=True):
    """As in the summary."""

    series: str
    source: str
    count: Count
    complete: Count
    averaged: Count
    mean_us: Amount | None
    median_us: Amount | None
    p99_us: Amount | None
    compute_us: Signed | None
    communication_us: Amount | None
    idle_us: Signed | None


class Idle(Struct, frozen=True):
    kind: str
    cause: str
    time_us: Amount


class Series(Struct, frozen=True):
    step: Step
    is_named_by_job: bool  # otherwise after its program
    main_program: str
    op_time_us: Signed  # of all ops in a step, whatever the filters, but for waits for the host
    flops_per_step: Annotated[float, Meta(gt=0)] | None
    flops_coverage: Signed | None
    mfu: Signed | None
    idle: list[Idle]
    periods_us: list[Amount]
    modules: Modules | None = None  # per step; None without a complete one


class Peak(Struct, frozen=True):
    program: str
    label: str
    peak_bytes: Count
    series: list[str]  # those in whose steps the program runs
    modules: dict[Path, Count] | None = None  # the bytes of their own, for the largest programs


class Remark(Struct, frozen=True):
    code: str
    message: str


class Setup(Struct, frozen=True):
    device: str
    versions: dict[str, str]
    flags: list[str] | None


class About(Struct, frozen=True):
    name: str
    framework: str
    recording: str  # equal for a capture and its copy, packed or not
    has_times: bool
    cores: str  # in words
    cores_found: Count | None
    cores_expected: Count | None
    selected_cores: Count
    is_one_whole_mesh: bool
    devices_per_core: Count
    filter: str  # in words, without that on the series
    hides_ops: bool
    series_filter: str | None
    series_count: Count  # whatever the filters
    lacks_main_peak: bool
    setup: Setup


class Figures(Struct, frozen=True):
    baseline_format: int
    about: About
    series: list[Series]  # the main one first
    peaks: list[Peak]  # the largest first
    # Only a baseline has the rest. They are costly, or can be had in full from the trace.
    findings: list[Remark] = []
    notes: list[Remark] = []
    totals: Modules | None = None  # per core, of a run without a complete step
    other_modules: list[str] = []  # those that ran only outside the filter or the series
    flops_per_call: Annotated[float, Meta(gt=0)] | None = None  # of programs without times
