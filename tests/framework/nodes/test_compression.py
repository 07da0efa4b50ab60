"""When blocks are compressed on their way from one worker to another, and what damage then does."""

import random
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from framework.blocks import BlockWriter, frames_of
from framework.errors import BlockLost
from framework.net.compression import Link, compress
from framework.nodes import exchange
from framework.plan import Location
from framework.protocol.messages import NO_EPOCH, Compressed, Envelope, Peer

ME = Peer("me", "worker", "10.77.0.1:1")
FAR = "10.77.0.2:1"
TEXT = b"".join(b"%d GET /index.html\n" % number for number in range(20_000))
NOISE = random.Random(0).randbytes(len(TEXT))


class Wire:
    """Stands for the sockets between two exchanges, and for the clock, by which it has any speed."""

    def __init__(self, folder):
        self.folder, self.bytes_per_s, self.now = folder, 1e5, 0.0
        self.replies, self.damage = [], lambda data: data
        self.reader = exchange.Exchange(ME, b"", None, {})
        self.holder = exchange.Exchange(ME, b"", self, {})
        self._sent = threading.Semaphore(0)

    def pull(self, frame, address=FAR):
        """Return the frames that arrive of a block which holds this one."""
        with closing(BlockWriter(self.folder)) as writer:
            writer.append(0, frame)
            writer.publish(self.folder / "map")
        self.replies.clear()
        sources, into = [Location("map", address)], self.folder / "pulled"
        return list(frames_of(self.reader.pull("job", sources, range(1), into, threading.Event())))

    def compressed(self):
        return [isinstance(reply, Compressed) for reply in self.replies]

    def ask(self, address, fetch, stopped):
        executor = SimpleNamespace(blocks_of=lambda job, attempt: self.folder / attempt)
        request = Envelope(ME, NO_EPOCH, fetch)
        self.holder.answer(request, exchange.read_pieces(fetch, executor), fetch.link_bytes_per_s)
        assert self._sent.acquire(timeout=30)
        reply = self.replies[-1]
        return replace(reply, data=self.damage(reply.data)) if isinstance(reply, Compressed) else reply

    def post(self, action):
        action()

    def send(self, send):
        encoded = msgpack.encode(send.envelope)
        self.now += len(encoded) / self.bytes_per_s
        self.replies.append(msgpack.decode(encoded, type=Envelope).body)
        self._sent.release()

    def close(self):
        self.holder.close()


@pytest.fixture
def wire(tmp_path, monkeypatch):
    with closing(Wire(tmp_path)) as wire:
        monkeypatch.setattr(exchange, "Caller", lambda secret: wire)
        monkeypatch.setattr(exchange, "CHUNK_BYTES", len(TEXT) // 3 + 100)
        monkeypatch.setattr(exchange, "time", SimpleNamespace(monotonic=lambda: wire.now))
        yield wire


def test_blocks_are_compressed_once_the_link_is_seen_to_be_slow(wire):
    assert wire.pull(TEXT) == [TEXT]
    assert wire.compressed() == [False, True, True]
    assert wire.pull(TEXT) == [TEXT]
    assert wire.compressed() == [True, True, True]


@pytest.mark.parametrize(
    ("frame", "address", "bytes_per_s"),
    [(TEXT, FAR, 1e12), (NOISE, FAR, 1e5), (TEXT, "10.77.0.1:2", 1e5), (TEXT, "127.0.0.1:2", 1e5)],
    ids=["fast link", "noise", "same address", "loopback"],
)
def test_nothing_is_compressed_where_it_would_not_pay(wire, frame, address, bytes_per_s):
    wire.bytes_per_s = bytes_per_s
    assert wire.pull(frame, address) == [frame]
    assert wire.compressed() == [False, False, False]


def test_compression_stops_when_the_link_clears_and_its_own_time_is_not_blamed_on_the_link(wire, monkeypatch):
    def slowly(data):
        wire.now += 1
        return compress(data)

    monkeypatch.setattr(exchange, "compress", slowly)
    wire.pull(TEXT)
    wire.bytes_per_s = 1e12
    for _ in range(25):
        wire.pull(TEXT)
    assert wire.compressed() == [False, False, False]


DAMAGE = {
    "changed": lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:],
    "cut short": lambda data: data[:-1],
    "lengthened": lambda data: data + b"\0",
    "not a reply": lambda data: compress(b"\xc1"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_chunk_is_a_lost_block(wire, damage):
    wire.damage = damage
    with pytest.raises(BlockLost, match="damaged") as lost:
        wire.pull(TEXT)
    assert lost.value.attempts == ("map",)


def test_a_chunk_may_not_stand_for_more_than_a_message_can_hold(wire, monkeypatch):
    monkeypatch.setattr(exchange, "MAX_MESSAGE_BYTES", len(TEXT) // 4)
    with pytest.raises(BlockLost, match="damaged"):
        wire.pull(TEXT)


def test_a_few_small_transfers_do_not_make_a_fast_link_look_slow():
    link = Link()
    assert link.bytes_per_s is None
    link.note(2_000_000, 0.002)
    link.note(100, 0.0002)
    assert link.bytes_per_s > 8e8
