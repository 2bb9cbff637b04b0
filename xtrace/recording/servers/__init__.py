"""`capture()`: records a running job from outside, through the profiler server of each process."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

from xtrace.base.wording import some
from xtrace.inputs.manifest import Failure, Request
from xtrace.inputs.topology import declared_cores
from xtrace.recording.errors import RecordingError
from xtrace.recording.exchange import LONGEST_S, SHORTEST_S
from xtrace.recording.logdir import Logdir
from xtrace.recording.options import Options, checked
from xtrace.recording.servers.addresses import expand
from xtrace.recording.servers.landing import Landing
from xtrace.recording.servers.progress import Progress

if TYPE_CHECKING:
    from xtrace.recording.servers.calls import ServerCalls
    from xtrace.trace import Trace

_REPORT_EVERY_S = 0.1


def capture(
    addresses: str | Iterable[str],
    logdir: str | os.PathLike[str],
    duration_s: float = 2,
    *,
    timeout_s: float = 120,
    server_logdir: str | os.PathLike[str] | None = None,
    expect_cores: int | None = None,
    topology: str | None = None,
    progress: Callable[[Progress], None] | None = None,
    profiler_options: Options | None = None,
) -> Trace:
    """Records all the servers from one agreed time, saves them as a new run, and loads it.

    A server that fails is named in the trace's findings. Ctrl-C ends the recording early and
    keeps it; a second one stops the wait for replies. `XTRACE_TOKEN` is sent to the servers of
    `start_server`.

    Args:
        addresses: Such as "host:9012", "host:9012-9015", "worker-{0..15}:9012" or "@hosts.txt".
        logdir: A folder, or a URL that fsspec can write to.
        duration_s: How long to record.
        timeout_s: How long a server may take to prepare its reply, and again to send it.
        server_logdir: `logdir` as the frameworks' own servers see it. They then write their own
            files. Those of `start_server` always send theirs.
        expect_cores: How many cores the job has, instead of the inferred number.
        topology: The same as a TPU slice name, such as "v3-8".
        progress: Called ten times a second with the stage, how far it is, and the failures.
        profiler_options: Such as `{"python_tracer_level": 1, "tpu_trace_mode": "TRACE_COMPUTE"}`.

    Raises:
        XtraceError: If no server gave a capture.
    """
    from xtrace.api.loading import load

    servers = expand(addresses)
    for name, seconds in (("duration", duration_s), ("timeout", timeout_s)):
        if not isinstance(seconds, int | float) or not SHORTEST_S <= seconds <= LONGEST_S:
            raise RecordingError(f"The {name} is {seconds!r} s. Give one from 1 ms to a day.")
    declared_cores(expect_cores, topology)  # fails now, rather than after the recording
    options = checked({} if profiler_options is None else profiler_options)
    folder = Logdir(logdir)
    on_servers = None if server_logdir is None else os.fspath(server_logdir)
    landing = Landing(Request(servers, duration_s), folder, on_servers)
    calls = _calls(landing, timeout_s, options)
    folder.prepare()
    failed = _watch(calls, progress or (lambda _: None)).failures
    if len(failed) == len(servers):
        raise RecordingError(f"No server gave a capture. {_explained(failed)}")
    return load(landing.location, expect_cores=expect_cores, topology=topology)


def _calls(landing: Landing, timeout_s: float, options: Options) -> ServerCalls:
    try:
        from xtrace.recording.servers.calls import ServerCalls
    except ImportError as error:
        raise RecordingError(
            "Capturing from servers needs grpcio. Install xtrace's extra `capture`, or run "
            "`pip install grpcio`."
        ) from error
    return ServerCalls(landing, timeout_s, options)


def _watch(calls: ServerCalls, report: Callable[[Progress], None]) -> Progress:
    """The calls get a thread, so that Ctrl-C arrives here and a notebook's event loop is no bar."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(calls.run)
        try:
            while not running.done():
                try:
                    report(calls.progress())
                    wait([running], _REPORT_EVERY_S)
                except KeyboardInterrupt:
                    if calls.start_ns is None or calls.give_up.is_set():
                        raise
                    (calls.give_up if calls.stop.is_set() else calls.stop).set()
        finally:
            calls.give_up.set()
    running.result()
    report(last := calls.progress())
    return last


def _explained(failed: dict[str, Failure]) -> str:
    alike = defaultdict(list)
    for address, failure in failed.items():
        alike[failure].append(address)
    return " ".join(f"{some(same)}: {f.cause}. {f.remedy}" for f, same in alike.items())
