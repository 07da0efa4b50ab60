"""Sorts keys and values where their bytes cannot: by the user's functions, or by an object's own `<`.

Key order is the order of the keys' forms, which the shuffle uses by default. A mark stands in for any value,
so that Python can compare it with any other in that order.
"""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from math import isnan
from types import FunctionType
from typing import Any

from mapreduce.core.errors import BadKey
from mapreduce.core.forms import Kind, decompose, is_generated
from mapreduce.core.native import encode_key

By = Callable[[Any], Any]
# A mark holds the value's kind, and what sorts it within that kind.
Mark = tuple[int, Any]

_ATOMS = frozenset({str, int, bytes, bool, type(None)})
_SCALAR, _OTHER = 0, 0xFF  # They sort before and after every Kind that has parts.


class Ordering:
    """Orders keys by each of some functions in turn, and last by the key itself, so that none tie."""

    def __init__(self, functions: Sequence[By] = ()) -> None:
        self.functions = functions

    def reorder(self, keys: list[Any]) -> list[int]:
        """Return the indices of the keys in this order, given the keys in key order."""
        indices = list(range(len(keys)))
        for function in reversed(self.functions):
            indices = _sorted_by(indices, [function(keys[index]) for index in indices])
        return indices

    def marks(self, key: Any) -> tuple[Mark, ...]:
        """Return a tuple that compares as the functions order this key.

        Comparing such tuples is slow, so they are only for merges and searches.
        """
        return tuple([comparable(function(key)) for function in self.functions])

    def rank(self, key: Any) -> tuple[Any, ...]:
        """Return the key's marks and then its form, which together give its place in the order."""
        return *self.marks(key), encode_key(key)


def stable_sort(items: list[Any], by: By | None = None) -> list[Any]:
    """Return the items sorted as keys are, by themselves or by a function. Those that tie stay in order."""
    return _sorted_by(items, items if by is None else [by(item) for item in items])


def _sorted_by(items: list[Any], marks: list[Any]) -> list[Any]:
    """Return the items in the order of their marks, by Python's own comparison wherever that is right."""

    def in_order_of(marks: list[Any]) -> list[Any]:
        indices = sorted(range(len(items)), key=marks.__getitem__)
        return list(map(items.__getitem__, indices))

    if all_plain(marks):
        with suppress(TypeError):  # They are of mixed types.
            return sorted(items) if marks is items else in_order_of(marks)
    return in_order_of([comparable(mark) for mark in marks])


def comparable(value: Any) -> Mark:
    """Return a stand-in for the value that sorts as keys do.

    Beyond what a key may be, a list counts as a tuple, and any other object is ordered by its own `<`.
    """
    cls: Any = type(value)
    if cls in _ATOMS or cls is float:
        return _SCALAR, encode_key(value)
    if has_own_order(cls):
        return _OTHER, _OwnOrder(value)
    try:
        kind, content = (Kind.TUPLE, value) if isinstance(value, list) else decompose(value)
    except BadKey:
        return _OTHER, value
    if kind < Kind.TUPLE:  # Such a key has no parts to order: it is a fraction, or stands for another key.
        return _SCALAR, encode_key(value)
    parts = map(comparable, content)
    return kind, tuple(sorted(parts) if kind is Kind.SET else parts)


def all_plain(keys: Collection[Any]) -> bool:
    """Return whether Python orders and equates these keys as the shuffle does, where it can compare them."""
    kinds = set(map(type, keys))
    if kinds <= _ATOMS:
        return True
    if not kinds - _ATOMS <= {float, tuple}:
        return False

    def only(kind: type) -> Iterable[Any]:
        return keys if len(kinds) == 1 else [key for key in keys if type(key) is kind]

    if float in kinds and any(map(isnan, only(float))):
        return False
    return tuple not in kinds or all_plain(list(chain.from_iterable(only(tuple))))


@functools.lru_cache
def has_own_order(kind: Any) -> bool:
    """Return whether the type has an order that is written in Python, and may differ from its form's."""
    less = kind.__gt__ if kind.__lt__ is vars(object)["__lt__"] else kind.__lt__
    is_written = type(less) is FunctionType and not is_generated(less)
    # The `<` of Fraction and UUID is written in Python too, but agrees with the order of their forms.
    return is_written and less.__module__ not in ("fractions", "uuid")


@dataclasses.dataclass(eq=False, slots=True)
class _OwnOrder:
    """Wraps an object so that it is equal wherever its `<` ties, whatever its own `==` says.

    Then what follows it in a tuple breaks the tie.
    """

    value: Any

    def __lt__(self, other: Any) -> bool:
        return bool(self.value < _unwrapped(other))

    def __gt__(self, other: Any) -> bool:
        return bool(_unwrapped(other) < self.value)

    def __eq__(self, other: object) -> bool:
        ours, theirs = self.value, _unwrapped(other)
        return ours is theirs or not (ours < theirs or theirs < ours)


def _unwrapped(part: Any) -> Any:
    return part.value if type(part) is _OwnOrder else part
