"""One plan on this machine: the same tracker and executor as a cluster, with no sockets."""

import queue
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from framework import clock, tracker
from framework.blocks import Block
from framework.executor.context import EMBEDDED
from framework.executor.executor import Executor
from framework.executor.processes import Template
from framework.orders import Drop, Printed, Report
from framework.plan import Plan, Result, Source
from framework.views import JobView, Update

TICK_S = 0.1
QUEUED_REPORTS = 256  # a task that prints faster than the terminal shows it waits


class EmbeddedRun:
    def __init__(
        self,
        plan: Plan,
        slots: int,
        scratch: Path,
        template: Template | None,
        serve: Callable[[str, bytes], bytes],
    ) -> None:
        """`serve` answers the tasks' calls, given the service's name and the payload."""
        self._plan, self._slots, self._serve = plan, slots, serve
        self._reports: queue.SimpleQueue[Report | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(QUEUED_REPORTS)
        self._executor = Executor(EMBEDDED, EMBEDDED, scratch, template, self, self._report)
        self._tracker = tracker.JobsTracker("0", clock.now())
        self._cancelled = self._closed = False
        self._finished: list[str] = []
        self._ended: JobView | None = None

    def cancel(self) -> None:
        """From any thread."""
        self._cancelled = True
        self._reports.put(None)

    def run(self, show: Callable[[Update], None]) -> JobView:
        job, ticked_at = self._plan.job, 0.0
        try:
            self._handle(tracker.WorkerJoined(EMBEDDED, EMBEDDED, self._slots))
            self._handle(tracker.JobSubmitted(self._plan))
            while self._ended is None:
                try:
                    report = self._reports.get(timeout=TICK_S)
                except queue.Empty:
                    report = None
                if isinstance(report, Printed):
                    self._room.release()
                    show(Update(self._tracker.jobs[job].view(), report.output, slots=self._slots))
                elif report:
                    if isinstance(report, Result):
                        self._finished.append(report.attempt.id)
                    self._handle(tracker.Reported(EMBEDDED, report))
                if self._cancelled:
                    self._handle(tracker.JobCancelled(job))
                if self._ended is None and clock.now() - ticked_at > TICK_S:
                    ticked_at = clock.now()
                    show(Update(self._tracker.jobs[job].view(), slots=self._slots))
                    self._handle(tracker.Tick())
            return self._ended
        finally:
            self._closed = True
            self._executor.close()

    def _report(self, report: Report) -> None:
        while isinstance(report, Printed) and not self._closed and not self._room.acquire(timeout=TICK_S):
            pass
        self._reports.put(report)

    def _handle(self, event: tracker.Event) -> None:
        for effect in self._tracker.handle(event, clock.now()):
            match effect:
                case tracker.Tell():
                    self._executor.execute(effect.order)
                case tracker.Checkpointed():
                    while self._finished:
                        self._executor.execute(Drop(self._plan.job, self._finished.pop()))
                case tracker.JobEnded():
                    self._ended = effect.view

    def pull(
        self, job: str, sources: Sequence[Source], number: int, into: Path, stopped: threading.Event
    ) -> list[Block]:
        raise AssertionError("with one worker, every block is local")

    def call(self, job: str, service: str, payload: bytes, stopped: threading.Event) -> bytes:
        return self._serve(service, payload)
