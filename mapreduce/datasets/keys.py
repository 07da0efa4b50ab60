"""The keys that operations take: a field's name, a tuple of names, or a function of the record."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from mapreduce.core.primitives import Field, Fields, Name
from mapreduce.tasks.wrappers.base import Function, same

_T = TypeVar("_T")
Key: TypeAlias = Name | tuple[Name, ...] | list[str] | Callable[[_T], Any]


def function_for(key: Key[Any] | None) -> Function:
    """Return the function that gives a record's key. With no key, that is the record itself."""
    if key is None:
        return same
    if callable(key):
        return key
    return Fields(*checked_names(key)) if isinstance(key, tuple | list) else Field(*checked_names([key]))


def checked_names(names: tuple[Any, ...] | list[Any]) -> tuple[Name, ...]:
    """Return the names of some fields, or raise if they are not that."""
    for name in names:
        if type(name) not in (str, int):
            raise TypeError(f"expected a field's name, a tuple of names or a function, not {name!r:.100}")
    if not 0 < len(set(names)) == len(names):
        raise ValueError(f"expected the names of one or more different fields, not {names!r}")
    return tuple(names)


def checked_function(function: Any, operation: str) -> Function:
    if not callable(function):
        raise TypeError(f"{operation}() takes a function, not {function!r:.100}")
    return function  # type: ignore[no-any-return]
