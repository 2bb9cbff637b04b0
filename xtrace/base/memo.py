"""Remembers what is worked out from a view, a run or a program."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def remembered(compute: Function) -> Function:
    """Compute once for each first argument and any further ones. Callers must not change the result.

    The first argument holds the result, so both are freed together. `functools.cache` would keep
    every capture's tables for as long as the process lives.
    """

    @functools.wraps(compute)
    def recall(owner: object, *others: object) -> Any:
        results, key = vars(owner).setdefault("_remembered", {}), (compute, *others)
        if key not in results:
            results.setdefault(key, compute(owner, *others))  # of two threads, the first wins
        return results[key]

    return cast("Function", recall)
