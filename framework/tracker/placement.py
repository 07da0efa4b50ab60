"""Which task gets the next free slot: fairness between jobs, locality, speculation and spares."""

from collections.abc import Collection, Iterable
from functools import partial

from framework.plan import CPU, GPU, Demand
from framework.tracker.admission import can_serve, is_at_limit, shortages
from framework.tracker.events import Log, TrackerEffect
from framework.tracker.faults import id_of
from framework.tracker.job import TrackedJob
from framework.tracker.slots import Slots, Worker, setup_of
from framework.tracker.stage import TrackedStage

LOCALITY_WAIT_S = 1.0
BORROW_AFTER_S = 2.0
SMALL_JOB_SLOT_S = 10.0
GPU_TURN_S = 30.0  # Jobs that took turns task by task would load their models for each.


class Placement:
    def __init__(self, slots: Slots, effects: list[TrackerEffect]) -> None:
        self._slots, self._effects = slots, effects
        self._workers, self._idle = slots.workers, slots.idle
        self._any_needs = False  # Until a job has some, every task takes one slot and nothing else.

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
                full = (worker for worker in self._workers.values() if len(worker.running) == worker.slots)
                if lender := next((worker for worker in full if worker.is_usable(job, now)), None):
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
            able = (w for w in self._workers.values() if can_serve(w, demand) and w.is_usable(job, now))
            short = (w for w in able if w.id not in kept and shortages(w, demand) == {CPU})
            if demand and demand.slots > 1 and (worker := next(short, None)):
                kept[worker.id] = job
        return kept

    def _has_room(self, worker: Worker, demand: Demand | None, *, borrow: bool = False) -> bool:
        if not self._any_needs:
            return True
        lent = {CPU} if borrow and (demand is None or demand.slots == 1) else set()
        return can_serve(worker, demand) and shortages(worker, demand) <= lent

    def _start_next(
        self, job: TrackedJob, worker: Worker, now: float, *, steal: bool, borrow: bool = False
    ) -> bool:
        if job.faults.is_benched(worker.id, now):
            return False
        stages = _startable(job)
        if job.warm:
            stages.sort(key=lambda each: (worker.id, setup_of(each.stage.demand)) not in job.warm)
        for tracked in stages:
            if not self._has_room(worker, demand := tracked.stage.demand, borrow=borrow):
                continue
            # A worker that holds the input may never be able to run the task, or would load its model again.
            is_warm = (worker.id, setup_of(demand)) in job.warm
            steals = steal or bool(demand and (demand.needs or (demand.concurrency and is_warm)))
            suits = partial(self._suits, job, tracked.stage.name, worker, now)
            if tracked.queue and (task := tracked.queue.take(worker.id, suits, steal=steals)) is not None:
                self._slots.start(job, tracked, task, worker, now)
                return True
        return False

    def _suits(self, job: TrackedJob, stage: str, worker: Worker, now: float, task: int) -> bool:
        def usable() -> list[str]:
            """A suspect task gets the newest workers, which are least likely to die by themselves."""
            workers = [
                id_
                for id_ in self._slots.usable(job, now)
                if can_serve(self._workers[id_], job.demand_of(stage))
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

    def speculate(self, jobs: Collection[TrackedJob], now: float) -> None:
        if not self._idle or len(self._workers) < 2:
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
                        self._slots.start(job, tracked, task, other, now).view.speculative = True

    def deal_spares(self, jobs: Collection[TrackedJob]) -> None:
        """Give each slot a task to start if the master is lost. It stays in its queue, at the far end."""
        if short := [w for w in self._workers.values() if len(w.spares) < w.slots and not w.draining]:
            for job in jobs:
                for tracked in job.runnable:
                    if (demand := tracked.stage.demand) and (demand.concurrency or demand.needs):
                        continue  # Only a master can tell whether such a task may start.
                    self._deal(job, tracked, [w for w in short if w.id not in job.faults.benched])

    def _deal(self, job: TrackedJob, tracked: TrackedStage, workers: list[Worker]) -> None:
        assert tracked.queue is not None
        hands = (worker for worker in workers for _ in range(worker.slots - len(worker.spares)))
        dealt = {task for version, task in job.spares if version == tracked.version}
        for worker, task in list(zip(hands, tracked.queue.last(dealt), strict=False)):
            self._slots.deal_spare(job, tracked, task, worker)


def _startable(job: TrackedJob) -> list[TrackedStage]:
    return [each for each in job.runnable if each.queue and not is_at_limit(job, each.stage.demand)]


def _turn(job: TrackedJob) -> tuple[int, float]:
    demands = (tracked.stage.demand for tracked in job.runnable)
    on_gpu = job.has_needs and any(demand and GPU in demand.needs for demand in demands)
    return job.slots_held, job.slot_seconds - (job.slot_seconds % GPU_TURN_S if on_gpu else 0)
