"""Runs the combiner over a map task's groups."""

from collections.abc import Iterable

from framework.executor.context import TaskContext
from mapreduce.config import Reducer
from mapreduce.formats.writer import PairBatch
from mapreduce.shuffle.groups import Grouped, Groups
from mapreduce.tasks.emitted import add_checked
from mapreduce.tasks.reducing import Reduced

EARLY_FROM_BYTES = 1 << 20
EARLY_FROM_VALUES_PER_KEY = 32  # with fewer, the calls cost more than the memory that they free


class Combining:
    """Long groups are combined early, so that memory follows the keys and not the input.

    What that gives is kept apart and combined only once more, at the end. Feeding it back each time would
    be quadratic for a value that grows, such as a list.
    """

    def __init__(self, combiner: Reducer, task: TaskContext, budget_bytes: int) -> None:
        self._reduced = Reduced(combiner, task, budget_bytes, "combine")
        self._early: Groups | None = None

    @property
    def begun(self) -> bool:
        return self._early is not None

    @property
    def size_bytes(self) -> int:
        return self._early.size_bytes if self._early else 0

    def take_if_long(self, groups: Groups) -> bool:
        """True if it took them all."""
        table = groups.table
        if groups.values < EARLY_FROM_VALUES_PER_KEY * len(table) or groups.size_bytes < EARLY_FROM_BYTES:
            return False
        self._early = self._early or self._begin()
        self._keep(self._reduced.reduce([(list(table), list(table.values()))]), self._early)
        return True

    def finish(self, held: Grouped) -> Groups:
        """All that the combiner has made. A key's values there come before any that are left in `held`."""
        early, self._early = self._early, None
        made = early or self._begin()
        self._keep(self._reduced.reduce(held.pop_repeated()), made)
        if early:
            self._keep(self._reduced.reduce(made.pop_repeated()), made)
        self._keep(self._reduced.teardown(), made)
        return made

    def _begin(self) -> Groups:
        self._reduced.setup()
        return Groups()

    def _keep(self, batches: Iterable[PairBatch], made: Groups) -> None:
        with self._reduced.placing():
            for pairs in batches:
                add_checked(made, pairs)
