"""Runs one job's tasks on one worker of an outside scheduler, and reports on them to the client.

The scheduler may repeat an attempt, so each run of it gets an id of its own. A beat is a small message that
tells the client how far a run has come. Blocks, printed output and requests go through the shared scratch, a
folder or URL that the client and all workers reach.
"""

import os
import queue
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from framework.blocks import Block
from framework.errors import ClusterError, TaskError
from framework.executor.devices import Devices
from framework.executor.executor import Executor
from framework.executor.template import Template
from framework.home.scratch import Scratch
from framework.plan import Assignment, Failure, Location, TaskResult
from framework.protocol.orders import Allow, Drop, Order, Prepare, Printed, Progress, Release, Report, Run
from mapreduce.engines.external.messages import (
    PREPARE,
    SUCCEEDED,
    Beat,
    Completed,
    TaskSpec,
    WaitingRequest,
    attempt_of,
    permits_of,
)
from mapreduce.engines.external.scratch import SharedScratch

BEAT_S = 0.2
PRINTED_BYTES_PER_S = 4 << 20  # Otherwise a task that prints without end would fill the scratch.


class RemoteExecutor:
    """Runs one job's task specs on one of the scheduler's workers, whose threads share it.

    It wraps the framework's `Executor`, and its `pull` and `call` serve as that executor's `Network`.
    """

    def __init__(
        self,
        shared: SharedScratch,
        worker: str,
        scratch_root: Path,
        tell: Callable[[Beat | WaitingRequest], None],
        devices: Devices,
        without: Collection[str] = (),
    ) -> None:
        """Start the job's template, the process that its tasks are forked from.

        `tell` sends an event to the client. `without` names the scheduler's environment variables that tasks
        must not get.
        """
        self._shared, self._worker, self._tell = shared, worker, tell
        self._id = os.urandom(6).hex()
        self._reports: dict[str, queue.SimpleQueue[TaskResult | Failure | Progress]] = {}
        self._output, self._printed = bytearray(), 0
        self._order_lock, self._output_lock = threading.Lock(), threading.Lock()
        prepare = msgspec.msgpack.decode(shared.read(PREPARE), type=Prepare)
        self._job = prepare.job
        shared.write(f"writable-{self._id}", b"")  # A scratch that cannot be written fails before any task.
        with ExitStack() as cleanup:
            scratch = Scratch(scratch_root)
            cleanup.callback(scratch.remove)
            template = cleanup.enter_context(closing(Template(prepare.preload, without)))
            self._executor = Executor(worker, worker, scratch.path, template, self, self._report, devices)
            cleanup.callback(self._executor.close)
            self._executor.execute(prepare)
            self._cleanup = cleanup.pop_all()

    def run(self, spec: TaskSpec, unwanted: Callable[[], bool]) -> Completed | None:
        """Run an attempt, and move its blocks to the shared scratch. Return None if it became unwanted."""
        assignment, started_at = self._assignment(spec), time.monotonic()
        attempt, progress, told = assignment.attempt, Progress(assignment.attempt), None
        reports = self._reports[attempt.id] = queue.SimpleQueue()

        def beat() -> Beat:
            return Beat(
                run=attempt.id,
                worker=self._worker,
                seconds=time.monotonic() - started_at,
                done_bytes=progress.done_bytes,
                load=progress.load,
                executor=self._id,
                printed=self._flush(),
                holding=progress.holding,
            )

        try:
            self._execute(Run(assignment))
            while not unwanted():
                if assignment.demand and assignment.demand.permits:
                    self._pass_permits(attempt.id)
                news = progress, self._flush()
                if news != told:
                    told = news
                    self._tell(beat())
                with suppress(queue.Empty):
                    report = reports.get(timeout=BEAT_S)
                    if isinstance(report, Progress):
                        progress = report
                        continue
                    succeeded = isinstance(report, TaskResult)
                    if succeeded and (path := self._executor.blocks_of(attempt.job, attempt.id)):
                        self._shared.take_blocks(path, attempt.id)
                    return Completed(beat(), report)
            return None
        finally:
            self._execute(Drop(attempt.job, attempt.id))
            del self._reports[attempt.id]

    def close(self) -> None:
        """End the job's processes on this worker, and clear its local scratch."""
        with suppress(ClusterError):  # If the scratch cannot be read, the job's finished tasks are kept.
            self._execute(Release(self._job, succeeded=self._shared.peek(SUCCEEDED) is not None))
        self._cleanup.close()

    def _assignment(self, spec: TaskSpec) -> Assignment:
        """Return a spec's assignment with all its sources, and with a new run's id."""
        assignment = spec.assignment
        located = {
            stage: msgspec.msgpack.decode(self._shared.read(name), type=tuple[Location, ...])
            for stage, name in spec.located.items()
        }
        attempt = replace(assignment.attempt, id=f"{assignment.attempt.id}.{os.urandom(4).hex()}")
        return replace(assignment, attempt=attempt, sources=assignment.sources | located)

    def _pass_permits(self, run: str) -> None:
        """Give a run the latest order on its permits, which the client has left in the scratch."""
        if content := self._shared.peek(permits_of(attempt_of(run))):
            self._execute(replace(msgspec.msgpack.decode(content, type=Allow), attempt=run))

    def _execute(self, order: Order) -> None:
        with self._order_lock:
            self._executor.execute(order)

    def _report(self, report: Report) -> None:
        """Pass a report to the thread that waits for its attempt, or collect what was printed."""
        if isinstance(report, Printed):
            with self._output_lock:
                self._output += report.output
            time.sleep(len(report.output) / PRINTED_BYTES_PER_S)
        elif reports := self._reports.get(report.attempt.id):
            reports.put(report)

    def _flush(self) -> int:
        """Put what tasks have printed in the scratch as one chunk, and return the number of chunks so far."""
        with self._output_lock:
            if self._output:
                self._shared.write(f"printed-{self._id}-{self._printed}", bytes(self._output))
                self._output.clear()
                self._printed += 1
            return self._printed

    def pull(
        self, job: str, sources: Sequence[Location], numbers: range, into: Path, stopped: threading.Event
    ) -> list[Block]:
        """Return the sources' blocks with these numbers that are not empty, from the shared scratch."""
        return self._shared.blocks([source.attempt for source in sources], numbers, into)

    def call(self, job: str, service: str, payload: bytes, stopped: threading.Event) -> bytes:
        """Leave a task's request in the scratch, tell the client, and poll for its reply there."""
        name, pause_s = f"call-{os.urandom(8).hex()}", 0.002
        try:
            self._shared.write(name, payload)
            self._shared.reserve(f"{name}.reply")
            self._tell(WaitingRequest(name, service, self._worker))
            while not stopped.wait(pause_s):
                if (reply := self._shared.peek(f"{name}.reply")) is not None:
                    return reply
                pause_s = min(1.5 * pause_s, BEAT_S)
        except ClusterError as error:
            raise TaskError(f"Job failed on worker {self._worker}: {error}") from None
        finally:
            self._shared.remove(name, f"{name}.reply")
        raise TaskError("The attempt was stopped.")
