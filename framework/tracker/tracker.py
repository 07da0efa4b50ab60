"""The JobsTracker: the one entrance through which events reach jobs and slots."""

import sys
from collections.abc import Collection, Iterable

from framework.plan import Attempt, Failure, TaskResult
from framework.protocol.orders import Drop, Progress, Release
from framework.tracker import events
from framework.tracker.admission import unserved
from framework.tracker.copier import BlockCopier
from framework.tracker.events import Tell, TrackerEffect
from framework.tracker.freeing import Freeing
from framework.tracker.job import TrackedJob
from framework.tracker.lifecycle import Lifecycle
from framework.tracker.permits import deal_permits
from framework.tracker.placement import Placement
from framework.tracker.recovery import Recovery
from framework.tracker.slots import Slots, Worker
from framework.views import AttemptView

REJOIN_WAIT_S = 1.5  # how long a tracker that takes over waits for a worker that it expects
ALIVE_WAIT_S = 5.0  # the same wait for a worker that is known to be alive


class JobsTracker:
    """Decides which task runs where. Does no I/O: the caller carries out what it returns.

    A tracker that takes over from another is told which workers to expect. It hands out nothing until they
    have reported what they hold, or had time to: longer for those known to be `alive`. With `spares`, workers
    get tasks to run while they have no master.
    """

    def __init__(
        self,
        attempt_prefix: str,
        now: float,
        expected: Collection[str] = (),
        alive: Collection[str] = (),
        *,
        spares: bool = False,
    ) -> None:
        self._effects: list[TrackerEffect] = []
        self._slots = Slots(attempt_prefix, self._effects)
        self._placement = Placement(self._slots, self._effects)
        self._copier = BlockCopier(self._slots, self._effects)
        self._freeing = Freeing(self._slots, self._effects)
        self._lifecycle = Lifecycle(self._slots, self._effects)
        self.recovery = Recovery(self._lifecycle, self._slots, self._effects)
        self.jobs, self.workers = self._lifecycle.jobs, self._slots.workers
        self._expected = {id_: now + (ALIVE_WAIT_S if id_ in alive else REJOIN_WAIT_S) for id_ in expected}
        self._spares = spares
        self._ticked_at = now

    @property
    def expects_workers(self) -> bool:
        return bool(self._expected)

    def is_drained(self, worker: str) -> bool:
        """Return whether a draining worker may leave, as far as jobs are concerned."""
        return not self._expected and self._copier.is_drained(self.workers[worker], self.jobs.values())

    def handle(self, event: events.Event, now: float) -> list[TrackerEffect]:
        """Take in one event, and return what must be done about it, in order."""
        match event:
            case events.Reported():
                self._reported(event, now)
            case events.JobSubmitted():
                self._lifecycle.submit(event, now)
            case events.CancelRequested() if event.job in self.jobs:
                end = self._lifecycle.end if event.at_once else self._lifecycle.wind_down
                end(self.jobs[event.job], "failed" if event.error else "cancelled", now, error=event.error)
            case events.WorkerJoined():
                self._worker_joined(event, now)
            case events.WorkerDraining() if event.worker in self.workers:
                self._slots.drain(self.workers[event.worker])
            case events.WorkerLost() if event.worker in self.workers:
                self.recovery.worker_lost(event, now)
            case events.SchedulerJoined(name=name):
                self._slots.add(Worker(name, name, sys.maxsize, now, is_scheduler=True))
            case events.Placed():
                self._slots.place(event, now)
            case events.GivenUp():
                self.recovery.given_up(event, now)
            case events.Tick():
                self._tick(event, now)
        # After a takeover nothing is handed out until the expected workers have joined, or had time to.
        if not self._expected:
            self._act(now, is_tick=isinstance(event, events.Tick))
        effects = self._effects.copy()
        self._effects.clear()
        return effects

    def _act(self, now: float, *, is_tick: bool) -> None:
        """Do what the state calls for after an event: refresh jobs, free blocks and start tasks."""
        # Refreshing is put off until here, so that a takeover refreshes each job only once.
        while self.recovery.changed:
            job, _ = self.recovery.changed.popitem()
            self._lifecycle.refresh(job, now)
        self._lifecycle.end_wound_down(now)
        jobs = [job for job in self.jobs.values() if not job.ending]
        # With only one worker there is nowhere to copy blocks to. One that is missing may come back.
        may_lose_a_worker = len(self.workers) + len(self.recovery.missing) > 1
        for job in jobs:
            if job.changed_stages:
                self._freeing.free_spent(job, now, needs_copies=may_lose_a_worker)
        self._placement.fill(jobs, now)
        for job in jobs:
            if job.has_permits:
                self._effects += deal_permits(job, now)
        if is_tick:
            self._placement.speculate(jobs, now)
            self._copier.order_copies(jobs, now)
            if self._spares:
                self._placement.deal_spares(jobs)

    def _tick(self, event: events.Tick, now: float) -> None:
        """Give up waiting for workers whose time is over, and review the jobs."""
        if event.network_may_be_split:
            self.recovery.network_split_at = now
        self._expected = {id_: deadline for id_, deadline in self._expected.items() if now < deadline}
        self.recovery.missing = {
            id_: deadline for id_, deadline in self.recovery.missing.items() if now < deadline
        }
        for job in self.jobs.values():
            if self.workers and not job.slots_held:
                job.starved_s += now - self._ticked_at
            if job.has_needs and not self._expected:
                job.waiting = unserved(job, self.workers.values())
            if int(now) > int(self._ticked_at):  # It reads the whole timeline, so only once a second.
                job.review(self._slots.total, now)
        self._ticked_at = now

    def _worker_joined(self, event: events.WorkerJoined, now: float) -> None:
        """Take in a worker with its attempts and results, in place of all that was known of it."""
        if event.worker in self.workers:
            self.recovery.forget(self.workers[event.worker], now)
        worker = Worker(event.worker, event.address, event.slots, now, draining=event.draining)
        worker.resources = event.resources
        self._slots.add(worker)
        self._expected.pop(worker.id, None)
        self.recovery.missing.pop(worker.id, None)
        for job_id in event.jobs:
            if job := self.jobs.get(job_id):
                job.workers[worker.id] = {}
                self.recovery.changed[job] = None
            else:
                # The job has ended or is not known here, so the worker can free all that it has of it.
                self._effects.append(Tell(worker.id, Release(job_id)))
        self._take_in_attempts(event, worker, now)

    def _take_in_attempts(self, event: events.WorkerJoined, worker: Worker, now: float) -> None:
        """Count a joining worker's running attempts, and its results, whether freed or still held."""
        self._revoke_losses(report.attempt for report in event.running + event.finished)
        for progress in event.running:
            if job := self._job_of(progress.attempt, worker):
                running = self._slots.occupy(job, progress.attempt, worker, now)
                running.view.started_at -= progress.seconds
                running.note(progress)
                running.allowed = progress.holding.allowed
        for result in event.freed:
            job = self.jobs.get(result.attempt.job)
            if job and result.attempt.generation == job.plan.generation:
                _add_to_timeline(job, result, worker)
                job.task_sets[result.attempt.version].accept_freed(result, worker.id)
                job.forget_overview()
        for result in event.finished:
            if job := self._job_of(result.attempt, worker):
                self._accept_held(job, result, worker, now)

    def _accept_held(self, job: TrackedJob, result: TaskResult, worker: Worker, now: float) -> None:
        """Count a result whose blocks a joining worker has, unless a later result has replaced it."""
        attempt = result.attempt
        if job.task_sets[attempt.version].has_freed_a_later(result):
            self._effects.append(Tell(worker.id, Drop(attempt.job, attempt.id)))
        else:
            _add_to_timeline(job, result, worker)
            self._lifecycle.accept(job, result, worker, now)

    def _revoke_losses(self, attempts: Iterable[Attempt]) -> None:
        """Take these attempts' "lost" bars off the timeline, since their worker is back with them."""
        ours = [attempt for attempt in attempts if self._slots.has_issued(attempt)]
        ids = {attempt.id for attempt in ours}
        for job in (self.jobs[id_] for id_ in {attempt.job for attempt in ours} if id_ in self.jobs):
            valid = [view for view in job.timeline if view.state != "lost" or view.id not in ids]
            job.timeline.clear()
            job.timeline.extend(valid)

    def _job_of(self, attempt: Attempt, worker: Worker) -> TrackedJob | None:
        """Return the job of an attempt that a joining worker has, or None if it is of no use.

        An attempt that belongs to another checkpoint than the job's present one is dropped.
        """
        job = self.jobs.get(attempt.job)
        if job and attempt.generation != job.plan.generation:
            self._effects.append(Tell(worker.id, Drop(attempt.job, attempt.id)))
            return None
        return job

    def _reported(self, event: events.Reported, now: float) -> None:
        """Take in a worker's news of an attempt or of a copy."""
        worker, report = self.workers.get(event.worker), event.report
        if worker and (original := worker.adopting.pop(report.attempt.id, None)):
            self._copy_reported(report, original, worker, now)
        if worker is None or report.attempt.id not in worker.running:
            return  # The attempt was dropped meanwhile, and the worker has been told.
        job, running = worker.running[report.attempt.id]
        match report:
            case Progress():
                running.note(report)
            case TaskResult():
                running.view.note(report.load)
                job.faults.finished(report.attempt, worker.id, running.view.started_at)
                # The fault that is shown for a worker goes once no job has it benched.
                if worker.fault and not any(worker.id in each.faults.benched for each in self.jobs.values()):
                    worker.fault = ""
                self._slots.vacate(running, "finished", now)
                if self._lifecycle.accept(job, report, worker, now):
                    # The quick refresh of one stage will do only if nothing else has changed in the job.
                    alone = job not in self.recovery.changed
                    self._lifecycle.refresh(job, now, report.attempt.stage if alone else None)
            case Failure():
                running.view.reason = report.reason.partition("\n")[0][:200]
                self._slots.vacate(running, "failed", now)
                self.recovery.task_failed(job, running, report, now)

    def _copy_reported(
        self, report: TaskResult | Failure | Progress, original: str, peer: Worker, now: float
    ) -> None:
        """Take in the outcome of an order to copy the blocks of the attempt `original`."""
        if not (job := self.jobs.get(report.attempt.job)):
            return
        if isinstance(report, TaskResult):
            self._copier.adopted(job, report, original, peer)
        elif isinstance(report, Failure) and report.kind == "input":
            # The peer could not read the original. Any other failure is the peer's own.
            self.recovery.lose_blocks(job, report)
        elif isinstance(report, Failure):
            self.recovery.bench(job, report, peer, now)


def _add_to_timeline(job: TrackedJob, result: TaskResult, worker: Worker) -> None:
    """Put an attempt that ended under another master on the timeline."""
    attempt, ended_at = result.attempt, result.started_at + result.seconds
    if attempt.task not in job.task_sets[attempt.version].results:
        view = AttemptView.of(attempt, result.worker or worker.id, result.started_at)
        view.state, view.ended_at = "finished", ended_at
        view.note(result.load)
        job.timeline.append(view)
