"""What pandas, Spark and DuckDB mean by parts of their files that pyarrow takes for something else.

`Misfit` is the error for a column whose values cannot be given unchanged. INT96 is Parquet's old type of
timestamp, which Spark still writes.
"""

import re
import struct
from collections.abc import Iterator
from datetime import date
from typing import Any

import pyarrow
from pyarrow import compute, types

from mapreduce.core.durations import NANOSECONDS
from mapreduce.formats.parquet.extensions import check_readable
from mapreduce.formats.parquet.schemas import Misfit, entries, in_column, is_list

_EPOCH = date(1970, 1, 1)
# Spark's legacy calendar is partly Julian. It agrees with the usual one from this day and this time on.
_FIRST_DAY = (date(1582, 10, 15) - _EPOCH).days
_FIRST_NANOSECOND = (date(1900, 1, 1) - _EPOCH).days * NANOSECONDS["D"]


def range_indexes(schema: Any, rows: int) -> dict[str, range]:
    """Return the values of each named RangeIndex of pandas, which is stored as its bounds and no column."""
    found = {}
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["kind"] == "range" and index["name"] is not None:
            name, numbers = str(index["name"]), range(index["start"], index["stop"], index["step"])
            # With another length the metadata is left over from other rows, and pandas ignores it too.
            if len(numbers) == rows and name not in schema.names:
                found[name] = numbers
    return found


class Dialect:
    """Corrects or refuses the columns of one file that pyarrow would misread.

    `stored` names the columns that are read, and `int96` those of them that hold INT96 timestamps.
    """

    def __init__(self, file: Any, stored: list[str], int96: list[str]) -> None:
        self._intervals: list[str] = []
        for leaf in file.schema:
            if leaf.converted_type == "INTERVAL" and leaf.path in stored:
                self._intervals.append(leaf.path)
            elif leaf.converted_type == "INTERVAL" and leaf.path.split(".")[0] in stored:
                raise Misfit(f"it has an INTERVAL inside a column, at {leaf.path}")
        variants = re.findall(r"field_id=-?\d+ (.+) \(Variant\b", str(file.schema))
        for field in file.schema_arrow:
            if field.name in stored:
                with in_column(field.name):
                    check_readable(field)
                    if field.name in variants:
                        raise Misfit("it is a VARIANT, which has no Python value")
        marks = file.metadata.metadata or {}
        self._int96 = int96
        self._is_julian = _is_julian(marks, b"org.apache.spark.legacyDateTime", since=b"3.0.0")
        self._is_julian_int96 = _is_julian(marks, b"org.apache.spark.legacyINT96", since=b"3.1.0")

    def corrected(self, batch: Any) -> Any:
        """Return the batch with its INTERVALs decoded. Raise Misfit for a date that Spark has shifted."""
        for name in self._intervals:
            batch = batch.set_column(batch.schema.get_field_index(name), name, _intervals(batch[name]))
        if self._is_julian or self._is_julian_int96:
            for name in batch.schema.names:
                with in_column(name):
                    for leaf in _leaves(batch[name]):
                        self._check_calendar(leaf, name in self._int96)
        return batch

    def _check_calendar(self, array: Any, is_int96: bool) -> None:
        """Raise Misfit if a flat column has a date or time that Spark's two calendars disagree on."""
        kind = array.type
        if types.is_date32(kind) and self._is_julian:
            counts, first = array.view(pyarrow.int32()), _FIRST_DAY
        elif types.is_timestamp(kind) and self._is_julian_timestamp(kind, is_int96):
            counts, first = array.view(pyarrow.int64()), _FIRST_NANOSECOND // NANOSECONDS[kind.unit]
        else:
            return
        if compute.less(counts, first).true_count:
            raise Misfit(
                "it has a date before 1582 or a time before 1900 in Spark's legacy calendar, which would be "
                "read as another. Have Spark rewrite it, with spark.sql.parquet.datetimeRebaseModeInWrite "
                "and int96RebaseModeInWrite set to CORRECTED"
            )

    def _is_julian_timestamp(self, kind: Any, is_int96: bool) -> bool:
        if is_int96:
            return self._is_julian_int96
        return self._is_julian and bool(kind.tz)  # Spark never shifts a timestamp that has no zone.


def _is_julian(marks: dict[bytes, bytes], mark: bytes, since: bytes) -> bool:
    """Return whether Spark wrote the file in its legacy calendar.

    It did if the file's metadata has `mark`, or names a version of Spark before `since`, which had no other.
    """
    return mark in marks or marks.get(b"org.apache.spark.version", since) < since


def _leaves(array: Any) -> Iterator[Any]:
    """Yield the flat columns within a column, at any depth."""
    if types.is_map(array.type):
        yield from _leaves(entries(array))
    elif is_list(array.type):
        yield from _leaves(array.flatten())
    elif types.is_struct(array.type):
        for part in array.flatten():
            yield from _leaves(part)
    else:
        yield array


def _intervals(array: Any) -> Any:
    """Decode a column of Parquet's INTERVALs, which pyarrow gives as twelve bytes each."""

    def interval(stored: bytes) -> tuple[int, int, int]:
        months, days, milliseconds = struct.unpack("<III", stored)
        return months, days, milliseconds * NANOSECONDS["ms"]

    cells = [None if cell is None else interval(cell) for cell in array.to_pylist()]
    return pyarrow.array(cells, pyarrow.month_day_nano_interval())
