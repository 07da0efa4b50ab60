"""The columns that an input file gets from its partition folders, with their types."""

import re
from typing import Any

from mapreduce.formats.columns.hive import KINDS, is_integer, is_sql_null, partition_of
from mapreduce.formats.columns.typed import Types, Unfit, from_text
from mapreduce.formats.streams.source import Source


def partition_types(source: Source) -> Types:
    """Of the columns of a file's partition folders: as their manifest has them, or else as they look."""
    found = {name: int if name in source.integer_columns else str for name in partition_of(source.path)}
    return found | _recorded_types(source)


def _recorded_types(source: Source) -> Types:
    names = partition_of(source.path)
    return {name: KINDS.get(kind, str) for name, kind, _ in source.split.file.columns if name in names}


def _texts(source: Source) -> dict[str, str | None]:
    texts, types = partition_of(source.path), partition_types(source)
    nulls = {name: None for name, text in texts.items() if is_sql_null(text) and types[name] is not str}
    texts |= nulls | {name: text for name, _, text in source.split.file.columns if text}
    for name, text in texts.items():
        if re.search("[\ud800-\udfff]", f"{name}{text}"):
            source.fail(
                f"its folder for the column {name!r} is not UTF-8, once its % escapes are decoded. "
                "Rename the folder, with %25 for a percent sign."
            )
    return texts


def partition_cells(source: Source) -> dict[str, Any]:
    """As a CSV file would hold them."""
    return {name: text or "" for name, text in _texts(source).items()}


def recorded_partition(source: Source, types: Types) -> dict[str, Any]:
    """The columns that only a manifest gives a type."""
    names = [name for name in _recorded_types(source) if name not in types]
    partition = typed_partition(source, {}) if names else {}
    return {name: partition[name] for name in names}


def typed_partition(source: Source, types: Types) -> dict[str, Any]:
    """The columns of a file's partition folders."""
    partition: dict[str, Any] = _texts(source)
    recorded = _recorded_types(source)
    for name, kind in partition_types(source).items():
        # The folders within an archive had no say in which columns are integers.
        guessed = kind is int and name not in recorded
        if (text := partition[name]) is None or (name not in types and guessed and not is_integer(text)):
            continue
        try:
            partition[name] = from_text(text, types.get(name, kind))
        except Unfit as error:
            source.fail(f"in the folder for the column {name!r}, {error}.")
    return partition
