"""Which worker holds which blob, which copies are missing, and which are deleted.

A blob is **named** if a path in the store stands for it, and **removed** once the journal says that it has no
name and will not get one. A `name` in this file is a copy's name on a disk: the blob's id, with a suffix if
the copy is partial or damaged. A **bundle** is a blob that holds the files derived from one input.

- A stored blob is deleted only if the catalogue calls it removed, and every member's journal agrees.
- A damaged copy is deleted only once the blob has enough good ones, or is removed.
- A derived file, which a shell pipeline has made, may be deleted at any time, since it can be made again.
- A draining worker is one that is about to leave. A blob that only such workers hold is a last copy. Each
  goes to one worker that stays, and a worker makes no other copy while there is a last copy for it to take.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, takewhile
from operator import attrgetter
from typing import Any

from framework.protocol import store_messages as messages
from framework.protocol.store_messages import (
    DAMAGED,
    PARTIAL,
    Bundle,
    CopyOrder,
    Entry,
    Holder,
    Settings,
    Space,
)
from framework.roles.metadata.derived import PREFIX, Bundles, weight
from framework.roles.metadata.disk import Disk, is_good_copy
from framework.roles.metadata.names import Names
from framework.roles.metadata.placement import choose, has_room

REPAIR_AFTER_S = 3.0  # A worker that restarts is back sooner than this.
STEADY_AFTER_S = 10.0  # Until then a worker may be one that keeps restarting.
COPIES_AT_ONCE = 1000
COPY_BYTES_AT_ONCE = 64 << 20  # A last copy may have to wait for a batch that has begun.
UNNAMED_BYTES = 1 << 20  # a guess at the size of a blob that has no name yet
DELETES_AT_ONCE = 20_000
REVIEWS_AT_ONCE = 2000
HANDOVERS_AT_ONCE = 10_000


def _pop(queue: dict[str, Any], count: int) -> list[str]:
    """Remove the first blobs of a queue, and return them."""
    first = list(islice(queue, count))
    for blob in first:
        del queue[blob]
    return first


class Copies:
    """Tracks the copies of each blob from what workers say, and orders repairs and deletions.

    None of it is in the journal. `removed` tells whether the journal is done with a blob.
    """

    def __init__(self, names: Names, removed: Callable[[str], bool]) -> None:
        self.settings = Settings()
        self.disks: dict[str, Disk] = {}
        self.holders: dict[str, tuple[str, ...]] = {}  # the ids of the workers that have each blob
        self.bundles = Bundles()
        self.short: set[str] = set()  # named blobs with too few copies
        self.lost: set[str] = set()  # named blobs with none
        self._names, self._removed = names, removed
        self._unnamed: set[str] = set()  # blobs on some disk that have no name, and may yet get one
        self._garbage: set[str] = set()  # blobs that are removed, and still on some disk
        self._to_review: dict[str, None] = {}  # the queue of blobs that may lack copies
        self._delayed: dict[str, float] = {}  # when each blob may be repaired, the earliest first
        self._review_all = False
        self._now = 0.0

    def spaces(self) -> tuple[Space, ...]:
        """Return the disks that new blobs can go to. A draining worker's counts only if there is no other."""
        staying = [disk for disk in self.disks.values() if not disk.draining]
        return tuple(disk.space() for disk in staying or self.disks.values())

    def handed_over(self, worker: str) -> bool:
        """Return whether the workers that stay have all the copies that they can of this one's blobs."""
        disk = self.disks.get(worker)
        return bool(disk and disk.draining and disk.complete and not disk.needed)

    def release(self, worker: str) -> None:
        """Let a worker go that has handed everything over. A holder that drains later answers for itself."""
        self.disks[worker].is_released = True

    def may_leave_alone(self, worker: str) -> bool:
        """Return whether a draining worker is done, given that no other worker is there to take its blobs."""
        disk = self.disks.get(worker)
        if not (disk and disk.draining and disk.complete):
            return False
        return not (disk.last_copies and disk.waits_for_a_worker)

    def idle_takers(self) -> list[str]:
        """Return the workers that are not copying, although there may be something for them to copy."""
        any_last_copy = any(disk.last_copies for disk in self.disks.values())
        idle = (disk for disk in self.disks.values() if not (disk.draining or disk.copying))
        return [disk.holder.id for disk in idle if disk.wanted or any_last_copy]

    def holders_of(self, blob: str) -> tuple[Holder, ...]:
        """Return the workers that hold a blob."""
        return tuple(disk.holder for disk in self._disks_with(blob))

    def _disks_with(self, blob: str) -> list[Disk]:
        return [self.disks[worker] for worker in self.holders.get(blob, ())]

    def _has_staying_holder(self, blob: str) -> bool:
        return any(not disk.draining for disk in self._disks_with(blob))

    def check_in(self, report: messages.CheckIn, now: float, *, may_delete: bool) -> messages.Commands:
        """Take a worker's report of its disk, and return what it is to do next.

        `may_delete` says that every member's journal agrees with this one on what was removed.
        """
        worker, self._now = report.holder.id, now
        disk = self.disks.get(worker)
        # Reports are numbered within a series, or `run`. One that comes again gets the same reply.
        if disk and (disk.run, disk.number) == (report.run, report.number):
            return disk.reply
        # A new series tells all that the worker holds, so what was known of it is forgotten.
        if report.number == 0:
            self.worker_lost(worker, now)
            joined_at = disk.joined_at if disk else now
            disk = self.disks[worker] = Disk(report.holder, report.run, joined_at)
        # A report has been missed, or the series began under another master.
        if not disk or (disk.run, disk.number + 1) != (report.run, report.number):
            return messages.Commands(start_again=True)
        disk.number, disk.free_bytes = report.number, report.free_bytes
        disk.waits_for_a_worker = report.waits_for_a_worker
        if report.draining and not disk.draining:
            self._begin_drain(disk)
        for name in report.removed:
            self._take(disk, name)
            self.judge(name)
        for name in report.added:
            self._give(disk, name)
        for bundle in report.bundles:
            self._give(disk, bundle.blob, bundle)
        if not (disk.complete or report.more):  # It has now listed all that it holds.
            disk.complete = self._review_all = True
        while may_delete and self._garbage:
            blob = self._garbage.pop()
            self._delete(blob, blob + PARTIAL, blob + DAMAGED)
        self._follow_drain(disk)
        disk.reply = self._commands(disk, idle=disk.complete and not report.copying)
        return disk.reply

    def _begin_drain(self, disk: Disk) -> None:
        """Give the copies that a worker was to make to others, and have its own blobs handed over."""
        disk.draining, disk.drain_began_at = True, self._now
        self._to_review |= disk.wanted | dict.fromkeys(sorted(disk.copying))
        disk.wanted, disk.copying = {}, set()
        # The smallest go first, so that a drain that runs out of time has saved as many files as it could.
        for name in sorted(disk.held, key=self._likely_bytes):
            self._hand_over(disk, name)

    def _hand_over(self, disk: Disk, name: str) -> None:
        """Have a draining worker's blob copied, even one with no name, since it may be about to get one."""
        if is_good_copy(name):
            disk.needed[name] = None
            self._to_review[name] = None
            self._delayed.pop(name, None)
            self._note_last_copy(name)

    def _follow_drain(self, disk: Disk) -> None:
        """Remove the blobs that have been handed over from `disk.needed`, up to the first that has not."""
        for blob in list(islice(disk.needed, HANDOVERS_AT_ONCE)):
            if blob in disk.last_copies or (blob in disk.held and self._lacking(blob)):
                return
            del disk.needed[blob]

    def _note_last_copy(self, blob: str) -> None:
        """Keep the lists of last copies true to who holds a blob now."""
        draining = [disk for disk in self._disks_with(blob) if disk.draining]
        if not (draining and is_good_copy(blob)):
            return
        is_last = not (self._has_staying_holder(blob) or self._removed(blob))
        for disk in draining:
            if is_last:
                disk.last_copies[blob] = disk.needed[blob] = None
            elif blob in disk.last_copies:
                del disk.last_copies[blob]
                self._to_review[blob] = None  # It may still be short of copies.

    def worker_lost(self, worker: str, now: float) -> None:
        """Forget a worker's copies, and have them made again unless it is soon back."""
        if not (disk := self.disks.get(worker)):
            return
        held = list(disk.held)
        for name in held:
            self._take(disk, name)
        del self.disks[worker]
        for name in held:
            self.judge(name)
        for blob in filter(is_good_copy, held):
            self._delayed.setdefault(blob, now + REPAIR_AFTER_S)
        self._to_review |= dict.fromkeys([*disk.wanted, *sorted(disk.copying)])

    def vouch(self, blob: str, workers: Iterable[str], bundle: Bundle | None = None) -> None:
        """Count a blob as held by the workers that a client has written it to, before they report it."""
        for disk in (self.disks[worker] for worker in workers if worker in self.disks):
            if blob not in disk.held:
                disk.confirm.append(blob)
                self._give(disk, blob, bundle)

    def configure(self, settings: Settings) -> None:
        """Take new settings, and review every blob by them."""
        self.settings, self._review_all = settings, True

    def upload_ended(self) -> None:
        """Judge the blobs with no name again, since some may now be sure never to get one."""
        for name in list(self._unnamed):
            self.judge(name)

    def judge(self, name: str) -> None:
        """Work out whether a blob is short of copies, lost, garbage or unnamed.

        Call it whenever a blob gains or loses a name or a copy.
        """
        blob = name.removesuffix(PARTIAL).removesuffix(DAMAGED)
        self.short.discard(blob)
        self.lost.discard(blob)
        self._unnamed.discard(name)
        self._garbage.discard(blob)
        self._note_last_copy(blob)
        if entry := self._names.blobs.get(blob):
            holders = self.holders.get(blob, ())
            for worker in holders:
                self._count(self.disks[worker], blob, entry.size_bytes)
            if not holders:
                self.lost.add(blob)
            elif len(holders) < min(self.settings.copies, len(self.disks)):
                self.short.add(blob)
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
            self._unnamed.add(name)  # It stays, since another member's journal may name it.

    def review(self, now: float) -> None:
        """Order the copies that are missing, a bounded number at a time."""
        self._now = now
        if self._review_all:
            self._review_all = False
            self._to_review |= dict.fromkeys(self._names.blobs)
            for disk in self.disks.values():
                self._to_review |= disk.needed
        # Blobs whose lost holder has had its time to return go to the front of the queue.
        if due := list(takewhile(lambda blob: self._delayed[blob] <= now, self._delayed)):
            self._to_review = dict.fromkeys(_pop(self._delayed, len(due))) | self._to_review
        for blob in list(islice(self._to_review, REVIEWS_AT_ONCE)):
            self.judge(blob)
            self._to_review.pop(blob, None)
            # A worker that held it was lost a moment ago, and may soon be back.
            if blob in self._delayed:
                continue
            # With no copy to take, each worker looks for the blob on its own machine.
            if blob in self.lost:
                for disk in self.disks.values():
                    disk.sought[blob] = None
            elif self._has_staying_holder(blob):
                coming = [disk for disk in self.disks.values() if blob in disk.wanted or blob in disk.copying]
                for holder in self._lacking(blob, coming):
                    self.disks[holder.id].wanted[blob] = None

    def _lacking(self, blob: str, coming: Iterable[Disk] = ()) -> list[Holder]:
        """Return the workers that should get a copy of a blob, besides those with one `coming`."""
        disks = [*self._disks_with(blob), *coming]
        having, copies = {disk.holder for disk in disks if not disk.draining}, self.settings.copies
        # Copies count by host, since the workers of one host may all be lost at once.
        if len({holder.host for holder in having}) >= copies:
            return []
        size_bytes = self._entry(blob).size_bytes
        chosen: list[Holder] = []
        staying = [disk for disk in self.disks.values() if not disk.draining]
        steady = [disk for disk in staying if self._now - disk.joined_at > STEADY_AFTER_S]
        # Workers that have only just joined get a copy only if the steady ones are not enough.
        for offered in (steady, staying):
            chosen += choose(blob, size_bytes, map(Disk.space, offered), copies, [*having, *chosen])
        return chosen

    def _entry(self, blob: str) -> Entry:
        return self._names.blobs.get(blob) or Entry(blob)

    def _likely_bytes(self, blob: str) -> int:
        entry = self._names.blobs.get(blob)
        return entry.size_bytes if entry else UNNAMED_BYTES

    def _source_removed(self, blob: str) -> bool:
        """Return whether a blob holds files that were derived from an input which has been removed."""
        source = self.bundles.by_blob[blob].source if blob in self.bundles.by_blob else ""
        return bool(source) and source not in self._names.blobs and self._removed(source)

    def _commands(self, disk: Disk, *, idle: bool) -> messages.Commands:
        """Return a worker's next orders. It gets blobs to copy only if it is `idle`."""
        if disk.derived_bytes > self.settings.derived_bytes:
            self._drop_oldest_bundles(disk)
        copy = tuple(map(self._order, self._next_copies(disk))) if idle else ()
        confirm = tuple(name for name in disk.confirm if name in disk.held)
        delete = tuple(disk.delete[:DELETES_AT_ONCE])
        disk.confirm, disk.delete = [], disk.delete[DELETES_AT_ONCE:]
        last_copies = 0 if disk.is_released else len(disk.last_copies)
        return messages.Commands(
            confirm=confirm, delete=delete, copy=copy, space=disk.space(), last_copies=last_copies
        )

    def _drop_oldest_bundles(self, disk: Disk) -> None:
        bundles = [self.bundles.by_blob[name] for name in disk.held if name in self.bundles.by_blob]
        bundles.sort(key=lambda bundle: -bundle.made_at)
        while bundles and disk.derived_bytes > self.settings.derived_bytes:
            self._delete(bundles.pop().blob)

    def _order(self, blob: str) -> CopyOrder:
        # Draining workers are asked last, since their time is for the blobs that only they have.
        sources = sorted(self._disks_with(blob), key=attrgetter("draining"))
        return CopyOrder(self._entry(blob), tuple(disk.holder for disk in sources))

    def _next_copies(self, disk: Disk) -> list[str]:
        """Return the blobs that a worker is to copy next, now that it is done with its last batch."""
        if disk.draining:
            return []
        self._to_review |= dict.fromkeys(sorted(disk.copying))  # Copies that failed are ordered again.
        if last_copies := self._batch(self._last_copies_for(disk)):
            disk.copying = set(last_copies)
            return last_copies
        wanted = _pop(disk.wanted, len(self._batch(disk.wanted)))
        copies = [blob for blob in wanted if self._is_still_wanted(blob, disk)]
        disk.copying = set(copies)
        sought = _pop(disk.sought, COPIES_AT_ONCE)
        return [*copies, *(blob for blob in sought if blob in self.lost)]

    def _last_copies_for(self, taker: Disk) -> Iterator[str]:
        """Yield the last copies that a worker can take, first those of the drain that began first."""
        leaving = [disk for disk in self.disks.values() if disk.last_copies]
        if not leaving:
            return
        # The taker's own last batch is left out too, so that another worker can try what this one failed at.
        taken = {blob for disk in self.disks.values() for blob in disk.copying}
        for disk in sorted(leaving, key=attrgetter("drain_began_at")):
            for blob in disk.last_copies:
                if blob not in taken and has_room(taker.free_bytes, self._likely_bytes(blob)):
                    taken.add(blob)
                    yield blob

    def _is_still_wanted(self, blob: str, disk: Disk) -> bool:
        """Return whether to order a copy, given that a holder may since have come, gone or begun to drain."""
        if blob in disk.held or blob in self._delayed:
            return False
        return self._has_staying_holder(blob) and bool(self._lacking(blob))

    def _batch(self, blobs: Iterable[str]) -> list[str]:
        """Return as many of the first blobs as a worker copies between two check-ins."""
        batch: list[str] = []
        size_bytes = 0
        for blob in islice(blobs, COPIES_AT_ONCE):
            size_bytes += self._likely_bytes(blob)
            if batch and size_bytes > COPY_BYTES_AT_ONCE:
                break
            batch.append(blob)
        return batch

    def _give(self, disk: Disk, name: str, bundle: Bundle | None = None) -> None:
        """Note that a disk holds a copy."""
        if name not in disk.held:
            disk.held[name] = 0
            self.holders[name] = (*self.holders.get(name, ()), disk.holder.id)
            if disk.draining:
                self._hand_over(disk, name)
            if bundle:
                disk.derived_bytes += weight(bundle)
                if older := self.bundles.add(bundle):
                    self._delete(older.blob)
        self.judge(name)

    def _count(self, disk: Disk, name: str, size_bytes: int) -> None:
        """Set the size that a copy counts for, which is known only once its blob has a name."""
        disk.stored_bytes += size_bytes - disk.held[name]
        disk.held[name] = size_bytes

    def _take(self, disk: Disk, name: str) -> None:
        """Note that a disk does not hold a copy any more."""
        if name not in disk.held:
            return
        disk.stored_bytes -= disk.held.pop(name)
        disk.last_copies.pop(name, None)
        if bundle := self.bundles.by_blob.get(name):
            disk.derived_bytes -= weight(bundle)
        if others := tuple(worker for worker in self.holders.pop(name) if worker != disk.holder.id):
            self.holders[name] = others
        else:
            self._unnamed.discard(name)
            self.bundles.remove(name)

    def _delete(self, *names: str) -> None:
        """Order every holder of these copies to delete them."""
        for name in names:
            for worker in self.holders.get(name, ()):
                self._take(self.disks[worker], name)
                self.disks[worker].delete.append(name)
