"""One plan on Dask. To the tracker, Dask is a single worker that takes every task as soon as it can run."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import count

import msgspec
from msgspec.structs import replace

from framework import clock, tracker
from framework.errors import ClusterError
from framework.orders import Drop, Locate, Order, Progress, Run
from framework.plan import Attempt, Failure, Plan, Result, Source
from framework.views import JobView, Update
from mapreduce.engines import Show
from mapreduce.engines.dask.link import Arrival, Killed, Link
from mapreduce.engines.dask.messages import Asked, Beat, Errand, Outcome, attempt_of
from mapreduce.engines.dask.shared import SharedScratch
from mapreduce.engines.dask.timeline import Timeline

DASK = "dask"
TICK_S = 0.1


class DaskRun:
    def __init__(
        self,
        plan: Plan,
        link: Link,
        shared: SharedScratch,
        answer: Callable[[Asked, bytes], bytes],
        slots: int,
    ) -> None:
        self._plan, self._link, self._shared, self._answer, self._slots = plan, link, shared, answer, slots
        self._tracker = tracker.JobsTracker("0", clock.now())
        self._timeline = Timeline()
        self._waiting: dict[str, Attempt] = {}
        self._runs: dict[str, str] = {}  # for each finished attempt, the run whose blocks count
        self._located: dict[str, str] = {}
        self._errands: dict[str, Errand] = {}
        self._benched: dict[str, str] = {}  # Dask workers that could not run a task, and why
        self._numbers = count()
        self._printed: Counter[str] = Counter()  # chunks shown, for each outpost
        self._threads: list[threading.Thread] = []
        self._cancelled = False
        self._ended: JobView | None = None

    def cancel(self) -> None:
        """From any thread."""
        self._cancelled = True
        self._link.arrivals.put(None)

    def run(self, show: Show) -> JobView:
        self._show, shown_at = show, 0.0
        try:
            self._handle(tracker.WorkerJoined(DASK, DASK, sys.maxsize))
            self._handle(tracker.JobSubmitted(self._plan))
            while self._ended is None:
                self._arrived(self._link.receive(TICK_S))
                if self._cancelled:
                    self._handle(tracker.JobCancelled(self._plan.job))
                if self._ended is None and clock.now() - shown_at > TICK_S:
                    shown_at = clock.now()
                    self._update(b"")
        except ClusterError as error:
            self._fail(str(error))
        for thread in self._threads:
            thread.join()
        assert self._ended
        warnings = tuple(f"Worker {worker} was benched: {cause}" for worker, cause in self._benched.items())
        return replace(self._timeline.correct(self._ended), warnings=warnings)

    def _arrived(self, arrival: Arrival) -> None:
        match arrival:
            case Beat():
                self._show_printed(arrival)
                if attempt := self._waiting.get(attempt_of(arrival.run)):
                    self._timeline.beat(attempt, arrival, clock.now())
                    self._handle(tracker.Reported(DASK, Progress(attempt, arrival.done_bytes)))
            case Outcome():
                self._show_printed(arrival.beat)
                if attempt := self._waiting.pop(attempt_of(arrival.beat.run), None):
                    self._attempt_ended(attempt, arrival.beat, arrival.report)
            case Asked():
                self._in_thread(lambda: self._reply(arrival))
            case Killed() if attempt := self._waiting.get(arrival.attempt):
                self._timeline.stop(attempt.id, "lost", clock.now())
                task = self._tracker.jobs[attempt.job].steps[attempt.stage].stage.tasks[attempt.task]
                place = f"at {task.label}" if task.label else f"task {attempt.task}"
                self._fail(
                    f"Job failed in {attempt.stage}, {place}, after {arrival.tries} tries: "
                    f"its worker was lost (worker {arrival.worker})."
                )
            case ClusterError():
                raise arrival

    def _attempt_ended(self, attempt: Attempt, beat: Beat, report: Result | Failure) -> None:
        self._link.forget(attempt.id)
        self._timeline.end(attempt, beat, report, clock.now())
        errand = self._errands.pop(attempt.id)
        if isinstance(report, Failure) and report.kind == "worker":
            self._benched[beat.worker] = report.cause
            if self._link.bench(beat.worker):
                # The same attempt goes to another worker, under a new key, since Dask remembers results.
                self._waiting[attempt.id], self._errands[attempt.id] = attempt, errand
                self._link.submit([errand])
                return
        if isinstance(report, Result):
            self._runs[attempt.id] = beat.run
        else:
            report = replace(report, lost=tuple(map(attempt_of, report.lost)))
        self._handle(tracker.Reported(DASK, replace(report, attempt=attempt)))
        if ended := self._ended:
            self._ended = replace(
                ended, error=ended.error.replace(f"(worker {DASK})", f"(worker {beat.worker})")
            )

    def _fail(self, error: str) -> None:
        if self._ended is None:
            self._handle(tracker.JobCancelled(self._plan.job))
            assert self._ended
            self._ended = replace(self._ended, state="failed", error=error)

    def _handle(self, event: tracker.Event) -> None:
        errands: list[Errand] = []
        for effect in self._tracker.handle(event, clock.now()):
            match effect:
                case tracker.Tell():
                    self._carry_out(effect.order, errands)
                case tracker.Checkpointed():
                    self._discard([*self._runs.values()])
                    self._runs.clear()
                case tracker.JobEnded():
                    self._ended = effect.view
        if errands:
            self._link.submit(errands)

    def _carry_out(self, order: Order, errands: list[Errand]) -> None:
        match order:
            case Locate():
                # Once for the stage, or Dask's graph would grow with maps times reduces.
                name = self._located[order.stage] = f"sources-{next(self._numbers)}"
                self._shared.write(name, msgspec.msgpack.encode(self._as_run(order.sources)))
            case Run(assignment=assignment):
                self._waiting[assignment.attempt.id] = assignment.attempt
                sources = {stage: self._as_run(sources) for stage, sources in assignment.sources.items()}
                located = {stage: self._located[stage] for stage in order.located}
                errands.append(Errand(replace(assignment, sources=sources), located))
                self._errands[assignment.attempt.id] = errands[-1]
            case Drop(attempt=attempt):
                self._waiting.pop(attempt, None)
                self._errands.pop(attempt, None)
                self._link.forget(attempt)
                self._timeline.stop(attempt, "dropped", clock.now())
                if attempt in self._runs:
                    self._discard([self._runs.pop(attempt)])

    def _as_run(self, sources: Iterable[Source]) -> tuple[Source, ...]:
        return tuple(Source(self._runs[source.attempt], source.address) for source in sources)

    def _discard(self, names: list[str]) -> None:
        self._in_thread(lambda: self._shared.remove(*names))

    def _in_thread(self, work: Callable[[], None]) -> None:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()

    def _reply(self, asked: Asked) -> None:
        try:
            if (payload := self._shared.peek(asked.name)) is not None:
                self._shared.write(f"{asked.name}.reply", self._answer(asked, payload))
        except Exception as error:  # or the task would wait for ever
            self._link.arrivals.put(ClusterError(f"Job failed: the client could not answer a task. {error}"))

    def _show_printed(self, beat: Beat) -> None:
        while self._printed[beat.outpost] < beat.printed and not self._cancelled:
            name = f"printed-{beat.outpost}-{self._printed[beat.outpost]}"
            self._printed[beat.outpost] += 1
            self._update(self._shared.read(name))
            self._shared.remove(name)

    def _update(self, output: bytes) -> None:
        view = self._timeline.correct(self._tracker.jobs[self._plan.job].view())
        self._show(Update(view, output, slots=self._slots))
