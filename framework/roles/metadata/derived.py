"""Tracks derived files, which shell pipelines make from their inputs.

They can be made again, so they are not in the journal: workers say which they hold. Those of one task and one
input share a blob, which is called a bundle.
"""

from collections.abc import Iterable
from operator import attrgetter

from framework.protocol.store_messages import Bundle, Entry
from framework.roles.metadata.names import Inode

PREFIX = "derived-"
# What a bundle and each file in it count for besides their bytes. This bounds the master's memory too.
BUNDLE_BYTES = 64 << 10
FILE_BYTES = 4 << 10


def weight(bundle: Bundle) -> int:
    """Return how much of a worker's room for derived files a bundle takes."""
    return BUNDLE_BYTES + sum(FILE_BYTES + size_bytes for _, size_bytes, _ in bundle.files)


class Bundles:
    """Holds the bundles that workers have reported, by blob and by the input that they were derived from."""

    def __init__(self) -> None:
        self.by_blob: dict[str, Bundle] = {}
        self._by_source: dict[str, dict[str, Bundle]] = {}  # by input, and then by folder

    def add(self, bundle: Bundle) -> Bundle | None:
        """Note a bundle. If its folder has one already, returns the older of the two, which is hidden."""
        self.by_blob[bundle.blob] = bundle
        folders = self._by_source.setdefault(bundle.source, {})
        rival = folders.setdefault(bundle.folder, bundle)
        if rival.blob == bundle.blob:
            return None
        older, folders[bundle.folder] = sorted((rival, bundle), key=attrgetter("made_at"))
        return older

    def remove(self, blob: str) -> None:
        """Forget the bundle in a blob, if it is one."""
        if not (bundle := self.by_blob.pop(blob, None)):
            return
        folders = self._by_source.get(bundle.source, {})
        if folders.get(bundle.folder) == bundle:
            del folders[bundle.folder]
            if not folders:
                del self._by_source[bundle.source]

    def of(self, source: str) -> Iterable[Bundle]:
        """Return the bundles derived from a blob, or for "" those of no one input, which lie in /reduce."""
        return self._by_source.get(source, {}).values()

    def tree(self, source: str) -> Inode | None:
        """Return the folder of all that was derived from a blob, or None if nothing was."""
        root = Inode(derived="/")
        for bundle in self.of(source):
            folder, offset = root.make(bundle.folder), 0
            for name, size_bytes, xxh3 in bundle.files:
                file = folder.make(name)
                file.entry = Entry(bundle.blob, size_bytes, xxh3, bundle.made_at, offset)
                file.derived = name
                offset += size_bytes
        return root if root.children else None
