"""Bulk data to and from a worker: blocks from other workers, files from the job's client."""

import os
import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from framework.blocks import Block, locate
from framework.errors import BlockLost
from framework.executor.executor import Executor
from framework.net.caller import Caller, Unreachable
from framework.net.rpc import Rpc
from framework.net.transport import Endpoint
from framework.plan import Location
from framework.protocol.messages import NO_EPOCH, BlockChunk, Call, Envelope, Fetch, Fetched, Peer, Send
from framework.tracker.events import CLIENT

CHUNK_BYTES = 2 << 20
CHUNK_BLOCKS = 256
CLIENT_SILENCE_S = 6.0
_POLL_S = 0.05

Services = Mapping[str, Callable[[bytes, threading.Event], bytes]]


def read_pieces(fetch: Fetch, executor: Executor) -> Fetched:
    pieces, room, offset = list[BlockChunk](), CHUNK_BYTES, fetch.offset
    for attempt in fetch.attempts[:CHUNK_BLOCKS]:
        try:
            if not (path := executor.blocks_of(fetch.job, attempt)):
                return Fetched((), fetch.attempts)
            block = locate(path, attempt, fetch.block)
            wanted = min(room, block.size_bytes - offset)
            with open(path, "rb", buffering=0) as file:
                data = os.pread(file.fileno(), wanted, block.offset + offset)
        except (BlockLost, OSError):
            # All lost blocks are named at once, or each would cost the reading task a try.
            gone = (other for other in fetch.attempts if other == attempt or _is_gone(fetch, other, executor))
            return Fetched((), tuple(gone))
        pieces.append(BlockChunk(block.size_bytes, block.salt, data))
        room, offset = room - wanted, 0
        if not room:
            break
    return Fetched(tuple(pieces))


def _is_gone(fetch: Fetch, attempt: str, executor: Executor) -> bool:
    with suppress(BlockLost, OSError):
        if path := executor.blocks_of(fetch.job, attempt):
            locate(path, attempt, fetch.block)
            return False
    return True


class Exchange:
    """The executor's Network on a worker."""

    def __init__(self, me: Peer, secret: bytes, endpoint: Endpoint, services: Services) -> None:
        """Tasks' calls to `services` are answered on this worker."""
        self._me, self._secret, self._endpoint, self._services = me, secret, endpoint, services
        self._callers: deque[Caller] = deque()
        self._clients: dict[str, tuple[str, float]] = {}  # for each job: address, and when last heard
        self._calls: dict[int, _ClientRpc] = {}
        self._numbers = count(time.time_ns())

    def pull(
        self, job: str, sources: Sequence[Location], number: int, into: Path, stopped: threading.Event
    ) -> list[Block]:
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
            addresses.rotate(number)
            for address in addresses:
                try:
                    wanted = Fetch(job, tuple(held[address]), number, 0)
                    blocks += _pull_from(caller, address, wanted, file, stopped)
                except Unreachable as error:
                    raise BlockLost(f"worker {address} {error}", tuple(held[address])) from None
        return blocks

    def call(self, job: str, service: str, payload: bytes, stopped: threading.Event) -> bytes:
        """Ask this worker or else the job's client, over the connection that it made to this worker."""
        if service in self._services:
            return self._services[service](payload, stopped)
        number = next(self._numbers)
        envelope = Envelope(self._me, NO_EPOCH, Call(service, payload), number=number)
        rpc = self._calls[number] = _ClientRpc(self._endpoint, envelope, lambda: self._clients.get(job))
        try:
            return rpc.run(stopped)
        finally:
            del self._calls[number]

    def offered(self, job: str, address: str) -> None:
        self._clients[job] = address, time.monotonic()
        # The answer keeps the client's line open.
        self._endpoint.send(Send(address, Envelope(self._me, NO_EPOCH, Fetched(()))))

    def returned(self, number: int, payload: bytes) -> None:
        if rpc := self._calls.get(number):
            rpc.replies.put(payload)

    def forget(self, job: str) -> None:
        self._clients.pop(job, None)

    def close(self) -> None:
        for caller in self._callers:
            caller.close()


class _ClientRpc(Rpc[bytes]):
    """Made in a slot's thread, so the node's own thread sends it and hands over the reply."""

    def __init__(
        self, endpoint: Endpoint, envelope: Envelope, client: Callable[[], tuple[str, float] | None]
    ) -> None:
        super().__init__(CLIENT_SILENCE_S)
        self.replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._endpoint, self._envelope, self._client = endpoint, envelope, client

    def destination(self) -> str | None:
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
        return BlockLost(
            "the worker cannot see the job's input or output, and the client that served them is gone or "
            "cannot reach it. Keep the submitting program running, or use paths or URLs that every worker "
            "can reach",
            (CLIENT,),
        )


def _pull_from(
    caller: Caller, address: str, wanted: Fetch, file: BinaryIO, stopped: threading.Event
) -> Iterator[Block]:
    waiting, offset = deque(wanted.attempts), 0
    while waiting:
        fetch = replace(wanted, attempts=tuple(islice(waiting, CHUNK_BLOCKS)), offset=offset)
        reply = caller.ask(address, fetch, stopped)
        assert isinstance(reply, Fetched)
        if reply.missing:
            raise BlockLost(f"worker {address} no longer has all its blocks", reply.missing)
        for piece in reply.pieces:
            offset += file.write(piece.data)
            if offset >= piece.size_bytes:
                yield Block(waiting.popleft(), file.name, file.tell() - offset, offset, piece.salt)
                offset = 0
            elif not piece.data:
                raise BlockLost(f"worker {address} has a block that is cut short", (waiting[0],))
