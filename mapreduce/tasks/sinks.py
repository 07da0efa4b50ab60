"""Where a task's pairs go: to the reducers, or to the next stage in the order they came."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Protocol

from framework.executor.context import TaskContext
from mapreduce.config import Reducer
from mapreduce.files.side import SideFiles
from mapreduce.formats.writer import Pairs
from mapreduce.shuffle.frames import dumps, frame_bytes
from mapreduce.shuffle.groups import Groups, to_frames
from mapreduce.shuffle.memory import Budget
from mapreduce.shuffle.partitioners import Partitioner
from mapreduce.tasks.emitted import attach_context, check_keys, check_shapes
from mapreduce.tasks.reducing import Reduced


class Sink(Protocol):
    def consume(self, batches: Iterable[Pairs], task: TaskContext) -> None:
        """Raises Unwritable for a pair that it cannot take."""


@dataclass(frozen=True)
class Shuffle:
    """Groups pairs by key, and adds them to their partitions' blocks when memory runs short."""

    partitioner: Callable[[TaskContext], Partitioner]
    budget_bytes: int
    combiner: Reducer | None = None
    side_files: SideFiles = field(default_factory=SideFiles)

    def consume(self, batches: Iterable[Pairs], task: TaskContext) -> None:
        partitioner, groups, budget = self.partitioner(task), Groups(), Budget(self.budget_bytes)
        for pairs in batches:
            _add(groups, pairs)
            if budget.exceeded(groups.size_bytes):
                self._write(groups, partitioner, task)
                task.stats["spills"] += 1
                groups = Groups()
                gc.collect()
                budget.reset()
        self._write(groups, partitioner, task)

    def _write(self, groups: Groups, partitioner: Partitioner, task: TaskContext) -> None:
        if self.combiner:
            self._combine(self.combiner, groups, task)
        table, most_values = groups.table, groups.values_in(frame_bytes(self.budget_bytes))
        keys, lists = list(table), list(table.values())
        table.clear()
        task.stats["pairs_shuffled"] += sum(map(len, lists))
        shares: dict[int, tuple[list[Any], list[Any]]] = {0: (keys, lists)}
        if partitioner.partitions > 1 and keys:
            shares = defaultdict(lambda: ([], []))
            for key, values, partition in zip(keys, lists, partitioner.assign(keys), strict=True):
                its_keys, its_lists = shares[partition]
                its_keys.append(key)
                its_lists.append(values)
        for partition in sorted(shares):
            for frame in to_frames(*shares[partition], most_values):
                task.blocks.append(partition, frame)

    def _combine(self, combiner: Reducer, groups: Groups, task: TaskContext) -> None:
        attach_context(combiner, task, self.side_files)
        table = groups.table
        keys = list(compress(table, map((1).__lt__, map(len, table.values()))))  # one value is left as it is
        combined = Reduced(combiner, [(keys, list(map(table.pop, keys)))], task, self.budget_bytes, "combine")
        with combined.placing():
            for pairs in combined:
                _add(groups, pairs)


def _add(groups: Groups, pairs: Pairs) -> None:
    check_shapes(pairs, lengths=False)
    try:
        groups.add_pairs(pairs)
    except (TypeError, ValueError):
        check_keys(pairs)
        raise


@dataclass(frozen=True)
class InOrder:
    """Keeps the pairs as they are. With several `blocks`, each gets those of a run of the stage's `tasks`."""

    blocks: int = 1
    tasks: int = 1
    first_task: int = 0

    def consume(self, batches: Iterable[Pairs], task: TaskContext) -> None:
        block = min((self.first_task + task.attempt.task) * self.blocks // self.tasks, self.blocks - 1)
        for pairs in batches:
            check_shapes(pairs)
            task.blocks.append(block, dumps(pairs))
