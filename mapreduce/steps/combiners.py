"""Chooses the combiner that a step runs, and checks it if the combiner or the reducer is built in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mapreduce.config import MapReduce, Reducer, as_code
from mapreduce.errors import JobFailed
from mapreduce.reducers import BuiltIn, Max, Min, Sum, built_in


def combiner_of(config: MapReduce) -> Reducer | None:
    """Return the combiner that a step's map tasks run, or raise JobFailed if it could change the result."""
    if config.combiner is None:
        return None
    combiner = built_in(config.combiner)
    if reducer := built_in(config.reducer):
        if repr(combiner) != repr(reducer):
            raise JobFailed(f"{reducer!r} combines values by itself. Leave combiner= out.")
        return None
    if combiner is None:
        return as_code(config.combiner, Reducer, "combiner")
    if not isinstance(combiner, Sum | Min | Max) or combiner.field is not None:
        raise JobFailed(
            f"{combiner!r} cannot be a combiner, since a combiner may run again on its own results. "
            "Of the built-in reducers, Sum(), Min() and Max() can."
        )
    return _KeepingKeys(combiner)


@dataclass
class _KeepingKeys(Reducer):
    """Runs a built-in reducer as a combiner.

    It yields its result, since returning None would drop a key in the tasks that happen to combine it.
    """

    combiner: BuiltIn

    def reduce(self, key: Any, values: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
        yield key, self.combiner.reduce(key, values)
