"""The versions of each name. Writes give the same result in any order, so journals can merge at any time.

A write removes only the versions that it saw. Two that could not see each other therefore both stay.

Two masters that were apart may both make one change, and one of them long after it was acknowledged. Such a
change removes only what it saw both times.
"""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from framework.roles.metadata.log import Transaction, Write
from framework.roles.metadata.names import MAX_PART_BYTES, Names
from framework.store_messages import Entry

CONFLICT = ".conflict-"
_TAG_CHARS = 8

is_conflict = re.compile(rf"{re.escape(CONFLICT)}[0-9a-f]{{{_TAG_CHARS}}}$").search


class Version(Struct, frozen=True, gc=False):
    change: str
    made_at: float
    entry: Entry

    def precedence(self) -> tuple[bool, float, str, str]:
        return self.entry.is_folder, self.made_at, self.change, self.entry.blob


class Versions:
    def __init__(self) -> None:
        self.names = Names()  # shows the version of each name that takes precedence
        self.uses = Counter[str]()  # of each blob, by all versions
        self.released: set[str] = set()  # blobs of which a write has removed a version
        self._live: dict[str, tuple[Version, ...]] = {}  # in order of precedence, the highest last
        # These three go by path and change.
        self._replaced: dict[tuple[str, str], set[str]] = {}  # what each write has removed
        self._removals = Counter[tuple[str, str]]()  # how many writes have removed each version
        self._removed: dict[tuple[str, str], Version] = {}
        self._contested: set[str] = set()

    def seen(self, path: str) -> tuple[str, ...]:
        return tuple(version.change for version in self._live.get(path, ()))

    def apply(self, write: Write, change: str, made_at: float, *, again: bool = False) -> set[str]:
        """Returns the blobs that it may have given or cost a name. `again` says that the change is known."""
        path, every = write.path, [*self._live.get(write.path, ())]
        if again:
            replaced = self._replaced.get((path, change), set())
            for spared in sorted(replaced.difference(write.replaces)):
                replaced.remove(spared)
                self._removals[path, spared] -= 1
                every += filter(None, [self._removed.get((path, spared))])
        elif write.replaces:
            self._replaced[path, change] = set(write.replaces)
            self._removals.update((path, replaced) for replaced in write.replaces)
        if write.entry:
            every.append(Version(change, made_at, write.entry))
        every.sort(key=Version.precedence)
        # Of a change that was made twice, one version stands for both.
        live = {version.change: version for version in every if not self._removals[path, version.change]}
        for version in (version for version in every if version.change not in live):
            self._removed[path, version.change] = version
            self.released.add(version.entry.blob)
        self._set(path, tuple(sorted(live.values(), key=Version.precedence)))
        return {version.entry.blob for version in every} - {""}

    def withdraw(self, path: str, change: str) -> None:
        """As if that version had never been written."""
        self._set(path, tuple(version for version in self._live.get(path, ()) if version.change != change))

    def resolutions(self, now: float) -> Iterator[Transaction]:
        """Each gives a hidden version a name of its own, the same on any master."""
        for path in sorted(self._contested):
            *others, shown = self._live[path]
            for version in (version for version in others if version.entry.blob != shown.entry.blob):
                digest = xxh3_64_hexdigest(f"{version.change} {path}".encode())
                folder, _, name = path.rpartition("/")
                name = name.encode()[: MAX_PART_BYTES - len(CONFLICT) - _TAG_CHARS].decode(errors="ignore")
                aside = Write(f"{folder}/{name}{CONFLICT}{digest[:_TAG_CHARS]}", version.entry, ())
                yield Transaction(digest, now, (aside, Write(path, None, (version.change,))))

    def _set(self, path: str, versions: tuple[Version, ...]) -> None:
        for version in self._live.pop(path, ()):
            self.uses[version.entry.blob] -= 1
            if not self.uses[version.entry.blob]:
                del self.uses[version.entry.blob]
        self._contested.discard(path)
        if versions:
            self._live[path] = versions
        for version in versions:
            self.uses[version.entry.blob] += 1
            if version.entry.blob != versions[-1].entry.blob:
                self._contested.add(path)
        self.names.set(path, versions[-1].entry if versions else None)
