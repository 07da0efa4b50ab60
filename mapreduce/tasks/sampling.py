"""`Sorted()`: hold the map output, sample it, choose the bounds, and only then partition it.

The mapper runs once, and the sample is taken by a pair's place in the whole output, so the bounds are
the same however the input was split.
"""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.formats.writer import PairBatch
from mapreduce.shuffle.frames import Unpicklable, dumps, loads
from mapreduce.shuffle.keys import all_plain
from mapreduce.shuffle.memory import weigh
from mapreduce.shuffle.ordering import By, Ordering
from mapreduce.shuffle.partitioners import ByRange, choose_bounds
from mapreduce.tasks.bodies import collector_between_batches
from mapreduce.tasks.emitted import check_keys, check_shapes
from mapreduce.tasks.sinks import Shuffle
from mapreduce.tasks.user_errors import heading, user_code, user_function

KEYS, VALUES, COUNT = range(3)
SAMPLES_PER_PARTITION = 1000
MAX_SAMPLES = 100_000
MIN_SAMPLE_BYTES = 8 << 20  # however small the budget


class Hold:
    """A Sink that keeps the keys apart, so that sampling need not load the values."""

    def consume(self, batches: Iterable[PairBatch], task: TaskContext) -> None:
        count = 0
        for pairs in batches:
            check_shapes(pairs)
            keys, values = zip(*pairs, strict=True)
            if not all_plain(keys):
                check_keys(pairs)
            task.blocks.append(KEYS, dumps(keys))
            task.blocks.append(VALUES, dumps(values))
            count += len(pairs)
        task.blocks.append(COUNT, dumps(count))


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
        for keys in map(loads, task.frames(self.held, KEYS)):
            sample: list[object] = []
            for window in range(first // stride, (first + len(keys)) // stride + 1):
                # At another place in each window, or input with a period could hide keys from the sample.
                index = window * stride + hash((window,)) % stride - first
                sample += keys[index : index + 1] if index >= 0 else ()
            first += len(keys)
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
        sample = _thinned(keys, max(self.budget_bytes // 4, MIN_SAMPLE_BYTES))
        ordering = Ordering([user_function(self.sort_key, "sort_key", task)] if self.sort_key else [])
        with user_code("sort_key", str, task):
            task.blocks.append(0, dumps(choose_bounds(sample, ordering, self.partitions)))


def _thinned(keys: Iterable[object], most_bytes: int) -> list[object]:
    """All of them, or for long keys an even share that fits."""
    kept: list[tuple[int, int, object]] = []
    one_in, size_bytes = 1, 0
    for index, key in enumerate(keys):
        if (lot := hash((index,))) % one_in == 0:
            kept.append((lot, key_bytes := weigh(key), key))
            if (size_bytes := size_bytes + key_bytes) > most_bytes:
                one_in *= 2
                kept = [entry for entry in kept if entry[0] % one_in == 0]
                size_bytes = sum(entry[1] for entry in kept)
    return [key for _, _, key in kept]


@dataclass(frozen=True)
class Ranging:
    """Makes the partitioner from the bounds."""

    bounded: str
    sort_key: By | None

    def __call__(self, task: TaskContext) -> ByRange:
        (bounds,) = map(pickle.loads, task.frames(self.bounded))
        return ByRange(bounds, self.sort_key and user_function(self.sort_key, "sort_key", task))


@dataclass(frozen=True)
class Partition:
    held: str
    shuffle: Shuffle

    def __call__(self, task: TaskContext) -> None:
        def batches() -> Iterator[PairBatch]:
            for keys, values in zip(
                task.frames(self.held, KEYS), task.frames(self.held, VALUES), strict=True
            ):
                yield list(zip(loads(keys), loads(values), strict=True))
                task.advance(len(keys) + len(values))

        try:
            with collector_between_batches():
                self.shuffle.consume(batches(), task)
        except Unpicklable as error:  # all but the combiner's values have been pickled before
            raise TaskError(f"{heading('combine', '')}\n{error}") from None
