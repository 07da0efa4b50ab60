"""The columns that an input file gets from its partition folders, with their types.

These are Hive folders, such as `day=2026-03-01/`. If a job wrote them, it recorded the types in its manifest,
which is normally the file `_SUCCESS`. Otherwise a column holds integers or strings.
"""

import re
from typing import Any

from mapreduce.formats.columns.hive import KINDS, is_integer, is_sql_null, partition_of
from mapreduce.formats.columns.times import Ambiguous
from mapreduce.formats.columns.typed import Types, Unfit, from_text
from mapreduce.formats.streams.source import Source


def partition_types(source: Source) -> Types:
    """Return the type of each partition column: as the manifest has it, or else as its folders look."""
    found = {name: int if name in source.integer_columns else str for name in partition_of(source.path)}
    return found | _recorded_types(source)


def _recorded_types(source: Source) -> Types:
    """Return the types that the manifest has for the file's partition columns."""
    names = partition_of(source.path)
    return {name: KINDS.get(kind, str) for name, kind, _ in source.split.file.columns if name in names}


def _texts(source: Source) -> dict[str, str | None]:
    """Return the text of each partition column, or None for a null. Fail the job if one is not UTF-8."""
    texts, types = partition_of(source.path), partition_types(source)
    texts |= {name: None for name, text in texts.items() if is_sql_null(text) and types[name] is not str}
    # The manifest has the whole text of a value that was too long for its folder's name.
    texts |= {name: text for name, _, text in source.split.file.columns if text}
    for name, text in texts.items():
        if re.search("[\ud800-\udfff]", f"{name}{text}"):
            source.fail(
                f"its folder for the column {name!r} is not UTF-8, once its % escapes are decoded. "
                "Rename the folder, with %25 for a percent sign."
            )
    return texts


def partition_cells(source: Source) -> dict[str, Any]:
    """Return the partition columns as the cells of a CSV file would hold them."""
    return {name: text or "" for name, text in _texts(source).items()}


def recorded_partition(source: Source, types: Types) -> dict[str, Any]:
    """Return the values of the partition columns that have a type in the manifest and none in `types`."""
    names = [name for name in _recorded_types(source) if name not in types]
    partition = typed_partition(source, {}) if names else {}
    return {name: partition[name] for name in names}


def typed_partition(source: Source, types: Types) -> dict[str, Any]:
    """Return the values of all the partition columns. `types` outranks `partition_types`."""
    partition: dict[str, Any] = _texts(source)
    recorded = _recorded_types(source)
    for name, kind in partition_types(source).items():
        text = partition[name]
        if text is None:
            continue
        is_guessed = kind is int and name not in recorded and name not in types
        if is_guessed and not is_integer(text):
            continue  # The folders within an archive had no say in which columns are integers.
        try:
            partition[name] = from_text(text, types.get(name, kind))
        except Ambiguous:
            source.fail(f"in the folder for the column {name!r}, the day and the month could be swapped.")
        except Unfit as error:
            source.fail(f"in the folder for the column {name!r}, {error}.")
    return partition
