"""Do the ops say which part of the model they belong to?"""

from __future__ import annotations

from collections.abc import Iterator

from xtrace.base.arrays import Flags
from xtrace.base.notes import Note
from xtrace.base.wording import percent
from xtrace.diagnosis.checks.finding import Finding
from xtrace.diagnosis.checks.framework import (
    JAX,
    PYTORCH,
    TENSORFLOW,
    TORCHTPU,
    framework,
    is_torchax,
)
from xtrace.hlo.naming.named import SCOPES
from xtrace.hlo.scopes import UNSCOPED
from xtrace.store.backends.model import AUTOTUNING, COMMAND_BUFFER
from xtrace.store.merge.view import View

_MOST, _NEARLY_ALL = 0.5, 0.95
_NOTEWORTHY_UNSCOPED_SHARE = 0.2
_NOTEWORTHY_SHARED_SHARE = 0.01
_PYTORCH_REMEDY = (
    "set XLA_HLO_DEBUG=1 and XLA_IR_DEBUG=1 before torch_xla is imported, and capture with "
    "xtrace.record(model=model) or wrap the layers in xp.Trace."
)
_PYTORCH_BACKWARD_REMEDY = (
    "capture with xtrace.record(model=model), which gives the backward pass scopes too."
)
_JAX_REMEDY = (
    "capture a Flax NNX or Equinox model with xtrace.record(model=model), or wrap parts of the "
    "model in jax.named_scope inside jit (Flax Linen modules do so themselves). "
    "TraceAnnotation marks only the host."
)
_BUFFER_REMEDY = (
    "GPU command buffers hide which ops some kernels belong to; "
    "run with XLA_FLAGS=--xla_gpu_enable_command_buffer= (empty)."
)


def _time(view: View, among: Flags) -> float:
    """On the basis, so that a share here is the one in the tree."""
    return float(view.op_time[among].sum())


def _nameable(view: View) -> tuple[Flags, Flags]:
    """The ops that a scope could name, which the compiler's trials are not, and those without."""
    ops = view.merged.ops
    is_nameable = ~ops.category.equals(AUTOTUNING)
    return is_nameable, is_nameable & ops.module.equals(UNSCOPED)


def _unscoped_share(view: View) -> float:
    is_nameable, is_unscoped = _nameable(view)
    return _time(view, is_unscoped) / (_time(view, is_nameable) or 1)


def _is_most_of_the_unscoped(view: View, among: Flags) -> bool:
    is_unscoped = _nameable(view)[1]
    return 2 * _time(view, is_unscoped & among) > _time(view, is_unscoped)


def _is_in_command_buffers(view: View) -> bool:
    return _is_most_of_the_unscoped(view, view.merged.ops.category.equals(COMMAND_BUFFER))


def no_scopes(view: View) -> Iterator[Finding]:
    unscoped = _unscoped_share(view)
    if unscoped <= _MOST:
        return
    merged, written_by = view.merged, framework(view)
    has_names = any(merged.ops.name.values)
    is_json = all(capture.format != "xplane" for capture in merged.captures)
    if is_json and not has_names and merged.cores[0].summary.device.kind != "tpu":
        remedy = (
            "JSON has no HLO, which is where the names are. Use the .xplane.pb of this capture."
        )
    elif not has_names and all(capture.is_continuous for capture in merged.captures):
        remedy = (
            "Continuous profiling saved no HLO, which is where the names are. "
            "Capture without enable_continuous_profiling."
        )
    elif _is_in_command_buffers(view):
        remedy = _BUFFER_REMEDY
    elif written_by == PYTORCH:
        has_scopes = unscoped <= _NEARLY_ALL
        remedy = f"In PyTorch/XLA, {_PYTORCH_BACKWARD_REMEDY if has_scopes else _PYTORCH_REMEDY}"
    elif written_by == TORCHTPU:
        remedy = "In TorchTPU, only ops that run inside a torch.nn.Module can name a layer."
    elif is_torchax(view):
        remedy = "In torchax, capture with xtrace.record(model=model), which names each layer."
    elif written_by == JAX:
        remedy = f"In JAX, {_JAX_REMEDY}"
    elif written_by == TENSORFLOW:
        remedy = "In TensorFlow, use tf.name_scope or Keras layers inside a tf.function."
    else:
        remedy = f"In PyTorch/XLA, {_PYTORCH_REMEDY} In JAX, {_JAX_REMEDY}"
    if merged.names == SCOPES and written_by == JAX and not is_json:
        remedy = f"Leave out --names scopes, so that the Python stack can name modules. {remedy}"
    what = "carry no scope in their names" if has_names else "have no names at all"
    message = f"{percent(unscoped)} of op time belongs to no module: the ops {what}."
    yield Finding("no-scopes", message, remedy)


def scope_notes(view: View) -> Iterator[Note]:
    ops, everything = view.merged.ops, view.all_op_time or 1
    unscoped = _unscoped_share(view)
    if _NOTEWORTHY_UNSCOPED_SHARE <= unscoped <= _NEARLY_ALL:
        text = f"{percent(unscoped)} of op time is unscoped"
        is_a_finding = unscoped > _MOST
        yield Note("unscoped", f"{text}. {_likely_cause(view)}", text if is_a_finding else "")
    trials = view.times.self_time[ops.category.equals(AUTOTUNING)].sum()
    trials /= view.times.all_self_time or 1
    if trials > _NOTEWORTHY_UNSCOPED_SHARE:
        yield Note(
            "autotuning",
            f"{percent(trials)} of op time is the compiler trying out kernels (autotuning). "
            "Capture after the compile to leave it out.",
        )
    if (shared := _time(view, ops.shared) / everything) > _NOTEWORTHY_SHARED_SHARE:
        yield Note(
            "shared-fusions",
            f"{percent(shared)} of op time is in ops that mix several "
            "modules. Each counts for one, so that share is uncertain.",
            f"{percent(shared)} of op time is in ops that mix several modules",
        )


def _likely_cause(view: View) -> str:
    if _is_in_command_buffers(view):
        return _BUFFER_REMEDY
    if _is_most_of_the_unscoped(view, view.merged.ops.name.equals("")):
        return "Most of it is in ops that the compiler added and gave no name."
    if framework(view) == PYTORCH:
        return (
            "PyTorch's backward pass runs outside the scopes of the forward pass; "
            "xtrace.record(model=model) gives it scopes."
        )
    return "Most of it is in ops outside any named scope, as the optimizer and the loss often are."
