"""The master's side of the store: a pure state machine over the journal's records.

A **change** is one operation that a client asks for, and a **transaction** is one master's record of it. An
**upload** is the writing of blobs for a change that is yet to be made. A **term** is one master's time of
serving the store, and a **mark** is the record that enough members have stored a term's transactions. A name
has several **versions**, which are in **conflict**, if two masters wrote it without seeing each other.

The invariants of deletion:

- A blob is removed only if it has no name, and the journal says that it had one or will not get one. It is
  never removed for being unknown.
- Its copies are deleted only when every member has stored that and has handed over its own journal. Until
  then a member could have moved the file, or completed its upload.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice

import msgspec
from msgspec.structs import replace

from framework.journal.records import Journal, Record
from framework.protocol import store_messages as messages
from framework.protocol.store_messages import (
    DAMAGED,
    FORMAT_VERSION,
    Entry,
    File,
    Settings,
    StoreError,
    StoreReply,
)
from framework.roles.metadata.copies import Copies
from framework.roles.metadata.log import ChangeLog, Transaction, Write
from framework.roles.metadata.names import FOLDER, normal
from framework.roles.metadata.search import search
from framework.roles.metadata.versions import Versions, upload_of

STORE = "store/"
TOMBSTONE = "store/removed/"  # A blob's id follows. The record says that the blob can go once it has no name.
UPLOAD = "store/change/"  # A change's id follows, with which the names of its blobs begin.
SETTINGS = "store/settings"
NAME_V1 = "store/name"  # A path follows. Format 1 recorded only the last version of each name.
OPEN, ABANDONED, MADE_V1 = range(3)  # the rank of an upload's record
UPLOAD_HOURS = 24  # After so long a silence, an upload's client is taken for dead.
FOUND_AT_ONCE = 200_000  # The master does nothing else while it lists them.

_decode_entry = msgspec.msgpack.Decoder(Entry).decode


class Catalogue:
    """Answers the store's requests from the journal's records.

    The caller merges the records that it returns, and passes every merged record to `absorb`.
    """

    def __init__(self, journal: Journal, term: str) -> None:
        self.log, self.versions = ChangeLog(journal, term), Versions(self._history)
        self.names = self.versions.names
        self.copies = Copies(self.names, self._removed)
        self._journal = journal
        self._uploads: dict[str, int] = {}  # the open ones, with the hour when each was last heard of
        self.absorb(journal.under(STORE))

    def absorb(self, records: Iterable[Record]) -> None:
        """Bring the names, uploads and settings up to date with records that the journal has merged."""
        touched: set[str] = set()
        changes_v1: set[str] = set()
        of_log: list[Record] = []
        upload_ended = False
        for record in records:
            if record.key.startswith(NAME_V1):
                changes_v1.add(_transaction_v1(record).change)
            elif record.key.startswith(TOMBSTONE):
                touched.add(record.key.removeprefix(TOMBSTONE))
            elif record.key.startswith(UPLOAD):
                upload, (state, hour) = record.key.removeprefix(UPLOAD), record.rank
                if state == OPEN and upload not in self.versions.made:
                    self._uploads[upload] = hour
                else:
                    self._uploads.pop(upload, None)
                    upload_ended = True
            elif record.key == SETTINGS:
                self.copies.configure(msgspec.msgpack.decode(record.value, type=Settings))
            else:
                of_log.append(record)
        touched |= self.versions.rebuild(changes_v1)
        # They are decoded one at a time, so that a new master never holds the whole history as objects.
        self._apply(chain.from_iterable(map(self.log.absorb, of_log)), touched)
        if upload_ended:
            self.copies.upload_ended()

    def adopt(self) -> None:
        """Take over the last term's unmarked changes, once the journals that this term needs are merged."""
        self._apply(self.log.adopt(), set())

    def _apply(self, transactions: Iterable[Transaction], touched: set[str]) -> None:
        """Make the transactions, and then reassess the copies of their blobs and of those in `touched`."""
        made = self.versions.made
        made_before = len(made)
        touched |= self.versions.apply(transactions)
        for blob in sorted(touched):
            self.copies.judge(blob)
        if len(made) > made_before:
            self._uploads = {upload: hour for upload, hour in self._uploads.items() if upload not in made}
            self.copies.upload_ended()

    def _history(self) -> Iterator[Transaction]:
        """Yield every transaction that counts, beginning with the names of format 1."""
        yield from map(_transaction_v1, self._journal.under(NAME_V1))
        yield from self.log.counted()

    def handle(
        self, request: messages.MasterRequest, now: float, *, may_delete: bool = False
    ) -> tuple[StoreReply, list[Record]]:
        """Return the reply to a request, and the records to write for it.

        The reply must wait until these records, all before them, and then their marks are safe.
        """
        if (version := self.copies.settings.format) > FORMAT_VERSION:
            upgrade = f"The store has format {version}, and this release reads up to {FORMAT_VERSION}."
            return messages.Refusal(f"{upgrade} Upgrade mapreduce."), []
        if isinstance(request, messages.CheckIn):
            return self.copies.check_in(request, now, may_delete=may_delete), []
        try:
            return self._handle(request, now)
        except StoreError as error:
            if isinstance(request, messages.Change):  # A late duplicate must not succeed where this failed.
                refused = Record(UPLOAD + request.id, (ABANDONED, 0), str(error).encode(errors="replace"))
                return messages.Refusal(str(error)), [refused]
            return messages.Refusal(str(error)), []

    def upkeep(self, now: float) -> list[Record]:
        """Return records that name both sides of each conflict, and abandon the uploads of killed clients."""
        # An upload's hour is rounded down, hence the one more.
        silent = (upload for upload, hour in self._uploads.items() if now / 3600 - hour > UPLOAD_HOURS + 1)
        # A job's upload begins with its id.
        dead = (upload for upload in silent if self._journal.state(upload.partition("_")[0]) != "running")
        expired = [Record(UPLOAD + upload, (ABANDONED, 0), b"") for upload in dead]
        return [*map(self.log.append, self.versions.resolutions(now)), *expired]

    def gauges(self) -> dict[str, int]:
        """Return the store's figures for the status and the dashboard."""
        return {
            "store_files": len(self.names.blobs),
            "store_bytes": self.names.size_bytes,
            "store_files_short": len(self.copies.short),
            "store_files_lost": len(self.copies.lost),
            "store_copies": self.copies.settings.copies,
        }

    def _handle(self, request: messages.ClientRequest, now: float) -> tuple[StoreReply, list[Record]]:
        """Do what `handle` does for a client's request, but raise StoreError to refuse it."""
        copies = self.copies
        match request:
            case messages.Find():
                return self._find(request), []
            case messages.LocateBlob(blob=blob):
                holders = dict.fromkeys(copies.holders_of(blob) + copies.holders_of(blob + DAMAGED))
                return messages.BlobHolders(tuple(holders), self._removed(blob)), []
            case messages.GetUsage(upload=upload):
                reply = messages.Usage(
                    copies.settings, copies.spaces(), len(self.names.blobs), self.names.size_bytes
                )
                opened = Record(UPLOAD + upload, (OPEN, int(now / 3600)), b"")
                return reply, [opened] if upload else []
            case messages.Change():
                return self._change(request, now)
            case messages.Abandon():
                return messages.Done(), [Record(UPLOAD + request.id, (ABANDONED, 0), b"")]
            case messages.Written():
                copies.vouch(request.blob, request.holders, request.bundle)
                return messages.Done(), []
            case messages.Retire(member=member):
                if member not in self._journal.members:
                    known = ", ".join(sorted(self._journal.members)) or "none"
                    raise StoreError(f"{member} is not a member. The members are: {known}.")
                return messages.Done(), [self._journal.retiring(member)]

    def _find(self, find: messages.Find) -> messages.Found:
        """Return one page of a listing."""
        files = []
        matches = search(find, self.names.root, cache(self.copies.bundles.tree))
        for path, node, top in islice(matches, FOUND_AT_ONCE + 1):
            entry = node.entry or FOLDER
            files.append(File(path, entry, self.copies.holders.get(entry.blob, ()), top, node.derived))
        # One match more than a page holds says where the next page begins.
        next_start = files.pop().path if len(files) > FOUND_AT_ONCE else ""
        holders = {worker: disk.holder for worker, disk in self.copies.disks.items()}
        return messages.Found(files, holders, next_start)

    def _change(self, change: messages.Change, now: float) -> tuple[StoreReply, list[Record]]:
        """Return the reply to a change, and its records unless it has been made or given up before."""
        record = self._journal.records.get(UPLOAD + change.id)
        state = record.rank[0] if record else OPEN
        # The change was made before, perhaps under format 1, which noted that in the upload's record.
        if change.id in self.versions.made or state == MADE_V1:
            return messages.Done(), []
        if record and state == ABANDONED:
            given_up = f"The upload was given up, or was silent for {UPLOAD_HOURS} hours. Try again."
            return messages.Refusal(record.value.decode() or given_up), []
        entries = self._entries_after(change, now)
        for edit in change.edits:
            # A blob that was uploaded for this change may be one that its workers have yet to report.
            if edit.entry and edit.entry.blob.startswith(f"{change.id}-"):
                self.copies.vouch(edit.entry.blob, edit.holders)
                if edit.entry.blob not in self.copies.holders:
                    reason = f"The workers that held {edit.path} were lost before it got its name."
                    return messages.Later(reason), []
        records = [Record(TOMBSTONE + blob, (0, 0), b"") for blob in change.discard]
        writes = tuple(Write(path, entry, self.versions.seen(path)) for path, entry in entries.items())
        # A change of settings is logged too, or a late copy of it would undo a later one.
        if writes or change.settings:
            records.append(self.log.append(Transaction(change.id, now, writes)))
        return messages.Done(), records + self._settings_records(change)

    def _settings_records(self, change: messages.Change) -> list[Record]:
        """Return a record of the settings if the change alters them, or they do not yet say this format."""
        stored = self._journal.records.get(SETTINGS)
        if change.settings or (stored and self.copies.settings.format < FORMAT_VERSION):
            settings = change.settings or replace(self.copies.settings, format=FORMAT_VERSION)
            revision = stored.rank[0] + 1 if stored else 1
            return [Record(SETTINGS, (revision, 0), messages.encode(settings))]
        if not stored:  # This records the format. Any settings that a user chose outrank it.
            return [Record(SETTINGS, (0, 0), messages.encode(Settings()))]
        return []

    def _entries_after(self, change: messages.Change, now: float) -> dict[str, Entry | None]:
        """Return the entry of each path that a change writes, with the folders that it needs.

        Raises StoreError if one of its edits does not hold.
        """
        entries: dict[str, Entry | None] = {}

        def current(path: str) -> Entry | None:
            return entries[path] if path in entries else self.names.get(path)

        def add_folders_above(path: str, shown: str) -> None:
            while path := path.rpartition("/")[0]:
                parent = current(path)
                if not parent:
                    entries[path] = Entry(stored_at=now)
                elif not parent.is_folder:
                    raise StoreError(f"{path} is a file in the store, so it cannot hold {shown}.")

        for edit in change.edits:
            path = normal(edit.path)
            old = current(path)
            old_blob = old.blob if old else ""
            if edit.expected is not None and edit.expected != old_blob:
                raise StoreError(f"{path} was changed by another command or job meanwhile.")
            if edit.entry and old and old.is_folder != edit.entry.is_folder:
                raise StoreError(f"{path} is a {'folder' if old.is_folder else 'file'} in the store.")
            # The root is always there, and is never written.
            if path == "/":
                continue
            entries[path] = edit.entry
            if edit.entry:
                add_folders_above(path, edit.path)
        return entries

    def _removed(self, blob: str) -> bool:
        """Return whether the journal is done with a blob: it has no name, and will not get one."""
        if blob in self.versions.uses:
            return False
        if self.versions.has_passed(blob) or TOMBSTONE + blob in self._journal.records:
            return True
        upload = self._journal.records.get(UPLOAD + upload_of(blob))
        # In format 1 the record of a change that was made lists the blobs that it named.
        is_named = upload and upload.rank[0] == MADE_V1 and f" {blob} ".encode() in upload.value
        return bool(upload and upload.rank[0] != OPEN and not is_named)


def _transaction_v1(record: Record) -> Transaction:
    """Return a name's record of format 1 as a transaction that saw no other version."""
    entry = _decode_entry(record.value) if record.value else None
    write = Write(record.key.removeprefix(NAME_V1), entry, ())
    return Transaction("v1 {} {}".format(*record.rank), 0, (write,))
