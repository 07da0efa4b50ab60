"""Which worker holds which blob, where new copies go, and which are deleted."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice

from xxhash import xxh3_64_intdigest

from framework.store.derived import Bundles, weight
from framework.store.messages import DAMAGED, PARTIAL, Bundle, CheckIn, Chores, Holder, Settings, Space
from framework.store.names import Names

RESERVE_BYTES = 256 << 20  # a disk with less to spare is chosen last, and takes no repairs
REPAIR_AFTER_S = 3.0  # a worker that restarts is back sooner
COPIES_AT_ONCE = 500
DELETES_AT_ONCE = 20_000
REVIEWS_AT_ONCE = 2000


def has_room(free_bytes: int, size_bytes: int) -> bool:
    return free_bytes >= size_bytes + RESERVE_BYTES


def choose(
    blob: str, size_bytes: int, spaces: Iterable[Space], copies: int, having: Collection[Holder] = ()
) -> list[Holder]:
    """Where to add copies, so that there are enough of them and on as many hosts as have room."""

    def drawbacks(space: Space) -> tuple[bool, bool]:
        return not has_room(space.free_bytes, size_bytes), space.holder.host in hosts

    left = [space for space in spaces if space.holder not in having]
    left.sort(key=lambda space: xxh3_64_intdigest(f"{blob} {space.holder.id}".encode()))
    hosts, chosen = {holder.host for holder in having}, list[Holder]()
    while left and len(hosts) < copies:
        best = min(left, key=drawbacks)
        if any(drawbacks(best)) and len(having) + len(chosen) >= copies:
            break
        left.remove(best)
        hosts.add(best.holder.host)
        chosen.append(best.holder)
    return chosen


def _pop(queue: dict[str, None], count: int) -> list[str]:
    first = list(islice(queue, count))
    for blob in first:
        del queue[blob]
    return first


@dataclass(eq=False, slots=True)
class _Disk:
    holder: Holder
    run: str
    number: int = -1
    reply: Chores = field(default_factory=Chores)
    complete: bool = False
    free_bytes: int = 0
    held: dict[str, int] = field(default_factory=dict)  # with the size that each counts for
    stored_bytes: int = 0
    derived_bytes: int = 0
    confirm: list[str] = field(default_factory=list)
    delete: list[str] = field(default_factory=list)
    wanted: dict[str, None] = field(default_factory=dict)
    sought: dict[str, None] = field(default_factory=dict)  # lost, unless a stopped neighbour has them
    copying: set[str] = field(default_factory=set)

    def space(self) -> Space:
        return Space(self.holder, self.free_bytes, len(self.held), self.stored_bytes, self.derived_bytes)


class Copies:
    """Soft state, built from what workers say. `removed` tells whether a tombstone covers a blob."""

    def __init__(self, names: Names, removed: Callable[[str], bool]) -> None:
        self.settings = Settings()
        self.disks: dict[str, _Disk] = {}
        self.holders: dict[str, tuple[str, ...]] = {}
        self.bundles = Bundles()
        self.short: set[str] = set()
        self.lost: set[str] = set()
        self._names, self._removed = names, removed
        self._unnamed: set[str] = set()
        self._to_review: dict[str, None] = {}
        self._repair_at = 0.0
        self._repair_due = False

    def spaces(self) -> tuple[Space, ...]:
        return tuple(disk.space() for disk in self.disks.values())

    def holders_of(self, blob: str) -> tuple[Holder, ...]:
        return tuple(self.disks[worker].holder for worker in self.holders.get(blob, ()))

    def check_in(self, report: CheckIn, now: float) -> Chores:
        worker = report.holder.id
        disk = self.disks.get(worker)
        if disk and (disk.run, disk.number) == (report.run, report.number):
            return disk.reply
        if report.number == 0:
            self.worker_lost(worker, now if disk else float("-inf"))
            disk = self.disks[worker] = _Disk(report.holder, report.run)
        if not disk or (disk.run, disk.number + 1) != (report.run, report.number):
            return Chores(start_again=True)
        disk.number, disk.free_bytes = report.number, report.free_bytes
        for name in report.removed:
            self._take(disk, name)
            self.judge(name)
        for name in report.added:
            self._give(disk, name)
        for bundle in report.bundles:
            self._give(disk, bundle.blob, bundle)
        if not (disk.complete or report.more):
            disk.complete = self._repair_due = True
        disk.reply = self._chores(disk, idle=disk.complete and not report.copying)
        return disk.reply

    def worker_lost(self, worker: str, now: float) -> None:
        if disk := self.disks.get(worker):
            held = list(disk.held)
            for name in held:
                self._take(disk, name)
            del self.disks[worker]
            for name in held:
                self.judge(name)
            self._repair_due = True
            self._repair_at = max(self._repair_at, now + REPAIR_AFTER_S)

    def vouch(self, blob: str, workers: Iterable[str], bundle: Bundle | None = None) -> None:
        """A client has written it to these workers."""
        for disk in (self.disks[worker] for worker in workers if worker in self.disks):
            if blob not in disk.held:
                disk.confirm.append(blob)
                self._give(disk, blob, bundle)

    def configure(self, settings: Settings) -> None:
        self.settings, self._repair_due = settings, True

    def upload_ended(self) -> None:
        for name in list(self._unnamed):
            self.judge(name)

    def judge(self, name: str) -> None:
        """Called whenever a blob gains or loses a name, a tombstone or a copy."""
        blob = name.removesuffix(PARTIAL).removesuffix(DAMAGED)
        self.short.discard(blob)
        self.lost.discard(blob)
        self._unnamed.discard(name)
        if entry := self._names.blobs.get(blob):
            holders = self.holders.get(blob, ())
            for worker in holders:
                self._count(self.disks[worker], blob, entry.size_bytes)
            if len(holders) < min(self.settings.copies, len(self.disks)) or not holders:
                (self.short if holders else self.lost).add(blob)
            else:  # only now, as a damaged copy may be all that is left of a file
                self._delete(blob + DAMAGED)
            self._to_review[blob] = None
        elif self._removed(blob) or self._source_removed(blob):
            derived = [bundle.blob for bundle in self.bundles.of(blob)]
            self._delete(blob, blob + PARTIAL, blob + DAMAGED, *derived)
        elif name in self.holders and name not in self.bundles.by_blob:
            self._unnamed.add(name)  # never deleted for being unknown: another journal may name it

    def review(self, now: float) -> None:
        """Order the copies that are missing, a bounded number at a time."""
        if now < self._repair_at:
            return
        if self._repair_due:
            self._repair_due = False
            self._to_review = dict.fromkeys(self._names.blobs)
        if not self._to_review:
            return
        spaces = self.spaces()
        for blob in list(islice(self._to_review, REVIEWS_AT_ONCE)):
            self.judge(blob)
            self._to_review.pop(blob, None)
            if blob in self.lost:
                for disk in self.disks.values():
                    disk.sought[blob] = None
            elif blob in self._names.blobs:
                coming = [d.holder for d in self.disks.values() if blob in d.wanted or blob in d.copying]
                for holder in self._lacking(blob, spaces, coming):
                    self.disks[holder.id].wanted[blob] = None

    def _lacking(self, blob: str, spaces: Iterable[Space], coming: Iterable[Holder] = ()) -> list[Holder]:
        having, copies = {*self.holders_of(blob), *coming}, self.settings.copies
        if len({holder.host for holder in having}) >= copies:
            return []
        return choose(blob, self._names.blobs[blob].size_bytes, spaces, copies, having)

    def _source_removed(self, blob: str) -> bool:
        source = self.bundles.by_blob[blob].source if blob in self.bundles.by_blob else ""
        return bool(source) and source not in self._names.blobs and self._removed(source)

    def _chores(self, disk: _Disk, *, idle: bool) -> Chores:
        if disk.derived_bytes > self.settings.derived_bytes:
            bundles = [self.bundles.by_blob[name] for name in disk.held if name in self.bundles.by_blob]
            bundles.sort(key=lambda bundle: -bundle.made_at)
            while bundles and disk.derived_bytes > self.settings.derived_bytes:
                self._delete(bundles.pop().blob)
        copy = (
            [(self._names.blobs[blob], self.holders_of(blob)) for blob in self._next_copies(disk)]
            if idle
            else []
        )
        confirm, disk.confirm = tuple(name for name in disk.confirm if name in disk.held), []
        delete, disk.delete = tuple(disk.delete[:DELETES_AT_ONCE]), disk.delete[DELETES_AT_ONCE:]
        return Chores(False, confirm, delete, tuple(copy), disk.space())

    def _next_copies(self, disk: _Disk) -> list[str]:
        self._to_review |= dict.fromkeys(disk.copying)  # those that failed are ordered again
        wanted, sought = _pop(disk.wanted, COPIES_AT_ONCE), _pop(disk.sought, COPIES_AT_ONCE)
        spaces = self.spaces() if wanted else ()
        held = (blob for blob in wanted if blob in self._names.blobs and blob in self.holders)
        # A holder may have come back since it was wanted.
        disk.copying = {blob for blob in held if blob not in disk.held and self._lacking(blob, spaces)}
        return [*disk.copying, *(blob for blob in sought if blob in self.lost)]

    def _give(self, disk: _Disk, name: str, bundle: Bundle | None = None) -> None:
        if name not in disk.held:
            disk.held[name] = 0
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
