"""Finding and reading stored files.

A stored name stands for an entry, which has a file's blob and size, and no blob for a folder. The master
knows the names, and the workers hold the blobs.
"""

import io
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import chain, count
from typing import BinaryIO, TypeVar

from framework.protocol import store_messages as messages
from framework.protocol.store_messages import (
    MASTER,
    Absent,
    Entry,
    File,
    Holder,
    Link,
    Reach,
    StoreError,
    StoreReply,
)
from framework.roles.metadata.names import has_wildcard, normal, wants_folders
from framework.store.blobs import (
    BATCH_BYTES,
    DATA_BYTES,
    FRAME_BYTES,
    FRAMES_AT_ONCE,
    BlobReader,
    Damaged,
    unframe,
)
from framework.store.directory import HOST, BlobDirectory

PATIENCE_S = 5.0  # for a worker that is starting
RETRY_S = 0.25
LISTING_TRIES = 3
UNSIZED = sys.maxsize // 2  # stands for the size of a blob that is to be read to wherever it ends

R = TypeVar("R", bound=StoreReply)


class Store:
    """Lists and reads stored files, and sends requests to the master and to the holders of blobs.

    A holder is one worker's share of the store. `here` is the address of the worker that this runs on, if
    any. Streams read and write within `guard`, which can turn an error into one that the code which uses the
    stream cannot swallow.
    """

    def __init__(
        self, link: Link, here: str = "", guard: Callable[[], AbstractContextManager[None]] = nullcontext
    ) -> None:
        self.link, self.here, self.guard = link, here, guard
        self.holders: dict[str, Holder] = {}  # every holder that a listing has named, by id
        self.remote_bytes = 0  # how much has been read from holders that are not near
        self.warning = ""  # the last warning that a master has given
        self._absent: set[Holder] = set()  # Holders that have failed to answer are tried last.

    def close(self) -> None:
        """Close the link."""
        self.link.close()

    def ask_master(self, request: messages.MasterRequest, expected: type[R]) -> R:
        """Send a request to the master, and return its reply. Raises StoreError if it refuses."""
        reply = _expect(self.link.ask(MASTER, request), expected)
        if isinstance(reply, messages.Found | messages.Done | messages.Usage):
            self.warning = reply.warning or self.warning
        return reply

    def tell_master(self, request: messages.MasterRequest) -> None:
        """Send the master a request whose reply says only that it is done."""
        self.ask_master(request, messages.Done)

    def ask(self, holder: Holder, request: messages.WorkerRequest, expected: type[R]) -> R:
        """Send a request to a worker, or carry it out on its folder if `is_near`. Raises StoreError."""
        if self.is_near(holder):
            return _expect(BlobDirectory(holder.folder).answer(request), expected)
        return _expect(self.link.ask(holder.address, request), expected)

    def is_near(self, holder: Holder) -> bool:
        """Return whether this process can use a holder's folder itself."""
        # An offline holder is one that no running worker serves.
        shared = holder.offline and holder.host == HOST and os.path.isdir(holder.folder)
        return shared or holder.address == self.here

    def find(self, pattern: str, reach: Reach = "match", *, literal: bool = False) -> list[File]:
        """Return the matches as they were at one moment, by name, each folder before what it holds.

        `reach` says how much is listed of the folders that match. With `literal`, nothing is a wildcard.
        """
        pages = self._pages(pattern, reach, literal=literal)
        if len(pages) == 1:
            return pages[0]
        # A change that was made between two pages would show in part, unless two listings in a row agree.
        for _ in range(LISTING_TRIES):
            earlier, pages = pages, self._pages(pattern, reach, literal=literal)
            if _names_in(pages) == _names_in(earlier):
                return list(chain.from_iterable(pages))
        raise StoreError(
            f"{pattern} covers very many names, and they changed each time that they were listed. "
            "Try again when nothing is writing there, or take a part at a time."
        )

    def require(self, pattern: str, reach: Reach = "match") -> list[File]:
        """Return what `find` does, but raise StoreError if nothing matches."""
        if files := self.find(pattern, reach):
            return files
        raise _no_match(pattern)

    def survey(self, pattern: str) -> list[File]:
        """Return all that a pattern covers, even while it changes. It may miss a file that is moving."""
        if files := list(chain.from_iterable(self._pages(pattern, "deep", literal=False))):
            return files
        raise _no_match(pattern)

    def _pages(self, pattern: str, reach: Reach, *, literal: bool) -> list[list[File]]:
        """List a pattern once, with a request for each page."""
        ending = "/" if wants_folders(pattern) and not literal else ""
        pattern = normal(pattern) + ending
        pages, start = [], "/"
        while start:
            found = self.ask_master(messages.Find(pattern, reach, literal, start), messages.Found)
            self.holders |= found.holders
            pages.append(found.files)
            start = found.next_start
        return pages

    def entry(self, path: str) -> Entry | None:
        """Return the entry of a stored file or folder, or None if there is none."""
        return next((file.entry for file in self.find(path, literal=True) if not file.derived), None)

    def open_file(self, file: File) -> BinaryIO:
        """Open a file that a listing has given."""
        return self.open(file.path, file.entry, [self.holders[worker] for worker in file.holders])

    def open(self, name: str, entry: Entry, holders: Iterable[Holder] = ()) -> BinaryIO:
        """Open an entry's content as a seekable stream, which checks every byte before it gives it out.

        `name` is for messages. The master is asked for holders if those that are given fail.
        """
        holders = list(holders)

        def fetch(first: int, frames: int) -> list[memoryview]:
            with self.guard():
                _, data = self._fetch(name, messages.Get(entry.blob, first, frames), holders, PATIENCE_S)
                return data

        return io.BufferedReader(BlobReader(fetch, entry.offset, entry.size_bytes), DATA_BYTES)

    def frames(self, blob: str, holders: Sequence[Holder]) -> Iterator[tuple[int, bytes, bool]]:
        """Yield a whole blob as a BlobWriter sends it: an offset, frames, and whether they are the last."""
        holders = list(holders)
        for first in count(0, FRAMES_AT_ONCE):
            request = messages.Get(blob, first, FRAMES_AT_ONCE)
            frames, _ = self._fetch(f"blob {blob}", request, holders, patience_s=0)
            last = len(frames) < BATCH_BYTES
            yield first * FRAME_BYTES, frames, last
            if last:
                return

    def _fetch(
        self, name: str, get: messages.Get, holders: list[Holder], patience_s: float
    ) -> tuple[bytes, list[memoryview]]:
        """Return some frames and their checked data, from the first holder that has a good copy.

        It updates `holders`, so that the next fetch does not try those that have failed.
        """
        problems: dict[str, str] = {}
        deadline, damaged = None, False
        while True:
            for holder in sorted(holders, key=lambda each: (each in self._absent, not self.is_near(each))):
                try:
                    frames = self.ask(holder, get, messages.BlobFrames).frames
                    if not self.is_near(holder):
                        self.remote_bytes += len(frames)
                    return frames, unframe(get.blob, get.frame, get.count, frames)
                except Damaged:
                    problems[holder.id] = f"the copy on {holder.id} is damaged"
                    damaged = True
                    with suppress(StoreError):  # The holder's own check starts the repair.
                        self.ask(holder, messages.Check((get.blob,)), messages.Checked)
                except StoreError as error:
                    problems.setdefault(holder.id, str(error))
                    if isinstance(error, Absent):
                        self._absent.add(holder)
                holders.remove(holder)
            # Every holder has failed. The master is asked for others: at once the first time, and then after
            # a pause, until the patience runs out.
            if deadline is None:
                deadline = time.monotonic() + patience_s
            elif time.monotonic() > deadline:
                cause = "; ".join(problems.values()) or "no running worker has a good copy"
                kind = StoreError if damaged else Absent
                raise kind(f"Cannot read {name}: {cause}. Start any stopped workers, or store it again.")
            else:
                time.sleep(RETRY_S)
            located = self.ask_master(messages.LocateBlob(get.blob), messages.BlobHolders)
            if located.removed:
                raise StoreError(f"Cannot read {name}: it has been removed or replaced meanwhile.")
            holders[:] = located.holders


def _names_in(pages: list[list[File]]) -> list[tuple[str, Entry]]:
    return [(file.path, file.entry) for page in pages for file in page]


def _no_match(pattern: str) -> StoreError:
    if has_wildcard(pattern):
        return StoreError(f"Nothing in the store matches {pattern}.")
    return StoreError(f"There is no {pattern} in the store.")


def _expect(reply: StoreReply, expected: type[R]) -> R:
    """Return a reply of the expected kind, or raise the error that a refusal stands for."""
    if isinstance(reply, messages.Refusal):
        raise Absent(reply.reason) if reply.absent else StoreError(reply.reason)
    assert isinstance(reply, expected)
    return reply
