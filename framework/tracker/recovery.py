"""Applies the remedy for each kind of failure: try again, make blocks again, bench a worker, or fail the job.

A benched worker gets none of the job's tasks for a while. A spare is an attempt that a worker holds, and
starts only if it loses its master.
"""

from collections.abc import Iterable

from framework.errors import with_step
from framework.plan import Evidence, Failure
from framework.protocol.orders import Drop
from framework.tracker import events
from framework.tracker.admission import can_serve
from framework.tracker.events import CLIENT, Tell, TrackerEffect
from framework.tracker.faults import id_of
from framework.tracker.job import TrackedJob
from framework.tracker.lifecycle import Lifecycle
from framework.tracker.slots import Slots, Worker
from framework.tracker.tasksets import Running

RETURN_WAIT_S = 30.0  # for a lost worker, before a job is failed because the others cannot run it
CLIENT_RETURN_S = 2.0  # for a client to reach the workers again, once a split in the network has healed


class Recovery:
    """Deals with failed attempts, lost blocks and lost workers."""

    def __init__(self, lifecycle: Lifecycle, slots: Slots, effects: list[TrackerEffect]) -> None:
        self.missing: dict[str, float] = {}  # workers that may be back, and by when
        self.changed: dict[TrackedJob, None] = {}  # jobs that must be refreshed, as blocks came or went
        self.network_split_at = float("-inf")  # when the network last may have been split
        self._lifecycle, self._slots, self._effects = lifecycle, slots, effects
        self.jobs, self.workers = lifecycle.jobs, slots.workers

    def miss(self, workers: Iterable[str], now: float) -> None:
        """Note that these workers are gone, and may be back soon."""
        self.missing |= dict.fromkeys(workers, now + RETURN_WAIT_S)

    def given_up(self, event: events.GivenUp, now: float) -> None:
        """Fail the job of an attempt that an outside scheduler will not run again."""
        job, running = self.workers[event.scheduler].running[event.attempt]
        self._slots.vacate(running, "lost", now)
        self._retry(
            job, Failure(running.attempt, "crash", "its worker was lost"), event.worker, event.tries, now
        )

    def worker_lost(self, event: events.WorkerLost, now: float) -> None:
        """Forget a worker, and charge its loss to the tasks that it was running."""
        worker = self.workers[event.worker]
        interrupted = [] if event.left_cleanly or worker.draining else list(worker.running.values())
        for job in self.jobs.values():
            if worker.id in job.workers and not event.left_cleanly:
                job.workers_lost += 1
        self.forget(worker, now)
        self.miss([worker.id], now)
        # If one of its tasks has lost a worker before, that task may be what has taken this one down.
        provoked = any(job.faults.has_lost_a_worker(id_of(running.attempt)) for job, running in interrupted)
        for job in self.jobs.values():
            job.faults.worker_left(unprovoked=not (provoked or event.left_cleanly))
        for job, running in interrupted:
            if job.plan.job in self.jobs:  # Giving up another of its tasks may have just ended the job.
                failure = Failure(running.attempt, "crash", "its worker was lost")
                self._retry(job, failure, worker.id, job.faults.lost_its_worker(id_of(running.attempt)), now)

    def forget(self, worker: Worker, now: float) -> None:
        """Remove a worker with its attempts and blocks, and blame nobody."""
        for _, running in list(worker.running.values()):
            self._slots.vacate(running, "lost", now)
        self._slots.remove(worker)
        for job in self.jobs.values():
            if job.workers.pop(worker.id, None) is not None:
                # Its spare tasks are not recalled, since a worker that joins again may have started them.
                job.spares = {key: spare for key, spare in job.spares.items() if spare[0] != worker.id}
                self.changed[job] = None
                for task_set in job.task_sets.values():
                    task_set.lose_worker(worker.id)

    def task_failed(self, job: TrackedJob, running: Running, failure: Failure, now: float) -> None:
        """Apply the remedy for an attempt's failure. Its slot has been vacated."""
        job.faults.avoid(id_of(failure.attempt), running.worker)
        is_hopeless = failure.kind == "worker" and self._blame_worker(job, running, failure, now)
        if failure.kind == "fatal" or is_hopeless:
            self._fail(job, failure.attempt.stage, failure.reason, now, failure.evidence)
            return
        given_up_after = self._charge_task(job, running, failure, now)
        self.lose_blocks(job, failure)
        self._retry(job, failure, running.view.worker, given_up_after, now)

    def _blame_worker(self, job: TrackedJob, running: Running, failure: Failure, now: float) -> bool:
        """Bench a worker that could not run a task. Return True if no other can, now or soon."""
        worker, task = self.workers[running.worker], id_of(failure.attempt)
        if worker.is_scheduler:  # An outside scheduler itself reports "fatal" once it has no other worker.
            job.faults.bench(running.view.worker, failure.cause, now)
            return False
        self.bench(job, failure, worker, now)
        demand = job.demand_of(failure.attempt.stage)
        able = [other.id for other in self.workers.values() if can_serve(other, demand)]
        if not job.faults.none_can_run(task, worker.id, able, now):
            return False
        # A new master may not know of every worker. Where workers come and go, one is always missing.
        may_return = self.missing or job.takeovers
        return job.faults.stranded_s(task, now) > RETURN_WAIT_S or not may_return

    def _charge_task(self, job: TrackedJob, running: Running, failure: Failure, now: float) -> int:
        """Count a failure against its task. Return its number of tries if it must be given up, or else 0."""
        faults, task = job.faults, id_of(failure.attempt)
        if failure.kind == "crash":
            tries = faults.crashed(task)
            if faults.crashes_everything(task, running.worker, self.workers):
                self.bench(job, failure, self.workers[running.worker], now)
            return tries
        if failure.kind == "damage":
            return faults.found_damage(task, running.view.worker, failure.cause)
        if CLIENT in failure.lost:
            # If the network is split, the client may be serving this job under another master on the far
            # side, and a failure here would end the job there too.
            is_excused = running.view.started_at <= self.network_split_at + CLIENT_RETURN_S
            return 0 if is_excused else faults.missed_client(task)
        if failure.kind == "input":
            return faults.unreadable(task, now)
        return 0

    def bench(self, job: TrackedJob, failure: Failure, worker: Worker, now: float) -> None:
        """Keep a job's tasks from a worker for a while, and take back its spares."""
        worker.fault = failure.cause
        job.faults.bench(worker.id, failure.cause, now)
        self._slots.recall_spares(job, keep=lambda holder, _: holder != worker.id)

    def _retry(self, job: TrackedJob, failure: Failure, worker: str, given_up_after: int, now: float) -> None:
        """Queue a failed task again, or fail its job if `given_up_after` is a number of tries."""
        stage, task = id_of(failure.attempt)
        tracked = job.stages.get(stage)
        self._lifecycle.log(job, f"{stage} task {task} failed on {worker}: {failure.cause}", warn=True)
        if given_up_after:
            tasks = tracked.stage.tasks if tracked else ()
            place = f"at {tasks[task].label}" if task < len(tasks) and tasks[task].label else f"task {task}"
            error = f"after {given_up_after} tries: {failure.reason} (worker {worker})"
            self._fail(job, stage, f"Job failed in {stage}, {place}, {error}.", now)
        elif tracked and tracked.version == failure.attempt.version and job not in self.changed:
            # A changed job is left out, since its refresh will build all its queues afresh.
            job.enqueue(tracked, task, self.workers)

    def _fail(
        self, job: TrackedJob, stage: str, error: str, now: float, evidence: Evidence | None = None
    ) -> None:
        """End the job, with the name of the stage's step in the error's heading."""
        if stage in job.stages:
            error = with_step(error, job.stages[stage].stage.step)
        self._lifecycle.wind_down(job, "failed", now, error=error, evidence=evidence)

    def lose_blocks(self, job: TrackedJob, failure: Failure) -> None:
        """Give up the blocks that a failure names, so that they are made again if needed."""
        for task_set in job.task_sets.values():
            for attempt in failure.lost:
                if lost := task_set.lose(attempt):
                    task, holder = lost
                    # The holder's disk or link may be bad, so the blocks are better made elsewhere.
                    job.faults.avoid(id_of(task_set.results[task].attempt), holder)
                    self._effects.append(Tell(holder, Drop(job.plan.job, attempt)))
                    self.changed[job] = None
