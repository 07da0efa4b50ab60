import gzip
import random

import pytest

from framework.errors import TaskError
from mapreduce import JobFailed, MapReduce, mapreduce
from mapreduce.formats import Csv, Html, JsonLines, Lines, Reader, WholeFile, Xml
from mapreduce.formats.streams.compression import EXTENSIONS, compression_of
from tests.support.programs import write
from tests.support.reading import compressed, read, values

each_kind = pytest.mark.parametrize("kind", EXTENSIONS)


@each_kind
@pytest.mark.parametrize("padding", [b"", bytes(4), bytes(70_000)], ids=len)
def test_joined_streams_are_all_read(kind, padding):
    content = b"".join(compressed(text, kind) + padding for text in (b"a\n", b"", b"b\n" * 40_000))
    assert values(Lines(), content) == ["a", *"b" * 40_000]


@each_kind
def test_no_cut_and_no_bad_byte_in_a_later_stream_loses_a_record(kind):
    first, second, third = (compressed(text, kind) for text in (b"a\n", b"b\n", b"c\n"))
    name = f"f{EXTENSIONS[kind]}"
    for content in (b"", first + b"text", *(first + second[:at] for at in range(1, len(second)))):
        with pytest.raises(TaskError, match=f"{name}: it is cut short"):
            read(Lines(), content, name=name)
    for at in range(len(second)):
        damaged = second[:at] + bytes([second[at] ^ 0x10]) + second[at + 1 :]
        try:
            assert values(Lines(), first + damaged + third) == ["a", "b", "c"]  # as for a time in a header
        except TaskError as error:
            assert "damaged" in str(error)


def test_a_reader_that_stops_at_the_last_byte_still_meets_a_bad_checksum():
    class Exact(Reader):
        def read(self, stream, path):
            yield path, stream.read(1 << 16)

    content = compressed(bytes(1 << 16), "gzip")
    with pytest.raises(TaskError, match="incorrect data check"):
        read(Exact(), content[:-8] + bytes(4) + content[-4:])


def test_gzip_is_what_the_standard_library_reads_and_writes():
    text = random.Random(0).randbytes(50_000).hex("\n", 8)
    assert gzip.decompress(compressed(text.encode(), "gzip")).decode() == text
    assert values(Lines(), gzip.compress(text.encode())) == text.split()


def test_zstd_may_have_a_long_window_or_begin_with_a_skippable_frame():
    window_of_2_gb = b"\x28\xb5\x2f\xfd\x00\xa8" + b"\x11\x00\x00a\n"
    assert values(Lines(), b"\x50\x2a\x4d\x18\x01\0\0\0x" + window_of_2_gb) == ["a"]


@pytest.mark.parametrize(
    ("kind", "name"), [("gzip", "t.bgz"), ("gzip", "t.csv"), ("zstd", "t"), ("xz", "t.gz")]
)
def test_compression_is_known_under_any_name_even_if_the_file_was_divided(work, kind, name):
    write(name, compressed(b"a,b\n1,2\n", kind))
    for reader, expected in ((Lines(), [(1, "a,b"), (2, "1,2")]), (Csv(), [(name, {"a": "1", "b": "2"})])):
        assert list(mapreduce(MapReduce(name, reader=reader, split_size=10), cluster="inline")) == expected


@pytest.mark.parametrize(
    "name",
    ["https://host/a.gz?raw=1", "http://[::1]/a.gz", "zip://a.gz::b.zip", "a::b.gz", "s3://b/app::x.gz"],
)
def test_the_extension_of_a_url_is_that_of_its_file(name):
    assert compression_of(name) == "gzip"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (random.Random(0).randbytes(300), "it is binary"),
        (b"\x01\0\0\0" * 50, "it is binary"),
        (b"PAR1\x15\x04", r"Parquet\(\)"),
        (b"\x04\x22\x4d\x18abc", "Unpack it"),
        (compressed(compressed(b"a", "gzip"), "gzip"), "twice"),
        ("a\nb\n".encode("utf-16"), 'encoding="utf-16"'),
        ("one\ntwo\n".encode("utf-16-be"), 'encoding="utf-16-be"'),
    ],
    ids=range(7),
)
def test_no_binary_file_passes_for_text_whatever_the_settings(work, content, cause):
    write("f", content)
    for options in ({}, {"errors": "replace"}, {"encoding": "latin-1"}, {"skip_bad_records": 100}):
        with pytest.raises(JobFailed, match=cause) as failure:
            mapreduce(MapReduce("f", **options), cluster="inline")
        assert "replace" not in str(failure.value)


@pytest.mark.parametrize("reader", [Csv(), JsonLines(), WholeFile(), Html(), Xml("e")], ids=type)
def test_every_reader_of_text_refuses_a_binary_file(reader):
    with pytest.raises(TaskError, match="it is binary"):
        read(reader, bytes(range(128)))


@pytest.mark.parametrize(
    "line", ["a\x01b\x02c\x03d", "\x1b[1mbold\x1b[0m", "a\0b", "\0" * 2000 + "log", "PAR1"]
)
def test_text_may_have_some_control_characters(line):
    assert values(Lines(), line) == [line]
