"""Lets a reducer that only sums, counts or takes extremes of integers have them folded on the map side.

The reducer itself still runs. In place of a key's values it gets a stand-in, of which all that it asks comes
out the same.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mapreduce.analysis.summaries import Use
from mapreduce.core.native import Fold
from mapreduce.core.sorter import Sorter
from mapreduce.reducers import Aggregate, BuiltIn, Count, Max, Min, Sum

_FOLDS: dict[Use, type[BuiltIn]] = {Use.SUM: Sum, Use.MIN: Min, Use.MAX: Max, Use.LEN: Count, Use.LOOP: Count}


class Summary(BuiltIn):
    """Folds a key's values into what a reducer with these uses of them needs."""

    _is_summary = True

    def __init__(self, uses: frozenset[Use]) -> None:
        super().__init__()
        parts = {_FOLDS[use].__name__: _FOLDS[use]() for use in sorted(uses)}
        self._inner = Aggregate(**parts) if len(parts) > 1 else next(iter(parts.values()))

    def __repr__(self) -> str:
        return repr(self._inner)

    def folds(self, most_bytes: int = 0, new_sorter: Callable[[], Sorter] | None = None) -> list[Fold]:
        return self._inner.folds()

    def names(self) -> tuple[str, ...] | None:
        return self._inner.names()

    def groups(self, results: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
        """Yield each key with a stand-in for its values, given what the folds have made of them."""
        if isinstance(self._inner, Count):
            return ((key, range(count)) for key, count in results)
        if self.names():
            return ((key, _StandIn(result.pop("Count", 0), list(result.values()))) for key, result in results)
        return ((key, [result]) for key, result in results)


class _StandIn:
    """Has the values' length, and gives only their sum or their extremes."""

    def __init__(self, length: int, items: list[int]) -> None:
        self._length, self._items = length, items

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[int]:
        return iter(self._items)

    def __getitem__(self, index: int) -> int:
        return self._items[index]
