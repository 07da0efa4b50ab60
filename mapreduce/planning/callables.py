"""Refuses the user's functions whose bodies a plain call would not run."""

import inspect
from collections.abc import Iterator

from mapreduce.config import METHODS, BatchMapper, Code, MapReduce, TableMapper
from mapreduce.planning.calls import is_async, maps_async
from mapreduce.tasks.wrappers.base import Wrapper

_KEYWORDS = ("reducer", "combiner", "partitioner", "sort_key", "sort_values")


def check_callables(config: MapReduce) -> None:
    """Raise TypeError if a step has an async function that nothing would await, or a `setup` that yields."""
    mappers = list(config.mappers().values())
    for given in (*mappers, *(getattr(config, keyword) for keyword in _KEYWORDS)):
        for function in _functions(given):
            name = getattr(function, "__qualname__", type(function).__name__)
            if is_async(function) and not (
                any(given is each for each in mappers) and maps_async(given) and _is_awaited(function, given)
            ):
                raise TypeError(
                    f"{name}() must not be async. Only a mapper of records or batches may be, with its setup."
                )
        if isinstance(given, Code) and inspect.isgeneratorfunction(given.setup):
            name = type(given).__name__
            raise TypeError(f"{name}.setup() must not yield, or it would never run; teardown() may")


def _is_awaited(function: object, mapper: object) -> bool:
    """Return whether one of an async mapper's functions is called on the event loop."""
    return function not in (getattr(mapper, "parse", None), getattr(mapper, "groupby", None))


def _functions(given: object) -> Iterator[object]:
    """Yield whatever a job may call of one option: its methods or itself, and the `__call__` of each."""
    if isinstance(given, Wrapper):
        yield given.function
        kind = given.function if given.makes_its_function else type(given.function)
        yield inspect.getattr_static(kind, "__call__", None)
        return
    # A mapper of rows may have a helper of its own with one of these names.
    unused = {"compute", "map_batch", "map_table"}
    if isinstance(given, BatchMapper | TableMapper):
        unused.remove("map_batch" if isinstance(given, BatchMapper) else "map_table")
    methods = [name for name in METHODS if name not in unused]
    for code in [getattr(given, name, None) for name in methods] if isinstance(given, Code) else [given]:
        yield code
        if callable(code):
            yield type(code).__call__
