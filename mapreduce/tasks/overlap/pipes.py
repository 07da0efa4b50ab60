"""Carries a helper's pairs to its task, over a socket.

A **parcel** is some pairs, each pickled as it was emitted. A large array is written once, to a file in memory
whose descriptor goes with the parcel, and the task uses it where it lies.
"""

import mmap
import os
import pickle
import socket
import tempfile
import threading
from collections import deque
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, BinaryIO, NamedTuple

from framework.executor.channel import Channel
from mapreduce.config import Pair
from mapreduce.core.pickling import dumps

PARCEL_BYTES = 16 << 20
SHARED_BYTES = 32 << 10  # A smaller array is quicker in the pickle.
ALIGNMENT_BYTES = 64

Extent = tuple[int, int]  # where an array starts and stops in the shared file
Packed = tuple[bytes, list[Extent]]


class Outbox:
    """A helper's end. It gathers pairs, and sends them at the end of each turn or when they are many."""

    def __init__(self, address: str) -> None:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address)
        self._channel = Channel(connection)
        self._packed: list[Packed] = []
        self._shared: BinaryIO | None = None
        self._size_bytes = 0

    def add(self, key: Any, value: Any) -> None:
        extents: list[Extent] = []

        def is_left_in_pickle(buffer: pickle.PickleBuffer) -> bool:
            with buffer.raw() as content:
                if len(content) >= SHARED_BYTES:
                    extents.append(self._share(content))
                return len(content) < SHARED_BYTES

        pickled = dumps((key, value), is_left_in_pickle)
        self._packed.append((pickled, extents))
        self._size_bytes += len(pickled)
        if self._size_bytes >= PARCEL_BYTES:
            self.flush()

    def _share(self, content: memoryview) -> Extent:
        self._shared = self._shared or _file_in_memory()
        start = self._shared.seek(-self._shared.tell() % ALIGNMENT_BYTES, os.SEEK_CUR)
        self._size_bytes += self._shared.write(content)
        return start, start + len(content)

    def end_turn(self) -> None:
        self.flush(ends_turn=True)

    def flush(self, *, ends_turn: bool = False) -> None:
        """Send the pairs so far. It waits while the task has no room for them."""
        self._channel.send((self._packed, self._size_bytes, self._shared is not None, ends_turn))
        if self._shared:
            with self._shared:
                self._shared.flush()
                socket.send_fds(self._channel.socket, [b"!"], [self._shared.fileno()])
        self._packed, self._shared, self._size_bytes = [], None, 0

    def close(self) -> None:
        self._channel.socket.close()


def _file_in_memory() -> BinaryIO:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("arrays"), "wb")
    return tempfile.TemporaryFile()


class Helper(NamedTuple):
    """What a process knows while it helps a task."""

    number: int
    helpers: int  # how many the task has
    outbox: Outbox


HELPER = ContextVar[Helper | None]("helper", default=None)


class Parcel:
    """Some of a helper's pairs, in the task."""

    def __init__(self, channel: Channel) -> None:
        """Receive one, or raise EOFError if the helper has sent its last."""
        self._shared: BinaryIO | None = None
        self._packed, self.size_bytes, has_shared, self.ends_turn = channel.receive()
        if has_shared:
            _, descriptors, _, _ = socket.recv_fds(channel.socket, bufsize=1, maxfds=1)
            if not descriptors:
                raise EOFError
            self._shared = open(descriptors[0], "rb", buffering=0)  # noqa: SIM115

    def pairs(self, wanted: slice = slice(None)) -> list[Pair]:
        """Return new objects for the pairs. Changes to their arrays are seen by no others."""
        memory = memoryview(
            mmap.mmap(self._shared.fileno(), 0, access=mmap.ACCESS_COPY) if self._shared else b""
        )
        return [
            pickle.loads(pickled, buffers=[memory[start:stop] for start, stop in extents])
            for pickled, extents in self._packed[wanted]
        ]

    def pair(self, index: int) -> Pair:
        return self.pairs(slice(index, index + 1))[0]

    def __del__(self) -> None:
        if self._shared:
            self._shared.close()


class Inbox:
    """The task's end of one helper's socket. A thread receives parcels ahead, up to `most_bytes`."""

    def __init__(self, connection: socket.socket, most_bytes: int) -> None:
        self._channel, self._room_bytes = Channel(connection), most_bytes
        self._parcels = deque[Parcel]()
        self._has_ended = False
        self._changed = threading.Condition()
        threading.Thread(target=self._receive, daemon=True).start()

    def take(self) -> Parcel | None:
        """Wait for the next parcel. Return None if there will be no more."""
        with self._changed:
            self._changed.wait_for(lambda: self._parcels or self._has_ended)
            if not self._parcels:
                return None
            self._room_bytes += _weight_of(parcel := self._parcels.popleft())
            self._changed.notify_all()
            return parcel

    def close(self) -> None:
        with self._changed, suppress(OSError):
            self._has_ended = True
            self._changed.notify_all()
            self._channel.socket.shutdown(socket.SHUT_RDWR)

    def _receive(self) -> None:
        try:
            with self._channel.socket, suppress(EOFError, ConnectionError):
                while not self._has_ended:
                    parcel = Parcel(self._channel)
                    with self._changed:
                        self._parcels.append(parcel)
                        self._room_bytes -= _weight_of(parcel)
                        self._changed.notify_all()
                        self._changed.wait_for(lambda: self._room_bytes > 0 or self._has_ended)
        finally:
            self.close()


def _weight_of(parcel: Parcel) -> int:
    """Return what a parcel counts for. Each may hold a descriptor, so even a small one counts for much."""
    return max(int(parcel.size_bytes), 1 << 20)
