"""Turns one step's pairs into tables for a later step's TableMapper.

The tables have the columns that a Parquet file of those pairs would have. They travel in Arrow's stream
format, a table in each frame.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow

from mapreduce.formats.base.writer import PairBatch
from mapreduce.formats.columns.table_writer import ArrowRows, Row
from mapreduce.formats.parquet import Parquet
from mapreduce.formats.parquet.casts import cast_table
from mapreduce.formats.parquet.extensions import read_schema
from mapreduce.formats.parquet.schemas import common_schema, stored_schema
from mapreduce.formats.parquet.writing import as_tables, refusing_misfits


def tables_of(batches: Iterator[PairBatch | ArrowRows], layout: Parquet) -> Iterator[tuple[bytes, bytes]]:
    """Yield pairs as tables, each as its frame and its schema. The types follow each table's own values."""

    def rows(batch: PairBatch | ArrowRows) -> Iterable[Row | ArrowRows]:
        return layout.rows(batch) if isinstance(batch, list) else [batch]

    with refusing_misfits():
        for table in as_tables(layout, chain.from_iterable(map(rows, batches))):
            stream = pyarrow.BufferOutputStream()
            with pyarrow.ipc.new_stream(stream, table.schema) as writer:
                writer.write_table(table)
            yield stream.getvalue().to_pybytes(), table.schema.serialize().to_pybytes()


def agreed_schema(schemas: Iterable[bytes], optional: str | None) -> bytes:
    """Return a serialised schema that can hold the values of all these schemas.

    The column named `optional` is left out if it holds only nulls, unless it is the only column.
    """
    with refusing_misfits():
        common = common_schema(map(read_schema, dict.fromkeys(schemas)))
    fields = [field for field in common if not (field.name == optional and pyarrow.types.is_null(field.type))]
    return bytes(stored_schema(pyarrow.schema(fields or common)).serialize())


def table_in(frame: bytes, schema: bytes) -> Any:
    """Return a frame's table, with the columns of a schema that was agreed on."""
    with refusing_misfits():
        return cast_table(pyarrow.ipc.open_stream(frame).read_all(), read_schema(schema))
