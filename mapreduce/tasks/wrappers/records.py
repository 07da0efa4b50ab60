"""The mappers that take a dataset's records one at a time."""

from collections.abc import Iterator
from typing import Any

from mapreduce.config import Mapper, Pair
from mapreduce.core.primitives import as_dict, as_pairs, is_true
from mapreduce.tasks.wrappers.base import (
    Fields,
    Function,
    Label,
    Wrapper,
    either,
    fields_read,
    for_count,
    same,
)


class Passing(Wrapper, Mapper):
    """Passes each record on."""

    def map(self, key: Any, record: Any) -> list[Pair]:
        return [(None, record)]

    def fields_needed(self, later: Fields) -> Fields:
        return later


class Persisting(Passing):
    """Passes each record on to the program. Later jobs read them, and may ask for their columns' types."""


class Mapping(Wrapper, Mapper):
    """Gives the function's result for each record."""

    may_be_concurrent = True

    def map(self, key: Any, record: Any) -> list[Pair]:
        return [(None, self.function(record))]

    def pairs_of(self, record: Any, result: Any) -> list[Pair]:
        return [(None, result)]

    def fields_needed(self, later: Fields) -> Fields:
        return fields_read(self.function)


class FlatMapping(Wrapper, Mapper):
    """Gives the records that the function returns or yields."""

    gives_several = may_be_concurrent = True

    def map(self, key: Any, record: Any) -> Iterator[Pair]:
        return as_pairs(self.function(record))

    def pairs_of(self, record: Any, result: Any) -> Iterator[Pair]:
        return as_pairs(result)

    def fields_needed(self, later: Fields) -> Fields:
        return fields_read(self.function)


class Filtering(Wrapper, Mapper):
    """Passes on the records for which the function is true."""

    may_be_concurrent = True

    def map(self, key: Any, record: Any) -> list[Pair] | None:
        return [(None, record)] if is_true(self.function(record)) else None

    def pairs_of(self, record: Any, result: Any) -> list[Pair] | None:
        return [(None, record)] if result else None

    def fields_needed(self, later: Fields) -> Fields:
        return either(fields_read(self.function), later)


class Keying(Wrapper, Mapper):
    """Gives each record the function's result as its key. `as_key` and `as_value` fit the two for use."""

    def __init__(
        self, label: Label, function: Function, *, as_key: Function = same, as_value: Function = same
    ) -> None:
        super().__init__(label, function)
        self.as_key, self.as_value = as_key, as_value

    def map(self, key: Any, record: Any) -> list[Pair]:
        return [(self.as_key(self.function(record)), self.as_value(record))]

    def fields_needed(self, later: Fields) -> Fields:
        if self.as_value is for_count:  # A dict counts, whatever it holds.
            return fields_read(self.function)
        of_value = later if self.as_value in (same, as_dict) else fields_read(self.as_value)
        return either(fields_read(self.function), of_value)


class KeyBetween(Wrapper, Mapper):
    """Passes on the records whose keys are from `start` up to `stop`, which is left out."""

    def __init__(self, label: Label, start: int, stop: int) -> None:
        super().__init__(label)
        self.start, self.stop = start, stop

    def map(self, key: int, record: Any) -> list[Pair] | None:
        return [(None, record)] if self.start <= key < self.stop else None

    def fields_needed(self, later: Fields) -> Fields:
        return later


class KeepingKeys(Wrapper, Mapper):
    """Passes each record on with its key."""

    def __init__(self, label: Label) -> None:
        super().__init__(label)
        self.as_value: Function = same

    def map(self, key: Any, record: Any) -> list[Pair]:
        return [(key, self.as_value(record))]

    def fields_needed(self, later: Fields) -> Fields:
        return later


class Pairing(Wrapper, Mapper):
    """Makes a record of each pair."""

    def map(self, key: Any, value: Any) -> list[Pair]:
        return [(None, (key, value))]
