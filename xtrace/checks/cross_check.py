"""Compares each op's self time with XProf's, so that users can verify xtrace on their hardware."""

from __future__ import annotations

import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from xtrace.arrays import PS_PER_US
from xtrace.backends.model import SPARSE_CORE
from xtrace.checks.finding import Finding
from xtrace.errors import XtraceError
from xtrace.merge.model import Merged
from xtrace.readers.hlo import split_label
from xtrace.reduce.model import SELF, CaptureSummary
from xtrace.wording import count, some

_TOLERANCE = 1e-6
_ROUNDING_US = 1e-3
_Key = tuple[int | None, str]


def cross_check(merged: Merged) -> tuple[list[Finding], list[str]]:
    """Findings where the two differ, and notes on what was compared."""
    findings, notes, compared, pooled = [], [], 0, 0
    for capture in merged.captures:
        theirs = xprof_self_times(capture) if capture.format == "xplane" else None
        if not theirs:
            notes.append(
                f"XProf gives no op times for {capture.blob.name}, so it is not cross-checked."
            )
            continue
        ours: Counter[_Key] = Counter()
        for core in capture.cores:
            for op, time in zip(core.ops, core.op_times[:, SELF].tolist(), strict=True):
                if core.device.kind != SPARSE_CORE:
                    ours[split_label(op.program)[1], op.op] += time
        # xtrace spreads a command buffer over the ops inside it, so only their sum can agree.
        buffered = {program for program, op in theirs if op.startswith("command_buffer")}
        mine, theirs = _pooled(ours, buffered), _pooled(theirs, buffered)
        compared += len(theirs) - len(buffered)
        pooled += len(buffered)
        differing = [
            f"{key[1]} ({mine[key] / PS_PER_US:.3f} us, XProf {time:.3f} us)"
            for key, time in theirs.items()
            if abs(mine[key] / PS_PER_US - time) > _TOLERANCE * time + _ROUNDING_US
        ]
        if differing:
            findings.append(
                Finding(
                    "xprof-mismatch",
                    f"{capture.blob.name}: {len(differing)} of {count(len(theirs), 'op')} differ "
                    f"from XProf: {some(differing, 3)}.",
                    "Trust neither for these ops, and report the capture to xtrace's maintainers.",
                )
            )
    if compared and not findings:
        notes.append(
            f"The self time of all {count(compared, 'op')} that XProf lists"
            f"{' in programs without command buffers' * bool(pooled)} equals XProf's."
        )
    if pooled and not findings:
        notes.append(
            f"XProf does not see into the command buffers of {count(pooled, 'program')}. There, "
            "the sum of all ops equals XProf's."
        )
    return findings, notes


def _pooled(times: Mapping[_Key, float], programs: set[int | None]) -> dict[_Key, float]:
    """`times`, with one entry for all ops of each of these programs."""
    pooled: dict[_Key, float] = defaultdict(float)
    for (program, op), time in times.items():
        pooled[program, f"all of program {program}" if program in programs else op] += time
    return pooled


def xprof_self_times(capture: CaptureSummary) -> dict[_Key, float] | None:
    """By program id and op, in microseconds."""
    try:
        from xprof.convert import raw_to_tool_data
    except ImportError as error:
        raise XtraceError(
            "The cross-check needs XProf. Run `pip install tensorboard-plugin-profile`."
        ) from error
    with tempfile.TemporaryDirectory() as scratch:  # XProf writes beside its input
        copy = Path(scratch, "host.xplane.pb")
        copy.write_bytes(capture.blob.open().data)
        encoded, _ = raw_to_tool_data.xspace_to_tool_data(
            [str(copy)], "hlo_stats", {"use_saved_result": False}
        )
    if not encoded:
        return None
    table = json.loads(encoded)
    names = [column["id"] for column in table["cols"]]
    times: dict[_Key, float] = {}
    for cells in table["rows"]:
        row = {name: cell and cell.get("v") for name, cell in zip(names, cells["c"], strict=False)}
        if row.get("core_type") != "SparseCore":
            key = split_label(f"({row['program_id']})")[1], row["hlo_op_name"]
            times[key] = times.get(key, 0.0) + row["total_self_time"]
    return times
