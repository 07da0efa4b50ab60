"""The map and reduce tasks: each joins a source of pairs to a sink."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import Any, cast

from framework.executor.context import TaskContext
from mapreduce.config import BatchMapper, Mapper, Reducer, TableMapper, overrides
from mapreduce.core.errors import short_repr
from mapreduce.core.native import Groups, partition_of
from mapreduce.core.ordering import By, Ordering
from mapreduce.core.sorter import Sorter
from mapreduce.formats.columns.origins import Origins
from mapreduce.reducers import built_in
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.calling.errors import user_code, user_function
from mapreduce.tasks.calling.process_setup import set_up
from mapreduce.tasks.calling.skipping import Allowance
from mapreduce.tasks.feeds.files import Feed, FileFeed
from mapreduce.tasks.operators.folding import Folded, results_of
from mapreduce.tasks.operators.producer import Producer, Replayed, attach_context
from mapreduce.tasks.operators.reducing import KeyGroups, Reduced
from mapreduce.tasks.operators.rows import Mapped, Regrouped
from mapreduce.tasks.output.named import KeepNamed, NamedSink
from mapreduce.tasks.output.parts import Parts
from mapreduce.tasks.progress import KeyCensus, Pace
from mapreduce.tasks.sinks.blocks import Partitioner, Sink


@dataclass(frozen=True)
class MapTask:
    mapper: Mapper
    feed: Feed
    sink: Sink
    budget_bytes: int
    side_files: SideFiles
    allowance: Allowance
    phase: str = "map"  # as errors call it
    by_file: bool = False  # The sink takes each split's pairs apart, under the name of its file.
    notes_origins: bool = False  # A table writer will get its pairs as they are.

    def __call__(self, task: TaskContext) -> None:
        mapper = set_up(self.mapper, task.attempt.stage, task, self.side_files)
        if not (self.by_file and isinstance(self.feed, FileFeed)):
            self.sink.consume(self._producer(mapper, self.feed, task), task)
            return
        for split in self.feed.splits(task):
            producer = self._producer(mapper, replace(self.feed, only=split), task)
            cast(NamedSink, self.sink).write(split.file.name, producer, task)

    def _producer(self, mapper: Mapper, feed: Feed, task: TaskContext) -> Producer:
        kind = _producer_of(mapper)
        origins = Origins(self.allowance.step, task.agreed) if self.notes_origins else None
        settings = self.budget_bytes, self.side_files, self.allowance, self.phase
        mapped = kind(mapper, feed, task, *settings, origins)
        return Regrouped(mapped, mapper, task) if overrides(mapper, "groupby") else mapped


def _producer_of(mapper: Mapper) -> type[Mapped]:
    if isinstance(mapper, TableMapper):
        from mapreduce.tasks.operators.tables import TableMapped

        return TableMapped
    if isinstance(mapper, BatchMapper):
        from mapreduce.tasks.operators.batches import BatchMapped

        return BatchMapped
    return Mapped


@dataclass(frozen=True)
class Hashing:
    """Makes the partitioner of a job that is not Sorted."""

    partitions: int
    name_of: Callable[[Any], Any] | None = None

    def __call__(self, task: TaskContext) -> Partitioner:
        if self.name_of is None or self.partitions == 1:
            return Partitioner(self.partitions)
        # One task must write all that has one name.
        name_of = _namer(self.name_of, task)
        return Partitioner(self.partitions, route=lambda key: partition_of(name_of(key), self.partitions))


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
        reducer = set_up(self.reducer, "reducer", task, self.side_files)
        (self if reducer is self.reducer else replace(self, reducer=reducer))._run(task)

    def _run(self, task: TaskContext) -> None:
        attach_context(self.reducer, task, self.side_files)
        name_of = self.name_of and _namer(self.name_of, task)
        sort_key = self.sort_key and user_function(self.sort_key, "sort_key", task)
        ordering = Ordering([function for function in (name_of, sort_key) if function])
        census = KeyCensus(task)
        sorter = Sorter(self.budget_bytes, task.spills, ordering, census.add)
        with user_code("reduce", lambda: "grouping and sorting the keys", task):
            for frame in _frames(self.stages, task.attempt.task, task):
                sorter.add(frame)
                task.advance(len(frame) // 2)  # The other half of the work is still to come.
            task.begin(task.stats["fetched_bytes"] // 2)
            folded = built_in(self.reducer)
            groups = results_of(sorter, folded, task, self.budget_bytes) if folded else sorter.groups()
        sorts = self.sort_values and not folded
        pace = None
        if isinstance(groups, Groups):
            pace = Pace(task, lambda _: groups.pairs / (census.pairs or 1))
        self._reduce(self._sorted(groups, sorter, task) if sorts else groups, name_of, pace, task)
        task.stats.update(keys=groups.keys, spills=sorter.spills)

    def _reduce(
        self, groups: KeyGroups, name_of: Callable[[Any], Any] | None, pace: Pace | None, task: TaskContext
    ) -> None:
        kind = Folded if built_in(self.reducer) else Reduced
        for name, named in groupby(groups, lambda group: name_of(group[0])) if name_of else [(None, groups)]:
            reduced = kind(self.reducer, task, self.budget_bytes, "reduce", named, pace)
            if name is not None and isinstance(self.sink, Parts | KeepNamed):
                self.sink.write(name, reduced, task)
            else:
                self.sink.consume(reduced, task)

    def _sorted(self, groups: KeyGroups, sorter: Sorter, task: TaskContext) -> KeyGroups:
        by, key = self.sort_values if callable(self.sort_values) else None, None
        with user_code("sort_values", lambda: f"key {short_repr(key)}", task):
            for key, values in groups:
                yield key, sorter.sorted_values(values, by)


def _frames(stages: tuple[str, ...], block: int, task: TaskContext) -> Iterator[bytes]:
    return chain.from_iterable(task.frames(stage, block) for stage in stages)


@dataclass(frozen=True)
class Gather:
    """Writes the pairs of several map tasks as one part, in order."""

    stages: tuple[str, ...]
    sink: Sink
    budget_bytes: int
    aligned: bool = False  # it reads one task's only block, not its own block of every task

    def __call__(self, task: TaskContext) -> None:
        frames = _frames(self.stages, 0 if self.aligned else task.attempt.task, task)
        self.sink.consume(Replayed(frames, self.budget_bytes, task), task)
