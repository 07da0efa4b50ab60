"""Runs the combiner over a map task's pairs."""

from collections.abc import Iterator

from framework.executor.context import TaskContext
from mapreduce.config import Reducer
from mapreduce.core.native import Collector, Groups, Table, Writer
from mapreduce.core.sorter import MIN_BYTES
from mapreduce.tasks.operators.reducing import Reduced
from mapreduce.tasks.producer import Producer

# Groups are combined early once the table is this large, and has this many runs for each key. A run is one
# value that a key has once or several times in a row.
EARLY_FROM_BYTES = 1 << 20
EARLY_FROM_RUNS_PER_KEY = 32  # With fewer, the calls cost more than the memory that they free.
PIECE_BYTES = 256 << 10  # A longer list of values would not stay in the processor's cache.
WRITER_BYTES = 4 << 20
MANY_KEYS = 10_000
RARE_COUNT = 500


class CombinesOnce(Reducer):
    """A combiner that gets each pair exactly once, with keys in order, and never its own results."""


class Combining(Producer):
    """Gives the pairs that a combiner makes of another producer's pairs.

    Long groups are combined early, so that memory follows the keys and not the input. What that gives is held
    apart and combined only once more, at the end or when memory runs short. Feeding it back each time would
    be quadratic for a value that grows, such as a list.
    """

    def __init__(self, source: Producer, combiner: Reducer, task: TaskContext, budget_bytes: int) -> None:
        super().__init__("combine", budget_bytes)
        self._source, self._task = source, task
        self._reduced = Reduced(combiner, task, budget_bytes, "combine")
        self._is_once = isinstance(combiner, CombinesOnce)
        self._fresh = _Grouper(budget_bytes)  # the pairs that the combiner has not seen yet
        self._early: _Grouper | None = None  # the results of combining early

    def fill(self, out: Collector) -> Iterator[None]:
        """Add the combined pairs to `out`, and pause whenever that may be full."""
        fresh = self._fresh
        for _ in self._source.fill(fresh.writer):
            # Acting on other pauses would let the input's batches decide how a combiner's floats are rounded.
            if not fresh.writer.needs_pause:
                continue
            table = fresh.group()
            early_bytes = self._early.table.size_bytes if self._early else 0
            if table.size_bytes + early_bytes > self.budget_bytes // 2:
                self._task.stats["spills"] += 1
                yield from self._finish(out)
            elif not self._is_once and _has_long_groups(table):
                self._combine_early()
        yield from self._finish(out)
        self._task.emitted_bytes += fresh.writer.emitted_bytes

    def _combine_early(self) -> None:
        """Combine the fresh pairs, and hold the results in `_early`."""
        if not self._early:
            self._reduced.setup()
            self._early = _Grouper(self.budget_bytes)
        for _ in self._combine(self._fresh.take(), self._early.writer, PIECE_BYTES):
            self._early.group()

    def _finish(self, out: Collector) -> Iterator[None]:
        """Combine all that is held, and add it to `out`."""
        # The fresh pairs join the early results, and all of those are then combined once more.
        if self._early:
            self._combine_early()
            table, self._early = self._early.take(), None
            piece_bytes = max(PIECE_BYTES, self.budget_bytes // 2)
        elif len(table := self._fresh.take()):
            self._reduced.setup()
            piece_bytes = PIECE_BYTES
        else:
            return
        yield from self._combine(table, out, piece_bytes)
        yield from self._reduced.teardown(out)

    def _combine(self, table: Table, out: Collector, piece_bytes: int) -> Iterator[None]:
        """Call the combiner on a table's groups, and add its pairs to `out`, with pauses as in `fill`."""
        if self._is_once:
            return self._reduced.reduce(Groups(table.in_order(), self.budget_bytes // 4), out)
        groups = Groups(table.as_added(), piece_bytes)
        # A key with a single pair goes to `out` uncombined. Among many keys, so does one that only repeats
        # one value, since a low count is as cheap to send as to combine.
        groups.pass_over(1 if len(table) < MANY_KEYS else RARE_COUNT, out)
        return self._reduced.reduce(groups, out)


def _has_long_groups(table: Table) -> bool:
    return table.size_bytes > EARLY_FROM_BYTES and table.run_count > EARLY_FROM_RUNS_PER_KEY * len(table)


class _Grouper:
    """A writer of one partition, whose frames go into a table."""

    def __init__(self, budget_bytes: int) -> None:
        self.writer, self.table = Writer(1, max(MIN_BYTES, min(budget_bytes // 16, WRITER_BYTES))), Table()

    def group(self, *, everything: bool = False) -> Table:
        """Move what the writer has into the table, and return that."""
        for _, frame in self.writer.take(everything=everything):
            self.table.add(frame)
        return self.table

    def take(self) -> Table:
        """Return the table with all pairs so far, and begin a new one."""
        table, self.table = self.group(everything=True), Table()
        return table
