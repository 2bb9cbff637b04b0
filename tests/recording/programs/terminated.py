"""Records with a stand-in profiler, and gets SIGTERM in the way that the second argument names."""

import asyncio
import ctypes
import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from xtrace.recording import Recording
from xtrace.recording.framework import Process
from xtrace.recording.logdir import Logdir

LOGDIR = Path(sys.argv[1])


class Profiler:
    name = "jax"

    def __init__(self, while_stopping=lambda: None):
        self.while_stopping = while_stopping

    def process(self):
        return Process(0, 1, [0], {})

    def launch_pending(self):
        pass

    def wait(self):
        pass

    def start(self, folder):
        self.folder = Path(folder)

    def stop(self):
        self.while_stopping()
        time.sleep(0.05)
        (self.folder / "a.xplane.pb").write_bytes(b"x")


def record(*arguments):
    return Recording(Profiler(*arguments), Logdir(LOGDIR))


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)


def tell(*_):
    print("saved" if list(LOGDIR.rglob("*.pb")) else "unsaved", flush=True)


def by_default():
    with record():
        terminate()
        tell()


def twice():
    with record(terminate):
        terminate()


def while_stopping():
    with record(terminate):
        pass


def on_another_thread():
    def train():
        with record():
            terminate()
            time.sleep(60)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(train).result()


def stuck_in_native_code():
    mutex, libc = ctypes.create_string_buffer(128), ctypes.CDLL(None)
    with record():
        libc.pthread_mutex_lock(mutex)
        threading.Timer(0.1, terminate).start()
        libc.pthread_mutex_lock(mutex)


def with_a_handler():
    signal.signal(signal.SIGTERM, tell)
    with record():
        terminate()
        print("on", flush=True)
    assert signal.getsignal(signal.SIGTERM) is tell


def with_a_handler_that_stops_and_exits():
    signal.signal(signal.SIGTERM, lambda *_: (recording.stop(), tell(), sys.exit(3)))
    recording = record().start()
    terminate()
    time.sleep(60)


def with_a_handler_in_c():
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGTERM, libc._exit)
    with record():
        terminate()


def with_a_handler_in_c_and_afterwards():
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGTERM, libc._exit)
    record().start().stop()
    terminate()


def with_a_handler_that_is_set_inside():
    with record():
        signal.signal(signal.SIGTERM, tell)
    terminate()


def with_a_handler_that_calls_ours():
    with record():
        ours = signal.signal(signal.SIGTERM, lambda *given: (ours(*given), tell()))
        terminate()


def with_a_dump_of_the_stacks():
    signal.signal(signal.SIGTERM, tell)
    faulthandler.register(signal.SIGTERM, chain=True)
    with record():
        terminate()


def with_an_event_loop():
    async def serve():
        ended = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, ended.set)
        with record():
            terminate()
            await ended.wait()
            tell()

    asyncio.run(serve())


def ignored():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with record():
        terminate()
        tell()


def in_a_child():
    with record():
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
        child.start()
        child.terminate()
        child.join()
        print(child.exitcode, flush=True)
        time.sleep(0.2)
        tell()


globals()[sys.argv[2]]()
