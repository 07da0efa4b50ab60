"""Reads a file of a table as that table's rows: with its columns and types, and without deleted ones."""

import pickle
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from copy import copy
from functools import lru_cache, partial
from typing import Any, NamedTuple

import pyarrow

from mapreduce.errors import facts_of, located
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.delta.schemas import arrow_schema
from mapreduce.formats.parquet import reading as parquet
from mapreduce.formats.parquet.casts import cast
from mapreduce.formats.parquet.records import chosen_columns, with_rows
from mapreduce.formats.parquet.schemas import Misfit, in_column
from mapreduce.formats.streams.source import Source
from mapreduce.formats.streams.wants import Wants

_schema_of = lru_cache(maxsize=8)(arrow_schema)


class FileFacts(NamedTuple):
    """What a table's log says of one file."""

    partition: dict[str, Any]
    deleted: bytes  # the positions of its deleted rows, as 64-bit numbers in order
    is_mapped: bool  # Its columns have other names than the table's.


def facts_of_file(source: Source) -> FileFacts:
    facts: FileFacts = pickle.loads(source.split.file.facts)
    return facts


def read_tables(source: Source, schema: str, columns: list[str] | None, most_bytes: int) -> Iterator[Batch]:
    """Yield the split's rows as tables of about `most_bytes`, which have only `columns` if it is given."""
    facts, declared = facts_of_file(source), _schema_of(schema)
    names = chosen_columns(source, columns, declared.names)
    stored = dict(zip(declared.names, _schema_of(schema, as_stored=facts.is_mapped), strict=True))
    # The case of a name does not count, and a file lacks the columns that were added after it.
    present = {name.lower(): name for name in parquet.stored_names(source)}
    read = {name: present.get(stored[name].name.lower()) for name in names if name not in facts.partition}

    unpruned = copy(source)
    unpruned.wants = Wants()  # The mapper's fields have the table's names, and not the file's.

    def column(name: str, table: Any, count: int) -> Any:
        kind = declared.field(name).type
        if not read.get(name):
            return pyarrow.repeat(pyarrow.scalar(facts.partition.get(name), kind), count)
        with in_column(name):
            array = cast(table[read[name]].combine_chunks(), stored[name].type)
            return array if array.type == kind else array.view(kind)

    for batch in parquet.read_tables(unpruned, list(filter(None, read.values())), most_bytes):
        for path, table in batch.records:
            try:
                rows = with_rows(batch.length, {name: column(name, table, batch.length) for name in names})
            except Misfit as error:
                source.fail(f"it does not fit the table's schema, {error}.")
            yield _without_deleted(path, rows, batch, memoryview(facts.deleted).cast("Q"))


def _without_deleted(path: str, rows: Any, batch: Batch, deleted: memoryview) -> Batch:
    """Return the rows of a batch that are not deleted. They keep their places in the file."""
    first = facts_of(batch.place(0))["line"] - 1
    gone = set(deleted[bisect_left(deleted, first) : bisect_left(deleted, first + len(rows))])
    kept = [row for row in range(len(rows)) if first + row not in gone] if gone else range(len(rows))
    if gone:
        rows = rows.take(pyarrow.array(kept, "int64")) if rows.num_columns else with_rows(len(kept), {})
    return Batch([(path, rows)], partial(_place, first, kept))


def _place(first: int, kept: Sequence[int], index: int) -> str:
    return located(f"row {first + kept[index] + 1}", line=first + kept[index] + 1)
