import pytest

from framework.blocks import ASIDE, BlockWriter, locate
from framework.errors import BlockLost

FRAMES = {ASIDE: [], 0: [b"first", b"", b"third"], 1: [], 2: [b"other"], 9: []}


@pytest.fixture
def path(tmp_path):
    writer = BlockWriter(tmp_path)
    for number, frame in (0, b"first"), (2, b"other"), (0, b""), (0, b"third"):
        writer.append(number, frame)
    writer.publish(tmp_path / "attempt")
    return tmp_path / "attempt"


def read(path):
    return {number: list(locate(path, "attempt", number).frames()) for number in FRAMES}


def test_frames_written_in_any_order_are_read_by_block(path):
    assert read(path) == FRAMES


def test_no_flipped_or_missing_byte_gives_other_data(path):
    good = path.read_bytes()
    for index in range(len(good)):
        path.write_bytes(good[:index])
        with pytest.raises(BlockLost):
            read(path)
        path.write_bytes(good[:index] + bytes([good[index] ^ 1]) + good[index + 1 :])
        with pytest.raises(BlockLost) as lost:
            read(path)
        assert lost.value.attempts == ("attempt",)
