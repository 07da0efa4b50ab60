"""The functions on records that the operations of datasets are made of.

The compiler knows each of them, and the evaluator has their common cases (`evaluation/primitives.pxi`).
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from operator import itemgetter
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from mapreduce.core import folding
from mapreduce.core.errors import BadPair, BadValue, short_repr
from mapreduce.core.native import encode_key

if TYPE_CHECKING:
    from mapreduce.core.leaves.datasets import JoinTable

Name = str | int  # of a field, or its position in a tuple
Row = dict[Any, Any]

RANDOM_KEYS = 1 << 62  # how many different ones `with_positions` may give
_TUPLE, _LIST, _DICT = range(3)  # One of these begins each container in a `comparable` key.


def field(record: Any, name: Name) -> Any:
    """Return a field of a dict, a named tuple or the like, as the built-in reducers find it."""
    try:
        return folding.field_of(record, name)
    except BadValue:
        raise LookupError(f"the record has no field {name!r}") from None


def is_true(answer: Any) -> Any:
    """Return a predicate's answer. A coroutine is refused, since it would count as true."""
    if type(answer) is CoroutineType:
        answer.close()
        raise BadPair("the filter gave a 'coroutine', and not true or false")
    return answer


class Getter:
    """A function that takes some fields of a record."""

    def __init__(self, *names: Name) -> None:
        self.names = names

    def __call__(self, record: Any) -> Any:
        raise NotImplementedError


class Field(Getter):
    """Gives the value of one field."""

    def __call__(self, record: Any) -> Any:
        (name,) = self.names
        return record[name] if type(record) is dict and name in record else field(record, name)


class Fields(Getter):
    """Gives a tuple of the fields' values."""

    def __call__(self, record: Any) -> tuple[Any, ...]:
        if type(record) is dict:
            try:
                return tuple([record[name] for name in self.names])
            except KeyError:
                pass
        return tuple([field(record, name) for name in self.names])


class Selection(Fields):
    """Gives a dict of the fields."""

    def __call__(self, record: Any) -> Any:
        return named(self.names, super().__call__(record))


class Trimming(Getter):
    """Gives a dict with no other fields than these, and any other record as it is."""

    def __call__(self, record: Any) -> Any:
        return trimmed(record, self.names)


def trimmed(record: Any, names: tuple[Name, ...]) -> Any:
    return {name: record[name] for name in names if name in record} if type(record) is dict else record


def named(names: tuple[Name, ...], values: tuple[Any, ...]) -> Row:
    """Return the dict of these values. The names must all differ."""
    return dict(zip(names, values, strict=True))


def as_dict(record: Any) -> Row:
    """Return a record that has named fields as a dict, or raise TypeError."""
    if type(record) is dict:
        return record
    if isinstance(record, Mapping):
        return dict(record)
    if isinstance(record, tuple) and hasattr(record, "_fields"):
        return named(record._fields, record)
    if dataclasses.is_dataclass(record) and not isinstance(record, type):
        return {each.name: getattr(record, each.name) for each in dataclasses.fields(record)}
    raise TypeError(f"expected a dict, a named tuple or a dataclass, but got {short_repr(record)}")


def records_in(result: Any) -> Iterable[Any]:
    """Return the records that a function has returned or yielded, which are none if it returned None."""
    if result is None:
        return ()
    # Going through a dict would give its names, and through a DataFrame those of its columns.
    if isinstance(result, Mapping) or hasattr(result, "columns") or not hasattr(result, "__iter__"):
        raise TypeError(f"expected records, as a list or yielded, but got {short_repr(result)}")
    return result  # type: ignore[no-any-return]


def as_pairs(result: Any) -> Iterator[tuple[None, Any]]:
    """Return a pair with no key for each of the `records_in` a function's result."""
    return zip(repeat(None), records_in(result))


def sort_key(key: Any) -> Any:
    """Return a key whose form sorts as this one does, or raise BadValue if there is none."""
    try:
        return folding.as_key(key, for_order=True)
    except BadValue:
        raise BadValue(
            f"Cannot sort by {short_repr(key)}. Give a key of numbers, strings or dates, or a tuple of those."
        ) from None


def comparable(value: Any) -> Any:
    """Return a key that is the same for equal values, even if they are or hold lists and dicts."""
    if isinstance(value, tuple | list):
        return (_TUPLE if isinstance(value, tuple) else _LIST, *map(comparable, value))
    if isinstance(value, Mapping):
        items = ((encode_key(comparable(name)), name, item) for name, item in value.items())
        in_order = sorted(items, key=itemgetter(0))
        return (_DICT, *(comparable(part) for _, name, item in in_order for part in (name, item)))
    if isinstance(value, set):
        return frozenset(value)
    options = getattr(type(value), "__dataclass_params__", None)
    if options and options.eq and not options.frozen:  # A frozen one is a key as it is.
        compared = (getattr(value, each.name) for each in dataclasses.fields(value) if each.compare)
        return (type(value).__module__, type(value).__qualname__, *map(comparable, compared))
    return value


def records_matching(table: "JoinTable", key: Any) -> Iterator[Any]:
    return table.matches(encode_key(key))


def has_match(table: "JoinTable", key: Any) -> bool:
    return any(True for _ in records_matching(table, key))


def extended(record: Row, other: Row, names: tuple[Any, ...], new_names: tuple[Any, ...]) -> Row:
    """Return a record with these fields of another, under the new names. One that the other lacks is None."""
    row = record | dict(zip(new_names, map(other.get, names), strict=True))
    if len(row) < len(record) + len(new_names):
        given, name = next(
            (given, name)
            for given, name in zip(names, new_names, strict=True)
            if name in record or new_names.count(name) > 1
        )
        if name != given or name not in record:
            raise ValueError(f"with the suffix, two fields would be named {name!r}. Choose another suffix.")
        raise ValueError(f"both sides have a field {name!r}. Give suffix=, or rename it on one side.")
    return row
