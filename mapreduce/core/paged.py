"""Keeps a key's values on disk, in pages, when they are too many for memory.

A page is a list of consecutive values, which is pickled, stored and loaded as one.
"""

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from itertools import accumulate, islice
from typing import Any, NamedTuple, SupportsIndex

from framework.executor.spills import Extent, SpillFile, Spills
from mapreduce.core import layouts, pickling

_ATOMS = frozenset({str, int, float, bytes, bool, type(None)})


class Page(NamedTuple):
    """Says where a list of values lies in a PageFile, and how many they are."""

    extent: Extent
    values: int
    is_frozen: bool  # None of its values can be changed.


_UNWRITTEN = Page(Extent(0, 0, 0), values=0, is_frozen=False)


class PageFile:
    """Stores lists of values on disk, each as one frame."""

    def __init__(self, spills: Spills) -> None:
        self._file = SpillFile(spills, "pages")

    def write(self, values: list[Any]) -> Page:
        """Append the values as a new page."""
        extent = self._file.write([pickling.dumps(values)])
        return Page(extent, len(values), _ATOMS.issuperset(map(type, values)))

    def read(self, page: Page) -> list[Any]:
        """Return the page's values, as new objects."""
        (frame,) = self._file.read(page.extent)
        values: list[Any] = pickling.loads(frame)
        return values


class PagedValues(MutableSequence[Any]):
    """Holds a key's values on disk and behaves as a list, so that a reducer gives the same result.

    One page is in memory. If its values have been changed, it is written again when another takes its place.
    """

    def __init__(self, file: PageFile, pages: Iterable[Page]) -> None:
        self._file, self._pages = file, list(pages)
        self._number = -1  # of the loaded page
        self._values: list[Any] = []
        # This is the page's fingerprint when it was loaded, or None if the page has certainly been changed.
        self._as_loaded: bytes | None = None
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
        if isinstance(index, slice):
            return [self[position] for position in range(*index.indices(len(self)))]
        values, start = self._page_at(self._position_of(index))
        return values[start]

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, slice):
            self._as_list(lambda values: values.__setitem__(index, value))
        else:
            values, start = self._page_at(self._position_of(index))
            values[start] = value
            self._as_loaded = None

    def __delitem__(self, index: Any) -> None:
        if isinstance(index, slice):
            self._as_list(lambda values: values.__delitem__(index))
        else:
            values, start = self._page_at(self._position_of(index))
            del values[start]
            self._resized()

    def insert(self, index: int, value: Any) -> None:
        position = max(0, index + len(self)) if index < 0 else min(index, len(self))
        values, start = self._page_at(position)
        values.insert(start, value)
        self._resized()

    def sort(self, **options: Any) -> None:
        """Sort in place, as a list does. This loads all the values."""
        self._as_list(lambda values: values.sort(**options))

    def reverse(self) -> None:
        self._as_list(list.reverse)

    def copy(self) -> list[Any]:
        """Return all the values as a list in memory."""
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
        """Pickle the values as a plain list, without loading them all at once."""
        return list, (), None, iter(self)

    def _position_of(self, index: SupportsIndex) -> int:
        """Return the position that an index stands for, or raise IndexError as a list does."""
        position = operator.index(index)
        if position < 0:
            position += len(self)
        if not 0 <= position < len(self):
            raise IndexError("list index out of range")
        return position

    def _as_list(self, change: Callable[[list[Any]], None]) -> None:
        """Load all the values as one page, and make a change that needs them at once."""
        values = list(self)
        change(values)
        self._pages = [_UNWRITTEN]
        self._number, self._values = 0, values
        self._resized()

    def _page_at(self, position: int) -> tuple[list[Any], int]:
        """Load the page that has this position, and return its values and the index among them."""
        number = min(bisect_right(self._starts, position), len(self._pages)) - 1
        if number != self._number:
            if self._number >= 0 and self._as_loaded != self._fingerprint():
                self._pages[self._number] = self._file.write(self._values)
            self._number, self._values = number, self._file.read(self._pages[number])
            self._as_loaded = self._fingerprint()
        return self._values, position - self._starts[number]

    def _fingerprint(self) -> bytes:
        """Return bytes that differ once the loaded page's values have been changed in place."""
        return b"" if self._pages[self._number].is_frozen else pickling.dumps(self._values)

    def _resized(self) -> None:
        """Note that the loaded page has gained or lost values."""
        self._pages[self._number] = self._pages[self._number]._replace(values=len(self._values))
        self._as_loaded = None
        self._index()

    def _index(self) -> None:
        """Work out the position at which each page starts. The last entry is the length."""
        self._starts = list(accumulate((page.values for page in self._pages), initial=0))


# Objects of the types in FROZEN reach a writer without being copied. A reducer may emit its values as they
# are, and a copy of them would not fit in memory.
layouts.FROZEN.add(PagedValues)
