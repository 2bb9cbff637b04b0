"""Where the captures of one request land: a run in a logdir, with a manifest beside each."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from xtrace.base.urls import public_url
from xtrace.inputs.manifest import SUFFIX, Failure, Manifest, Request
from xtrace.recording.exchange import Delivery
from xtrace.recording.logdir import Data, Logdir
from xtrace.recording.runs import RunFolder
from xtrace.recording.servers import failures
from xtrace.recording.servers.addresses import file_stem
from xtrace.recording.servers.protocol import Reply, has_events

_XPLANE = ".xplane.pb"


class Landing:
    def __init__(self, request: Request, logdir: Logdir, server_logdir: str | None) -> None:
        self.request = request
        self.run = RunFolder.new()
        self.location = logdir.run_location(self.run.name)
        self.servers_write = server_logdir is not None
        # An old server writes a file whatever it is asked, so it too is told where.
        self.server_root = f"{(server_logdir or logdir.name).rstrip('/')}/plugins/profile"
        self.saved: set[str] = set()
        self._logdir = logdir
        self._manifests: dict[str, Manifest] = {}

    async def keep_reply(self, address: str, reply: Reply) -> Failure | None:
        if reply.is_empty or (reply.xspace is not None and not reply.xspace):
            return failures.EMPTY
        files = {} if reply.xspace is None else {_XPLANE: reply.xspace}
        return await self._keep(address, self._manifest(address), files)

    async def keep_delivery(
        self, address: str, delivery: Delivery, files: Mapping[str, Path]
    ) -> Failure | None:
        if list(files) == [_XPLANE] and not has_events(files[_XPLANE]):
            return failures.EMPTY
        manifest = replace(
            self._manifest(address),
            framework=delivery.framework,
            devices=delivery.devices,
            versions=delivery.versions,
            flags=delivery.flags,
        )
        return await self._keep(address, manifest, files)

    def finish(self, failed: dict[str, Failure]) -> None:
        """Add to the manifests why the other servers are absent."""
        request = replace(self.request, failures=failed)
        for address, manifest in self._manifests.items() if failed else ():
            data = replace(manifest, request=request).to_bytes()
            try:
                self._logdir.put(self.run.name, file_stem(address) + SUFFIX, data)
            except Exception:  # The disk may be full; the first manifests still name every server.
                return

    def _manifest(self, address: str) -> Manifest:
        rank, world_size = self.request.servers.index(address), len(self.request.servers)
        return Manifest(rank, world_size, framework="", run_id=self.run.id, request=self.request)

    async def _keep(
        self, address: str, manifest: Manifest, files: Mapping[str, Data]
    ) -> Failure | None:
        """A capture that has arrived is saved, even if the call is given up meanwhile."""
        saving = asyncio.ensure_future(asyncio.to_thread(self._save, address, manifest, files))
        try:
            return await asyncio.shield(saving)
        finally:
            await saving

    def _save(self, address: str, manifest: Manifest, files: Mapping[str, Data]) -> Failure | None:
        run, stem = self.run.name, file_stem(address)
        try:
            # A file that is still on its server gets a manifest too, so that a copy completes the run.
            self._logdir.save(run, stem, manifest, files)
            self._manifests[address] = manifest
            if not files and not self._logdir.has(run, stem + _XPLANE):
                there = f"{public_url(self.server_root)}/{run}"
                return failures.left_on_server(there, self._logdir.run_name(run))
        except Exception as error:  # Remote file systems raise classes of their own.
            return failures.unsaved(self._logdir.reason(error))
        self.saved.add(address)
        return None
