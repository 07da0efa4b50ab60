"""Runs one plan on an outside scheduler: the tracker says what can run, and the scheduler where and when.

The scheduler may repeat an attempt by itself. Each repeat is a run, with an id of its own. The tracker knows
attempts, while the shared scratch names files of blocks by their runs.

The shared scratch is a folder or URL that the client and all workers reach. A beat is a run's heartbeat.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import count

import msgspec
from msgspec.structs import replace

from framework.driver import Driver
from framework.errors import ClusterError
from framework.plan import Attempt, Failure, Location, Plan, TaskResult
from framework.protocol.orders import Allow, Drop, Free, Locate, Order, Progress, Run
from framework.system import clock
from framework.tracker import events
from framework.views import JobView
from mapreduce.engines import Show
from mapreduce.engines.external.messages import (
    SUCCEEDED,
    Beat,
    Completed,
    Killed,
    TaskSpec,
    WaitingRequest,
    attempt_of,
    permits_of,
)
from mapreduce.engines.external.scheduler import Scheduler
from mapreduce.engines.external.scratch import SharedScratch

SCHEDULER = "scheduler"  # the name by which the tracker knows the outside scheduler
Answering = Callable[[WaitingRequest, bytes], bytes]


class ExternalDriver(Driver):
    """Turns the tracker's orders into the scheduler's tasks, and its events into the tracker's."""

    def __init__(
        self, plan: Plan, slots: int, scheduler: Scheduler, shared: SharedScratch, answer: Answering
    ) -> None:
        super().__init__(plan, slots, events.SchedulerJoined(SCHEDULER))
        self._scheduler, self._shared, self._answer = scheduler, shared, answer
        self._waiting: dict[str, Attempt] = {}  # the attempts that the scheduler has yet to finish, by id
        self._runs: dict[str, str] = {}  # for each finished attempt, the run whose blocks count
        self._located: dict[str, str] = {}  # for each stage, the scratch file that lists where its blocks are
        self._numbers = count()
        self._printed: Counter[str] = Counter()  # how many chunks of each executor's output have been shown
        self._threads: list[threading.Thread] = []

    def cancel(self) -> None:
        """Have the job cancelled soon. Any thread may call it."""
        self.cancels += 1
        self._scheduler.events.put(None)

    def run(self, show: Show) -> JobView:
        """Run the plan to its end, and return the job's last view. A ClusterError ends the job."""
        try:
            super().run(show)
        except ClusterError as error:
            self.handle(events.CancelRequested(self.plan.job, str(error), at_once=True))
        for thread in self._threads:
            thread.join()
        assert self.ended
        # This file tells the workers that they need keep nothing for a resume.
        if self.ended.state == "succeeded":
            with suppress(ClusterError):
                self._shared.write(SUCCEEDED, b"")
        return self.ended

    def poll(self, timeout_s: float) -> None:
        """Wait for one event of the scheduler, and act on it. The tracker hears only of wanted attempts."""
        match event := self._scheduler.next_event(timeout_s):
            case Beat() if attempt := self._heard(event):
                progress = Progress(attempt, event.done_bytes, event.load, holding=event.holding)
                self.handle(events.Reported(SCHEDULER, progress))
            case Completed() if attempt := self._heard(event.beat):
                self._completed(attempt, event.beat, event.report)
            case WaitingRequest():
                self._in_thread(partial(self._reply, event))
            case Killed() if self._waiting.pop(event.attempt, None):
                self.handle(events.GivenUp(SCHEDULER, event.attempt, event.worker, event.tries))
            case ClusterError():
                raise event

    def _heard(self, beat: Beat) -> Attempt | None:
        """Pass on where a run is and what it has printed. Return its attempt if that is still wanted."""
        self._show_printed(beat)
        if attempt := self._waiting.get(attempt_of(beat.run)):
            started_at = clock.now() - beat.seconds
            self.handle(events.Placed(SCHEDULER, attempt.id, beat.run, beat.worker, started_at))
        return attempt

    def _completed(self, attempt: Attempt, beat: Beat, report: TaskResult | Failure) -> None:
        """Give the tracker an attempt's outcome, with attempts' ids in place of runs'."""
        del self._waiting[attempt.id]
        self._scheduler.cancel(attempt.id)  # Otherwise it might be run again when its worker is lost.
        if isinstance(report, TaskResult):
            self._runs[attempt.id] = beat.run
        elif report.kind == "worker" and not self._scheduler.avoid(beat.worker):
            # The worker is at fault, and the job cannot be kept from it, so another try would not help.
            report = replace(report, kind="fatal")
        else:
            report = replace(report, lost=tuple(map(attempt_of, report.lost)))
        self.handle(events.Reported(SCHEDULER, replace(report, attempt=attempt)))

    def execute(self, orders: list[Order]) -> None:
        """Carry out the tracker's orders. The attempts that they start are submitted together."""
        specs = []
        for order in orders:
            match order:
                case Locate():
                    # A stage's sources go in one file. In each spec, they would make what the scheduler is
                    # sent grow with maps times reduces.
                    name = self._located[order.stage] = f"sources-{next(self._numbers)}"
                    self._shared.write(name, msgspec.msgpack.encode(self._as_run(order.sources)))
                case Run(assignment=assignment):
                    self._waiting[assignment.attempt.id] = assignment.attempt
                    sources = {stage: self._as_run(sources) for stage, sources in assignment.sources.items()}
                    located = {stage: self._located[stage] for stage in order.located}
                    if assignment.demand and assignment.demand.permits:
                        self._shared.reserve(permits_of(assignment.attempt.id))
                    specs.append(TaskSpec(replace(assignment, sources=sources), located))
                case Allow(attempt=attempt):
                    self._shared.write(permits_of(attempt), msgspec.msgpack.encode(order))
                case Drop(attempt=attempt):
                    self._waiting.pop(attempt, None)
                    self._scheduler.cancel(attempt)
                    if attempt in self._runs:
                        self._discard([self._runs.pop(attempt)])
                case Free(attempts=attempts):
                    self._discard([self._runs.pop(attempt) for attempt in attempts])
        if specs:
            self._scheduler.submit(specs)

    def free_blocks(self) -> None:
        """Delete the blocks of all finished attempts, which a checkpoint has made needless."""
        self._discard([*self._runs.values()])
        self._runs.clear()

    def _as_run(self, sources: Iterable[Location]) -> tuple[Location, ...]:
        """Return the sources with the ids of their runs, by which the scratch names their files."""
        return tuple(replace(source, attempt=self._runs[source.attempt]) for source in sources)

    def _discard(self, names: list[str]) -> None:
        """Remove files from the scratch, in the background."""
        self._in_thread(lambda: self._shared.remove(*names))

    def _in_thread(self, work: Callable[[], None]) -> None:
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()

    def _reply(self, request: WaitingRequest) -> None:
        """Answer a task's request through the scratch."""
        try:
            if (payload := self._shared.peek(request.name)) is not None:
                self._shared.write(f"{request.name}.reply", self._answer(request, payload))
        except Exception as error:  # Otherwise the task would wait for ever.
            failure = ClusterError(f"Job failed: the client could not answer a task. {error}")
            self._scheduler.events.put(failure)

    def _show_printed(self, beat: Beat) -> None:
        """Show and remove the chunks of output that a beat says are in the scratch."""
        while self._printed[beat.executor] < beat.printed and not self.cancels:
            name = f"printed-{beat.executor}-{self._printed[beat.executor]}"
            self._printed[beat.executor] += 1
            self.show(self._shared.read(name))
            self._shared.remove(name)
