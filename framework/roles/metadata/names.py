"""The tree of the store's names, and how a path is spelled."""

import re
from collections import Counter
from dataclasses import dataclass, field

from framework.protocol.store_messages import Entry, StoreError

FOLDER = Entry()
DERIVED = ".d"  # The folder `NAME.d` holds the derived files: those that shell pipelines made from `NAME`.
REDUCE = "reduce"  # the top folder for derived files that belong to no one input
MAX_PART_BYTES = 255  # Disks allow no more, and `get` must be able to write every name.
MAX_DEPTH = 100


def parts_of(path: str) -> list[str]:
    """Return the names along a path, without any that are empty or `.`."""
    return [part for part in path.split("/") if part not in ("", ".")]


def normal(path: str) -> str:
    """Return the one spelling of a path. Raises StoreError if the store can have no such name."""
    parts = parts_of(path)
    if re.search("[\0\ud800-\udfff]", path):
        problem = "it is not UTF-8 text"
    elif ".." in parts:
        problem = "it has `..` in it"
    elif any(len(part.encode()) > MAX_PART_BYTES for part in parts):
        problem = f"a part of it is longer than {MAX_PART_BYTES} bytes"
    elif len(parts) > MAX_DEPTH:
        problem = f"it is more than {MAX_DEPTH} folders deep"
    else:
        return "/" + "/".join(parts)
    raise StoreError(f"{path!r:.300} cannot be a name in the store: {problem}.")


def wants_folders(pattern: str) -> bool:
    """Return whether a pattern matches only folders.

    As in a shell, `logs/*/` leaves out the files in `logs`.
    """
    return pattern.endswith(("/", "/."))


def has_wildcard(text: str) -> bool:
    """Return whether a text has any of the characters that make a pattern."""
    return any(char in text for char in "*?[")


@dataclass(eq=False, slots=True)
class Inode:
    """One name in the tree.

    Two journals may disagree on whether it is a file or a folder, and then it is both.
    """

    entry: Entry | None = None
    children: dict[str, "Inode"] = field(default_factory=dict)
    derived: str = ""  # for a derived file its name within its bundle, and for a derived folder "/"

    @property
    def is_folder(self) -> bool:
        return bool(self.children) or (self.entry or FOLDER).is_folder

    def make(self, path: str) -> "Inode":
        """Return the node at a path below this one, adding any that are missing."""
        node = self
        for part in parts_of(path):
            if part not in node.children:
                node.children[part] = Inode(derived=node.derived)
            node = node.children[part]
        return node


class Names:
    """Holds the tree of stored names, and counts the blobs that they stand for."""

    def __init__(self) -> None:
        self.root = Inode(FOLDER)
        self.blobs: dict[str, Entry] = {}  # the entry of each blob that has a name
        self.uses: Counter[str] = Counter()  # how many names each blob has
        self.size_bytes = 0

    def get(self, path: str) -> Entry | None:
        """Return the entry at a path, or None if there is no such name."""
        node = self.root
        for part in parts_of(path):
            if part not in node.children:
                return None
            node = node.children[part]
        return node.entry or FOLDER

    def set(self, path: str, entry: Entry | None) -> Entry | None:
        """Give a path an entry, or with None remove it. Returns the entry that was there."""
        node = self.root.make(path)
        old, node.entry = node.entry, entry
        if old and old.blob:
            self.size_bytes -= old.size_bytes
            self.uses[old.blob] -= 1
            if not self.uses[old.blob]:
                del self.uses[old.blob], self.blobs[old.blob]
        if entry and entry.blob:
            self.size_bytes += entry.size_bytes
            self.uses[entry.blob] += 1
            self.blobs[entry.blob] = entry
        # A node with no entry is there only for the sake of its children.
        while path and not (node.entry or node.children):
            path, _, name = path.rpartition("/")
            node = self.root.make(path)
            del node.children[name]
        return old
