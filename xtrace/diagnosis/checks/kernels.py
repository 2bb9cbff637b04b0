"""Could the capture have looked inside its heavy kernels?"""

from __future__ import annotations

from collections.abc import Iterator

from xtrace.analysis.stages import lacks_stages
from xtrace.base.notes import Note
from xtrace.base.wording import percent
from xtrace.store.merge.view import View

HOW_TO_RECORD_STAGES = (
    "To record stages, start the job with LIBTPU_INIT_ARGS='--xla_enable_custom_call_region_trace=true "
    "--xla_xprof_register_llo_debug_info=true'."
)
_HEAVY_SHARE = 0.2


def kernel_notes(view: View) -> Iterator[Note]:
    share = float(view.op_time[lacks_stages(view)].sum()) / (view.all_op_time or 1)
    if share >= _HEAVY_SHARE:
        text = f"{percent(share)} of op time is in Pallas kernels whose stages are not recorded."
        yield Note("no-stages", f"{text} {HOW_TO_RECORD_STAGES}")
