"""Reducers that run in the compiled core, and fold a key's values as the mapper emits them.

docs/reference/reducers.md describes them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from numbers import Real
from typing import TYPE_CHECKING, Any

from mapreduce.config import Reducer, overrides

if TYPE_CHECKING:
    from mapreduce.core.native import Fold
    from mapreduce.core.sorter import Sorter

__all__ = ["Aggregate", "Count", "Distinct", "Max", "Mean", "Min", "Quantiles", "Sum", "Top"]

Field = str | int
_NO_LIMIT = 1 << 62


class BuiltIn(Reducer):
    """The base of the built-in reducers. With a `field`, one reduces that field of each value.

    A subclass that overrides `reduce` is an ordinary reducer, and gets each key's values as a list.
    """

    field: Field | None = None
    # It only prepares the values for a reducer of the user's, and so must not change the partitions.
    _is_summary = False
    _label = ""  # what errors call it, if that is not its `repr`

    def __init__(self, field: Field | None = None) -> None:
        if field is not None and type(field) not in (str, int):
            raise TypeError(f"a field is a name or a position, not {field!r}")
        self.field = field

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._arguments())})"

    def reduce(self, key: Any, values: Sequence[Any]) -> Any:
        """Return the result that a job would give for these values, worked out in memory."""
        from mapreduce.core.native import Folder, FrameStream, Results, Writer

        folder, writer = Folder(self.folds(), _NO_LIMIT), Writer(1, 0)
        folder.add_pairs([(key, None)])  # With no values, the key still has a result.
        folder.add_pairs((key, value) for value in values)
        while folder.drain(writer):
            pass
        states = FrameStream(frame for _, frame in writer.take())
        _, result = next(Results(states, self.folds(), self.names()))
        return result

    def folds(
        self, most_bytes: int = _NO_LIMIT, new_sorter: Callable[[], Sorter] | None = None
    ) -> list[Fold]:
        """Return new folds, which do this reducer's work in the core.

        A fold that holds more than `most_bytes` for one key goes on in a sorter.
        """
        from mapreduce.core import native

        label, field = self._label or repr(self), self.field
        if isinstance(self, Sum | Mean):
            is_mean = isinstance(self, Mean)
            return [native.SumFold(label, field, is_mean)]
        if isinstance(self, Min | Max):
            sign = 1 if isinstance(self, Max) else -1
            return [native.RankFold(label, field, sign, None, None)]
        if isinstance(self, Top):
            by = self.by if callable(self.by) else None
            return [native.RankFold(label, field, 1, self.n, by)]
        if isinstance(self, Distinct | Quantiles):
            fractions = self.fractions if isinstance(self, Quantiles) else None
            return [native.BagFold(label, field, fractions, most_bytes, new_sorter)]
        return [native.CountFold(label, field)]

    def _at(self, field: Field | None) -> BuiltIn:
        """Return a copy that finds its values in another field, and still goes by this one's name."""
        moved = copy(self)
        moved.field, moved._label = field, repr(self)
        return moved

    def names(self) -> tuple[str, ...] | None:
        """Return the name of each fold if the result is a dict, and otherwise None."""
        return None

    def _arguments(self) -> list[str]:
        """Return the constructor's arguments as source text, for `repr`."""
        return [] if self.field is None else [repr(self.field)]


class Sum(BuiltIn):
    """The sum. Integers never overflow, and a sum of floats is exactly rounded."""


class Count(BuiltIn):
    """The number of values that are not None."""


class Min(BuiltIn):
    """The smallest value."""


class Max(BuiltIn):
    """The largest value."""


class Mean(BuiltIn):
    """The exact sum over the count, rounded once."""


class Distinct(BuiltIn):
    """The exact number of different values."""


class Top(BuiltIn):
    """A list of the `n` largest values, largest first. `by` is a field, or a function of the value."""

    def __init__(self, n: int, by: Field | Callable[[Any], Any] | None = None) -> None:
        if type(n) is not int or not 0 < n < _NO_LIMIT:
            raise ValueError(f"Top takes a whole number from 1, not {n!r}")
        super().__init__(None if callable(by) else by)
        self.n, self.by = n, by

    def _arguments(self) -> list[str]:
        by = getattr(self.by, "__name__", "...") if callable(self.by) else repr(self.by)
        return [str(self.n)] if self.by is None else [str(self.n), f"by={by}"]


class Quantiles(BuiltIn):
    """A list of exact quantiles, interpolated as NumPy's default does."""

    def __init__(self, *fractions: float, field: Field | None = None) -> None:
        given: tuple[Any, ...] = fractions
        if not given or not all(isinstance(each, Real) and 0 <= float(each) <= 1 for each in given):
            raise ValueError(
                f'Quantiles takes fractions from 0 to 1, like Quantiles(0.5, 0.99, field="ms"), not {given!r}'
            )
        super().__init__(field)
        self.fractions = tuple(map(float, fractions))

    def _arguments(self) -> list[str]:
        return [*map(str, self.fractions), *(f"field={field}" for field in super()._arguments())]


class Aggregate(BuiltIn):
    """Several of the others at once, as a dict."""

    def __init__(self, /, **parts: BuiltIn) -> None:
        if not parts:
            raise ValueError('Aggregate takes named reducers, like Aggregate(total=Sum("cents"), n=Count())')
        for name, part in parts.items():
            if isinstance(part, type):
                raise TypeError(f"{name} must be an object, not a class: write {part.__name__}()")
            if built_in(part) is None or isinstance(part, Aggregate):
                raise TypeError(f"{name} must be a built-in reducer other than Aggregate, not {part!r}")
        super().__init__()
        self.parts = parts

    def folds(
        self, most_bytes: int = _NO_LIMIT, new_sorter: Callable[[], Sorter] | None = None
    ) -> list[Fold]:
        return [fold for part in self.parts.values() for fold in part.folds(most_bytes, new_sorter)]

    def names(self) -> tuple[str, ...]:
        return tuple(self.parts)

    def _arguments(self) -> list[str]:
        return [f"{name}={part!r}" for name, part in self.parts.items()]


def built_in(reducer: object) -> BuiltIn | None:
    """Return the reducer if the core can run it, and otherwise None."""
    return reducer if isinstance(reducer, BuiltIn) and not overrides(reducer, "reduce", BuiltIn) else None
