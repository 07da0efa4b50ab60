"""Writing blobs. They go straight to their holders, and get their names only once they are on disk."""

import os
import shutil
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from io import BytesIO
from pathlib import Path

from xxhash import xxh3_64

from framework.errors import START_A_WORKER
from framework.protocol import store_messages as messages
from framework.protocol.store_messages import Absent, BlobChunk, Bundle, Holder, Space, StoreError
from framework.roles.metadata.derived import FILE_BYTES, PREFIX
from framework.roles.metadata.names import normal
from framework.roles.metadata.placement import choose
from framework.store.blobs import BATCH_BYTES, DATA_BYTES, BlobWriter
from framework.store.client import PATIENCE_S, RETRY_S, Store

RENEW_S = 600
DISMISS_S = 20.0
BUNDLES_IN_BUDGET = 8  # so that one large bundle cannot push out all the others


def new_id() -> str:
    return os.urandom(8).hex()


class Sender:
    """Sends the frames of many blobs in few requests. A holder that fails is left out from then on."""

    def __init__(self, store: Store) -> None:
        self.failed: dict[Holder, StoreError] = {}
        self._store = store
        self._pieces: defaultdict[Holder, list[BlobChunk]] = defaultdict(list)
        self._size_bytes = 0

    def send(self, blob: str, holders: Collection[Holder], offset: int, frames: bytes, last: bool) -> None:
        for holder in holders:
            self._pieces[holder].append(BlobChunk(blob, offset, frames, last))
        self._size_bytes += len(frames)
        if self._size_bytes >= BATCH_BYTES:
            self.flush()

    def failure(self, holders: Collection[Holder]) -> StoreError | None:
        """Why there is no use in sending them more."""
        return next(iter(self.failed.values())) if self.failed.keys() >= set(holders) else None

    def copy(self, blob: str, sources: Iterable[Holder], holders: Collection[Holder]) -> None:
        for frames in self._store.frames(blob, list(sources)):
            if self.failure(holders):
                break
            self.send(blob, holders, *frames)

    def flush(self) -> None:
        batches, self._pieces, self._size_bytes = self._pieces, defaultdict(list), 0
        for holder in batches.keys() - self.failed.keys():
            try:
                self._store.ask(holder, messages.Put(tuple(batches[holder])), messages.Done)
            except StoreError as error:
                self.failed[holder] = type(error)(f"Cannot write to the store: {error}.")


class Upload:
    """The blobs of one change. Those that the change does not name are deleted."""

    def __init__(self, store: Store, change: str) -> None:
        self.change = change
        self._store, self._sender = store, Sender(store)
        self._holders: dict[str, list[Holder]] = {}
        self._ask_usage()

    def create(self, suffix: str, size_bytes: int = 0) -> BlobWriter:
        """`suffix` is hexadecimal and new to this change. The size is a guess."""
        blob = f"{self.change}-{suffix}"
        spaces = [space for space in self._spaces if space.holder not in self._sender.failed] or self._spaces
        own = [space.holder for space in spaces if space.holder.address == self._store.here]
        holders = self._holders[blob] = own + choose(blob, size_bytes, spaces, self._copies, own)

        def send(offset: int, frames: bytes, last: bool) -> None:
            with self._store.guard():
                if time.monotonic() - self._asked_at > RENEW_S:
                    self._ask_usage()
                self._sender.send(blob, holders, offset, frames, last)
                if error := self._sender.failure(holders):
                    raise error

        return BlobWriter(blob, send)

    def settle(self) -> dict[str, tuple[str, ...]]:
        """Returns the holders of each blob, once it has all the copies that the live workers allow."""
        self._sender.flush()
        refused: dict[Holder, StoreError] = {}
        deadline = time.monotonic() + DISMISS_S
        while failed := self._sender.failed:
            error, self._sender = next(iter(failed.values())), Sender(self._store)
            refused |= failed
            self._ask_usage()
            spaces = [space for space in self._spaces if space.holder not in refused]
            if len(spaces) < min(self._copies, len(self._spaces)):
                if time.monotonic() > deadline or not all(isinstance(e, Absent) for e in refused.values()):
                    raise error
                time.sleep(RETRY_S)  # until the worker is back, or the master knows that it is gone
                spaces = list(self._spaces)
            for blob, holders in self._holders.items():
                if not (good := [holder for holder in holders if holder not in failed]):
                    raise error
                if more := choose(blob, 0, spaces, self._copies, good):
                    self._sender.copy(blob, good, more)
                holders[:] = good + more
            self._sender.flush()
        return {blob: tuple(holder.id for holder in holders) for blob, holders in self._holders.items()}

    def _ask_usage(self) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not (usage := self._store.ask_master(messages.GetUsage(self.change), messages.Usage)).spaces:
            if time.monotonic() > deadline:
                raise StoreError(f"The cluster has no worker to hold files. {START_A_WORKER}")
            time.sleep(RETRY_S)
        self._spaces, self._copies = writable(usage), usage.settings.copies
        self._asked_at = time.monotonic()


def writable(usage: messages.Usage) -> tuple[Space, ...]:
    """With no cluster, only the folder that the first worker to start will take up."""
    return usage.spaces[:1] if any(space.holder.offline for space in usage.spaces) else usage.spaces


def publish(store: Store, source: str, folder: str, files: Mapping[str, Path | bytes]) -> list[str]:
    """Keep derived files as one bundle. Returns the names of those that were too large."""
    usage, blob = store.ask_master(messages.GetUsage(), messages.Usage), PREFIX + new_id()
    sizes = {
        name: len(file) if isinstance(file, bytes) else file.stat().st_size for name, file in files.items()
    }
    room, kept = usage.settings.derived_bytes // BUNDLES_IN_BUDGET, {}
    for name in sorted(files, key=sizes.__getitem__):
        if (room := room - sizes[name] - FILE_BYTES) >= 0:
            kept[name] = normal(_as_text(name)).lstrip("/")
    spaces = writable(usage)
    own = [space.holder for space in spaces if space.holder.address == store.here]
    if not kept or not (holders := own or choose(blob, 0, spaces, 1)):
        return list(files)
    listed: list[tuple[str, int, str]] = []
    bundle = partial(Bundle, blob, source, normal(_as_text(folder)), time.time())

    def send(offset: int, frames: bytes, last: bool) -> None:
        put = messages.Put((BlobChunk(blob, offset, frames, last),), bundle(tuple(listed)))
        store.ask(holders[0], put, messages.Done)

    writer = BlobWriter(blob, send)
    for name, path in kept.items():
        file, start, writer.digest = files[name], writer.size_bytes, xxh3_64()
        with BytesIO(file) if isinstance(file, bytes) else file.open("rb") as content:
            shutil.copyfileobj(content, writer, DATA_BYTES)
        listed.append((path, writer.size_bytes - start, writer.digest.hexdigest()))
    writer.finish()
    store.tell_master(messages.Written(blob, (holders[0].id,), bundle(tuple(listed))))
    return [name for name in files if name not in kept]


def _as_text(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
