"""Keeps the master's idea of a directory equal to what is on it, whoever has written or deleted there.

A worker tells the master in check-ins, each with the names that have come and gone since the one before. They
are numbered within a series, and a new series starts again from nothing.
"""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from framework.protocol.store_messages import DAMAGED, PARTIAL, CheckIn, Commands, Holder
from framework.roles.metadata.derived import PREFIX
from framework.store.directory import BlobDirectory

NAMES_AT_ONCE = 2000
TIMESTAMP_S = 2.0  # A folder may change again this soon and keep its time.
RECHECK_S = 7 * 24 * 3600  # how often the scrubber reads a copy that has not changed
PARTIAL_S = 24 * 3600  # A partial copy that is left untouched for so long is taken to have lost its writer.


class Inventory:
    """Tracks what the master has been told of one directory, and reports the difference."""

    def __init__(self, holder: Holder) -> None:
        self.holder, self.directory = holder, BlobDirectory(holder.folder)
        self._names: set[str] = set()
        self._listed: int | None = None  # the folder's mtime at the last listing, if it was old enough
        self.start_again()

    def start_again(self) -> None:
        """Forget what the master was told, so that the next reports tell everything."""
        self._run, self._number = os.urandom(4).hex(), 0
        self._told: set[str] = set()
        self._agreed = False  # whether the master has been told all of the last listing

    def report(self) -> CheckIn:
        """Return a check-in with the next batch of changes.

        Follow it with `obey`, or with `start_again` if there is no reply.
        """
        os.makedirs(self.holder.folder, exist_ok=True)
        changed_at = os.stat(self.holder.folder).st_mtime_ns
        if changed_at != self._listed:
            self._listed = changed_at if time.time() - changed_at / 1e9 > TIMESTAMP_S else None
            self._names, self._agreed = self.directory.names(), False
        new, gone = list[str](), list[str]()
        if not self._agreed:
            new = list(islice(self._names - self._told, NAMES_AT_ONCE))
            gone = list(islice(self._told - self._names, NAMES_AT_ONCE))
            self._told.update(new)
            self._told.difference_update(gone)
            self._agreed = max(len(new), len(gone)) < NAMES_AT_ONCE
        for name in new:
            self._sweep(name)
        # A blob of derived files, which tasks made from an input, is reported with its list of those files.
        derived = {name for name in new if name.startswith(PREFIX) and not name.endswith(PARTIAL)}
        self._number += 1
        return CheckIn(
            self.holder,
            shutil.disk_usage(self.holder.folder).free,
            self._run,
            self._number - 1,
            added=tuple(name for name in new if name not in derived),
            removed=tuple(gone),
            bundles=tuple(filter(None, map(self.directory.bundle, derived))),
            more=not self._agreed,
        )

    def obey(self, commands: Commands) -> None:
        """Delete what the master orders, and note the copies here that others have already told it of."""
        if commands.start_again:
            self.start_again()
        self._told.update(commands.confirm)
        self._told.difference_update(commands.delete)
        for name in commands.delete:
            self.directory.delete(name)
        # The folder is listed afresh, to be compared with what the master then believes.
        if commands.confirm or commands.delete:
            self._listed = None

    def scrub(self) -> Iterator[bool]:
        """Look for damage for ever, yielding False after each small step and True after each round.

        A copy is read when it is first seen, when its size or time changes, and once a week.
        """
        checked: dict[str, tuple[int, int, int]] = {}
        while True:
            before, checked = checked, {}
            for name in list(self._names):
                with suppress(OSError):
                    status = os.stat(self.directory.path(name))
                    state = (status.st_size, status.st_mtime_ns, int(time.time() / RECHECK_S))
                    self._sweep(name)
                    if not name.endswith((PARTIAL, DAMAGED)) and before.get(name) != state:
                        for _ in self.directory.check(name):
                            yield False
                    checked[name] = state
                yield False
            yield True

    def _sweep(self, name: str) -> None:
        """Delete a partial copy whose writer has died."""
        if not name.endswith(PARTIAL):
            return
        with suppress(FileNotFoundError):
            if time.time() - os.stat(self.directory.path(name)).st_mtime > PARTIAL_S:
                self.directory.delete(name)
