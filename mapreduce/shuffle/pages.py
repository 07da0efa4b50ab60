"""The values of a key that has more than fit in memory."""

import heapq
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

from mapreduce.shuffle.frames import dumps, loads
from mapreduce.shuffle.keys import comparable
from mapreduce.shuffle.memory import weigh_all
from mapreduce.shuffle.ordering import By, stable_sort

FAN_IN = 16


class ValuePage(NamedTuple):
    """Stands in a group's list for values that are on disk, so that merging moves them for nothing."""

    offset: int
    size_bytes: int
    values: int


class PageFile:
    def __init__(self, path: Path, page_bytes: int) -> None:
        self._file = path.open("w+b")
        self._page_bytes = page_bytes

    def write(self, values: Iterable[Any]) -> list[ValuePage]:
        pages, remaining, step = [], iter(values), 1
        while chunk := list(islice(remaining, step)):
            data = dumps(chunk)
            pages.append(ValuePage(self._file.tell(), self._file.write(data), len(chunk)))
            chunk_bytes = max(len(data), weigh_all(chunk) + 8 * len(chunk))
            step = max(1, min(step * 16, len(chunk) * self._page_bytes // chunk_bytes))
        self._file.flush()
        return pages

    def page_out(self, group: list[Any]) -> list[ValuePage]:
        """For a list that may hold pages already."""
        if ValuePage not in set(map(type, group)):
            return self.write(group)
        runs = groupby(group, lambda value: type(value) is ValuePage)
        return [page for paged, run in runs for page in (run if paged else self.write(run))]

    def read(self, page: ValuePage) -> list[Any]:
        values: list[Any] = loads(os.pread(self._file.fileno(), page.size_bytes, page.offset))
        return values

    def close(self) -> None:
        self._file.raw.close()


class ListLike(Sequence[Any]):
    """Reads like a list, so that code gives the same result when its values are on disk."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | ListLike):
            return NotImplemented
        return len(self) == len(other) and all(a is b or a == b for a, b in zip(self, other, strict=True))

    def __add__(self, other: list[Any]) -> list[Any]:
        return list(self) + other

    def __radd__(self, other: list[Any]) -> list[Any]:
        return other + list(self)

    def __repr__(self) -> str:
        return repr(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)


class DiskValues(ListLike):
    def __init__(self, file: PageFile, pages: list[ValuePage]) -> None:
        self._file, self._pages = file, pages
        self._starts = list(accumulate((page.values for page in pages), initial=0))
        self._loaded: tuple[int, list[Any]] = (-1, [])

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(map(self._file.read, self._pages))

    def __getitem__(self, index: Any) -> Any:
        place = range(len(self))[index]
        if isinstance(place, range):
            return [self[position] for position in place]
        number = bisect_right(self._starts, place) - 1
        if self._loaded[0] != number:
            self._loaded = number, self._file.read(self._pages[number])
        return self._loaded[1][place - self._starts[number]]

    def sorted(self, by: By | None) -> "DiskValues":
        """A stable merge sort, with a few pages in memory."""

        def rank(value: Any) -> Any:
            return comparable(value if by is None else by(value))

        def stored(values: Iterable[Any]) -> DiskValues:
            return DiskValues(self._file, self._file.write(values))

        parts = (DiskValues(self._file, pages) for pages in _chunks(self._pages, 2 * FAN_IN))
        runs = [stored(stable_sort(list(part), by)) for part in parts]
        while len(runs) > 1:
            runs = [stored(heapq.merge(*some, key=rank)) for some in _chunks(runs, 2 * FAN_IN)]
        return runs[0]


def _chunks(items: list[Any], size: int) -> Iterator[list[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))
