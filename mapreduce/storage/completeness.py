"""Checks that an input folder is complete, by one rule for a disk, a URL and the store.

- With our manifest (`manifest.py`), it must hold the listed parts as they were written, and no other part.
- With another program's `_SUCCESS`, it is taken at that program's word.
- With `_temporary` and no `_SUCCESS`, a job has begun to write it and has not finished.
- With neither, it is a plain folder.

A table is an output that is divided into partition folders, such as `day=2026-03-01/`. Each of those has a
manifest of its own, or in the older format 2 a share of its table's. Even if a partition is read by
itself, it is incomplete while a job commits to its table.
"""

import posixpath
from contextlib import suppress
from typing import Any

from mapreduce.errors import JobFailed
from mapreduce.storage.layout import folders_of
from mapreduce.storage.manifest import MANIFEST, PART, STAGING, Manifest, Part
from mapreduce.storage.marks import MarkReader
from mapreduce.storage.partitions import partition_holding, tables_above
from mapreduce.storage.tree import Tree


class Completeness:
    """Checks the folders that one walk has taken files from."""

    def __init__(self, tree: Tree[Any], marks: MarkReader) -> None:
        self.has_met_a_table = False  # whether any folder that was checked is a partition of a table
        self._tree, self._marks = tree, marks

    def check(self, folder: str) -> None:
        """Raise JobFailed unless the folder is complete."""
        self._check_finished(folder)
        is_marked = self._tree.has_marker(folder, MANIFEST)
        manifest = self._check_parts(folder, within="") if is_marked else None
        if manifest and not (manifest.partition or manifest.spans_partitions):
            return  # It is an output by itself.
        with suppress(PermissionError):  # One may be allowed to read a single partition.
            for table, within in tables_above(folder):
                self._check_finished(table)
                if self._tree.has_marker(table, MANIFEST):
                    self.has_met_a_table = True
                    if not is_marked:  # The folder has no `_SUCCESS`, so the nearest one above it counts.
                        self._check_parts(table, within)
                    is_marked = True

    def _check_finished(self, folder: str) -> None:
        if self._tree.has_marker(folder, STAGING) and not self._tree.has_marker(folder, MANIFEST):
            raise self._unfinished(folder)

    def _check_parts(self, folder: str, within: str) -> Manifest | None:
        """Compare a folder that has a `_SUCCESS`, or its subfolder `within`, with its manifest.

        Returns that manifest, or None if it is another program's.
        """
        marks = self._marks.of(folder)
        # The `_SUCCESS` has gone since it was listed, as it does when a commit begins.
        if marks.content is None:
            raise self._unfinished(folder)
        manifest, problem = marks.manifest, None
        if not manifest:
            if Manifest.resembles(marks.content):
                problem = f"its {MANIFEST} is damaged, or is from a later release"
        elif manifest.is_old_table:
            parts = [part for part in marks.parts_below[within] if self._is_in_old_table(folder, part)]
            problem = self._difference(folder, within, parts, manifest)
        elif not (manifest.spans_partitions or within):
            # A newer table's `_SUCCESS` only records its last run, so only a plain output is compared.
            problem = self._difference(folder, within, marks.parts_below[within], manifest)
        if problem:
            raise JobFailed(
                f"Cannot read the input {self._tree.shown(folder)}: {problem}. Write those parts again, "
                f"or remove {MANIFEST} to read what is there."
            )
        return manifest

    def _is_in_old_table(self, table: str, part: Part) -> bool:
        """Return whether a part's partition has been neither deleted nor replaced by an output of its own."""
        folder = table
        for name in filter(None, partition_holding(part.name).split("/")):
            if name not in self._tree.names(folder):
                return False
            folder = posixpath.join(folder, name)
            if MANIFEST in self._tree.names(folder):
                return False
        return True

    def _difference(self, folder: str, within: str, parts: list[Part], manifest: Manifest) -> str | None:
        """Say how the files in the folder's subfolder `within` differ from these parts, if they do."""
        listed = {part.name for part in parts}
        present = {
            posixpath.join(inner, name)
            for inner in {within, *map(posixpath.dirname, listed)}
            for name in self._tree.names(posixpath.join(folder, inner) if inner else folder)
        }
        if missing := listed - present:
            return f"it lacks {len(missing):,} of the parts that its {MANIFEST} lists, such as {min(missing)}"
        for path in sorted(present - listed - folders_of(listed)):
            # The store leaves the loser of two conflicting writes beside the winner.
            winner, conflict, _ = path.partition(".conflict-")
            is_a_rival = conflict and (winner in listed or winner == MANIFEST)
            if is_a_rival or posixpath.basename(path).startswith(PART):
                return f"{path} is not part of the output that its {MANIFEST} lists"
        for part in parts:
            if not self._tree.is_intact(posixpath.join(folder, part.name), part, manifest):
                return f"{part.name} has been changed since job {manifest.job} wrote it"
        return None

    def _unfinished(self, folder: str) -> JobFailed:
        return JobFailed(
            f"Cannot read the input {self._tree.shown(folder)}: a job is writing or replacing its parts, or "
            f"was stopped while it did. Wait for that job or run it again, or remove {STAGING} from the "
            "folder to read what is there."
        )
