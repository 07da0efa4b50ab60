"""Starts a task's helpers, gives their pairs in order, and adds what they have counted to the task's."""

import heapq
import os
import pickle
import socket
import sys
import tempfile
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import cycle
from pathlib import Path

from msgspec.structs import replace

from framework.blocks import ASIDE, Block, locate
from framework.errors import BlockLost, TaskError, TaskKilled, WorkerFault
from framework.executor.context import ProcessMemo, TaskContext
from framework.executor.processes import Outcome, TaskProcess
from framework.executor.template import Template
from framework.plan import Failure, Interruption, Load, Location, TaskResult, agree
from framework.protocol.orders import Use
from framework.system.limits import raise_descriptor_limit
from mapreduce.core.pickling import loads
from mapreduce.frozen import frozen
from mapreduce.tasks.overlap.pipes import HELPER, Ends, Helper, Inbox, Outbox, Parcel
from mapreduce.tasks.reuse.helping import take_in_sights

ACCEPT_EVERY_S = 0.05
_PRELOAD = ("mapreduce.tasks.map_task", "mapreduce.tasks.overlap.sink", "mapreduce.tasks.debugging.observed")


@frozen
class AsHelper:
    """The body that a helper is given. It runs the task's own, which then knows that it is helping."""

    body: bytes
    number: int
    count: int
    address: str
    most_bytes: int  # that may wait for the task

    def __call__(self, task: TaskContext) -> None:
        with closing(Outbox(self.address, self.most_bytes)) as outbox:
            HELPER.set(Helper(self.number, self.count, outbox))
            pickle.loads(self.body)(task)


class _Processes:
    """The helpers' processes, which a task process keeps for its later tasks. They end when it does."""

    def __init__(self) -> None:
        self.template = Template(_PRELOAD)
        self.by_number: dict[int, TaskProcess] = {}


class _Run:
    """One helper's part in one task. It is the host of that helper, and passes its requests on."""

    outcome: Outcome

    def __init__(self, task: TaskContext, body: AsHelper) -> None:
        number = body.number
        self._task, self.number, self.done_bytes = task, number, 0
        processes = task.site.memo.get(_Processes)
        if number not in processes.by_number or not processes.by_number[number].alive:
            site = replace(task.site, memo=ProcessMemo())
            processes.by_number[number] = TaskProcess(processes.template, site, (), {})
        self._process = processes.by_number[number]
        self._id = f"{task.run_id}h{number}"
        assignment = replace(
            task.assignment,
            attempt=replace(task.attempt, id=self._id),
            body=pickle.dumps(body),
            is_helper=True,
            demand=task.demand and replace(task.demand, needs={}),
        )

        def run() -> None:
            self.outcome = Interruption("its helper could not be run", [])
            self.outcome = self._process.run(assignment, self, _print)

        self.thread = threading.Thread(target=run, daemon=True)
        self.thread.start()

    def pull(self, sources: Sequence[Location], numbers: range, into: Path) -> list[Block]:
        return self._task.pull(sources, numbers, into)

    def call(self, service: str, payload: bytes) -> bytes:
        return self._task.call(service, payload)

    def progress(self, done_bytes: int, load: Load) -> None:
        self.done_bytes = done_bytes

    def permits(self, use: Use) -> int | None:
        raise AssertionError("a helper makes no concurrent calls")

    def watch(self) -> None:
        raise AssertionError("a helper's calls have no time limit")

    def result(self) -> TaskResult:
        """Wait for the helper, and return its result or raise its failure as the task's."""
        self.thread.join()
        match outcome := self.outcome:
            case TaskResult():
                return outcome
            case Failure(kind="fatal"):
                self._task.evidence = outcome.evidence and replace(
                    outcome.evidence, attempt=self._task.attempt.id
                )
                raise TaskError(outcome.reason)
            case Failure(kind="input"):
                raise BlockLost(outcome.reason, outcome.lost)
            case Failure(kind="worker"):
                raise WorkerFault(outcome.reason)
        raise TaskKilled(outcome.reason)

    def add_to_task(self) -> None:
        """Give the task all that the helper has counted, noted and seen."""
        task, metrics = self._task, self.result().metrics
        task.counters.update(metrics.counters)
        # Every helper has been given all of the input.
        own = {"block_bytes", *(("input_bytes", "fetched_bytes") if self.number else ())}
        task.stats.update({name: count for name, count in metrics.stats.items() if name not in own})
        task.skipped.update(metrics.skipped)
        task.calls.update(dict(metrics.calls))
        task.notes += metrics.notes
        agree(task.agreed, metrics.agreed)
        for frame in self.frames(0):
            take_in_sights(frame, task)

    def frames(self, block: int) -> Iterator[bytes]:
        return locate(self._task.site.folder / self._id, self._id, block).frames()

    def close(self) -> None:
        """End the helper unless it has succeeded, and remove its blocks."""
        if self.thread.is_alive():
            self._process.interrupt()
            self.thread.join()
        if not isinstance(self.outcome, TaskResult):
            self._process.close()
        (self._task.site.folder / self._id).unlink(missing_ok=True)


def _print(output: bytes) -> None:
    with suppress(OSError):
        os.write(sys.stderr.fileno(), output)


class Helpers:
    """Runs a task's earlier steps in helpers, from when it is made until the task ends."""

    def __init__(self, task: TaskContext, budget_bytes: int) -> None:
        raise_descriptor_limit()
        self._task, count = task, task.assignment.cores
        self._runs: list[_Run] = []
        self._inboxes: list[Inbox] = []
        with ExitStack() as connecting:
            # A socket's path must be short, which one in the scratch may not be.
            folder, listeners = connecting.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), []
            for number in range(count):
                body = AsHelper(
                    task.assignment.body, number, count, f"{folder}/{number}", budget_bytes // 2 // count
                )
                listeners.append(
                    connecting.enter_context(socket.create_server(body.address, family=socket.AF_UNIX))
                )
                self._runs.append(task.cleanup.enter_context(closing(_Run(task, body))))
            for run, listener in zip(self._runs, listeners, strict=True):
                self._inboxes.append(task.cleanup.enter_context(closing(Inbox(_accept(listener, run)))))

    def parcels(self) -> Iterator[Parcel]:
        """Yield the parcels of each turn in order, and then take in the helpers' results."""
        told_bytes = 0
        for run in cycle(self._runs):
            if (yield from self._turn_of(run)) is Ends.ALL:
                break
            done_bytes = sum(each.done_bytes for each in self._runs)
            self._task.advance(done_bytes - told_bytes)
            told_bytes = done_bytes
        for run in self._runs:
            run.add_to_task()
        bad_records = (run.frames(ASIDE) for run in self._runs)
        for frame in heapq.merge(*bad_records, key=lambda frame: loads(frame)[0]):
            self._task.blocks.append(ASIDE, frame)

    def _turn_of(self, run: _Run) -> Generator[Parcel, None, Ends]:
        """Yield the parcels of a helper's next turn, and return what the last of them ends."""
        inbox = self._inboxes[run.number]
        while parcel := inbox.take():
            yield parcel
            if parcel.ends is not Ends.NOTHING:
                return parcel.ends
        inbox.close()
        run.result()  # If it has failed, its error is the first in the order of the records.
        raise TaskKilled("it could not receive a helper's records, perhaps for want of file descriptors")


def _accept(listener: socket.socket, run: _Run) -> socket.socket:
    """Wait for a helper to connect, or raise its failure."""
    listener.settimeout(ACCEPT_EVERY_S)
    while True:
        with suppress(TimeoutError):
            return listener.accept()[0]
        if not run.thread.is_alive():
            run.result()
