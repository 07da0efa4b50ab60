"""Where a task's pairs go: to the reducers, or to the next stage in the order they came."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress
from operator import itemgetter
from typing import Any, Protocol

from framework.executor.context import TaskContext
from mapreduce.config import Reducer
from mapreduce.files.side import SideFiles
from mapreduce.formats.writer import Pairs
from mapreduce.shuffle.frames import dumps, frame_bytes
from mapreduce.shuffle.groups import Counts, Groups, count_frames, group_frames, pair_frame
from mapreduce.shuffle.keys import all_plain
from mapreduce.shuffle.memory import Budget, weigh_all
from mapreduce.shuffle.partitioners import Partitioner, distribute
from mapreduce.tasks.emitted import attach_context, check_keys, check_shapes
from mapreduce.tasks.reducing import Reduced

TRIAL_PAIRS = 16_000
PAIRS_PER_FRAME = 256
MANY_KEYS = 10_000
RARE_VALUES = 16


class Sink(Protocol):
    def consume(self, batches: Iterable[Pairs], task: TaskContext) -> None:
        """Raises Unwritable for a pair that it cannot take."""


@dataclass(frozen=True)
class Shuffle:
    """Groups pairs by key, and adds them to their partitions' blocks when memory runs short.

    Grouping pays when keys repeat. When they hardly do, it only moves the pairs out of the processor's cache,
    so they are sent as they come. A reducer sees no difference.
    """

    partitioner: Callable[[TaskContext], Partitioner]
    budget_bytes: int
    combiner: Reducer | None = None
    side_files: SideFiles = field(default_factory=SideFiles)

    def consume(self, batches: Iterable[Pairs], task: TaskContext) -> None:
        partitioner, budget, remaining = self.partitioner(task), Budget(self.budget_bytes), iter(batches)
        held: Groups | Counts | None = None
        for pairs in remaining:
            held = _add(held, pairs)
            if not self.combiner and held.values > TRIAL_PAIRS and len(held.table) > 0.6 * held.values:
                self._write(held, partitioner, task)
                self._pass_on(remaining, partitioner, task)
                return
            # Counts hold no values that an estimate could miss, so the process need not be measured.
            if held.size_bytes > self.budget_bytes if isinstance(held, Counts) else budget.exceeded(held):
                self._write(held, partitioner, task)
                task.stats["spills"] += 1
                held = None
                budget.reset()
        if held:
            self._write(held, partitioner, task)

    def _write(self, held: Groups | Counts, partitioner: Partitioner, task: TaskContext) -> None:
        most_values = max(1, frame_bytes(self.budget_bytes) * held.values // held.size_bytes)
        if self.combiner and isinstance(held, Counts):
            # Among many keys, a low count is as cheap to send as to combine.
            frequent = held.pop_groups(more_than=1 if len(held.table) < MANY_KEYS else RARE_VALUES)
            self._send(self._combined(self.combiner, frequent, task), most_values, partitioner, task)
        elif self.combiner and isinstance(held, Groups):
            self._combined(self.combiner, held, task)
        self._send(held, most_values, partitioner, task)

    def _send(
        self, held: Groups | Counts, most_values: int, partitioner: Partitioner, task: TaskContext
    ) -> None:
        keys, contents = list(held.table), list[Any](held.table.values())
        held.table.clear()
        task.stats["pairs_shuffled"] += sum(contents if isinstance(held, Counts) else map(len, contents))
        partitions = list(partitioner.assign(keys)) if keys else []
        shares = zip(
            distribute(keys, partitions).items(), distribute(contents, partitions).values(), strict=True
        )
        for (partition, keys), contents in shares:
            if isinstance(held, Counts):
                frames = count_frames(keys, contents, held.value, most_values)
            else:
                frames = group_frames(keys, contents, most_values)
            for frame in frames:
                task.blocks.append(partition, frame)

    def _combined(self, combiner: Reducer, groups: Groups, task: TaskContext) -> Groups:
        attach_context(combiner, task, self.side_files)
        table = groups.table
        keys = list(compress(table, map((1).__lt__, map(len, table.values()))))  # one value is left as it is
        combined = Reduced(combiner, [(keys, list(map(table.pop, keys)))], task, self.budget_bytes, "combine")
        with combined.placing():
            for pairs in combined:
                _add(groups, pairs)
        return groups

    def _pass_on(self, batches: Iterator[Pairs], partitioner: Partitioner, task: TaskContext) -> None:
        held: Pairs = []
        partitions: list[int] = []
        size_bytes, most_pairs = 0, PAIRS_PER_FRAME * max(16, partitioner.partitions)

        def write() -> None:
            for partition, share in distribute(held, partitions).items():
                task.blocks.append(partition, pair_frame(share))
            task.stats["pairs_shuffled"] += len(held)
            held.clear()
            partitions.clear()

        for pairs in batches:
            check_shapes(pairs)
            if not all_plain(keys := list(map(itemgetter(0), pairs))):
                check_keys(pairs)
            partitions += partitioner.assign(keys)
            held += pairs
            size_bytes += weigh_all(pairs, sample=2)
            if len(held) >= most_pairs or size_bytes > 4 * frame_bytes(self.budget_bytes):
                write()
                size_bytes = 0
        write()


def _add(held: Groups | Counts | None, pairs: Pairs) -> Groups | Counts:
    if held is None:
        check_shapes(pairs)
        first = pairs[0][1]
        held = Counts(first) if first is None or type(first) in (int, bool) else Groups()
    if isinstance(held, Counts):
        if held.add_pairs(pairs):
            return held
        held = held.pop_groups()
    check_shapes(pairs, lengths=False)
    try:
        held.add_pairs(pairs)
    except (TypeError, ValueError):
        check_keys(pairs)
        raise
    return held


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
