"""The fields of an instruction's message, from the attributes in its text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from xtrace.hlo import attributes, groups
from xtrace.hlo.attributes import ALGORITHMS, SHARDING_KINDS
from xtrace.hlo.shapes import DTYPES, TUPLE, Shape, numbers
from xtrace.hlo.text import syntax
from xtrace.inputs.readers.messages import message_class, text

Fields = dict[str, Any]

_TYPE_NUMBERS = {name: number for number, name in DTYPES.items()}
_ALGORITHM_NUMBERS = {f"dot_{name.lower()}": number for number, name in ALGORITHMS.items()}
_SHARDING_NUMBERS = {kind: number for number, kind in SHARDING_KINDS.items()}
_PRECISIONS = {"high": 1, "highest": 2}
_LABELS = re.compile(rb'(op_name|op_type|source_file)="([^"\\]*(?:\\.[^"\\]*)*)"?')
_PLACES = re.compile(rb"s(?:ource_line|tack_frame_id)=\d{1,9}")
_ALIAS = re.compile(r"\{([\d, ]{0,200})\}: \((\d{1,9}), \{([\d, ]{0,200})\}")
_DONOR = re.compile(r"\((\d{1,9}), \{([\d, ]{0,200})\}")
_GROUP = re.compile(r"\{([^{}]*)\}")
_TILES = re.compile(
    r"devices=\[([\d,]{0,400})\](?:<=\[([\d,]{0,400})\](?:T\(([\d,]{0,400})\))?|([\d,]*))"
)
_LAST_TILES = re.compile(r"last_tile_dims=\{([^}]{0,400})\}")
_NAMED = re.compile(r"mesh\[([^\]]{0,2000})\](.{0,2000}?)\[(\{[^\]]{0,4000}\})\]")


def encoded(attribute: bytes) -> bytes:
    """An HloInstruction with this one `key=value`, to be merged with the others."""
    key, _, value = attribute.partition(b"=")
    if key == b"backend_config":
        fields: Fields = {"backend_config": syntax.unquoted(value)}
    elif key == b"metadata":
        fields = {"metadata": _metadata(value)}
    elif key == b"frontend_attributes":
        fields = {"frontend_attributes": {"map": list(_pairs(value))}}
    elif key in _TEXTS:
        fields = {_TEXTS[key]: syntax.unquoted(value)}
    elif read := _READERS.get(text(key)):
        fields = read(text(value))
    else:
        fields = {"unread_text": [attribute]}
    return instruction(fields)


def instruction(fields: Fields) -> bytes:
    result: bytes = message_class("HloInstruction")(**fields).SerializeToString()
    return result


def of_shape(shape: Shape) -> Fields:
    fields: Fields = {"element_type": _TYPE_NUMBERS.get(shape.dtype, 0)}
    if shape.dtype == TUPLE:
        return fields | {"tuple_shapes": list(map(of_shape, shape.elements))}
    layout = {
        "minor_to_major": shape.minor_to_major,
        "tiles": [{"dimensions": tile} for tile in shape.tiles],
        "element_size_in_bits": shape.element_bits or None,
        "memory_space": shape.memory_space or None,
    }
    return fields | {"dimensions": shape.dimensions, "layout": layout}


def of_constant(shape: bytes, literal: bytes) -> Fields:
    """Only a single integer is ever read, as the bound of a loop."""
    if shape.startswith((b"s32[]", b"s64[]")) and re.fullmatch(rb"-?\d{1,18}", literal):
        return {"literal": message_class("Literal")(s64s=[int(literal)]).SerializeToString()}
    return {"unread_text": [literal]}


def of_module(stated: dict[str, str]) -> Fields:
    """From the attributes in the line that begins a module."""
    aliases = [
        {
            "output_shape_index": numbers(output),
            "parameter_number": int(number),
            "parameter_shape_index": numbers(index),
        }
        for output, number, index in _ALIAS.findall(stated.get("input_output_alias", ""))
    ]
    donors = [
        {"parameter_number": int(number), "parameter_shape_index": numbers(index)}
        for number, index in _DONOR.findall(stated.get("buffer_donor", ""))
    ]
    return {"input_output_alias": {"entries": aliases}, "buffer_donor": {"entries": donors}}


def _metadata(value: bytes) -> Fields:
    fields: Fields = {}
    end = 0
    for found in _LABELS.finditer(value):
        fields[found[1].decode()], end = syntax.unescaped(found[2]), found.end()
    for place in _PLACES.findall(value, end):
        key, _, number = place.partition(b"=")
        fields[key.decode()] = int(number)
    return fields


def _pairs(value: bytes) -> Iterator[Fields]:
    for pair in filter(None, syntax.exact_pieces(value[1:-1]) or ()):
        key, _, content = pair.partition(b"=")
        yield {"key": key, "value": syntax.unquoted(content)}


def _window(value: str) -> Fields:
    return {"window": {"dimensions": [d._asdict() for d in attributes.window_from_text(value)]}}


def _dimension_labels(value: str) -> Fields:
    if not (axes := attributes.convolution_from_text(value)):
        return {}
    stated = {
        f"{name}_dimension{'s' if isinstance(place, tuple) else ''}": place
        for name, place in axes._asdict().items()
        if not name.endswith("_groups")
    }
    return {"convolution_dimension_numbers": stated}


def _operand_aliases(value: str) -> Fields:
    aliases = [
        {
            "output_shape_index": numbers(output),
            "operand_index": int(number),
            "operand_shape_index": numbers(index),
        }
        for output, number, index in _ALIAS.findall(value)
    ]
    return {"output_operand_aliasing": aliases}


def _precisions(value: str) -> Fields:
    levels = [_PRECISIONS.get(word, 0) for word in re.findall(r"\w+", value.lower())]
    return {"precision_config": {"operand_precision": levels}}


def _sharding(value: str) -> Fields:
    inside = value[1:-1].strip()
    if not inside.startswith("{"):
        return _array_sharding(inside)
    parts, depth, begin = [], 0, 0
    for brace in re.finditer("[{}]", inside):
        depth += 1 if brace[0] == "{" else -1
        if brace[0] == "{" and depth == 1:
            begin = brace.end()
        elif not depth:
            parts.append(_array_sharding(inside[begin : brace.start()]))
    return {"type": _SHARDING_NUMBERS[TUPLE], "tuple_shardings": parts}


def _array_sharding(stated: str) -> Fields:
    if named := _NAMED.match(stated):
        devices = named[2] if "device_ids" in named[2] else ""
        dimensions = [
            groups.mesh_fields(named[1], devices, a) for a in _GROUP.findall(named[3]) or [""]
        ]
        used = [{"axes": dimension["axes"]} for dimension in dimensions]
        return {"named_sharding": {"mesh": dimensions[0]["mesh"], "dim_shardings": used}}
    if found := _TILES.match(stated):
        last = _LAST_TILES.search(stated)
        kinds = last[1].split(",") if last else []
        return {
            "type": _SHARDING_NUMBERS["tiled"],
            "tile_assignment_dimensions": numbers(found[1]),
            "iota_reshape_dims": numbers(found[2] or ""),
            "iota_transpose_perm": numbers(found[3] or "") or range(len(numbers(found[2] or ""))),
            "tile_assignment_devices": numbers(found[4] or ""),
            "replicate_on_last_tile_dim": "last_tile_dim_replicate" in stated,
            "last_tile_dims": [_SHARDING_NUMBERS.get(kind.strip(), -1) for kind in kinds],
        }
    kind = stated.partition(" ")[0]
    return {"type": 0 if "mesh[" in kind else _SHARDING_NUMBERS.get(kind, -1)}


def _number(field: str) -> Callable[[str], Fields]:
    return lambda value: {field: next(iter(numbers(value)), None)}


def _list(field: str) -> Callable[[str], Fields]:
    return lambda value: {field: numbers(value)}


def _flag(field: str) -> Callable[[str], Fields]:
    return lambda value: {field: value == "true"}


def _axes(holder: str, field: str) -> Callable[[str], Fields]:
    return lambda value: {holder: {f"{field}_dimensions": numbers(value)}}


_TEXTS = {
    b"kind": "fusion_kind",
    b"direction": "comparison_direction",
    b"custom_call_target": "custom_call_target",
    b"async_execution_thread": "async_execution_thread",
}
_READERS: dict[str, Callable[[str], Fields]] = {
    "index": _number("tuple_index"),
    **{key: _number(key) for key in ("channel_id", "feature_group_count", "batch_group_count")},
    **{key: _flag(key) for key in ("is_host_transfer", "use_global_device_ids")},
    "dimensions": _list("dimensions"),
    "iota_dimension": _list("dimensions"),
    "dynamic_slice_sizes": _list("dynamic_slice_sizes"),
    "slice_sizes": _list("gather_slice_sizes"),
    **{
        f"{field}_dims": _axes("dot_dimension_numbers", field)
        for field in ("lhs_contracting", "rhs_contracting", "lhs_batch", "rhs_batch")
    },
    **{
        f"{field}_dims": _axes("ragged_dot_dimension_numbers", field)
        for field in ("lhs_ragged", "rhs_group")
    },
    "window": _window,
    "dim_labels": _dimension_labels,
    "operand_precision": _precisions,
    "algorithm": lambda value: {"precision_config": {"algorithm": _ALGORITHM_NUMBERS.get(value)}},
    "replica_groups": lambda value: groups.fields_from_text(f"replica_groups={value}"),
    "source_target_pairs": lambda value: groups.fields_from_text(f"source_target_pairs={value}"),
    "output_to_operand_aliasing": _operand_aliases,
    "sharding": lambda value: {"sharding": _sharding(value)},
}
