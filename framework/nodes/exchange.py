"""Bulk data to and from a worker: blocks from other workers, files from the job's client."""

import os
import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import BinaryIO

from framework.blocks import Block, locate
from framework.errors import BlockLost
from framework.executor.executor import Executor
from framework.messages import NO_EPOCH, Call, Fetch, Fetched, Letter, Peer, Piece, Send
from framework.nodes.caller import Caller, Unreachable
from framework.plan import Source
from framework.tracker import CLIENT
from framework.transport import Endpoint

CHUNK_BYTES = 2 << 20
CHUNK_BLOCKS = 256
CLIENT_SILENCE_S = 6.0
_POLL_S = 0.05

Services = Mapping[str, Callable[[bytes, threading.Event], bytes]]


def read_pieces(fetch: Fetch, executor: Executor) -> Fetched:
    pieces, room, offset = list[Piece](), CHUNK_BYTES, fetch.offset
    for attempt in fetch.attempts[:CHUNK_BLOCKS]:
        try:
            if not (path := executor.blocks_of(fetch.job, attempt)):
                return Fetched((), fetch.attempts)
            block = locate(path, attempt, fetch.block)
            wanted = min(room, block.size_bytes - offset)
            with open(path, "rb", buffering=0) as file:
                data = os.pread(file.fileno(), wanted, block.offset + offset)
        except (BlockLost, OSError):
            # All that are gone, or the reader would use up a try on each.
            gone = (other for other in fetch.attempts if other == attempt or _is_gone(fetch, other, executor))
            return Fetched((), tuple(gone))
        pieces.append(Piece(block.size_bytes, block.checksum, data))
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
        self._calls: dict[int, queue.SimpleQueue[bytes]] = {}
        self._numbers = count(time.time_ns())

    def pull(
        self, job: str, sources: Sequence[Source], number: int, into: Path, stopped: threading.Event
    ) -> list[Block]:
        held: defaultdict[str, deque[str]] = defaultdict(deque)
        for source in sources:
            held[source.address].append(source.attempt)
        blocks: list[Block] = []
        with self.caller() as caller, open(into, "wb") as file:
            # Each reducer starts at another holder, or all would queue at the first.
            addresses = deque(held)
            addresses.rotate(number)
            for address in addresses:
                try:
                    blocks += _pull_from(caller, address, job, held[address], number, file, stopped)
                except Unreachable as error:
                    raise BlockLost(f"worker {address} {error}", tuple(held[address])) from None
        return blocks

    @contextmanager
    def caller(self) -> Iterator[Caller]:
        try:
            caller = self._callers.pop()
        except IndexError:
            caller = Caller(self._secret)
        try:
            yield caller
        finally:
            self._callers.append(caller)

    def call(self, job: str, service: str, payload: bytes, stopped: threading.Event) -> bytes:
        """Ask this worker or else the job's client, over the connection that it made to this worker."""
        if service in self._services:
            return self._services[service](payload, stopped)
        number, started_at, sent_to = next(self._numbers), time.monotonic(), ""
        replies = self._calls[number] = queue.SimpleQueue()
        letter = Letter(self._me, NO_EPOCH, Call(service, payload), number=number)
        try:
            while not stopped.is_set():
                address, heard_at = self._clients.get(job, ("", started_at))
                if time.monotonic() - max(heard_at, started_at) > CLIENT_SILENCE_S:
                    break
                if address != sent_to:  # it has connected, or connected again; calls can be repeated
                    self._endpoint.post(partial(self._endpoint.send, Send(sent_to := address, letter)))
                with suppress(queue.Empty):
                    return replies.get(timeout=_POLL_S)
        finally:
            del self._calls[number]
        raise BlockLost(
            "the worker cannot see the job's input or output, and the client that served them is gone or "
            "cannot reach it. Keep the submitting program running, or use paths or URLs that every worker "
            "can reach",
            (CLIENT,),
        )

    def offered(self, job: str, address: str) -> None:
        self._clients[job] = address, time.monotonic()
        # The answer keeps the client's line open.
        self._endpoint.send(Send(address, Letter(self._me, NO_EPOCH, Fetched(()))))

    def returned(self, number: int, payload: bytes) -> None:
        if replies := self._calls.get(number):
            replies.put(payload)

    def forget(self, job: str) -> None:
        self._clients.pop(job, None)

    def close(self) -> None:
        for caller in self._callers:
            caller.close()


def _pull_from(
    caller: Caller,
    address: str,
    job: str,
    attempts: deque[str],
    number: int,
    file: BinaryIO,
    stopped: threading.Event,
) -> Iterator[Block]:
    waiting, offset = attempts.copy(), 0
    while waiting:
        reply = caller.ask(address, Fetch(job, tuple(islice(waiting, CHUNK_BLOCKS)), number, offset), stopped)
        assert isinstance(reply, Fetched)
        if reply.missing:
            raise BlockLost(f"worker {address} no longer has all its blocks", reply.missing)
        for piece in reply.pieces:
            offset += file.write(piece.data)
            if offset >= piece.size_bytes:
                yield Block(waiting.popleft(), file.name, file.tell() - offset, offset, piece.checksum)
                offset = 0
            elif not piece.data:
                raise BlockLost(f"worker {address} has a block that is cut short", (waiting[0],))
