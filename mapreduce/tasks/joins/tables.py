"""Loads the table in which a task looks its records up."""

import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NoReturn

from framework.blocks import Block
from framework.executor.context import TaskContext
from framework.executor.spills import Extent, SpillFile
from mapreduce.core.errors import short_repr
from mapreduce.core.leaves.datasets import JoinTable, KeyCheck, first_form, values_of
from mapreduce.core.pickling import loads
from mapreduce.core.sorter import Sorter
from mapreduce.frozen import frozen
from mapreduce.tasks.joins.indexing import SideCensus

PAGE_BYTES = 8 << 10
# A round asks each bucket for about this much. Less would make many tiny blocks, and more slow look-ups.
ANSWER_BYTES = 128 << 10

# The table of each running task that asks for its matches. Its feed fills it again for each round.
_TABLES_OF_ASKERS = weakref.WeakKeyDictionary[TaskContext, JoinTable]()


@frozen
class Askers:
    """The tasks that ask for their matches, and the stage that answers them."""

    firsts: dict[str, int]  # for each stage that stores left records, the number of its first reader
    tasks: int  # the most that there may be
    answers: str
    least_bytes: int  # A side whose table takes less is not asked for, since each task takes all of it.

    def number_of(self, task: TaskContext, its_round: int) -> int:
        """Return the number that stands for one round of a task that reads a share of the left records."""
        (first,) = (first for stage, first in self.firsts.items() if stage in task.sources)
        return its_round * self.tasks + first + task.attempt.task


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

    def records_per_round(self, task: TaskContext) -> int | None:
        """Return how many left records are asked for at once, or None if each task takes the whole side."""
        census = self.census(task)
        if self.askers is None or census.table_bytes < self.askers.least_bytes:
            return None
        round_bytes = min(self.budget_bytes // 4, self.buckets * ANSWER_BYTES)
        return round_bytes * census.records // max(1, census.table_bytes)

    def table(self, task: TaskContext) -> JoinTable:
        """Return the table in which this task finds the matches of its present records."""
        keys = self.census(task).keys
        table = JoinTable(KeyCheck(keys, partial(_refuse, list(keys.values()))))
        if self.records_per_round(task) is not None:
            return _TABLES_OF_ASKERS.setdefault(task, table)
        blocks = [block for stage in self.stages for block in task.fetch(stage, range(self.buckets))]
        # Each block has a random salt, which therefore tells it from any other.
        made, salts = task.site.memo.get(_WholeTables), tuple(block.salt for block in blocks)
        if salts in made:
            return made[salts]
        self.fill(table, blocks, task)
        return table if table.on_disk else made.setdefault(salts, table)

    def fill(self, table: JoinTable, blocks: list[Block], task: TaskContext) -> None:
        """Give a table the records of these blocks, in place of any that it has."""
        table.clear()
        for frame in task.read(blocks):
            table.add(frame)
            if table.size_bytes > self.budget_bytes // 2:
                table.clear()
                table.on_disk = _Pages(task.read(blocks), self.budget_bytes, task)
                return
        table.seal()


def _refuse(keys: list[Any]) -> NoReturn:
    examples = " and ".join(map(short_repr, keys[:3]))
    raise TypeError(
        f"this record's key can never match the other side's, which are like {examples}. "
        "Give the keys one type, as with the reader's types=."
    )


class _Pages:
    """Holds records on disk in the order of their keys, and in memory only the first key of each page."""

    def __init__(self, frames: Iterable[bytes], budget_bytes: int, task: TaskContext) -> None:
        sorter = Sorter(budget_bytes, task.spills)
        for frame in frames:
            sorter.add(frame)
        self._file = SpillFile(task.spills, "table")
        self._firsts: list[bytes] = []
        self._pages: list[Extent] = []
        for page in sorter.stream().frames(PAGE_BYTES):
            self._firsts.append(first_form(page))
            self._pages.append(self._file.write([page]))
        task.stats["spills"] += sorter.spills + 1
        self._open = self._file.path.open("rb", buffering=0)
        weakref.finalize(self, self._open.close)
        self._file.remove()  # Its room is free again as soon as it is closed.

    def matches(self, form: bytes) -> Iterator[Any]:
        # The key's first records may lie at the end of the page before the first that begins with it.
        start, stop = max(0, bisect_left(self._firsts, form) - 1), bisect_right(self._firsts, form)
        for number in range(start, stop):
            (page,) = self._file.read_from(self._open, self._pages[number])
            yield from values_of(page, form)
