"""Carries out the tracker's orders on one machine.

To **adopt** a finished attempt is to copy its blocks from another worker, and report its result from here. A
**lease** is a process's hold on some GPUs. A **setup** names what a task leaves ready in its process, such as
a loaded model.
"""

import shutil
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from framework.blocks import WHOLE_FILE, Block
from framework.errors import BlockLost, WorkerFault
from framework.executor.context import Site, failure_of, run_attempt, scratch_of
from framework.executor.devices import Devices, Lease
from framework.executor.permits import Permits
from framework.executor.processes import Outcome, TaskProcess
from framework.executor.template import Template
from framework.home import task_cache
from framework.home.folders import Home
from framework.plan import GPU, Assignment, Attempt, Failure, Interruption, Load, Location, TaskResult
from framework.protocol.orders import (
    Adopt,
    Allow,
    Drop,
    Free,
    Locate,
    Order,
    Prepare,
    Printed,
    Progress,
    Release,
    Report,
    Run,
    Use,
)

ADOPTIONS_AT_ONCE = 2


class Network(Protocol):
    """How a slot reaches other machines. Calls block, and give up soon after `stopped` is set."""

    def pull(
        self, job: str, sources: Sequence[Location], numbers: range, into: Path, stopped: threading.Event
    ) -> list[Block]:
        """Copy each source's blocks with these numbers to `into`, and return those that are not empty."""

    def call(self, job: str, service: str, payload: bytes, stopped: threading.Event) -> bytes:
        """Send a request to a service of the worker or of the job's client, and return the reply."""


@dataclass(eq=False)
class _Slot:
    """A running attempt. It passes the task's requests to the network, and reports its progress."""

    attempt: Attempt
    network: Network
    report: Callable[[Report], None]
    stopped: threading.Event = field(default_factory=threading.Event)
    process: TaskProcess | None = None
    lease: Lease | None = None
    done_bytes: int = 0
    load: Load = field(default_factory=Load)

    def __post_init__(self) -> None:
        self.permits_held = Permits(self._report_progress)
        # The tracker must get its reports in the order that they were made.
        self.reporting = threading.Lock()

    def pull(self, sources: Sequence[Location], numbers: range, into: Path) -> list[Block]:
        return self.network.pull(self.attempt.job, sources, numbers, into, self.stopped)

    def call(self, service: str, payload: bytes) -> bytes:
        return self.network.call(self.attempt.job, service, payload, self.stopped)

    def progress(self, done_bytes: int, load: Load) -> None:
        self.done_bytes, self.load = done_bytes, load
        self._report_progress()

    def _report_progress(self) -> None:
        with self.reporting:
            self.report(Progress(self.attempt, self.done_bytes, self.load, holding=self.permits_held.holding))

    def permits(self, use: Use) -> int | None:
        return self.permits_held.exchange(use)

    def watch(self) -> None:
        """Do nothing, since this is asked only by a task that has no process of its own to end."""

    def printed(self, output: bytes) -> None:
        """Report what the task has printed."""
        self.report(Printed(self.attempt.job, output))

    def stop(self) -> None:
        """Make the attempt end soon, with no report."""
        self.stopped.set()
        if self.process:
            self.process.interrupt()


@dataclass(eq=False)
class _Job:
    """Holds one job's folder, task processes and running attempts on this machine."""

    site: Site
    preload: tuple[str, ...]
    located: dict[str, tuple[Location, ...]] = field(default_factory=dict)  # where each stage's blocks are
    idle: list[TaskProcess] = field(default_factory=list)
    slots: dict[str, _Slot] = field(default_factory=dict)
    threads: list[threading.Thread] = field(default_factory=list)
    linked_bytes: int = 0  # the size of freed blocks that stay on disk through other hard links


class Executor:
    """Runs attempts in task processes, and holds their blocks in its scratch.

    One thread gives it orders, and is never made to wait. Reports come from other threads. Without a
    template process to fork from, attempts run inside `execute` instead, where a debugger can reach them.
    """

    def __init__(
        self,
        worker: str,
        address: str,
        scratch: Path,
        template: Template | None,
        network: Network,
        report: Callable[[Report], None],
        devices: Devices,
    ) -> None:
        self._devices = devices
        self._worker, self._address, self._scratch = worker, address, scratch
        self._template, self._network, self._report = template, network, report
        self._cache = Home().cache(scratch.parent)
        self._jobs: dict[str, _Job] = {}
        self._prepared = 0
        self._cleaners: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._adopting = threading.Semaphore(ADOPTIONS_AT_ONCE)

    def execute(self, order: Order) -> None:
        """Begin to carry out an order."""
        match order:
            case Prepare() if order.job not in self._jobs:
                # The folder is numbered, since a job can come back while its old folder is being removed.
                self._prepared += 1
                folder = self._scratch / f"job-{self._prepared}"
                site = Site(self._worker, self._address, folder, order.shared, self._cache)
                self._jobs[order.job] = _Job(site, order.preload)
            case Locate():
                self._jobs[order.job].located[order.stage] = order.sources
            case Run():
                self._run(self._jobs[order.assignment.attempt.job], order)
            case Allow() if self._template and (job := self._jobs.get(order.job)):
                if slot := job.slots.get(order.attempt):
                    slot.permits_held.obey(order)
            case Adopt(result=TaskResult(attempt=attempt)):
                self._start(self._jobs[attempt.job], attempt, partial(self._adopt, order))
            case Drop() if job := self._jobs.get(order.job):
                with self._lock:
                    if slot := job.slots.get(order.attempt):
                        slot.stop()
                _unlink(job.site.folder / order.attempt)
            case Free() if order.attempts and (job := self._jobs.get(order.job)):
                paths = [job.site.folder / attempt for attempt in order.attempts]
                job.linked_bytes += sum(map(_linked_bytes, paths))
                _spawn(self._cleaners, partial(_unlink, *paths))  # Deleting large files takes time.
            case Release(before_generation=None) if job := self._jobs.pop(order.job, None):
                _spawn(self._cleaners, lambda: self._release(job, succeeded=order.succeeded))

    def blocks_of(self, job: str, attempt: str) -> Path | None:
        """Return where an attempt's file of blocks would be, or None for an unknown job or an unsafe id."""
        held = self._jobs.get(job)
        return held.site.folder / attempt if held and "/" not in attempt else None

    def close(self) -> None:
        """Release every job, and wait until its processes and files are gone."""
        for job in list(self._jobs):
            self.execute(Release(job))
        for cleaner in self._cleaners:
            cleaner.join()

    def _run(self, job: _Job, order: Run) -> None:
        """Start an attempt, with the sources that came in earlier orders filled in."""
        sources = order.assignment.sources | {stage: job.located[stage] for stage in order.located}
        assignment = replace(order.assignment, sources=sources, linked_bytes=job.linked_bytes)
        self._start(job, assignment.attempt, partial(self._attempt, assignment))

    def _start(
        self, job: _Job, attempt: Attempt, work: Callable[[_Job, _Slot], TaskResult | Failure]
    ) -> None:
        """Give an attempt a slot, and do its work in a thread of its own if there is a template."""
        slot = _Slot(attempt, self._network, self._report)
        with self._lock:
            job.slots[attempt.id] = slot
        if self._template:
            _spawn(job.threads, lambda: self._occupy(job, slot, work))
        else:
            self._occupy(job, slot, work)

    def _occupy(self, job: _Job, slot: _Slot, work: Callable[[_Job, _Slot], TaskResult | Failure]) -> None:
        """Do a slot's work, put its process away or end it, and report the outcome."""
        attempt = slot.attempt
        try:
            self._make_folder(job)
            outcome = work(job, slot)
        except (EOFError, ConnectionError):
            fault = f"Job failed in {attempt.stage}: worker {self._worker} cannot start a task process."
            outcome = failure_of(WorkerFault(fault), attempt, job.site)
        except (BlockLost, WorkerFault, Exception) as error:
            outcome = failure_of(error, attempt, job.site)
        # A process is not used again after a crash or a worker's fault, nor once it has leaked much memory.
        sick = isinstance(outcome, Failure) and outcome.kind in ("worker", "crash")
        leaks = slot.process is not None and slot.process.growth.is_a_leak()
        with self._lock:
            del job.slots[attempt.id]
            stopped = slot.stopped.is_set()
            reusable = slot.process and slot.process.alive and not (stopped or sick or leaks)
            # A process that has GPUs waits with its lease instead.
            if slot.process and reusable and not slot.lease:
                job.idle.append(slot.process)
        if slot.process and not reusable:
            slot.process.close()
        if slot.lease:
            self._devices.release(slot.lease, slot.process if reusable else None)
        if stopped or isinstance(outcome, Failure):
            shutil.rmtree(scratch_of(job.site, attempt.id), ignore_errors=True)
            _unlink(job.site.folder / attempt.id)
        if not stopped:
            self._report(outcome)

    def _make_folder(self, job: _Job) -> None:
        """Make the job's folder if it is not there.

        If the scratch was deleted, so was all that the job's idle processes had unpacked, and they are ended.
        """
        if not job.site.folder.exists():
            with self._lock:
                stale, job.idle = job.idle, []
            for process in stale:
                process.close()
            self._devices.evict(job)
            self._scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
            job.site.folder.mkdir(exist_ok=True)

    def _adopt(self, order: Adopt, job: _Job, slot: _Slot) -> TaskResult:
        """Copy another worker's file of blocks, as this slot's own."""
        with self._adopting:
            slot.pull([order.source], WHOLE_FILE, job.site.folder / slot.attempt.id)
        return order.result

    def _attempt(self, assignment: Assignment, job: _Job, slot: _Slot) -> TaskResult | Failure:
        """Run an attempt in a task process that suits it, which is started if there is none."""
        demand, gpus = assignment.demand, tuple[str, ...]()
        if self._template is None:
            # No other attempt can run meanwhile.
            slot.permits_held.obey(Allow(slot.attempt.job, slot.attempt.id, demand.permits if demand else 0))
            return _as_reported(run_attempt(assignment, job.site, slot), slot.attempt)
        if demand and GPU in demand.needs:
            amount = demand.needs[GPU]
            slot.lease = self._devices.acquire(job, demand.step, amount, slot.stopped, slot.printed)
            gpus = slot.lease.gpus
        environment = self._template.environment_for(demand, gpus)
        setup = demand.setup if demand else ""
        process = slot.lease.process if slot.lease else self._take_idle(job, environment, setup)
        while True:
            process = process or TaskProcess(self._template, job.site, job.preload, environment)
            outcome = self._run_in(process, assignment, slot)
            if not (isinstance(outcome, Interruption) and outcome.trail) or slot.stopped.is_set():
                return _as_reported(outcome, slot.attempt)
            process.close()
            shutil.rmtree(scratch_of(job.site, slot.attempt.id), ignore_errors=True)
            process = None
            assignment = replace(assignment, interruptions=(*assignment.interruptions, outcome))

    def _run_in(self, process: TaskProcess, assignment: Assignment, slot: _Slot) -> Outcome:
        with self._lock:
            slot.process = process
            # The attempt may have been stopped before it had a process to interrupt.
            if slot.stopped.is_set():
                process.interrupt()
        return process.run(assignment, slot, slot.printed)

    def _take_idle(self, job: _Job, environment: dict[str, str], setup: str) -> TaskProcess | None:
        """Take an idle process that is set up for the task, or else the one with the fewest setups.

        Return None if no idle process has this environment.
        """
        with self._lock:
            alike = (process for process in reversed(job.idle) if process.environment == environment)
            process = min(alike, key=lambda each: (setup not in each.setups, len(each.setups)), default=None)
            if process:
                job.idle.remove(process)
            return process

    def _release(self, job: _Job, *, succeeded: bool) -> None:
        """Stop a job's attempts and processes, and remove its folder."""
        with self._lock:
            for slot in job.slots.values():
                slot.stop()
        # This comes first, since a client that has heard of a failure may resume at once.
        task_cache.settle(job.site.folder / task_cache.FOLDER, succeeded=succeeded)
        for thread in job.threads:
            thread.join()
        for process in job.idle:
            process.interrupt()  # They then exit side by side, and not each in its turn.
        for process in job.idle:
            process.close()
        self._devices.evict(job)
        shutil.rmtree(job.site.folder, ignore_errors=True)


def _as_reported(outcome: Outcome, attempt: Attempt) -> TaskResult | Failure:
    """Return an attempt's last outcome for the tracker, to which an interruption is a crash."""
    return Failure(attempt, "crash", outcome.reason) if isinstance(outcome, Interruption) else outcome


def _linked_bytes(path: Path) -> int:
    """Return a file's size if it has another hard link, which will keep it on disk, and otherwise 0."""
    try:
        status = path.stat()
    except OSError:
        return 0
    return status.st_size if status.st_nlink > 1 else 0


def _unlink(*paths: Path) -> None:
    for path in paths:
        with suppress(OSError):  # A disk that has gone bad must not end the worker.
            path.unlink()


def _spawn(threads: list[threading.Thread], work: Callable[[], None]) -> None:
    """Start a thread and add it to `threads`, from which those that have ended are removed."""
    threads[:] = [thread for thread in threads if thread.is_alive()]
    threads.append(threading.Thread(target=work, daemon=True))
    threads[-1].start()
