"""Lets the directory walker list the folders behind a URL, with as few requests as will do.

**Parts** are the files of an earlier job's output, such as `part-00000`. After the walk, a folder that has
them is checked against its manifest.
"""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable

from mapreduce.storage.manifest import Manifest, Part
from mapreduce.storage.objects import ObjectInfo, Objects
from mapreduce.storage.tree import Tree, literal_start, may_select_parts


class RemoteTree(Tree[ObjectInfo]):
    """Lists an fsspec file system, and remembers each whole listing. `url_of` gives a path's URL."""

    def __init__(self, objects: Objects, url_of: Callable[[str], str]) -> None:
        self._objects, self._url_of = objects, url_of
        self._listed: dict[str, list[ObjectInfo]] = {}
        self._by_name: dict[str, dict[str, ObjectInfo]] = {}

    def find(self, path: str, *, only_folders: bool) -> list[ObjectInfo]:
        """Return the file or folder that has exactly this path, or nothing."""
        entry = self._objects.find(path.rstrip("/") or path)
        if not entry:
            return []
        if entry.is_folder:
            return [entry]
        # In an object store (`flat`) a name can be both a file and a folder, and some tools mark a folder
        # with an empty object.
        if self._objects.flat and (only_folders or entry.size_bytes == 0) and self._entries(entry.path):
            return [ObjectInfo.folder(entry.path)]
        return [] if only_folders else [entry]

    def is_folder(self, path: str) -> bool:
        if self._entries(path):
            return True
        # Only a file system with real folders can have an empty one.
        return not self._objects.flat and bool(self.find(path, only_folders=True))

    def children(self, folder: str, pattern: str, *, only_folders: bool) -> list[ObjectInfo]:
        """Return a folder's entries, perhaps without those that cannot match the pattern."""
        # A folder that parts are taken from is listed whole, since its check will need that listing.
        if folder in self._listed or (not only_folders and may_select_parts(pattern)):
            entries = self._entries(folder)
        else:
            entries = self._objects.children(folder, literal_start(pattern))
        # A key that ends in a slash has no name, and only marks its folder.
        return [entry for entry in entries if entry.name or entry.is_folder]

    def prefetch(self, folder: str) -> None:
        """List all the folders below this one at once, if the service can and they are not listed yet."""
        known = self._listed.get(folder)
        if known is not None and all(entry.path in self._listed for entry in known if entry.is_folder):
            return
        files = self._objects.descendants(folder)
        if files is not None:
            self._listed |= _by_folder(files, top=folder)

    def _entries(self, folder: str) -> list[ObjectInfo]:
        if folder not in self._listed:
            self._listed[folder] = self._objects.children(folder)
        return self._listed[folder]

    def names(self, folder: str) -> dict[str, ObjectInfo]:
        if folder not in self._by_name:
            self._by_name[folder] = {entry.name: entry for entry in self._entries(folder)}
        return self._by_name[folder]

    def has_subfolder(self, folder: str, name: str) -> bool:
        if folder in self._listed:
            return any(entry.is_folder and entry.name == name for entry in self._listed[folder])
        if self._objects.holds_buckets(folder):  # What lies beside a bucket is someone else's.
            return False
        return bool(self._entries(posixpath.join(folder, name)))

    def read(self, path: str) -> bytes | None:
        """Return the content of a small file, or None if there is no such file."""
        folder, name = posixpath.split(path)
        entry = self.names(folder).get(name)
        return self._objects.read_listed(entry) if entry else None

    def is_intact(self, path: str, part: Part, manifest: Manifest) -> bool:
        """Return whether a file is still the part that the manifest lists.

        It is read for its checksum only if its version differs from one that the manifest has recorded.
        """
        folder, name = posixpath.split(path)
        entry = self.names(folder)[name]
        is_as_placed = manifest.versions.get(entry.path, entry.version) == entry.version
        has_its_size = entry.size_bytes in (part.size_bytes, None)
        return has_its_size and (is_as_placed or self._objects.xxh3(entry.path) == part.xxh3)

    def afresh(self) -> "RemoteTree":
        """Return a tree that remembers no listings, for a second walk."""
        return RemoteTree(self._objects, self._url_of)

    def each(self, check: Callable[[str], None], folders: Iterable[str]) -> None:
        """Call `check` on each folder, several at once where that is quicker."""
        self._objects.each(check, folders)

    def shown(self, path: str) -> str:
        return self._url_of(path)


def _by_folder(files: Iterable[ObjectInfo], top: str) -> dict[str, list[ObjectInfo]]:
    """Return the listing of `top` and of each folder below it, given all the files that they hold."""
    folders: dict[str, list[ObjectInfo]] = defaultdict(list, {top: []})
    for entry in files:
        while len(entry.path) > len(top):
            parent = entry.path.rpartition("/")[0]
            is_known = parent in folders
            folders[parent].append(entry)
            # The folders above a known one have their entries already.
            if is_known:
                break
            entry = ObjectInfo.folder(parent)
    return folders
