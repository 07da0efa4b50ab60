"""The workers' slots: what runs in each, and the orders that start and stop it."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct, field
from msgspec.structs import replace

from framework.plan import CPU, Assignment, Attempt, Demand, Location
from framework.protocol.orders import Drop, Prepare, Run
from framework.tracker.events import Placed, Tell, TrackerEffect
from framework.tracker.job import TrackedJob
from framework.tracker.stage import TrackedStage
from framework.tracker.tasksets import Running
from framework.views import AttemptState, AttemptView

SCHEDULERS_CORES = 2  # An outside scheduler does not say how many its workers have.


class Worker(Struct, eq=False):
    """Holds what the tracker knows of one worker, or of an outside scheduler that stands in for many."""

    id: str
    address: str
    slots: int
    joined_at: float
    idle_since: float = 0.0
    running: dict[str, tuple[TrackedJob, Running]] = field(default_factory=dict)
    spares: set[str] = field(default_factory=set)  # ids of the attempts that it starts if it loses its master
    fault: str = ""  # why it was last benched (given none of a job's tasks for a time), until it is well
    draining: bool = False
    # The blocks that it is copying from other workers: the original's attempt id, by the copy's.
    adopting: dict[str, str] = field(default_factory=dict)
    handed_over_at: float = float("-inf")  # when readers were last turned from its blocks to their copies
    is_scheduler: bool = False
    resources: dict[str, int] = field(default_factory=dict)

    def is_usable(self, job: TrackedJob, now: float) -> bool:
        """Return whether it may be given the job's tasks and copies."""
        return not (self.draining or job.faults.is_benched(self.id, now))


class Slots:
    """Holds the workers, and records each attempt that starts or ends on one."""

    def __init__(self, attempt_prefix: str, effects: list[TrackerEffect]) -> None:
        self.workers: dict[str, Worker] = {}
        self.idle: dict[str, Worker] = {}  # the workers with a free slot, longest unused first
        self._attempt_prefix = attempt_prefix
        self._attempts = 0
        self._effects = effects

    @property
    def total(self) -> int:
        return sum(worker.slots for worker in self.workers.values())

    def add(self, worker: Worker) -> None:
        """Take in a worker that has joined."""
        self.workers[worker.id] = worker
        self._offer(worker, worker.joined_at)

    def drain(self, worker: Worker) -> None:
        """Stop offering a worker's slots."""
        worker.draining = True
        self.idle.pop(worker.id, None)

    def usable(self, job: TrackedJob, now: float) -> list[str]:
        """Return the ids of the workers that may be given the job's tasks, oldest first."""
        return [worker.id for worker in self.workers.values() if worker.is_usable(job, now)]

    def remove(self, worker: Worker) -> None:
        """Forget a worker whose slots have been vacated."""
        del self.workers[worker.id]
        self.idle.pop(worker.id, None)

    def deal_spare(self, job: TrackedJob, tracked: TrackedStage, task: int, worker: Worker) -> None:
        """Give a worker an attempt to hold, and to start only if it loses its master."""
        attempt = self._order(job, tracked, task, worker, spare=True)
        job.spares[attempt.version, task] = worker.id, attempt
        worker.spares.add(attempt.id)

    def recall_spares(self, job: TrackedJob, keep: Callable[[str, Attempt], bool] = lambda *_: False) -> None:
        """Take back the job's spares, but for those that `keep` accepts by worker and attempt."""
        for key in [key for key, (worker, attempt) in job.spares.items() if not keep(worker, attempt)]:
            self._recall(job, key)

    def _recall(self, job: TrackedJob, key: tuple[int, int]) -> None:
        """Take back the spare for a version and task, if there is one."""
        if key in job.spares:
            worker, attempt = job.spares.pop(key)
            self.workers[worker].spares.remove(attempt.id)
            self._effects.append(Tell(worker, Drop(attempt.job, attempt.id)))

    def start(self, job: TrackedJob, tracked: TrackedStage, task: int, worker: Worker, now: float) -> Running:
        """Start an attempt at a task on a worker."""
        assert tracked.version is not None
        self._recall(job, (tracked.version, task))
        if setup := setup_of(tracked.stage.demand):
            job.warm -= Counter([(worker.id, setup)])  # It takes an idle process that is set up, if any.
        running = self.occupy(job, self._order(job, tracked, task, worker), worker, now)
        running.view.input_bytes = tracked.tasks[task].size_bytes
        return running

    def new_attempt_id(self) -> str:
        """Return an id that no tracker has used."""
        self._attempts += 1
        return f"{self._attempt_prefix}-{self._attempts}"

    def has_issued(self, attempt: Attempt) -> bool:
        """Return whether this tracker made the attempt, and not an earlier one."""
        return attempt.id.startswith(f"{self._attempt_prefix}-")

    def prepare(self, job: TrackedJob, worker: Worker) -> None:
        """Send a worker what the job's tasks share, unless it has that."""
        if worker.id not in job.workers:
            job.workers[worker.id] = {}
            self._effects.append(Tell(worker.id, Prepare(job.plan.job, job.plan.shared, job.plan.preload)))

    def _order(
        self, job: TrackedJob, tracked: TrackedStage, task: int, worker: Worker, *, spare: bool = False
    ) -> Attempt:
        """Make a new attempt, and send it to a worker with the places of the blocks that it reads."""
        plan, stage = job.plan, tracked.stage
        assert tracked.version is not None
        attempt = Attempt(
            self.new_attempt_id(), plan.job, plan.generation, stage.name, tracked.version, task, stage.kind
        )
        self.prepare(job, worker)
        sources: dict[str, tuple[Location, ...]] = {}
        located = []
        ways = None
        for read in stage.reads:
            if read.aligned:
                sources[read.stage] = (job.stages[read.stage].holder_for(task, tracked).location,)
                ways = len(tracked.tasks) // len(job.stages[read.stage].tasks)
                continue
            located.append(read.stage)
            present = job.stages[read.stage].task_set.locate(plan.job, read.stage)
            # A worker is told where a stage's blocks are only once, and again when that changes.
            if job.workers[worker.id].get(read.stage) is not present:
                job.workers[worker.id][read.stage] = present
                self._effects.append(Tell(worker.id, present))
        assignment = Assignment(
            attempt,
            stage.body,
            stage.tasks[task].args,
            sources,
            job.graph.earlier(tracked),
            timeout_s=stage.timeout_s,
            demand=stage.demand,
            key=stage.tasks[task].key,
            tasks=len(tracked.tasks),
            ways=ways,
            has_crashed=job.faults.has_crashed((stage.name, task)),
            cores=_cores_for(stage.demand, worker),
        )
        self._effects.append(Tell(worker.id, Run(assignment, tuple(located), spare)))
        return attempt

    def occupy(self, job: TrackedJob, attempt: Attempt, worker: Worker, now: float) -> Running:
        """Record that an attempt runs on a worker."""
        view = AttemptView.of(attempt, worker="", started_at=now)
        running = Running(attempt, worker.id, view)
        job.task_sets[attempt.version].running.setdefault(attempt.task, []).append(running)
        # An outside scheduler's attempt goes on the timeline only in `place`, once its worker is known.
        if not worker.is_scheduler:
            view.worker = worker.id
            job.timeline.append(view)
        job.running[attempt.id] = running
        job.forget_overview()
        worker.running[attempt.id] = job, running
        self.idle.pop(worker.id, None)
        self._offer(worker, now)
        return running

    def place(self, placed: Placed, now: float) -> None:
        """Put an attempt on the timeline, now that an outside scheduler has said where it runs."""
        job, running = self.workers[placed.scheduler].running[placed.attempt]
        earlier = running.view
        # A scheduler may run an attempt again by itself, and each run gets its own view.
        if earlier.id != placed.run:
            running.view = replace(earlier, id=placed.run, worker=placed.worker, started_at=placed.started_at)
            earlier.state, earlier.ended_at = "lost", now  # It is on the timeline only if it had been placed.
            job.timeline.append(running.view)
            job.forget_overview()

    def vacate(self, running: Running, state: AttemptState, now: float) -> None:
        """Record that an attempt has ended, and offer its slot."""
        attempt, worker = running.attempt, self.workers[running.worker]
        job, _ = worker.running.pop(attempt.id)
        tries = job.task_sets[attempt.version].running
        tries[attempt.task].remove(running)
        if not tries[attempt.task]:
            del tries[attempt.task]
        running.view.state, running.view.ended_at = state, now
        del job.running[attempt.id]
        job.forget_overview()
        if state == "finished" and (setup := setup_of(job.demand_of(attempt.stage))):
            job.warm[worker.id, setup] += 1
        job.slot_seconds += now - running.view.started_at
        self._offer(worker, now)

    def drop(self, running: Running, now: float) -> None:
        """Stop an attempt that is of no use any more."""
        self.vacate(running, "dropped", now)
        self._effects.append(Tell(running.worker, Drop(running.attempt.job, running.attempt.id)))

    def _offer(self, worker: Worker, now: float) -> None:
        """Count a worker as idle if it has a free slot."""
        if len(worker.running) < worker.slots and not worker.draining:
            worker.idle_since = now
            self.idle[worker.id] = worker


def _cores_for(demand: Demand | None, worker: Worker) -> int:
    """Return how many of a worker's slots there are for each such task that its resources allow."""
    if not demand or not (needs := demand.needs.keys() - {CPU}):
        return 1
    if worker.is_scheduler:
        return SCHEDULERS_CORES
    tasks = min(worker.resources.get(name, 0) / demand.needs[name] for name in needs)
    return max(1, int(worker.slots / max(1, min(tasks, demand.concurrency or tasks))))


def setup_of(demand: Demand | None) -> str:
    """Return the name of what such a task leaves ready in its process, or "" if it leaves nothing."""
    return demand.setup if demand else ""
