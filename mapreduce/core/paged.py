"""The values of a key that has more than fit in memory."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from itertools import accumulate, islice
from typing import Any, NamedTuple

from framework.executor.spills import Extent, SpillFile, Spills
from mapreduce.core import layouts, pickling

_ATOMS = frozenset({str, int, float, bytes, bool, type(None)})


class Page(NamedTuple):
    extent: Extent
    values: int
    is_frozen: bool  # None of its values can be changed.


_UNWRITTEN = Page(Extent(0, 0, 0), values=0, is_frozen=False)


class PageFile:
    """Keeps lists of values on disk, each as one frame."""

    def __init__(self, spills: Spills) -> None:
        self._file = SpillFile(spills, "pages")

    def write(self, values: list[Any]) -> Page:
        extent = self._file.write([pickling.dumps(values)])
        return Page(extent, len(values), _ATOMS.issuperset(map(type, values)))

    def read(self, page: Page) -> list[Any]:
        (frame,) = self._file.read(page.extent)
        values: list[Any] = pickling.loads(frame)
        return values


class PagedValues(MutableSequence[Any]):
    """Behaves as a list, so that code gives the same result when its values are on disk.

    One page is in memory. If its values have been changed, it is written again when another takes its place.
    """

    def __init__(self, file: PageFile, pages: Iterable[Page]) -> None:
        self._file, self._pages = file, list(pages)
        self._number, self._values = -1, list[Any]()
        self._as_loaded: bytes | None = None  # None if the page has certainly been changed
        self._index()

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Any]:
        position = 0
        while position < len(self):
            values, start = self._page_at(position)
            for value in islice(values, start, None):
                position += 1
                yield value
                # Another loop over these values may have loaded another page meanwhile.
                if self._values is not values:
                    break

    def __getitem__(self, index: Any) -> Any:
        place = range(len(self))[index]
        if isinstance(place, range):
            return [self[position] for position in place]
        values, start = self._page_at(place)
        return values[start]

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, slice):
            self._as_list(lambda values: values.__setitem__(index, value))
        else:
            values, start = self._page_at(range(len(self))[index])
            values[start], self._as_loaded = value, None

    def __delitem__(self, index: Any) -> None:
        if isinstance(index, slice):
            self._as_list(lambda values: values.__delitem__(index))
        else:
            values, start = self._page_at(range(len(self))[index])
            del values[start]
            self._resized()

    def insert(self, index: int, value: Any) -> None:
        position = slice(index, None).indices(len(self))[0]
        values, start = self._page_at(position)
        values.insert(start, value)
        self._resized()

    def sort(self, **options: Any) -> None:
        self._as_list(lambda values: values.sort(**options))

    def reverse(self) -> None:
        self._as_list(list.reverse)

    def copy(self) -> list[Any]:
        return list(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | PagedValues):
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

    def _as_list(self, change: Callable[[list[Any]], None]) -> None:
        """For a change that needs all the values at once, as it would in a list."""
        change(values := list(self))
        self._pages, self._number, self._values = [_UNWRITTEN], 0, values
        self._resized()

    def _page_at(self, position: int) -> tuple[list[Any], int]:
        number = min(bisect_right(self._starts, position), len(self._pages)) - 1
        if number != self._number:
            if self._number >= 0 and self._as_loaded != self._fingerprint():
                self._pages[self._number] = self._file.write(self._values)
            self._number, self._values = number, self._file.read(self._pages[number])
            self._as_loaded = self._fingerprint()
        return self._values, position - self._starts[number]

    def _fingerprint(self) -> bytes:
        return b"" if self._pages[self._number].is_frozen else pickling.dumps(self._values)

    def _resized(self) -> None:
        self._pages[self._number] = self._pages[self._number]._replace(values=len(self._values))
        self._as_loaded = None
        self._index()

    def _index(self) -> None:
        self._starts = list(accumulate((page.values for page in self._pages), initial=0))


# A copy would not fit in memory.
layouts.FROZEN.add(PagedValues)
