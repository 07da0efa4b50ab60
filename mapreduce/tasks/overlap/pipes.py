"""Carries a helper's pairs to its task, over a socket.

A **parcel** is some pairs, each pickled as it was emitted. A large array is written once, to a file in memory
whose descriptor goes with the parcel, and the task uses it where it lies. The task sends a byte back for each
parcel that it has taken, and a helper waits while too many are ahead.
"""

import mmap
import os
import pickle
import socket
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from enum import Enum
from queue import SimpleQueue
from typing import Any, BinaryIO, NamedTuple

from framework.executor.channel import Channel
from mapreduce.config import Pair
from mapreduce.core.pickling import dumps

PARCEL_BYTES = 16 << 20
MOST_PARCELS = 16  # that a helper may be ahead. Each may hold a descriptor.
SHARED_BYTES = 32 << 10  # A smaller array is quicker in the pickle.
ALIGNMENT_BYTES = 64

Extent = tuple[int, int]  # where an array starts and stops in the shared file
Packed = tuple[bytes, list[Extent]]


class Ends(Enum):
    """What a parcel is the last of."""

    NOTHING, TURN, ALL = range(3)


class Outbox:
    """A helper's end. It gathers pairs, and sends them at the end of each turn or when they are many."""

    def __init__(self, address: str, most_bytes: int) -> None:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address)
        self._channel = Channel(connection)
        self._packed: list[Packed] = []
        self._shared: BinaryIO | None = None
        self._size_bytes = 0
        self._most_bytes = most_bytes
        self._ahead = deque[int]()  # the size of each parcel that the task has yet to take

    def add(self, key: Any, value: Any) -> None:
        extents: list[Extent] = []

        def is_left_in_pickle(buffer: pickle.PickleBuffer) -> bool:
            with buffer.raw() as content:
                if len(content) >= SHARED_BYTES:
                    extents.append(self._share(content))
                return len(content) < SHARED_BYTES

        pickled = dumps((key, value), is_left_in_pickle, _reducers())
        self._packed.append((pickled, extents))
        self._size_bytes += len(pickled)
        if self._size_bytes >= min(PARCEL_BYTES, self._most_bytes // 2):
            self._send(Ends.NOTHING)

    def _share(self, content: memoryview) -> Extent:
        self._shared = self._shared or _file_in_memory()
        start = self._shared.seek(-self._shared.tell() % ALIGNMENT_BYTES, os.SEEK_CUR)
        self._size_bytes += self._shared.write(content)
        return start, start + len(content)

    def end_turn(self) -> None:
        self._send(Ends.TURN)

    def finish(self) -> None:
        """Send the last parcel."""
        self._send(Ends.ALL)

    def _send(self, ends: Ends) -> None:
        """Send the pairs so far, once the task has room for them."""
        while self._ahead and (
            len(self._ahead) == MOST_PARCELS or sum(self._ahead) + self._size_bytes > self._most_bytes
        ):
            self._channel.socket.recv(1)
            self._ahead.popleft()
        self._ahead.append(self._size_bytes)
        self._channel.send((self._packed, self._shared is not None, ends))
        if self._shared:
            with self._shared:
                self._shared.flush()
                socket.send_fds(self._channel.socket, [b"!"], [self._shared.fileno()])
        self._packed, self._shared, self._size_bytes = [], None, 0

    def close(self) -> None:
        self._channel.socket.close()


def _reducers() -> dict[type, Callable[[Any], Any]]:
    """Return what makes an array that is read-only arrive as one that is not, as it would from a block."""

    def reduced(array: Any) -> Any:
        return (array if array.flags.writeable else array.copy()).__reduce_ex__(pickle.HIGHEST_PROTOCOL)

    return {numpy.ndarray: reduced} if (numpy := sys.modules.get("numpy")) else {}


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
        """Receive one, or raise EOFError or OSError if it cannot be had."""
        self._shared: BinaryIO | None = None
        self.ends: Ends
        self._packed, has_shared, self.ends = channel.receive()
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
    """The task's end of one helper's socket. A thread receives parcels as they come."""

    def __init__(self, connection: socket.socket) -> None:
        self._channel = Channel(connection)
        self._parcels = SimpleQueue[Parcel | None]()
        threading.Thread(target=self._receive, daemon=True).start()

    def take(self) -> Parcel | None:
        """Wait for the next parcel. Return None if the connection has failed."""
        if parcel := self._parcels.get():
            with suppress(OSError):  # The helper may have sent its last, and gone.
                self._channel.socket.send(b"!")
        return parcel

    def close(self) -> None:
        with self._channel.socket, suppress(OSError):
            self._channel.socket.shutdown(socket.SHUT_RDWR)

    def _receive(self) -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    self._parcels.put(Parcel(self._channel))
        finally:
            self._parcels.put(None)
