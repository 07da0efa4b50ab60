"""Chooses which task gets the next free slot, by fairness between jobs and by where its input is.

A worker steals a task if it takes one whose input is on another. This module also starts second attempts at
slow tasks, and deals out spares: attempts that a worker starts only if it loses its master.
"""

from collections.abc import Collection, Iterable
from functools import partial

from framework.plan import CPU, GPU, Demand
from framework.tracker.admission import can_serve, is_at_limit, shortages
from framework.tracker.events import Log, TrackerEffect
from framework.tracker.faults import id_of
from framework.tracker.job import TrackedJob
from framework.tracker.slots import Slots, Worker, setup_of
from framework.tracker.stage import TrackedStage

LOCALITY_WAIT_S = 1.0  # how long a worker stays idle before it steals
# A job that has gone so long with no slot may overfill a worker, if it has used less than SMALL_JOB_SLOT_S.
BORROW_AFTER_S = 2.0
SMALL_JOB_SLOT_S = 10.0
GPU_TURN_S = 30.0  # Jobs that took turns task by task would load their models for each.


class Placement:
    """Chooses tasks for the slots that are free, and has `Slots` start them."""

    def __init__(self, slots: Slots, effects: list[TrackerEffect]) -> None:
        self._slots, self._effects = slots, effects
        self._workers, self._idle = slots.workers, slots.idle
        self._any_needs = False  # Unless a job asks for resources, each task takes one slot and nothing else.

    def fill(self, jobs: Collection[TrackedJob], now: float) -> None:
        """Give each free slot to the job that holds fewest, or in a tie to the one with least slot time."""
        self._any_needs = any(job.has_needs for job in jobs)
        while self._idle and self._start_one(jobs, now):
            pass
        for job in jobs:
            if job.starved_s > BORROW_AFTER_S and not job.slots_held and job.slot_seconds < SMALL_JOB_SLOT_S:
                self._borrow_slot(job, now)

    def _start_one(self, jobs: Collection[TrackedJob], now: float) -> bool:
        """Start a task of the first job, in turn, that an idle worker can serve. Return False if none can."""
        waiting = sorted(filter(_startable, jobs), key=_turn)
        reserved = self._reservations(waiting, now) if self._any_needs else {}
        for job in waiting:
            for steal in (False, True):  # A task is stolen only if no free worker has one of its own.
                for worker in self._warm_first(job):
                    # The worker is reserved for another job.
                    if reserved.get(worker.id, job) is not job:
                        continue
                    if steal and now - worker.idle_since <= LOCALITY_WAIT_S:
                        continue
                    if self._start_next(job, worker, now, steal=steal):
                        return True
        return False

    def _borrow_slot(self, job: TrackedJob, now: float) -> None:
        """Start a small job's task on a full worker, since no task is ever stopped to make room."""
        for worker in self._workers.values():
            if len(worker.running) == worker.slots and worker.is_usable(job, now):
                self._start_next(job, worker, now, steal=True, borrow=True)
                return

    def _warm_first(self, job: TrackedJob) -> Iterable[Worker]:
        """Return the idle workers, those first that have a process set up for the job's tasks."""
        if not job.warm:
            return self._idle.values()
        setups = {tracked.stage.demand.setup for tracked in job.runnable if tracked.stage.demand}
        warm = {worker for worker in self._idle for setup in setups if (worker, setup) in job.warm}
        return sorted(self._idle.values(), key=lambda worker: worker.id not in warm)

    def _reservations(self, waiting: list[TrackedJob], now: float) -> dict[str, TrackedJob]:
        """Return the workers that are reserved, each for a job that has no slot and needs several at once.

        Otherwise smaller tasks would take each slot as it fell free.
        """
        reserved: dict[str, TrackedJob] = {}
        for job in waiting:
            if job.slots_held or not job.has_needs:
                continue
            demand = _startable(job)[0].stage.demand
            if demand is None or demand.slots <= 1:
                continue
            for worker in self._workers.values():
                if worker.id in reserved or not (can_serve(worker, demand) and worker.is_usable(job, now)):
                    continue
                # It lacks only slots, so holding back those that fall free is enough.
                if shortages(worker, demand) == {CPU}:
                    reserved[worker.id] = job
                    break
        return reserved

    def _has_room(self, worker: Worker, demand: Demand | None, *, borrow: bool = False) -> bool:
        """Return whether the worker has what such a task needs. With `borrow`, it may lack one slot."""
        if not self._any_needs:
            return True
        lent = {CPU} if borrow and (demand is None or demand.slots == 1) else set()
        return can_serve(worker, demand) and shortages(worker, demand) <= lent

    def _start_next(
        self, job: TrackedJob, worker: Worker, now: float, *, steal: bool, borrow: bool = False
    ) -> bool:
        """Start one of the job's tasks on this worker, and return False if none may go there.

        With `steal`, it may be one that prefers another worker.
        """
        if job.faults.is_benched(worker.id, now):
            return False
        stages = _startable(job)
        if job.warm:  # The stages for which this worker has a process set up go first.
            stages.sort(key=lambda each: (worker.id, setup_of(each.stage.demand)) not in job.warm)
        for tracked in stages:
            demand = tracked.stage.demand
            if tracked.queue is None or not self._has_room(worker, demand, borrow=borrow):
                continue
            # Some tasks are stolen at once: the worker that holds the input may never have the resources, or
            # would have to load a model that a process here has loaded already.
            is_warm = (worker.id, setup_of(demand)) in job.warm
            steals_at_once = bool(demand and (demand.needs or (demand.concurrency and is_warm)))
            suits = partial(self._suits, job, tracked.stage.name, worker, now)
            task = tracked.queue.take(worker.id, suits, steal=steal or steals_at_once)
            if task is not None:
                self._slots.start(job, tracked, task, worker, now)
                return True
        return False

    def _suits(self, job: TrackedJob, stage: str, worker: Worker, now: float, task: int) -> bool:
        """Return whether a task that has failed before may be tried on this worker.

        A suspect task is one that has lost so many workers that it may be what takes them down.
        """
        is_suspect = job.faults.is_suspect((stage, task))

        def usable() -> list[str]:
            workers = [
                id_
                for id_ in self._slots.usable(job, now)
                if can_serve(self._workers[id_], job.demand_of(stage))
            ]
            if not is_suspect:
                return workers
            untried = job.faults.untried((stage, task), workers)
            # A suspect task gets the newest workers, which are least likely to die by themselves.
            newest_count = 1 + len(untried) // 8
            return untried[-newest_count:] or workers

        if is_suspect:
            # Two tasks that may be taking machines down are kept apart, or both would be given up.
            beside = (other.faults.is_suspect(id_of(each.attempt)) for other, each in worker.running.values())
            if any(beside) or worker.id not in usable():
                return False
        return job.faults.suits((stage, task), worker.id, usable)

    def speculate(self, jobs: Collection[TrackedJob], now: float) -> None:
        """Start second attempts at slow tasks, in stages that have no task left in their queues."""
        if not self._idle or len(self._workers) < 2:
            return
        for job in jobs:
            for tracked in job.runnable:
                if not tracked.queue:
                    self._speculate_in(job, tracked, now)

    def _speculate_in(self, job: TrackedJob, tracked: TrackedStage, now: float) -> None:
        """Start a second attempt at each of a stage's stragglers for which there is room."""
        demand = tracked.stage.demand
        for slow in tracked.task_set.stragglers(tracked.stage, now):
            if is_at_limit(job, demand):
                return
            others = (worker for worker in self._idle.values() if worker.id != slow.worker)
            well = (worker for worker in others if worker.id not in job.faults.benched)
            other = next((worker for worker in well if self._has_room(worker, demand)), None)
            if other:
                task = slow.attempt.task
                name = f"job {job.plan.job}: {tracked.stage.name} task {task}"
                self._effects.append(Log(f"{name} is slow on {slow.worker}; trying {other.id} too"))
                second = self._slots.start(job, tracked, task, other, now)
                second.view.speculative = True

    def deal_spares(self, jobs: Collection[TrackedJob]) -> None:
        """Give each slot a task to start if the master is lost. It stays in its queue, at the far end."""
        staying = (worker for worker in self._workers.values() if not worker.draining)
        short = [worker for worker in staying if len(worker.spares) < worker.slots]
        if not short:
            return
        for job in jobs:
            for tracked in job.runnable:
                demand = tracked.stage.demand
                if demand and (demand.concurrency or demand.needs):
                    continue  # Only a master can tell whether such a task may start.
                self._deal(job, tracked, [worker for worker in short if worker.id not in job.faults.benched])

    def _deal(self, job: TrackedJob, tracked: TrackedStage, workers: list[Worker]) -> None:
        """Give the workers spares from one stage, until each has one for every slot."""
        assert tracked.queue is not None
        # A worker comes once for each spare that it lacks.
        takers = (worker for worker in workers for _ in range(worker.slots - len(worker.spares)))
        dealt = {task for version, task in job.spares if version == tracked.version}
        for worker, task in list(zip(takers, tracked.queue.last(but=dealt), strict=False)):
            self._slots.deal_spare(job, tracked, task, worker)


def _startable(job: TrackedJob) -> list[TrackedStage]:
    """Return the job's stages that have a task waiting, and may run one more."""
    return [each for each in job.runnable if each.queue and not is_at_limit(job, each.stage.demand)]


def _turn(job: TrackedJob) -> tuple[int, float]:
    """Return the key by which jobs line up for a slot. The lowest comes first."""
    demands = (tracked.stage.demand for tracked in job.runnable)
    on_gpu = job.has_needs and any(demand and GPU in demand.needs for demand in demands)
    if on_gpu:  # Its time counts only in whole turns of GPU_TURN_S, so that it keeps the GPU for a while.
        return job.slots_held, job.slot_seconds - job.slot_seconds % GPU_TURN_S
    return job.slots_held, job.slot_seconds
