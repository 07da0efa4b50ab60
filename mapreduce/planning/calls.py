"""Plans a step's concurrent calls: their options, what their stage demands, and their memo."""

import inspect
import os

from msgspec.structs import replace

from framework.plan import Demand
from mapreduce.config import CALL_KEYWORDS, Mapper, MapReduce, Step, TableMapper
from mapreduce.errors import JobFailed
from mapreduce.sizes import parse_rate
from mapreduce.tasks.concurrent.options import WIND_DOWN_S, CallOptions
from mapreduce.tasks.wrappers.base import Wrapper, called_by


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def maps_async(mapper: object) -> bool:
    """Return whether the function that a mapper calls for each record or batch is `async def`."""
    if not isinstance(mapper, Mapper) or isinstance(mapper, TableMapper):
        return False
    if isinstance(mapper, Wrapper) and not mapper.may_be_concurrent:
        return False
    function = called_by(mapper)
    kind = function if isinstance(function, type) else type(function)
    return is_async(function) or is_async(inspect.getattr_static(kind, "__call__", None))


def call_options(config: Step) -> CallOptions | None:
    """Return the limits on a step's calls, or None if its mappers are called in the ordinary way."""
    if not isinstance(config, MapReduce):
        return None
    mappers = config.mappers().values()
    given = [name for name in CALL_KEYWORDS if getattr(config, name)]
    has_async = any(map(maps_async, mappers))
    if not (given or has_async):
        return None
    if any(isinstance(mapper, TableMapper) for mapper in mappers):
        raise JobFailed(
            f"{min(given, default='async def')} is for mappers of records or batches, and not of tables."
        )
    if config.memo and config.side:
        raise JobFailed(
            "memo= cannot tell when a side input has changed. Give the data in files=, or join it."
        )
    return CallOptions(
        in_flight=config.in_flight,
        rate_per_s=parse_rate(config.rate) if config.rate else None,
        retries=config.retries,
        memo=os.fspath(config.memo) if config.memo else None,
        has_async=has_async,
    )


def with_calls(demand: Demand, calls: CallOptions) -> Demand:
    """Return the demand of the stage that makes a step's calls, given that of the step's other stages."""
    return replace(
        demand,
        concurrency=min(demand.concurrency or calls.most_tasks, calls.most_tasks),
        permits=calls.permits,
        wind_down_s=WIND_DOWN_S if calls.memo else 0,
    )
