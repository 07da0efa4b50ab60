"""Input and output, with mrjob's bytes."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from operator import itemgetter
from typing import BinaryIO

from mapreduce.compat.mrjob.api.parse import is_uri
from mapreduce.compat.mrjob.api.py2 import to_unicode
from mapreduce.formats.compression import compression_of
from mapreduce.formats.reader import Batch, Reader
from mapreduce.formats.source import CHUNK_BYTES, MAX_LINE_CHARS, Source
from mapreduce.formats.writer import PairBatch, Writer
from mapreduce.storage.inputs import InputFile

EMPTY_SPLITS = "empty_splits"  # a task's statistic: pieces of a file in which no line begins


@dataclass
class InputLines(Reader):
    """Only LF ends a line, CRs before it are dropped, and any bytes will do. The key is None."""

    as_text: bool  # as RawValueProtocol reads it, which is quicker for many lines at once
    as_stored: bool  # with its CRs, as a command gets it

    def splittable(self, file: InputFile, encoding: str) -> bool:
        return not compression_of(file.name)

    def batches(self, source: Source) -> Iterator[Batch]:
        before = 0
        for run in _runs(source):
            lines = self._lines(run)
            yield Batch(zip(repeat(None), lines), partial(_place, source, before, lines))
            before += len(lines)
        if not before and not source.split.whole:
            source.stats[EMPTY_SPLITS] += 1

    def _lines(self, run: bytes) -> list[bytes] | list[str]:
        if b"\r" in run and not self.as_stored:
            run = b"\n".join([line.rstrip(b"\r") for line in run.split(b"\n")])
        if not self.as_text:
            return run.split(b"\n")
        try:
            return run.decode().split("\n")
        except UnicodeDecodeError:
            return [to_unicode(line) for line in run.split(b"\n")]


def _runs(source: Source) -> Iterator[bytes]:
    """The lines that begin in the split, many at a time, without the end of the last."""
    if source.compression:
        chunks: Iterator[bytes] = iter(partial(source.stream().read, CHUNK_BYTES), b"")
    else:
        chunks = source.stored_chunks(
            *(_line_start(source, at) for at in (source.split.start, source.split.end))
        )
    unfinished = bytearray()
    for chunk in chunks:
        ended, line_feed, rest = chunk.rpartition(b"\n")
        if line_feed:
            yield bytes(unfinished) + ended
            unfinished.clear()
        unfinished += rest
        _check_length(source, len(unfinished))
    if unfinished:
        yield bytes(unfinished)


def _line_start(source: Source, position: int) -> int:
    """Of the first line that begins at or after this byte."""
    if not position:
        return 0
    source.stored.seek(end := position - 1)
    while chunk := source.stored.read(1 << 12):
        if b"\n" in chunk:
            return end + chunk.index(b"\n") + 1
        end += len(chunk)
        _check_length(source, end - position)
    return end


def _check_length(source: Source, line_bytes: int) -> None:
    if line_bytes > MAX_LINE_CHARS:
        source.fail(f"a line is longer than the limit of {MAX_LINE_CHARS >> 20} MB. Use mapper_raw for it.")


def _place(source: Source, before: int, lines: list[bytes] | list[str], index: int) -> str:
    """The lines of earlier splits are counted only now, so that a job with no error never pays for it."""
    earlier = source.elsewhere(0, start := _line_start(source, source.split.start))
    before += sum(chunk.count(b"\n") for chunk in earlier.stored_chunks(0, start))
    return source.quote(before + index + 1, to_unicode(lines[index]))


class InputCopies(Reader):
    """One record for each file, as `mapper_raw` takes it: the path of a copy, and the file's own name."""

    unpack = False

    def batches(self, source: Source) -> Iterator[Batch]:
        file, name = source.split.file, os.path.basename(source.path)
        if name.endswith((".gz", ".bz2")):  # mrjob decompresses only these two
            source.compression, name = compression_of(name), name.rpartition(".")[0] or "input"
        with tempfile.TemporaryDirectory(dir=source.scratch) as folder:
            with open(path := os.path.join(folder, name), "wb") as copy:
                shutil.copyfileobj(source.stream(), copy)
            yield Batch([(path, file.name if is_uri(file.name) else file.location)], lambda _: "")


class OutputLines(Writer):
    """Takes pairs as `Wire.LINES` has them."""

    def write_batches(self, batches: Iterator[PairBatch], stream: BinaryIO) -> None:
        stream.writelines(map(as_lines, batches))


def as_lines(pairs: PairBatch) -> bytes:
    return b"\n".join([*map(itemgetter(1), pairs), b""])
