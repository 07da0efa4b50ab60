"""`Sorted()`: hold the map output, sample it, choose the bounds, and only then partition it.

The mapper runs once, and the sample is taken by a pair's place in the whole output, so the bounds are
the same however the input was split.

The stages are, in order: the map with the `Hold` sink; `Number`; `Sample`, whose tasks are the **samplers**;
`Bound`; and one that partitions the held pairs by `Ranging`.
"""

from bisect import bisect_right
from itertools import accumulate

from framework.executor.context import TaskContext
from framework.plan import Sizing
from mapreduce.core.native import encode_key, sample_keys
from mapreduce.core.ordering import By, Ordering
from mapreduce.core.pickling import dumps, loads
from mapreduce.core.ranges import choose_bounds, thinned
from mapreduce.frozen import frozen
from mapreduce.reducers import BuiltIn
from mapreduce.tasks.calling.errors import nowhere, user_code, user_function
from mapreduce.tasks.operators.folding import Checked
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.sinks.blocks import Partitioner
from mapreduce.tasks.stored import store_in_order

RECORDS, COUNT = range(2)  # the blocks of a task that holds its pairs
PARTITIONS = 0  # the block of `Number` that is for `Bound`; the later ones are for the samplers
SAMPLES_PER_PARTITION = 1000
MAX_SAMPLES = 100_000
MIN_SAMPLE_BYTES = 8 << 20  # however small the budget


@frozen
class Hold:
    """A sink that stores the pairs until the bounds are known."""

    folded: BuiltIn | None = None  # the built-in reducer, if any, for which the pairs are checked

    def consume(self, producer: Producer, task: TaskContext) -> None:
        if self.folded:
            producer = Checked(producer, self.folded)
        stored = store_in_order(producer, RECORDS, task, keyed=True)
        task.blocks.append(COUNT, dumps((stored.pairs, task.emitted_bytes)))


@frozen
class Number:
    """Chooses the number of partitions, and tells each sampler its first pair's number and the stride."""

    first_blocks: dict[str, int]  # for each stage that holds pairs, the block for its first task's sampler
    sizing: Sizing

    def __call__(self, task: TaskContext) -> None:
        pairs: dict[int, int] = {}  # of each sampler, by its block
        emitted_bytes = 0
        for stage, first_block in self.first_blocks.items():
            for block, frame in enumerate(task.frames(stage, COUNT), first_block):
                pairs[block], its_bytes = loads(frame)
                emitted_bytes += its_bytes
        partitions = self.sizing.tasks_for(emitted_bytes)
        task.blocks.append(PARTITIONS, dumps(partitions))
        stride = max(1, sum(pairs.values()) // min(SAMPLES_PER_PARTITION * partitions, MAX_SAMPLES))
        for block, first in zip(pairs, accumulate(pairs.values(), initial=0), strict=False):
            task.blocks.append(block, dumps((first, stride)))


@frozen
class Sample:
    """Takes the keys at even distances from the pairs that one task holds."""

    held: str  # the stage that holds the pairs
    numbered: str  # the stage of `Number`
    first_block: int  # the block of `numbered` that is for this stage's first task

    def __call__(self, task: TaskContext) -> None:
        ((first, stride),) = map(loads, task.frames(self.numbered, self.first_block + task.attempt.task))
        for frame in task.frames(self.held, RECORDS):
            sample, first = sample_keys(frame, first, stride)
            if sample:
                task.blocks.append(0, dumps(sample))


@frozen
class Bound:
    """Chooses the keys at which the partitions begin, from all the samples."""

    stages: tuple[str, ...]  # the stages of `Sample`
    numbered: str
    sort_key: By | None
    budget_bytes: int

    def __call__(self, task: TaskContext) -> None:
        (partitions,) = map(loads, task.frames(self.numbered, PARTITIONS))
        keys = (key for stage in self.stages for frame in task.frames(stage) for key in loads(frame))
        sample = thinned(keys, max(self.budget_bytes // 4, MIN_SAMPLE_BYTES))
        ordering = Ordering([user_function(self.sort_key, "sort_key", task)] if self.sort_key else [])
        with user_code("sort_key", nowhere, task):
            task.blocks.append(0, dumps(choose_bounds(sample, ordering, partitions)))


@frozen
class Ranging:
    """Makes the partitioner from the bounds."""

    bounded: str  # the stage of `Bound`
    sort_key: By | None

    def __call__(self, task: TaskContext) -> Partitioner:
        (bounds,) = map(loads, task.frames(self.bounded))
        # The core can compare the bytes of plain keys by itself. With a `sort_key`, Python must rank each.
        if self.sort_key is None:
            return Partitioner(len(bounds) + 1, bounds=list(map(encode_key, bounds)))
        rank = Ordering([user_function(self.sort_key, "sort_key", task)]).rank
        ranks = list(map(rank, bounds))
        return Partitioner(len(bounds) + 1, route=lambda key: bisect_right(ranks, rank(key)))
