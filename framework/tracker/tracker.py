"""The JobsTracker."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from framework.orders import Drop, Progress, Release
from framework.plan import Attempt, Continue, Failure, Finish, Plan, Result, Tally
from framework.tracker.copier import BlockCopier
from framework.tracker.events import (
    CLIENT,
    Checkpointed,
    Effect,
    Event,
    JobCancelled,
    JobEnded,
    JobSubmitted,
    Log,
    Reported,
    Tell,
    Tick,
    WorkerDraining,
    WorkerJoined,
    WorkerLost,
)
from framework.tracker.faults import id_of
from framework.tracker.job import BadPlan, Job
from framework.tracker.slots import Slots, Worker
from framework.views import AttemptView, JobState

REJOIN_WAIT_S = 1.5
ALIVE_WAIT_S = 5.0
RETURN_WAIT_S = 30.0  # for a lost worker, before a job is failed because the others cannot run it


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
        self.jobs: dict[str, Job] = {}
        self._effects: list[Effect] = []
        self._slots = Slots(attempt_prefix, self._effects)
        self._copier = BlockCopier(self._slots, self._effects)
        self.workers = self._slots.workers
        self._expected = {id_: now + (ALIVE_WAIT_S if id_ in alive else REJOIN_WAIT_S) for id_ in expected}
        self._changed: dict[Job, None] = {}  # by workers that came or went; a takeover refreshes once
        self._spares = spares
        self._maybe_split = False
        self._ticked_at = now
        self.missing: dict[str, float] = {}  # workers that may be back, and by when

    @property
    def expects_workers(self) -> bool:
        return bool(self._expected)

    def miss(self, workers: Iterable[str], now: float) -> None:
        self.missing |= dict.fromkeys(workers, now + RETURN_WAIT_S)

    def is_drained(self, worker: str) -> bool:
        return not self._expected and self._copier.is_drained(self.workers[worker], self.jobs.values())

    def handle(self, event: Event, now: float) -> list[Effect]:
        match event:
            case Reported():
                self._reported(event, now)
            case JobSubmitted():
                self._job_submitted(event, now)
            case JobCancelled() if event.job in self.jobs:
                self._end(self.jobs[event.job], "cancelled", now)
            case WorkerJoined():
                self._worker_joined(event, now)
            case WorkerDraining() if event.worker in self.workers:
                self._slots.drain(self.workers[event.worker])
            case WorkerLost() if event.worker in self.workers:
                self._worker_lost(event, now)
            case Tick():
                self._tick(event, now)
        if not self._expected:
            while self._changed:
                self._refresh(self._changed.popitem()[0], now)
            self._slots.fill(self.jobs.values(), now)
            if isinstance(event, Tick):
                self._slots.speculate(self.jobs.values(), now)
                self._copier.order_copies(self.jobs.values(), now)
                if self._spares:
                    self._slots.deal_spares(self.jobs.values())
        effects = self._effects.copy()
        self._effects.clear()
        return effects

    def _job_submitted(self, event: JobSubmitted, now: float) -> None:
        plan, job = event.plan, self.jobs.get(event.plan.job)
        if job is None:
            job = self.jobs[plan.job] = Job(plan)
            job.takeovers = event.takeovers
            self._log(job, f"{'resumed' if event.takeovers else 'submitted'} ({plan.name})")
            self._refresh(job, now)
        elif plan.generation > job.plan.generation:
            self._restart(job, plan, now)

    def _tick(self, event: Tick, now: float) -> None:
        self._maybe_split = event.maybe_split
        self._expected = {id_: deadline for id_, deadline in self._expected.items() if now < deadline}
        self.missing = {id_: deadline for id_, deadline in self.missing.items() if now < deadline}
        for job in self.jobs.values():
            if self.workers and not job.slots_held:
                job.starved_s += now - self._ticked_at
        self._ticked_at = now

    def _worker_joined(self, event: WorkerJoined, now: float) -> None:
        if event.worker in self.workers:
            self._forget(self.workers[event.worker], now)
        worker = Worker(event.worker, event.address, event.slots, now, draining=event.draining)
        self._slots.add(worker)
        self._expected.pop(worker.id, None)
        self.missing.pop(worker.id, None)
        for job_id in event.jobs:
            if job := self.jobs.get(job_id):
                job.workers[worker.id], self._changed[job] = {}, None
            else:
                self._effects.append(Tell(worker.id, Release(job_id)))
        for attempt in event.running:
            if job := self._job_of(attempt, worker):
                self._slots.occupy(job, attempt, worker, now)
        for result in event.finished:
            if job := self._job_of(result.attempt, worker):
                _remember(job, result, worker)
                self._accept(job, result, worker, now)

    def _job_of(self, attempt: Attempt, worker: Worker) -> Job | None:
        """The job of an attempt that another master handed out, if it is still of use."""
        job = self.jobs.get(attempt.job)
        if job and attempt.generation != job.plan.generation:
            self._effects.append(Tell(worker.id, Drop(attempt.job, attempt.id)))
            return None
        return job

    def _worker_lost(self, event: WorkerLost, now: float) -> None:
        worker = self.workers[event.worker]
        interrupted = [] if event.left_cleanly or worker.draining else list(worker.running.values())
        for job in self.jobs.values():
            job.workers_lost += worker.id in job.workers and not event.left_cleanly
        self._forget(worker, now)
        self.miss([worker.id], now)
        provoked = any(job.faults.has_lost_a_worker(id_of(running.attempt)) for job, running in interrupted)
        for job in self.jobs.values():
            job.faults.worker_left(unprovoked=not (provoked or event.left_cleanly))
        for job, running in interrupted:
            if job.plan.job in self.jobs:
                failure = Failure(running.attempt, "crash", "its worker was lost")
                self._retry(job, failure, worker, job.faults.lost_its_worker(id_of(running.attempt)), now)

    def _forget(self, worker: Worker, now: float) -> None:
        for _, running in list(worker.running.values()):
            self._slots.vacate(running, "lost", now)
        self._slots.remove(worker)
        for job in self.jobs.values():
            if job.workers.pop(worker.id, None) is not None:
                # They are not recalled, since a worker that joins again may have started them.
                job.spares = {key: spare for key, spare in job.spares.items() if spare[0] != worker.id}
                self._changed[job] = None
                for round_ in job.rounds.values():
                    round_.lose_worker(worker.id)

    def _reported(self, event: Reported, now: float) -> None:
        worker, report = self.workers.get(event.worker), event.report
        if worker and (original := worker.adopting.pop(report.attempt.id, None)):
            self._copy_reported(report, original, worker, now)
        if worker is None or report.attempt.id not in worker.running:
            return  # dropped since, and the worker has been told
        job, running = worker.running[report.attempt.id]
        match report:
            case Progress():
                running.done_bytes = running.view.input_bytes = report.done_bytes
            case Result():
                running.view.input_bytes = report.input_bytes
                job.faults.finished(report.attempt, worker.id, running.view.started_at)
                if worker.fault and not any(worker.id in each.faults.benched for each in self.jobs.values()):
                    worker.fault = ""
                # It may have begun under another master.
                running.view.started_at = min(running.view.started_at, now - report.seconds)
                self._slots.vacate(running, "finished", now)
                if self._accept(job, report, worker, now):
                    self._refresh(job, now)
            case Failure():
                running.view.reason = report.reason.partition("\n")[0][:200]
                self._slots.vacate(running, "failed", now)
                self._task_failed(job, report, worker, now)

    def _copy_reported(
        self, report: Result | Failure | Progress, original: str, peer: Worker, now: float
    ) -> None:
        if not (job := self.jobs.get(report.attempt.job)):
            return
        if isinstance(report, Result):
            self._copier.adopted(job, report, original, peer)
        elif isinstance(report, Failure) and report.kind == "input":
            self._lose_blocks(job, report)
        elif isinstance(report, Failure):
            self._bench(job, report, peer, now)

    def _accept(self, job: Job, result: Result, worker: Worker, now: float) -> bool:
        """Count a result unless another got there first. True if later stages are affected."""
        attempt, round_ = result.attempt, job.rounds[result.attempt.version]
        if attempt.task in round_.holders:
            self._effects.append(Tell(worker.id, Drop(attempt.job, attempt.id)))
            return False
        for rival in list(round_.running.get(attempt.task, ())):
            self._slots.drop(rival, now)
        differs = round_.accept(result, worker.id, worker.address)
        if isinstance(result.sequel, Finish):
            # It cannot be taken back, so it stands even if the blocks that led to it are gone.
            self._end(job, "succeeded", now, outcome=result.sequel.outcome, tally=result.sequel.tally)
            return False
        step = job.steps.get(attempt.stage)
        if step is None or step.round is not round_:
            return False
        if step.queue:
            step.queue.remove(attempt.task)
        return differs or step.readable

    def _task_failed(self, job: Job, failure: Failure, worker: Worker, now: float) -> None:
        faults, task, tries = job.faults, id_of(failure.attempt), 0
        faults.avoid(task, worker.id)
        if failure.kind == "worker":
            self._bench(job, failure, worker, now)
        none_can = failure.kind == "worker" and faults.none_can_run(task, worker.id, self.workers, now)
        if failure.kind == "fatal" or (none_can and not self.missing):
            self._end(job, "failed", now, error=failure.reason)
            return
        if failure.kind == "crash":
            tries = faults.crashed(task)
        elif CLIENT in failure.lost:
            # The client may be serving the job beyond a split, and a failure here would end it there too.
            tries = 0 if self._maybe_split else faults.missed_client(task)
        elif failure.kind == "input":
            tries = faults.unreadable(task, now)
        self._lose_blocks(job, failure)
        self._retry(job, failure, worker, tries, now)

    def _bench(self, job: Job, failure: Failure, worker: Worker, now: float) -> None:
        worker.fault = failure.cause
        job.faults.bench(worker.id, failure.cause, now)
        self._slots.recall_spares(job, keep=lambda holder, _: holder != worker.id)

    def _retry(self, job: Job, failure: Failure, worker: Worker, given_up_after: int, now: float) -> None:
        (stage, task), step = id_of(failure.attempt), job.steps.get(failure.attempt.stage)
        self._log(job, f"{stage} task {task} failed on {worker.id}: {failure.cause}")
        if given_up_after:
            tasks = step.stage.tasks if step else ()
            place = f"at {tasks[task].label}" if task < len(tasks) and tasks[task].label else f"task {task}"
            error = f"after {given_up_after} tries: {failure.reason} (worker {worker.id})"
            self._end(job, "failed", now, error=f"Job failed in {stage}, {place}, {error}.")
        elif step and step.version == failure.attempt.version and job not in self._changed:
            job.enqueue(step, task, self.workers)

    def _lose_blocks(self, job: Job, failure: Failure) -> None:
        for round_ in job.rounds.values():
            for attempt in failure.lost:
                if lost := round_.lose(attempt):
                    task, holder = lost
                    # Its disk or its link may be bad, so the blocks are better made elsewhere.
                    job.faults.avoid(id_of(round_.results[task].attempt), holder)
                    self._effects.append(Tell(holder, Drop(job.plan.job, attempt)))
                    self._changed[job] = None

    def _refresh(self, job: Job, now: float) -> None:
        if job.plan.job not in self.jobs:
            return
        try:
            job.refresh(self.workers)
        except BadPlan as error:
            self._end(job, "failed", now, error=f"Job failed: its plan cannot run, as {error}.")
            return
        self._slots.recall_spares(job, keep=lambda _, attempt: job.awaits(attempt))
        for running in job.running():
            attempt, step = running.attempt, job.steps.get(running.attempt.stage)
            outdated = step is not None and step.version not in (None, attempt.version)
            if outdated or attempt.task in job.rounds[attempt.version].holders:
                self._slots.drop(running, now)
        if not all(step.complete for step in job.steps.values()):
            return
        last = next(reversed(job.steps.values()), None)
        sequel = last.round.results[0].sequel if last and last.stage.tasks else None
        if isinstance(sequel, Continue) and sequel.checkpoint:
            generation = job.plan.generation + 1
            plan = replace(job.plan, stages=sequel.stages, generation=generation, carried=job.tally())
            releases = tuple(Tell(worker, Release(plan.job, generation)) for worker in job.workers)
            self._effects.append(Checkpointed(plan, releases))
            self._restart(job, plan, now)
        else:
            self._end(job, "succeeded", now)

    def _restart(self, job: Job, plan: Plan, now: float) -> None:
        self._stop_attempts(job, now)
        job.restart(plan)
        self._log(job, f"at checkpoint {plan.generation}")
        self._refresh(job, now)

    def _end(
        self,
        job: Job,
        state: JobState,
        now: float,
        *,
        error: str = "",
        outcome: bytes = b"",
        tally: Tally | None = None,
    ) -> None:
        self._stop_attempts(job, now)
        del self.jobs[job.plan.job]
        view = job.view(state, attempts=True)
        view = replace(view, ended_at=now, error=error, outcome=outcome, tally=tally or view.tally)
        self._log(job, f"{state} after {now - view.submitted_at:.1f} s. {error}".partition("\n")[0].strip())
        self._effects.append(JobEnded(view, tuple(Tell(worker, Release(view.id)) for worker in job.workers)))

    def _stop_attempts(self, job: Job, now: float) -> None:
        self._slots.recall_spares(job)
        for running in job.running():
            self._slots.drop(running, now)

    def _log(self, job: Job, line: str) -> None:
        self._effects.append(Log(f"job {job.plan.job}: {line}"))


def _remember(job: Job, result: Result, worker: Worker) -> None:
    """Put an attempt that ended under another master on the timeline."""
    attempt, ended_at = result.attempt, result.started_at + result.seconds
    if attempt.task not in job.rounds[attempt.version].results:
        view = AttemptView(attempt.id, attempt.stage, attempt.task, worker.id, result.started_at, ended_at)
        view.state, view.generation, view.input_bytes = "finished", attempt.generation, result.input_bytes
        job.timeline.append(view)
