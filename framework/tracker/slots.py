"""The workers' slots: who gets the next one, and what runs in each."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from framework.orders import Drop, Prepare, Run
from framework.plan import CPU, GPU, Assignment, Attempt, Demand, Location
from framework.tracker.admission import can_serve, is_at_limit, shortages
from framework.tracker.events import Log, Placed, Tell, TrackerEffect
from framework.tracker.faults import id_of
from framework.tracker.job import TrackedJob
from framework.tracker.stage import TrackedStage
from framework.tracker.tasksets import Running
from framework.views import AttemptState, AttemptView

LOCALITY_WAIT_S = 1.0
BORROW_AFTER_S = 2.0
SMALL_JOB_SLOT_S = 10.0
GPU_TURN_S = 30.0  # Jobs that took turns task by task would load their models for each.


@dataclass(eq=False, slots=True)
class Worker:
    id: str
    address: str
    slots: int
    joined_at: float
    idle_since: float = 0.0
    running: dict[str, tuple[TrackedJob, Running]] = field(default_factory=dict)
    spares: set[str] = field(default_factory=set)
    fault: str = ""  # why it was last benched, until it is well
    draining: bool = False
    adopting: dict[str, str] = field(default_factory=dict)  # the id of each copy, and of its original
    handed_over_at: float = float("-inf")
    is_scheduler: bool = False
    resources: dict[str, int] = field(default_factory=dict)


class Slots:
    def __init__(self, attempt_prefix: str, effects: list[TrackerEffect]) -> None:
        self.workers: dict[str, Worker] = {}
        self._idle: dict[str, Worker] = {}  # those with a free slot, longest unused first
        self._attempt_prefix = attempt_prefix
        self._attempts = 0
        self._any_needs = False  # Until a job has some, every task takes one slot and nothing else.
        self._effects = effects

    @property
    def total(self) -> int:
        return sum(worker.slots for worker in self.workers.values())

    def add(self, worker: Worker) -> None:
        self.workers[worker.id] = worker
        self._offer(worker, worker.joined_at)

    def drain(self, worker: Worker) -> None:
        worker.draining = True
        self._idle.pop(worker.id, None)

    def usable(self, job: TrackedJob, now: float) -> list[str]:
        return [worker.id for worker in self.workers.values() if _is_usable(worker, job, now)]

    def remove(self, worker: Worker) -> None:
        del self.workers[worker.id]
        self._idle.pop(worker.id, None)

    def fill(self, jobs: Collection[TrackedJob], now: float) -> None:
        """Give each free slot to the job that holds fewest, and among those to the one that has had least."""
        self._any_needs = any(job.has_needs for job in jobs)
        while self._idle:
            waiting = sorted(filter(_startable, jobs), key=_turn)
            kept = self._kept_for(waiting, now) if self._any_needs else {}
            if not any(
                self._start_next(job, worker, now, steal=steal)
                for job in waiting
                for steal in (False, True)  # Steal only if no free worker has a local task.
                for worker in self._warm_first(job)
                if kept.get(worker.id, job) is job
                if not steal or now - worker.idle_since > LOCALITY_WAIT_S
            ):
                break
        for job in jobs:
            if job.starved_s > BORROW_AFTER_S and not job.slots_held and job.slot_seconds < SMALL_JOB_SLOT_S:
                # Tasks are never pre-empted, so a small job behind long ones borrows a slot beyond the limit.
                full = (worker for worker in self.workers.values() if len(worker.running) == worker.slots)
                if lender := next((worker for worker in full if _is_usable(worker, job, now)), None):
                    self._start_next(job, lender, now, steal=True, borrow=True)

    def _warm_first(self, job: TrackedJob) -> Iterable[Worker]:
        if not job.warm:
            return self._idle.values()
        setups = {tracked.stage.demand.setup for tracked in job.runnable if tracked.stage.demand}
        warm = {worker for worker, setup in job.warm if setup in setups}
        return sorted(self._idle.values(), key=lambda worker: worker.id not in warm)

    def _kept_for(self, waiting: list[TrackedJob], now: float) -> dict[str, TrackedJob]:
        """A worker saves slots for a job that has none, or smaller tasks would take each in turn."""
        kept: dict[str, TrackedJob] = {}
        for job in (job for job in waiting if job.has_needs and not job.slots_held):
            demand = _startable(job)[0].stage.demand
            able = (w for w in self.workers.values() if can_serve(w, demand) and _is_usable(w, job, now))
            short = (w for w in able if w.id not in kept and shortages(w, demand) == {CPU})
            if demand and demand.slots > 1 and (worker := next(short, None)):
                kept[worker.id] = job
        return kept

    def _has_room(self, worker: Worker, demand: Demand | None, *, borrow: bool = False) -> bool:
        if not self._any_needs:
            return True
        lent = {CPU} if borrow and (demand is None or demand.slots == 1) else set()
        return can_serve(worker, demand) and shortages(worker, demand) <= lent

    def speculate(self, jobs: Collection[TrackedJob], now: float) -> None:
        if not self._idle or len(self.workers) < 2:
            return
        for job in jobs:
            for tracked in job.runnable:
                for slow in [] if tracked.queue else tracked.task_set.stragglers(tracked.stage, now):
                    if is_at_limit(job, demand := tracked.stage.demand):
                        break
                    others = (
                        w for w in self._idle.values() if w.id != slow.worker and self._has_room(w, demand)
                    )
                    if other := next((w for w in others if w.id not in job.faults.benched), None):
                        task = slow.attempt.task
                        name = f"job {job.plan.job}: {tracked.stage.name} task {task}"
                        self._effects.append(Log(f"{name} is slow on {slow.worker}; trying {other.id} too"))
                        self._start(job, tracked, task, other, now).view.speculative = True

    def deal_spares(self, jobs: Collection[TrackedJob]) -> None:
        """Give each slot a task to start if the master is lost. It stays in its queue, at the far end."""
        if short := [w for w in self.workers.values() if len(w.spares) < w.slots and not w.draining]:
            for job in jobs:
                for tracked in job.runnable:
                    if (demand := tracked.stage.demand) and (demand.concurrency or demand.needs):
                        continue  # Only a master can tell whether such a task may start.
                    self._deal(
                        job, tracked, [worker for worker in short if worker.id not in job.faults.benched]
                    )

    def _deal(self, job: TrackedJob, tracked: TrackedStage, workers: list[Worker]) -> None:
        assert tracked.queue is not None
        hands = (worker for worker in workers for _ in range(worker.slots - len(worker.spares)))
        dealt = {task for version, task in job.spares if version == tracked.version}
        for worker, task in list(zip(hands, tracked.queue.last(dealt), strict=False)):
            attempt = self._order(job, tracked, task, worker, spare=True)
            job.spares[attempt.version, task] = worker.id, attempt
            worker.spares.add(attempt.id)

    def recall_spares(self, job: TrackedJob, keep: Callable[[str, Attempt], bool] = lambda *_: False) -> None:
        for key in [key for key, (worker, attempt) in job.spares.items() if not keep(worker, attempt)]:
            self._recall(job, key)

    def _recall(self, job: TrackedJob, key: tuple[int, int]) -> None:
        if key in job.spares:
            worker, attempt = job.spares.pop(key)
            self.workers[worker].spares.remove(attempt.id)
            self._effects.append(Tell(worker, Drop(attempt.job, attempt.id)))

    def _start_next(
        self, job: TrackedJob, worker: Worker, now: float, *, steal: bool, borrow: bool = False
    ) -> bool:
        if job.faults.is_benched(worker.id, now):
            return False
        stages = _startable(job)
        if job.warm:
            stages.sort(key=lambda each: (worker.id, _setup_of(each.stage.demand)) not in job.warm)
        for tracked in stages:
            if not self._has_room(worker, demand := tracked.stage.demand, borrow=borrow):
                continue
            # A worker that holds the input may never be able to run the task, or would load its model again.
            is_warm = (worker.id, _setup_of(demand)) in job.warm
            steals = steal or bool(demand and (demand.needs or (demand.concurrency and is_warm)))
            suits = partial(self._suits, job, tracked.stage.name, worker, now)
            if tracked.queue and (task := tracked.queue.take(worker.id, suits, steal=steals)) is not None:
                self._start(job, tracked, task, worker, now)
                return True
        return False

    def _suits(self, job: TrackedJob, stage: str, worker: Worker, now: float, task: int) -> bool:
        def usable() -> list[str]:
            """A suspect task gets the newest workers, which are least likely to die by themselves."""
            workers = [
                id_ for id_ in self.usable(job, now) if can_serve(self.workers[id_], job.demand_of(stage))
            ]
            if not is_suspect:
                return workers
            untried = job.faults.untried((stage, task), workers)
            return untried[-1 - len(untried) // 8 :] or workers

        if is_suspect := job.faults.is_suspect((stage, task)):
            # Two tasks that may be taking machines down are kept apart, or both would be given up.
            beside = (other.faults.is_suspect(id_of(each.attempt)) for other, each in worker.running.values())
            if any(beside) or worker.id not in usable():
                return False
        return job.faults.suits((stage, task), worker.id, usable)

    def _start(
        self, job: TrackedJob, tracked: TrackedStage, task: int, worker: Worker, now: float
    ) -> Running:
        assert tracked.version is not None
        self._recall(job, (tracked.version, task))
        if setup := _setup_of(tracked.stage.demand):
            job.warm -= Counter([(worker.id, setup)])
        running = self.occupy(job, self._order(job, tracked, task, worker), worker, now)
        running.view.input_bytes = tracked.stage.tasks[task].size_bytes
        return running

    def new_attempt_id(self) -> str:
        self._attempts += 1
        return f"{self._attempt_prefix}-{self._attempts}"

    def has_issued(self, attempt: Attempt) -> bool:
        return attempt.id.startswith(f"{self._attempt_prefix}-")

    def prepare(self, job: TrackedJob, worker: Worker) -> None:
        if worker.id not in job.workers:
            job.workers[worker.id] = {}
            self._effects.append(Tell(worker.id, Prepare(job.plan.job, job.plan.shared, job.plan.preload)))

    def _order(
        self, job: TrackedJob, tracked: TrackedStage, task: int, worker: Worker, *, spare: bool = False
    ) -> Attempt:
        plan, stage = job.plan, tracked.stage
        assert tracked.version is not None
        attempt = Attempt(self.new_attempt_id(), plan.job, plan.generation, stage.name, tracked.version, task)
        self.prepare(job, worker)
        sources: dict[str, tuple[Location, ...]] = {}
        located = []
        for read in stage.reads:
            if read.aligned:
                sources[read.stage] = (job.stages[read.stage].holder_for(task, tracked)[1],)
                continue
            located.append(read.stage)
            present = job.stages[read.stage].task_set.locate(plan.job, read.stage)
            if job.workers[worker.id].get(read.stage) is not present:
                job.workers[worker.id][read.stage] = present
                self._effects.append(Tell(worker.id, present))
        args, key = stage.tasks[task].args, stage.tasks[task].key
        assignment = Assignment(
            attempt, stage.body, args, sources, job.earlier(tracked), stage.timeout_s, stage.demand, key
        )
        self._effects.append(Tell(worker.id, Run(assignment, tuple(located), spare)))
        return attempt

    def occupy(self, job: TrackedJob, attempt: Attempt, worker: Worker, now: float) -> Running:
        view = AttemptView(attempt.id, attempt.stage, attempt.task, "", now, generation=attempt.generation)
        running = Running(attempt, worker.id, view)
        job.task_sets[attempt.version].running.setdefault(attempt.task, []).append(running)
        if not worker.is_scheduler:
            view.worker = worker.id
            job.timeline.append(view)
        job.slots_held += 1
        worker.running[attempt.id] = job, running
        self._idle.pop(worker.id, None)
        self._offer(worker, now)
        return running

    def place(self, placed: Placed, now: float) -> None:
        job, running = self.workers[placed.scheduler].running[placed.attempt]
        if (earlier := running.view).id != placed.run:
            running.view = replace(earlier, id=placed.run, worker=placed.worker, started_at=placed.started_at)
            earlier.state, earlier.ended_at = "lost", now  # It is on the timeline only if it had been placed.
            job.timeline.append(running.view)

    def vacate(self, running: Running, state: AttemptState, now: float) -> None:
        attempt, worker = running.attempt, self.workers[running.worker]
        job, _ = worker.running.pop(attempt.id)
        tries = job.task_sets[attempt.version].running
        tries[attempt.task].remove(running)
        if not tries[attempt.task]:
            del tries[attempt.task]
        running.view.state, running.view.ended_at = state, now
        job.slots_held -= 1
        if state == "finished" and (setup := _setup_of(job.demand_of(attempt.stage))):
            job.warm[worker.id, setup] += 1
        job.slot_seconds += now - running.view.started_at
        self._offer(worker, now)

    def drop(self, running: Running, now: float) -> None:
        self.vacate(running, "dropped", now)
        self._effects.append(Tell(running.worker, Drop(running.attempt.job, running.attempt.id)))

    def _offer(self, worker: Worker, now: float) -> None:
        if len(worker.running) < worker.slots and not worker.draining:
            worker.idle_since = now
            self._idle[worker.id] = worker


def _startable(job: TrackedJob) -> list[TrackedStage]:
    return [each for each in job.runnable if each.queue and not is_at_limit(job, each.stage.demand)]


def _turn(job: TrackedJob) -> tuple[int, float]:
    demands = (tracked.stage.demand for tracked in job.runnable)
    on_gpu = job.has_needs and any(demand and GPU in demand.needs for demand in demands)
    return job.slots_held, job.slot_seconds - (job.slot_seconds % GPU_TURN_S if on_gpu else 0)


def _setup_of(demand: Demand | None) -> str:
    return demand.setup if demand else ""


def _is_usable(worker: Worker, job: TrackedJob, now: float) -> bool:
    return not (worker.draining or job.faults.is_benched(worker.id, now))
