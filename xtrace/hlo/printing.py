"""An instruction as a line of HLO text, without the metadata and configuration that bury it."""

from __future__ import annotations

import json
from collections.abc import Iterator

from xtrace.hlo.attributes import Convolution, WindowDimension
from xtrace.hlo.instruction import Instruction
from xtrace.hlo.shapes import Numbers, joined

_MOST_LISTED_DEVICES = 64


def line(instruction: Instruction, direction: str, with_operand_shapes: bool) -> str:
    """`direction` is that of a comparison."""
    operands = ", ".join(
        f"{o.shape.text(with_layout=True)} %{o.name}" if with_operand_shapes else f"%{o.name}"
        for o in instruction.operands
    )
    if instruction.opcode == "parameter":
        operands = str(instruction.parameter_number)
    elif instruction.opcode == "constant":
        operands = "..."
    shape = instruction.shape.text(with_layout=True)
    stated = [("direction", direction), *_dimensions(instruction), *_attributes(instruction)]
    details = "".join(f", {key}={value}" for key, value in stated if value)
    return f"%{instruction.name} = {shape} {instruction.opcode}({operands}){details}"


def _dimensions(instruction: Instruction) -> Iterator[tuple[str, str]]:
    if instruction.opcode == "get-tuple-element":
        yield "index", str(instruction.tuple_index)
    yield "dimensions", _braced(instruction.dimensions)
    sizes = "slice_sizes" if instruction.opcode == "gather" else "dynamic_slice_sizes"
    yield sizes, _braced(instruction.slice_sizes)
    if dot := instruction.dot:
        yield from ((f"{key}_dims", _braced(value)) for key, value in dot._asdict().items())
    if window := instruction.window:
        yield "window", _window(window)
    if convolution := instruction.convolution:
        yield "dim_labels", _dimension_labels(convolution)
        if convolution.feature_groups > 1:
            yield "feature_group_count", str(convolution.feature_groups)
        if convolution.batch_groups > 1:
            yield "batch_group_count", str(convolution.batch_groups)


def _attributes(instruction: Instruction) -> Iterator[tuple[str, str]]:
    yield "kind", instruction.fusion_kind
    yield "custom_call_target", _quoted(instruction.custom_call_target)
    yield "channel_id", str(instruction.channel or "")
    if (groups := instruction.groups) and groups.size:
        if groups.members and groups.device_count <= _MOST_LISTED_DEVICES:
            yield "replica_groups", "{" + ",".join(map(_braced, groups.members)) + "}"
        else:
            yield "replica_groups", f"[{groups.device_count // groups.size},{groups.size}]"
    if instruction.is_host_transfer:
        yield "is_host_transfer", "true"
    yield "async_execution_thread", _quoted(instruction.execution_thread)
    called = [f"%{computation.name}" for computation in instruction.called]
    if instruction.opcode == "while":
        yield from zip(("body", "condition"), called, strict=False)
    elif len(called) > 1:
        yield "called_computations", "{" + ", ".join(called) + "}"
    elif called:
        yield "calls" if instruction.opcode in ("fusion", "async-start") else "to_apply", called[0]
    if stated := instruction.frontend_attributes:
        pairs = (f"{key}={json.dumps(value)}" for key, value in sorted(stated.items()))
        yield "frontend_attributes", "{" + ",".join(pairs) + "}"


def _braced(values: Numbers) -> str:
    return f"{{{joined(values)}}}" if values else ""


def _quoted(value: str) -> str:
    return json.dumps(value) if value else ""


def _window(window: tuple[WindowDimension, ...]) -> str:
    parts = (
        ("size", "", [str(d.size) for d in window]),
        ("stride", "1", [str(d.stride) for d in window]),
        ("pad", "0_0", [f"{d.padding_low}_{d.padding_high}" for d in window]),
        ("lhs_dilate", "1", [str(d.base_dilation) for d in window]),
        ("rhs_dilate", "1", [str(d.window_dilation) for d in window]),
    )
    shown = (f"{key}={'x'.join(values)}" for key, usual, values in parts if set(values) != {usual})
    return "{" + " ".join(shown) + "}"


def _dimension_labels(stated: Convolution) -> str:
    image = _labels(stated.input_spatial, b=stated.input_batch, f=stated.input_feature)
    kernel = _labels(
        stated.kernel_spatial, i=stated.kernel_input_feature, o=stated.kernel_output_feature
    )
    output = _labels(stated.output_spatial, b=stated.output_batch, f=stated.output_feature)
    return f"{image}_{kernel}->{output}"


def _labels(spatial: Numbers, **lettered: int) -> str:
    places = {str(number): place for number, place in enumerate(spatial)} | lettered
    return "".join(sorted(places, key=places.__getitem__))
