"""Reading splits as `sort` reads files: as bytes, where only LF ends a line."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, NoReturn

from framework.executor.context import TaskContext
from mapreduce.formats.streams.compression import compression_of
from mapreduce.formats.streams.source import MAX_LINE_CHARS, Source, Split
from mapreduce.storage import place_of

PROBE_BYTES = 1 << 10


def read_lines(split: Split, size_bytes: int, task: TaskContext) -> Iterator[bytes]:
    with _opened(split, task) as source:
        yield from lines_in(source, size_bytes, compressed=bool(compression_of(split.file.name)))


def lines_in(source: Source, size_bytes: int, *, compressed: bool) -> Iterator[bytes]:
    """The lines that begin in its split, about so many bytes at a time, each with its end."""
    split, stream = source.split, source.stream() if compressed else source.stored
    stream.seek(max(0, split.start - 1))
    if split.start:
        _rest_of_line(stream, source)
    while data := stream.read(size_bytes if compressed else _within(split, stream, size_bytes)):
        if not data.endswith(b"\n"):
            data += _rest_of_line(stream, source)
        source.advance(0 if compressed else len(data))
        yield data if data.endswith(b"\n") else data + b"\n"


def probe_lines(split: Split, offsets: range, task: TaskContext) -> Iterator[bytes]:
    """For each offset, a few of the lines that begin before the next. A long one is cut short."""
    with _opened(split, task) as source:
        # A compressed file has no middle to seek to, so its beginning must do.
        head = source.stream() if compression_of(split.file.name) else None
        for offset in offsets:
            room_bytes = offsets.step
            if head:
                head.read(offsets.step // 16)
                _rest_of_line(head, source)
            elif offset:
                source.stored.seek(offset - 1)
                room_bytes -= len(_rest_of_line(source.stored, source)) - 1
            if room_bytes > 0:
                data = (head or source.stored).read(PROBE_BYTES)
                yield data[: data.find(b"\n", room_bytes - 1) + 1 or data.rfind(b"\n") + 1 or None]


def _within(split: Split, stream: BinaryIO, size_bytes: int) -> int:
    return max(0, min(size_bytes, split.end - stream.tell()))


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
    raise AssertionError(reason)
