"""Tracks the live versions of each path in the store.

A change is one operation that a client asks for, and a transaction is one master's record of it. Writes give
the same result in any order, so journals can merge at any time. A version is the entry that one change has
given a path, and it is live until a write removes it.

- A write removes only the versions that it saw. Two that could not see each other therefore both stay.
- Two masters on either side of a network split may both make the same change, one of them long after it was
  acknowledged. It then removes a version only if both saw that, and takes the earlier of their times.
- Nothing remains of a removed version. A change that comes twice, or after one that removed its versions, is
  rare, and its names are then worked out again from the whole history.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from framework.protocol.store_messages import Entry
from framework.roles.metadata.log import Transaction, Write
from framework.roles.metadata.names import MAX_PART_BYTES, Names

CONFLICT = ".conflict-"
_TAG_CHARS = 8

is_conflict = re.compile(rf"{re.escape(CONFLICT)}[0-9a-f]{{{_TAG_CHARS}}}$").search


class _MadeWrite(NamedTuple):
    """A write, with the id and the time of its change."""

    change: str
    made_at: float
    write: Write


class Version(Struct, frozen=True, gc=False):
    """What one change has given a name."""

    change: str
    made_at: float
    entry: Entry

    def precedence(self) -> tuple[bool, float, str, str]:
        """Return a key by which the greatest of a name's versions is the one that is shown."""
        return self.entry.is_folder, self.made_at, self.change, self.entry.blob


def upload_of(blob: str) -> str:
    """Return the id of the change for which a blob was written."""
    return blob.partition("-")[0]


class Versions:
    """Holds the live versions of each name. `history` gives every transaction that has been applied."""

    def __init__(self, history: Callable[[], Iterable[Transaction]]) -> None:
        self.names = Names()  # shows the version of each name that takes precedence
        self.uses = Counter[str]()  # how many live versions have each blob
        self.made: set[str] = set()  # the ids of the changes that have been applied
        self._history = history
        self._live: dict[str, tuple[Version, ...]] = {}  # in order of precedence, the highest last
        self._contested: set[str] = set()  # names whose live versions have different blobs
        self._removed_early: set[str] = set()  # changes that a write has replaced, and that have yet to come
        self._released: set[str] = set()  # blobs that lost a version, if their upload is not in `made`

    def seen(self, path: str) -> tuple[str, ...]:
        """Return the changes whose versions of a name a new write would replace."""
        return tuple(version.change for version in self._live.get(path, ()))

    def has_passed(self, blob: str) -> bool:
        """Return whether the change that uploaded a blob has been made, or a version of it removed."""
        return upload_of(blob) in self.made or blob in self._released

    def apply(self, transactions: Iterable[Transaction]) -> set[str]:
        """Make the transactions, and return the blobs that may have gained or lost a name."""
        touched: set[str] = set()
        out_of_order: set[str] = set()
        for transaction in transactions:
            change = transaction.change
            if change in self.made or change in self._removed_early:
                out_of_order.add(change)
            self.made.add(change)
            self._removed_early.discard(change)
            for write in transaction.writes:
                self._removed_early.update(each for each in write.replaces if each not in self.made)
                if change not in out_of_order:
                    touched |= self._write(write, transaction)
        return touched | self.rebuild(out_of_order)

    def rebuild(self, changes: Collection[str]) -> set[str]:
        """Work out each name that these changes write from the history. Returns blobs, as `apply` does."""
        if not changes:
            return set()
        times_made, paths = Counter[str](), set[str]()
        for transaction in self._history():
            times_made[transaction.change] += 1
            if transaction.change in changes:
                paths.update(write.path for write in transaction.writes)

        writes: defaultdict[str, list[_MadeWrite]] = defaultdict(list)
        for transaction in self._history():
            for write in transaction.writes:
                if write.path in paths:
                    writes[write.path].append(_MadeWrite(transaction.change, transaction.made_at, write))

        touched: set[str] = set()
        for path, its_writes in writes.items():
            touched |= self._settle(path, _versions_of(its_writes), _removed_by(its_writes, times_made))
        return touched

    def resolutions(self, now: float) -> Iterator[Transaction]:
        """Yield transactions that resolve conflicts, by giving each hidden version a name of its own.

        That name is `NAME.conflict-TAG`, and is the same on any master.
        """
        for path in sorted(self._contested):
            *others, shown = self._live[path]
            for version in (version for version in others if version.entry.blob != shown.entry.blob):
                digest = xxh3_64_hexdigest(f"{version.change} {path}".encode())
                folder, _, name = path.rpartition("/")
                name = name.encode()[: MAX_PART_BYTES - len(CONFLICT) - _TAG_CHARS].decode(errors="ignore")
                aside = Write(f"{folder}/{name}{CONFLICT}{digest[:_TAG_CHARS]}", version.entry, ())
                yield Transaction(digest, now, (aside, Write(path, None, (version.change,))))

    def _write(self, write: Write, transaction: Transaction) -> set[str]:
        """Make one write. Returns the blobs that this concerns."""
        versions = list(self._live.get(write.path, ()))
        if write.entry:
            versions.append(Version(transaction.change, transaction.made_at, write.entry))
        return self._settle(write.path, versions, write.replaces)

    def _settle(self, path: str, versions: list[Version], removed: Collection[str]) -> set[str]:
        """Give a name those of the versions that are not removed. Returns the blobs that this concerns."""
        touched = {version.entry.blob for version in (*self._live.get(path, ()), *versions)}
        live = []
        for version in versions:
            if version.change not in removed:
                live.append(version)
            elif not self.has_passed(version.entry.blob):
                self._released.add(version.entry.blob)
        self._set(path, tuple(sorted(live, key=Version.precedence)))
        return touched - {""}

    def _set(self, path: str, versions: tuple[Version, ...]) -> None:
        """Make these the live versions of a name, and show the last of them."""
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


def _versions_of(writes: Iterable[_MadeWrite]) -> list[Version]:
    """Return one version for each change that gave a name an entry."""
    by_change: defaultdict[str, list[Version]] = defaultdict(list)
    for change, made_at, write in writes:
        if write.entry:
            by_change[change].append(Version(change, made_at, write.entry))
    versions = []
    for alike in by_change.values():
        # Two commits of one job are one change with different blobs. The last commit's blob is chosen, since
        # there are stores that have deleted all the others.
        last = max(alike, key=Version.precedence)
        versions.append(replace(last, made_at=min(version.made_at for version in alike)))
    return versions


def _removed_by(writes: Iterable[_MadeWrite], times_made: Counter[str]) -> set[str]:
    """Return the changes whose version of a name some change saw every time that it was made."""
    times_seen = Counter((change, seen) for change, _, write in writes for seen in write.replaces)
    return {seen for (change, seen), times in times_seen.items() if times == times_made[change]}
