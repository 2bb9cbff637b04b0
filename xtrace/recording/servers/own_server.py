"""The client of the server that `start_server` runs."""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from pathlib import Path

from xtrace.inputs.manifest import Failure
from xtrace.recording import exchange
from xtrace.recording.exchange import Delivery, Order
from xtrace.recording.servers import failures
from xtrace.recording.servers.landing import Landing

_CHUNK_BYTES = 1 << 18
_HTTP = b"HTTP/1."
_BROKEN_OFF = (OSError, asyncio.IncompleteReadError)


class OwnServer:
    def __init__(self, address: str, landing: Landing, timeout_s: float) -> None:
        self._address = address
        self._landing = landing
        self._timeout_s = timeout_s
        self.is_connected = False

    async def connect(self) -> None:
        """Asks without the token, which is thus sent to no other kind of server."""
        with suppress(*_BROKEN_OFF, asyncio.LimitOverrunError, UnicodeError):
            async with self._request("GET", "/") as reply:
                if await reply.readexactly(len(_HTTP)) == _HTTP:
                    head = await reply.readuntil(b"\r\n\r\n")
                    self.is_connected = f"Server: {exchange.SERVER_NAME}\r\n".encode() in head

    async def capture(
        self, order: Order, ready_in_s: float, turns: asyncio.Semaphore
    ) -> Failure | None:
        try:
            async with self._request("POST", exchange.CAPTURE, order.to_bytes()) as reply:
                head = await asyncio.wait_for(reply.readuntil(b"\r\n\r\n"), ready_in_s)
                if (status := int(head.split()[1])) != HTTPStatus.OK:
                    text = await asyncio.wait_for(reply.read(_CHUNK_BYTES), self._timeout_s)
                    has_token = bool(exchange.authorization())
                    return failures.of_http(status, text.decode(errors="replace"), has_token)
                # A reply that is not being read stays on its server.
                async with turns:
                    return await self._receive(reply)
        except asyncio.TimeoutError:
            return failures.slow(self._timeout_s)
        except _BROKEN_OFF:
            return failures.LOST
        except (*exchange.MALFORMED, asyncio.LimitOverrunError):
            return failures.NO_PROFILER

    async def stop(self, order: Order) -> None:
        async with self._request("POST", exchange.STOP, order.to_bytes()) as reply:
            await reply.read(1)

    async def _receive(self, reply: asyncio.StreamReader) -> Failure | None:
        line = await asyncio.wait_for(reply.readuntil(b"\n"), self._timeout_s)
        delivery = Delivery.from_bytes(line)
        try:
            with tempfile.TemporaryDirectory(prefix="xtrace-") as folder:
                files = {ending: Path(folder, f"file{ending}") for ending in delivery.sizes}
                for ending, path in files.items():
                    copying = _copy(reply, delivery.sizes[ending], path)
                    await asyncio.wait_for(copying, self._timeout_s)
                return await self._landing.keep_delivery(self._address, delivery, files)
        except (ConnectionError, TimeoutError):
            raise
        except OSError as error:
            return failures.no_room(error)

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, body: bytes = b""
    ) -> AsyncIterator[asyncio.StreamReader]:
        """The server stops recording when the connection is closed."""
        host, _, port = self._address.rpartition(":")
        reader, writer = await asyncio.open_connection(host.strip("[]"), int(port))
        try:
            head = [f"{method} {path} HTTP/1.0", f"Host: {self._address}"]
            if body:
                head.append(f"Content-Length: {len(body)}")
            if body and (authorization := exchange.authorization()):
                head.append(f"Authorization: {authorization}")
            writer.write("\r\n".join([*head, "", ""]).encode() + body)
            yield reader
        finally:
            writer.close()


async def _copy(reply: asyncio.StreamReader, size: int, path: Path) -> None:
    with path.open("wb") as file:
        for begin in range(0, size, _CHUNK_BYTES):
            file.write(await reply.readexactly(min(size - begin, _CHUNK_BYTES)))
