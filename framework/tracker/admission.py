"""Whether a task with a `Demand` may start: its step's concurrency, and the room on a worker.

Nothing is counted here. All is derived from the running attempts, which a new master learns from the workers.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Protocol

from framework.plan import CPU, ROUNDING, Demand
from framework.tracker.job import TrackedJob
from framework.tracker.tasksets import Running


class Capacity(Protocol):
    """What admission needs to know of a worker."""

    slots: int
    resources: dict[str, int]
    running: dict[str, tuple[TrackedJob, Running]]
    is_scheduler: bool  # An outside scheduler finds the resources itself, so it always has room.


def is_at_limit(job: TrackedJob, demand: Demand | None) -> bool:
    """Return whether the demand's step has as many attempts running as its concurrency allows."""
    if demand is None or demand.concurrency is None or job.slots_held < demand.concurrency:
        return False
    others = (job.demand_of(running.attempt.stage) for running in job.running.values())
    of_its_step = [other for other in others if other and other.step == demand.step]
    return len(of_its_step) >= demand.concurrency


def can_serve(worker: Capacity, demand: Demand | None) -> bool:
    """Return whether the worker could run such a task once it is idle."""
    return demand is None or worker.is_scheduler or demand.fits(worker.slots, worker.resources)


def shortages(worker: Capacity, demand: Demand | None) -> set[str]:
    """Return the resources of which the worker has too little free for such a task."""
    if worker.is_scheduler:
        return set()
    free = defaultdict[str, float](float, worker.resources | {CPU: worker.slots})
    for job, running in worker.running.values():
        for name, amount in _taken(job.demand_of(running.attempt.stage)).items():
            free[name] -= amount
    return {name for name, amount in _taken(demand).items() if amount > free[name] + ROUNDING}


def unserved(job: TrackedJob, workers: Iterable[Capacity]) -> tuple[str, ...]:
    """Return a line for each demand of the job's unfinished stages that no worker can meet."""
    present = list(workers)
    return tuple(
        _waiting_for(demand)
        for demand in job.overview.demands
        if not any(can_serve(worker, demand) for worker in present)
    )


def _waiting_for(demand: Demand) -> str:
    flags = (
        f"--slots {n}" if name == CPU else f"--resource {name}={n}"
        for name, n in demand.whole_needs().items()
    )
    return (
        f"Waiting for a worker that has {demand.describe()}. "
        f"Start one with `mapreduce worker {' '.join(flags)}`."
    )


def _taken(demand: Demand | None) -> Mapping[str, float]:
    """Return how much of each resource such a task holds while it runs."""
    return {CPU: 1} | (demand.needs if demand else {})
