"""Making the copies that the master orders from a worker."""

import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from framework.roles.metadata.placement import has_room
from framework.store.blobs import FRAMES_AT_ONCE, Damaged, unframe
from framework.store.client import Store
from framework.store.directory import FOLDER, offline_holder
from framework.store.upload import Sender
from framework.store_messages import Absent, CopyOrder, GetSmall, Holder, SmallBlobs, StoreError


class Copier:
    """Carries out one batch of orders. What it does not manage, the master orders again."""

    def __init__(
        self, store: Store, here: Holder, closing: threading.Event, complain: Callable[[str], None]
    ) -> None:
        self._store, self._here, self._closing, self._complain = store, here, closing, complain
        self._sender = Sender(store)
        self._absent: set[Holder] = set()  # Each request to one of these would cost seconds.
        self._copied = 0

    def run(self, orders: Sequence[CopyOrder]) -> int:
        """Return how many blobs were copied."""
        by_source: defaultdict[Holder, list[CopyOrder]] = defaultdict(list)
        for order in self._with_room([order for order in orders if order.sources]):
            by_source[order.sources[0]].append(order)
        left_over = [
            order for source, batch in by_source.items() for order in self._copy_small(source, batch)
        ]
        for order in left_over:
            self._copy_one(order.entry.blob, order.sources)
        self._look_for([order.entry.blob for order in orders if not order.sources])

        self._sender.flush()
        if self._sender.failed:
            self._complain(str(self._sender.failed[self._here]))
            return 0
        return self._copied

    def _with_room(self, orders: list[CopyOrder]) -> Iterator[CopyOrder]:
        """Jobs and the journal may share this disk, and nobody asked for it to be filled."""
        free_bytes = shutil.disk_usage(self._here.folder).free
        for order in orders:
            if has_room(free_bytes, order.entry.size_bytes):
                free_bytes -= order.entry.size_bytes
                yield order
            else:
                self._complain(f"store: {self._here.folder} is too full for files that are short of copies")

    def _copy_small(self, source: Holder, orders: list[CopyOrder]) -> list[CopyOrder]:
        """Copy many blobs with each request. Returns the orders for large, damaged or missing ones."""
        left_over = []
        while orders and self._can_go_on():
            request = GetSmall(tuple(order.entry.blob for order in orders))
            try:
                blobs = self._store.ask(source, request, SmallBlobs).blobs
            except StoreError as error:
                if isinstance(error, Absent):
                    self._absent.add(source)
                break
            for order, frames in zip(orders, blobs, strict=False):
                try:
                    unframe(order.entry.blob, 0, FRAMES_AT_ONCE, frames)
                except Damaged:
                    left_over.append(order)
                else:
                    self._sender.send(order.entry.blob, [self._here], 0, frames, last=True)
                    self._copied += 1
            orders = orders[len(blobs) :]
        # They must not wait for a large file, which the drain may not have time for.
        self._sender.flush()
        return left_over + orders

    def _copy_one(self, blob: str, sources: Sequence[Holder]) -> None:
        present = [source for source in sources if source not in self._absent]
        if present and self._can_go_on():
            with suppress(StoreError):
                self._sender.copy(blob, present, [self._here])
                self._copied += 1

    def _look_for(self, lost: list[str]) -> None:
        """Copy lost blobs from the folders of this home's stopped workers."""
        nodes = Path(self._here.folder).parent.parent
        neighbours = [offline_holder(folder) for folder in nodes.glob(f"worker-*/{FOLDER}")]
        for blob in lost:
            self._copy_one(blob, [each for each in neighbours if Path(each.folder, blob).exists()])

    def _can_go_on(self) -> bool:
        return not (self._sender.failed or self._closing.is_set())
