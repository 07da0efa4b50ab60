"""How a task gets the blocks of earlier ones, from its own worker and from others."""

import os
import threading
from types import SimpleNamespace

import msgspec
import pytest

from framework.blocks import BlockWriter
from framework.errors import BlockLost
from framework.executor.context import Site, TaskContext
from framework.nodes import exchange
from framework.plan import Assignment, Attempt, Location, Metrics
from framework.protocol.messages import Fetched, Peer
from mapreduce.engines.external.scratch import SharedScratch

WRITTEN = {"first": [40, 3, 5], "empty": [], "last": [5, 63, 3, 5]}


class Worker:
    """Serves blocks as another worker does, and counts the requests."""

    def __init__(self, folder, monkeypatch):
        self.requests = 0
        self.call = self.permits = self.watch = None
        self._executor = SimpleNamespace(blocks_of=lambda job, attempt: folder / attempt)
        monkeypatch.setattr(exchange, "Caller", lambda secret: self)

    def ask(self, address, fetch, stopped):
        self.requests += 1
        reply = exchange.read_pieces(fetch, self._executor)
        return msgspec.msgpack.decode(msgspec.msgpack.encode(reply), type=Fetched)

    def pull(self, sources, numbers, into):
        me = Peer("me", "worker", "here")
        return exchange.Exchange(me, b"", None, {}).pull("job", sources, numbers, into, threading.Event())


class Bucket:
    """Serves blocks as a shared scratch behind a URL does, and counts the requests."""

    def __init__(self, folder, monkeypatch):
        self.requests = 0
        self.call = self.permits = self.watch = None
        self._scratch = SharedScratch(f"file://{folder}")
        files, cat_file = type(self._scratch._fs), self._scratch._fs.cat_file

        def counted(_, *args, **options):
            self.requests += 1
            return cat_file(*args, **options)

        monkeypatch.setattr(files, "cat_file", counted)

    def pull(self, sources, numbers, into):
        return self._scratch.blocks([source.attempt for source in sources], numbers, into)


@pytest.fixture
def open_task(tmp_path, monkeypatch):
    """Returns a function that gives a task, and what serves it those of its sources that are `remote`."""
    for attempt, numbers in WRITTEN.items():
        writer = BlockWriter(tmp_path)
        for number in numbers:
            writer.append(number, f"{attempt} {number}".encode())
        writer.publish(tmp_path / attempt)

    def open_task(server, remote=WRITTEN):
        sources = tuple(Location(attempt, "there" if attempt in remote else "here") for attempt in WRITTEN)
        assignment = Assignment(
            Attempt("own", "job", 0, "reduce", 0, 0), b"", b"", {"map": sources}, Metrics()
        )
        host = server(tmp_path, monkeypatch)
        tasks.append(TaskContext(assignment, Site("here", "here", tmp_path, b""), host))
        return tasks[-1], host

    tasks = []
    yield open_task
    for task in tasks:
        task.blocks.close()


@pytest.mark.parametrize("remote", [(), ("first",), WRITTEN], ids=["local", "mixed", "remote"])
@pytest.mark.parametrize("request_bytes", [7, 1 << 20])
@pytest.mark.parametrize("server", [Worker, Bucket])
def test_a_range_gives_the_filled_blocks_of_each_source_in_order(
    open_task, monkeypatch, server, request_bytes, remote
):
    monkeypatch.setattr(exchange, "CHUNK_BYTES", request_bytes)
    monkeypatch.setattr("mapreduce.engines.external.scratch.REQUEST_BYTES", request_bytes)
    task, _ = open_task(server, remote)
    expected = b"first 3,first 5,first 40,last 3,last 5,last 5,last 63"
    assert b",".join(task.frames("map", range(100))) == expected
    assert b",".join(task.frames("map", range(4, 63))) == b"first 5,first 40,last 5,last 5"
    assert [block.number for block in task.fetch("map", range(40, 64))] == [40, 63]
    assert task.fetch("map", range(5, 5)) == task.fetch("map", range(70, 80)) == []
    assert [list(block.frames()) for block in task.fetch("map", 63)] == [[], [], [b"last 63"]]
    with pytest.raises(ValueError, match="has gaps"):
        task.fetch("map", range(0, 8, 2))


@pytest.mark.parametrize("server", [Worker, Bucket])
def test_a_range_takes_no_more_requests_than_one_block(open_task, server):
    task, host = open_task(server, remote=("first", "last"))
    task.fetch("map", 3)
    for_one, host.requests = host.requests, 0
    task.fetch("map", range(64))
    assert 0 < host.requests <= for_one


@pytest.mark.parametrize("remote", [(), WRITTEN], ids=["local", "remote"])
def test_each_damaged_source_is_named_once(open_task, tmp_path, remote):
    for attempt in "first", "last":
        with open(tmp_path / attempt, "r+b") as file:
            os.pwrite(file.fileno(), bytes(60), 0)
    task, _ = open_task(Worker, remote)
    with pytest.raises(BlockLost) as lost:
        list(task.frames("map", range(64)))
    assert lost.value.attempts == ("first", "last")
