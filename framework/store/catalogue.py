"""The master's side of the store: a pure state machine over the journal's records."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import islice

import msgspec

from framework.journal import Journal, Record
from framework.store.copies import Copies
from framework.store.messages import (
    DAMAGED,
    FORMAT_VERSION,
    Abandon,
    Change,
    CheckIn,
    Done,
    Entry,
    File,
    Find,
    Found,
    Locate,
    Located,
    MasterRequest,
    Refusal,
    Reply,
    Settings,
    StoreError,
    Survey,
    Surveyed,
    Written,
    encode,
)
from framework.store.names import FOLDER, Names, Search, normal

STORE = "store/"
NAME = "store/name"  # and the path; an empty value is a name that was removed
TOMBSTONE = "store/removed/"  # and the blob
CHANGE = "store/change/"  # and its id, with which the names of the blobs written for it begin
SETTINGS = "store/settings"
OPEN, ABANDONED, MADE = range(3)  # the rank of a change's record
UPLOAD_HOURS = 24  # of silence, after which its client is taken for dead
OFFLINE = 0  # in place of an epoch
MAX_FOUND = 200_000

_decode_entry = msgspec.msgpack.Decoder(Entry).decode


class Catalogue:
    """The caller merges the records that it returns, and passes every merged record to `absorb`."""

    def __init__(self, journal: Journal, epoch: int) -> None:
        self.names = Names()
        self.copies = Copies(self.names, self._removed)
        self._journal = journal
        self._rank = (epoch, 0)
        self._opener = b"offline" if epoch == OFFLINE else b""
        self._uploads: dict[str, int] = {}  # with the hour in which each was last heard of
        self.absorb(journal.under(STORE))

    def absorb(self, records: Iterable[Record]) -> None:
        touched: list[str] = []
        upload_ended = False
        for record in records:
            if record.key.startswith(NAME):
                self._rank = max(self._rank, record.rank)
                entry = _decode_entry(record.value) if record.value else None
                old = self.names.set(record.key.removeprefix(NAME), entry)
                touched += (each.blob for each in (old, entry) if each and each.blob)
            elif record.key.startswith(TOMBSTONE):
                touched.append(record.key.removeprefix(TOMBSTONE))
            elif record.key.startswith(CHANGE) and record.rank[0] == OPEN:
                # Offline, this journal may be stale, and a master elsewhere have made the change since.
                if not self._opener or record.value:
                    self._uploads[record.key.removeprefix(CHANGE)] = record.rank[1]
                else:
                    self._uploads.pop(record.key.removeprefix(CHANGE), None)
            elif record.key.startswith(CHANGE):
                self._uploads.pop(record.key.removeprefix(CHANGE), None)
                upload_ended = True
            elif record.key == SETTINGS:
                self._rank = max(self._rank, record.rank)
                self.copies.configure(msgspec.msgpack.decode(record.value, type=Settings))
        for blob in touched:
            self.copies.judge(blob)
        if upload_ended:
            self.copies.upload_ended()

    def handle(self, request: MasterRequest, now: float) -> tuple[Reply, list[Record]]:
        """The reply must wait until these records, and all before them, are safe."""
        if (version := self.copies.settings.format) > FORMAT_VERSION:
            upgrade = f"The store has format {version}, and this release reads up to {FORMAT_VERSION}."
            return Refusal(f"{upgrade} Upgrade mapreduce."), []
        try:
            return self._handle(request, now)
        except StoreError as error:
            return Refusal(str(error)), []

    def expired(self, now: float) -> list[Record]:
        """Records that abandon the uploads of clients that were killed."""
        return [
            Record(CHANGE + upload, (ABANDONED, 0), b"")
            for upload, hour in self._uploads.items()
            if now / 3600 - hour > UPLOAD_HOURS + 1 and self._journal.state(upload) != "running"
        ]

    def gauges(self) -> dict[str, int]:
        return {
            "store_files": len(self.names.blobs),
            "store_bytes": self.names.size_bytes,
            "store_files_short": len(self.copies.short),
            "store_files_lost": len(self.copies.lost),
            "store_copies": self.copies.settings.copies,
        }

    def _handle(self, request: MasterRequest, now: float) -> tuple[Reply, list[Record]]:
        copies = self.copies
        match request:
            case Find():
                return self._find(request), []
            case Locate(blob=blob):
                holders = dict.fromkeys(copies.holders_of(blob) + copies.holders_of(blob + DAMAGED))
                return Located(tuple(holders), blob not in self.names.blobs and self._removed(blob)), []
            case Survey(upload=upload):
                reply = Surveyed(
                    copies.settings, copies.spaces(), len(self.names.blobs), self.names.size_bytes
                )
                opened = Record(CHANGE + upload, (OPEN, int(now / 3600)), self._opener)
                return reply, [opened] if upload else []
            case Change():
                return Done(), self._change(request, now)
            case Abandon():
                return Done(), [Record(CHANGE + request.id, (ABANDONED, 0), b"")]
            case Written():
                copies.vouch(request.blob, request.holders, request.bundle)
                return Done(), []
            case CheckIn():
                return copies.check_in(request, now), []

    def _find(self, find: Find) -> Found:
        files = []
        search = Search(find, cache(self.copies.bundles.tree))
        for path, node, top in islice(search.run(self.names.root), MAX_FOUND + 1):
            entry = node.entry or FOLDER
            files.append(File(path, entry, self.copies.holders.get(entry.blob, ()), top, node.derived))
        if len(files) > MAX_FOUND:
            raise StoreError(f"{find.pattern} covers more than {MAX_FOUND:,} names. Take a part at a time.")
        return Found(files, {worker: disk.holder for worker, disk in self.copies.disks.items()})

    def _change(self, change: Change, now: float) -> list[Record]:
        state = record.rank[0] if (record := self._journal.records.get(CHANGE + change.id)) else OPEN
        if state == MADE:
            return []
        if state == ABANDONED:
            raise StoreError(f"The upload was given up, or was silent for {UPLOAD_HOURS} hours. Try again.")
        entries = self._entries_after(change, now)
        uses: Counter[str] = Counter()
        for path, entry in entries.items():
            uses[(entry or FOLDER).blob] += 1
            uses[(self.names.get(path) or FOLDER).blob] -= 1
        unused = [blob for blob, more in uses.items() if blob and self.names.uses[blob] + more == 0]
        kept = {blob for blob, more in uses.items() if more > 0 and blob.startswith(f"{change.id}-")}
        for edit in change.edits:
            if edit.entry and edit.holders:
                self.copies.vouch(edit.entry.blob, edit.holders)
            elif edit.entry and edit.entry.blob in kept and edit.entry.blob not in self.copies.holders:
                raise StoreError(f"The workers that held {edit.path} were lost before it got its name.")
        rank = self._rank = (self._rank[0], self._rank[1] + 1)
        records = [
            *(Record(NAME + path, rank, encode(entry) if entry else b"") for path, entry in entries.items()),
            *(Record(TOMBSTONE + blob, (0, 0), b"") for blob in (*unused, *change.discard)),
            Record(CHANGE + change.id, (MADE, 0), " ".join(["", *sorted(kept), ""]).encode()),
        ]
        if change.settings:
            records.append(Record(SETTINGS, rank, encode(change.settings)))
        elif SETTINGS not in self._journal.records:  # for its format; any that a user chose outrank it
            records.append(Record(SETTINGS, (0, 0), encode(Settings())))
        return records

    def _entries_after(self, change: Change, now: float) -> dict[str, Entry | None]:
        entries: dict[str, Entry | None] = {}

        def current(path: str) -> Entry | None:
            return entries[path] if path in entries else self.names.get(path)

        for edit in change.edits:
            path = normal(edit.path)
            old = current(path)
            if edit.expected not in (None, (old or FOLDER).blob):
                raise StoreError(f"{path} was changed by another command or job meanwhile.")
            if edit.entry and old and old.is_folder != edit.entry.is_folder:
                raise StoreError(f"{path} is a {'folder' if old.is_folder else 'file'} in the store.")
            if path == "/":
                continue
            entries[path] = edit.entry
            while edit.entry and (path := path.rpartition("/")[0]):
                if not (parent := current(path)):
                    entries[path] = Entry(stored_at=now)
                elif not parent.is_folder:
                    raise StoreError(f"{path} is a file in the store, so it cannot hold {edit.path}.")
        return entries

    def _removed(self, blob: str) -> bool:
        if TOMBSTONE + blob in self._journal.records:
            return True
        change = self._journal.records.get(CHANGE + blob.partition("-")[0])
        if change is None or change.rank[0] == OPEN:
            return False
        return f" {blob} ".encode() not in change.value
