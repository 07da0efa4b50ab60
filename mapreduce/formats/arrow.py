"""Python values to Arrow columns, without the conversions that pyarrow would make silently."""

import datetime
import enum
import functools
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import pyarrow

from mapreduce.shuffle.ordering import stable_sort

# A class counts as the first of these that it derives from. Values of two have no type in common.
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
    "dict": dict,
}


class Misfit(Exception):
    """Values that one column cannot hold unchanged."""


def column(name: str, cells: list[Any], kind: Any) -> Any:
    """With no `kind`, the type follows the cells."""
    try:
        if kind is not None and pyarrow.types.is_map(kind):
            return pyarrow.array(cells, kind)
        array = pyarrow.array(_prepared(cells))  # and then a cast, which refuses to round
        if kind is None and pyarrow.types.is_decimal128(array.type):
            kind = pyarrow.decimal128(38, max(18, array.type.scale))  # else each part has its own precision
        return array if kind is None else _cast(array, kind)
    except (Misfit, pyarrow.ArrowException, OverflowError, UnicodeError, RecursionError) as error:
        raise Misfit(f"in the column {name!r}: {error}") from None


def joined(tables: list[Any]) -> Any:
    kinds = {
        kind for table in tables for field in table.schema for kind in _leaves(field.type, (field.name,))
    }
    for place, kind in kinds:
        if kind == pyarrow.string() and (place, pyarrow.binary()) in kinds:
            raise Misfit(f"in the column {place[0]!r}: it holds both bytes and str")
    return pyarrow.concat_tables(tables, promote_options="permissive").combine_chunks()


def _prepared(cells: list[Any]) -> list[Any]:
    """At every depth: sets become sorted lists, enums their values, and a mixture is refused."""
    kinds = set(map(type, cells))
    if any(issubclass(kind, set | frozenset | enum.Enum) for kind in kinds):
        return _prepared(list(map(_plain, cells)))
    families = set(filter(None, map(_family, kinds)))
    if len(families) > 1:
        raise Misfit(f"it holds both {' and '.join(sorted(families)[:2])} values")
    if families & {"datetime", "time"}:
        zoned = {cell.tzinfo is not None for cell in cells if hasattr(cell, "tzinfo")}
        if True in zoned and (False in zoned or "time" in families):
            raise Misfit("it holds times with a zone, which only a column of such datetimes can keep")
    if "list" in families:
        items = list(chain.from_iterable(cell for cell in cells if isinstance(cell, list | tuple)))
        if (changed := _prepared(items)) is not items:
            rest = iter(changed)
            return [list(islice(rest, len(c))) if isinstance(c, list | tuple) else c for c in cells]
    if "dict" in families:
        for field in dict.fromkeys(chain.from_iterable(cell for cell in cells if isinstance(cell, dict))):
            items = [cell.get(field) if isinstance(cell, dict) else None for cell in cells]
            if (changed := _prepared(items)) is not items:
                cells = [
                    {**c, field: item} if isinstance(c, dict) else c
                    for c, item in zip(cells, changed, strict=True)
                ]
    return cells


def _plain(cell: Any) -> Any:
    if isinstance(cell, set | frozenset):
        return stable_sort(list(cell))
    return cell.value if isinstance(cell, enum.Enum) else cell


@functools.cache
def _family(kind: type) -> str | None:
    return next((name for name, family in _FAMILIES.items() if issubclass(kind, family)), None)


def _cast(array: Any, kind: Any) -> Any:
    cast, types = array.cast(kind), pyarrow.types
    drops_time = types.is_timestamp(array.type) and types.is_date(kind) and not array.type.tz
    drops_size = types.is_boolean(kind) and (types.is_integer(array.type) or types.is_floating(array.type))
    if (drops_time or drops_size) and not cast.cast(array.type).equals(array):
        raise Misfit(f"a value does not fit {kind}")
    return cast


def _leaves(kind: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if not kind.num_fields:
        yield place, kind
    for field in map(kind.field, range(kind.num_fields)):
        yield from _leaves(field.type, (*place, field.name))
