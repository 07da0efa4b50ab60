"""Lets the directory walker list the store's folders, as a `Tree`.

The master sends a pattern's **outline** in one reply: all that the walker will look at, as it was at one
moment. So the walk makes no requests, and only the checks of the input that follow it ask for more.

**Derived** files are those that tasks have published under INPUT.d, beside an input file. A pattern leads
into such a folder only if it names it, or has a part that ends in `.d`.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from framework.protocol.store_messages import File
from framework.roles.metadata.search import MARKER_STARTS, reaches_derived
from framework.store.client import Store
from mapreduce.storage.manifest import Manifest, Part
from mapreduce.storage.store.access import url_of
from mapreduce.storage.tree import Tree

MAX_MANIFEST_BYTES = 256 << 20


class StoreEntry(NamedTuple):
    """A name in a folder of the store."""

    path: str
    name: str
    is_folder: bool
    file: File


class StoreTree(Tree[StoreEntry]):
    """Shows the store to a walk of one pattern, and of no other."""

    def __init__(self, store: Store, pattern: str) -> None:
        self._store = store
        self._files = {file.path: file for file in store.find(pattern, "outline")}
        self._outline = defaultdict[str, dict[str, File]](dict)  # the same files, by folder and name
        for path, file in self._files.items():
            folder, name = posixpath.split(path)
            if name:
                self._outline[folder][name] = file
        # These are the folders that the walk has looked into, with the patterns that it took files by.
        self._opened: dict[str, set[str]] = {}
        self._names: dict[str, dict[str, File]] = {}

    def find(self, path: str, *, only_folders: bool) -> list[StoreEntry]:
        entries = self._entries([self._files[path]]) if path in self._files else []
        return [entry for entry in entries if entry.is_folder or not only_folders]

    def is_folder(self, path: str) -> bool:
        return bool(self.find(path, only_folders=True))

    def children(self, folder: str, pattern: str, *, only_folders: bool) -> list[StoreEntry]:
        """Return a folder's entries from the outline, and note that the walk has looked into it."""
        patterns = self._opened.setdefault(folder, set())
        if not only_folders:
            patterns.add(pattern)
        is_derived = folder in self._files and self._files[folder].derived
        return self._entries(
            file
            for name, file in self._outline.get(folder, {}).items()
            if is_derived or not file.derived or reaches_derived(pattern, name)
        )

    def _entries(self, files: Iterable[File]) -> list[StoreEntry]:
        """Return an entry for each name, and two for one that is both a file and a folder."""
        entries = []
        for file in files:
            name = posixpath.basename(file.path)
            if not file.entry.is_folder:
                entries.append(StoreEntry(file.path, name, is_folder=False, file=file))
            if file.entry.is_folder or file.path in self._outline:
                entries.append(StoreEntry(file.path, name, is_folder=True, file=file))
        return entries

    def names(self, folder: str) -> dict[str, File]:
        """Return all of a folder's files and folders by name, without the derived ones."""
        if folder in self._names:
            return self._names[folder]
        files = {name: file for name, file in self._outline.get(folder, {}).items() if not file.derived}
        patterns = self._opened.get(folder, set())
        if "*" not in patterns:
            # The job reads what the patterns matched in the outline, so only other names are asked for.
            for name, file in children(self._store, folder).items():
                if not any(fnmatchcase(name, pattern) for pattern in patterns):
                    files.setdefault(name, file)
        self._names[folder] = files
        return files

    def has_marker(self, folder: str, name: str) -> bool:
        """Return whether a folder holds a file such as `_SUCCESS`, from the outline if that can tell."""
        if self._is_outlined(folder, name):
            file = self._files.get(posixpath.join(folder, name))
            return bool(file and not file.derived)
        return name in self.names(folder)

    def has_subfolder(self, folder: str, name: str) -> bool:
        path = posixpath.join(folder, name)
        if self._is_outlined(folder, name):
            return self.is_folder(path)
        if folder in self._names:
            file = self._names[folder].get(name)
            entry = file.entry if file else None
        else:
            entry = self._store.entry(path)
        return bool(entry and entry.is_folder)

    def _is_outlined(self, folder: str, name: str) -> bool:
        """Return whether the outline is sure to have this name if the folder does."""
        if folder not in self._opened:
            return False
        return name.startswith(MARKER_STARTS) or "*" in self._opened[folder]

    def read(self, path: str) -> bytes | None:
        """Return the content of a small file, or None if there is no such file."""
        file = self._file(path)
        return read_file(self._store, file) if file else None

    def is_intact(self, path: str, part: Part, manifest: Manifest) -> bool:
        """Return whether a file still has the checksum that its output's manifest lists for it."""
        file = self._file(path)
        return bool(file and file.entry.xxh3 == part.xxh3)

    def _file(self, path: str) -> File | None:
        folder, name = posixpath.split(path)
        return self.names(folder).get(name)

    def afresh(self) -> None:
        """Give no tree for a second walk, since the outline shows all folders at one moment."""
        return

    def shown(self, path: str) -> str:
        return url_of(path)

    def whereabouts(self) -> str:
        """Return the words with which a message says where a pattern was looked for."""
        return " in the store"


def children(store: Store, folder: str) -> dict[str, File]:
    """Ask the master for the stored files and folders in a folder, by name."""
    found = store.find(folder, "children", literal=True)
    return {posixpath.basename(file.path): file for file in found if file.path != folder and not file.derived}


def read_file(store: Store, file: File) -> bytes:
    """Return the content of a manifest or another marker. A folder has none."""
    if file.entry.is_folder or not file.entry.size_bytes:
        return b""
    with store.open_file(file) as content:
        return content.read(min(file.entry.size_bytes, MAX_MANIFEST_BYTES))
