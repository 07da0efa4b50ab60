"""Loads the table in which a task looks its records up."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NoReturn

from framework.blocks import Block
from framework.executor.context import TaskContext
from framework.executor.spills import Extent, SpillFile
from mapreduce.core.errors import short_repr
from mapreduce.core.leaves.datasets import JoinTable, KeyCheck, first_form, values_of
from mapreduce.core.pickling import loads
from mapreduce.core.primitives import Table
from mapreduce.core.sorter import Sorter
from mapreduce.frozen import frozen
from mapreduce.tasks.joins.indexing import SideCensus

PAGE_BYTES = 16 << 10


@frozen
class Askers:
    """The tasks that ask for their matches, and the stage that answers them."""

    firsts: dict[str, int]  # for each stage that stores left records, the number of its first asker
    answers: str
    least_bytes: int  # A side whose table takes less is not asked for, since each task takes all of it.

    def number_of(self, task: TaskContext) -> int:
        """Return the number of a task that reads a share of the left records."""
        (first,) = (first for stage, first in self.firsts.items() if stage in task.sources)
        return first + task.attempt.task


class _WholeTables(dict[tuple[int, ...], JoinTable]):
    """The tables of whole sides that a process has made, by the salts of their blocks."""


@frozen
class IndexedSide:
    """Says where the records of one side are."""

    stages: tuple[str, ...]
    buckets: int
    census_stage: str
    budget_bytes: int
    askers: Askers | None = None

    def all_stages(self) -> tuple[str, ...]:
        """Return the stages that a task reads in order to make a table."""
        return (*self.stages, self.census_stage, *([self.askers.answers] if self.askers else []))

    def census(self, task: TaskContext) -> SideCensus:
        (census,) = map(loads, task.frames(self.census_stage))
        return census  # type: ignore[no-any-return]

    def is_asked_for(self, census: SideCensus) -> bool:
        return self.askers is not None and census.table_bytes >= self.askers.least_bytes

    def table(self, task: TaskContext) -> Table:
        """Return a table that has at least the matches of this task's records."""
        census = self.census(task)
        check = KeyCheck(census.keys, partial(_refuse, list(census.keys.values())))
        if self.askers and self.is_asked_for(census):
            return self._table_of(task.fetch(self.askers.answers, self.askers.number_of(task)), check, task)
        blocks = [block for stage in self.stages for block in task.fetch(stage, range(self.buckets))]
        # Each block has a random salt, which therefore tells it from any other.
        made, salts = task.site.memo.get(_WholeTables), tuple(block.salt for block in blocks)
        table = made.get(salts) or self._table_of(blocks, check, task)
        if isinstance(table, JoinTable):
            made[salts] = table
        return table

    def _table_of(self, blocks: list[Block], check: KeyCheck, task: TaskContext) -> Table:
        table = JoinTable(check)
        for frame in task.read(blocks):
            table.add(frame)
            if table.size_bytes > self.budget_bytes // 2:
                del table
                return SpilledTable(task.read(blocks), check, self.budget_bytes, task)
        table.seal()
        return table


def _refuse(keys: list[Any]) -> NoReturn:
    examples = " and ".join(map(short_repr, keys[:3]))
    raise TypeError(
        f"this key can never match the other side's, which are like {examples}. "
        "Give the keys one type, as with the reader's types=."
    )


class SpilledTable:
    """Holds records on disk in the order of their keys, and in memory only the first key of each page."""

    def __init__(
        self, frames: Iterable[bytes], check: KeyCheck, budget_bytes: int, task: TaskContext
    ) -> None:
        sorter = Sorter(budget_bytes, task.spills)
        for frame in frames:
            sorter.add(frame)
        self._check, self._file = check, SpillFile(task.spills, "table")
        self._firsts: list[bytes] = []
        self._pages: list[Extent] = []
        for page in sorter.stream().frames(PAGE_BYTES):
            self._firsts.append(first_form(page))
            self._pages.append(self._file.write([page]))
        task.stats["spills"] += sorter.spills + 1

    def matches(self, form: bytes) -> Iterator[Any]:
        if not self._check.allows(form):
            return
        # The key's first records may lie at the end of the page before the first that begins with it.
        start, stop = max(0, bisect_left(self._firsts, form) - 1), bisect_right(self._firsts, form)
        for page in chain.from_iterable(map(self._file.read, self._pages[start:stop])):
            yield from values_of(page, form)
