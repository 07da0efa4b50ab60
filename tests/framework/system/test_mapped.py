import io
import os
from random import Random

from framework.system.mapped import LEAST_MAPPED_BYTES, MappedFile

DATA = Random(1).randbytes(5 * LEAST_MAPPED_BYTES + 123)


def test_any_range_is_read_as_from_a_plain_file(tmp_path):
    (tmp_path / "data").write_bytes(DATA)
    generator = Random(2)
    with io.BufferedReader(MappedFile(tmp_path / "data"), LEAST_MAPPED_BYTES) as stream:
        for _ in range(100):
            start, size = generator.randrange(len(DATA) + 10), generator.randrange(3 * LEAST_MAPPED_BYTES)
            stream.seek(start)
            assert stream.read(size) + stream.read(size) == DATA[start : start + 2 * size]


def test_a_file_that_has_been_cut_short_gives_what_is_left(tmp_path):
    (tmp_path / "data").write_bytes(DATA)
    with MappedFile(tmp_path / "data") as file:
        buffer = bytearray(2 * LEAST_MAPPED_BYTES)
        assert file.readinto(buffer) == len(buffer)
        os.truncate(tmp_path / "data", len(buffer) + 5000)
        assert file.readinto(buffer) == 5000
        assert buffer[:5000] == DATA[len(buffer) : len(buffer) + 5000]
