"""Running a job: `mapreduce`, `submit`, `get_job`, and the Job that sees it to its end.

A `Job` follows its engine's updates, usually in a thread of its own. Each brings a view, which is the job's
state at one moment. At the end the job is finalised: its last view becomes a result or an error.

Most imports here are lazy, since the embedded engine starts its template process before they are needed.
"""

from __future__ import annotations

import atexit
import functools
import math
import sys
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Unpack, cast, overload

from framework.errors import ClusterError
from mapreduce.client.collector import sparing_first_job
from mapreduce.client.interrupts import CtrlC, is_at_a_prompt
from mapreduce.config import Step
from mapreduce.errors import JobFailed, show_without_traceback
from mapreduce.generics import Generic, Outcome
from mapreduce.options import RunKeywords

if TYPE_CHECKING:
    from framework.views import JobView, Update
    from mapreduce.client.debugger import Debugger
    from mapreduce.client.progress import Display
    from mapreduce.client.result import Result, Status
    from mapreduce.engines import Engine
    from mapreduce.planning.builder import PlanBuilder, Plannable

CANCEL_WAIT_S = 5.0
QUIET_WAIT_S = 1.0  # At exit, the program waits this long for a job before it says that it is waiting.
LOOK_FOR_CTRL_C_S = 0.05
_jobs: weakref.WeakValueDictionary[str, Job] = weakref.WeakValueDictionary()


@overload
def mapreduce(
    config: Step | Plannable, cluster: object = None, **keywords: Unpack[RunKeywords]
) -> Result: ...
@overload
def mapreduce(
    config: Sequence[Step], cluster: object = None, **keywords: Unpack[RunKeywords]
) -> list[Result]: ...
def mapreduce(config: Any, cluster: object = None, **keywords: Any) -> Any:
    """Run a job and wait for it. Raises JobFailed. Ctrl-C cancels it.

    A list of steps is one job with several ends, and gives a list of results.
    """
    return _run(config, cluster, **keywords, is_question=False)


def ask(step: Step, cluster: object = None, **keywords: Unpack[RunKeywords]) -> Result:
    """Run a job whose result answers a question. It shows no summary, and no progress unless it is slow."""
    return cast("Result", _run(step, cluster, **keywords, is_question=True))


def _run(config: Any, cluster: object, **keywords: Any) -> Any:
    with CtrlC() as ctrl_c:
        job = _submit(config, cluster, ctrl_c, **keywords, foreground=True)
        ctrl_c.cancels(job.cancel)
        job._await_end(ctrl_c)
    return job._result()


@overload
def submit(
    config: Step | Plannable, cluster: object = None, **keywords: Unpack[RunKeywords]
) -> Job[Result]: ...
@overload
def submit(
    config: Sequence[Step], cluster: object = None, **keywords: Unpack[RunKeywords]
) -> Job[list[Result]]: ...
def submit(config: Any, cluster: object = None, **keywords: Any) -> Job:
    """Start a job and return at once."""
    with CtrlC() as ctrl_c:
        job = _submit(config, cluster, ctrl_c, **keywords, foreground=False)
        ctrl_c.cancels(job.cancel)
    return job


def get_job(job_id: str, cluster: object = None, *, foreground: bool = False) -> Job:
    """Return a job of this program, of the cluster, or from this home's history, or raise JobFailed."""
    from mapreduce.client import history
    from mapreduce.client.notebook import choose_display
    from mapreduce.engines import choose_engine

    if job := _jobs.get(job_id):
        return job
    with _as_job_failed():
        if ended := history.recall(job_id):
            job = Job[Any](ended.view, None, choose_display(quiet=not foreground))
            job._finalise(ended.view)
            job._ended.set()
            return job
        engine = choose_engine(cluster)
        with ExitStack() as cleanup:
            cleanup.callback(engine.close)
            if not (view := engine.attach(job_id)):
                raise JobFailed(f"There is no job {job_id}. `mapreduce jobs` lists those that are known.")
            cleanup.pop_all()
    job = Job(view, engine, choose_display(live=foreground, quiet=not foreground))
    job._follow_in_thread()
    return job


def _submit(config: Any, cluster: object, ctrl_c: CtrlC, *, foreground: bool, **keywords: Any) -> Job:
    """Start a job, and begin to follow it."""
    from mapreduce.client.submission import start

    with _as_job_failed(), sparing_first_job():
        submission = start(config, cluster, ctrl_c, foreground=foreground, **keywords)
    job = Job[Any](*submission)
    if foreground and submission.engine.inline:
        job._follow(ctrl_c)  # in this thread, where a breakpoint can stop it
    else:
        _watch_for_exit()
        job._follow_in_thread()
    return job


@functools.cache
def _watch_for_exit() -> None:
    """See to it that `_at_exit` runs when the program ends."""
    # The functions of `atexit` would run too late, once Python has waited for every job's thread.
    with suppress(RuntimeError):  # The program is exiting already.
        threading._register_atexit(_at_exit)  # type: ignore[attr-defined]


def _at_exit() -> None:
    """Wait for the jobs that would die with this program. If Ctrl-C ends it, cancel all that it submitted."""
    # A forked child has the jobs of its parent, but not their threads.
    jobs = [job for job in _jobs.values() if job._is_ours and job._thread and job._thread.is_alive()]

    def cancel_all() -> None:
        for job in jobs:
            if not job._is_cancelled:
                job.cancel()

    with suppress(KeyboardInterrupt), CtrlC() as ctrl_c:
        ctrl_c.cancels(cancel_all)
        if _ends_by_ctrl_c():
            cancel_all()
        for job in jobs:
            if job._engine and not job._engine.outlives_client:
                job._await_end(ctrl_c, QUIET_WAIT_S)
                if not (job._ended.is_set() or job._is_cancelled or ctrl_c.was_pressed):
                    job._display.tell(f"Waiting for job {job.id} before exiting. Ctrl-C cancels it.")
                job._await_end(ctrl_c)


def _ends_by_ctrl_c() -> bool:
    """Return whether a KeyboardInterrupt that nothing caught is ending the program."""
    return not is_at_a_prompt() and isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)


@contextmanager
def _as_job_failed() -> Iterator[None]:
    """Turn an error of the cluster into JobFailed, which is shown with no traceback."""
    show_without_traceback()
    try:
        yield
    except ClusterError as error:
        raise JobFailed(str(error)) from None


class Job(Generic[Outcome]):
    """A job that has been submitted, which a program can watch, wait for or cancel."""

    def __init__(
        self,
        view: JobView,
        engine: Engine | None,
        display: Display,
        builder: PlanBuilder | None = None,
        debugger: Debugger | None = None,
    ) -> None:
        """Make the handle of a job.

        `engine` is None for a job from the history. Only the program that submitted the job has a `builder`.
        """
        self.id = view.id
        self._view, self._engine, self._display, self._builder = view, engine, display, builder
        self._debugger, self._debugging = debugger, threading.Lock()
        self._is_ours, self._is_cancelled = builder is not None, False
        self._thread: threading.Thread | None = None
        self._ended = threading.Event()
        self._outcome: Any = JobFailed(f"Job {self.id} has not ended.")
        _jobs[self.id] = self

    def __repr__(self) -> str:
        return f"<Job {self.id} {self._view.state}>"

    def status(self) -> Status:
        """Return its state, stages and counters as they are now."""
        from mapreduce.client.result import Status

        return Status.of(self._view)

    def wait(self, timeout: float | None = None) -> Outcome:
        """Return the job's result. Ctrl-C cancels the job, if this program submitted it.

        Raises JobFailed, or TimeoutError if the job is still running after so many seconds.
        """
        with CtrlC() as ctrl_c:
            if self._is_ours:
                ctrl_c.cancels(self.cancel)
            self._await_end(ctrl_c, math.inf if timeout is None else timeout)
            if not self._ended.is_set():
                raise TimeoutError(f"Job {self.id} is still running after {timeout or 0:g} s.")
        return self._result()

    def cancel(self) -> None:
        """Stop the job, and leave its output folder as it was. A job that has committed stays succeeded."""
        if not self._engine or self._ended.is_set():
            return
        with CtrlC() as ctrl_c:
            self._is_cancelled = True
            self._engine.cancel()
            deadline = time.monotonic() + CANCEL_WAIT_S
            while not self._ended.wait(LOOK_FOR_CTRL_C_S) and time.monotonic() < deadline:
                if self._view.is_winding_down and ctrl_c.was_pressed:
                    self._engine.cancel()  # An engine of this program's then waits no longer.
                    return
                if self._view.is_winding_down:
                    deadline = time.monotonic() + CANCEL_WAIT_S
            if not self._ended.is_set() and self._engine.outlives_client:
                self._display.tell(
                    "No master has confirmed the cancel. If this program ends before one does, "
                    f"the job goes on: stop it with `mapreduce kill {self.id}`."
                )

    def _await_end(self, ctrl_c: CtrlC, timeout_s: float = math.inf) -> None:
        """Return at the job's end, at the timeout, or at Ctrl-C."""
        deadline = time.monotonic() + timeout_s
        while not (ctrl_c.was_pressed or self._ended.is_set()) and time.monotonic() < deadline:
            self._ended.wait(min(LOOK_FOR_CTRL_C_S, deadline - time.monotonic()))

    def _result(self) -> Outcome:
        """Return an ended job's result or raise its error, after opening the debugger if that is due."""
        self._run_debugger()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return cast(Outcome, self._outcome)

    def _follow_in_thread(self) -> None:
        assert self._engine
        # Python waits at exit for a thread that is no daemon, and so for a job that would die with it.
        daemon = self._engine.outlives_client
        self._thread = threading.Thread(target=self._follow, name=f"job-{self.id}", daemon=daemon)
        self._thread.start()

    def _follow(self, ctrl_c: CtrlC | None = None) -> None:
        """See the job to its end. `ctrl_c` is given if its tasks run in the thread that gets Ctrl-C."""
        from msgspec.structs import replace

        from mapreduce.client import history

        assert self._engine
        try:
            try:
                if ctrl_c:
                    view = self._run_inline(ctrl_c)
                elif self._engine.outlives_client:
                    view = self._engine.follow(self._show)
                else:  # No master will remember it.
                    view = history.recording(self._engine.follow, self._show)
            except KeyboardInterrupt:
                self._finalise(replace(self._view, state="cancelled"))
                raise
            finally:
                self._engine.close()
            if self._debugger and view.state == "failed":
                self._await_debugger(view)
            else:
                self._finalise(view)
        except Exception as error:
            if self._engine.outlives_client:
                # The job may still be running on the cluster, so what it has staged must not be cleared.
                self._display.close(self._view)
                self._outcome = JobFailed(str(error)) if isinstance(error, ClusterError) else error
            else:
                self._finalise(replace(self._view, state="failed", error=f"Job failed: {error}"))
                if not isinstance(error, ClusterError):
                    self._outcome = error
        finally:
            self._ended.set()

    def _run_inline(self, ctrl_c: CtrlC) -> JobView:
        """Run the job's tasks in this thread, where Ctrl-C interrupts them at once. Return the last view."""
        from mapreduce.client import history

        def show(update: Update) -> None:
            self._show(update)
            ctrl_c.check()  # The user's code may have swallowed it.

        assert self._engine
        with ctrl_c.let_through():
            return history.recording(self._engine.follow, show)

    def _show(self, update: Update) -> None:
        if update.job.state == "running":  # `status` shows the end only once the outcome is ready.
            self._view = update.job
        self._display.show(update)

    def _await_debugger(self, view: JobView) -> None:
        """Hold a failed job's end back for the debugger.

        The debugger must open in the thread that waits for the job, and before the job's files are cleared.
        """
        self._view = view
        self._display.close(view)
        self._display.awaiting_debugger(view)
        atexit.register(self._finalise, view)

    def _run_debugger(self) -> None:
        """Open the debugger if a failed job was held back for it, and then finalise the job."""
        with self._debugging:
            if self._debugger and self._view.state == "failed":
                try:
                    self._debugger.open(self._view, self._display.tell)
                finally:
                    atexit.unregister(self._finalise)
                    self._finalise(self._view)

    def _finalise(self, view: JobView) -> None:
        """Clear up after the job, show its summary or error, and set its outcome."""
        from msgspec.structs import replace

        from mapreduce.client.finalise import finalise
        from mapreduce.planning import divisions
        from mapreduce.planning.descriptor import JobDescriptor

        builder, self._builder, self._debugger = self._builder, None, None
        try:
            self._display.close(view)
            stored = view.descriptor or self._view.descriptor  # The job may have left the history since.
            descriptor = JobDescriptor.decode(stored)
            outcome = finalise(view, descriptor, self._engine, builder.storage if builder else None)
        finally:
            if builder:
                builder.discard()
        if isinstance(outcome, list):
            if builder and descriptor.identity:
                # The job has succeeded, so no later run needs to repeat how its input was divided.
                divisions.forget(descriptor.identity)
            ends = [outcome[end] for end in descriptor.ends]
            self._outcome = ends if descriptor.is_list else ends[0]
            self._display.summary(outcome, descriptor)
            self._view = replace(view, state="succeeded", error="")
        else:
            self._outcome = outcome
            self._display.failure(outcome)
            # If the job succeeded but its submitter cannot load the result, it counts as failed here.
            unreadable = view.state == "succeeded" and builder is not None
            self._view = replace(view, state="failed", error=str(self._outcome)) if unreadable else view
