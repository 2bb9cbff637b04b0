"""Lets a capture be saved before SIGTERM does whatever it would have done.

`signal.signal` is not enough. It works only on the main thread, while `torch_xla.launch` trains
on others. Its handlers wait for that thread, which may be stuck in a collective. And it knows
nothing of handlers in C, such as the one by which `jax.distributed` learns of a preemption.
So `faulthandler` catches the signal, and what it writes wakes a thread. The earlier handler is
kept and put back through `sigaction`.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from signal import SIGTERM
from types import FrameType

_LONGEST_SAVE_S = 60.0
_POLL_S = 0.002
_ACTION_BYTES = 256  # more than any system's `struct sigaction`
_IS_POSSIBLE = hasattr(faulthandler, "register")  # not on Windows

_armed: set[Termination] = set()
_forking = threading.local()


class Termination:
    """From now until the end of `closing()`, SIGTERM first calls `save` on a thread of its own."""

    def __init__(self, save: Callable[[], None]) -> None:
        self._saver = threading.Thread(target=save, name="xtrace-save", daemon=True)
        self._lock = threading.Lock()
        self._closer: threading.Thread | None = None
        self._was_replaced = False  # by a handler that the program set meanwhile
        self._is_passed_on = False
        self._is_watching = True
        self._is_used = _IS_POSSIBLE and _handler(_action()) != signal.SIG_IGN
        if self._is_used:
            self._arm()
            threading.Thread(target=self._watch, name="xtrace-sigterm", daemon=True).start()

    @contextlib.contextmanager
    def closing(self) -> Iterator[None]:
        """A block in which this thread saves. A signal that comes meanwhile acts at its end."""
        self._closer = threading.current_thread()
        try:
            yield
        finally:
            if self._is_used:
                self._disarm()
                self._bell.shutdown(socket.SHUT_WR)
                try:
                    self._await_watcher()
                finally:
                    self._release()

    def _arm(self) -> None:
        self._ear, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self._earlier = _action()
        self._dumped_stacks = faulthandler.unregister(SIGTERM)  # type: ignore[func-returns-value]
        self._below_faulthandler = _action()
        self._python_handler = signal.getsignal(SIGTERM)
        if is_main := _is_main():
            signal.signal(SIGTERM, self._hold_main_thread)
        faulthandler.register(SIGTERM, self._bell.fileno(), all_threads=False, chain=is_main)
        self._ours = _handler(_action())
        _armed.add(self)

    def _disarm(self) -> None:
        with self._lock:
            if self not in _armed:
                return
            _armed.remove(self)
            current = _action()
            self._was_replaced = _handler(current) != self._ours
            faulthandler.unregister(SIGTERM)
            if self._dumped_stacks:  # the program's own use of it, whose settings cannot be read
                _action(self._below_faulthandler)
                faulthandler.register(SIGTERM, 2, chain=True)
            _action(current if self._was_replaced else self._earlier)

    def _release(self) -> None:
        self._is_passed_on = True
        self._ear.close()
        self._bell.close()
        if _is_main() and signal.getsignal(SIGTERM) == self._hold_main_thread:
            current = _action()
            signal.signal(SIGTERM, self._python_handler or signal.SIG_DFL)
            _action(current)

    def _watch(self) -> None:
        try:
            if self._ear.recv(1):
                self._save_and_pass_on()
        finally:
            self._is_watching = False

    def _save_and_pass_on(self) -> None:
        try:
            # Still armed, because a launcher often sends the signal twice.
            self._saver.start()
            self._saver.join(_LONGEST_SAVE_S)
        finally:
            self._disarm()
            self._is_passed_on = True
            if not self._was_replaced:
                os.kill(os.getpid(), SIGTERM)

    def _await_watcher(self) -> None:
        """Without a lock, since the program's handler runs inside this and may stop the recording."""
        while self._is_watching:
            time.sleep(_POLL_S)

    def _hold_main_thread(self, number: int, frame: FrameType | None) -> None:
        """Keeps the program from running on while the capture is saved."""
        if not self._is_passed_on:
            if self._closer is threading.current_thread():
                return
            with contextlib.suppress(OSError):
                self._bell.send(b".")  # a later handler of the program may be calling this one
            self._await_watcher()
            if not self._was_replaced:
                return  # the signal has been sent again
        if callable(self._python_handler):
            self._python_handler(number, frame)


def _is_main() -> bool:
    return threading.current_thread() is threading.main_thread()


def _action(new: bytes | None = None) -> bytes:
    """Returns the system's `struct sigaction` for SIGTERM, and replaces it if given one."""
    old = ctypes.create_string_buffer(_ACTION_BYTES)
    ctypes.CDLL(None).sigaction(int(SIGTERM), new, old)
    return old.raw


def _handler(action: bytes) -> int:
    return ctypes.c_size_t.from_buffer_copy(action).value


def _before_fork() -> None:
    """Until a child has let go of the socket, its own SIGTERM would pass for the parent's."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [SIGTERM] if _armed else [])


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    for termination in list(_armed):
        termination._lock = threading.Lock()
        termination._is_used = False
        termination._disarm()
        termination._release()
    _after_fork()


if _IS_POSSIBLE:
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
