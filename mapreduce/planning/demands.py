"""Turns a step's `concurrency=` and `needs=` into the `Demand` that the framework takes."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from framework.plan import CPU, GPU, ROUNDING, Demand
from mapreduce.config import Step
from mapreduce.planning.calls import call_options
from mapreduce.planning.target import Target
from mapreduce.tasks.calling.process_setup import has_process_setup


def demand_of(options: Step, step: str, engine: Target) -> Demand:
    """Return what a step asks for, or raise JobFailed if it cannot be had. `step` is unique in the job."""
    # The inline engine has one thread and no worker, and is for debugging a job as it is written.
    demand = Demand(step, options.concurrency, needs=dict[str, float]() if engine.inline else _needs(options))
    if demand.needs:
        engine.check_needs(demand)
    return demand


def stage_demand(demand: Demand, role: str, codes: Iterable[object] = ()) -> Demand | None:
    """Return the demand of a stage that runs these objects of the user's, or None if it asks for nothing.

    A stage that runs none has no needs. `role` tells the step's stages apart, so that a process that has been
    set up for one is not taken as ready for another.
    """
    codes = [code for code in codes if code is not None]
    if not codes:
        demand = replace(demand, needs={})
    if any(map(has_process_setup, codes)):
        demand = replace(demand, setup=f"{demand.step} {role}")
    return demand if demand.concurrency or demand.needs or demand.setup else None


def tasks_at_once(options: Step, slots: int) -> int:
    """Return how many of a step's tasks can run at once, as far as that is known when it is planned."""
    slots = max(1, int(slots // _needs(options).get(CPU, 1)))
    calls = call_options(options)
    return min(slots, options.concurrency or slots, calls.most_tasks if calls else slots)


def waits_for_a_resource(needs: Mapping[str, float] | None) -> bool:
    """Return whether a step needs something such as a GPU, and so leaves cores free."""
    return any(amount and name.lower() != CPU for name, amount in (needs or {}).items())


def _needs(options: Step) -> dict[str, float]:
    """Return the resources that a task needs beyond the one slot that each gets."""
    needs = {name.lower(): amount for name, amount in (options.needs or {}).items()}
    if 0 < needs.get(GPU, 0) < 1:
        # No share can span two GPUs, so what is left of each must not count as free.
        tasks_per_gpu = int(1 / needs[GPU] + ROUNDING)
        needs[GPU] = 1 / tasks_per_gpu if tasks_per_gpu > 1 else 1
    return {name: amount for name, amount in needs.items() if amount > (1 if name == CPU else 0)}
