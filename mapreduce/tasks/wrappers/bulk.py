"""The mappers that take many of a dataset's records at once."""

from collections.abc import Iterator, Sequence
from typing import Any

from mapreduce.config import BatchMapper, Pair, TableMapper
from mapreduce.core.primitives import as_pairs
from mapreduce.tasks.wrappers.base import Function, Label, Wrapper


class BatchMapping(Wrapper, BatchMapper):
    """Gives the records that the function returns or yields for each list of records."""

    gives_several = may_be_concurrent = True

    def __init__(self, label: Label, function: Function, batch_size: int) -> None:
        super().__init__(label, function)
        self.batch_size = batch_size

    def map_batch(self, keys: list[Any], records: list[Any]) -> Iterator[Pair]:
        return as_pairs(self.function(records))

    def pairs_of(self, record: Any, result: Any) -> Iterator[Pair]:
        return as_pairs(result)


class TableMapping(Wrapper, TableMapper):
    """Gives the rows of the table that the function returns for each table."""

    def __init__(self, label: Label, function: Function, columns: Sequence[str] | None) -> None:
        super().__init__(label, function)
        self.columns = columns

    def map_table(self, table: Any) -> Any:
        return self.function(table)
