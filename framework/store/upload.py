"""Writing blobs. They go straight to their holders, and get their names only once they are on disk."""

import os
import time

from framework.errors import START_A_WORKER
from framework.protocol import store_messages as messages
from framework.protocol.store_messages import Absent, Holder, Space, StoreError
from framework.roles.metadata.placement import choose
from framework.store.blobs import BlobWriter
from framework.store.client import PATIENCE_S, RETRY_S, Store
from framework.store.sender import Sender

RENEW_S = 600  # how often a long upload tells the master that it is alive
DISMISS_S = 20.0  # for the master to notice that a silent worker has gone


def new_id() -> str:
    """Return a random id for a change or a blob."""
    return os.urandom(8).hex()


class Upload:
    """Writes the blobs for one change, the request that will give them their names in the store.

    Any blob that the change does not name is deleted.
    """

    def __init__(self, store: Store, change: str) -> None:
        self.change = change
        self._store, self._sender = store, Sender(store)
        self._holders: dict[str, list[Holder]] = {}
        self._ask_usage()

    def create(self, suffix: str, size_bytes: int = 0) -> BlobWriter:
        """Choose the holders of a new blob, and return its writer.

        `suffix` is hexadecimal and new to this change, and the size is a guess.
        """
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
        """Send what is left, and replace the copies of any holder that has failed.

        Returns the holders of each blob, once it has all the copies that the live workers allow.
        """
        self._sender.flush()
        refused: dict[Holder, StoreError] = {}
        deadline = time.monotonic() + DISMISS_S
        while failed := self._sender.failed:
            error = next(iter(failed.values()))
            self._sender = Sender(self._store)
            refused |= failed
            self._ask_usage()
            spaces = [space for space in self._spaces if space.holder not in refused]
            # Too few workers are left for all the copies, unless some of those that failed are tried again.
            if len(spaces) < min(self._copies, len(self._spaces)):
                are_only_silent = all(isinstance(refusal, Absent) for refusal in refused.values())
                if time.monotonic() > deadline or not are_only_silent:
                    raise error
                time.sleep(RETRY_S)  # The worker may come back, or the master may learn that it is gone.
                spaces = list(self._spaces)
            for blob, holders in self._holders.items():
                # A blob whose holders have all failed has no copy from which to make others.
                if not (good := [holder for holder in holders if holder not in failed]):
                    raise error
                if more := choose(blob, 0, spaces, self._copies, good):
                    self._sender.copy(blob, good, more)
                holders[:] = good + more
            self._sender.flush()
        return {blob: tuple(holder.id for holder in holders) for blob, holders in self._holders.items()}

    def _ask_usage(self) -> None:
        """Tell the master that the upload is alive, and learn which workers can take its blobs."""
        deadline = time.monotonic() + PATIENCE_S
        while True:
            usage = self._store.ask_master(messages.GetUsage(self.change), messages.Usage)
            if usage.spaces:
                break
            if time.monotonic() > deadline:
                raise StoreError(f"The cluster has no worker to hold files. {START_A_WORKER}")
            time.sleep(RETRY_S)
        self._spaces, self._copies = writable(usage), usage.settings.copies
        self._asked_at = time.monotonic()


def writable(usage: messages.Usage) -> tuple[Space, ...]:
    """Return the disks to write to.

    With no cluster running there is only one: the folder that the first worker to start will use.
    """
    return usage.spaces[:1] if any(space.holder.offline for space in usage.spaces) else usage.spaces
