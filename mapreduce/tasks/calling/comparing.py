"""Compares what a function gives for a record with what its compiled form has."""

from types import GeneratorType
from typing import Any

from mapreduce.analysis.pure import is_inert


def pairs_of(result: Any, key: Any, *, is_reducer: bool) -> list[tuple[Any, ...]]:
    """Return the pairs that a function's result stands for."""
    if result is None:
        return []
    if is_reducer and not isinstance(result, GeneratorType):
        return [(key, result)]
    return list(map(tuple, result))


def are_the_same(one: Any, other: Any) -> bool:
    """Return whether two values have the same types, order and digits. Unlike `==`, it tells 0 from -0.0."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, dict):
        return are_the_same(list(one.items()), list(other.items()))
    if type(one) in (list, tuple, set, frozenset):
        return len(one) == len(other) and all(map(are_the_same, one, other))
    if type(one) in (int, str, bytes):
        return bool(one == other)
    # The evaluator only passes any other class's objects on, and one that was unpickled twice is two.
    return not is_inert(type(one)) or repr(one) == repr(other)
