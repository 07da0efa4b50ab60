"""The store of a home in which no master runs: each client is the master for one request at a time."""

import os
import time
from contextlib import closing
from pathlib import Path

from framework.home import Home, write_atomically
from framework.journal import Journal, Record
from framework.journal_file import FILE_NAME, JournalFile
from framework.store.catalogue import OFFLINE, Catalogue
from framework.store.inventory import Inventory
from framework.store.messages import (
    Abandon,
    Change,
    MasterRequest,
    Reply,
    StoreError,
    Survey,
    Written,
)
from framework.store.shelf import Shelf, offline_holder

TIDY_EVERY_S = 1.0


class OfflineMaster:
    """It uses the journals and shelves that the home's nodes use, so there is nothing to hand over."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._journal = Journal()
        self._catalogue = Catalogue(self._journal, OFFLINE)
        self._inventories: dict[Path, Inventory] = {}
        self._version: object = None
        self._tidied_at = float("-inf")
        self.untidy = False

    def handle(self, request: MasterRequest) -> Reply | None:
        """None if a master or backup runs here. None can start, nor another client ask, meanwhile."""
        try:
            with self._home.unclaimed("keeper") as keepers:
                if len(keepers) < len(list(self._nodes.glob("keeper-*"))):
                    return None
                return self._handle(request, keepers)
        except OSError as error:
            raise StoreError(f"Cannot use the store in {self._home.path}: {error.strerror}.") from None

    @property
    def _nodes(self) -> Path:
        return self._home.path / "nodes"

    def _handle(self, request: MasterRequest, keepers: list[Path]) -> Reply:
        journals = [folder for folder in keepers if (folder / FILE_NAME).exists()]
        if self._version != (version := self._version_of(journals)):
            for folder in journals:
                with closing(JournalFile(folder)) as file:
                    self._catalogue.absorb(self._journal.merge(file.read()))
            self._version = version
        # Listing the shelves takes long, and an upload or a job asks these many times.
        frequent = isinstance(request, Written | Change | Survey) and request != Survey()
        self.untidy = frequent and time.monotonic() - self._tidied_at < TIDY_EVERY_S
        if not self.untidy:
            self._tidy()
        reply, records = self._catalogue.handle(request, time.time())
        self._write([*records, *self._catalogue.expired(time.time())], journals)
        self.untidy |= isinstance(request, Written | Change | Abandon)
        return reply

    def _write(self, records: list[Record], journals: list[Path]) -> None:
        if not (
            news := [record for record in records if record.beats(self._journal.records.get(record.key))]
        ):
            return
        journals = journals or [self._nodes / "keeper-0"]
        journals[0].mkdir(exist_ok=True)
        # A file's time is too coarse to show every change.
        write_atomically(self._home.path / "store-turn", os.urandom(8), durable=False)
        with closing(JournalFile(journals[0])) as file:
            file.write(news)
        self._catalogue.absorb(self._journal.merge(news))
        self._version = self._version_of(journals)

    def _version_of(self, journals: list[Path]) -> object:
        turn = self._home.path / "store-turn"
        times = [(folder / FILE_NAME).stat().st_mtime_ns for folder in journals]
        return times, turn.exists() and turn.read_bytes()

    def _tidy(self) -> None:
        """Do what the workers would: say what they hold, and delete what has been removed."""
        for node in [self._nodes / "worker-0", *sorted(self._nodes.glob("worker-*"))]:
            if node not in self._inventories:
                self._inventories[node] = Inventory(offline_holder(Path(Shelf.of(node).folder)))
        for inventory in self._inventories.values():
            while True:
                report = inventory.report()
                inventory.obey(chores := self._catalogue.copies.check_in(report, time.time()))
                if not (report.more or chores.delete or chores.confirm):
                    break
        self._tidied_at = time.monotonic()
