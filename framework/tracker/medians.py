"""Medians, as in `statistics`, which takes too long to import for so little."""

from collections.abc import Iterable
from typing import TypeVar

_Number = TypeVar("_Number", int, float)


def median(numbers: Iterable[float]) -> float:
    """Return the middle number, or the mean of the middle two."""
    ordered = sorted(numbers)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def median_low(numbers: Iterable[_Number]) -> _Number:
    """Return the middle number, or the lower of the middle two."""
    ordered = sorted(numbers)
    return ordered[(len(ordered) - 1) // 2]
