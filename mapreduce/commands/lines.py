"""Reads splits as `sort` reads files: as bytes, where only LF ends a line."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NoReturn

from framework.executor.context import TaskContext
from mapreduce.formats.streams.compression import compression_of
from mapreduce.formats.streams.source import MAX_LINE_CHARS, Source, Split
from mapreduce.storage import place_of

PROBE_BYTES = 1 << 10

Chunks = Iterator[bytes]  # Each holds many lines, so that no Python runs for each line.


def read_lines(split: Split, chunk_bytes: int, task: TaskContext) -> Chunks:
    """Open a split, count it as the task's input, and yield its lines as `lines_in` does."""
    task.stats["input_bytes"] += split.end - split.start
    with _opened(split, task) as source:
        yield from lines_in(source, chunk_bytes, compressed=bool(compression_of(split.file.name)))


def lines_in(source: Source, chunk_bytes: int, *, compressed: bool) -> Chunks:
    """Yield the lines that begin in the source's split, about so many bytes at a time, each with its end."""
    split = source.split
    stream = source.stream() if compressed else source.stored
    stream.seek(max(0, split.start - 1))
    if split.start:
        _rest_of_line(stream, source)  # It belongs to the split before.
    while True:
        # A compressed file is one split, and is read to its end.
        wanted_bytes = chunk_bytes if compressed else min(chunk_bytes, max(0, split.end - stream.tell()))
        data = stream.read(wanted_bytes)
        if not data:
            return
        if not data.endswith(b"\n"):
            data += _rest_of_line(stream, source)
        source.advance(0 if compressed else len(data))
        yield data if data.endswith(b"\n") else data + b"\n"


def probe_lines(split: Split, offsets: range, task: TaskContext) -> Chunks:
    """Yield a sample of a file's lines, from which a sort chooses the bounds of its partitions.

    Each offset gives a few of the lines that begin between it and the next. A long line is cut short.
    """
    with _opened(split, task) as source:
        is_compressed = compression_of(split.file.name)
        stream = source.stream() if is_compressed else source.stored
        for offset in offsets:
            room_bytes = offsets.step
            if is_compressed:  # It has no middle to seek to, so its beginning must do.
                stream.read(offsets.step // 16)
                _rest_of_line(stream, source)
            elif offset:
                stream.seek(offset - 1)
                room_bytes -= len(_rest_of_line(stream, source)) - 1
            if room_bytes > 0:
                yield _lines_that_begin_within(room_bytes, stream.read(PROBE_BYTES))


def _lines_that_begin_within(room_bytes: int, data: bytes) -> bytes:
    """Return the whole lines that begin in the data's first so many bytes, or all of it if no line ends."""
    end = data.find(b"\n", room_bytes - 1)
    if end < 0:
        end = data.rfind(b"\n")
    return data if end < 0 else data[: end + 1]


def _rest_of_line(stream: BinaryIO, source: Source) -> bytes:
    rest = stream.readline(MAX_LINE_CHARS + 1)
    if len(rest) > MAX_LINE_CHARS:
        source.fail(f"a line is longer than the limit of {MAX_LINE_CHARS >> 20} MB. Is it a text file?")
    return rest


@contextmanager
def _opened(split: Split, task: TaskContext) -> Iterator[Source]:
    with place_of(split.file.location).open_file(split.file, task) as stored:
        yield Source(split, stored, "latin-1", "strict", task.advance, _no_line_is_bad)


def _no_line_is_bad(place: str, reason: str) -> NoReturn:
    """Stand in for the handler of bad records that `Source` needs. Lines of bytes never call for it."""
    raise AssertionError(reason)
