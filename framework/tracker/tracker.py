"""The JobsTracker."""

from collections.abc import Collection

from msgspec.structs import replace

from framework.orders import Drop, Progress, Release
from framework.plan import Attempt, Continue, Failure, Finish, Plan, Result, Tally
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
    WorkerJoined,
    WorkerLost,
)
from framework.tracker.job import BadPlan, Job
from framework.tracker.slots import Slots, Worker
from framework.views import AttemptView, JobState

# Unreadable input is seldom the reader's fault, so it gets more patience than a crash.
MAX_TRIES = {"crash": 4, "input": 12, CLIENT: 2}
REJOIN_WAIT_S = 1.5
ALIVE_WAIT_S = 5.0


class JobsTracker:
    """Decides which task runs where. Does no I/O: the caller carries out what it returns.

    A tracker that takes over from another is told which workers to expect. It hands out nothing until they
    have reported what they hold, or had time to: longer for those known to be `alive`.
    """

    def __init__(
        self, attempt_prefix: str, now: float, expected: Collection[str] = (), alive: Collection[str] = ()
    ) -> None:
        self.jobs: dict[str, Job] = {}
        self._effects: list[Effect] = []
        self._slots = Slots(attempt_prefix, self._effects)
        self.workers = self._slots.workers
        self._expected = {id_: now + (ALIVE_WAIT_S if id_ in alive else REJOIN_WAIT_S) for id_ in expected}
        self._changed: dict[Job, None] = {}  # by workers that came or went; a takeover refreshes once
        self._maybe_split = False
        self._ticked_at = now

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
        for job in self.jobs.values():
            if self.workers and not job.slots_held:
                job.starved_s += now - self._ticked_at
        self._ticked_at = now

    def _worker_joined(self, event: WorkerJoined, now: float) -> None:
        if event.worker in self.workers:
            self._forget(self.workers[event.worker], now)
        worker = Worker(event.worker, event.address, event.slots, now)
        self._slots.add(worker)
        self._expected.pop(worker.id, None)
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
        interrupted = list(worker.running.values())
        self._forget(worker, now)
        for job, running in interrupted:
            if not event.left_cleanly and job.plan.job in self.jobs:
                self._count_try(job, Failure(running.attempt, "crash", "its worker was lost"), worker, now)

    def _forget(self, worker: Worker, now: float) -> None:
        for _, running in list(worker.running.values()):
            self._slots.vacate(running, "lost", now)
        self._slots.remove(worker)
        for job in self.jobs.values():
            if job.workers.pop(worker.id, None) is not None:
                self._changed[job] = None
                for round_ in job.rounds.values():
                    round_.lose_worker(worker.id)

    def _reported(self, event: Reported, now: float) -> None:
        worker, report = self.workers.get(event.worker), event.report
        if worker is None or report.attempt.id not in worker.running:
            return  # dropped since, and the worker has been told
        job, running = worker.running[report.attempt.id]
        match report:
            case Progress():
                running.done_bytes = running.view.input_bytes = report.done_bytes
            case Result():
                running.view.input_bytes = report.input_bytes
                # It may have begun under another master.
                running.view.started_at = min(running.view.started_at, now - report.seconds)
                self._slots.vacate(running, "finished", now)
                if self._accept(job, report, worker, now):
                    self._refresh(job, now)
            case Failure():
                running.view.reason = report.reason.partition("\n")[0][:200]
                self._slots.vacate(running, "failed", now)
                self._task_failed(job, report, worker, now)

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
        if failure.kind == "fatal":
            self._end(job, "failed", now, error=failure.reason)
        elif self._count_try(job, failure, worker, now):
            step = job.steps.get(failure.attempt.stage)
            if self._lose_blocks(job, failure):
                self._changed[job] = None
            elif step and job not in self._changed:
                job.enqueue(step, failure.attempt.task, self.workers)

    def _count_try(self, job: Job, failure: Failure, worker: Worker, now: float) -> bool:
        """True if the task may be tried again."""
        stage, task = failure.attempt.stage, failure.attempt.task
        kind = CLIENT if CLIENT in failure.lost else failure.kind
        # The client may be serving the job beyond a split, and a failure here would end it there too.
        if not (kind == CLIENT and self._maybe_split):
            job.tries[stage, task, kind] += 1
        job.failed_on[stage, task] = worker.id
        tries = job.tries[stage, task, kind]
        self._log(job, f"{stage} task {task} failed on {worker.id}: {failure.reason}")
        if tries < MAX_TRIES[kind]:
            return True
        tasks = job.steps[stage].stage.tasks if stage in job.steps else ()
        place = f"at {tasks[task].label}" if task < len(tasks) and tasks[task].label else f"task {task}"
        error = f"Job failed in {stage}, {place}, after {tries} tries: {failure.reason} (worker {worker.id})."
        self._end(job, "failed", now, error=error)
        return False

    def _lose_blocks(self, job: Job, failure: Failure) -> bool:
        found = False
        for round_ in job.rounds.values():
            for attempt in failure.lost:
                if lost := round_.lose(attempt):
                    task, holder = lost
                    # Its disk or its link may be bad, so the blocks are better made elsewhere.
                    job.failed_on[round_.results[task].attempt.stage, task] = holder
                    self._effects.append(Tell(holder, Drop(job.plan.job, attempt)))
                    found = True
        return found

    def _refresh(self, job: Job, now: float) -> None:
        if job.plan.job not in self.jobs:
            return
        try:
            job.refresh(self.workers)
        except BadPlan as error:
            self._end(job, "failed", now, error=f"Job failed: its plan cannot run, as {error}.")
            return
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
