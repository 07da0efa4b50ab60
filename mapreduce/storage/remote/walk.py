"""Finding the files that a name or pattern stands for, behind a URL."""

import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from mapreduce.storage.completeness import Tree, selects_parts
from mapreduce.storage.inputs import is_hidden_match
from mapreduce.storage.manifest import PART, Manifest, Part
from mapreduce.storage.objects import ObjectInfo, Objects


class RemoteWalk(Tree):
    """Unlike fsspec's `glob`, it tells what it passes over, and raises if it cannot list a folder."""

    def __init__(self, objects: Objects) -> None:
        super().__init__()
        self.skipped: set[str] = set()
        self._objects = objects
        self._listed: dict[str, list[ObjectInfo]] = {}
        self._by_name: dict[str, dict[str, ObjectInfo]] = {}
        self._to_check: set[str] = set()

    def matches(self, pattern: str, *, only_folders: bool) -> list[ObjectInfo]:
        if named := self._named(pattern, only_folders):  # so that a[1].txt is a name before it is a pattern
            return named
        if not glob.has_magic(pattern):
            raise FileNotFoundError(pattern)
        start = _literal_start(pattern).rfind("/") + 1
        root, parts = pattern[:start].removesuffix("/") or pattern[:start], pattern[start:].split("/")
        return list(self._matches(root, [part for part in parts if part] + [""] * only_folders))

    def paths(self, pattern: str, *, only_folders: bool) -> list[str]:
        """Return all that a pattern leads to, with what is passed over."""
        matches = self.matches(pattern, only_folders=only_folders)
        return [*(entry.path for match in matches for entry in self.files(match)), *self.skipped]

    def _named(self, path: str, only_folders: bool) -> list[ObjectInfo]:
        if not (entry := self._objects.find(path.rstrip("/") or path)):
            return []
        if entry.is_folder:
            return [entry]
        # In an object store a name can be both, and some tools mark a folder with an empty object.
        if self._objects.flat and (only_folders or entry.size_bytes == 0) and self._entries(entry.path):
            return [_folder(entry.path)]
        return [] if only_folders else [entry]

    def _matches(self, folder: str, parts: Sequence[str]) -> Iterator[ObjectInfo]:
        first, *rest = parts
        if not first or (first == "**" and not rest):  # a folder is read with all that it holds
            yield from [_folder(folder)] if self._entries(folder) else []
        elif first == "**":
            self._list_below(folder)
            yield from self._matches(folder, rest)
            for child in self._children(folder, "*", only_folders=True):
                yield from self._matches(child.path, parts)
        elif rest:
            for child in self._children(folder, first, only_folders=True):
                yield from self._matches(child.path, rest)
        else:
            yield from self._children(folder, first)

    def files(self, entry: ObjectInfo) -> Iterator[ObjectInfo]:
        if not entry.is_folder:
            yield entry
            return
        self._list_below(entry.path)
        for child in self._children(entry.path, "*"):
            yield from self.files(child)

    def _children(self, folder: str, pattern: str, *, only_folders: bool = False) -> Iterator[ObjectInfo]:
        prefix = _literal_start(pattern)
        if not only_folders and (PART.startswith(prefix) or prefix.startswith(PART)):
            entries = self._entries(folder)
            if selects_parts(pattern, [entry.name for entry in entries]):
                self._to_check.add(folder)
        else:
            entries = self._listed.get(folder) or self._objects.children(folder, prefix)
        for entry in entries:
            if not fnmatchcase(entry.name, pattern) or (only_folders and not entry.is_folder):
                continue
            if not (entry.name or entry.is_folder):  # a key that ends in a slash marks a folder
                continue
            if entry.name != "." and is_hidden_match([entry.name], [pattern]):  # tar writes ./a.txt
                self.skipped.add(entry.path)
            else:
                yield entry

    def _entries(self, folder: str) -> list[ObjectInfo]:
        if folder not in self._listed:
            self._listed[folder] = self._objects.children(folder)
        return self._listed[folder]

    def _list_below(self, top: str) -> None:
        """Spare each subfolder a request of its own, where one listing gives them all."""
        known = self._listed.get(top)
        if known is not None and all(entry.path in self._listed for entry in known if entry.is_folder):
            return
        if (files := self._objects.descendants(top)) is None:
            return
        folders: dict[str, list[ObjectInfo]] = defaultdict(list, {top: []})
        for entry in files:
            while len(entry.path) > len(top):
                parent = entry.path.rpartition("/")[0]
                new = parent not in folders
                folders[parent].append(entry)
                if not new:
                    break
                entry = _folder(parent)
        self._listed |= folders

    def check_folders(self, url_of: Callable[[str], str]) -> None:
        """Raises JobFailed if a folder that the files were taken from is incomplete."""
        self.each(lambda folder: self.check(folder, url_of), sorted(self._to_check))

    def each(self, check: Callable[[str], None], folders: Iterable[str]) -> None:
        self._objects.each(check, folders)

    def holds(self, folder: str, name: str) -> bool:
        if folder in self._listed:
            return name in self.names(folder)
        if self._objects.flat and not folder:  # What lies beside a bucket is someone else's.
            return False
        return bool(self._entries(posixpath.join(folder, name)))

    def names(self, folder: str) -> dict[str, ObjectInfo]:
        if folder not in self._by_name:
            self._by_name[folder] = {entry.name: entry for entry in self._entries(folder)}
        return self._by_name[folder]

    def read(self, path: str) -> bytes | None:
        folder, name = posixpath.split(path)
        if not (entry := self.names(folder).get(name)):
            return None
        if entry.size_bytes == 0:  # as Hadoop's and Spark's `_SUCCESS` is
            return b""
        return found[0] if (found := self._objects.get(entry.path)) else None

    def intact(self, path: str, part: Part, manifest: Manifest) -> bool:
        folder, name = posixpath.split(path)
        entry = self.names(folder)[name]
        as_placed = manifest.versions.get(entry.path, entry.version) == entry.version
        same_size = entry.size_bytes in (part.size_bytes, None)
        return same_size and (as_placed or self._objects.xxh3(entry.path) == part.xxh3)


def _folder(path: str) -> ObjectInfo:
    return ObjectInfo(path, 0, {}, is_folder=True)


def _literal_start(pattern: str) -> str:
    return re.split(r"[*?[]", pattern)[0]
