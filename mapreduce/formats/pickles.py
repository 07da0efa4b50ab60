"""The format that keeps any type."""

import pickle
from collections.abc import Iterator
from typing import Any, BinaryIO

from mapreduce.formats.reader import Reader
from mapreduce.formats.writer import Pairs, Unwritable, Writer
from mapreduce.shuffle.frames import Unpicklable, dumps


class Pickle(Reader, Writer):
    """A file is a run of pickles, each a list of (key, value) pairs. Reading one can run code."""

    def read(self, stream: BinaryIO, path: str) -> Iterator[tuple[Any, Any]]:
        while stream.peek(1):  # type: ignore[attr-defined]
            yield from pickle.load(stream)

    def write_batches(self, batches: Iterator[Pairs], stream: BinaryIO) -> None:
        for pairs in batches:
            try:
                stream.write(dumps(pairs))
            except Unpicklable as error:
                raise Unwritable(0, str(error)) from None
