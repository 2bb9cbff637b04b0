"""Why a server gave no capture, and what to do about it."""

from __future__ import annotations

import re
from http import HTTPStatus

from xtrace.base.urls import without_secrets
from xtrace.base.wording import clipped
from xtrace.inputs.manifest import Failure

_LONGEST_DETAILS = 200
_BY_FOLDER = "capture a shorter time, or let the servers write the files with --server-logdir"

DOWN = Failure(
    "nothing listens there",
    "Check that the process is running and has called xtrace.start_server(), and on which port. "
    "From another host, it can be reached only if it was started with XTRACE_TOKEN set.",
)
UNKNOWN_HOST = Failure("its name does not resolve", "Check the host's name.")
UNREACHABLE = Failure(
    "no connection came about",
    "Check that the host is up. If a firewall is in the way, use an SSH tunnel.",
)
LOST = Failure(
    "the connection broke off",
    "See whether the job ended or ran out of memory. If so, capture a shorter time.",
)
NO_PROFILER = Failure(
    "what listens there is no profiler server",
    "Give the port of the profiler server, not that of the job's coordinator or of TensorBoard.",
)
BUSY = Failure(
    "it is busy with another capture",
    "Wait for that capture to end, or stop it: a process has one profiler, which record(), "
    "start_trace and TensorBoard use too.",
)
EMPTY = Failure(
    "it recorded nothing", "Capture while steps run, and for longer than a step or a compile takes."
)
TOO_LARGE = Failure("its capture is too large for a reply", f"To get it, {_BY_FOLDER}.")
NO_SOCKET = Failure("xtrace may open no more connections", "Raise the limit with `ulimit -n`.")
GIVEN_UP = Failure("the capture was interrupted before it answered", "Capture again.")


def slow(timeout_s: float) -> Failure:
    return Failure(
        f"it did not deliver within {timeout_s:g} s",
        "Raise --timeout or capture a shorter time, and check that the host's clock is right.",
    )


def left_on_server(folder: str, run_folder: str) -> Failure:
    return Failure(
        f"it sent no capture, and was to write one to {folder} on its own host",
        f"Copy the files from there to {run_folder}, or use a folder or bucket that all hosts "
        "share, for both -o and --server-logdir.",
    )


def unsaved(reason: str) -> Failure:
    cause = f"its capture could not be saved ({clipped(reason, _LONGEST_DETAILS)})"
    return Failure(cause, "Check the free space and the permissions of the logdir.")


def no_room(error: OSError) -> Failure:
    cause = f"its capture could not be received ({error.strerror})"
    return Failure(cause, "Set TMPDIR to a folder with more space.")


def of_http(status: int, text: str, has_token: bool) -> Failure:
    """From the answer of a server of `start_server`."""
    if status == HTTPStatus.UNAUTHORIZED:
        cause = "it refuses this token" if has_token else "it wants a token"
        return Failure(cause, "Set XTRACE_TOKEN here to the value that it has in the job.")
    if status == HTTPStatus.CONFLICT:
        return BUSY
    # Its errors are a sentence with the cause, and then the remedy.
    cause, _, remedy = clipped(text, 2 * _LONGEST_DETAILS).partition(". ")
    return Failure(f"it answered: {cause.rstrip('.')}", remedy or "See that process's log.")


def of_status(code: str, details: str, was_connected: bool) -> Failure:
    """From the name of a gRPC status code, and the text that came with it."""
    if re.search("another profil", details, re.IGNORECASE):
        return BUSY
    if code == "UNIMPLEMENTED":
        return NO_PROFILER
    if code == "RESOURCE_EXHAUSTED" or "serialize" in details:
        return TOO_LARGE
    if code != "UNAVAILABLE":
        cause = f"it answered {code}: {clipped(without_secrets(details), _LONGEST_DETAILS)}"
        return Failure(cause, f"See that process's log. If the capture is large, {_BY_FOLDER}.")
    if was_connected:
        return LOST
    if re.search("too many open files", details, re.IGNORECASE):
        return NO_SOCKET
    if re.search("refused", details, re.IGNORECASE):
        return DOWN
    if re.search("resol|lookup", details, re.IGNORECASE):
        return UNKNOWN_HOST
    return NO_PROFILER if re.search("http1|SETTINGS", details) else UNREACHABLE
