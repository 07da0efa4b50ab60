"""Which worker holds which blob, which copies are missing, and which are deleted.

- A stored blob is deleted only if the catalogue calls it removed, and every member's journal agrees.
- A damaged copy is deleted only once the blob has enough good ones, or is removed.
- A derived file may be deleted at any time, since it can be made again.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import Any

from framework import store_messages as messages
from framework.roles.metadata.derived import PREFIX, Bundles, weight
from framework.roles.metadata.names import Names
from framework.roles.metadata.placement import choose
from framework.store_messages import DAMAGED, PARTIAL, Bundle, Entry, Holder, Settings, Space

REPAIR_AFTER_S = 3.0  # a worker that restarts is back sooner
STEADY_AFTER_S = 10.0  # until then a worker may be one that keeps restarting
COPIES_AT_ONCE = 500
DELETES_AT_ONCE = 20_000
REVIEWS_AT_ONCE = 2000


def _is_whole(name: str) -> bool:
    return not (name.startswith(PREFIX) or name.endswith((PARTIAL, DAMAGED)))


def _pop(queue: dict[str, Any], count: int) -> list[str]:
    first = list(islice(queue, count))
    for blob in first:
        del queue[blob]
    return first


@dataclass(eq=False, slots=True)
class _Disk:
    holder: Holder
    run: str
    joined_at: float
    number: int = -1
    reply: messages.Commands = field(default_factory=messages.Commands)
    complete: bool = False
    free_bytes: int = 0
    held: dict[str, int] = field(default_factory=dict)  # with the size that each counts for
    stored_bytes: int = 0
    derived_bytes: int = 0
    confirm: list[str] = field(default_factory=list)
    delete: list[str] = field(default_factory=list)
    wanted: dict[str, None] = field(default_factory=dict)
    sought: dict[str, None] = field(default_factory=dict)  # lost blobs, to look for on this machine
    copying: set[str] = field(default_factory=set)
    draining: bool = False
    needed: dict[str, None] = field(default_factory=dict)  # while it drains, what others have yet to take

    def space(self) -> Space:
        return Space(self.holder, self.free_bytes, len(self.held), self.stored_bytes, self.derived_bytes)


class Copies:
    """Soft state, built from what workers say. `removed` tells whether the journal is done with a blob."""

    def __init__(self, names: Names, removed: Callable[[str], bool]) -> None:
        self.settings = Settings()
        self.disks: dict[str, _Disk] = {}
        self.holders: dict[str, tuple[str, ...]] = {}
        self.bundles = Bundles()
        self.short: set[str] = set()
        self.lost: set[str] = set()
        self._names, self._removed = names, removed
        self._unnamed: set[str] = set()
        self._garbage: set[str] = set()  # removed, and still on some disk
        self._to_review: dict[str, None] = {}
        self._delayed: dict[str, float] = {}  # when each may be repaired, the earliest first
        self._review_all = False
        self._now = 0.0

    def spaces(self) -> tuple[Space, ...]:
        """Where new blobs can go: to a draining worker only if there is no other."""
        staying = [disk for disk in self.disks.values() if not disk.draining]
        return tuple(disk.space() for disk in staying or self.disks.values())

    def handed_over(self, worker: str) -> bool:
        disk = self.disks.get(worker)
        return bool(disk and disk.draining and disk.complete and not disk.needed)

    def holders_of(self, blob: str) -> tuple[Holder, ...]:
        return tuple(self.disks[worker].holder for worker in self.holders.get(blob, ()))

    def check_in(self, report: messages.CheckIn, now: float, *, may_delete: bool) -> messages.Commands:
        """`may_delete` says that every member's journal agrees with this one on what was removed."""
        worker, self._now = report.holder.id, now
        disk = self.disks.get(worker)
        if disk and (disk.run, disk.number) == (report.run, report.number):
            return disk.reply
        if report.number == 0:
            self.worker_lost(worker, now)
            disk = self.disks[worker] = _Disk(report.holder, report.run, disk.joined_at if disk else now)
        if not disk or (disk.run, disk.number + 1) != (report.run, report.number):
            return messages.Commands(start_again=True)
        disk.number, disk.free_bytes = report.number, report.free_bytes
        for name in report.removed:
            self._take(disk, name)
            self.judge(name)
        for name in report.added:
            self._give(disk, name)
        for bundle in report.bundles:
            self._give(disk, bundle.blob, bundle)
        if not (disk.complete or report.more):
            disk.complete = self._review_all = True
        while may_delete and self._garbage:
            blob = self._garbage.pop()
            self._delete(blob, blob + PARTIAL, blob + DAMAGED)
        if report.draining:
            self._drain(disk)
        disk.reply = self._commands(disk, idle=disk.complete and not report.copying)
        return disk.reply

    def _drain(self, disk: _Disk) -> None:
        if not disk.draining:
            # Those with no name count too: an upload, a job or another member may be about to name them.
            disk.draining, disk.needed = True, dict.fromkeys(disk.held)
        turn = [blob for blob in _pop(disk.needed, REVIEWS_AT_ONCE) if self._is_needed_from(disk, blob)]
        disk.needed |= dict.fromkeys(turn)
        for blob in turn:
            self._to_review[blob] = None
            self._delayed.pop(blob, None)

    def _is_needed_from(self, disk: _Disk, blob: str) -> bool:
        if not (blob in disk.held and _is_whole(blob)):
            return False
        # After a takeover there may be no worker to take it yet, which is no reason to leave with it.
        return all(self.disks[worker].draining for worker in self.holders[blob]) or bool(self._lacking(blob))

    def worker_lost(self, worker: str, now: float) -> None:
        if not (disk := self.disks.get(worker)):
            return
        held = list(disk.held)
        for name in held:
            self._take(disk, name)
        del self.disks[worker]
        for name in held:
            self.judge(name)
        for blob in filter(_is_whole, held):
            self._delayed.setdefault(blob, now + REPAIR_AFTER_S)
        self._to_review |= dict.fromkeys([*disk.wanted, *sorted(disk.copying)])

    def vouch(self, blob: str, workers: Iterable[str], bundle: Bundle | None = None) -> None:
        """A client has written it to these workers."""
        for disk in (self.disks[worker] for worker in workers if worker in self.disks):
            if blob not in disk.held:
                disk.confirm.append(blob)
                self._give(disk, blob, bundle)

    def configure(self, settings: Settings) -> None:
        self.settings, self._review_all = settings, True

    def upload_ended(self) -> None:
        for name in list(self._unnamed):
            self.judge(name)

    def judge(self, name: str) -> None:
        """Called whenever a blob gains or loses a name or a copy."""
        blob = name.removesuffix(PARTIAL).removesuffix(DAMAGED)
        self.short.discard(blob)
        self.lost.discard(blob)
        self._unnamed.discard(name)
        self._garbage.discard(blob)
        if entry := self._names.blobs.get(blob):
            holders = self.holders.get(blob, ())
            for worker in holders:
                self._count(self.disks[worker], blob, entry.size_bytes)
            if len(holders) < min(self.settings.copies, len(self.disks)) or not holders:
                (self.short if holders else self.lost).add(blob)
            else:  # Until now, a damaged copy might have been all that was left of the file.
                self._delete(blob + DAMAGED)
            self._to_review[blob] = None
        elif self._removed(blob) or self._source_removed(blob):
            # What is derived can be made again, so it need not wait for the members.
            self._delete(*(bundle.blob for bundle in self.bundles.of(blob)))
            if blob.startswith(PREFIX):
                self._delete(blob, blob + PARTIAL)
            elif any(blob + ending in self.holders for ending in ("", PARTIAL, DAMAGED)):
                self._garbage.add(blob)
        elif name in self.holders and name not in self.bundles.by_blob:
            self._unnamed.add(name)  # It is kept, since another member's journal may name it.

    def review(self, now: float) -> None:
        """Order the copies that are missing, a bounded number at a time."""
        self._now = now
        if self._review_all:
            self._review_all = False
            self._to_review |= dict.fromkeys(self._names.blobs)
        if due := list(takewhile(lambda blob: self._delayed[blob] <= now, self._delayed)):
            self._to_review = dict.fromkeys(_pop(self._delayed, len(due))) | self._to_review
        for blob in list(islice(self._to_review, REVIEWS_AT_ONCE)):
            self.judge(blob)
            self._to_review.pop(blob, None)
            if blob in self._delayed:
                continue
            if blob in self.lost:
                for disk in self.disks.values():
                    disk.sought[blob] = None
            elif blob in self.holders:
                coming = [d for d in self.disks.values() if blob in d.wanted or blob in d.copying]
                for holder in self._lacking(blob, coming):
                    self.disks[holder.id].wanted[blob] = None

    def _lacking(self, blob: str, coming: Iterable[_Disk] = ()) -> list[Holder]:
        disks = [*(self.disks[worker] for worker in self.holders[blob]), *coming]
        having, copies = {disk.holder for disk in disks if not disk.draining}, self.settings.copies
        if len({holder.host for holder in having}) >= copies:
            return []
        size_bytes, chosen = self._entry(blob).size_bytes, list[Holder]()
        staying = [disk for disk in self.disks.values() if not disk.draining]
        steady = [disk for disk in staying if self._now - disk.joined_at > STEADY_AFTER_S]
        for offered in (steady, staying):
            chosen += choose(blob, size_bytes, map(_Disk.space, offered), copies, [*having, *chosen])
        return chosen

    def _entry(self, blob: str) -> Entry:
        return self._names.blobs.get(blob) or Entry(blob)

    def _source_removed(self, blob: str) -> bool:
        source = self.bundles.by_blob[blob].source if blob in self.bundles.by_blob else ""
        return bool(source) and source not in self._names.blobs and self._removed(source)

    def _commands(self, disk: _Disk, *, idle: bool) -> messages.Commands:
        if disk.derived_bytes > self.settings.derived_bytes:
            bundles = [self.bundles.by_blob[name] for name in disk.held if name in self.bundles.by_blob]
            bundles.sort(key=lambda bundle: -bundle.made_at)
            while bundles and disk.derived_bytes > self.settings.derived_bytes:
                self._delete(bundles.pop().blob)
        copy = (
            [(self._entry(blob), self.holders_of(blob)) for blob in self._next_copies(disk)] if idle else []
        )
        confirm, disk.confirm = tuple(name for name in disk.confirm if name in disk.held), []
        delete, disk.delete = tuple(disk.delete[:DELETES_AT_ONCE]), disk.delete[DELETES_AT_ONCE:]
        return messages.Commands(False, confirm, delete, tuple(copy), disk.space())

    def _next_copies(self, disk: _Disk) -> list[str]:
        self._to_review |= dict.fromkeys(sorted(disk.copying))  # Copies that failed are ordered again.
        wanted, sought = _pop(disk.wanted, COPIES_AT_ONCE), _pop(disk.sought, COPIES_AT_ONCE)
        # A holder may have come back since it was wanted.
        copies = [b for b in wanted if b in self.holders and b not in disk.held and self._lacking(b)]
        disk.copying = set(copies)
        return [*copies, *(blob for blob in sought if blob in self.lost)]

    def _give(self, disk: _Disk, name: str, bundle: Bundle | None = None) -> None:
        if name not in disk.held:
            disk.held[name] = 0
            if disk.draining:
                disk.needed[name] = None
            self.holders[name] = (*self.holders.get(name, ()), disk.holder.id)
            if bundle:
                disk.derived_bytes += weight(bundle)
                if older := self.bundles.add(bundle):
                    self._delete(older.blob)
        self.judge(name)

    def _count(self, disk: _Disk, name: str, size_bytes: int) -> None:
        disk.stored_bytes += size_bytes - disk.held[name]
        disk.held[name] = size_bytes

    def _take(self, disk: _Disk, name: str) -> None:
        if name not in disk.held:
            return
        disk.stored_bytes -= disk.held.pop(name)
        if bundle := self.bundles.by_blob.get(name):
            disk.derived_bytes -= weight(bundle)
        if others := tuple(worker for worker in self.holders.pop(name) if worker != disk.holder.id):
            self.holders[name] = others
        else:
            self._unnamed.discard(name)
            self.bundles.remove(name)

    def _delete(self, *names: str) -> None:
        for name in names:
            for worker in self.holders.get(name, ()):
                self._take(self.disks[worker], name)
                self.disks[worker].delete.append(name)
