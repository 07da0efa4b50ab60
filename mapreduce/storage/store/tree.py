"""The store's folders and small files, as the checks of a folder read them."""

import posixpath

from framework.protocol.store_messages import File
from framework.store.client import Store
from mapreduce.storage.completeness import Tree
from mapreduce.storage.manifest import Manifest, Part

MAX_MANIFEST_BYTES = 256 << 20


class StoreTree(Tree):
    def __init__(self, store: Store) -> None:
        super().__init__()
        self.store = store
        self.folders: dict[str, dict[str, File]] = {}

    def names(self, folder: str) -> dict[str, File]:
        if folder not in self.folders:
            self.folders[folder] = children(self.store, folder)
        return self.folders[folder]

    def holds(self, folder: str, name: str) -> bool:
        if folder in self.folders:
            return name in self.folders[folder]
        return self.store.entry(posixpath.join(folder, name)) is not None

    def read(self, path: str) -> bytes | None:
        file = self._file(path)
        return read_file(self.store, file) if file else None

    def intact(self, path: str, part: Part, manifest: Manifest) -> bool:
        return bool((file := self._file(path)) and file.entry.xxh3 == part.xxh3)

    def _file(self, path: str) -> File | None:
        folder, name = posixpath.split(path)
        return self.names(folder).get(name)


def children(store: Store, folder: str) -> dict[str, File]:
    found = store.find(folder, "children", literal=True)
    return {posixpath.basename(file.path): file for file in found if file.path != folder and not file.derived}


def read_file(store: Store, file: File) -> bytes:
    if file.entry.is_folder or not file.entry.size_bytes:
        return b""
    with store.open_file(file) as content:
        return content.read(min(file.entry.size_bytes, MAX_MANIFEST_BYTES))
