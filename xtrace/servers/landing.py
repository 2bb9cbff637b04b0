"""Where the captures of one request land: a run in a logdir, with a manifest beside each."""

from __future__ import annotations

from dataclasses import replace

from xtrace.manifest import SUFFIX, Failure, Manifest, Request
from xtrace.recording.logdir import Logdir
from xtrace.recording.runs import Run
from xtrace.servers import failures
from xtrace.servers.addresses import file_stem
from xtrace.servers.protocol import Reply


class Landing:
    def __init__(self, request: Request, logdir: Logdir, server_logdir: str | None) -> None:
        self.request = request
        self.run = Run.new()
        self.location = logdir.run_location(self.run.name)
        self.servers_write = server_logdir is not None
        # An old server writes a file whatever it is asked, so it too is told where.
        self.server_root = f"{(server_logdir or logdir.location).rstrip('/')}/plugins/profile"
        self._logdir = logdir
        self._described: list[str] = []

    def keep(self, address: str, reply: Reply) -> Failure | None:
        if reply.is_empty or (reply.xspace is not None and not reply.xspace):
            return failures.EMPTY
        name = f"{file_stem(address)}.xplane.pb"
        try:
            # Also for a file that is still on its server, so that copying it completes the run.
            self._describe(address, self.request)
            self._described.append(address)
            if reply.xspace is not None:
                self._logdir.put(self.run.name, name, reply.xspace)
            elif not self._logdir.has(self.run.name, name):
                return failures.left_on_server(f"{self.server_root}/{self.run.name}", self.location)
        except Exception as error:  # Remote file systems raise classes of their own.
            return failures.unsaved(error)
        return None

    def finish(self, failed: dict[str, Failure]) -> None:
        """Add to the manifests why the other servers are absent."""
        for address in self._described if failed else ():
            try:
                self._describe(address, replace(self.request, failures=failed))
            except Exception:  # The disk may be full; the first manifests still name every server.
                return

    def _describe(self, address: str, request: Request) -> None:
        rank, world_size = request.servers.index(address), len(request.servers)
        manifest = Manifest(rank, world_size, framework="", run_id=self.run.id, request=request)
        self._logdir.put(self.run.name, file_stem(address) + SUFFIX, manifest.to_bytes())
