"""`record()`: one call that leaves a capture with every core and every scope."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from types import TracebackType
from typing import TYPE_CHECKING, Any

from xtrace.recording import session
from xtrace.recording.annotator import Annotator, framework_of, unnamed_jax_roots
from xtrace.recording.errors import RecordingError, warn
from xtrace.recording.framework import Framework
from xtrace.recording.jax_framework import Jax
from xtrace.recording.jax_models import annotator as jax_annotator
from xtrace.recording.logdir import Logdir
from xtrace.recording.pytorch import naming
from xtrace.recording.pytorch.framework import TorchXla

if TYPE_CHECKING:
    from xtrace.trace import Trace

PEER_WAIT_S = 30.0


def record(
    logdir: str | os.PathLike[str],
    *,
    model: Any = None,
    framework: str | None = None,
    profiler_options: Any = None,
) -> Recording:
    """Captures a `with` block of a JAX or PyTorch/XLA program as a new run in `logdir`.

    Call it in every process of the job, with the same `logdir`.

    Args:
        logdir: A folder, or a URL that fsspec can write to.
        model: A module of PyTorch, Flax NNX or Equinox, or a dict of them by name, whose layers
            get scopes in the forward and the backward pass.
        framework: `"jax"` or `"torch_xla"`. Needed only by a program that runs both.
        profiler_options: JAX only. A dict such as `{"python_tracer_level": 1}`, or a
            `jax.profiler.ProfileOptions`.
    """
    name = framework_name(framework, model)
    if name == Jax.name and model is not None:
        model = unnamed_jax_roots(model) or None
    return Recording(framework_called(name, profiler_options), Logdir(logdir), model)


def framework_called(name: str, profiler_options: Any) -> Framework:
    if name == Jax.name:
        return Jax(profiler_options)
    if profiler_options:
        raise RecordingError(
            "The profiler's options are for JAX: PyTorch/XLA takes none from Python. Leave them"
            " out, or capture through xp.start_server."
        )
    return TorchXla()


def framework_name(requested: str | None, model: Any) -> str:
    if requested is not None:
        if requested not in (Jax.name, TorchXla.name):
            raise RecordingError(f"Unknown framework {requested!r}. Use 'jax' or 'torch_xla'.")
        if requested not in sys.modules:
            raise RecordingError(f"This program has not imported {requested}. Import it first.")
        return requested
    imported = [kind for kind in (Jax, TorchXla) if kind.name in sys.modules]
    if not imported:
        raise RecordingError(
            "This program has imported neither jax nor torch_xla. Import one before recording."
        )
    if len(imported) > 1:
        # PyTorch/XLA imports JAX for its kernels, so being imported says little.
        if model is not None:
            return framework_of(model)
        imported = [kind for kind in imported if kind.is_running()]
    if len(imported) != 1:
        raise RecordingError(
            "This program has imported both jax and torch_xla. Say which to record, with"
            " framework='jax' or framework='torch_xla'."
        )
    return imported[0].name


class Recording:
    """One capture of this process. Use it in a `with`, or call `start()` and `stop()`."""

    def __init__(self, framework: Framework, logdir: Logdir, model: Any = None) -> None:
        self._framework = framework
        self._logdir = logdir
        self._model = model
        self._annotator: Annotator | None = None
        self._session: session.Session | None = None
        # Undoes `start()`. None unless the recording is running.
        self._undo: contextlib.ExitStack | None = None
        self._trace: Trace | None = None

    def start(self) -> Recording:
        if self._session is not None:
            raise RecordingError("This recording was started before. Call record() for another.")
        with contextlib.ExitStack() as undo:
            is_jax = isinstance(self._framework, Jax)
            if not is_jax:
                self._framework.launch_pending()
                self._framework.wait()
            annotated = False
            if self._model is not None:
                self._annotator = undo.enter_context(Annotator(self._model, self._framework.name))
                annotated = True
            elif isinstance(self._framework, TorchXla) and not naming.cached_programs_have_names():
                undo.enter_context(naming.fresh_names())
                annotated = True
            if is_jax:
                # After the annotator, under which the program that waits is compiled anew.
                self._framework.wait()
            self._session = session.enter(self._framework, self._logdir)
            undo.callback(session.leave, self._session, threading.current_thread())
            self._session.annotated |= annotated or naming.is_active() or jax_annotator.is_active()
            self._session.expects_modules |= self._model is not None and not is_jax
            # Each step replaces an Equinox model, and the old weights must be free to go.
            self._model = None
            self._undo = undo.pop_all()
        return self

    def stop(self) -> None:
        """Waits for the device, saves the capture and removes all hooks."""
        with self._take_undo():
            self._framework.launch_pending()
            self._framework.wait()
        if self._annotator and self._annotator.missed_the_model:
            warn(
                "No op in the capture is named after a module of the model. Call the model inside"
                " the block, under a jit, and not through a program from `.lower().compile()`."
            )
        if isinstance(self._framework, Jax) and self._framework.held_up_pgle:
            warn(
                "A program ran before profile-guided optimization had compiled it again, which has"
                " to wait for the recording's end. To measure the optimized program, first run more"
                " steps than jax_pgle_profiling_runs, under xtrace.annotate(model) if you give one."
            )

    def __enter__(self) -> Recording:
        return self.start()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._undo is None:
            return
        if error is None:
            self.stop()
            return
        running = self._started()
        running.expects_modules = False
        try:
            with self._take_undo():
                # Half a step is not launched. Nor is there a wait after Ctrl-C, or where the
                # device may be stuck in a collective that a peer will never join.
                if isinstance(error, Exception) and running.process.world_size == 1:
                    self._framework.wait()
        except Exception as second:  # The program's own error is the one to raise.
            warn(f"The recording did not end cleanly: {second}")

    @property
    def path(self) -> str:
        """The run's folder, which the captures of all ranks share."""
        return self._logdir.run_location(self._started().run.name)

    @property
    def trace(self) -> Trace:
        """The run, loaded. Other ranks get `PEER_WAIT_S` seconds from our end to save theirs."""
        if self._trace is not None:
            return self._trace
        ended = self._started()
        if self._undo is not None or not ended.finished.wait(PEER_WAIT_S):
            raise RecordingError(
                "The recording is still running. Use .trace after every thread has left the block."
            )
        if ended.saved_at is None:
            raise RecordingError("The capture was not saved, so it cannot be loaded. Record again.")
        from xtrace.api.loading import load

        deadline = ended.saved_at + PEER_WAIT_S
        complete = self._logdir.await_captures(ended.run.name, ended.process.world_size, deadline)
        trace = load(self.path)
        if complete:
            self._trace = trace
        return trace

    def _started(self) -> session.Session:
        if self._session is None:
            raise RecordingError("The recording has not started. Use it in a `with` statement.")
        return self._session

    def _take_undo(self) -> contextlib.ExitStack:
        undo, self._undo = self._undo, None
        if undo is None:
            raise RecordingError("The recording is not running. Call stop() once, after start().")
        return undo
