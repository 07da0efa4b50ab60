"""What any bytes may do to the core. `make fuzz` searches for others; `make test` tries a seeded sample."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from types import SimpleNamespace
from unittest.mock import patch

from mapreduce.core import layouts, native, pickling
from mapreduce.core.errors import DamagedFrame, short_repr
from mapreduce.core.leaves.csv import csv_rows
from mapreduce.core.leaves.dealing import Dealer, Fields, LineStream, dealt_lines
from mapreduce.core.leaves.graph import (
    Broadcasts,
    Pull,
    Sweep,
    Vertex,
    VertexWriter,
    link_vertices,
    read_vertices,
    renumber_edges,
    route_edges,
)
from mapreduce.core.leaves.lines import KeyTally, LineCodec
from mapreduce.core.leaves.streaming import KeyCutter, StreamingCodec

MAX_PAIRS = 300  # A sound record of ten bytes may stand for four billion pairs.
DELIMITERS = ",;\t| \0é€😀"


@contextmanager
def without_pickle() -> Iterator[None]:
    """A pickle may run any code, so only its framing is the core's to check."""
    with patch.object(pickling, "loads", bytes), patch.object(layouts, "builder_of", lambda _: short_repr):
        yield


def decoders(data: bytes) -> None:
    """The first byte picks a decoder, and the second its options. It reads the rest, or refuses it."""
    if len(data) < 2:
        return
    try:
        DECODERS[data[0] % len(DECODERS)](data[2:], data[1])
    except (DamagedFrame, UnicodeDecodeError):
        pass
    except TypeError as error:  # A damaged dict may have a list for a key.
        assert "unhashable" in str(error), error


def csv_cells(data: bytes) -> None:
    """Whatever the tokeniser accepts, `csv.reader` reads alike."""
    if len(data) < 2:
        return
    delimiter, text = DELIMITERS[data[0] % len(DELIMITERS)], data[2:].decode(errors="surrogateescape")
    quoted, doubted, named = (bool(data[1] & bit) for bit in (1, 2, 4))
    width, padding = 1 + (data[1] >> 3 & 3), data[1] >> 5 & 3
    names = tuple("abcd"[:width]) if named else ()
    rows = csv_rows(
        text,
        None,
        names,
        {},
        delimiter=delimiter,
        quoted=quoted,
        doubted=doubted,
        width=width,
        padding=padding,
    )
    if rows is None:
        return
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    expected = list(
        csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, quoting=quoting, strict=True)
    )
    assert [list(row.values()) if named else row for _, row in rows] == [row[:width] for row in expected]
    assert all(len(row) <= width + padding and not any(row[width:]) for row in expected)


def _value(data: bytes, _: int) -> None:
    value = native.decode_value(data)
    again = native.encode_value(value)
    if native.decode_value(again) != value:  # A NaN, or a pickle, which is not read here.
        assert "nan" in repr(value) or again[0] == 0x0B


def _key(form: bytes, _: int) -> None:
    key = native.decode_key(form)
    assert native.decode_key(native.encode_key(key)) == key


def _records(frame: bytes, options: int) -> None:
    if is_small(frame):
        native.sample_keys(frame, options, 1 + options % 3)
        pairs = native.PairList(1 << 20, 1 << 20)
        pairs.add_frame(frame)
        assert len(pairs.take()) == len(native.read_pairs(frame))


def _writer(frame: bytes, options: int) -> None:
    writer = native.Writer(3, 0, bounds=[b"\x21", b"0longer than a prefix"] if options & 1 else None)
    writer.add_frame(frame)
    assert sum(_count(part) for _, part in writer.take(everything=True)) == writer.pairs


def _table(frame: bytes, options: int) -> None:
    table = native.Table()
    table.add(frame)
    stream = table.in_order() if options & 1 else table.as_added()
    if options & 2:
        assert sum(map(_count, stream.frames(options))) == _count(frame)
    else:
        _read_groups(stream, options)


def _merge(data: bytes, options: int) -> None:
    runs = [[data[:options]], [b"", data[options:]], [data]]
    _read_groups(native.Merge(runs, repr if options & 1 else None), options)


def _line_records(frame: bytes, options: int) -> None:
    if is_small(frame):  # Copies of a damaged line that has no bytes would never fill a chunk.
        list(islice(_codec(options).decode(native.FrameStream([frame]), 64), 50))
    streaming = StreamingCodec(KeyCutter(b"\t", 1, b"\t"), b"\t", (), ())
    list(islice(streaming.decode(native.FrameStream([frame]), 64), 50))
    for codec in (_codec(options), streaming):
        KeyTally(codec).add(frame)
    list(islice(dealt_lines(native.FrameStream([frame]), 64), 50))


def _lines(text: bytes, options: int) -> None:
    codec, writer, table = _codec(options), native.Writer(1, 0), native.Table()
    codec.keys(text, 3)
    codec.encode(text, writer)
    for _, frame in writer.take(everything=True):
        table.add(frame)
    found = b"".join(codec.decode(table.in_order(), 64)).split(b"\n")[:-1]
    lines = text.removesuffix(b"\n").split(b"\n") if text else []
    assert set(found) <= set(lines) if options & 4 else sorted(found) == sorted(lines)


def _streaming(text: bytes, options: int) -> None:
    separator = [b"\t", b",", b"::"][options % 3]
    part = 1 + (options >> 2 & 1), 1 + (options >> 3 & 1), options >> 4 & 3, options & 3
    parts = [(*part, bool(options & 64), bool(options & 128))]
    cutter = KeyCutter(separator, 1 + (options >> 1 & 1), separator)
    codec, writer, table = (
        StreamingCodec(cutter, separator, parts, parts),
        native.Writer(3, 0),
        native.Table(),
    )
    codec.encode(text, writer)
    for _, frame in writer.take(everything=True):
        table.add(frame)
    found = b"".join(codec.decode(table.in_order(), 64)).split(b"\n")[:-1]
    assert sorted(found) == sorted(cutter.rejoin(text).split(b"\n")[:-1])


def _fields(text: bytes, options: int) -> None:
    fields = Fields(1 + options % 3, options >> 2 & 3 or None, [None, b",", b"::"][(options >> 4) % 3])
    writer = native.Writer(2, 0)
    Dealer(writer, fields, keeps_keys=True).deal(LineStream(text))
    lines = text.removesuffix(b"\n").count(b"\n") + bool(text)
    assert sum(_count(frame) for _, frame in writer.take()) == lines


def _broadcasts(data: bytes, options: int) -> None:
    broadcasts = Broadcasts()
    broadcasts.extend(b"\x01\x81\x00\x03\x05\x01a")
    if options % 5 == 0:
        broadcasts.extend(data)
        broadcasts.along(bytes([len(broadcasts) - 1 & 0xFF, 0, 0, 0]))
    elif options % 5 == 1:
        broadcasts.along(data)
    elif options % 5 == 2:
        broadcasts.push(data)
    elif options % 5 == 3:
        renumber_edges(data, options)
    else:
        _read_groups(Pull(broadcasts, [data]), options)


def _vertices(data: bytes, options: int) -> None:
    vertices, others = data[: options >> 2], data[options >> 2 :]
    out = VertexWriter(len, 64)
    if options & 3 == 0:
        read_vertices(data)
    elif options & 3 == 1 and is_small(others):
        list(link_vertices([vertices], native.FrameStream([others]), out))
    elif is_small(others):
        vertex = Vertex(0, 0, None, SimpleNamespace(collector=native.Writer(1, 0)), None)
        inbox = native.Groups(native.FrameStream([others]), 1 << 30)
        Sweep([vertices], inbox, out, vertex, lambda *_: None, None).run(Broadcasts())


def _codec(options: int) -> LineCodec:
    numeric, reverse, unique, separated = (bool(options & bit) for bit in (1, 2, 4, 8))
    separator = b"," if separated else None
    return LineCodec(1 + (options >> 4 & 3), separator, numeric=numeric, reverse=reverse, unique=unique)


def _read_groups(stream: native.Stream, most_bytes: int) -> None:
    assert all(values for _, values in islice(native.Groups(stream, most_bytes), MAX_PAIRS))


def _count(frame: bytes) -> int:
    writer = native.Writer(1, 0)
    writer.add_frame(frame)
    return writer.pairs


def is_small(frame: bytes) -> bool:
    """A damaged frame is, so long as the records before the damage are."""
    writer = native.Writer(1, 0)
    with suppress(DamagedFrame):
        writer.add_frame(frame)
    return writer.pairs <= MAX_PAIRS


DECODERS = [
    _value,
    _key,
    _records,
    _writer,
    _table,
    _merge,
    _line_records,
    _lines,
    _streaming,
    _fields,
    _broadcasts,
    _vertices,
]
TARGETS: dict[str, Callable[[bytes], None]] = {"decoders": decoders, "csv": csv_cells}


def samples(target: str) -> list[bytes]:
    """Sound inputs, for a search to start from."""
    if target == "csv":
        texts = ['a,b\r\n"x""\n,",é\n', "€,😀,,\r1,2\n", '5" nail,""\n']
        return [bytes([0, options]) + text.encode() for text in texts for options in (0x08, 0x49, 0x4F)]
    key = (None, -(2**70), 300, "a\0é", (b"\xff",))
    value = [None, True, -5, 1.5, "é", b"b", (1,), {"name": {2: []}}]
    framer, vertices, lines = native.Framer(1 << 20, 1 << 20, keyed=True), [], native.Writer(1, 0)
    framer.add_pairs([(key, value), (1.5, 1), (1.5, {1}), ("a", 2**70)])
    frame, text = framer.take(), b"b,-1.50 x\n a 2\t3\n"
    framer.add_pairs((f"a long prefix {number * 37 % 150}", 1) for number in range(160))
    _codec(0).encode(text, lines)
    out = VertexWriter(vertices.append, 1)
    out.add("a", 1.5, 2)
    ((_, route, edges),) = route_edges([1, 2], ["a", "a", "b"], 1)
    sound = [native.encode_value(value), native.encode_key(key), frame, framer.take(), text, route, edges]
    sound += [vertices[0], vertices[0] + edges, *(frame for _, frame in lines.take(everything=True))]
    return [
        bytes([decoder, options]) + data
        for decoder in range(len(DECODERS))
        for options in (0, 1, 2, 3, 4, len(vertices[0]) << 2 | 1, len(vertices[0]) << 2 | 2)
        for data in sound
    ]
