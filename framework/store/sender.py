"""Sending the frames of blobs to their holders."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from framework.protocol import store_messages as messages
from framework.protocol.store_messages import BlobChunk, Holder, StoreError
from framework.store.blobs import BATCH_BYTES
from framework.store.client import Store


class Sender:
    """Sends the frames of many blobs in few requests. A holder that fails is left out from then on."""

    def __init__(self, store: Store) -> None:
        self.failed: dict[Holder, StoreError] = {}
        self._store = store
        self._pieces: defaultdict[Holder, list[BlobChunk]] = defaultdict(list)
        self._size_bytes = 0

    def send(self, blob: str, holders: Collection[Holder], offset: int, frames: bytes, last: bool) -> None:
        """Queue some frames of a blob for its holders, and send the queue if it is full."""
        for holder in holders:
            self._pieces[holder].append(BlobChunk(blob, offset, frames, last))
        self._size_bytes += len(frames)
        if self._size_bytes >= BATCH_BYTES:
            self.flush()

    def failure(self, holders: Collection[Holder]) -> StoreError | None:
        """Return an error if all these holders have failed, so that there is no use in sending them more."""
        if self.failed.keys() >= set(holders):
            return next(iter(self.failed.values()))
        return None

    def copy(self, blob: str, sources: Iterable[Holder], holders: Collection[Holder]) -> None:
        """Read a blob from its sources, and queue it for new holders."""
        for offset, frames, last in self._store.frames(blob, list(sources)):
            if self.failure(holders):
                break
            self.send(blob, holders, offset, frames, last)

    def flush(self) -> None:
        """Send all that is queued, with one request for each holder."""
        batches, self._pieces, self._size_bytes = self._pieces, defaultdict(list), 0
        for holder in batches.keys() - self.failed.keys():
            try:
                self._store.ask(holder, messages.Put(tuple(batches[holder])), messages.Done)
            except StoreError as error:
                self.failed[holder] = type(error)(f"Cannot write to the store: {error}.")
