"""What makes a dataset's records of groups, and of the results of built-in reducers."""

from collections.abc import Iterator, Sequence
from typing import Any

from mapreduce.config import Mapper, Pair, Reducer
from mapreduce.context import LOST_PATHS
from mapreduce.core.primitives import Row, as_pairs, extended, named
from mapreduce.counts import ValueCount
from mapreduce.tasks.wrappers.base import Label, Wrapper, as_tuple, same


class EachRecord(Wrapper, Reducer):
    """Passes on all of a group's records."""

    def reduce(self, key: Any, records: Sequence[Any]) -> Iterator[Pair]:
        for record in records:
            yield None, record


class FirstRecord(Wrapper, Reducer):
    """Passes on the first of a group's records."""

    def reduce(self, key: Any, records: Sequence[Any]) -> Iterator[Pair]:
        yield None, records[0]


class GroupMapping(Wrapper, Reducer):
    """Gives the records that the function returns or yields for each group."""

    def setup(self) -> None:
        self.context._withhold("path", LOST_PATHS)

    def reduce(self, key: Any, records: Sequence[Any]) -> Iterator[Pair]:
        yield from as_pairs(self.function(key, records))


class Aggregated(Wrapper, Mapper):
    """Makes a dict of a group's key and its results. The function gives the key's value for each name."""

    def __init__(self, label: Label, key_names: tuple[Any, ...], names: tuple[str, ...], *, is_tuple: bool):
        super().__init__(label, same if is_tuple else as_tuple)
        self.key_names, self.names = key_names, names

    def map(self, key: Any, results: Row) -> list[Pair]:
        return [(None, extended(named(self.key_names, self.function(key)), results, self.names, self.names))]


class Counted(Wrapper, Mapper):
    """Makes a record of a value and its count."""

    def map(self, key: Any, count: int) -> list[Pair]:
        return [(None, ValueCount(key, count))]
