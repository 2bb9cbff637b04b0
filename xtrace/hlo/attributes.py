"""What some instructions state besides their shapes: dimension numbers, windows and shardings."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from xtrace.hlo.shapes import Numbers, numbers

_MOST_AXES = 64
_DIMENSION_LABELS = re.compile(r"([bf\d]{2,12})_([io\d]{2,12})->([bf\d]{2,12})")
_WINDOW_PART = re.compile(r"(?<!\w)(\w+)=(\S*)")
SHARDING_KINDS = {
    0: "replicated",
    1: "maximal",
    2: "tuple",
    3: "tiled",
    4: "manual",
    6: "unreduced",
}

# The algorithms of a dot, by their numbers in XLA.
ALGORITHMS = {
    3: "F16_F16_F16", 4: "F16_F16_F32", 5: "BF16_BF16_BF16", 6: "BF16_BF16_F32",
    7: "BF16_BF16_F32_X3", 8: "BF16_BF16_F32_X6", 13: "BF16_BF16_F32_X9",
    9: "TF32_TF32_F32", 10: "TF32_TF32_F32_X3", 11: "F32_F32_F32", 12: "F64_F64_F64",
}  # fmt: skip


class Dot(NamedTuple):
    lhs_contracting: Numbers
    rhs_contracting: Numbers
    lhs_batch: Numbers
    rhs_batch: Numbers
    lhs_ragged: Numbers = ()  # this and the next are set for a ragged dot
    rhs_group: Numbers = ()


class Convolution(NamedTuple):
    input_batch: int
    input_feature: int
    input_spatial: Numbers
    kernel_input_feature: int
    kernel_output_feature: int
    kernel_spatial: Numbers
    output_batch: int
    output_feature: int
    output_spatial: Numbers
    feature_groups: int = 1
    batch_groups: int = 1


class WindowDimension(NamedTuple):
    size: int
    stride: int = 1
    padding_low: int = 0
    padding_high: int = 0
    window_dilation: int = 1
    base_dilation: int = 1


class Sharding(NamedTuple):
    kind: str  # "replicated", "maximal", "tuple", "tiled", "manual", "unreduced" or "unknown"
    shards: Numbers = ()  # into how many parts each dimension is cut
    elements: tuple[Sharding, ...] = ()  # of a tuple


class Alias(NamedTuple):
    """An output that is written over an input: an operand, or a parameter of the program."""

    output_index: Numbers
    input_number: int
    input_index: Numbers


def config_from_json(encoded: str | bytes) -> Mapping[str, object]:
    """Empty unless it is a JSON object. XLA writes 64-bit integers in it as strings."""
    try:
        config = json.loads(encoded)
    except (ValueError, RecursionError):
        return {}
    return config if isinstance(config, dict) else {}


def dot_from_proto(instruction: Any) -> Dot | None:
    ragged = instruction.ragged_dot_dimension_numbers
    for holder in (instruction, ragged):
        if holder.HasField("dot_dimension_numbers"):
            stated = holder.dot_dimension_numbers
            return Dot(
                tuple(stated.lhs_contracting_dimensions),
                tuple(stated.rhs_contracting_dimensions),
                tuple(stated.lhs_batch_dimensions),
                tuple(stated.rhs_batch_dimensions),
                tuple(ragged.lhs_ragged_dimensions),
                tuple(ragged.rhs_group_dimensions),
            )
    return None


def convolution_from_proto(instruction: Any) -> Convolution | None:
    if not instruction.HasField("convolution_dimension_numbers"):
        return None
    stated = instruction.convolution_dimension_numbers
    return Convolution(
        stated.input_batch_dimension,
        stated.input_feature_dimension,
        tuple(stated.input_spatial_dimensions),
        stated.kernel_input_feature_dimension,
        stated.kernel_output_feature_dimension,
        tuple(stated.kernel_spatial_dimensions),
        stated.output_batch_dimension,
        stated.output_feature_dimension,
        tuple(stated.output_spatial_dimensions),
        instruction.feature_group_count or 1,
        instruction.batch_group_count or 1,
    )


def convolution_from_text(labels: str) -> Convolution | None:
    """From `b01f_01io->b01f`."""
    if not (found := _DIMENSION_LABELS.match(labels)):
        return None
    image, kernel, output = found.groups()
    return Convolution(
        *(image.find("b"), image.find("f"), _spatial(image)),
        *(kernel.find("i"), kernel.find("o"), _spatial(kernel)),
        *(output.find("b"), output.find("f"), _spatial(output)),
    )


def _spatial(labels: str) -> Numbers:
    return tuple(labels.find(str(number)) for number in range(len(labels) - 2))


def window_from_text(window: str) -> tuple[WindowDimension, ...]:
    """From `{size=3x3 stride=2x1}`."""
    stated = {key: numbers(value) for key, value in _WINDOW_PART.findall(window)}
    sizes = stated.get("size", ())
    ones, padding = (1,) * len(sizes), stated.get("pad", (0, 0) * len(sizes))
    strides, lows, highs = stated.get("stride", ones), padding[::2], padding[1::2]
    dilations = stated.get("rhs_dilate", ones), stated.get("lhs_dilate", ones)
    return tuple(map(WindowDimension, sizes, strides, lows, highs, *dilations))


def window_from_proto(window: Any) -> tuple[WindowDimension, ...]:
    return tuple(
        WindowDimension(
            dimension.size,
            dimension.stride or 1,
            dimension.padding_low,
            dimension.padding_high,
            dimension.window_dilation or 1,
            dimension.base_dilation or 1,
        )
        for dimension in window.dimensions
    )


def sharding_from_proto(sharding: Any) -> Sharding:
    if sharding.HasField("named_sharding"):
        return _named_sharding(sharding.named_sharding)
    counts = tuple(sharding.tile_assignment_dimensions)
    # Trailing counts can stand for copies of a shard, not for a dimension.
    copies = len(sharding.last_tile_dims) or int(sharding.replicate_on_last_tile_dim)
    kind = SHARDING_KINDS.get(sharding.type, "unknown")
    shards = counts[: len(counts) - copies] if kind == "tiled" else ()
    return Sharding(kind, shards, tuple(map(sharding_from_proto, sharding.tuple_shardings)))


def _named_sharding(named: Any) -> Sharding:
    sizes = dict(enumerate(axis.size for axis in named.mesh.axes))
    shards = []
    for dimension in named.dim_shardings:
        count = 1
        for axis in dimension.axes[:_MOST_AXES]:
            count *= axis.sub_axis.size or sizes.get(axis.mesh_axis_index, 1)
        shards.append(count)
    is_cut = any(count > 1 for count in shards)
    return Sharding("tiled", tuple(shards)) if is_cut else Sharding("replicated")
