"""Writes a job's `Items` to a file and reads them back, so that they travel and split like any other input.

The file is a series of frames. Each is a pickle of its first item's number and a list of items.
"""

import io
import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from types import FunctionType
from typing import Any, BinaryIO

from mapreduce.core.errors import short_repr
from mapreduce.core.pickling import dumps
from mapreduce.errors import located
from mapreduce.formats.base.reader import Batch, Reader
from mapreduce.formats.streams.source import Source
from mapreduce.frozen import frozen

FRAME_BYTES = 1 << 18

# Like pickle's `reducer_override`, it takes an object, but also the number of the frame's first item.
Reduce = Callable[[Any, int], Any]


def write_items(
    items: Iterable[Any], file: BinaryIO, classes: set[type], reduce: Reduce
) -> tuple[dict[int, int], int]:
    """Write the items. Return how many come before each frame, by its offset, and how many there are.

    The classes and functions that they refer to are added to `classes`, since that code must travel too.
    The first frames are small, so that a few slow items still spread over the slots.
    """
    offsets, remaining, number, step = {}, iter(items), 1, 1
    while chunk := list(islice(remaining, step)):
        offsets[file.tell()] = number - 1
        size_bytes = file.write(_dumps((number, chunk), classes, reduce))
        number += len(chunk)
        step = max(1, min(number // 64, len(chunk) * FRAME_BYTES // size_bytes))
    return offsets, number - 1


def _dumps(frame: tuple[int, list[Any]], classes: set[Any], reduce: Reduce) -> bytes:
    """Return the pickle of a frame, and add the classes and functions in it to `classes`."""

    class Noting(pickle.Pickler):
        def reducer_override(self, obj: Any) -> Any:
            if isinstance(obj, type | FunctionType):
                classes.add(obj)
            return reduce(obj, frame[0])

    buffer = io.BytesIO()
    try:
        Noting(buffer, pickle.HIGHEST_PROTOCOL).dump(frame)
    except Exception:
        return dumps(frame)  # This pickles classes by value, or raises Unpicklable with the reason.
    return buffer.getvalue()


@frozen
class ItemReader(Reader):
    """Reads the file that `write_items` wrote, in splits that begin and end at frames."""

    are_pairs: bool = False  # Each item is then a record with its own key, as a job's result has them.

    def batches(self, source: Source) -> Iterator[Batch]:
        source.stored.seek(position := source.split.start)
        while position < source.split.end:
            first, items = pickle.load(source.stored)
            batch = _keyed(items) if self.are_pairs else _numbered(first, items)
            source.advance(source.stored.tell() - position)
            position = source.stored.tell()
            yield batch


def _keyed(pairs: list[tuple[Any, Any]]) -> Batch:
    return Batch(pairs, lambda index: f"the result's key {short_repr(pairs[index][0])}")


def _numbered(first: int, items: list[Any]) -> Batch:
    def place(index: int) -> str:
        number, item = first + index, items[index]
        return located(f"item {number}: {item!r:.200}", line=number, record=item)

    return Batch(enumerate(items, first), place, len(items))
