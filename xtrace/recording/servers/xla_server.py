"""The client of XLA's gRPC profiler service, which the frameworks' own servers offer."""

from __future__ import annotations

import asyncio

import grpc

from xtrace.inputs.manifest import Failure
from xtrace.inputs.readers.messages import BrokenBytes
from xtrace.recording.exchange import Order
from xtrace.recording.servers import failures, protocol
from xtrace.recording.servers.addresses import file_stem
from xtrace.recording.servers.landing import Landing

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


class XlaServer:
    def __init__(self, address: str, landing: Landing, timeout_s: float) -> None:
        self._address = address
        self._landing = landing
        self._timeout_s = timeout_s
        self._channel = grpc.aio.insecure_channel(f"dns:///{address}", _CHANNEL_OPTIONS)
        self.is_connected = False

    async def connect(self) -> None:
        """A refusal is left for the call to report, since only a call gives its reason."""
        while (state := self._channel.get_state(try_to_connect=True)) not in _SETTLED:
            await self._channel.wait_for_state_change(state)
        self.is_connected = state == grpc.ChannelConnectivity.READY

    async def close(self) -> None:
        await self._channel.close()

    async def capture(
        self, order: Order, ready_in_s: float, turns: asyncio.Semaphore
    ) -> Failure | None:
        request = protocol.profile_request(
            order,
            repository_root=self._landing.server_root,
            session_id=self._landing.run.name,
            host_name=file_stem(self._address),
            emit_xspace=not self._landing.servers_write,
        )
        # On the wire this is a unary call, but as a stream it lets us choose when to read.
        call = self._channel.unary_stream(protocol.PROFILE)(request)
        try:
            # A server sends its headers when the reply is ready.
            await asyncio.wait_for(call.initial_metadata(), ready_in_s)
            async with turns:
                data = await asyncio.wait_for(call.read(), self._timeout_s)
                if data is grpc.aio.EOF:
                    return failures.EMPTY
                return await self._landing.keep_reply(self._address, protocol.read_reply(data))
        except asyncio.TimeoutError:
            return failures.slow(self._timeout_s)
        except grpc.aio.AioRpcError as error:
            return failures.of_status(error.code().name, error.details() or "", self.is_connected)
        except BrokenBytes:
            return failures.NO_PROFILER
        finally:
            call.cancel()

    async def stop(self, _: Order) -> None:
        request = protocol.terminate_request(self._landing.run.name)
        await self._channel.unary_unary(protocol.TERMINATE)(request)
