import errno
import os
import random
from contextlib import suppress

import pytest

from framework.errors import ScratchDamaged
from framework.executor.spills import SpillFile, Spills
from framework.executor.spools import FRAME_BYTES, Spool
from tests.support.disks import DAMAGES, flipped

FRAMES = [b"first", b"", b"third", b"other", b"last"]
STREAM = random.Random(0).randbytes(3 * FRAME_BYTES + 100)


def read_until_refused(file, extent):
    frames = []
    with pytest.raises(ScratchDamaged):
        for frame in file.read(extent):
            frames.append(frame)
    return frames


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_spill_gives_only_right_frames_and_fails_its_task(tmp_path, damage):
    spills = Spills(tmp_path)
    file = SpillFile(spills, "run")
    extent = file.write(FRAMES)
    assert list(file.read(extent)) == FRAMES
    spills.check()
    DAMAGES[damage](file.path)
    frames = read_until_refused(file, extent)
    assert frames == FRAMES[: len(frames)]
    with pytest.raises(ScratchDamaged, match=file.path.name):
        spills.check()


def test_every_byte_of_a_spill_is_checked(tmp_path):
    file = SpillFile(Spills(tmp_path), "run")
    extent = file.write(FRAMES)
    good = file.path.read_bytes()
    for index in range(len(good)):
        for content in good[:index], flipped(good, index):
            file.path.write_bytes(content)
            frames = read_until_refused(file, extent)
            assert frames == FRAMES[: len(frames)]


def test_the_sound_frames_of_another_spill_are_refused(tmp_path):
    one, other = SpillFile(Spills(tmp_path), "run"), SpillFile(Spills(tmp_path), "run")
    extent = one.write([b"mine"])
    other.write([b"your"])
    other.path.replace(one.path)
    assert read_until_refused(one, extent) == []


@pytest.mark.parametrize("size_bytes", [0, 10, 11, FRAME_BYTES, len(STREAM)])
def test_a_spool_reads_and_seeks_as_a_file_does_and_leaves_none(tmp_path, size_bytes):
    content, chance = STREAM[:size_bytes], random.Random(size_bytes)
    with Spool(Spills(tmp_path), "input", held_bytes=10) as spool:
        spool.writelines([content[:7], content[7:]])
        assert bool(os.listdir(tmp_path)) == (size_bytes > 10)
        reader = spool.reader()
    with reader:
        assert (reader.read(), reader.seek(0, os.SEEK_END)) == (content, size_bytes)
        for _ in range(50):
            start, length = chance.randrange(size_bytes + 2), chance.randrange(2 * FRAME_BYTES)
            reader.seek(start)
            assert reader.read(length) == content[start : start + length]
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_spool_gives_only_right_bytes_and_fails_its_task(tmp_path, damage):
    spills, content = Spills(tmp_path), b""
    with Spool(spills, "input") as spool:
        spool.write(STREAM)
        spool.finish()
        DAMAGES[damage](next(tmp_path.iterdir()))
        with suppress(ScratchDamaged), spool.reader() as reader:
            while chunk := reader.read(1000):
                content += chunk
    assert STREAM.startswith(content)
    with pytest.raises(ScratchDamaged):
        spills.check()


def test_too_many_open_files_are_not_blamed_on_the_disk(tmp_path):
    with pytest.raises(ScratchDamaged, match="ulimit -n"), Spills(tmp_path).guard(tmp_path):
        raise OSError(errno.EMFILE, "Too many open files")
