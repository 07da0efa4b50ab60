"""Sorts records by key: in a table until memory runs short, and then by merging sorted runs from disk.

A key's values stay in the order in which they were added.

The table is the core's hash table, which groups records by key. A run is one table's records, or several runs
merged, in order on disk. Values too many for memory go to disk in lists, called pages.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from framework.executor.spills import Extent, SpillFile, Spills
from mapreduce.core.native import Framer, Groups, Loop, Merge, Stream, Table, read_pairs
from mapreduce.core.ordering import By, Ordering, stable_sort
from mapreduce.core.paged import PagedValues, PageFile

FAN_IN = 32  # the most runs that are merged at once
MIN_BYTES = 1 << 10
MIN_MERGE_BYTES = 1 << 20  # however small the budget
# These estimate the memory of a key and its sort keys as objects, while the user's functions sort them.
_OBJECT_BYTES_PER_KEY, _OBJECT_BYTES_PER_BYTE = 300, 4

Run = tuple[SpillFile, Extent]


def frame_bytes(budget_bytes: int) -> int:
    """Return the size of a frame for this budget.

    It is small enough for a merge to hold one of each run, and for a task to hold one as objects.
    """
    return min(max(budget_bytes // 256, MIN_BYTES), 256 << 10)


class Sorter:
    """Takes frames, and gives their records in key order or in that of `ordering`.

    Half of the budget is for the table, and half for the values of one key as objects. `on_table` sees each
    table once it is complete.
    """

    def __init__(
        self,
        budget_bytes: int,
        spills: Spills,
        ordering: Ordering | None = None,
        on_table: Callable[[Table], None] | None = None,
    ) -> None:
        self.spills = 0  # how many times the table has been written to disk
        self._on_table = on_table
        self._budget_bytes, self._files = budget_bytes, spills
        self._ordering = ordering if ordering and ordering.functions else None
        self._table = Table()
        self._runs: list[Run] = []
        self._widest_bytes = 1  # of the frames in the runs
        self._pages: PageFile | None = None

    def add(self, frame: bytes) -> None:
        """Add the frame's records, spilling the table whenever it is full."""
        start = 0
        while start < len(frame):
            if len(self._table) and self._room_bytes() <= 0:
                self._spill()
            room_bytes = max(0, self._room_bytes())
            if self._ordering:
                room_bytes //= 8  # The table does not count what its new keys will take as objects.
            start = self._table.add(frame, start, self._table.size_bytes + room_bytes)

    def stream(self) -> Stream:
        """Return all the records in order. Call it once, when all have been added."""
        if not self._runs:
            return self._sorted_table()
        self._spill()
        runs = self._runs
        # A merge holds a frame of each run, and a frame is as large as its largest record.
        merge_bytes = max(self._budget_bytes, MIN_MERGE_BYTES) // 2
        width = min(max(2, merge_bytes // self._widest_bytes), FAN_IN)
        while len(runs) > width:
            runs = [self._write(self._merge(runs[i : i + width])) for i in range(0, len(runs), width)]
        return self._merge(runs)

    def grouped(self) -> Stream:
        """Do as `stream` does, for a caller that only needs each key's records to come together."""
        if self._runs:
            return self.stream()
        table, self._table = self._table, Table()
        return table.as_added()

    def groups(self, stream: Stream | None = None) -> Groups:
        """Return each key with its values: of what has been added, or of a stream that is sorted."""
        return Groups(stream or self.stream(), max(self._budget_bytes // 2, MIN_BYTES), self._page_out)

    def sorted_values(self, values: Sequence[Any], by: By | None) -> Sequence[Any]:
        """Return one key's values in a stable order, sorting on disk those that are on disk."""
        if isinstance(values, list):  # Otherwise they are in pages.
            return stable_sort(values, by)
        # A second sorter takes each value as a key, whose form is the value's number and so breaks ties.
        framer = Framer(frame_bytes(self._budget_bytes), 1024, numbered=True)
        loop = Loop(framer)
        loop.emit((value, None) for value in values)
        inner = Sorter(self._budget_bytes // 2, self._files, Ordering([by or _itself]))
        while loop.run():
            inner.add(framer.take())
        inner.add(framer.take())
        frames = inner.stream().frames(frame_bytes(self._budget_bytes))
        return self._paged([value for value, _ in read_pairs(frame)] for frame in frames)

    def _room_bytes(self) -> int:
        """Return how much more the table may take. It is negative once the table is too large."""
        table = self._table
        room_bytes = self._budget_bytes // 2 - table.size_bytes
        if self._ordering:
            room_bytes -= _OBJECT_BYTES_PER_KEY * len(table) + _OBJECT_BYTES_PER_BYTE * table.key_bytes
        return room_bytes

    def _sorted_table(self) -> Stream:
        """Return the table's records in order, and start an empty table."""
        table, self._table = self._table, Table()
        if self._on_table:
            self._on_table(table)
        return table.in_order(self._ordering.reorder if self._ordering else None)

    def _spill(self) -> None:
        self._runs.append(self._write(self._sorted_table()))
        self.spills += 1

    def _write(self, stream: Stream) -> Run:
        """Write a sorted stream to disk as a run."""

        def frames() -> Iterator[bytes]:
            for frame in stream.frames(frame_bytes(self._budget_bytes)):
                self._widest_bytes = max(self._widest_bytes, len(frame))
                yield frame

        file = SpillFile(self._files, "run")
        return file, file.write(frames())

    def _merge(self, runs: list[Run]) -> Stream:
        return Merge(map(_read_run, runs), self._ordering.marks if self._ordering else None)

    def _page_out(self, first: list[Any], more: Callable[[int], list[Any] | None]) -> PagedValues:
        """Write a key's values, which are too many for memory, to pages. Return what stands for them.

        `first` has the values that were read so far, and `more(size_bytes)` gives the next ones or None.
        """

        def pages() -> Iterator[list[Any]]:
            step = len(first) // 32 + 1
            yield from (first[start : start + step] for start in range(0, len(first), step))
            first.clear()
            page_bytes = max(self._budget_bytes // 64, MIN_BYTES)
            while values := more(page_bytes):
                yield values

        return self._paged(pages())

    def _paged(self, lists: Iterable[list[Any]]) -> PagedValues:
        """Write each list as a page, and return the values of them all."""
        if self._pages is None:
            self._pages = PageFile(self._files)
        return PagedValues(self._pages, map(self._pages.write, lists))


def _read_run(run: Run) -> Iterator[bytes]:
    """Yield the run's frames, and then delete its file."""
    file, extent = run
    yield from file.read(extent)
    file.remove()


def _itself(value: Any) -> Any:
    return value
