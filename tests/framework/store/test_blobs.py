import io
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from framework.protocol.store_messages import BlobChunk, Bundle, Check, Done, Put, Refusal
from framework.store.blobs import (
    DATA_BYTES,
    FRAME_BYTES,
    FRAMES_AT_ONCE,
    BlobReader,
    BlobWriter,
    Damaged,
    unframe,
)
from framework.store.directory import BlobDirectory
from tests.support.store import flip_a_byte, noise

DATA = noise((FRAMES_AT_ONCE + 2) * DATA_BYTES)
sizes = st.builds(
    lambda frames, more: max(0, frames * DATA_BYTES + more),
    st.sampled_from([0, 1, 2, FRAMES_AT_ONCE - 1, FRAMES_AT_ONCE, FRAMES_AT_ONCE + 1]),
    st.integers(-2, 2),
)


def pieces_of(data, blob="a-1", step=100_000):
    pieces = []
    writer = BlobWriter(blob, lambda *piece: pieces.append(BlobChunk(blob, *piece)))
    for start in range(0, len(data), step):
        writer.write(data[start : start + step])
    writer.finish()
    return pieces


def framed(data, blob="a-1"):
    return b"".join(piece.frames for piece in pieces_of(data, blob))


def reader(frames, offset, size_bytes):
    def fetch(first, count):
        return unframe("a-1", first, count, frames[first * FRAME_BYTES : (first + count) * FRAME_BYTES])

    return io.BufferedReader(BlobReader(fetch, offset, size_bytes))


@settings(max_examples=40)
@given(sizes, sizes, sizes)
def test_any_range_of_a_blob_reads_back(a, b, c):
    start, end, size_bytes = sorted((a, b, c))
    stream = reader(framed(DATA[:size_bytes]), start, end - start)
    assert stream.read() == DATA[start:end]
    middle = stream.seek((end - start) // 2)
    assert stream.read(10) == DATA[start + middle : end][:10]


THREE = framed(DATA[: 3 * DATA_BYTES])


@pytest.mark.parametrize(
    "frames",
    [
        b"",
        THREE[:-1],
        THREE[: 2 * FRAME_BYTES],
        THREE[: 3 * FRAME_BYTES],
        THREE + b"x",
        THREE[:500] + bytes([THREE[500] ^ 1]) + THREE[501:],
        THREE[FRAME_BYTES : 2 * FRAME_BYTES] + THREE[:FRAME_BYTES] + THREE[2 * FRAME_BYTES :],
        framed(DATA[: 3 * DATA_BYTES], "a-2"),
    ],
    ids=["empty", "short", "frames gone", "end gone", "long", "flipped", "reordered", "another blob"],
)
def test_every_kind_of_damage_is_noticed_and_set_aside(frames, tmp_path):
    with pytest.raises(Damaged):
        reader(frames, 0, 1 << 40).read()
    (tmp_path / "a-1").write_bytes(frames)
    assert BlobDirectory(str(tmp_path)).answer(Check(("a-1",))).bad == ("a-1",)
    assert BlobDirectory(str(tmp_path)).names() == {"a-1.damaged"}


def test_pieces_may_be_sent_twice_but_none_left_out(tmp_path):
    directory = BlobDirectory(str(tmp_path))
    first, last = pieces_of(DATA)
    assert isinstance(directory.answer(Put((last,))), Refusal)
    for piece in (first, first, last, first, last):
        assert directory.answer(Put((piece,))) == Done()
    assert directory.names() == {"a-1"}
    assert (tmp_path / "a-1").read_bytes() == framed(DATA)


def test_a_copy_that_cannot_be_written_gives_its_room_back(tmp_path):
    directory = BlobDirectory(str(tmp_path))
    first, last = pieces_of(DATA)
    directory.answer(Put((first,)))
    os.truncate(tmp_path / "a-1.part", DATA_BYTES)
    assert isinstance(directory.answer(Put((last,))), Refusal)
    assert directory.names() == set()


def test_a_slow_check_does_not_set_aside_the_copy_that_replaced_the_damaged_one(tmp_path):
    directory = BlobDirectory(str(tmp_path))
    (tmp_path / "a-1").write_bytes(framed(DATA)[:-1])
    scrub = directory.check("a-1")
    assert next(scrub)
    directory.answer(Check(("a-1",))), directory.answer(Put(tuple(pieces_of(DATA))))
    assert not all(scrub)
    assert (tmp_path / "a-1").read_bytes() == framed(DATA)


def test_derived_files_whose_index_never_reached_the_disk_are_dropped(tmp_path):
    (tmp_path / "derived-1").touch(), (tmp_path / "derived-1.index").touch()
    assert BlobDirectory(str(tmp_path)).bundle("derived-1") is None
    assert os.listdir(tmp_path) == []


def test_derived_files_whose_index_is_damaged_anywhere_are_dropped(tmp_path):
    directory = BlobDirectory(str(tmp_path))
    bundle = Bundle("derived-1", "a-1", "/wc", 1.0, (("stdout", 2, "digest"), (".status", 1, "digest")))
    put, index = Put(tuple(pieces_of(b"7\n0", bundle.blob)), bundle), tmp_path / "derived-1.index"
    directory.answer(put)
    assert directory.bundle(bundle.blob) == bundle
    for offset in range(index.stat().st_size):
        directory.answer(put)
        flip_a_byte(index, offset)
        assert directory.bundle(bundle.blob) is None
