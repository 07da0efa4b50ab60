"""The map side of a dataset's orders: in reverse, with only the first few pairs, or at random."""

from collections.abc import Iterable, Iterator

from framework.executor.context import TaskContext
from mapreduce.core.leaves.datasets import before, head, in_reverse
from mapreduce.core.native import Collector, Framer, Table, encode_key
from mapreduce.core.primitives import RANDOM_KEYS
from mapreduce.core.sorter import MIN_BYTES, frame_bytes
from mapreduce.frozen import frozen
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.sinks.blocks import Partitioner
from mapreduce.tasks.sinks.sink import Sink
from mapreduce.tasks.stored import FRAME_PAIRS

LEAST_TABLE_BYTES = 256 << 10


@frozen
class RandomRanges:
    """Makes the partitioner that gives each partition an equal range of the random keys."""

    partitions: int

    def __call__(self, task: TaskContext) -> Partitioner:
        starts = (RANDOM_KEYS * partition // self.partitions for partition in range(1, self.partitions))
        return Partitioner(self.partitions, bounds=list(map(encode_key, starts)))


@frozen
class Ordered:
    """A sink that hands pairs to a shuffle's, with keys that sort in the wanted order."""

    sink: Sink
    is_reversed: bool
    first: int | None  # how many pairs are wanted, if not all

    def consume(self, producer: Producer, task: TaskContext) -> None:
        self.sink.consume(_OrderedPairs(producer, self), task)


class _OrderedPairs(Producer):
    def __init__(self, source: Producer, order: Ordered) -> None:
        super().__init__(source.phase, source.budget_bytes)
        self._source, self._order = source, order

    def fill(self, out: Collector) -> Iterator[None]:
        framer = Framer(frame_bytes(self.budget_bytes), FRAME_PAIRS, keyed=True)
        frames: Iterable[bytes] = (framer.take() for _ in self._source.fill(framer))
        if self._order.is_reversed:
            frames = map(in_reverse, frames)
        if self._order.first:
            frames = self._leading(frames, self._order.first)
        for frame in frames:
            out.add_frame(frame)
            yield

    def _leading(self, frames: Iterable[bytes], pairs: int) -> Iterator[bytes]:
        """Yield frames that have at least the so many pairs that sort first, and few others."""
        most_bytes = max(MIN_BYTES, self.budget_bytes // 8)
        table, full_bytes = Table(), min(LEAST_TABLE_BYTES, most_bytes)
        bound = None  # So many pairs have come that sort no later than this.
        for frame in frames:
            table.add(frame if bound is None else before(frame, bound))
            if table.size_bytes < full_bytes:
                continue
            kept, last = head(table.in_order(), pairs)
            table, bound = Table(), last or bound
            table.add(kept)
            if table.size_bytes > most_bytes // 2:  # The shuffle can hold on disk what this cannot in memory.
                table = Table()
                yield kept
            full_bytes = max(full_bytes, 2 * table.size_bytes)
        yield head(table.in_order(), pairs)[0]
