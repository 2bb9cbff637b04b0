"""Says why a program is new, by how it differs from the closest earlier one of its function."""

from __future__ import annotations

import dataclasses
import enum
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from xtrace.base.wording import clipped, count, file_and_line
from xtrace.recording.jax_models.caches import is_salt
from xtrace.recording.observing.jax_programs import TracedProgram

# Of several changes, the first in this order is the reason: it tends to bring the others with it.
_ORDER = ("structure", "static-argument", "shapes", "types", "weak-type", "sharding", "context")
_LONGEST_VALUE, _LONGEST_NAME = 40, 80
_PLAIN = (bool, int, float, complex, str, type(None), enum.Enum, type)
_SHORT_TYPES = {"float": "f", "uint": "u", "int": "i", "complex": "c"}


class Reason(NamedTuple):
    kind: str
    detail: str = ""


def reason_for(
    new: TracedProgram, earlier: Sequence[TracedProgram], settings: Sequence[str]
) -> Reason:
    """`earlier` have its name and origin, the newest last. `settings` name the context's parts."""
    relatives = [old for old in reversed(earlier) if _is_relative(new, old)]
    found = [_changes(new, old, settings) for old in relatives]
    if new.is_jaxs_own:
        # Every line of a program shares `jnp.add`, and their shapes have nothing to do with each other.
        found = [
            changes
            for changes, old in zip(found, relatives, strict=True)
            if old.source == new.source or all(change.kind == "context" for change in changes)
        ]
    if not found:
        return _anew(new) if any(_is_copy(new, old) for old in earlier) else Reason("first-call")
    if changes := min(found, key=len):
        first, *others = changes
        more = f", and {count(len(others), 'other change')}" if others else ""
        return Reason(first.kind, first.detail + more)
    if not any(_looks_alike(new, old) for old in relatives):
        return Reason("first-call")
    if new.has_bodies:
        return _anew(new)
    return Reason("unknown", "it equals an earlier call, so JAX's caches may have been cleared")


def _is_relative(new: TracedProgram, old: TracedProgram) -> bool:
    """Whether both come from one function object, as far as can be told."""
    if new.parameters is not None:
        return True
    if new.call and old.call:
        return bool(new.call.function() == old.call.function())
    # A function's forward and backward programs have its name too.
    return (new.arguments, new.outline) == (old.arguments, old.outline)


def _is_copy(new: TracedProgram, old: TracedProgram) -> bool:
    """One `def` may also make different functions, such as a step to train and one to evaluate."""
    if not (new.call and old.call) or _is_relative(new, old):
        return False
    return old.source == new.source or _looks_alike(new, old)


def _looks_alike(new: TracedProgram, old: TracedProgram) -> bool:
    return (new.avals, new.outline, new.results) == (old.avals, old.outline, old.results)


def _anew(new: TracedProgram) -> Reason:
    origin = re.sub(r"(?<= at ).*?(?= and |$)", lambda path: file_and_line(path[0]), new.origin)
    return Reason("jitted-anew", f"{origin} is a new function object")


def _changes(new: TracedProgram, old: TracedProgram, settings: Sequence[str]) -> list[Reason]:
    changes = list(_changed_settings(new, old, settings))
    if new.arguments != old.arguments:
        changes.append(_changed_structure(new, old))
    else:
        for index in range(len(new.avals)):
            changes += _changed_argument(new, old, index)
    if new.call and old.call and new.parameters is None:
        changes += _changed_statics(new.call.statics(), old.call.statics())
        if new.arguments == old.arguments:
            changes += _changed_trees(new.call.trees(), old.call.trees(), new.arguments)
    # An op's parameters often only repeat its arguments' shapes.
    if not changes:
        changes += _changed_statics(new.parameters or {}, old.parameters or {})
    if not changes and _looks_alike(new, old):
        changes += (
            Reason(
                "sharding" if key in ("the mesh", "out_shardings") else "context", f"{key} changed"
            )
            for key in _changed_keys(new.options, old.options)
        )
    return sorted(changes, key=lambda change: _ORDER.index(change.kind))


def _changed_settings(
    new: TracedProgram, old: TracedProgram, settings: Sequence[str]
) -> Iterator[Reason]:
    for index, (now, was) in enumerate(zip(new.context, old.context, strict=False)):
        if now is was or now == was:
            continue
        if is_salt(now) or is_salt(was):
            yield Reason("context", "xtrace names the model's layers")
        else:
            name = settings[index] if index < len(settings) else "a setting of JAX"
            yield Reason("context", _changed_value(name, now, was))


def _changed_structure(new: TracedProgram, old: TracedProgram) -> Reason:
    for these, those, verb in ((new, old, "is new"), (old, new, "is gone")):
        known = set(those.arguments)
        if name := next((name for name in these.arguments if name not in known), None):
            return Reason("structure", f"{clipped(name, _LONGEST_NAME)} {verb}")
    return Reason("structure", "the arguments come in another order")


def _changed_argument(new: TracedProgram, old: TracedProgram, index: int) -> Iterator[Reason]:
    name, now, was = (
        clipped(new.arguments[index], _LONGEST_NAME),
        new.avals[index],
        old.avals[index],
    )

    def differ(attribute: str) -> bool:
        return bool(now is not was and getattr(now, attribute, 0) != getattr(was, attribute, 0))

    def differ_in(these: dict[int, Any], those: dict[int, Any]) -> bool:
        return bool(index in these and index in those and these[index] != those[index])

    if differ("shape") or differ("dtype"):
        kind = "shapes" if differ("shape") else "types"
        yield Reason(kind, f"{name} was {_typed(was)}, now {_typed(now)}")
    elif differ("weak_type"):
        before, after = (("weak " if a.weak_type else "") + _typed(a) for a in (was, now))
        yield Reason("weak-type", f"{name} was {before}, now {after}")
    elif differ("sharding") or differ_in(new.shardings, old.shardings):
        before, after = (_placed(p.shardings.get(index)) for p in (old, new))
        how = f"was {before}, now {after}" if before != after else "is on another mesh or memory"
        yield Reason("sharding", f"{name} {how}")
    elif differ_in(new.layouts, old.layouts):
        yield Reason("sharding", f"{name} has another layout")
    elif now != was:
        yield Reason("types", f"{name} was {was}, now {now}")


def _changed_statics(now: Mapping[str, Any], was: Mapping[str, Any]) -> Iterator[Reason]:
    for name in _changed_keys(now, was):
        if name in now and name in was:
            yield Reason("static-argument", _changed_value(name, now[name], was[name]))
        else:
            yield Reason(
                "static-argument", f"{name} is {'now' if name in now else 'no longer'} given"
            )


def _changed_trees(now: list[Any], was: list[Any], leaves: Sequence[str]) -> Iterator[Reason]:
    """For trees whose leaves have equal names, so that only their nodes can differ."""
    if len(now) != len(was):
        yield Reason("structure", "an empty argument has come or gone")
        return
    first = 0
    for tree, other in zip(now, was, strict=True):
        own, first = leaves[first : first + tree.num_leaves], first + tree.num_leaves
        if tree == other:
            continue
        name = re.split(r"[.[]", own[0])[0] if own else "an argument"
        (kind, data), (old_kind, old_data) = (t.node_data() or (None, None) for t in (tree, other))
        if kind is not old_kind or len(tree.children()) != len(other.children()):
            yield Reason("structure", f"a container in {name} has changed")
        elif not _equal(data, old_data):
            label = f"the static part of a {getattr(kind, '__name__', 'node')} in {name}"
            yield Reason("static-argument", _changed_value(label, data, old_data, by_place=False))
        else:
            yield from _changed_trees(tree.children(), other.children(), own)


def _changed_keys(now: Mapping[str, Any], was: Mapping[str, Any]) -> list[str]:
    shared = now.keys() & was.keys()
    return [key for key in {**now, **was} if key not in shared or not _equal(now[key], was[key])]


def _equal(now: Any, was: Any) -> bool:
    """To JAX, 1 and 1.0 are different static arguments. An array is equal only to itself."""
    if now is was or type(now) is not type(was):
        return now is was
    same = now == was
    return not getattr(same, "ndim", 0) and bool(same)


def _changed_value(name: str, now: Any, was: Any, by_place: bool = True) -> str:
    """Only plain values are quoted, since the `repr` of others may be slow, long or private."""
    if _is_plain(now) and _is_plain(was):
        before, after = (clipped(repr(value), _LONGEST_VALUE) for value in (was, now))
        if before != after:
            return f"{clipped(name, _LONGEST_NAME)} was {before}, now {after}"
    if type(now) is type(was):
        for (label, part), (_, old_part) in zip(_parts(now), _parts(was), strict=False):
            if not _equal(part, old_part):
                return _changed_value(name + label * by_place, part, old_part, by_place)
    has_equality = any("__eq__" in vars(base) for base in type(now).__mro__[:-1])
    by_identity = "" if has_equality else ", compared by identity"
    return f"{clipped(name, _LONGEST_NAME)} is another {type(now).__name__}{by_identity}"


def _is_plain(value: Any) -> bool:
    if type(value) is tuple:
        return len(value) <= 8 and all(isinstance(part, _PLAIN) for part in value)
    return isinstance(value, _PLAIN) or type(value).__module__.startswith("numpy.dtypes")


def _parts(value: Any) -> list[tuple[str, Any]]:
    if dataclasses.is_dataclass(value):
        compared = (field.name for field in dataclasses.fields(value) if field.compare)
        return [(f".{name}", getattr(value, name, None)) for name in compared]
    if not isinstance(value, tuple):
        return []
    labels = [f".{name}" for name in getattr(value, "_fields", ())]
    return list(zip(labels or (f"[{n}]" for n in range(len(value))), value, strict=True))


def _typed(aval: Any) -> str:
    name = re.sub("|".join(_SHORT_TYPES), lambda word: _SHORT_TYPES[word[0]], str(aval.dtype))
    return f"{name}[{','.join(map(str, aval.shape))}]"


def _placed(sharding: Any) -> str:
    if hasattr(sharding, "spec"):
        return str(sharding.spec).replace("PartitionSpec", "P")
    devices = getattr(sharding, "device_set", None)
    if devices is None:
        return "uncommitted"
    return f"on {next(iter(devices))}" if len(devices) == 1 else f"on {len(devices)} devices"
