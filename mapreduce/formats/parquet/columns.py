"""Turns Python values into Arrow columns, without the conversions that pyarrow would make silently.

`Misfit` is the error which says that one column cannot hold some values unchanged. Three classes stand for
Parquet values that Python has no type for: `Ticks` is a time as a count of an Arrow type's units, `Map` is a
list of (key, value) pairs, and `Interval` is an SQL interval.
"""

import datetime
import enum
import functools
import operator
import sys
from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal
from itertools import chain
from types import NoneType
from typing import Any
from uuid import UUID

import pyarrow
from pyarrow import types

from mapreduce.core.durations import NANOSECONDS, nanoseconds_of
from mapreduce.core.missing import is_missing, may_be_missing
from mapreduce.core.ordering import stable_sort
from mapreduce.formats.cells import Interval, Map, Ticks
from mapreduce.formats.parquet import tensors
from mapreduce.formats.parquet.casts import cast, lists_of, maps_of
from mapreduce.formats.parquet.extensions import to_pandas_type
from mapreduce.formats.parquet.schemas import EMPTY, Misfit, common_type, is_list
from mapreduce.formats.values.arrays import as_numpy, taken_apart
from mapreduce.formats.values.libraries import derives_from, is_model, is_numpy, is_pandas, is_tensor

# A class belongs to the first of these families that it derives from. Values of two families have no Arrow
# type in common.
_FAMILIES: dict[str, Any] = {
    "bool": bool,
    "number": int | float | Decimal,
    "str": str,
    "bytes": bytes | bytearray | memoryview,
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
    "timedelta": datetime.timedelta,
    "list": list | tuple,
    "dict": Mapping,
}
_ARROW_UNITS = [("s", 1), ("ms", 1), ("us", 1), ("ns", 1)]  # as `numpy.datetime_data` gives them


def column(cells: list[Any], given: Any = None) -> Any:
    """Return the cells as an Arrow column of the `given` type, or else of the type that they need.

    Raise Misfit, or an error of pyarrow's, if one column cannot hold them all unchanged.
    """
    array = _array(cells, given)
    return array if given is None else cast(array, given)


def _array(cells: list[Any], given: Any) -> Any:
    """Return the cells as a column. `given` only guides the choice of its type, and the caller casts it."""
    kinds = set(map(type, cells)) - {NoneType}
    if (
        len(kinds) == 1
        and not is_list(given)
        and all(tensors.is_storable(cell) for cell in cells if cell is not None)
    ):
        return _by_type(cells, given) if _mixes_numpy_types(cells, kinds) else tensors.column_of(cells)
    if any(map(_stands_for_another, kinds)):
        plain = list(map(_plain, cells))
        if any(map(operator.is_not, plain, cells)):
            return _array(plain, given)
    if Interval in kinds:
        raise Misfit("it holds an interval with months or nanoseconds, which no duration equals")
    if any(is_pandas(kind, "Period", "Interval") for kind in kinds):
        return to_pandas_type(cells)
    # Beside other types, pyarrow would take NumPy's float16 0.1 for 0, and its largest uint64 for -1.
    if Ticks in kinds or _mixes_numpy_types(cells, kinds):
        return _by_type(cells, given)
    families = set(filter(None, map(_family, kinds)))
    wants_maps = Map in kinds or (given is not None and types.is_map(given))
    if wants_maps and families and families <= {"list", "dict"}:
        return _maps(cells, given)
    if len(families) > 1:
        raise Misfit(f"it holds both {' and '.join(sorted(families)[:2])} values")
    if families & {"list", "dict"}:
        if odd := [kind for kind in kinds if not _family(kind) and kind.__name__ != "ndarray"]:
            raise Misfit(f"it holds both {min(families)} and {odd[0].__name__} values")
        return _lists(cells, given) if "list" in families else _structs(cells, given)
    if families & {"datetime", "time", "timedelta"}:
        return _times(cells, kinds, min(families))
    if kinds == {UUID}:
        return pyarrow.array([None if cell is None else cell.bytes for cell in cells], pyarrow.uuid())
    if Decimal in kinds or (given is not None and types.is_decimal(given)):
        cells = [Decimal(cell) if type(cell) is int else cell for cell in cells]
    try:
        return pyarrow.array(cells)
    except OverflowError:  # Integers too large for int64 may still fit uint64.
        if kinds != {int}:
            raise
        return pyarrow.array(cells, pyarrow.uint64())


@functools.cache
def _family(kind: type) -> str | None:
    """Return the name of the family in `_FAMILIES` that a class belongs to, if any."""
    return next((name for name, family in _FAMILIES.items() if issubclass(kind, family)), None)


def _mixes_numpy_types(cells: list[Any], kinds: set[type]) -> bool:
    """Return whether some cells are NumPy's, and not all have the same class and dtype."""
    if not any(map(is_numpy, kinds)):
        return False
    return len(kinds) > 1 or len({cell.dtype for cell in cells if cell is not None}) > 1


def _stands_for_another(kind: type) -> bool:
    """Return whether `_plain` may replace a value of this class."""
    is_container = issubclass(kind, set | frozenset) or is_model(kind) or is_tensor(kind)
    return (
        is_container
        or issubclass(kind, enum.Enum)
        or may_be_missing(kind)
        or hasattr(kind, "__array_ufunc__")
        or derives_from(kind, "numpy", "void")
    )


def _plain(cell: Any) -> Any:
    """Return what is stored for a cell: the cell itself, or a stand-in such as a sorted list for a set."""
    if isinstance(cell, set | frozenset):
        return stable_sort(list(cell))
    if isinstance(cell, enum.Enum):
        return cell.value
    if is_missing(cell):
        return None
    if is_model(type(cell)):
        return cell.model_dump()
    if is_tensor(type(cell)):
        return as_numpy(cell)
    if is_pandas(type(cell), "Series"):
        raise Misfit("it holds a pandas Series, whose labels would be lost; give its to_dict() or tolist()")
    return _of_numpy(cell) if is_numpy(type(cell)) else cell


def _of_numpy(cell: Any) -> Any:
    """Return an array or scalar as it is if pyarrow reads it rightly, and otherwise in a simpler form."""
    numpy, dtype = sys.modules["numpy"], cell.dtype
    # pyarrow refuses days and hours, and takes a unit of ten seconds for one.
    has_odd_unit = dtype.kind in "Mm" and numpy.datetime_data(dtype) not in _ARROW_UNITS
    if isinstance(cell, numpy.generic) and not dtype.names:
        return _ticks(cell) if has_odd_unit else cell
    # It would also ignore a mask, and force objects into the type of the first.
    is_simple = type(cell) is numpy.ndarray and cell.ndim == 1 and dtype.isnative and dtype.kind not in "OV"
    return cell if is_simple and not has_odd_unit else taken_apart(cell)


def _ticks(time: Any) -> Ticks:
    """Return a NumPy time in a unit that Arrow has."""
    unit, _ = sys.modules["numpy"].datetime_data(time.dtype)
    if time.dtype.kind == "M" and unit in ("Y", "M", "W", "D"):
        return Ticks(int(time.astype("datetime64[D]").astype("int64")), pyarrow.date32())
    nanoseconds = nanoseconds_of(time)
    if nanoseconds is None:
        raise Misfit(f"{time!r} is no whole number of nanoseconds; give it another unit")
    unit = "ns" if unit == "ns" else "us"
    kind = pyarrow.timestamp(unit) if time.dtype.kind == "M" else pyarrow.duration(unit)
    return Ticks(nanoseconds // NANOSECONDS[unit], kind)


def _lengths(cells: list[Any]) -> Any:
    return pyarrow.array([None if cell is None else len(cell) for cell in cells], pyarrow.int32())


def _lists(cells: list[Any], given: Any) -> Any:
    """Return lists or tuples as a column of lists."""
    items = list(chain.from_iterable(cell for cell in cells if cell is not None))
    return lists_of(column(items, given.value_type if is_list(given) else None), _lengths(cells))


def _structs(cells: list[Any], given: Any) -> Any:
    """Return dicts as a column of structs, or of maps if they have no keys or some that are not strings."""
    names = list(dict.fromkeys(chain.from_iterable(filter(None, cells))))
    if not names or not all(isinstance(name, str) for name in names):
        return _maps(cells, given)
    is_given = given is not None and types.is_struct(given)
    known = {field.name: field.type for field in given} if is_given else {}
    fields = [column([cell.get(name) if cell else None for cell in cells], known.get(name)) for name in names]
    return pyarrow.StructArray.from_arrays(
        fields, names, mask=pyarrow.array([cell is None for cell in cells])
    )


def _maps(cells: list[Any], given: Any) -> Any:
    """Return dicts, or lists of (key, value) pairs, as a column of maps."""
    pairs: list[Any] = []
    for cell in filter(None, cells):
        pairs += cell.items() if isinstance(cell, Mapping) else cell
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise Misfit("a map must be a dict, or a list of (key, value) pairs")
    if not pairs:
        return pyarrow.array([None if cell is None else [] for cell in cells], EMPTY)
    is_given = given is not None and types.is_map(given)
    keys = column([key for key, _ in pairs], given.key_type if is_given else None)
    items = column([item for _, item in pairs], given.item_type if is_given else None)
    return maps_of(keys, items, _lengths(cells))


def _times(cells: list[Any], kinds: set[type], family: str) -> Any:
    """Return datetimes, times or timedeltas as a column, in nanoseconds if any cell needs those."""
    has_zones = [cell.tzinfo is not None for cell in cells if hasattr(cell, "tzinfo")]
    if any(has_zones) and (family == "time" or not all(has_zones)):
        raise Misfit("it holds times with a zone, which only a column of such datetimes can keep")
    if any(not _family(kind) for kind in kinds):
        raise Misfit(f"it holds both {family} and other values")
    array = pyarrow.array(cells)
    if all(kind.__module__ == "datetime" for kind in kinds):
        return array
    # What pandas' subclasses hold beyond the standard ones, pyarrow drops.
    if family == "datetime" and not all(1 <= cell.year <= 9999 for cell in cells if cell is not None):
        raise Misfit("a Timestamp is outside the years 1 to 9999; give it as a numpy.datetime64")
    if not any(getattr(cell, "nanosecond", 0) or getattr(cell, "nanoseconds", 0) for cell in cells):
        return array
    exact = pyarrow.timestamp("ns", array.type.tz) if family == "datetime" else pyarrow.duration("ns")
    return pyarrow.array(cells, exact)


def _by_type(cells: list[Any], given: Any) -> Any:
    """Convert the cells of each type apart, and join them in a type that holds them all."""
    places = defaultdict(list)
    for index, cell in enumerate(cells):
        detail = cell.type if type(cell) is Ticks else getattr(cell, "dtype", None)
        places[type(cell), detail].append(index)
    arrays = []
    for (kind, detail), indices in places.items():
        if kind is Ticks:
            arrays.append(pyarrow.array([cells[index].count for index in indices], detail))
        else:
            arrays.append(column([cells[index] for index in indices], given))
    common = functools.reduce(common_type, [array.type for array in arrays]) if given is None else given
    joined = pyarrow.concat_arrays([cast(array, common) for array in arrays])
    order = list(chain.from_iterable(places.values()))  # the index that each joined row had among the cells
    return joined.take(sorted(range(len(order)), key=order.__getitem__))
