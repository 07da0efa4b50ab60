"""Refuses the files of tables whose log says which of them still count, such as Delta Lake's.

Such a table keeps the files of rows that it has deleted or changed, so its folders cannot simply be read.
"""

import posixpath
from collections.abc import Callable, Iterable
from contextlib import suppress

from mapreduce.errors import JobFailed
from mapreduce.storage.completeness import Tree

_LOGS = {
    "_delta_log": "a Delta Lake table",
    "_spark_metadata": "the output of a Spark stream",
    ".hoodie": "a Hudi table",
}


def refuse_logged_tables(tree: Tree, paths: Iterable[str], shown: Callable[[str], str]) -> None:
    """Raise JobFailed if one of these files, from a folder or a pattern, is data of such a table."""
    entries: dict[str, set[str]] = {}  # each folder above those files, with its entries that lead to them
    for path in paths:
        # Such tables keep no data under a hidden name, so a job may read the log itself.
        while (name := posixpath.basename(path)) and ("=" in name or not name.startswith(("_", "."))):
            is_new = (path := posixpath.dirname(path)) not in entries
            entries.setdefault(path, set()).add(name)
            if not is_new:
                break

    def check(folder: str) -> None:
        with suppress(PermissionError):  # One may be allowed to see only what is below it.
            for log, kind in _LOGS.items():
                if tree.holds(folder, log):
                    raise _refusal(shown(folder), kind, log)
            if "data" in entries[folder] and _has_iceberg_metadata(tree, folder):
                raise _refusal(shown(folder), "an Iceberg table", "metadata")

    tree.each(check, sorted(entries))


def _has_iceberg_metadata(tree: Tree, folder: str) -> bool:
    names = tree.names(posixpath.join(folder, "metadata")) if tree.holds(folder, "metadata") else ()
    return any(name.endswith((".metadata.json", ".metadata.json.gz")) for name in names)


def _refusal(folder: str, kind: str, log: str) -> JobFailed:
    return JobFailed(
        f"Cannot read the input in {folder}: that is {kind}, and only its {log} says which of its rows "
        "still count. Export the table with the tool that wrote it."
    )
