"""Moves bulk data to and from a worker: blocks from other workers, and files from the job's client."""

import os
import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from itertools import count, islice
from pathlib import Path
from typing import BinaryIO

from msgspec import DecodeError, msgpack
from msgspec.structs import replace

from framework.blocks import Block, locate_range
from framework.errors import BlockLost
from framework.executor.executor import Executor
from framework.net.addresses import is_loopback
from framework.net.caller import Caller, Unreachable
from framework.net.compression import (
    SAMPLE_BYTES,
    BadCompression,
    Link,
    compress,
    decompress,
    is_worth_compressing,
)
from framework.net.rpc import Rpc
from framework.net.transport import Endpoint
from framework.plan import Location
from framework.protocol.messages import (
    MAX_MESSAGE_BYTES,
    NO_EPOCH,
    BlockChunk,
    BlockEntry,
    Compressed,
    Envelope,
    Fetch,
    Fetched,
    Peer,
    Send,
    ServiceRequest,
    reply_to,
)
from framework.tracker.events import CLIENT

CHUNK_BYTES = 2 << 20
CHUNK_ATTEMPTS = 256
CLIENT_SILENCE_S = 6.0
MEASURED_LINKS = 4096
_POLL_S = 0.05

Services = Mapping[str, Callable[[bytes, threading.Event], bytes]]


def read_pieces(fetch: Fetch, executor: Executor) -> Fetched:
    """Answer another worker's Fetch with as much as fits in one chunk, or with the attempts that are gone."""
    pieces: list[BlockChunk] = []
    room_bytes, offset = CHUNK_BYTES, fetch.offset
    for attempt in fetch.attempts[:CHUNK_ATTEMPTS]:
        try:
            blocks = _locate(fetch, attempt, executor)
            data = _read_end_to_end(blocks, offset, room_bytes)
        except (BlockLost, OSError):
            # All lost blocks are named at once, or each would cost the reading task a try.
            gone = (other for other in fetch.attempts if other == attempt or _is_gone(fetch, other, executor))
            return Fetched((), tuple(gone))
        entries = tuple(BlockEntry(block.number, block.size_bytes, block.salt) for block in blocks)
        pieces.append(BlockChunk(entries, data))
        room_bytes, offset = room_bytes - len(data), 0
        if not room_bytes:
            break
    return Fetched(tuple(pieces))


def _locate(fetch: Fetch, attempt: str, executor: Executor) -> list[Block]:
    """Return the blocks that a Fetch wants of one attempt, or raise BlockLost or OSError."""
    path = executor.blocks_of(fetch.job, attempt)
    if path is None:
        raise BlockLost("the worker does not have the job", (attempt,))
    return locate_range(path, attempt, range(fetch.first_block, fetch.stop_block))


def _read_end_to_end(blocks: list[Block], offset: int, most_bytes: int) -> bytes:
    """Read from `offset` in one file's blocks, as if they lay end to end."""
    if not blocks:
        return b""
    parts = []
    with open(blocks[0].path, "rb", buffering=0) as file:
        for block in blocks:
            wanted_bytes = min(most_bytes, block.size_bytes - offset)
            if wanted_bytes > 0:
                parts.append(os.pread(file.fileno(), wanted_bytes, block.offset + offset))
                if len(parts[-1]) < wanted_bytes:
                    raise BlockLost("a block is cut short", (block.attempt,))
                most_bytes -= wanted_bytes
            offset = max(0, offset - block.size_bytes)
    return b"".join(parts)


def _is_gone(fetch: Fetch, attempt: str, executor: Executor) -> bool:
    try:
        _locate(fetch, attempt, executor)
    except (BlockLost, OSError):
        return True
    return False


def compress_if_quicker(fetched: Fetched, link_bytes_per_s: float, ready_at: float) -> Fetched | Compressed:
    """Return the reply in the form that crosses such a link sooner. It has waited since `ready_at`."""
    encoded = msgpack.encode(fetched)
    middle = max(0, len(encoded) - SAMPLE_BYTES) // 2
    if not is_worth_compressing(encoded[middle : middle + SAMPLE_BYTES], link_bytes_per_s):
        return fetched
    data = compress(encoded)
    return Compressed(data, time.monotonic() - ready_at) if len(data) < len(encoded) else fetched


class Exchange:
    """Pulls blocks from other workers for a worker's tasks, and passes their requests to services.

    A service answers requests under a name. The worker has one for the store, and the job's client has the
    others, such as that for files which the worker cannot see.
    """

    def __init__(self, me: Peer, secret: bytes, endpoint: Endpoint, services: Services) -> None:
        """Answer requests to `services` on this worker, and leave all others to the job's client."""
        self._me, self._secret, self._endpoint, self._services = me, secret, endpoint, services
        self._callers: deque[Caller] = deque()
        self._clients: dict[str, tuple[str, float]] = {}  # for each job: address, and when last heard
        self._requests: dict[int, _ClientRpc] = {}
        self._numbers = count(time.time_ns())
        self._link_from = lru_cache(MEASURED_LINKS)(self._new_link)
        self._compressors = ThreadPoolExecutor(thread_name_prefix="compress")

    def answer(self, request: Envelope, fetched: Fetched, link_bytes_per_s: float | None) -> None:
        """Send another worker the chunk that it has asked for, compressed if that is quicker."""
        if link_bytes_per_s is None:
            self._endpoint.send(reply_to(request, self._me, fetched))
            return
        ready_at = time.monotonic()

        def prepare() -> None:
            reply = reply_to(request, self._me, compress_if_quicker(fetched, link_bytes_per_s, ready_at))
            self._endpoint.post(partial(self._endpoint.send, reply))

        # In the node's own thread, every reader would wait for the others' chunks, and so would heartbeats.
        self._compressors.submit(prepare)

    def _new_link(self, address: str) -> Link | None:
        """Return a measure of the link from a worker, or None if that worker is on this machine."""
        host, own_host = address.rpartition(":")[0], self._me.address.rpartition(":")[0]
        return None if host == own_host or is_loopback(host) else Link()

    def pull(
        self, job: str, sources: Sequence[Location], numbers: range, into: Path, stopped: threading.Event
    ) -> list[Block]:
        """Copy these blocks of each source from its worker into the file `into`, or raise BlockLost."""
        held: defaultdict[str, deque[str]] = defaultdict(deque)
        for source in sources:
            held[source.address].append(source.attempt)
        blocks: list[Block] = []
        try:
            caller = self._callers.pop()
        except IndexError:
            caller = Caller(self._secret)
        with ExitStack() as cleanup, open(into, "wb") as file:
            cleanup.callback(self._callers.append, caller)
            # Each reducer starts at another holder, or all would queue at the first.
            addresses = deque(held)
            addresses.rotate(numbers.start // len(numbers))
            for address in addresses:
                try:
                    wanted = Fetch(job, tuple(held[address]), numbers.start, numbers.stop)
                    blocks += _pull_from(caller, address, self._link_from(address), wanted, file, stopped)
                except Unreachable as error:
                    raise BlockLost(f"worker {address} {error}", tuple(held[address])) from None
        return blocks

    def call(self, job: str, service: str, payload: bytes, stopped: threading.Event) -> bytes:
        """Pass a task's request to a service of this worker, or else to the job's client.

        A client does not listen, so it is reached over the connection that it made to this worker.
        """
        if service in self._services:
            return self._services[service](payload, stopped)
        number = next(self._numbers)
        envelope = Envelope(self._me, NO_EPOCH, ServiceRequest(service, payload), number=number)
        rpc = self._requests[number] = _ClientRpc(self._endpoint, envelope, lambda: self._clients.get(job))
        try:
            return rpc.run(stopped)
        finally:
            del self._requests[number]

    def offered(self, job: str, address: str) -> None:
        """Note that a job's client serves it from this address."""
        self._clients[job] = address, time.monotonic()
        # Without an answer, the client would close its connection as silent.
        self._endpoint.send(Send(address, Envelope(self._me, NO_EPOCH, Fetched(()))))

    def returned(self, number: int, payload: bytes) -> None:
        """Hand a client's reply to the task that waits for it."""
        if rpc := self._requests.get(number):
            rpc.replies.put(payload)

    def forget(self, job: str) -> None:
        """Forget the client of a job that has ended."""
        self._clients.pop(job, None)

    def close(self) -> None:
        """Close the connections to other workers."""
        self._compressors.shutdown(cancel_futures=True)
        for caller in self._callers:
            caller.close()


class _ClientRpc(Rpc[bytes]):
    """One request to a job's client.

    It is made in a slot's thread, so the node's own thread sends it and hands over the reply.
    """

    def __init__(
        self, endpoint: Endpoint, envelope: Envelope, client: Callable[[], tuple[str, float] | None]
    ) -> None:
        super().__init__(CLIENT_SILENCE_S)
        self.replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._endpoint, self._envelope, self._client = endpoint, envelope, client

    def destination(self) -> str | None:
        """Return the client's address, or None if it has yet to connect. Word from it renews the patience."""
        address, heard_at = self._client() or (None, self.waiting_since)
        self.waiting_since = max(self.waiting_since, heard_at)
        return address

    def send(self, address: str) -> None:
        self._endpoint.post(partial(self._endpoint.send, Send(address, self._envelope)))

    def receive(self) -> bytes | None:
        with suppress(queue.Empty):
            return self.replies.get(timeout=_POLL_S)
        return None

    def failure(self) -> BlockLost:
        """Return the error for a client that is out of reach, which it names in place of a lost attempt."""
        return BlockLost(
            "the worker cannot see the job's input or output, and the client that served them is gone or "
            "cannot reach it. Keep the submitting program running, or use paths or URLs that every worker "
            "can reach",
            (CLIENT,),
        )


def _pull_from(
    caller: Caller, address: str, link: Link | None, wanted: Fetch, file: BinaryIO, stopped: threading.Event
) -> Iterator[Block]:
    """Append to `file` all that is wanted of one worker, and yield each block once it is there."""
    waiting, offset = deque(wanted.attempts), 0
    while waiting:
        fetch = replace(wanted, attempts=tuple(islice(waiting, CHUNK_ATTEMPTS)), offset=offset)
        reply = _fetch_chunk(caller, address, link, fetch, stopped)
        if reply.missing:
            raise BlockLost(f"worker {address} no longer has all its blocks", reply.missing)
        for piece in reply.pieces:
            offset += file.write(piece.data)
            if offset < sum(entry.size_bytes for entry in piece.entries):
                continue  # The next request asks for the rest.
            attempt, start = waiting.popleft(), file.tell() - offset
            for entry in piece.entries:
                yield Block(attempt, entry.number, file.name, start, entry.size_bytes, entry.salt)
                start += entry.size_bytes
            offset = 0


def _fetch_chunk(
    caller: Caller, address: str, link: Link | None, fetch: Fetch, stopped: threading.Event
) -> Fetched:
    """Ask a worker for one chunk, and measure the link by it. May raise BlockLost or Unreachable."""
    asked_at = time.monotonic()
    reply = caller.ask(address, replace(fetch, link_bytes_per_s=link.bytes_per_s if link else None), stopped)
    seconds = time.monotonic() - asked_at
    if isinstance(reply, Fetched):
        if link:
            link.note(sum(len(piece.data) for piece in reply.pieces), seconds)
        return reply
    assert link and isinstance(reply, Compressed)
    link.note(len(reply.data), seconds - reply.seconds)
    try:
        return msgpack.decode(decompress(reply.data, MAX_MESSAGE_BYTES), type=Fetched)
    except (BadCompression, DecodeError, UnicodeDecodeError):
        # Only the first attempt is certain to have been in the chunk.
        raise BlockLost(f"the blocks from worker {address} are damaged", fetch.attempts[:1]) from None
