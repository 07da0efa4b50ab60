"""The order of keys in a part, and of a key's values."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from mapreduce.shuffle.keys import Form, all_plain, canonical, comparable

By = Callable[[Any], Any]


def stable_sort(
    items: list[Any], by: By | None = None, form: Callable[[Any], Form] = comparable
) -> list[Any]:
    """In the canonical order, with Python's own comparison where that is the same."""
    marks = items if by is None else [by(item) for item in items]
    if all_plain(marks):
        with suppress(TypeError):  # mixed types
            return sorted(items) if by is None else _sorted_by(items, marks)
    return _sorted_by(items, [form(mark) for mark in marks])


def _sorted_by(items: list[Any], marks: list[Any]) -> list[Any]:
    return list(map(items.__getitem__, sorted(range(len(items)), key=marks.__getitem__)))


class Ordering:
    """By each of some functions of the key in turn, and last by the key, so that the order is total."""

    def __init__(self, functions: Sequence[By] = ()) -> None:
        self._functions = functions

    def sort(self, keys: Iterable[Any]) -> list[Any]:
        ordered = stable_sort(list(keys), form=canonical)
        for function in reversed(self._functions):
            ordered = stable_sort(ordered, function)
        return ordered

    def rank(self, key: Any) -> tuple[Form, ...]:
        """Compares as `sort` orders. Slow, so only for searches."""
        return *[comparable(function(key)) for function in self._functions], canonical(key)
