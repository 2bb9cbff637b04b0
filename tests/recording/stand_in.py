"""A profiler server on 127.0.0.1 that answers as it is told."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from xtrace.recording.servers.protocol import message_class

Request, Response = message_class("ProfileRequest"), message_class("ProfileResponse")


class StandIn:
    """`answer(server, context)` returns the reply's bytes. None makes it some other service."""

    def __init__(self, answer):
        self.request = None
        self.terminated = threading.Event()
        self._asked = threading.Event()
        self._answer = answer
        self._server = grpc.server(ThreadPoolExecutor(2))
        methods = {"Profile": self._profile, "Terminate": self._terminate} if answer else {}
        handlers = {name: grpc.unary_unary_rpc_method_handler(m) for name, m in methods.items()}
        service = grpc.method_handlers_generic_handler("tensorflow.ProfilerService", handlers)
        self._server.add_generic_rpc_handlers([service])
        self.port = self._server.add_insecure_port("127.0.0.1:0")
        self.address = f"127.0.0.1:{self.port}"
        self._server.start()

    def _profile(self, data, context):
        self.request = Request.FromString(data)
        self._asked.set()
        return self._answer(self, context)

    def _terminate(self, data, _):
        self._asked.wait(30)
        if message_class("TerminateRequest").FromString(data).session_id == self.request.session_id:
            self.terminated.set()
        return b""

    def stop(self):
        self._server.stop(0)


def sends(space):
    return lambda *_: Response(xspace=space.to_bytes()).SerializeToString()


def sends_when_terminated(space):
    def answer(server, _):
        assert server.terminated.wait(30)
        return sends(space)()

    return answer


def writes(space):
    """As a server does that is too old to send a capture, or is asked not to."""

    def answer(server, _):
        folder = Path(server.request.repository_root, server.request.session_id)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{server.request.host_name}.xplane.pb").write_bytes(space.to_bytes())
        return b""

    return answer


def refuses(code, details):
    return lambda _, context: context.abort(grpc.StatusCode[code], details)


def records_nothing(*_):
    return Response(empty_trace=True).SerializeToString()


def hangs(_, context):
    cancelled = threading.Event()
    context.add_callback(cancelled.set)
    cancelled.wait(30)
    return b""


def dies(server, context):
    server.stop()
    return hangs(server, context)
