"""The library functions that a program may call, and what CPython does for the evaluator's own operations."""

import ast
import collections
import functools
import json
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from types import BuiltinFunctionType
from typing import Any

from mapreduce.analysis import pure

MOST_LISTED = 100_000  # An iterator may be endless, and Python would not hold all of it.
REMEMBERED_RESULTS = 4096

BINARY: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.MatMult: operator.matmul,
}
UNARY: dict[type[ast.unaryop], Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: operator.not_,
}
COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}

# The functions for which the evaluator has an operation of the same name.
_OPERATIONS = (
    *(abs, bool, dict, float, int, isinstance, len, list, round, set, str, sum, tuple),
    *(math.ceil, math.floor, math.isfinite, math.isnan, math.sqrt, json.loads),
    *(collections.Counter, collections.defaultdict),
    *(date, datetime, timedelta, Decimal, divmod, format, min, max),
    *(math.cos, math.exp, math.log, math.log2, math.log10, math.radians, math.sin),
)
# The same for methods of classes, whose operations have their qualified names.
_CLASS_METHODS = (date.fromisoformat, datetime.fromisoformat, datetime.fromtimestamp, datetime.strptime)
# The methods that change their object and that the evaluator has. It never asks CPython about one.
MUTATORS = frozenset({"add", "append", "extend", "pop", "setdefault", "update"})
# For each function that only goes through one argument, to its end: the position of that argument.
_CONSUMERS = {
    **dict.fromkeys(["builtins.dict", "builtins.frozenset", "builtins.list", "builtins.set"], 0),
    **dict.fromkeys(["builtins.sum", "builtins.tuple", "collections.Counter", "math.fsum", "math.prod"], 0),
    **dict.fromkeys(["statistics.fmean", "statistics.mean", "statistics.median", "statistics.mode"], 0),
    **dict.fromkeys(["statistics.pstdev", "statistics.stdev", "statistics.quantiles"], 0),
    **dict.fromkeys(["statistics.pvariance", "statistics.variance"], 0),
}
_ITERATOR_MAKERS = frozenset({"enumerate", "filter", "finditer", "iter", "map", "range", "reversed", "zip"})
# These take far longer than a look-up, and give what cannot change.
_SLOW_PARSERS = frozenset({"strptime", "urlparse", "urlsplit"})


def operation_for(function: object) -> str:
    """Return the name of the evaluator's operation for a library function, or "" if it has none."""
    if isinstance(function, BuiltinFunctionType) and function in _CLASS_METHODS:
        return function.__qualname__
    module, name = getattr(function, "__module__", ""), getattr(function, "__name__", "")
    # Two modules are slow to import, so their functions go by their names.
    if module == "statistics":
        return f"statistics.{name}"
    if (module, name) == ("html", "unescape") or any(function is each for each in _OPERATIONS):
        return name
    return ""


def definition_for(function: Callable[..., object], arguments: int) -> Callable[..., object]:
    """Return what to call for a pure function: itself, or for a slow one of strings, a memo of it."""
    if getattr(function, "__name__", "") in _SLOW_PARSERS or (function is str.maketrans and arguments > 1):
        return functools.lru_cache(REMEMBERED_RESULTS, typed=True)(function)
    return function


def consumed_position(function: object) -> int | None:
    """Return which argument of a function may be given as a list in place of an iterator, if any."""
    return _CONSUMERS.get(f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', '')}")


def makes_iterator(function: object) -> bool:
    """Return whether it is a pure function whose result is only of use in a loop."""
    owner = (
        getattr(function, "__self__", None)
        if getattr(function, "__name__", "") == "from_iterable"
        else function
    )
    is_listed = getattr(owner, "__module__", "") in ("itertools", "_csv")
    return (is_listed or getattr(owner, "__name__", "") in _ITERATOR_MAKERS) and pure.is_pure_function(owner)


def listed(iterable: Iterable[object]) -> list[object]:
    """Return the items of an iterable, or raise if it has too many."""
    items = list(islice(iterable, MOST_LISTED + 1))
    if len(items) > MOST_LISTED:
        raise OverflowError("the iterable is too long to be listed")
    return items


def listing(function: Callable[..., Any]) -> Callable[..., list[object]]:
    """Return a function that gives a list where this one gives an iterator."""
    return lambda *arguments, **keywords: listed(function(*arguments, **keywords))


def spreading(function: Callable[..., object]) -> Callable[..., object]:
    """Return a function that takes this one's positional arguments as a list."""
    return lambda arguments, **keywords: function(*arguments, **keywords)


def sliced(sequence: Any, *bounds: Any) -> Any:
    return sequence[slice(*bounds)]


@functools.lru_cache(REMEMBERED_RESULTS)
def part_of_path(text: str, name: str) -> object:
    """Return an attribute of a path. No program holds a `Path`, since its methods have effects."""
    return getattr(Path(text), name)


def named_tuple_with(record: Any, *changes: Any) -> object:
    """Call a named tuple's `_replace`, given each field's name and its new value in turn."""
    return _named_tuple(record)._replace(**dict(zip(changes[::2], changes[1::2], strict=True)))


def named_tuple_as_dict(record: Any) -> object:
    return _named_tuple(record)._asdict()


def _named_tuple(record: Any) -> Any:
    if not isinstance(record, tuple):
        raise TypeError("another object's method may be the user's code")
    return record


def ranking(keys: Sequence[Any], reverse: Any) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)


def position_of_min(keys: Sequence[Any]) -> int:
    return min(range(len(keys)), key=keys.__getitem__)


def position_of_max(keys: Sequence[Any]) -> int:
    return max(range(len(keys)), key=keys.__getitem__)
