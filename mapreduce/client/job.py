"""Running a job: `mapreduce`, `submit`, `get_job`, and the Job that sees it to its end."""

from __future__ import annotations

import atexit
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Unpack, cast, overload

from msgspec.structs import replace

from framework.errors import ClusterError
from framework.views import JobView, Update
from mapreduce.client.result import Result, Status
from mapreduce.config import Step
from mapreduce.errors import Interrupted, JobFailed, show_without_traceback
from mapreduce.generics import Generic, Outcome
from mapreduce.options import RunKeywords

if TYPE_CHECKING:
    from mapreduce.client.debugger import Debugger
    from mapreduce.client.progress import Display
    from mapreduce.engines import Engine
    from mapreduce.planning.builder import PlanBuilder, Plannable

CANCEL_WAIT_S = 5.0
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
    try:
        job = _submit(config, cluster, **keywords, foreground=True)
        try:
            return job.wait()
        except KeyboardInterrupt:
            job.cancel()
            raise
    except KeyboardInterrupt:
        raise Interrupted from None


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
    return _submit(config, cluster, **keywords, foreground=False)


def get_job(job_id: str, cluster: object = None, *, foreground: bool = False) -> Job:
    """A job of this program, of the cluster, or from this home's history. Raises JobFailed if unknown."""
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


def _submit(config: Any, cluster: object, *, foreground: bool, **keywords: Any) -> Job:
    from mapreduce.client.submission import start

    with _as_job_failed():
        submission = start(config, cluster, foreground=foreground, **keywords)
    job = Job[Any](*submission)
    if foreground and submission.engine.inline:
        job._follow()  # in this thread, where a breakpoint can stop it
    else:
        job._follow_in_thread()
    return job


@contextmanager
def _as_job_failed() -> Iterator[None]:
    show_without_traceback()
    try:
        yield
    except ClusterError as error:
        raise JobFailed(str(error)) from None


class Job(Generic[Outcome]):
    def __init__(
        self,
        view: JobView,
        engine: Engine | None,
        display: Display,
        builder: PlanBuilder | None = None,
        debugger: Debugger | None = None,
    ) -> None:
        """Only the program that submitted the job has its `builder`."""
        self.id = view.id
        self._view, self._engine, self._display, self._builder = view, engine, display, builder
        self._debugger, self._debugging = debugger, threading.Lock()
        self._ended = threading.Event()
        self._outcome: Any = JobFailed(f"Job {self.id} has not ended.")
        _jobs[self.id] = self

    def __repr__(self) -> str:
        return f"<Job {self.id} {self._view.state}>"

    def status(self) -> Status:
        return Status.of(self._view)

    def wait(self, timeout: float | None = None) -> Outcome:
        """Raises JobFailed, or TimeoutError if the job is still running after so many seconds."""
        if not self._ended.wait(timeout):
            raise TimeoutError(f"Job {self.id} is still running after {timeout:g} s.")
        self._run_debugger()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return cast(Outcome, self._outcome)

    def cancel(self) -> None:
        """Stop the job, and leave its output folder as it was. A job that has committed stays succeeded."""
        if self._engine and not self._ended.is_set():
            self._engine.cancel()
            if not self._ended.wait(CANCEL_WAIT_S) and self._engine.outlives_client:
                self._display.tell(
                    "No master has confirmed the cancel. If this program ends before one does, "
                    f"the job goes on: stop it with `mapreduce kill {self.id}`."
                )

    def _follow_in_thread(self) -> None:
        assert self._engine
        # Python waits at exit for a thread that is no daemon, and so for a job that would die with it.
        daemon = self._engine.outlives_client
        threading.Thread(target=self._follow, name=f"job-{self.id}", daemon=daemon).start()

    def _follow(self) -> None:
        from mapreduce.client import history

        assert self._engine
        try:
            try:
                if self._engine.outlives_client:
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
                self._display.close(self._view)
                self._outcome = JobFailed(str(error)) if isinstance(error, ClusterError) else error
            else:
                self._finalise(replace(self._view, state="failed", error=f"Job failed: {error}"))
                if not isinstance(error, ClusterError):
                    self._outcome = error
        finally:
            self._ended.set()

    def _show(self, update: Update) -> None:
        if update.job.state == "running":  # its end is told once the result is ready
            self._view = update.job
        self._display.show(update)

    def _await_debugger(self, view: JobView) -> None:
        """It must open in the thread that waits for the job, and before the job's files are cleared."""
        self._view = view
        self._display.close(view)
        self._display.awaiting_debugger(view)
        atexit.register(self._finalise, view)

    def _run_debugger(self) -> None:
        with self._debugging:
            if self._debugger and self._view.state == "failed":
                try:
                    self._debugger.open(self._view, self._display.tell)
                finally:
                    atexit.unregister(self._finalise)
                    self._finalise(self._view)

    def _finalise(self, view: JobView) -> None:
        from mapreduce.client.finalise import finalise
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
            ends = [outcome[end] for end in descriptor.ends]
            self._outcome = ends if descriptor.is_list else ends[0]
            self._display.summary(outcome, descriptor)
            self._view = replace(view, state="succeeded", error="")
        else:
            self._outcome = outcome
            self._display.failure(outcome)
            unreadable = view.state == "succeeded" and builder is not None
            self._view = replace(view, state="failed", error=str(self._outcome)) if unreadable else view
