"""Refuses the files of tables whose log says which of them still count, such as Delta Lake's.

Such a table keeps the files of rows that it has deleted or changed, so its folders cannot simply be read.
"""

import posixpath
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from mapreduce.errors import JobFailed
from mapreduce.storage.completeness import Tree

_LOGS = {
    "_delta_log": "a Delta Lake table",
    "_spark_metadata": "the output of a Spark stream",
    ".hoodie": "a Hudi table",
}
_ICEBERG_METADATA = re.compile(r"(v\d+|\d{5,}-[0-9a-f-]+)(\.gz)?\.metadata\.json(\.gz)?")


def refuse_logged_tables(tree: Tree, paths: Iterable[str], pattern: str, shown: Callable[[str], str]) -> None:
    """Raise JobFailed if one of these files, which a folder or a pattern has given, belongs to such a table.

    A job may read the log itself, by a pattern that names it.
    """
    entries: dict[str, set[str]] = {}  # each folder above those files, with its entries that lead to them
    for path in paths:
        # Such tables keep no data under a hidden name, so what lies in a hidden folder is the user's own.
        while (name := posixpath.basename(path)) and not _is_hidden(name, pattern):
            is_new = (path := posixpath.dirname(path)) not in entries
            entries.setdefault(path, set()).add(name)
            if not is_new:
                break

    def check(folder: str) -> None:
        with suppress(PermissionError):  # One may be allowed to see only what is below it.
            for log, kind in _LOGS.items():
                if tree.holds(folder, log):
                    raise _refusal(shown(folder), kind, log)
            is_read = "data" in entries[folder] or (
                "metadata" in entries[folder] and "metadata" not in pattern
            )
            if is_read and _has_iceberg_metadata(tree, folder):
                raise _refusal(shown(folder), "an Iceberg table", "metadata")

    tree.each(check, sorted(entries))


def _is_hidden(name: str, pattern: str) -> bool:
    if name in _LOGS:
        return name in pattern
    return name.startswith(("_", ".")) and "=" not in name


def _has_iceberg_metadata(tree: Tree, folder: str) -> bool:
    names = tree.names(posixpath.join(folder, "metadata")) if tree.holds(folder, "metadata") else ()
    return any(map(_ICEBERG_METADATA.fullmatch, names))


def _refusal(folder: str, kind: str, log: str) -> JobFailed:
    return JobFailed(
        f"Cannot read the input in {folder}: that is {kind}, and only its {log} says which of its rows "
        "still count. Export the table with the tool that wrote it."
    )
