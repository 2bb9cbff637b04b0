"""Do the ops say which part of the model they belong to?"""

from __future__ import annotations

from collections.abc import Iterator

from xtrace.analyses.ops import self_time_by
from xtrace.backends.model import AUTOTUNING, COMMAND_BUFFER
from xtrace.checks.finding import Finding
from xtrace.checks.framework import JAX, PYTORCH, TENSORFLOW, framework
from xtrace.merge.view import View, remembered
from xtrace.scopes import UNSCOPED
from xtrace.wording import percent

LEAST_SCOPED_SHARE = 0.05
_NOTEWORTHY_UNSCOPED_SHARE = 0.2
_NOTEWORTHY_SHARED_SHARE = 0.01
_PYTORCH_REMEDY = (
    "set XLA_HLO_DEBUG=1 and XLA_IR_DEBUG=1 before torch_xla is imported, and capture with "
    "xtrace.record(model=model) or wrap the layers in xp.Trace."
)
_JAX_REMEDY = (
    "wrap parts of the model in jax.named_scope inside jit (Flax Linen modules do so themselves). "
    "TraceAnnotation marks only the host."
)
_BUFFER_REMEDY = (
    "GPU command buffers hide which ops some kernels belong to; "
    "run with XLA_FLAGS=--xla_gpu_enable_command_buffer= (empty)."
)


@remembered
def _unscoped_share(view: View) -> float:
    by_module = self_time_by(view, "module")
    trials = self_time_by(view, "category")[AUTOTUNING]  # no scope could name these
    total = by_module.total() - trials
    return (by_module[UNSCOPED] - trials) / total if total else 0.0


def _is_in_command_buffers(view: View) -> bool:
    by_category = self_time_by(view, "category", UNSCOPED)
    return 2 * by_category[COMMAND_BUFFER] > by_category.total() - by_category[AUTOTUNING]


def no_scopes(view: View) -> Iterator[Finding]:
    unscoped = _unscoped_share(view)
    if unscoped <= 1 - LEAST_SCOPED_SHARE:
        return
    merged, written_by = view.merged, framework(view)
    has_names = any(op.name for op in merged.ops)
    is_json = all(capture.format != "xplane" for capture in merged.captures)
    if is_json and not has_names and merged.cores[0].summary.device.kind != "tpu":
        remedy = (
            "JSON has no HLO, which is where the names are. Use the .xplane.pb of this capture."
        )
    elif _is_in_command_buffers(view):
        remedy = _BUFFER_REMEDY
    elif written_by == PYTORCH:
        remedy = f"In PyTorch/XLA, {_PYTORCH_REMEDY}"
    elif written_by == JAX:
        remedy = f"In JAX, {_JAX_REMEDY}"
    elif written_by == TENSORFLOW:
        remedy = "In TensorFlow, use tf.name_scope or Keras layers inside a tf.function."
    else:
        remedy = f"In PyTorch/XLA, {_PYTORCH_REMEDY} In JAX, {_JAX_REMEDY}"
    what = "carry no scope in their names" if has_names else "have no names at all"
    message = f"{percent(unscoped)} of op time belongs to no module: the ops {what}."
    yield Finding("no-scopes", message, remedy)


def scope_notes(view: View) -> Iterator[str]:
    unscoped = _unscoped_share(view)
    if _NOTEWORTHY_UNSCOPED_SHARE <= unscoped <= 1 - LEAST_SCOPED_SHARE:
        yield f"{percent(unscoped)} of op time is unscoped. {_likely_cause(view)}"
    by_category = self_time_by(view, "category")
    if (trials := by_category[AUTOTUNING]) > _NOTEWORTHY_UNSCOPED_SHARE * by_category.total():
        yield (
            f"{percent(trials / by_category.total())} of op time is the compiler trying out "
            "kernels (autotuning). Capture after the compile to leave it out."
        )
    shared = self_time_by(view, "shared")
    if shared[True] > _NOTEWORTHY_SHARED_SHARE * shared.total():
        yield (
            f"{percent(shared[True] / shared.total())} of op time is in fusions or combined "
            "collectives that mix several modules. Each counts for one, so that share is uncertain."
        )


def _likely_cause(view: View) -> str:
    if _is_in_command_buffers(view):
        return _BUFFER_REMEDY
    by_name = self_time_by(view, "name", UNSCOPED)
    if 2 * by_name[""] > by_name.total():
        return "Most of it is in ops that the compiler added and gave no name."
    if framework(view) == PYTORCH:
        return (
            "PyTorch's backward pass runs outside the scopes of the forward pass; "
            "xtrace.record(model=model) gives it scopes."
        )
    return "Most of it is in ops outside any named scope, as the optimizer and the loss often are."
