import tempfile
from functools import reduce
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from framework.executor.spills import Spills
from mapreduce.core.leaves.streaming import KeyCutter, StreamingCodec
from mapreduce.core.leaves.text import count_line_feeds
from mapreduce.core.native import FrameStream, Writer
from mapreduce.core.sorter import Sorter

TEXT = st.lists(st.sampled_from([b":", b"\0", b"\t", b"\x0b", b"a", b"\xff", b"b" * 50]), max_size=8).map(
    b"".join
)


@given(st.lists(TEXT, max_size=80), st.sampled_from([b":", b"::", b":a"]), st.integers(1, 3), st.booleans())
def test_lines_come_back_in_the_order_of_a_stable_sort(lines, separator, fields, by_second_field):
    def cut(line):
        *key, value = line.split(separator, fields)
        return (separator.join(key), b"=" + value) if len(key) == fields else (line, b"=")

    pairs = sorted(map(cut, lines), key=lambda pair: pair[0])
    if by_second_field:
        # An empty last field counts as missing.
        pairs.sort(
            key=lambda pair: (rest := pair[0].partition(b"\t")[2]) and b"+" + rest.split(b"\t")[0],
            reverse=True,
        )
    cutter = KeyCutter(separator, fields, b"=")
    codec = StreamingCodec(cutter, b"\t", [(2, 1, 2, 0, False, True)] * by_second_field, [])
    text, writer = b"".join(line + b"\n" for line in lines), Writer(1, 1024)
    codec.encode(text, writer)
    with tempfile.TemporaryDirectory() as scratch:
        sorter = Sorter(2048, Spills(Path(scratch)))  # so small that the longer examples spill
        for _, frame in writer.take(everything=True):
            sorter.add(frame)
        assert b"".join(codec.decode(sorter.stream(), 16)) == b"".join(b"%s%s\n" % pair for pair in pairs)
    assert cutter.rejoin(text) == b"".join(b"%s%s\n" % cut(line) for line in lines)


# What Hadoop 3.5.0's own partitioners give for seven reducers.
@pytest.mark.parametrize(
    ("key", "by_two_fields", "by_whole_key"),
    [("a:b:c", 4, 6), ("é:10:Z", 2, 1), ("the:cat:sat", 5, 6), ("007:-3:2.50", 0, 3), ("zz:é:ü", 2, 1)],
)
def test_keys_go_to_the_partition_that_hadoop_gives_them(key, by_two_fields, by_whole_key):
    for parts, expected in (([(1, 1, 2, 0, False, False)], by_two_fields), ([], by_whole_key)):
        writer = Writer(7, 1024)
        StreamingCodec(KeyCutter(b"\t", 1, b"\t"), b":", [], parts).encode(f"{key}\tvalue".encode(), writer)
        assert [partition for partition, _ in writer.take(everything=True)] == [expected]


@given(st.lists(st.tuples(st.sampled_from([b"\n", b"\r", b"\x8a", b"a\n"]), st.integers(0, 300))))
def test_line_feeds_are_counted_in_a_text_of_any_length(runs):
    text = b"".join(piece * times for piece, times in runs)
    assert count_line_feeds(text) == count_line_feeds(text.decode("latin-1")) == text.count(b"\n")


@pytest.mark.parametrize("table_bytes", [0, 1 << 20])
def test_a_key_stays_in_its_partition_and_in_order_whether_or_not_it_has_a_slot(table_bytes):
    codec, writer = StreamingCodec(KeyCutter(b"\t", 1, b"\t"), b"\t", [], []), Writer(7, table_bytes)
    keys = [b"k%d" % number for number in range(100)]
    values = [b"1", b"1", b"too long for a slot", b"2"]
    codec.encode(b"".join(b"%s\t%s\n" % (key, value) for value in values for key in keys), writer)
    found = {}
    for partition, frame in writer.take(everything=True):
        for line in b"".join(codec.decode(FrameStream([frame]), 64)).splitlines():
            key, value = line.split(b"\t")
            found.setdefault(key, []).append((partition, value))

    def hadoops_partition(key):
        return (reduce(lambda state, byte: 31 * state + byte, key, 1) & 0x7FFFFFFF) % 7

    assert found == {key: [(hadoops_partition(key), value) for value in values] for key in keys}
