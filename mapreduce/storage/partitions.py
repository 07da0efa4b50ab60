"""Partition folders, such as `day=2026-03-01/country=FR`, as paths within a table.

A table keeps the type of each partition column in the name of an empty dotfile, such as
`.partition_by.day.date`. Polars would refuse a Parquet table in which any other file had content.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date
from itertools import takewhile

from mapreduce.storage.inputs import is_skipped

NULL = "__HIVE_DEFAULT_PARTITION__"
_PARSERS: dict[str, Callable[[str], object]] = {
    "int": int,
    "float": float,
    "bool": ["false", "true"].index,
    "date": date.fromisoformat,
}
_TYPE_MARKER = re.compile(r"\.partition_by\.(.+)\.(str|int|float|bool|date)")


def is_partition_folder(name: str) -> bool:
    """Return whether a folder's name gives a column a value, as `day=2026-03-01` does."""
    return "=" in name and not is_skipped(name)


def partition_holding(path: str) -> str:
    """Return the partition folders that a file's path begins with, or "" if there are none."""
    return "/".join(takewhile(is_partition_folder, path.split("/")[:-1]))


def tables_above(folder: str) -> Iterator[tuple[str, str]]:
    """Yield the folders that a partition folder may be part of, nearest first, each with its path in them."""
    within: list[str] = []
    table, name = posixpath.split(folder.rstrip("/"))
    while is_partition_folder(name):
        within.insert(0, name)
        yield table, "/".join(within)
        table, name = posixpath.split(table.rstrip("/"))


def column_of(name: str) -> str:
    """Return the column that a partition folder stands for."""
    return _unescaped(name.partition("=")[0])


def columns_of(partition: str) -> tuple[str, ...]:
    """Return the columns that the folders of a partition's path stand for, outermost first."""
    return tuple(map(column_of, partition.split("/")))


def values_of(
    partition: str, types: Mapping[str, str], long_values: Mapping[str, str]
) -> tuple[str | None, ...]:
    """Return a partition's values as text. They are equal however its folders spell them.

    `types` has the name of each column's type. `long_values` has the whole value of each folder whose name
    had to be cut short.
    """
    values: list[str | None] = []
    for name in partition.split("/"):
        spelled = name.partition("=")[2]
        if spelled == NULL:
            values.append(None)
        elif types.get(column_of(name)) == "int" and spelled.isdecimal():
            # `month=03` and `month=3` are then one partition.
            values.append(str(int(spelled)))
        else:
            values.append(long_values.get(name) or _unescaped(spelled))
    return tuple(values)


def misfit_in(partition: str, types: Mapping[str, str]) -> str | None:
    """Say which of a partition's folders has a value that is not of its column's type, if any has."""
    for name in partition.split("/"):
        kind, spelled = types.get(column_of(name), ""), name.partition("=")[2]
        try:
            if kind in _PARSERS and spelled != NULL:
                _PARSERS[kind](_unescaped(spelled))
        except ValueError:
            return f"the folder {name} has no {kind} value"
    return None


def type_markers(partition: str, types: Mapping[str, str]) -> list[str]:
    """Return the names of the files that record these types, given any one of the table's partitions."""
    return [
        f".partition_by.{name.partition('=')[0]}.{kind}"
        for name in partition.split("/")
        if (kind := types.get(column_of(name)))
    ]


def is_type_marker(name: str) -> bool:
    """Return whether a file's name records the type of a partition column."""
    return bool(_TYPE_MARKER.fullmatch(name))


def marked_types(names: Iterable[str]) -> dict[str, str]:
    """Return the name of each column's type, given the entries of a table's folder."""
    return {_unescaped(match[1]): match[2] for name in names if (match := _TYPE_MARKER.fullmatch(name))}


def _unescaped(text: str) -> str:
    if "%" not in text:
        return text
    from urllib.parse import unquote

    return unquote(text)
