"""Serves the store of a home in which no master runs: each client is the master for one request at a time.

That is safe only if every member lives in this home, since the client then reads and writes all the journals.

To tidy is to do what the stopped workers would: report the blobs in their directories, and delete those that
have been removed. The store is untidy while that is due.
"""

import os
import time
from contextlib import closing
from pathlib import Path

from framework.home.folders import Home, write_atomically
from framework.journal.database import FILE_NAME, JournalFile
from framework.journal.records import Journal, Record, hearsay
from framework.protocol import store_messages as messages
from framework.protocol.store_messages import StoreError, StoreReply
from framework.roles.metadata.catalogue import Catalogue
from framework.store.directory import BlobDirectory, offline_holder
from framework.store.inventory import Inventory

TIDY_EVERY_S = 1.0


class OfflineMaster:
    """Answers the master's requests from a home's files.

    It uses the journals and directories that the home's nodes use, so there is nothing to hand over.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self._inventories: dict[Path, Inventory] = {}
        self._forget()
        self.untidy = False  # whether the directories may be behind the journal
        self.outsiders: dict[str, str] = {}  # members that live elsewhere, with their hosts

    def _forget(self) -> None:
        """Drop all that is in memory, so that the next request reads the journals again."""
        self._journal = Journal()
        self._catalogue = Catalogue(self._journal, f"offline.{os.urandom(6).hex()}")
        self._version: object = None
        self._in_step = False  # whether all the journals are known to be equal
        self._tidied_at = float("-inf")

    def handle(self, request: messages.MasterRequest, *, alone: bool = False) -> StoreReply | None:
        """Answer a request, or return None if a member runs in this home or one lives elsewhere.

        With `alone`, members that live elsewhere are ignored. The home is locked meanwhile, so no member can
        start and no other client can ask.
        """
        try:
            with self._home.unclaimed("member") as members:
                # `members` has only the stopped ones, so a shorter list means that one is running.
                if len(members) < len(self._home.nodes("member")):
                    return None
                journals = self._read(members)
                return self._handle(request, journals) if alone or not self.outsiders else None
        except OSError as error:
            raise StoreError(f"Cannot use the store in {self._home.path}: {error.strerror}.") from None

    def _read(self, members: list[Path]) -> list[Path]:
        """Merge the members' journals if they have changed, and return the folders that have one."""
        journals = [folder for folder in members if (folder / FILE_NAME).exists()]
        version = self._version_of(journals)
        if version != self._version:
            records = []
            for folder in journals:
                with closing(JournalFile(folder)) as file:
                    records += self._journal.merge(file.read())
            # A node that has followed a master knows of members even if it holds no journal.
            for state in self._home.states():
                self._journal.merge(hearsay([*state.members, state.epoch[1]]))
            self._catalogue.absorb(records)
            self._version, self._in_step = version, False
            ours = {state.id for state in self._home.states("member")}
            self.outsiders = {id_: host for id_, host in self._journal.members.items() if id_ not in ours}
        return journals

    def _handle(self, request: messages.MasterRequest, journals: list[Path]) -> StoreReply:
        """Answer a request as a master would, and write what it changes to the journals."""
        if isinstance(request, messages.Retire):
            reply, records = self._catalogue.handle(request, time.time())
            self._write(records, journals)
            self._version = None  # The next request reads the journals again, and so updates `outsiders`.
            return reply
        self._catalogue.adopt()  # Take over any changes that the last master left unfinished.
        self._write(self._catalogue.upkeep(time.time()), journals)
        # Listing the directories takes long, and an upload or a job makes these requests many times.
        # A GetUsage for no upload is how a client asks for tidying.
        frequent = (
            isinstance(request, messages.Written | messages.Change | messages.GetUsage)
            and request != messages.GetUsage()
        )
        self.untidy = frequent and time.monotonic() - self._tidied_at < TIDY_EVERY_S
        if not self.untidy:
            self._tidy()
        reply, records = self._catalogue.handle(request, time.time())
        self._write(records, journals)
        if isinstance(request, messages.Written | messages.Change | messages.Abandon):
            self.untidy = True
        return reply

    def _write(self, records: list[Record], journals: list[Path]) -> None:
        """Write records to every journal, with the marks which say that their changes count for good."""
        news = self._journal.merge(records)
        self._catalogue.absorb(news)
        marks = self._journal.merge(self._catalogue.log.marks())
        self._catalogue.absorb(marks)
        if not (news or marks):
            return
        # A home in which no member has run gets a journal in the first member's folder.
        journals = journals or [self._home.node_path("member", 0)]
        journals[0].mkdir(exist_ok=True)
        # A journal's mtime is too coarse to show every write, so other clients also compare this file.
        write_atomically(self._home.path / "store-turn", os.urandom(8), durable=False)
        try:
            for folder in journals:
                with closing(JournalFile(folder)) as file:
                    # A journal that was behind must not get a record without those that it is based on.
                    up_to_date = self._in_step or len(journals) == 1
                    file.write([*news, *marks] if up_to_date else self._journal.records.values())
        except BaseException:
            self._forget()  # Memory now has records that the disk does not.
            raise
        self._in_step = True
        self._version = self._version_of(journals)

    def _version_of(self, journals: list[Path]) -> object:
        """Return a value that changes whenever another process has written the journals."""
        turn = self._home.path / "store-turn"
        times = [(folder / FILE_NAME).stat().st_mtime_ns for folder in journals]
        last_turn = turn.read_bytes() if turn.exists() else None
        return times, last_turn, [state.epoch for state in self._home.states()]

    def _tidy(self) -> None:
        """Do what the workers would: say what they hold, and delete what has been removed."""
        for node in [self._home.node_path("worker", 0), *self._home.nodes("worker")]:
            if node not in self._inventories:
                self._inventories[node] = Inventory(offline_holder(Path(BlobDirectory.of(node).folder)))
        for inventory in self._inventories.values():
            while True:
                report = inventory.report()
                commands = self._catalogue.copies.check_in(report, time.time(), may_delete=True)
                inventory.obey(commands)
                if not (report.more or commands.start_again or commands.delete or commands.confirm):
                    break
        self._tidied_at = time.monotonic()
