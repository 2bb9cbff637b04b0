"""Turns a function that hands out values into an iterator over them."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeVar

Value = TypeVar("Value")
NAME = "xtrace-producer"
_MOST_AHEAD = 4


class _Abandoned(BaseException):
    """Unwinds the producer once nobody takes its values."""


class Pulled(Iterator[Value]):
    """`produce` runs on a thread, a few values ahead, until it ends or this is closed."""

    def __init__(self, produce: Callable[[Callable[[Value], None]], None]) -> None:
        self._waiting: deque[Value] = deque()
        self._changed = threading.Condition()
        self._is_over = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=[produce], name=NAME, daemon=True)
        self._thread.start()

    def __next__(self) -> Value:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_over)
            if not self._waiting:
                raise self._error or StopIteration
            self._changed.notify_all()
            return self._waiting.popleft()

    def close(self) -> None:
        """Any thread may call this."""
        self._end()
        self._thread.join()

    def _run(self, produce: Callable[[Callable[[Value], None]], None]) -> None:
        try:
            produce(self._hand_over)
        except _Abandoned:
            pass
        except BaseException as error:
            self._error = error
        self._end()

    def _hand_over(self, value: Value) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._waiting) < _MOST_AHEAD or self._is_over)
            if self._is_over:
                raise _Abandoned
            self._waiting.append(value)
            self._changed.notify_all()

    def _end(self) -> None:
        with self._changed:
            self._is_over = True
            self._changed.notify_all()
