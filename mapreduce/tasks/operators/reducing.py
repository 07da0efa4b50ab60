"""Runs a Reducer over groups: a partition's, or as a combiner over a map task's.

A **group** is a key with its values. A **trace** tells which group each emitted pair came from, so that the
commit can merge small parts in the order of their keys.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.config import Reducer, overrides
from mapreduce.core.errors import short_repr
from mapreduce.core.native import Collector, Loop
from mapreduce.errors import located
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.calling.lifecycle import run_setup
from mapreduce.tasks.producer import GroupTrace, Producer
from mapreduce.tasks.progress import Pace

# How many keys `_ReducersTrace` remembers at least. A loop pauses after fewer groups, so no pair that waits
# to be taken has an older key.
RECENT_GROUPS = 1 << 12
KeyGroups = Iterable[tuple[Any, Any]]  # each key, and its values


class Reduced(Producer):
    """The pairs that a reducer makes of some groups."""

    def __init__(
        self,
        reducer: Reducer,
        task: TaskContext,
        budget_bytes: int,
        phase: str,
        groups: KeyGroups = (),
        pace: Pace | None = None,
    ) -> None:
        super().__init__(phase, budget_bytes)
        self._reducer, self._task, self._groups, self._pace = reducer, task, groups, pace

    def fill(self, out: Collector) -> Iterator[None]:
        self.setup()
        yield from self.reduce(self._groups, out)
        yield from self.teardown(out)

    def trace_groups(self) -> GroupTrace:
        trace = _ReducersTrace()
        self._groups = trace.watching(self._groups)
        return trace

    def setup(self) -> None:
        with user_code("setup", self._partition, self._task):
            # A combiner runs in the mapper's task, whose random numbers it must leave as they are.
            run_setup(self._reducer, aside=self.phase == "combine")

    def reduce(self, groups: KeyGroups, out: Collector) -> Iterator[None]:
        """Call the reducer for each group, with pauses as in `fill`."""

        def place() -> str:
            if loop.is_reading:
                return "grouping and sorting the keys"
            return located(f"key {short_repr(loop.key)}", key=loop.key)

        reduce = self._reducer.reduce if overrides(self._reducer, "reduce") else _each_pair
        loop = Loop(out, reduce, is_reducer=True, watch=self._pace)
        loop.call_on(groups)
        return self._pauses(loop, self.phase, place, self._task)

    def teardown(self, out: Collector) -> Iterator[None]:
        return self._teardown(self._reducer, out, self._partition, self._task)

    def _partition(self) -> str:
        return f"partition {self._task.attempt.task}" if self.phase == "reduce" else ""


class _ReducersTrace(GroupTrace):
    """Notes the key of each group that passes, since a reducer may yield pairs with other keys."""

    def __init__(self) -> None:
        self._keys: list[Any] = []
        self._first = 0  # the number of the group whose key is first in `_keys`
        self._is_stopped = False

    def watching(self, groups: KeyGroups) -> KeyGroups:
        """Pass on the groups. Once the trace is stopped, they no longer go through any Python code."""
        remaining = iter(groups)
        return chain(self._noting(remaining), remaining)

    def keys_of(self, pairs: list[Any], origin_of: Callable[[int], int]) -> Iterable[Any]:
        """Return the key of each pair's group. `origin_of` gives a group's number, by its pair's index."""
        return [self._keys[origin_of(index) - self._first] for index in range(len(pairs))]

    def stop(self) -> None:
        self._is_stopped = True

    def _noting(self, groups: Iterator[tuple[Any, Any]]) -> KeyGroups:
        for group in groups:
            self._keys.append(group[0])
            yield group
            del group  # Its values may fill the budget, so they must not last while the next are read.
            if len(self._keys) == 2 * RECENT_GROUPS:
                self._first += RECENT_GROUPS
                del self._keys[:RECENT_GROUPS]
            if self._is_stopped:
                return


def _each_pair(key: Any, values: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    yield from zip(repeat(key), values)
