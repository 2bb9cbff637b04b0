"""Asks all servers for a capture at once, and takes their replies a few at a time."""

from __future__ import annotations

import asyncio
import threading
import time
from contextlib import AsyncExitStack, suppress

from xtrace.inputs.manifest import Failure
from xtrace.recording.exchange import Order
from xtrace.recording.options import Options
from xtrace.recording.servers import failures
from xtrace.recording.servers.landing import Landing
from xtrace.recording.servers.own_server import OwnServer
from xtrace.recording.servers.progress import Progress
from xtrace.recording.servers.xla_server import XlaServer

_CONNECT_S = 10.0
# Time for every request to arrive before the agreed start.
_LEAD_S, _LEAD_PER_SERVER_S = 0.5, 0.002
_POLL_S = 0.05
_REPLIES_AT_ONCE = 2


class ServerCalls:
    """`run` has a thread to itself. Another may watch its progress and set the two events."""

    def __init__(self, landing: Landing, timeout_s: float, options: Options) -> None:
        self.stop = threading.Event()  # end the recording now, and keep what there is
        self.give_up = threading.Event()
        self.start_ns: int | None = None
        self._landing = landing
        self._addresses = landing.request.servers
        self._duration_s = landing.request.duration_s
        self._timeout_s = timeout_s
        self._options = options
        self._servers: dict[str, OwnServer | XlaServer] = {}
        self._saved = landing.saved
        self._failures: dict[str, Failure] = {}
        self._turns = asyncio.Semaphore(_REPLIES_AT_ONCE)

    def progress(self) -> Progress:
        failed, servers = self._failures.copy(), len(self._addresses)
        if self.start_ns is None:
            connected = sum(server.is_connected for server in list(self._servers.values()))
            return Progress("connecting", connected, servers, failed)
        recorded_s = max(time.time_ns() - self.start_ns, 0) / 1e9
        if recorded_s < self._duration_s and not self.stop.is_set():
            return Progress("recording", recorded_s, self._duration_s, failed)
        return Progress("saving", len(self._saved), servers - len(failed), failed)

    def run(self) -> None:
        try:
            asyncio.run(self._run_until_given_up())
        finally:
            for address in self._addresses:
                if address not in self._saved:
                    self._failures.setdefault(address, failures.GIVEN_UP)
            self._landing.finish(self._failures)

    async def _run_until_given_up(self) -> None:
        work = asyncio.create_task(self._capture_all())
        while not work.done() and not self.give_up.is_set():
            await asyncio.wait([work], timeout=_POLL_S)
        work.cancel()  # a server stops recording when its call is cancelled
        with suppress(asyncio.CancelledError):
            await work

    async def _capture_all(self) -> None:
        async with AsyncExitStack() as stack:
            await asyncio.gather(*(self._connect(address, stack) for address in self._addresses))
            lead_s = _LEAD_S + _LEAD_PER_SERVER_S * len(self._addresses)
            start_ns = self.start_ns = time.time_ns() + round(lead_s * 1e9)
            order = Order(self._landing.run.id, start_ns, self._duration_s, self._options)
            stopper = asyncio.create_task(self._pass_on_stop(order))
            stack.callback(stopper.cancel)
            calls = (self._capture(address, order) for address in self._servers)
            # In this form it waits for every call even if cancelled, and so for files being saved.
            for error in await asyncio.gather(*calls, return_exceptions=True):
                if error:
                    raise error

    async def _connect(self, address: str, stack: AsyncExitStack) -> None:
        async def find_server() -> OwnServer | XlaServer:
            own = OwnServer(address, self._landing, self._timeout_s)
            await own.connect()
            if own.is_connected:
                return own
            # If nothing answers at all, this client says why.
            xla = XlaServer(address, self._landing, self._timeout_s)
            stack.push_async_callback(xla.close)
            await xla.connect()
            return xla

        try:
            limit_s = min(_CONNECT_S, self._timeout_s)
            self._servers[address] = await asyncio.wait_for(find_server(), limit_s)
        except asyncio.TimeoutError:
            self._failures[address] = failures.UNREACHABLE

    async def _capture(self, address: str, order: Order) -> None:
        ready_in_s = (order.start_ns - time.time_ns()) / 1e9 + order.duration_s + self._timeout_s
        if failure := await self._servers[address].capture(order, ready_in_s, self._turns):
            self._failures[address] = failure

    async def _pass_on_stop(self, order: Order) -> None:
        while not self.stop.is_set():
            await asyncio.sleep(_POLL_S)
        # A server that cannot be stopped fails or finishes in its own call.
        await asyncio.gather(
            *(
                server.stop(order)
                for address, server in self._servers.items()
                if address not in self._saved and address not in self._failures
            ),
            return_exceptions=True,
        )
