"""Many like values as a few large objects, which pickle writes and reads several times faster."""

from collections.abc import Iterable
from typing import Any

from mapreduce.shuffle.frames import dumps

# Strings joined into one; a list with the column of each place in a tuple; or the values as they are.
Column = str | list["Column"] | tuple[Any, ...]
_BETWEEN = "\0"
_MAX_WIDTH = 32


def pair_frame(pairs: list[Any]) -> bytes:
    return column_frame(*zip(*pairs, strict=True))


def column_frame(keys: Iterable[Any], values: Iterable[Any]) -> bytes:
    """For `Received.add_frame`."""
    return dumps(("pairs", to_column(tuple(keys)), to_column(tuple(values))))


def to_column(values: tuple[Any, ...], depth: int = 3) -> Column:
    kinds = set(map(type, values))
    if kinds == {str} and (text := _BETWEEN.join(values)).count(_BETWEEN) == len(values) - 1:
        return text
    if kinds == {tuple} and depth and 0 < len(values[0]) <= _MAX_WIDTH:
        try:
            return [to_column(place, depth - 1) for place in zip(*values, strict=True)]
        except ValueError:  # they differ in length
            pass
    return values


def from_column(column: Column) -> Iterable[Any]:
    if isinstance(column, str):
        return column.split(_BETWEEN)
    return zip(*map(from_column, column), strict=True) if isinstance(column, list) else column
