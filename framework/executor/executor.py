"""Carries out the tracker's orders on one machine."""

import shutil
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from framework.blocks import Block
from framework.executor.context import Site, explain, run_attempt, scratch_of
from framework.executor.processes import TaskProcess, Template
from framework.orders import Drop, Locate, Order, Prepare, Printed, Progress, Release, Report, Run
from framework.plan import Assignment, Attempt, Failure, Result, Source


class Network(Protocol):
    """How a slot reaches other machines. Calls block, and give up soon after `stopped` is set."""

    def pull(
        self, job: str, sources: Sequence[Source], number: int, into: Path, stopped: threading.Event
    ) -> list[Block]: ...

    def call(self, job: str, service: str, payload: bytes, stopped: threading.Event) -> bytes: ...


@dataclass(eq=False)
class _Slot:
    """A running attempt, and its Host."""

    attempt: Attempt
    network: Network
    report: Callable[[Report], None]
    stopped: threading.Event = field(default_factory=threading.Event)
    process: TaskProcess | None = None

    def pull(self, sources: Sequence[Source], number: int, into: Path) -> list[Block]:
        return self.network.pull(self.attempt.job, sources, number, into, self.stopped)

    def call(self, service: str, payload: bytes) -> bytes:
        return self.network.call(self.attempt.job, service, payload, self.stopped)

    def progress(self, done_bytes: int) -> None:
        self.report(Progress(self.attempt, done_bytes))

    def printed(self, output: bytes) -> None:
        self.report(Printed(self.attempt.job, output))

    def stop(self) -> None:
        self.stopped.set()
        if self.process:
            self.process.interrupt()


@dataclass(eq=False)
class _Job:
    site: Site
    preload: tuple[str, ...]
    located: dict[str, tuple[Source, ...]] = field(default_factory=dict)
    idle: list[TaskProcess] = field(default_factory=list)
    slots: dict[str, _Slot] = field(default_factory=dict)
    threads: list[threading.Thread] = field(default_factory=list)


class Executor:
    """One thread gives it orders, and is never kept waiting. Reports come from other threads.

    Without a template, attempts run inside `execute` instead, where a debugger can reach them.
    """

    def __init__(
        self,
        worker: str,
        address: str,
        scratch: Path,
        template: Template | None,
        network: Network,
        report: Callable[[Report], None],
    ) -> None:
        self._worker, self._address, self._scratch = worker, address, scratch
        self._template, self._network, self._report = template, network, report
        self._jobs: dict[str, _Job] = {}
        self._prepared = 0
        self._cleaners: list[threading.Thread] = []
        self._lock = threading.Lock()

    def execute(self, order: Order) -> None:
        match order:
            case Prepare() if order.job not in self._jobs:
                # Numbered, since a job can come back while its old folder is being removed.
                self._prepared += 1
                site = Site(
                    self._worker, self._address, self._scratch / f"job-{self._prepared}", order.shared
                )
                self._jobs[order.job] = _Job(site, order.preload)
            case Locate():
                self._jobs[order.job].located[order.stage] = order.sources
            case Run():
                self._run(self._jobs[order.assignment.attempt.job], order)
            case Drop() if job := self._jobs.get(order.job):
                with self._lock:
                    if slot := job.slots.get(order.attempt):
                        slot.stop()
                (job.site.folder / order.attempt).unlink(missing_ok=True)
            case Release(before_generation=None) if job := self._jobs.pop(order.job, None):
                _spawn(self._cleaners, lambda: self._release(job))

    def blocks_of(self, job: str, attempt: str) -> Path | None:
        held = self._jobs.get(job)
        return held.site.folder / attempt if held and "/" not in attempt else None

    def close(self) -> None:
        for job in list(self._jobs):
            self.execute(Release(job))
        for cleaner in self._cleaners:
            cleaner.join()

    def _run(self, job: _Job, order: Run) -> None:
        sources = order.assignment.sources | {stage: job.located[stage] for stage in order.located}
        assignment = replace(order.assignment, sources=sources)
        slot = _Slot(assignment.attempt, self._network, self._report)
        with self._lock:
            job.slots[slot.attempt.id] = slot
        if self._template:
            _spawn(job.threads, lambda: self._occupy(job, slot, assignment))
        else:
            self._occupy(job, slot, assignment)

    def _occupy(self, job: _Job, slot: _Slot, assignment: Assignment) -> None:
        attempt = slot.attempt
        try:
            job.site.folder.mkdir(exist_ok=True)
            outcome = self._attempt(job, slot, assignment)
        except (EOFError, ConnectionError):
            outcome = Failure(attempt, "crash", "its process could not be started")
        except Exception as error:
            outcome = Failure(attempt, "fatal", explain(error, attempt.stage, job.site))
        with self._lock:
            del job.slots[attempt.id]
            stopped = slot.stopped.is_set()
            reusable = slot.process and slot.process.alive and not stopped
            if slot.process and reusable:
                job.idle.append(slot.process)
        if slot.process and not reusable:
            slot.process.close()
        if stopped or isinstance(outcome, Failure):
            shutil.rmtree(scratch_of(job.site, attempt.id), ignore_errors=True)
            (job.site.folder / attempt.id).unlink(missing_ok=True)
        if not stopped:
            self._report(outcome)

    def _attempt(self, job: _Job, slot: _Slot, assignment: Assignment) -> Result | Failure:
        if self._template is None:
            return run_attempt(assignment, job.site, slot)
        with self._lock:
            process = job.idle.pop() if job.idle else None
        process = process or TaskProcess(self._template, job.site, job.preload)
        with self._lock:
            slot.process = process
            if slot.stopped.is_set():
                process.interrupt()
        return process.run(assignment, slot, slot.printed)

    def _release(self, job: _Job) -> None:
        with self._lock:
            for slot in job.slots.values():
                slot.stop()
        for thread in job.threads:
            thread.join()
        for process in job.idle:
            process.close()
        shutil.rmtree(job.site.folder, ignore_errors=True)


def _spawn(threads: list[threading.Thread], work: Callable[[], None]) -> None:
    threads[:] = [thread for thread in threads if thread.is_alive()]
    threads.append(threading.Thread(target=work, daemon=True))
    threads[-1].start()
