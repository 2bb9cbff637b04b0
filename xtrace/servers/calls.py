"""Asks all servers for a capture at once, and takes their replies a few at a time."""

from __future__ import annotations

import asyncio
import threading
import time
from contextlib import AsyncExitStack, suppress

import grpc

from xtrace.manifest import Failure
from xtrace.readers.messages import BrokenBytes
from xtrace.servers import failures, protocol
from xtrace.servers.addresses import file_stem
from xtrace.servers.landing import Landing
from xtrace.servers.progress import Progress

_CONNECT_S = 10.0
# Time for every request to arrive before the agreed start.
_LEAD_S, _LEAD_PER_SERVER_S = 0.5, 0.002
_POLL_S = 0.05
_REPLIES_AT_ONCE = 2
_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    # With a small, fixed window, a reply that is not being read stays on its server.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 1 << 18),
    # Contact the given address, once, and nothing else.
    ("grpc.enable_http_proxy", 0),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.enable_retries", 0),
)
_SETTLED = (grpc.ChannelConnectivity.READY, grpc.ChannelConnectivity.TRANSIENT_FAILURE)


class Calls:
    """`run` has a thread to itself. Another may watch its progress and set the two events."""

    def __init__(self, landing: Landing, timeout_s: float) -> None:
        self.stop = threading.Event()  # end the recording now, and keep what there is
        self.give_up = threading.Event()
        self.start_ns: int | None = None
        self._landing = landing
        self._addresses = landing.request.servers
        self._duration_s = landing.request.duration_s
        self._timeout_s = timeout_s
        self._connected: set[str] = set()
        self._saved: set[str] = set()
        self._failures: dict[str, Failure] = {}
        self._turns = asyncio.Semaphore(_REPLIES_AT_ONCE)

    def progress(self) -> Progress:
        failed, servers = self._failures.copy(), len(self._addresses)
        if self.start_ns is None:
            return Progress("connecting", len(self._connected), servers, failed)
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
            channels = {
                address: await stack.enter_async_context(
                    grpc.aio.insecure_channel(f"dns:///{address}", _CHANNEL_OPTIONS)
                )
                for address in self._addresses
            }
            await asyncio.gather(*(self._connect(*entry) for entry in channels.items()))
            lead_s = _LEAD_S + _LEAD_PER_SERVER_S * len(channels)
            start_ns = self.start_ns = time.time_ns() + round(lead_s * 1e9)
            stopper = asyncio.create_task(self._terminate_on_stop(channels))
            stack.callback(stopper.cancel)
            await asyncio.gather(
                *(
                    self._capture(address, channel, start_ns)
                    for address, channel in channels.items()
                    if address not in self._failures
                )
            )

    async def _connect(self, address: str, channel: grpc.aio.Channel) -> None:
        """A refusal is left for the call to report, since only a call gives its reason."""

        async def settle() -> None:
            while (state := channel.get_state(try_to_connect=True)) not in _SETTLED:
                await channel.wait_for_state_change(state)
            if state == grpc.ChannelConnectivity.READY:
                self._connected.add(address)

        try:
            await asyncio.wait_for(settle(), min(_CONNECT_S, self._timeout_s))
        except asyncio.TimeoutError:
            self._failures[address] = failures.UNREACHABLE

    async def _capture(self, address: str, channel: grpc.aio.Channel, start_ns: int) -> None:
        request = protocol.profile_request(
            start_ns,
            round(self._duration_s * 1000),
            repository_root=self._landing.server_root,
            session_id=self._landing.run.name,
            host_name=file_stem(address),
            emit_xspace=not self._landing.servers_write,
        )
        # On the wire this is a unary call, but as a stream it lets us choose when to read.
        call = channel.unary_stream(protocol.PROFILE)(request)
        left_s = (start_ns - time.time_ns()) / 1e9 + self._duration_s
        try:
            # A server sends its headers when the reply is ready.
            await asyncio.wait_for(call.initial_metadata(), left_s + self._timeout_s)
            async with self._turns:
                failure = await self._receive(address, call)
        except asyncio.TimeoutError:
            failure = failures.slow(self._timeout_s)
        except grpc.aio.AioRpcError as error:
            was_connected = address in self._connected
            failure = failures.of_status(error.code().name, error.details() or "", was_connected)
        except BrokenBytes:
            failure = failures.NO_PROFILER
        finally:
            call.cancel()
        if failure:
            self._failures[address] = failure

    async def _receive(self, address: str, call: grpc.aio.UnaryStreamCall) -> Failure | None:
        data = await asyncio.wait_for(call.read(), self._timeout_s)
        if data is grpc.aio.EOF:
            return failures.EMPTY
        return await asyncio.to_thread(self._keep, address, protocol.read_reply(data))

    def _keep(self, address: str, reply: protocol.Reply) -> Failure | None:
        """In a thread, which finishes its file even if the call is given up meanwhile."""
        failure = self._landing.keep(address, reply)
        if failure is None:
            self._saved.add(address)
        return failure

    async def _terminate_on_stop(self, channels: dict[str, grpc.aio.Channel]) -> None:
        while not self.stop.is_set():
            await asyncio.sleep(_POLL_S)
        request = protocol.terminate_request(self._landing.run.name)
        # A server that cannot be stopped fails or finishes in its own call.
        await asyncio.gather(
            *(
                channel.unary_unary(protocol.TERMINATE)(request, timeout=self._timeout_s)
                for address, channel in channels.items()
                if address not in self._saved and address not in self._failures
            ),
            return_exceptions=True,
        )
