"""Makes the copies of blobs that the master orders from a worker.

An order names a blob and its sources, the holders from which it can be read. An order with no sources is for
a lost blob, which may yet lie in the folder of a stopped worker.
"""

import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from framework.protocol.store_messages import CopyOrder, GetSmall, Holder, SmallBlobs, StoreError
from framework.roles.metadata.placement import has_room
from framework.store.blobs import FRAMES_AT_ONCE, Damaged, unframe
from framework.store.client import Store
from framework.store.directory import FOLDER, offline_holder
from framework.store.sender import Sender


class Copier:
    """Copies one batch of blobs to this worker. The master orders again any copy that fails."""

    def __init__(
        self, store: Store, here: Holder, closing: threading.Event, complain: Callable[[str], None]
    ) -> None:
        self._store, self._here, self._closing, self._complain = store, here, closing, complain
        self._sender = Sender(store)
        self._absent: set[Holder] = set()  # sources that have failed, and would cost seconds each time
        self._copied = 0

    def run(self, orders: Sequence[CopyOrder]) -> int:
        """Carry out the orders, and return how many blobs were copied."""
        left_over = self._copy_small(list(self._with_room(order for order in orders if order.sources)))
        # The small ones must not wait for a large one, which a drain may have no time for.
        self._sender.flush()
        for order in left_over:
            self._copy_one(order.entry.blob, self._sources(order))
        self._look_for([order.entry.blob for order in orders if not order.sources])

        self._sender.flush()
        if self._sender.failed:
            self._complain(str(self._sender.failed[self._here]))
            return 0
        return self._copied

    def _with_room(self, orders: Iterable[CopyOrder]) -> Iterator[CopyOrder]:
        """Yield the orders that leave enough of this disk free, since jobs and the journal may share it."""
        free_bytes = shutil.disk_usage(self._here.folder).free
        for order in orders:
            if has_room(free_bytes, order.entry.size_bytes):
                free_bytes -= order.entry.size_bytes
                yield order
            else:
                self._complain(f"store: {self._here.folder} is too full for files that are short of copies")

    def _copy_small(self, orders: list[CopyOrder]) -> list[CopyOrder]:
        """Copy many blobs with each request. Returns the orders for large, damaged or missing ones."""
        waiting = {order.entry.blob: order for order in orders}
        left_over = []
        while self._can_go_on() and (batch := self._next_batch(waiting.values())):
            source, blobs = batch
            try:
                reply = self._store.ask(source, GetSmall(blobs), SmallBlobs)
            except StoreError:
                self._absent.add(source)
                # Its blobs stay in `waiting`, and are asked of their next source.
                continue
            # The reply ends when a batch is full, and the blobs that it lacks are asked for again.
            for blob, frames in zip(blobs, reply.blobs, strict=False):
                order = waiting.pop(blob)
                try:
                    unframe(blob, 0, FRAMES_AT_ONCE, frames)
                except Damaged:
                    left_over.append(order)
                else:
                    self._sender.send(blob, [self._here], 0, frames, last=True)
                    self._copied += 1
        return left_over

    def _next_batch(self, orders: Iterable[CopyOrder]) -> tuple[Holder, tuple[str, ...]] | None:
        """Return a source, and the blobs for which it is the best one. None if no order has a source."""
        best = {order.entry.blob: sources[0] for order in orders if (sources := self._sources(order))}
        if not best:
            return None
        source = next(iter(best.values()))
        return source, tuple(blob for blob in best if best[blob] == source)

    def _sources(self, order: CopyOrder) -> list[Holder]:
        """Return those of an order's sources that have not failed to answer."""
        return [source for source in order.sources if source not in self._absent]

    def _copy_one(self, blob: str, sources: list[Holder]) -> None:
        if sources and self._can_go_on():
            with suppress(StoreError):
                self._sender.copy(blob, sources, [self._here])
                self._copied += 1

    def _look_for(self, lost: list[str]) -> None:
        """Copy lost blobs from the folders of this home's stopped workers."""
        nodes = Path(self._here.folder).parent.parent
        neighbours = [offline_holder(folder) for folder in nodes.glob(f"worker-*/{FOLDER}")]
        for blob in lost:
            self._copy_one(blob, [each for each in neighbours if Path(each.folder, blob).exists()])

    def _can_go_on(self) -> bool:
        return not (self._sender.failed or self._closing.is_set())
