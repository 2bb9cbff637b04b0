"""The observer beside a program's own threads, children and disk."""

import gc
import os
import resource
import sys
import threading
import time
import weakref
from unittest import mock

import pytest

from builders import job
from xtrace.recording import RecordingWarning
from xtrace.recording.observing import Observer, observed, sampler, switching

USUAL_S = sys.getswitchinterval()


@pytest.mark.skipif(sys.platform != "linux", reason="reads threads' clocks as Linux has them")
def test_a_busy_thread_keeps_its_hold_on_the_gil(monkeypatch):
    monkeypatch.setattr(switching, "_CHECK_EVERY_NS", 0)
    monkeypatch.setattr(switching, "_BUSY_SHARE", 0)
    turns = switching.Switching()
    assert sys.getswitchinterval() < USUAL_S
    busy = threading.Thread(target=lambda: turns.adapt([threading.get_native_id()]))
    busy.start()
    busy.join()
    assert sys.getswitchinterval() == USUAL_S


def test_an_interval_that_the_program_sets_stays():
    observer = Observer()
    sys.setswitchinterval(0.02)
    observer.stop()
    kept = sys.getswitchinterval()
    sys.setswitchinterval(USUAL_S)
    assert kept == 0.02


def test_no_local_variable_outlives_its_function():
    def step():
        array = threading.Event()
        time.sleep(0.05)
        return weakref.ref(array)

    observer = Observer()
    gc.disable()
    try:
        reference = step()
        time.sleep(0.02)  # a reading may be under way
        assert (reference(), gc.isenabled()) == (None, False)
    finally:
        gc.enable()
        observer.stop()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_not_observed():
    callbacks, observer = list(gc.callbacks), Observer()
    if not (child := os.fork()):
        os._exit((gc.callbacks, sys.getswitchinterval()) != (callbacks, USUAL_S))
    observer.stop()
    assert os.waitpid(child, 0)[1] == 0


def test_a_full_disk_leaves_the_capture_whole(tmp_path):
    path, data = tmp_path / "a.xplane.pb", job().to_bytes()
    path.write_bytes(data)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(data) + 10, limits[1]))

    try:
        with pytest.warns(RecordingWarning, match="lacks"), observed(tmp_path, fill_the_disk):
            pass
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == data


def test_a_long_call_that_interrupts_a_reading_gets_the_next_at_once(monkeypatch):
    waits, read_again = [], threading.Event()
    read_stacks = sampler.Sampler._read_stacks

    def interrupted(self, since):
        read_stacks(self, since)
        if len(self._ticks) == 0:
            time.sleep(0.05)
            self._going = mock.Mock(wraps=self._going)
            waits.append(self._going.acquire)
        else:
            read_again.set()

    monkeypatch.setattr(sampler.Sampler, "_read_stacks", interrupted)
    observer = Observer()
    assert read_again.wait(30)
    observer.stop()
    assert waits[0].call_args_list[0] == mock.call(timeout=0)
