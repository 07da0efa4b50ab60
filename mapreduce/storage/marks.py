"""Reads which parts belong in an input's folder, and the types of its Hive folders' columns.

Both come from markers, which are the files that a job leaves beside its parts. `_SUCCESS` holds the manifest
of one run. A table's folder also has a marker for each partition column, whose name gives that column's type.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from mapreduce.storage.inputs import FolderColumn
from mapreduce.storage.layout import folders_above
from mapreduce.storage.manifest import Manifest, Part, find_manifest
from mapreduce.storage.partitions import column_of, marked_types, tables_above
from mapreduce.storage.tree import Tree


class Marks:
    """Holds what the markers of one folder say.

    `content` is its manifest, as `find_manifest` gives it, and `names` are all of the folder's entries.
    """

    def __init__(self, content: bytes | None, names: Collection[str]) -> None:
        self.content = content
        self.manifest = manifest = Manifest.decode(content or b"")
        self.types: dict[str, str] = {}  # of partition columns, by name
        self.long_values: dict[str, str] = {}  # too long for a partition folder's name, by the name it has
        if manifest:
            # A run has made its folders by `partition_by`, or has taken them over from its input.
            self.types = manifest.partition_by | manifest.folder_types
            self.long_values = manifest.long_values
        self.part_sizes = {part.name: part.size_bytes for part in manifest.parts} if manifest else {}
        self.types |= marked_types(names)  # Those speak for the whole table, and a manifest for one run.
        # These are the parts that must be there, under each folder that holds them. A table's partitions can
        # be replaced one by one, so each has its own manifest, unless an old release has written the table.
        self.parts_below = defaultdict[str, list[Part]](list)
        if manifest and (manifest.is_old_table or not manifest.spans_partitions):
            for part in manifest.parts:
                for folder in ("", *folders_above(part.name)):
                    self.parts_below[folder].append(part)


class MarkReader:
    """Reads the markers of a tree's folders, each folder's once."""

    def __init__(self, tree: Tree[Any]) -> None:
        self._tree = tree
        self._marks: dict[str, Marks] = {}
        self._columns: dict[str, tuple[FolderColumn, ...]] = {}

    def of(self, folder: str) -> Marks:
        """Return what the markers of a folder say."""
        if folder not in self._marks:
            content = find_manifest(folder, self._tree.read, self._tree.names)
            self._marks[folder] = Marks(content, self._tree.names(folder))
        return self._marks[folder]

    def columns(self, path: str) -> tuple[FolderColumn, ...]:
        """Return what is recorded of a file's partition folders. The nearest record of a column counts."""
        folder = posixpath.dirname(path)
        if folder not in self._columns:
            self._columns[folder] = self._columns_of(folder)
        return self._columns[folder]

    def left_out(self, path: str, size_bytes: int) -> tuple[str, ...]:
        """Return the partition columns that a file certainly lacks, since its manifest lists it as a part."""
        folder, name = posixpath.split(path)
        if not self.columns(path):
            return ()
        marks = self.of(folder)
        if marks.manifest and marks.part_sizes.get(name) == size_bytes:
            return tuple(marks.manifest.partition_by)
        return ()

    def _columns_of(self, folder: str) -> tuple[FolderColumn, ...]:
        """Look for each partition column's type: in the folder itself, and then in each table above it."""
        tables = list(tables_above(folder))  # each with the folder's path within it
        untyped = [within.partition("/")[0] for _, within in tables]  # names such as `day=2026-03-01`
        columns = []
        for marked in (folder, *(table for table, _ in tables)):
            if not untyped:
                break
            with suppress(PermissionError):  # One may be allowed to read a single partition.
                marks = self.of(marked)
                for name in untyped.copy():
                    column = column_of(name)
                    if kind := marks.types.get(column):
                        columns.append(FolderColumn(column, kind, marks.long_values.get(name)))
                        untyped.remove(name)
        return tuple(columns)
