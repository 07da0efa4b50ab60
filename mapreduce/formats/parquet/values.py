"""Turns Arrow columns into Python values.

A date, time or duration that Python's own types would change becomes `Ticks`, a count of its stored units.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

import pyarrow
from pyarrow import compute, types

from mapreduce.core.durations import NANOSECONDS
from mapreduce.formats.cells import Interval, Map, Ticks
from mapreduce.formats.parquet import tensors
from mapreduce.formats.parquet.extensions import from_pandas_type
from mapreduce.formats.parquet.schemas import OF_PANDAS, Misfit, entries, is_list

_MOST_INT64 = (1 << 63) - 1

Int96 = Callable[[Any, Any], list[Any]]


def to_values(array: Any, wrapped: Any, int96: Int96) -> list[Any]:
    """Return the Python values of a column.

    A column with INT96 timestamps is read twice. In `array` they are in microseconds, which fit any date.
    `wrapped` is the same column with any INT96 timestamps read in nanoseconds, which may wrap around for
    distant dates. INT96 is Parquet's old type for timestamps. Where the two columns differ in type, `int96`
    gets both and returns the values.
    """
    kind = array.type
    if tensors.is_fixed(kind) or tensors.is_ragged(kind):
        return tensors.arrays_in(array)
    if _is_plain(kind):
        return array.to_pylist()  # type: ignore[no-any-return]
    if types.is_dictionary(kind):
        return to_values(array.dictionary_decode(), wrapped.dictionary_decode(), int96)
    if types.is_run_end_encoded(kind):
        decoded = compute.run_end_decode(array)
        return to_values(decoded, decoded, int96)
    if getattr(kind, "extension_name", "") in OF_PANDAS:
        return from_pandas_type(array)
    if types.is_interval(kind):
        return [None if cell is None else _interval(cell) for cell in array.to_pylist()]
    if isinstance(kind, pyarrow.BaseExtensionType):
        return to_values(array.storage, wrapped.storage, int96)
    if types.is_union(kind):
        return _members(array, int96)
    if types.is_map(kind):
        pairs, twins = entries(array), entries(wrapped)
        sides = _fields(pairs.flatten(), twins.flatten(), int96)
        return _cut(zip(*sides, strict=True), pairs, Map)
    if is_list(kind):
        return _cut(to_values(array.flatten(), wrapped.flatten(), int96), array, list)
    if types.is_struct(kind):
        names = [field.name for field in kind]
        if len(set(names)) < len(names):
            raise Misfit(f"it has two fields of one name, in {kind}")
        rows = zip(array.is_valid().to_pylist(), *_fields(array, wrapped, int96), strict=True)
        return [dict(zip(names, cells, strict=True)) if valid else None for valid, *cells in rows]
    return times(array) if kind == wrapped.type else int96(array, wrapped)


def _is_plain(kind: Any) -> bool:
    """Return whether pyarrow's `to_pylist` gives the right values for this type."""
    if tensors.is_fixed(kind) or tensors.is_ragged(kind):
        return False
    if types.is_dictionary(kind):
        return _is_plain(kind.value_type)
    if isinstance(kind, pyarrow.BaseExtensionType):
        return kind.extension_name not in OF_PANDAS and _is_plain(kind.storage_type)
    fields = [kind.field(index) for index in range(kind.num_fields)]
    if types.is_temporal(kind) or types.is_map(kind) or len({field.name for field in fields}) < len(fields):
        return False
    return all(_is_plain(field.type) for field in fields)


def _fields(structs: Any, wrapped: Any, int96: Int96) -> list[list[Any]]:
    """Return the values of each field of a column of structs."""
    fields = zip(structs.flatten(), wrapped.flatten(), strict=True)
    return [to_values(field, twin, int96) for field, twin in fields]


def _members(unions: Any, int96: Int96) -> list[Any]:
    """Return the value of the member that each row of a union has."""
    members = (pyarrow.repeat(row.value, 1) if row.is_valid else pyarrow.nulls(1) for row in unions)
    return [to_values(member, member, int96)[0] for member in members]


def _cut(items: Iterable[Any], lists: Any, make: type[list[Any]]) -> list[Any]:
    """Cut the items of a column of lists into one list for each row, of the class `make`."""
    rest = iter(items)
    return [None if size is None else make(islice(rest, size)) for size in lists.value_lengths().to_pylist()]


def _interval(cell: tuple[int, int, int]) -> timedelta | Interval:
    """Return an interval as a timedelta if one equals it, and otherwise as an `Interval`."""
    months, days, nanoseconds = cell
    if months or nanoseconds % 1000 or abs(days) >= timedelta.max.days // 2:
        return Interval(months, days, nanoseconds)
    return timedelta(days, microseconds=nanoseconds // 1000)


def times(array: Any) -> list[Any]:
    """Return the values of a column of dates, times or durations, as `Ticks` where they would change."""
    try:
        values: list[Any] = array.to_pylist()
    except (OverflowError, ValueError):  # One is past the year 9999, or has nanoseconds without pandas.
        values = list(map(_time, array))
    for index, count in _misread_counts(array):
        values[index] = Ticks(count, array.type)
    return values


def _misread_counts(array: Any) -> Iterator[tuple[int, int]]:
    """Yield the index and the stored count of each cell for which pyarrow silently gives another value."""
    kind, unit = array.type, getattr(array.type, "unit", "")
    if unit == "ns" or (types.is_duration(kind) and unit in ("s", "ms")):
        # It gives NaT for the least count of nanoseconds, and a duration's microseconds must fit in 64 bits.
        most = _MOST_INT64 if unit == "ns" else _MOST_INT64 * NANOSECONDS["us"] // NANOSECONDS[unit]
        step = NANOSECONDS["us"] if types.is_time(kind) else 1  # A time of day would lose its nanoseconds.
        for index, count in enumerate(array.view(pyarrow.int64()).to_pylist()):
            if count and (count % step or abs(count) > most):
                yield index, count
    if types.is_time(kind):  # It gives 24:00, the end of a day, as its beginning.
        counts = array.view(pyarrow.int32() if types.is_time32(kind) else pyarrow.int64())
        is_late = compute.greater_equal(counts, NANOSECONDS["D"] // NANOSECONDS[unit])
        for index in compute.indices_nonzero(is_late).to_pylist():
            yield index, counts[index].as_py()


def _time(scalar: Any) -> Any:
    """Return the value of one date, time or duration, as `Ticks` if pyarrow refuses it."""
    try:
        return scalar.as_py()
    except (OverflowError, ValueError):
        return Ticks(scalar.value, scalar.type)
