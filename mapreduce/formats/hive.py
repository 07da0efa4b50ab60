"""Hive's partition folders, such as `region=north/`, which hold a column that the files in them lack."""

import re
from collections.abc import Collection, Iterable

HiveColumns = dict[str, str | int | None]

_FOLDER = re.compile(r"(?<![^/])([\w%][\w %.-]*)=([^/]*)(?=/)")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # not 007, whose zeros would be lost
_NULL = "__HIVE_DEFAULT_PARTITION__"


def partition_of(path: str, integers: Collection[str] = ()) -> HiveColumns:
    return {
        name: int(text) if text and name in integers and _INTEGER.fullmatch(text) else text
        for name, text in _folders(path)
    }


def integer_columns(paths: Iterable[str]) -> tuple[str, ...]:
    """Judged over the whole input, so that a column has one type."""
    values = {folder for path in paths for folder in _folders(path)}
    texts = {name for name, text in values if text is not None and not _INTEGER.fullmatch(text)}
    return tuple(sorted({name for name, _ in values} - texts))


def _folders(path: str) -> list[tuple[str, str | None]]:
    if "=" not in path:
        return []
    from urllib.parse import unquote

    if path.startswith(("http://", "https://")):
        path = unquote(path.partition("?")[0])
    return [(unquote(name), None if text == _NULL else unquote(text)) for name, text in _FOLDER.findall(path)]
