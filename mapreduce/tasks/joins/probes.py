"""The mappers that look the records of a join's left side up in its right side.

Each gets a record with its key. A field of the right side is **shared** if left records have it too, and then
takes the suffix. That must hold for all joined records or for none, or one column would mix both sides.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

from framework.errors import TaskError
from framework.plan import DISAGREED, Metrics, agree
from mapreduce.config import Mapper, Pair
from mapreduce.context import task_of
from mapreduce.core.primitives import Row, extended, has_match, records_matching
from mapreduce.frozen import frozen
from mapreduce.tasks.wrappers.base import Fields, Label, Wrapper, either

if TYPE_CHECKING:
    from mapreduce.core.leaves.datasets import JoinTable
    from mapreduce.tasks.joins.tables import IndexedSide

RIGHT, LEFT = "right", "left"  # as the names of a step's side inputs

_RAGGED = (
    "some left records have a field that the right side has too, and others lack it, so suffix= cannot say "
    "which side it is from. Give all left records the same fields, or rename it on one side."
)


class Probe(Wrapper, Mapper):
    """Has a table of the other side's records. The planner says where its sides are."""

    other = RIGHT  # the side that it looks records up in
    sides: dict[str, IndexedSide]
    step: int  # its step's number
    table: JoinTable
    is_cheap = False

    def with_sides(self, sides: dict[str, IndexedSide], step: int) -> Probe:
        planned = copy(self)
        planned.sides, planned.step = sides, step
        return planned

    def setup(self) -> None:
        if "table" not in vars(self):  # It is set up for each file of its task.
            self.table = self.sides[self.other].table(task_of(self.context))
            self.prepare()

    def prepare(self) -> None:
        """Learn what it needs of the sides, once in each task."""


class Sifting(Probe):
    """Passes on the records that have a match, or else those that have none."""

    def __init__(self, label: Label, *, keeps_matched: bool) -> None:
        super().__init__(label)
        self.keeps_matched = keeps_matched

    def map(self, key: Any, record: Any) -> list[Pair] | None:
        return [(None, record)] if has_match(self.table, key) == self.keeps_matched else None

    def fields_needed(self, later: Fields) -> Fields:
        return later


class Combining(Probe):
    """Gives dicts that have the fields of both sides."""

    wanted: Fields = None  # the only fields that are needed of the two sides, if a rule has found them

    def __init__(self, label: Label, on: tuple[str, ...], suffix: str | None) -> None:
        super().__init__(label)
        self.on, self.suffix = on, suffix  # `on` has the key's fields that both sides call the same.

    def fields_needed(self, later: Fields) -> Fields:
        if later is None or not self.suffix:
            return later
        return later | {name.removesuffix(self.suffix) for name in later}

    def names_of(self, side: str) -> tuple[Any, ...]:
        """Return the wanted fields that any record of a side has."""
        names = self.sides[side].census(task_of(self.context)).names
        return tuple(name for name in names if self.wanted is None or name in self.wanted)

    @cached_property
    def added(self) -> tuple[Any, ...]:
        """The fields that the right side adds."""
        return tuple(name for name in self.names_of(RIGHT) if name not in self.on)

    def renamed(self, shared: tuple[Any, ...]) -> tuple[Any, ...]:
        """Return the names that the added fields get, given which of them are shared."""
        names = tuple(f"{name}{self.suffix}" if name in shared else name for name in self.added)
        if twice := [name for name in set(names) if names.count(name) > 1]:
            raise ValueError(f"with suffix={self.suffix!r}, two fields would be called {min(twice)!r}")
        return names


class Joining(Combining):
    """Gives a record for each match of each left record, and in a left join also for one that has none."""

    gives_several = True

    def __init__(
        self, label: Label, on: tuple[str, ...], suffix: str | None, *, keeps_unmatched: bool
    ) -> None:
        super().__init__(label, on, suffix)
        self.keeps_unmatched = keeps_unmatched

    def prepare(self) -> None:
        self.names = self.new_names = self.added
        self.shared: tuple[Any, ...] = ()
        self.is_settled = not self.suffix

    def map(self, key: Any, row: Row) -> Iterator[Pair]:
        is_matched = False
        for other in records_matching(self.table, key):
            is_matched = True
            yield None, self._joined(row, other)
        if self.keeps_unmatched and not is_matched:
            yield None, self._joined(row, {})

    def _joined(self, row: Row, other: Row) -> Row:
        if not self.is_settled:
            self._settle(row)
        for name in self.shared:
            if name not in row:
                raise ValueError(_RAGGED)
        try:
            return extended(row, other, self.names, self.new_names)
        except ValueError:
            if self.suffix and any(name in row and name not in self.shared for name in self.names):
                raise ValueError(_RAGGED) from None
            raise

    def _settle(self, row: Row) -> None:
        """Take the shared fields from the task's first joined record, and report them."""
        self.shared = tuple(name for name in self.names if name in row)
        self.new_names, self.is_settled = self.renamed(self.shared), True
        finding = {SameShared(self.step, self.label).finding: ascii(self.shared).encode()}
        agree(task_of(self.context).agreed, finding)


class Padding(Combining):
    """Gives a record for each right record that no left one matches, with None for the left side's fields."""

    other = LEFT

    def prepare(self) -> None:
        left = self.names_of(LEFT)
        self.blank = dict.fromkeys(left or self.on)
        self.names = self.added
        self.new_names = self.renamed(tuple(name for name in self.names if self.suffix and name in left))

    def map(self, key: Any, record: Any) -> list[Pair] | None:
        if has_match(self.table, key):
            return None
        row = dict(self.blank)
        for name in self.on:
            if name in record:  # Otherwise it is a position or a property.
                row[name] = record[name]
        return [(None, extended(row, record, self.names, self.new_names))]

    def fields_needed(self, later: Fields) -> Fields:
        return either(super().fields_needed(later), frozenset(self.on))


@frozen
class SameShared:
    """Checks that all the tasks of a join have found the same shared fields."""

    step: int
    label: Label

    @property
    def finding(self) -> str:
        return f"{self.step} shared"

    def check_total(self, metrics: Metrics) -> None:
        if metrics.agreed.get(self.finding) == DISAGREED:
            raise TaskError(
                f'Job failed in step "{self.label.shown}"\n{self.label.caller}\nValueError: {_RAGGED}'
            )
