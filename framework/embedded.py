"""Runs one plan on this machine, with the same tracker and executor as a cluster but no sockets."""

import queue
import threading
from collections.abc import Sequence
from pathlib import Path

from framework.blocks import Block
from framework.driver import TICK_S, Driver
from framework.executor.context import EMBEDDED
from framework.executor.devices import Devices
from framework.executor.executor import Executor
from framework.executor.template import Template
from framework.plan import Location, Plan, TaskResult
from framework.protocol.orders import Drop, Order, Printed, Release, Report, Serve
from framework.system.resources import Resources
from framework.tracker import events

QUEUED_REPORTS = 256  # Beyond these, a task that prints waits for the terminal to catch up.


class EmbeddedDriver(Driver):
    """Runs a plan on this machine's executor, and answers its tasks' requests in place of a network.

    It is the executor's `Network`: the executor calls `pull` and `call` when a running task asks for them.
    """

    def __init__(
        self,
        plan: Plan,
        slots: int,
        scratch: Path,
        template: Template | None,
        serve: Serve,
        resources: Resources,
    ) -> None:
        super().__init__(
            plan, slots, events.WorkerJoined(EMBEDDED, EMBEDDED, slots, resources=resources.amounts)
        )
        self._serve, self._closed = serve, False
        self._reports: queue.SimpleQueue[Report | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(QUEUED_REPORTS)
        self._executor = Executor(
            worker=EMBEDDED,
            address=EMBEDDED,
            scratch=scratch,
            template=template,
            network=self,
            report=self._report,
            devices=Devices(lambda: resources.gpus),
        )
        self._finished: list[str] = []

    def cancel(self) -> None:
        """Have the job cancelled soon. Any thread may call it."""
        self.cancels += 1
        self._reports.put(None)  # This wakes `poll`.

    def close(self) -> None:
        """End the job's processes, and clear its scratch."""
        self._closed = True
        succeeded = self.ended is not None and self.ended.state == "succeeded"
        self._executor.execute(Release(self.plan.job, succeeded=succeeded))
        self._executor.close()

    def poll(self, timeout_s: float) -> None:
        """Wait for one report from the executor, and show it or give it to the tracker."""
        try:
            report = self._reports.get(timeout=timeout_s)
        except queue.Empty:
            return
        if isinstance(report, Printed):
            self._room.release()
            self.show(report.output)
        elif report:
            if isinstance(report, TaskResult):
                self._finished.append(report.attempt.id)
            self.handle(events.Reported(EMBEDDED, report))

    def execute(self, orders: list[Order]) -> None:
        for order in orders:
            self._executor.execute(order)

    def free_blocks(self) -> None:
        """Delete the blocks of all finished attempts, which a checkpoint has made needless."""
        while self._finished:
            self._executor.execute(Drop(self.plan.job, self._finished.pop()))

    def _report(self, report: Report) -> None:
        """Queue a report from a slot's thread. Printed output first waits for room."""
        if isinstance(report, Printed):
            while not self._closed and not self._room.acquire(timeout=TICK_S):
                pass
        self._reports.put(report)

    def pull(
        self, job: str, sources: Sequence[Location], numbers: range, into: Path, stopped: threading.Event
    ) -> list[Block]:
        """Refuse to copy blocks from another worker, which no task here has reason to ask for."""
        raise AssertionError("with one worker, every block is local")

    def call(self, job: str, service: str, payload: bytes, stopped: threading.Event) -> bytes:
        """Answer a task's request to a service of the client, which is this very program."""
        return self._serve(service, payload)
