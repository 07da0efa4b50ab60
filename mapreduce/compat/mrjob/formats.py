"""The readers and the writer of an mrjob job, which take and give the same bytes as mrjob's."""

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

EMPTY_SPLITS = "empty_splits"  # the statistic that counts a task's splits in which no line begins


@dataclass
class InputLines(Reader):
    """Reads lines as mrjob does, each under the key None.

    Only LF ends a line, CRs before it are dropped, and any bytes will do.
    """

    as_text: bool  # If true, lines are decoded here as RawValueProtocol would, which is quicker in bulk.
    as_stored: bool  # If true, lines keep their CRs, as a command expects.

    def splittable(self, file: InputFile, encoding: str) -> bool:
        return not compression_of(file.name)

    def batches(self, source: Source) -> Iterator[Batch]:
        before = 0
        for run in lines_in(source, source.chunk_bytes, compressed=bool(source.compression)):
            lines = self._lines(run[:-1])
            yield Batch(zip(repeat(None), lines), partial(_place, source, before, lines))
            before += len(lines)
        # A task that has only such splits is one that mrjob would not have, and it skips the script's
        # `_final`.
        if not before and not source.split.whole:
            source.stats[EMPTY_SPLITS] += 1

    def _lines(self, run: bytes) -> list[bytes] | list[str]:
        """Cut a run of whole lines, which lacks its last line end, into those lines."""
        if b"\r" in run and not self.as_stored:
            run = b"\n".join([line.rstrip(b"\r") for line in run.split(b"\n")])
        if not self.as_text:
            return run.split(b"\n")
        try:
            return run.decode().split("\n")
        except UnicodeDecodeError:
            return [to_unicode(line) for line in run.split(b"\n")]


def _place(source: Source, before: int, lines: list[bytes] | list[str], index: int) -> str:
    """Return the file, number and text of one of a batch's lines, for an error.

    The lines of earlier splits are counted only now, so that a job with no error never pays for it.
    """
    if start := source.split.start:
        earlier = source.elsewhere(0, start).stored_chunks(0, start - 1)
        before += 1 + sum(chunk.count(b"\n") for chunk in earlier)
    return source.quote(before + index + 1, to_unicode(lines[index]))


class InputCopies(Reader):
    """Reads each file as the one record that `mapper_raw` takes: a copy's path, and the file's own name."""

    unpack = False  # Archives and compressed files come as they are stored.

    def batches(self, source: Source) -> Iterator[Batch]:
        file, name = source.split.file, os.path.basename(source.path)
        if name.endswith((".gz", ".bz2")):  # mrjob decompresses only these two.
            source.compression = compression_of(name)
            name = name.rpartition(".")[0] or "input"
        with reporting_full_scratch(), tempfile.TemporaryDirectory(dir=source.spills.folder) as folder:
            path = os.path.join(folder, name)
            with open(path, "wb") as copy:
                shutil.copyfileobj(source.stream(), copy)
            yield Batch([(path, file.name if is_uri(file.name) else file.location)], lambda _: "")


class OutputLines(Writer):
    """Writes the line that each pair has as its value. The key is dropped, since the line includes it."""

    _hides_manifest = True  # `_SUCCESS` is left empty, as Hadoop's is.

    def write_batches(self, batches: Iterator[PairBatch], stream: BinaryIO) -> None:
        stream.writelines(map(as_lines, batches))


def as_lines(pairs: PairBatch) -> bytes:
    """Return the lines that these pairs have as their values, each with its end."""
    return b"\n".join([*map(itemgetter(1), pairs), b""])


class _Key(bytes):
    """Shows a line's key as plain text."""

    def __repr__(self) -> str:
        return to_unicode(self)


class _Line(bytes):
    """Shows a line as the plain text after its key."""

    def __repr__(self) -> str:
        return to_unicode(self.partition(b"\t")[2])


def legible(key: bytes, line: bytes) -> list[Pair]:
    """Map a pair to itself, in types that a trial's summary shows as the text of the line."""
    return [(_Key(key), _Line(line))]
