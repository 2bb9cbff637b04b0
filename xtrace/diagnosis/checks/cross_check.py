"""Compares each op's self time with XProf's, so that users can verify xtrace on their hardware."""

from __future__ import annotations

import json
import tempfile
from collections import Counter
from pathlib import Path

from xtrace.base.arrays import PS_PER_US
from xtrace.base.errors import XtraceError
from xtrace.base.notes import Note
from xtrace.base.wording import count, percent, some
from xtrace.diagnosis.checks.finding import Finding
from xtrace.hlo.identity import ProgramKey
from xtrace.store.backends.model import SPARSE_CORE
from xtrace.store.merge.model import Merged
from xtrace.store.reduce.model import CaptureSummary

_TOLERANCE = 1e-6
_ROUNDING_US = 1e-3
_LEAST_COVERED_SHARE = 0.95
# Rows of XProf's for a whole command buffer, and for a kernel without an instruction.
_NOT_OPS = ("command_buffer", "XlaModule/")


def cross_check(merged: Merged) -> tuple[list[Finding], list[Note]]:
    """Findings where the two differ, and notes on what was compared."""
    findings, notes = [], []
    compared = compared_time = all_time = 0
    for capture in merged.captures:
        theirs = xprof_self_times(capture) if capture.format == "xplane" else None
        if not theirs:
            notes.append(
                f"XProf gives no op times for {capture.blob.name}, so it is not cross-checked."
            )
            continue
        ours: Counter[tuple[int | None, str]] = Counter()
        own_ids = {key: key.id for key in capture.programs}
        for core in capture.cores:
            if core.device.kind != SPARSE_CORE:
                ops, times = capture.ops.take(core.op_rows), core.op_times.self_time.tolist()
                for program, op, time in zip(
                    ops.program.tolist(), ops.op.tolist(), times, strict=True
                ):
                    ours[own_ids.get(program), op] += time
        keys = [key for key in theirs if not key[1].startswith(_NOT_OPS)]
        compared += len(keys)
        compared_time += sum(ours[key] for key in keys)
        all_time += ours.total()
        differing = [
            f"{key[1]} ({ours[key] / PS_PER_US:.3f} us, XProf {theirs[key]:.3f} us)"
            for key in keys
            if abs(ours[key] / PS_PER_US - theirs[key]) > _TOLERANCE * theirs[key] + _ROUNDING_US
        ]
        if differing:
            findings.append(
                Finding(
                    "xprof-mismatch",
                    f"{capture.blob.name}: {len(differing)} of {count(len(keys), 'op')} differ from "
                    f"XProf: {some(differing, 3)}.",
                    "Trust neither for these ops, and report the capture to xtrace's maintainers.",
                )
            )
    if compared and not findings:
        notes.append(
            f"The self time of all {count(compared, 'op')} that XProf lists equals XProf's."
        )
    if compared_time < _LEAST_COVERED_SHARE * all_time:
        notes.append(
            f"The cross-check covers {percent(compared_time / all_time)} of op time. XProf lists "
            "no ops for the rest, such as the kernels in GPU command buffers."
        )
    return findings, [Note("cross-check", text) for text in notes]


def xprof_self_times(capture: CaptureSummary) -> dict[tuple[int | None, str], float] | None:
    """By program id and op, in microseconds."""
    try:
        from xprof.convert import raw_to_tool_data
    except ImportError as error:
        raise XtraceError(
            "The cross-check needs XProf. Run `pip install tensorboard-plugin-profile`."
        ) from error
    with tempfile.TemporaryDirectory() as scratch:  # XProf writes beside its input
        copy = Path(scratch, "host.xplane.riegeli" if capture.is_continuous else "host.xplane.pb")
        copy.write_bytes(capture.blob.open().data)
        encoded, _ = raw_to_tool_data.xspace_to_tool_data(
            [str(copy)], "hlo_stats", {"use_saved_result": False}
        )
    if not encoded:
        return None
    table = json.loads(encoded)
    names = [column["id"] for column in table["cols"]]
    times: dict[tuple[int | None, str], float] = {}
    for cells in table["rows"]:
        row = {name: cell and cell.get("v") for name, cell in zip(names, cells["c"], strict=False)}
        if row.get("core_type") != "SparseCore":
            key = ProgramKey.parse(f"({row['program_id']})").id, row["hlo_op_name"]
            times[key] = times.get(key, 0.0) + row["total_self_time"]
    return times
