"""`Sorted()`: hold the map output, sample it, choose the bounds, and only then partition it.

The mapper runs once, and the sample is taken by a pair's place in the whole output, so the bounds are
the same however the input was split.
"""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

from framework.executor.context import TaskContext
from mapreduce.core.native import encode_key, sample_keys
from mapreduce.core.ordering import By, Ordering
from mapreduce.core.pickling import dumps, loads
from mapreduce.core.ranges import choose_bounds, thinned
from mapreduce.reducers import BuiltIn
from mapreduce.tasks.calling.errors import user_code, user_function
from mapreduce.tasks.operators.folding import Checked
from mapreduce.tasks.operators.producer import Producer, Replayed
from mapreduce.tasks.sinks.blocks import Partitioner, Shuffle, keep_in_order

RECORDS, COUNT = range(2)
SAMPLES_PER_PARTITION = 1000
MAX_SAMPLES = 100_000
MIN_SAMPLE_BYTES = 8 << 20  # however small the budget


@dataclass(frozen=True)
class Hold:
    """A Sink that keeps the pairs until the bounds are known."""

    folded: BuiltIn | None = None

    def consume(self, producer: Producer, task: TaskContext) -> None:
        if self.folded:
            producer = Checked(producer, self.folded)
        task.blocks.append(COUNT, dumps(keep_in_order(producer, RECORDS, task, keyed=True).pairs))


@dataclass(frozen=True)
class Number:
    """Gives each map task the place of its first pair, and the distance between samples."""

    stages: tuple[str, ...]
    partitions: int

    def __call__(self, task: TaskContext) -> None:
        counts = [loads(frame) for stage in self.stages for frame in task.frames(stage, COUNT)]
        stride = max(1, sum(counts) // min(SAMPLES_PER_PARTITION * self.partitions, MAX_SAMPLES))
        for index, first in enumerate(accumulate(counts[:-1], initial=0)):
            task.blocks.append(index, dumps((first, stride)))


@dataclass(frozen=True)
class Sample:
    held: str
    numbered: str
    first_task: int

    def __call__(self, task: TaskContext) -> None:
        ((first, stride),) = map(loads, task.frames(self.numbered, self.first_task + task.attempt.task))
        for frame in task.frames(self.held, RECORDS):
            sample, first = sample_keys(frame, first, stride)
            if sample:
                task.blocks.append(0, dumps(sample))


@dataclass(frozen=True)
class Bound:
    stages: tuple[str, ...]
    partitions: int
    sort_key: By | None
    budget_bytes: int

    def __call__(self, task: TaskContext) -> None:
        keys = (key for stage in self.stages for frame in task.frames(stage) for key in loads(frame))
        sample = thinned(keys, max(self.budget_bytes // 4, MIN_SAMPLE_BYTES))
        ordering = Ordering([user_function(self.sort_key, "sort_key", task)] if self.sort_key else [])
        with user_code("sort_key", str, task):
            task.blocks.append(0, dumps(choose_bounds(sample, ordering, self.partitions)))


@dataclass(frozen=True)
class Ranging:
    """Makes the partitioner from the bounds."""

    bounded: str
    sort_key: By | None

    def __call__(self, task: TaskContext) -> Partitioner:
        (bounds,) = map(loads, task.frames(self.bounded))
        if self.sort_key is None:
            return Partitioner(len(bounds) + 1, bounds=list(map(encode_key, bounds)))
        rank = Ordering([user_function(self.sort_key, "sort_key", task)]).rank
        ranks = list(map(rank, bounds))
        return Partitioner(len(bounds) + 1, route=lambda key: bisect_right(ranks, rank(key)))


@dataclass(frozen=True)
class Partition:
    held: str
    shuffle: Shuffle

    def __call__(self, task: TaskContext) -> None:
        held = Replayed(task.frames(self.held, RECORDS), self.shuffle.budget_bytes, task)
        self.shuffle.consume(held, task)
