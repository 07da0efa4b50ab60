"""`concurrency=` and `needs=`, as the framework takes them."""

from msgspec.structs import replace

from framework.plan import CPU, Demand
from mapreduce.config import Step
from mapreduce.planning.target import Target
from mapreduce.tasks.calling.process_setup import has_process_setup


class StepDemands:
    """For the stages of one step. `step` is unique within the job."""

    def __init__(self, options: Step, step: str, engine: Target) -> None:
        # The inline engine has one thread and no worker, and is for debugging a job as it is written.
        self._demand = Demand(step, options.concurrency, {} if engine.inline else _needs(options))
        if self._demand.needs:
            engine.check_needs(self._demand)

    def of(self, role: str, *codes: object) -> Demand | None:
        """Of a stage that runs these objects of the user's. One that runs none has no needs."""
        demand = self._demand
        if not any(code is not None for code in codes):
            demand = replace(demand, needs={})
        if any(map(has_process_setup, codes)):
            demand = replace(demand, setup=f"{demand.step} {role}")
        return demand if demand.concurrency or demand.needs or demand.setup else None


def tasks_at_once(options: Step, slots: int) -> int:
    """As far as it can be known when the step is planned."""
    slots = max(1, slots // _needs(options).get(CPU, 1))
    return min(slots, options.concurrency or slots)


def _needs(options: Step) -> dict[str, int]:
    needs = {name.lower(): amount for name, amount in (options.needs or {}).items()}
    return {name: amount for name, amount in needs.items() if amount > (name == CPU)}
