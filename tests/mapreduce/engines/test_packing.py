"""When blocks are compressed on their way to a shared scratch behind a URL."""

import errno
import os
import random
from contextlib import ExitStack, closing
from itertools import count
from types import SimpleNamespace

import pytest

from framework.blocks import BlockWriter, frames_of
from framework.errors import BlockLost
from mapreduce.engines.external import packing, scratch

TEXT = b"".join(b"%d GET /index.html\n" % number for number in range(60_000))  # It is over one chunk.
NOISE = random.Random(0).randbytes(len(TEXT))


@pytest.fixture
def upload(tmp_path, monkeypatch):
    """Return a function that uploads two runs, each in so many seconds, and gives the scratch."""
    with ExitStack() as cleanup:

        def upload(frame, seconds, url=f"memory://{tmp_path}"):
            monkeypatch.setattr(scratch, "time", SimpleNamespace(monotonic=count(0, seconds).__next__))
            shared = scratch.SharedScratch(url)
            shared.make()
            cleanup.callback(shared.clear)
            for run in "first", "second":
                with closing(BlockWriter(tmp_path)) as writer:
                    for number in 1, 4, 4, 6:
                        writer.append(number, b"%d" % number + frame)
                    writer.publish(tmp_path / run)
                shared.take_blocks(tmp_path / run, run)
            return shared

        yield upload


def shrinkage(shared):
    return shared._fs.size(shared._path("first")) / shared._fs.size(shared._path("second"))


def test_blocks_are_compressed_once_uploads_are_seen_to_be_slow(upload, tmp_path):
    shared = upload(TEXT, 100)
    assert shrinkage(shared) > 3
    assert not os.listdir(tmp_path)
    blocks = shared.blocks(["first", "second"], range(2, 7), tmp_path / "pulled")
    assert list(frames_of(blocks)) == [b"4" + TEXT, b"4" + TEXT, b"6" + TEXT] * 2


@pytest.mark.parametrize(("frame", "seconds"), [(TEXT, 1e-6), (NOISE, 100)], ids=["fast link", "noise"])
def test_nothing_is_compressed_where_it_would_not_pay(upload, frame, seconds):
    assert shrinkage(upload(frame, seconds)) == 1


def test_nothing_is_compressed_for_a_url_of_this_machine(upload, tmp_path):
    assert shrinkage(upload(TEXT, 100, f"file://{tmp_path}/shared")) == 1


def test_blocks_go_as_they_are_if_the_disk_has_no_room_for_a_copy(upload, monkeypatch):
    def fail(data):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(packing, "compress", fail)
    assert shrinkage(upload(TEXT, 100)) == 1


@pytest.mark.parametrize("fault", ["changed", "oversized"])
def test_a_damaged_block_is_lost(upload, tmp_path, monkeypatch, fault):
    shared = upload(TEXT, 100)
    if fault == "changed":
        stored = shared._fs.cat_file(shared._path("second"))
        shared._fs.pipe_file(shared._path("second"), stored[:99] + bytes([stored[99] ^ 1]) + stored[100:])
    else:
        monkeypatch.setattr(packing, "CHUNK_BYTES", 1000)
    with pytest.raises(BlockLost, match="damaged") as lost:
        shared.blocks(["first", "second"], range(7), tmp_path / "pulled")
    assert lost.value.attempts == ("second",)
