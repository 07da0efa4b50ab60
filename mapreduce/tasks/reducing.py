"""Runs a Reducer over groups: a partition's, or as a combiner over a map task's."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from types import GeneratorType
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.config import Reducer, overrides
from mapreduce.formats.writer import PairBatch
from mapreduce.shuffle.memory import Pace
from mapreduce.tasks.emitted import Producer, is_pair, iterate_pairs, run_setup
from mapreduce.tasks.user_errors import short_repr, user_code

Chunks = Iterable[tuple[Sequence[Any], Sequence[Sequence[Any]]]]  # keys, and the values of each


class Reduced(Producer):
    def __init__(self, reducer: Reducer, task: TaskContext, budget_bytes: int, phase: str) -> None:
        super().__init__(phase, Pace(budget_bytes))
        self._reducer, self._task = reducer, task
        self._partition = f"partition {task.attempt.task}".__str__ if phase == "reduce" else str

    def run(self, chunks: Chunks) -> Iterator[PairBatch]:
        self.setup()
        yield from self.reduce(chunks)
        yield from self.teardown()

    def setup(self) -> None:
        with user_code("setup", self._partition, self._task):
            run_setup(self._reducer, aside=self.phase == "combine")

    def reduce(self, chunks: Chunks) -> Iterator[PairBatch]:
        for keys, lists in chunks:
            yield from self._reduce(keys, lists)
        yield from self._flush()

    def teardown(self) -> Iterator[PairBatch]:
        with user_code("teardown", self._partition, self._task):
            if (last := self._reducer.teardown()) is not None:
                yield from self._drain(iterate_pairs(last))
        yield from self._flush()

    def _reduce(self, keys: Sequence[Any], lists: Sequence[Sequence[Any]]) -> Iterator[PairBatch]:
        reduce, pairs, look_at, key = self._reducer.reduce, self._pairs, len(self._pairs) + 1, None
        if not overrides(self._reducer, "reduce"):
            yield from self._drain((key, v) for key, values in zip(keys, lists, strict=True) for v in values)
            return
        with user_code(self.phase, lambda: f"key {short_repr(key)}", self._task):
            for key, values in zip(keys, lists, strict=True):
                value = reduce(key, values)
                if type(value) is GeneratorType:
                    pairs += islice(value, look_at - len(pairs))
                    if len(pairs) == look_at:
                        yield from self._drain(value)
                elif value is not None:
                    pairs.append((key, value))
                if len(pairs) >= look_at:
                    if not (room := self._pace.room(pairs)):
                        yield from self._flush()
                    look_at = len(pairs) + (room or 1)

    def place(self, index: int) -> str:
        pair = self._pairs[index] if index < len(self._pairs) else None
        return f"key {short_repr(pair[0])}" if is_pair(pair) else ""
