"""Compares a step's needs with what the workers have."""

from collections.abc import Iterable, Mapping

from framework.plan import CPU, ROUNDING, Demand
from framework.system.resources import SETTING
from mapreduce.errors import JobFailed


def require(demand: Demand, workers: Mapping[str, tuple[int, Mapping[str, int]]]) -> None:
    """Raise JobFailed unless some worker can meet the demand. It is for engines that no other can join.

    `workers` has each one's slots and resources.
    """
    if any(demand.fits(slots, resources) for slots, resources in workers.values()):
        return
    lines = [f"No worker can serve this job, whose tasks each need {demand.describe()}:"]
    for name, (slots, resources) in workers.items():
        has = {**resources, CPU: slots}
        lines.append(f"  {name} has {' and '.join(f'{each}={has.get(each, 0)}' for each in demand.needs)}")
    if named := ",".join(f"{name}={n}" for name, n in demand.whole_needs().items() if name != CPU):
        lines.append(f"If a machine has more than was found, set {SETTING}={named} there.")
    raise JobFailed("\n".join(lines))


def holders_among(demand: Demand, workers: Iterable[tuple[int, Mapping[str, int]]]) -> int:
    """Return how many such tasks fit at once on workers with these slots and resources, and at least 1."""
    total = 0
    for slots, resources in workers:
        has = {**resources, CPU: slots}
        total += min(
            [slots, *(int(has.get(name, 0) / need + ROUNDING) for name, need in demand.needs.items())]
        )
    return max(1, total)
