"""Runs a Reducer over groups: a partition's, or as a combiner over a map task's."""

from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.config import Reducer, overrides
from mapreduce.core.errors import short_repr
from mapreduce.core.native import Collector, Loop
from mapreduce.errors import located
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.operators.producer import Producer, run_setup
from mapreduce.tasks.progress import Pace

KeyGroups = Iterable[tuple[Any, Any]]  # each key, and its values


class Reduced(Producer):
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
        self._partition = f"partition {task.attempt.task}".__str__ if phase == "reduce" else str

    def fill(self, out: Collector) -> Iterator[None]:
        self.setup()
        yield from self.reduce(self._groups, out)
        yield from self.teardown(out)

    def setup(self) -> None:
        with user_code("setup", self._partition, self._task):
            run_setup(self._reducer, aside=self.phase == "combine")

    def reduce(self, groups: KeyGroups, out: Collector) -> Iterator[None]:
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


def _each_pair(key: Any, values: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    yield from zip(repeat(key), values)
