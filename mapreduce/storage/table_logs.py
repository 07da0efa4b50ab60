"""Refuses the files of tables whose log says which of them still count, such as Delta Lake's.

Such a table keeps the files of rows that it has deleted or changed, so its folders cannot simply be read.
"""

import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from mapreduce.errors import JobFailed
from mapreduce.storage.tree import Tree

_LOGS = {
    "_delta_log": "a Delta Lake table",
    "_spark_metadata": "the output of a Spark stream",
    ".hoodie": "a Hudi table",
}
_ICEBERG_METADATA = re.compile(r"(v\d+|\d{5,}-[0-9a-f-]+)(\.gz)?\.metadata\.json(\.gz)?")


def refuse_logged_tables(tree: Tree[Any], files: Iterable[str], pattern: str) -> None:
    """Raise JobFailed if one of these files belongs to a table with a log, such as Delta Lake's or Iceberg's.

    The files are those that a folder or a pattern has given. A job may read the log itself, by a pattern that
    names it.
    """
    entries = _folders_leading_to(tree.real_paths(files), pattern)

    def check(folder: str) -> None:
        with suppress(PermissionError):  # One may be allowed to see only what is below it.
            for log, kind in _LOGS.items():
                if tree.has_subfolder(folder, log):
                    raise _refusal(tree.shown(folder), kind, log)
            # Iceberg's folders have ordinary names, so they count only if the job's files lie in them.
            reads_data = "data" in entries[folder]
            reads_metadata_unasked = "metadata" in entries[folder] and "metadata" not in pattern
            if (reads_data or reads_metadata_unasked) and _has_iceberg_metadata(tree, folder):
                raise _refusal(tree.shown(folder), "an Iceberg table", "metadata")

    tree.each(check, sorted(entries))


def _folders_leading_to(files: Iterable[str], pattern: str) -> dict[str, set[str]]:
    """Return each folder above these files that could be their table, with its entries that lead to them."""
    entries: dict[str, set[str]] = {}
    for file in files:
        folder, name = posixpath.split(file)
        # The climb ends at the root, or at a name under which no table keeps rows. The file is then no data
        # of any table further up, so that table's log does not matter.
        while name and not _holds_no_rows(name, pattern):
            is_known = folder in entries
            entries.setdefault(folder, set()).add(name)
            # An earlier file has led through the folders above this one.
            if is_known:
                break
            folder, name = posixpath.split(folder)
    return entries


def _holds_no_rows(name: str, pattern: str) -> bool:
    """Return whether a name is a log that the pattern asks for, or one that tables put no data under."""
    if name in _LOGS:
        return name in pattern
    return name.startswith(("_", ".")) and "=" not in name


def _has_iceberg_metadata(tree: Tree[Any], folder: str) -> bool:
    """Return whether a folder has a `metadata` folder with one of Iceberg's files in it."""
    if not tree.has_subfolder(folder, "metadata"):
        return False
    return any(map(_ICEBERG_METADATA.fullmatch, tree.names(posixpath.join(folder, "metadata"))))


def _refusal(folder: str, kind: str, log: str) -> JobFailed:
    remedy = "Export the table with the tool that wrote it."
    if log == "_delta_log":
        remedy = "Read it with read_delta(), or with reader=Delta()."
    return JobFailed(
        f"Cannot read the input in {folder}: that is {kind}, and only its {log} says which of its rows "
        f"still count. {remedy}"
    )
