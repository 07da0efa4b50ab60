"""Whether a folder is complete: the one rule for readers on a disk, behind a URL and in the store.

- With our manifest, it must hold the listed parts as they were written, and no other part.
- With another program's `_SUCCESS`, it is taken at that program's word.
- With `_temporary` and no `_SUCCESS`, a job has begun to write it and has not finished.
- With neither, it is a plain folder.

A partition folder is also judged by the manifest above it, even if it is read by itself.
"""

import posixpath
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from mapreduce.errors import JobFailed
from mapreduce.storage.inputs import FolderColumn
from mapreduce.storage.layout import folders_above, folders_of
from mapreduce.storage.manifest import (
    MANIFEST,
    OUTPUT_MARKERS,
    PART,
    STAGING,
    Manifest,
    Part,
    find_manifest,
    is_partition_folder,
)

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
        self._found: dict[str, _Found] = {}

    @abstractmethod
    def names(self, folder: str) -> Collection[str]:
        """Empty if there is no such folder."""

    @abstractmethod
    def read(self, path: str) -> bytes | None: ...

    @abstractmethod
    def intact(self, path: str, part: Part, manifest: Manifest) -> bool: ...

    def check(self, folder: str, shown: Callable[[str], str]) -> None:
        """Raises JobFailed unless it is complete."""
        self._check(folder, "", shown)
        with suppress(PermissionError):  # One may be allowed to read a single partition.
            for above, within in _tables_above(folder):
                if MANIFEST in self.names(folder):  # The nearest one speaks for it.
                    return
                self._check(folder := above, within, shown)

    def columns(self, path: str) -> tuple[FolderColumn, ...]:
        """What the manifests above a file say of its partition folders. The nearest to name one counts."""
        columns: dict[str, FolderColumn] = {}
        for above, within in _tables_above(posixpath.dirname(path)):
            with suppress(PermissionError):
                if not (manifest := self._find(above).manifest):
                    continue
                for (name, kind), own in zip(manifest.partition_by.items(), within.split("/"), strict=False):
                    columns.setdefault(name, FolderColumn(name, kind, manifest.long_values.get(own)))
        return tuple(columns.values())

    def _find(self, folder: str) -> "_Found":
        if folder not in self._found:
            self._found[folder] = _Found(find_manifest(folder, self.read, self.names))
        return self._found[folder]

    def _check(self, folder: str, within: str, shown: Callable[[str], str]) -> None:
        refusal, names = f"Cannot read the input {shown(folder)}:", self.names(folder)
        if OUTPUT_MARKERS.isdisjoint(names):
            return
        if MANIFEST not in names or (found := self._find(folder)).content is None:
            raise JobFailed(
                f"{refusal} a job is writing or replacing its parts, or was stopped while it did. Wait for "
                f"that job or run it again, or remove {STAGING} from the folder to read what is there."
            )
        if found.manifest:
            problem = self._difference(folder, within, found.below[within], found.manifest)
        elif Manifest.resembles(found.content):
            problem = f"its {MANIFEST} is damaged, or is from a later release"
        else:
            return
        if problem:
            raise JobFailed(
                f"{refusal} {problem}. Empty the folder and run its job again, "
                f"or remove {MANIFEST} to read what is there."
            )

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
    def __init__(self, content: bytes | None) -> None:
        self.content, self.manifest = content, Manifest.decode(content or b"")
        self.below = defaultdict[str, list[Part]](list)  # the parts in each folder, at any depth
        for part in self.manifest.parts if self.manifest else ():
            for folder in ("", *folders_above(part.name)):
                self.below[folder].append(part)


def _tables_above(folder: str) -> Iterator[tuple[str, str]]:
    """The folders that a partition folder may be part of, from the nearest, each with its path in them."""
    within: list[str] = []
    while is_partition_folder(name := posixpath.basename(folder := folder.rstrip("/"))):
        folder, within = posixpath.dirname(folder), [name, *within]
        yield folder, "/".join(within)
