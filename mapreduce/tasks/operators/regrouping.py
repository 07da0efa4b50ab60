"""Runs a mapper's own `groupby` over batches of its pairs, which may combine or replace them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.config import Mapper
from mapreduce.core.errors import iterate_pairs, short_repr
from mapreduce.core.native import Collector, Loop, PairList
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.operators.base import MapOperator
from mapreduce.tasks.producer import Producer

BATCH_PAIRS = 1 << 16
SHARES_OF_BUDGET = 32  # A batch may take one such share of the task's memory.
LEAST_BATCH_BYTES = 1 << 16


class Regrouped(Producer):
    """Gives the pairs that a mapper's `groupby` makes of those from its `map`."""

    def __init__(self, mapped: MapOperator, mapper: Mapper, task: TaskContext) -> None:
        super().__init__("groupby", mapped.budget_bytes)
        self._mapped, self._mapper, self._task = mapped, mapper, task
        self._context = mapper.context

    def fill(self, out: Collector) -> Iterator[None]:
        """Add the pairs that `groupby` gives for each batch, and pause whenever `out` may be full."""
        held = PairList(max(self.budget_bytes // SHARES_OF_BUDGET, LEAST_BATCH_BYTES), BATCH_PAIRS)
        loop = Loop(out)
        for _ in self._mapped.fill(held):
            if pairs := held.take():
                with user_code("groupby", self._mapped.path, self._task):
                    loop.emit(_flattened(self._mapper.groupby(pairs)))
                yield from self._pauses(loop, "groupby", self._mapped.path, self._task)

    def place(self, key: Any, origin: int) -> str:
        """Say where a pair came from. After `groupby`, only its file is known."""
        return self._mapped.path()


def _flattened(grouped: Any) -> Iterator[Any]:
    """Return the pairs in what `groupby` has given, which may be a mapping of keys to their values."""
    if not isinstance(grouped, Mapping):
        return iterate_pairs(grouped)
    for key, values in grouped.items():
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise TypeError(f"expected a list of values for {short_repr(key)}, but got {short_repr(values)}")
    return ((key, value) for key, values in grouped.items() for value in values)
