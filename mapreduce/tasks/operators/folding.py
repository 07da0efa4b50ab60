"""Runs a built-in reducer: over a map task's pairs, and then over the states that those tasks sent.

The core's `Folder` is a table that folds each key's values into a state. It is no directory.
"""

from collections.abc import Iterator
from typing import cast

from framework.executor.context import TaskContext
from mapreduce.core.native import Checker, Collector, Folder, Loop, ResultLoop, Results, Writer
from mapreduce.core.sorter import MIN_BYTES, Sorter
from mapreduce.reducers import BuiltIn
from mapreduce.tasks.calling.errors import nowhere, user_code
from mapreduce.tasks.operators.reducing import KeyGroups, Reduced
from mapreduce.tasks.producer import GroupTrace, Producer

TABLE_BYTES = 64 << 20
TRIAL_BYTES = 256 << 10  # the size of the table in which `Checked` tries the folds out
# The most that a fold holds for one key before it goes on in a sorter, which is then quicker even in memory.
BAG_BYTES = 4 << 20


class Folding(Producer):
    """Gives a state for each key in place of its values. Only the shuffle's writer can take those."""

    def __init__(self, source: Producer, reducer: BuiltIn, task: TaskContext, budget_bytes: int) -> None:
        super().__init__(source.phase, budget_bytes)
        self._source, self._reducer, self._task = source, reducer, task

    def fill(self, out: Collector) -> Iterator[None]:
        """Fold the source's pairs, and hand the states to `out` when the table is full and at the end."""
        most_bytes = max(MIN_BYTES, min(self.budget_bytes // 8, TABLE_BYTES))
        folds = self._reducer.folds(_bag_bytes(self._reducer, self.budget_bytes))
        folder = Folder(folds, most_bytes, weighs_values=self._reducer._is_summary)
        for _ in self._source.fill(folder):
            if folder.over_budget:
                # This counts as a spill only if the budget has made the table smaller than is wanted.
                is_short_of_memory = most_bytes < TABLE_BYTES and folder.size_bytes >= most_bytes
                self._task.stats["spills"] += is_short_of_memory
                yield from self._drain(folder, out)
        yield from self._drain(folder, out)
        self._task.emitted_bytes += folder.emitted_bytes

    def _drain(self, folder: Folder, out: Collector) -> Iterator[None]:
        """Empty the table's states into the shuffle's writer, with pauses as in `fill`."""
        has_more = True
        while has_more:
            with user_code(self.phase, nowhere, self._task):
                has_more = folder.drain(cast(Writer, out))
            yield


class Checked(Producer):
    """Checks that pairs can be folded. The stage that folds them will not know where a bad one came from."""

    def __init__(self, source: Producer, reducer: BuiltIn) -> None:
        super().__init__(source.phase, source.budget_bytes)
        self._source, self._reducer = source, reducer

    def fill(self, out: Collector) -> Iterator[None]:
        """Pass the source's pairs on to `out`, and try the folds on them on the way."""
        checker = Checker(Folder(self._reducer.folds(), TRIAL_BYTES), out)
        for _ in self._source.fill(checker):
            yield
            checker.catch_up()


def _share_bytes(reducer: BuiltIn, budget_bytes: int) -> int:
    """Return one fold's share of the half of the budget that a key's values would take."""
    return budget_bytes // 2 // len(reducer.names() or [None])


def _bag_bytes(reducer: BuiltIn, budget_bytes: int) -> int:
    return max(MIN_BYTES, min(_share_bytes(reducer, budget_bytes) // 16, BAG_BYTES))


def results_of(sorter: Sorter, reducer: BuiltIn, task: TaskContext, budget_bytes: int) -> Results:
    """Return each key with its result, from the states in a sorter."""

    def new_sorter() -> Sorter:
        return Sorter(_share_bytes(reducer, budget_bytes), task.spills)

    folds = reducer.folds(_bag_bytes(reducer, budget_bytes), new_sorter)
    return Results(sorter.stream(), folds, reducer.names())


class Folded(Reduced):
    """Emits a built-in reducer's results. One that is None is emitted too, as SQL keeps a NULL."""

    def trace_groups(self) -> GroupTrace:
        """Return the default trace of each pair's group, since a result has the key of its group."""
        return GroupTrace()

    def reduce(self, groups: KeyGroups, out: Collector) -> Iterator[None]:
        """Add `groups` to `out` as they are, since each is a key with its finished result."""
        loop = ResultLoop(out) if isinstance(groups, Results) else Loop(out)
        loop.emit(groups)
        return self._pauses(loop, self.phase, self._partition, self._task)
