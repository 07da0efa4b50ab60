"""The formats that store pairs as pickles, and so can hold any type.

`Pickle` tries to write the same bytes for the same pairs in every run. Plain values, which are shallow trees
of built-in types, take a quick way to that, and all others go through `_Steady`.
"""

import datetime
import io
import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

from framework.blocks import FIXED_SALT, FrameWriter, read_frames
from mapreduce.core.errors import Unpicklable, short_repr
from mapreduce.core.ordering import stable_sort
from mapreduce.core.pickling import dumps, loads
from mapreduce.formats.base.reader import Batch, Reader
from mapreduce.formats.base.writer import PairBatch, Unwritable, Writer
from mapreduce.formats.streams.source import Source
from mapreduce.frozen import frozen

PROTOCOL = 5
_ATOMS = frozenset({str, bytes, int, float, bool, type(None), Decimal, datetime.date, datetime.datetime})
_MAX_PLAIN_DEPTH = 8


class Pickle(Reader, Writer):
    """Reads and writes a run of pickles, each a list of (key, value) pairs. Reading one can run code."""

    def read(self, stream: BinaryIO, path: str) -> Iterator[tuple[Any, Any]]:
        while stream.peek(1):  # type: ignore[attr-defined]
            pairs = pickle.load(stream)
            if type(pairs) is not list:
                raise TypeError(
                    f"expected a pickled list of (key, value) pairs, not a {type(pairs).__name__}"
                )
            yield from pairs

    def extension_like(self, *, of_lines: bool) -> str:
        """Return the extension of an output under `like_input`, which never keeps its input's."""
        return self.part_extension or ".pickle"

    def write_batches(self, batches: Iterator[PairBatch], stream: BinaryIO) -> None:
        # Each pair is a pickle of its own, since what pairs share depends on how they were shuffled.
        plain = pickle.Pickler(stream, PROTOCOL)
        plain.fast = True  # Without a memo, the bytes do not depend on which equal values are one object.
        for pairs in batches:
            all_plain = _is_plain(pairs)
            for index, (key, value) in enumerate(pairs):
                if all_plain or _is_plain((key, value)):
                    plain.dump([(key, value)])
                else:
                    stream.write(_steady_dumps([(key, value)], index))


class Frames(Writer):
    """Writes each batch as one pickle in a frame, for the result of a job that has no output folder."""

    def write_batches(self, batches: Iterator[PairBatch], stream: BinaryIO) -> None:
        writer = FrameWriter(stream, FIXED_SALT)
        for pairs in batches:
            writer.write(dumps(pairs))


@frozen
class StoredFrames(Reader):
    """Reads a part that `Frames` has written."""

    _classes: frozenset[type]  # the user's that it names, whose definitions must travel with the job

    unpack = False

    def batches(self, source: Source) -> Iterator[Batch]:
        for frame in read_frames(source.stored, FIXED_SALT, source.split.end):
            pairs = loads(frame)
            source.advance(len(frame))
            yield Batch(pairs, partial(_place_among, pairs))


def _place_among(pairs: PairBatch, index: int) -> str:
    return f"the record {short_repr(pairs[index][1])}"


def _is_plain(values: Sequence[Any]) -> bool:
    """Return whether these are shallow trees of built-in types, in which no list or dict occurs twice."""
    seen: set[int] = set()
    for _ in range(_MAX_PLAIN_DEPTH):
        kinds = set(map(type, values)) - _ATOMS
        if not kinds:
            return True
        mutable = [value for value in values if type(value) in (list, dict)]
        expected = len(seen) + len(mutable)
        seen.update(map(id, mutable))
        if not kinds <= {tuple, list, dict} or len(seen) < expected:
            return False
        tuples = [value for value in values if type(value) is tuple]
        dicts = [value.values() for value in mutable if type(value) is dict]
        # The next level has the items of the tuples and lists, and the keys and values of the dicts.
        values = list(chain.from_iterable([*tuples, *mutable, *dicts]))
    return False


def _steady_dumps(pairs: PairBatch, index: int) -> bytes:
    """Return a pickle that is the same in every run, if it can be. `index` is the pair's, for an error."""
    with suppress(Exception):
        buffer = io.BytesIO()
        _Steady(buffer, PROTOCOL).dump(pairs)
        return buffer.getvalue()
    try:
        return dumps(pairs)  # This pickles a class by value, or says why it cannot.
    except Unpicklable as error:
        raise Unwritable(index, str(error)) from None


class _Steady(pickle._Pickler):
    """Makes pickles that depend neither on a set's order nor on whether equal strings are one object."""

    def memoize(self, obj: Any) -> None:
        """Remember an object for later references to it, unless it is a simple value or a tuple."""
        if type(obj) not in _ATOMS and type(obj) is not tuple:
            super().memoize(obj)  # type: ignore[misc]

    def reducer_override(self, obj: Any) -> Any:
        """Pickle a set with its members sorted, and leave all else to the usual way."""
        if type(obj) in (set, frozenset):
            with suppress(TypeError):  # Its members may have no order.
                return type(obj), (stable_sort(list(obj)),)
        return NotImplemented
