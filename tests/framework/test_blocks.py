import pytest

from framework.blocks import BlockWriter, locate
from framework.errors import BlockLost

FRAMES = {0: [b"first", b"", b"third"], 1: [], 2: [b"other"], 9: []}


@pytest.fixture
def path(tmp_path):
    writer = BlockWriter(tmp_path)
    for number, frame in (0, b"first"), (2, b"other"), (0, b""), (0, b"third"):
        writer.append(number, frame)
    writer.publish(tmp_path / "attempt")
    return tmp_path / "attempt"


def read(path):
    blocks = {number: locate(path, "attempt", number) for number in FRAMES}
    for block in blocks.values():
        block.verify()
    return {number: list(block.frames()) for number, block in blocks.items()}


def test_frames_written_in_any_order_are_read_by_block(path):
    assert read(path) == FRAMES


def test_no_flipped_or_missing_byte_gives_other_data(path):
    good = path.read_bytes()
    for index in range(len(good)):
        path.write_bytes(good[:index])
        with pytest.raises(BlockLost):
            read(path)
        path.write_bytes(good[:index] + bytes([good[index] ^ 1]) + good[index + 1 :])
        try:
            assert read(path) == FRAMES  # the offset of an empty block means nothing
        except BlockLost as lost:
            assert lost.attempts == ("attempt",)
