"""Whether a folder is complete: the one rule for readers on a disk, behind a URL and in the store.

- With our manifest, it must hold the listed parts as they were written, and no other part.
- With another program's `_SUCCESS`, it is taken at that program's word.
- With `_temporary` and no `_SUCCESS`, a job has begun to write it and has not finished.
- With neither, it is a plain folder.

A partition folder has a manifest of its own, or in format 2 a share of its table's. Even if it is read by
itself, it is incomplete while a job commits to its table.
"""

import posixpath
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from mapreduce.errors import JobFailed
from mapreduce.storage.inputs import FolderColumn
from mapreduce.storage.layout import folders_above, folders_of
from mapreduce.storage.manifest import MANIFEST, PART, STAGING, Manifest, Part, find_manifest
from mapreduce.storage.partitions import column_of, marked_types, partition_holding, tables_above

_USUAL_PARTS = [
    f"{PART}00000{table}{compression}"
    for table in ("", ".csv", ".tsv", ".jsonl", ".parquet")
    for compression in ("", ".gz", ".bz2", ".xz", ".zst")
]


def selects_parts(pattern: str, names: Collection[str]) -> bool:
    """Whether a pattern for a folder's entries asks for its parts, including any that are missing."""
    parts = [*_USUAL_PARTS, *(name for name in names if name.startswith(PART))]
    return pattern.startswith(PART) or any(fnmatchcase(name, pattern) for name in parts)


class Tree(ABC):
    """A place as one listing has seen it. Use it once the files are listed, so that a commit is noticed."""

    def __init__(self) -> None:
        self.has_met_a_table = False  # whose partitions are checked one by one
        self._found: dict[str, _Found] = {}
        self._columns: dict[str, tuple[FolderColumn, ...]] = {}

    @abstractmethod
    def names(self, folder: str) -> Collection[str]:
        """Empty if there is no such folder."""

    @abstractmethod
    def holds(self, folder: str, name: str) -> bool:
        """Whether a folder has a subfolder of this name. It is not listed for that, as it may be vast."""

    @abstractmethod
    def read(self, path: str) -> bytes | None: ...

    @abstractmethod
    def intact(self, path: str, part: Part, manifest: Manifest) -> bool: ...

    def each(self, check: Callable[[str], None], folders: Iterable[str]) -> None:
        """Check many folders, at once where that is quicker."""
        for folder in folders:
            check(folder)

    def check(self, folder: str, shown: Callable[[str], str]) -> None:
        """Raises JobFailed unless it is complete."""
        self._check_finished(folder, shown)
        is_marked = MANIFEST in self.names(folder)
        manifest = self._check_parts(folder, "", shown) if is_marked else None
        if manifest and not (manifest.partition or manifest.spans_partitions):
            return  # It is an output by itself.
        with suppress(PermissionError):  # One may be allowed to read a single partition.
            for table, within in tables_above(folder):
                self._check_finished(table, shown)
                if MANIFEST in self.names(table):
                    self.has_met_a_table = True
                    if not is_marked:  # The nearest marker speaks for it.
                        self._check_parts(table, within, shown)
                    is_marked = True

    def columns(self, path: str) -> tuple[FolderColumn, ...]:
        """Return what is recorded of a file's partition folders. The nearest record of a column counts."""
        if (folder := posixpath.dirname(path)) not in self._columns:
            self._columns[folder] = self._columns_of(folder)
        return self._columns[folder]

    def _columns_of(self, folder: str) -> tuple[FolderColumn, ...]:
        tables = list(tables_above(folder))
        untyped = [within.partition("/")[0] for _, within in tables]
        columns = []
        for holder in (folder, *(table for table, _ in tables)):
            if not untyped:
                break
            with suppress(PermissionError):
                found = self._find(holder)
                types, long_values = found.types, found.manifest.long_values if found.manifest else {}
                for name in untyped.copy():
                    if kind := types.get(column := column_of(name)):
                        columns.append(FolderColumn(column, kind, long_values.get(name)))
                        untyped.remove(name)
        return tuple(columns)

    def _find(self, folder: str) -> "_Found":
        if folder not in self._found:
            self._found[folder] = _Found(find_manifest(folder, self.read, self.names), self.names(folder))
        return self._found[folder]

    def _check_finished(self, folder: str, shown: Callable[[str], str]) -> None:
        if STAGING in (names := self.names(folder)) and MANIFEST not in names:
            raise unfinished(shown(folder))

    def _check_parts(self, folder: str, within: str, shown: Callable[[str], str]) -> Manifest | None:
        """Compare a folder that has a `_SUCCESS`, or its subfolder `within`, with its manifest."""
        if (found := self._find(folder)).content is None:
            raise unfinished(shown(folder))
        problem = None
        if not (manifest := found.manifest):
            if Manifest.resembles(found.content):
                problem = f"its {MANIFEST} is damaged, or is from a later release"
        elif manifest.is_old_table:
            parts = [part for part in found.below[within] if self._is_in_old_table(folder, part)]
            problem = self._difference(folder, within, parts, manifest)
        elif not manifest.spans_partitions:
            problem = self._difference(folder, within, found.below[within], manifest) if not within else None
        if problem:
            raise JobFailed(
                f"Cannot read the input {shown(folder)}: {problem}. Write those parts again, "
                f"or remove {MANIFEST} to read what is there."
            )
        return manifest

    def _is_in_old_table(self, table: str, part: Part) -> bool:
        """Whether a part's partition has been neither deleted nor replaced by an output of its own."""
        folder = table
        for name in filter(None, partition_holding(part.name).split("/")):
            if name not in self.names(folder):
                return False
            folder = posixpath.join(folder, name)
            if MANIFEST in self.names(folder):
                return False
        return True

    def _difference(self, folder: str, within: str, parts: list[Part], manifest: Manifest) -> str | None:
        listed = {part.name for part in parts}
        present = {
            posixpath.join(inner, name)
            for inner in {within, *map(posixpath.dirname, listed)}
            for name in self.names(posixpath.join(folder, inner) if inner else folder)
        }
        if missing := listed - present:
            return f"it lacks {len(missing):,} of the parts that its {MANIFEST} lists, such as {min(missing)}"
        for path in sorted(present - listed - folders_of(listed)):
            # The store keeps the loser of two conflicting writes beside the winner.
            winner = path.partition(".conflict-")[0]
            if posixpath.basename(path).startswith(PART) or winner in listed or path != winner == MANIFEST:
                return f"{path} is not part of the output that its {MANIFEST} lists"
        for part in parts:
            if not self.intact(posixpath.join(folder, part.name), part, manifest):
                return f"{part.name} has been changed since job {manifest.job} wrote it"
        return None


class _Found:
    def __init__(self, content: bytes | None, names: Collection[str]) -> None:
        self.content, self.manifest = content, Manifest.decode(content or b"")
        recorded = self.manifest.partition_by | self.manifest.folder_types if self.manifest else {}
        self.types = recorded | marked_types(names)
        self.below = defaultdict[str, list[Part]](list)  # the parts that it answers for, in each folder
        if self.manifest and (self.manifest.is_old_table or not self.manifest.spans_partitions):
            for part in self.manifest.parts:
                for folder in ("", *folders_above(part.name)):
                    self.below[folder].append(part)


def unfinished(folder: str) -> JobFailed:
    return JobFailed(
        f"Cannot read the input {folder}: a job is writing or replacing its parts, or was stopped while it "
        f"did. Wait for that job or run it again, or remove {STAGING} from the folder to read what is there."
    )


def check_unmoved(pattern: str, before: Iterable[str], after: Iterable[str]) -> None:
    """Refuse a table that two listings find different, given all the paths in each.

    Its partitions are checked one by one, so only this shows a commit that fell within the first listing.
    """
    if any(posixpath.basename(path) != STAGING for path in set(before) ^ set(after)):
        raise JobFailed(
            f"Cannot read the input {pattern}: it was changed while it was listed. Run the job again."
        )
