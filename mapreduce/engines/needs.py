"""Refuses a job whose needs no worker meets, on engines where no other worker can join."""

from collections.abc import Mapping

from framework.plan import CPU, Demand
from framework.system.resources import SETTING
from mapreduce.errors import JobFailed


def require(demand: Demand, workers: Mapping[str, tuple[int, Mapping[str, int]]]) -> None:
    """Raise JobFailed unless some worker can meet the demand.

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
