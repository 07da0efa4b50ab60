"""What a writer is."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

from framework.errors import TaskError
from mapreduce.formats.compression import EXTENSIONS

Pairs = list[tuple[Any, Any]]
Columns = dict[str, str]  # the type of each, in formats whose columns have one


class Unwritable(Exception):
    """The pair at this index of the present batch has no form in the writer's format."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(reason)
        self.index = index


class Writer:
    """Turns the pairs of one part into bytes. Override `write`."""

    compression: str | None = None

    def __init__(self, *, compression: str | None = None) -> None:
        if compression is not None and compression not in EXTENSIONS:
            raise ValueError(f"compression must be one of {', '.join(EXTENSIONS)}, not {compression!r}")
        self.compression = compression

    def write(self, pairs: Iterator[tuple[Any, Any]], stream: BinaryIO) -> None:
        raise NotImplementedError(f"{type(self).__name__} defines no write()")

    def write_batches(self, batches: Iterator[Pairs], stream: BinaryIO) -> Columns | None:
        """A batch is never empty, and is emptied once the next is taken. A table returns its columns.

        The bytes must not depend on where batches begin and end, which varies with the memory budget.
        """
        last: Pairs = []

        def pairs() -> Iterator[tuple[Any, Any]]:
            for pair in chain.from_iterable(batches):
                last[:] = [pair]
                yield pair

        try:
            self.write(pairs(), stream)
        except Exception as error:
            if last:
                error.add_note(f"The last pair that the writer took has the key {last[0][0]!r:.120}.")
            raise
        return None


def check_same_types(parts: Iterable[Columns]) -> None:
    """Programs that read a folder as one table cast every part to the first one's types, some silently."""
    types: Columns = {}
    for columns in parts:
        for name, kind in columns.items():
            if types.setdefault(name, kind) != kind:
                raise TaskError(
                    f"Job failed: the column {name!r} is {types[name]} in one part and {kind} in another. "
                    f"Give the writer its type, as in types={{{name!r}: ...}}."
                )
