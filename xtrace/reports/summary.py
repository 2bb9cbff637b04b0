"""The summary: what was captured, why the step is slow, the module tree and the findings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from xtrace.analysis import steps
from xtrace.analysis.modules import modules
from xtrace.analysis.peaks import ProgramPeak, largest_peak
from xtrace.analysis.recording import Recording, recording
from xtrace.analysis.serving import Bucket, buckets
from xtrace.analysis.split import Split, step_split
from xtrace.analysis.steps import StepTime, step_time
from xtrace.base.arrays import PS_PER_US
from xtrace.base.notes import Note
from xtrace.base.rows import Rows
from xtrace.base.wording import duration
from xtrace.diagnosis import checks
from xtrace.diagnosis.causes import advise
from xtrace.diagnosis.causes.advice import Advice
from xtrace.diagnosis.checks.finding import Finding
from xtrace.diagnosis.checks.notes import notes
from xtrace.reports import tree, utilization
from xtrace.reports.advice import (
    advice_section,
    brief_advice_section,
    brief_records,
    unread_notes,
    untold_findings,
)
from xtrace.reports.budget import Item, budget, condensed
from xtrace.reports.document import (
    Document,
    Fact,
    Section,
    compose,
)
from xtrace.reports.heading import (
    JSON_SCHEMA,
    Capture,
    Filter,
    TimeBasis,
    known,
    remarks_record,
)
from xtrace.reports.loops import long_loops, loop_facts
from xtrace.reports.report import (
    Report,
    errors_section,
    facts_section,
    findings_section,
    notes_section,
    warnings_section,
    without,
)
from xtrace.reports.slow_steps import SlowSteps, StepContrast, recording_facts
from xtrace.reports.steps import describe_steps, split_fact
from xtrace.reports.summary_sections import (
    buckets_section,
    budget_section,
    rate_text,
    series_section,
    tree_section,
)
from xtrace.reports.utilization import Limit, Utilization
from xtrace.store.merge.view import View

_MOST_ADVICE = 3
# The tree makes room for advice and findings, so that all fit one screen.
_LINES_OF_A_REMARK = 5
_LEAST_TREE_ROWS = 9
_NOTEWORTHY_OVERLAP = 0.01  # of the busy time


@dataclass(frozen=True, repr=False)
class Summary(Report):
    capture: Capture
    filter: Filter | None
    basis: TimeBasis
    step: StepTime | None
    steps_text: str
    steps_detail: str  # the same without the median
    split: Split | None
    utilization: Utilization | None
    series: Rows
    buckets: list[Bucket]
    tokens_per_s: float | None
    loops: Rows  # the long ones
    recording: Recording | None
    slow_steps: SlowSteps
    contrast: StepContrast | None  # where one step is selected
    budget: list[Item]
    advice: list[Advice]
    op_time_us: float  # of all ops, on the basis
    overlap_us: float  # by how much that passes the time in which ops ran
    modules: Rows
    tree: tree.Tree
    limits: list[Limit]  # for each row of the tree
    findings: list[Finding]
    notes: list[Note]
    peak: ProgramPeak | None  # the largest of the selected programs
    is_folded: bool

    @classmethod
    def of(cls, view: View, whole: View, depth: int | None, is_folded: bool) -> Summary:
        split, table, op_time = step_split(view), modules(view), view.all_op_time / PS_PER_US
        overlap = _overlap(view, split)
        use, advice, findings = Utilization.of(view, split), advise(view), checks.findings(whole)
        slow, untold = SlowSteps.of(view), untold_findings(findings, advice)
        above_the_tree = min(len(advice), _MOST_ADVICE) + len(untold) + bool(slow.count)
        rows = max(tree.MOST_ROWS - _LINES_OF_A_REMARK * above_the_tree, _LEAST_TREE_ROWS)
        folded = tree.fold(view, depth, is_folded, rows)
        return cls(
            capture=Capture.of(whole),
            filter=Filter.of(view, whole),
            basis=TimeBasis.of(view),
            step=step_time(view),
            steps_text=describe_steps(view),
            steps_detail=describe_steps(view, with_median=False),
            split=split,
            utilization=use,
            series=steps.series(view),
            buckets=buckets(view),
            tokens_per_s=known(steps.tokens_per_s(view)),
            loops=long_loops(view),
            recording=recording(view.merged),
            slow_steps=slow,
            contrast=StepContrast.of(view),
            budget=budget(view, split, is_folded and depth is None) if split else [],
            advice=advice,
            op_time_us=op_time,
            overlap_us=overlap,
            modules=table if depth is None else table.take(table["depth"] < depth),
            tree=folded,
            limits=utilization.limits(view, [row.node.work for row in folded.rows]),
            findings=list(findings),
            notes=[
                *_overlap_notes(op_time, overlap),
                *utilization.cost_notes(view, use),
                *unread_notes(view),
                *notes(whole),
            ],
            peak=largest_peak(view),
            is_folded=is_folded,
        )

    @property
    def facts(self) -> list[Fact]:
        facts = self.capture.facts
        if self.filter is None:
            facts += recording_facts(self.recording)
        if self.capture.has_ops:
            facts.append(Fact("Steps", self.steps_text))
        if self.split:
            label, text = split_fact(self.split)
            facts.append(Fact(label, f"{text}, of all ops" if self.hides_ops else text))
        facts += loop_facts(self.loops)
        if self.tokens_per_s:
            facts.append(Fact("Tokens", f"{rate_text(self.tokens_per_s)} per second"))
        if self.utilization:
            facts.append(self.utilization.fact)
        if self.peak:
            whose = ", the largest of all series" if len(self.series) > 1 else ""
            facts.append(Fact("Memory", self.peak.text + whose))
        return [*facts, self.filter.fact] if self.filter else facts

    @property
    def hides_ops(self) -> bool:
        return self.filter is not None and self.filter.hides_ops

    def document(self) -> Document:
        """About one screen. The budget is condensed, and only the first advice is given."""
        return compose(
            facts_section(self.facts),
            errors_section(self.findings),
            series_section(self.series, self.basis),
            buckets_section(self.buckets),
            self.split and budget_section(condensed(self.budget), self.split),
            *self._further_sections(),
            brief_advice_section(self.advice, _MOST_ADVICE),
            warnings_section(untold_findings(self.findings, self.advice)),
            tree_section(self.tree, self.limits, self.basis),
            notes_section(self.notes, self.is_folded),
        )

    def page(self) -> Document:
        """For the HTML export and the dashboard, which have room for all, and trees of their own."""
        return compose(
            facts_section(self.facts),
            findings_section(untold_findings(self.findings, self.advice)),
            series_section(self.series, self.basis),
            buckets_section(self.buckets),
            self.split and budget_section(self.budget, self.split),
            *self._further_sections(),
            advice_section(self.advice) if self.advice else None,
            notes_section(self.notes),
        )

    def _further_sections(self) -> list[Section | None]:
        """Those that follow the budget on every surface."""
        return [self.contrast.section() if self.contrast else self.slow_steps.section()]

    def record(self) -> dict[str, Any]:
        """As `xtrace summarize --format json` prints it."""
        return {
            "schema": JSON_SCHEMA,
            **self.capture.record(),
            "filter": self.filter and self.filter.text,
            "filter_share": self.filter and known(self.filter.share),
            "basis": self.basis.record(),
            "step_us": self.step and known(self.step.median_us),
            "step": self.step and self.step.record(),
            "split": self.split and self.split.record(),
            **utilization.record(self.utilization),
            "series": self.series.records(),
            "buckets": [bucket._asdict() for bucket in self.buckets],
            "tokens_per_s": self.tokens_per_s,
            "loops": self.loops.records(),
            "recording": self.recording and self.recording.record(),
            "slow_step_count": self.slow_steps.count,
            "slow_steps": self.slow_steps.table.records(),
            "step_contrast": self.contrast and self.contrast.record(),
            "budget": [item._asdict() for item in self.budget],
            "advice_count": len(self.advice),
            "advice": [piece.record() for piece in self.advice],
            "op_time_us": known(self.op_time_us),
            "overlap_us": None if self.capture.holdings else self.overlap_us,
            "peak_bytes": self.peak and self.peak.peak_bytes,
            **remarks_record(self.findings, self.notes),
            "tree": [
                tree.row_record(row) | limit.record()
                for row, limit in zip(self.tree.rows, self.limits, strict=True)
            ],
            "modules": self.modules.records(),
        }

    def shortened(self, record: dict[str, Any]) -> dict[str, Any]:
        return without(record, "modules") | {
            "series": record["series"] if len(self.series) > 1 else [],
            "budget": [item._asdict() for item in condensed(self.budget)],
            "advice": brief_records(record["advice"][:_MOST_ADVICE]),
        }


def one_line(view: View, whole: View) -> str:
    capture, chosen = Capture.of(whole), Filter.of(view, whole)
    codes = ", ".join(dict.fromkeys(finding.code for finding in checks.findings(whole)))
    parts = [capture.title, capture.cores]
    if chosen:
        parts.append(chosen.fact.text)
    return "; ".join([*parts, f"findings: {codes or 'none'}"])


def _overlap(view: View, split: Split | None) -> float:
    if split is None or all(core.summary.device.kind == "tpu" for core in view.cores):
        return 0.0  # a TPU core runs one op at a time
    busy = split.compute_us + split.communication_us
    overlap = view.all_op_time / PS_PER_US - busy
    return overlap if overlap > _NOTEWORTHY_OVERLAP * busy else 0.0


def _overlap_notes(op_time_us: float, overlap_us: float) -> list[Note]:
    text = (
        f"Ops run side by side, so their times sum to {duration(op_time_us)}, which is "
        f"{duration(overlap_us)} more than the busy time."
    )
    brief = f"ops overlap, so their times sum to {duration(overlap_us)} more than the busy time"
    return [Note("overlap", text, brief)] if overlap_us else []
