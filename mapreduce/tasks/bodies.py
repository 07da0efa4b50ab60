"""The map and reduce tasks: each joins a source of pairs to a sink."""

import gc
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from typing import Any

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.config import Mapper, Reducer
from mapreduce.formats.writer import PairBatch, Unwritable
from mapreduce.shuffle.frames import loads
from mapreduce.shuffle.ordering import By, Ordering, stable_sort
from mapreduce.shuffle.pages import DiskValues
from mapreduce.shuffle.partitioners import ByHash
from mapreduce.shuffle.sorter import Sorter
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.emitted import attach_context
from mapreduce.tasks.feeds import Feed
from mapreduce.tasks.mapping import Mapped
from mapreduce.tasks.parts import Parts
from mapreduce.tasks.reducing import Chunks, Reduced
from mapreduce.tasks.sinks import Sink
from mapreduce.tasks.skipping import Allowance
from mapreduce.tasks.user_errors import heading, short_repr, user_code, user_function


@contextmanager
def collector_between_batches() -> Iterator[None]:
    """Still a backstop, for one call of the user's that makes millions of cycles."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000, 1000, 1000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@dataclass(frozen=True)
class MapTask:
    mapper: Mapper
    feed: Feed
    sink: Sink
    budget_bytes: int
    side_files: SideFiles
    allowance: Allowance
    phase: str = "map"  # as errors call it

    def __call__(self, task: TaskContext) -> None:
        mapped = Mapped(
            self.mapper, self.feed, task, self.budget_bytes, self.side_files, self.allowance, self.phase
        )
        with collector_between_batches(), mapped.placing():
            self.sink.consume(mapped, task)


@dataclass(frozen=True)
class Hashing:
    """Makes the partitioner of a job that is not Sorted."""

    partitions: int
    name_of: Callable[[Any], Any] | None = None

    def __call__(self, task: TaskContext) -> ByHash:
        return ByHash(self.partitions, self.name_of and _namer(self.name_of, task))


def _namer(name_of: Callable[[Any], Any], task: TaskContext) -> Callable[[Any], str | int]:
    def name(key: Any) -> str | int:
        given = name_of(key)
        if isinstance(given, str):
            return str.__str__(given)
        if not hasattr(given, "__index__") or abs(given) >> 63:
            raise TypeError(f"expected a name or a whole number, but got {short_repr(given)}")
        return int(operator.index(given))

    return user_function(name, "the partitioner", task)


@dataclass(frozen=True)
class ReduceTask:
    reducer: Reducer
    stages: tuple[str, ...]
    sink: Sink
    budget_bytes: int
    side_files: SideFiles
    name_of: Callable[[Any], Any] | None = None
    sort_key: By | None = None
    sort_values: bool | By = False

    def __call__(self, task: TaskContext) -> None:
        attach_context(self.reducer, task, self.side_files)
        name_of = self.name_of and _namer(self.name_of, task)
        sort_key = self.sort_key and user_function(self.sort_key, "sort_key", task)
        ordering = Ordering([function for function in (name_of, sort_key) if function])
        with (
            collector_between_batches(),
            closing(Sorter(ordering, self.budget_bytes, task.scratch)) as sorter,
        ):
            chunks = self._chunks(sorter, task)
            if name_of is None:
                self._reduce(chunks, self.sink.consume, task)
            for name, named in groupby(_by_name(chunks, name_of), lambda chunk: chunk[0]) if name_of else ():
                sink = self.sink
                write = partial(sink.write, name) if isinstance(sink, Parts) else sink.consume
                self._reduce((chunk for _, chunk in named), write, task)
            task.stats["spills"] += sorter.spills

    def _reduce(
        self, chunks: Chunks, consume: Callable[[Iterator[PairBatch], TaskContext], None], task: TaskContext
    ) -> None:
        reduced = Reduced(self.reducer, task, self.budget_bytes, "reduce")
        with reduced.placing():
            consume(reduced.run(chunks), task)

    def _chunks(self, sorter: Sorter, task: TaskContext) -> Chunks:
        with user_code("reduce", lambda: "grouping and sorting the keys", task):
            for frame in chain.from_iterable(task.frames(stage, task.attempt.task) for stage in self.stages):
                sorter.add(frame)
                task.advance(len(frame) // 2)  # the other half of the work is still to come
            for keys, lists in sorter.chunks():
                task.stats["keys"] += len(keys)
                yield keys, self._sorted(keys, lists, task) if self.sort_values else lists

    def _sorted(self, keys: list[Any], lists: Sequence[Any], task: TaskContext) -> list[Sequence[Any]]:
        by = self.sort_values if callable(self.sort_values) else None
        ordered: list[Sequence[Any]] = []
        with user_code("sort_values", lambda: f"key {short_repr(keys[len(ordered)])}", task):
            for values in lists:
                ordered.append(values.sorted(by) if type(values) is DiskValues else stable_sort(values, by))
        return ordered


def _by_name(chunks: Chunks, name_of: Callable[[Any], Any]) -> Iterator[tuple[Any, Any]]:
    for keys, lists in chunks:
        start = 0
        for name, run in groupby(keys, name_of):
            stop = start + len(list(run))
            yield name, (keys[start:stop], lists[start:stop])
            start = stop


@dataclass(frozen=True)
class Gather:
    """Writes the pairs of several map tasks as one part, in order."""

    stages: tuple[str, ...]
    sink: Sink
    aligned: bool = False  # it reads one task's only block, not its own block of every task

    def __call__(self, task: TaskContext) -> None:
        pairs: PairBatch = []
        block = 0 if self.aligned else task.attempt.task

        def batches() -> Iterator[PairBatch]:
            for frame in chain.from_iterable(task.frames(stage, block) for stage in self.stages):
                with user_code("map", lambda: "unpickling its output", task):
                    pairs[:] = loads(frame)
                yield pairs

        try:
            with collector_between_batches():
                self.sink.consume(batches(), task)
        except Unwritable as error:
            raise TaskError(
                f"{heading('map', f'key {short_repr(pairs[error.index][0])}')}\n{error}"
            ) from None
