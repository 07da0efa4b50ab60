"""Keeps the master's idea of a directory equal to what is on it, whoever has written or deleted there."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from framework.protocol.store_messages import PARTIAL, CheckIn, Commands, Holder
from framework.roles.metadata.derived import PREFIX
from framework.store.directory import BlobDirectory

NAMES_AT_ONCE = 2000
TIMESTAMP_S = 2.0  # a folder may change again this soon and keep its time
RECHECK_S = 7 * 24 * 3600
PARTIAL_S = 24 * 3600


class Inventory:
    def __init__(self, holder: Holder) -> None:
        self.holder, self.directory = holder, BlobDirectory(holder.folder)
        self._names: set[str] = set()
        self._listed: int | None = None  # the folder's mtime at the last listing, if it was old enough
        self.start_again()

    def start_again(self) -> None:
        self._run, self._number = os.urandom(4).hex(), 0
        self._told: set[str] = set()
        self._agreed = False

    def report(self) -> CheckIn:
        """Follow it with `obey`, or with `start_again` if there is no reply."""
        os.makedirs(self.holder.folder, exist_ok=True)
        if (changed_at := os.stat(self.holder.folder).st_mtime_ns) != self._listed:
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
        if commands.start_again:
            self.start_again()
        self._told.update(commands.confirm)
        self._told.difference_update(commands.delete)
        for name in commands.delete:
            self.directory.delete(name)
        if commands.confirm or commands.delete:
            self._listed = None

    def scrub(self) -> Iterator[bool]:
        """Looks for damage for ever, in small steps. True ends a round.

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
                    if "." not in name and before.get(name) != state:
                        yield from (False for _ in self.directory.check(name))
                    checked[name] = state
                yield False
            yield True

    def _sweep(self, name: str) -> None:
        """Delete it if its writer has died."""
        if not name.endswith(PARTIAL):
            return
        with suppress(FileNotFoundError):
            if time.time() - os.stat(self.directory.path(name)).st_mtime > PARTIAL_S:
                self.directory.delete(name)
