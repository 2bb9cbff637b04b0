"""A layer's place in its model, as the levels of a scope."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

ModulePath = tuple[str, ...]


def roots_of(model: Any) -> dict[str, Any]:
    """The models in a `model=` argument, by name. A module may itself be a mapping."""
    if isinstance(model, Mapping) and not hasattr(model, "train"):
        return {clean(name): root for name, root in model.items()}
    return {clean(model.__class__.__name__): model}


def clean(name: object) -> str:
    """Slashes, colons and brackets are the syntax of op names."""
    return re.sub(r"[^\w.-]", "_", str(name)) or "_"


def shared_levels(a: ModulePath, b: ModulePath) -> int:
    pairs = enumerate(zip(a, b, strict=False))
    return next((depth for depth, (x, y) in pairs if x != y), min(len(a), len(b)))
