"""Running a job: `mapreduce`, `submit`, `get_job`, and the Job that sees it to its end."""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Unpack, cast, overload

from msgspec.structs import replace

from framework.errors import ClusterError
from framework.views import JobView, Update
from mapreduce.client.result import Result, Status
from mapreduce.config import MapReduce, Step
from mapreduce.errors import Interrupted, JobFailed, show_without_traceback
from mapreduce.generics import Generic, Outcome
from mapreduce.options import RunKeywords, RunOptions

if TYPE_CHECKING:
    from mapreduce.client.progress import Display
    from mapreduce.engines import Engine
    from mapreduce.planning.builder import PlanBuilder, Plannable
    from mapreduce.planning.pipeline import Pipeline, PlannedStep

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
    from mapreduce.client.progress import Display
    from mapreduce.engines import choose_engine

    if job := _jobs.get(job_id):
        return job
    with _as_job_failed():
        if ended := history.recall(job_id):
            job = Job[Any](ended.view, None, Display(quiet=not foreground))
            job._finalise(ended.view)
            job._ended.set()
            return job
        engine = choose_engine(cluster)
        with ExitStack() as cleanup:
            cleanup.callback(engine.close)
            if not (view := engine.attach(job_id)):
                raise JobFailed(f"There is no job {job_id}. `mapreduce jobs` lists those that are known.")
            cleanup.pop_all()
    job = Job(view, engine, Display(live=foreground, quiet=not foreground))
    job._follow_in_thread()
    return job


def _submit(config: Any, cluster: object, *, foreground: bool, scratch: Any = None, **keywords: Any) -> Job:
    from mapreduce.engines import choose_engine

    ends = list(config) if isinstance(config, list | tuple) else [config]
    if not (hasattr(config, "plan") or (ends and all(isinstance(end, Step) for end in ends))):
        wanted = "a job, such as MapReduce(input, mapper, reducer), or a list of them"
        raise TypeError(f"expected {wanted}, not {config!r:.100}")
    if importing := getattr(sys.modules.get("mapreduce.shipping.importer"), "IMPORTING", None):
        raise JobFailed(  # or each job's tasks would start another, without end
            f"The module {importing[-1]} starts a job when it is imported, and tasks import it for its code. "
            'Move that call into a function, or under `if __name__ == "__main__":`.'
        )
    with _as_job_failed(), ExitStack() as undo:
        options = RunOptions.of(**keywords)
        engine = choose_engine(cluster, scratch)
        undo.callback(engine.close)
        # Imported only now, so that the engine's own processes start meanwhile.
        from mapreduce.client.progress import Display
        from mapreduce.planning.builder import PlanBuilder
        from mapreduce.storage.server import FileServer

        builder = PlanBuilder(os.urandom(6).hex(), engine, options)
        undo.callback(builder.discard)
        undo.callback(lambda: [output.abandon() for output in builder.descriptor.outputs])
        display = Display(live=foreground, errors=not foreground, logs=True)
        display.say(f"Job {builder.job} runs {engine.describe()}")
        if hasattr(config, "plan"):
            config.plan(builder)
        else:
            from mapreduce.planning.pipeline import Pipeline

            builder.descriptor.is_list = not isinstance(config, Step)
            Pipeline(builder).plan(ends, _plan_step)
        plan = builder.finish()
        for warning in builder.storage.warnings:
            display.say(warning)
        if engine.outlives_client and not builder.descriptor.in_memory:
            builder.storage.keep_scratch()
        engine.start(
            plan,
            FileServer(
                builder.files, next(reversed(builder.descriptor.outputs), None), builder.storage.services
            ),
        )
        undo.pop_all()
    job = Job[Any](JobView.at_start(plan), engine, display, builder)
    if foreground and engine.inline:
        job._follow()  # in this thread, where the debugger is
    else:
        job._follow_in_thread()
    return job


def _plan_step(step: Any, pipeline: Pipeline) -> PlannedStep:
    if isinstance(step, MapReduce):
        from mapreduce.steps.planning import PlannedMapReduce

        return PlannedMapReduce(step, pipeline)
    from mapreduce.graph.planning import PlannedGraph

    return PlannedGraph(step, pipeline)


@contextmanager
def _as_job_failed() -> Iterator[None]:
    show_without_traceback()
    try:
        yield
    except ClusterError as error:
        raise JobFailed(str(error)) from None


class Job(Generic[Outcome]):
    def __init__(
        self, view: JobView, engine: Engine | None, display: Display, builder: PlanBuilder | None = None
    ) -> None:
        self.id = view.id
        self._view, self._engine, self._display, self._builder = view, engine, display, builder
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
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return cast(Outcome, self._outcome)

    def cancel(self) -> None:
        """Stop the job, and leave its output folder as it was. A job that has committed stays succeeded."""
        if self._engine and not self._ended.is_set():
            self._engine.cancel()
            if not self._ended.wait(CANCEL_WAIT_S) and self._engine.outlives_client:
                self._display.say(
                    "No master has confirmed the cancel. If this program ends before one does, "
                    f"the job goes on: stop it with `mapreduce kill {self.id}`."
                )

    def _follow_in_thread(self) -> None:
        assert self._engine
        # Python waits at exit for a thread that is no daemon, and so for a job that would die with it.
        threading.Thread(
            target=self._follow, name=f"job-{self.id}", daemon=self._engine.outlives_client
        ).start()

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

    def _finalise(self, view: JobView) -> None:
        from mapreduce.client.finalise import finalise
        from mapreduce.planning.descriptor import JobDescriptor

        builder, self._builder = self._builder, None
        try:
            self._display.close(view)
            descriptor = JobDescriptor.decode(
                view.descriptor or self._view.descriptor
            )  # the job may have left the history since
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
