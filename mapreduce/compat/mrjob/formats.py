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

from framework.errors import reporting_full_scratch
from mapreduce.commands.lines import lines_in
from mapreduce.compat.mrjob.api.parse import is_uri
from mapreduce.compat.mrjob.api.py2 import to_unicode
from mapreduce.config import Pair
from mapreduce.formats.base.reader import Batch, Reader
from mapreduce.formats.base.writer import PairBatch, Writer
from mapreduce.formats.streams.compression import compression_of
from mapreduce.formats.streams.source import Source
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
        for run in lines_in(source, source.chunk_bytes, compressed=bool(source.compression)):
            lines = self._lines(run[:-1])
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


def _place(source: Source, before: int, lines: list[bytes] | list[str], index: int) -> str:
    """The lines of earlier splits are counted only now, so that a job with no error never pays for it."""
    if start := source.split.start:
        earlier = source.elsewhere(0, start).stored_chunks(0, start - 1)
        before += 1 + sum(chunk.count(b"\n") for chunk in earlier)
    return source.quote(before + index + 1, to_unicode(lines[index]))


class InputCopies(Reader):
    """One record for each file, as `mapper_raw` takes it: the path of a copy, and the file's own name."""

    unpack = False

    def batches(self, source: Source) -> Iterator[Batch]:
        file, name = source.split.file, os.path.basename(source.path)
        if name.endswith((".gz", ".bz2")):  # mrjob decompresses only these two
            source.compression, name = compression_of(name), name.rpartition(".")[0] or "input"
        with reporting_full_scratch(), tempfile.TemporaryDirectory(dir=source.spills.folder) as folder:
            with open(path := os.path.join(folder, name), "wb") as copy:
                shutil.copyfileobj(source.stream(), copy)
            yield Batch([(path, file.name if is_uri(file.name) else file.location)], lambda _: "")


class OutputLines(Writer):
    """Takes pairs as `Wire.LINES` has them."""

    _hides_manifest = True

    def write_batches(self, batches: Iterator[PairBatch], stream: BinaryIO) -> None:
        stream.writelines(map(as_lines, batches))


def as_lines(pairs: PairBatch) -> bytes:
    return b"\n".join([*map(itemgetter(1), pairs), b""])


class _Key(bytes):
    def __repr__(self) -> str:
        return to_unicode(self)


class _Line(bytes):
    def __repr__(self) -> str:
        return to_unicode(self.partition(b"\t")[2])


def legible(key: bytes, line: bytes) -> list[Pair]:
    """The same pair, in types that a trial's summary shows as the line itself."""
    return [(_Key(key), _Line(line))]
