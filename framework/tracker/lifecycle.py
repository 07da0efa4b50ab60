"""A job's way from its submission, through results and checkpoints, to its end."""

from msgspec.structs import replace

from framework.plan import Continue, Evidence, Finish, Plan, TaskResult
from framework.protocol.orders import Allow, Drop, Holding, Release
from framework.tracker import events
from framework.tracker.events import Log, Tell, TrackerEffect
from framework.tracker.job import Ending, TrackedJob
from framework.tracker.slots import Slots, Worker
from framework.tracker.stage_graph import BadPlan
from framework.views import JobState


class Lifecycle:
    """Holds the running jobs, and makes each change to their state."""

    def __init__(self, slots: Slots, effects: list[TrackerEffect]) -> None:
        self.jobs: dict[str, TrackedJob] = {}
        self._slots, self._effects = slots, effects

    def submit(self, event: events.JobSubmitted, now: float) -> None:
        """Begin a new job, or move a known one on to a later checkpoint."""
        plan, job = event.plan, self.jobs.get(event.plan.job)
        if job is None:
            job = self.jobs[plan.job] = TrackedJob(plan)
            job.takeovers = event.takeovers
            self.log(job, f"{'resumed' if event.takeovers else 'submitted'} ({plan.name})")
            self.refresh(job, now)
        elif plan.generation > job.plan.generation:
            self._restart(job, plan, now)

    def accept(self, job: TrackedJob, result: TaskResult, worker: Worker, now: float) -> bool:
        """Count a result unless another got there first. Return whether later stages are affected."""
        attempt, task_set = result.attempt, job.task_sets[result.attempt.version]
        # The task has its blocks already, so these are kept as a second copy if they can be, or dropped.
        if attempt.task in task_set.holders:
            if worker.draining or not task_set.accept_copy(result, worker.id, worker.address):
                self._effects.append(Tell(worker.id, Drop(attempt.job, attempt.id)))
            return False
        for rival in list(task_set.running.get(attempt.task, ())):
            self._slots.drop(rival, now)
        differs = task_set.accept(result, worker.id, worker.address)
        job.forget_overview()
        if isinstance(result.continuation, Finish):
            # A commit cannot be undone, so it counts even if the blocks that it read are gone.
            self.end(job, "succeeded", now, finish=result.continuation)
            return False
        tracked = job.stages.get(attempt.stage)
        # The result is filed, but it is not for the present version of any stage.
        if tracked is None or tracked.task_set is not task_set:
            return False
        if tracked.queue:
            tracked.queue.remove(attempt.task)
        return differs or tracked.readable

    def refresh(self, job: TrackedJob, now: float, reported: str | None = None) -> None:
        """Bring a job's stages and attempts in line with its results, and end it if all is done.

        `reported` names a stage if a result of that stage is all that is new.
        """
        if job.plan.job not in self.jobs:  # It has ended meanwhile.
            return
        try:
            job.refresh(self._slots.workers, reported)
        except BadPlan as error:
            self.end(job, "failed", now, error=f"Job failed: its plan cannot run, as {error}.")
            return
        self._slots.recall_spares(job, keep=lambda _, attempt: job.awaits(attempt))
        for running in list(job.running.values()):
            attempt, tracked = running.attempt, job.stages.get(running.attempt.stage)
            outdated = tracked is not None and tracked.version not in (None, attempt.version)
            if outdated or attempt.task in job.task_sets[attempt.version].holders:
                self._slots.drop(running, now)
        if not all(tracked.complete for tracked in reversed(job.stages.values())):
            return
        self._conclude(job, now)

    def _conclude(self, job: TrackedJob, now: float) -> None:
        """End a job whose stages are all complete, or go on from the checkpoint that the last has made."""
        last = next(reversed(job.stages.values()), None)
        continuation = last.task_set.results[0].continuation if last and last.tasks else None
        if isinstance(continuation, Continue) and continuation.checkpoint:
            generation = job.plan.generation + 1  # A plan's generation counts the checkpoints behind it.
            carried = job.overview.metrics
            plan = replace(job.plan, stages=continuation.stages, generation=generation, carried=carried)
            releases = tuple(Tell(worker, Release(plan.job, generation)) for worker in job.workers)
            self._effects.append(events.Checkpointed(plan, releases))
            self._restart(job, plan, now)
        else:
            self.end(job, "succeeded", now)

    def _restart(self, job: TrackedJob, plan: Plan, now: float) -> None:
        """Stop what runs, and start again from a checkpoint's plan."""
        self._stop_attempts(job, now)
        job.restart(plan)
        self.log(job, f"at checkpoint {plan.generation}")
        self.refresh(job, now)

    def wind_down(
        self, job: TrackedJob, state: JobState, now: float, error: str = "", evidence: Evidence | None = None
    ) -> None:
        """End a job that has not succeeded, once the attempts that have asked for time have had it."""
        if job.ending:
            return
        self._slots.recall_spares(job)
        most_s = 0.0
        for running in list(job.running.values()):
            attempt, demand = running.attempt, job.demand_of(running.attempt.stage)
            if demand and demand.wind_down_s and running.holding != Holding():
                most_s = max(most_s, demand.wind_down_s)
                self._effects.append(Tell(running.worker, Allow(attempt.job, attempt.id, 0, must_stop=True)))
            else:
                self._slots.drop(running, now)
        job.ending = Ending(state, error, evidence, deadline=now + most_s)
        if not job.running:
            self.end(job, state, now, error=error, evidence=evidence)

    def end_wound_down(self, now: float) -> None:
        """End each job that is winding down, if its attempts have ended or their time is up."""
        for job in list(self.jobs.values()):
            if (ending := job.ending) and (not job.running or now > ending.deadline):
                self.end(job, ending.state, now, error=ending.error, evidence=ending.evidence)

    def end(
        self,
        job: TrackedJob,
        state: JobState,
        now: float,
        error: str = "",
        finish: Finish | None = None,
        evidence: Evidence | None = None,
    ) -> None:
        """Stop a job's attempts, forget it, and announce its last view."""
        self._stop_attempts(job, now)
        del self.jobs[job.plan.job]
        job.review(self._slots.total, now)
        view = job.view(state, attempts=True)
        view = replace(view, ended_at=now, error=error, evidence=evidence)
        if finish:
            view = replace(view, outcome=finish.outcome, metrics=finish.metrics)
        line = f"{state} after {now - view.submitted_at:.1f} s. {error}".partition("\n")[0].strip()
        self.log(job, line, warn=bool(error))
        release = Release(view.id, succeeded=state == "succeeded")
        self._effects.append(events.JobEnded(view, tuple(Tell(worker, release) for worker in job.workers)))

    def _stop_attempts(self, job: TrackedJob, now: float) -> None:
        self._slots.recall_spares(job)
        for running in list(job.running.values()):
            self._slots.drop(running, now)

    def log(self, job: TrackedJob, line: str, *, warn: bool = False) -> None:
        """Log a line under the job's id."""
        self._effects.append(Log(f"job {job.plan.job}: {line}", "WARNING" if warn else "INFO"))
