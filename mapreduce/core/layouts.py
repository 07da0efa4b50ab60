"""Takes simple objects apart into tuples that the core can encode, and builds them again.

For one object at a time, that is several times quicker than pickle.
"""

import copyreg
import datetime
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import Any, Generic, NamedTuple

from mapreduce.core import pickling, sentinels
from mapreduce.core.errors import Unpicklable
from mapreduce.core.missing import may_be_missing

State = tuple[Any, ...]

_TIMES = (datetime.date, datetime.datetime, datetime.time, datetime.timedelta)
_REDUCED: tuple[Any, ...] = (*_TIMES, Decimal, set, frozenset)  # Each is rebuilt by a call of its type.
TIMES = frozenset(_TIMES)  # Their objects need no copy on their way to a fused step.
FROZEN: set[type] = {*_TIMES, Decimal, complex}  # Their objects need no copy on their way to a writer.
# A recipe's first byte is an index into _REDUCED, or one of these.
_ARRAY, _SCALAR, _NAMED_TUPLE, _ATTRIBUTES, _SLOTS = range(len(_REDUCED), len(_REDUCED) + 5)
_AT_OFFSET, _IN_REGION = _SLOTS + 1, _SLOTS + 2  # a datetime with a `timezone`, and one with a `ZoneInfo`
ARRAY_RECIPE = bytes([_ARRAY])
_OFFSET = struct.Struct("<i?")  # the seconds of a `timezone`, and whether its name follows
_MEMO_ZONES = 1024  # This is more than the world has.
# With any of these methods, a class has a say in how its objects are pickled.
_HOOKS = {"__new__", "__getattribute__", "__getattr__", "__getstate__", "__setstate__"}
_HOOKS |= {"__reduce__", "__reduce_ex__", "__getnewargs__", "__getnewargs_ex__"}


class Layout(NamedTuple):
    """Says how to take the objects of one type apart, and how to build them again."""

    recipe: bytes  # a byte that says how to rebuild the object, and a pickle of what that needs
    # It returns an object's parts, or None if the object does not fit. The core takes arrays apart itself.
    split: Callable[[Any], State | None] | None


def layout_of(sample: Any) -> Layout | None:
    """Return the layout for the objects of the sample's type, or None if pickle may treat them specially."""
    kind, numpy = type(sample), sys.modules.get("numpy")
    if kind in sentinels.REDUCERS or kind in vars(copyreg)["dispatch_table"]:  # It has its own way to pickle.
        return None
    if may_be_missing(kind):  # A built-in reducer looks for missing values only among pickles.
        return None
    if kind in _REDUCED:
        return Layout(bytes([_REDUCED.index(kind)]), lambda obj: obj.__reduce_ex__(5)[1])
    if numpy and kind is numpy.ndarray:
        return Layout(ARRAY_RECIPE, None)
    if numpy and kind.__module__ == "numpy" and isinstance(sample, numpy.number | numpy.bool_):
        return Layout(bytes([_SCALAR]), lambda number: (number.dtype.str, number.tobytes()))
    with suppress(Unpicklable):  # A recipe holds the class, so one that cannot be pickled has no layout.
        if derives_only_from_tuple(kind) and "_fields" in vars(kind) and "__reduce__" not in vars(kind):
            return Layout(bytes([_NAMED_TUPLE]) + pickling.dumps(kind), tuple)
        return _instance_layout(kind, sample)
    return None


def name_of_dtype(dtype: Any) -> bytes | None:
    """Return the text that stands for a NumPy type in an array's state, or None unless it is of numbers."""
    is_plain = dtype.kind in "biufc" and dtype.metadata is None and dtype.names is None
    return dtype.str.encode() if is_plain else None


def _instance_layout(kind: Any, sample: Any) -> Layout | None:
    """Return the layout of a class whose objects are only their attributes or slots, or else None."""
    bases = kind.__mro__[:-1]
    hooks = [vars(base)[name] for base in bases for name in _HOOKS if name in vars(base)]
    # The hooks that `dataclasses` adds only save and restore the fields, as a layout does.
    if any(getattr(hook, "__module__", "") != "dataclasses" for hook in hooks):
        return None
    slots: tuple[str, ...] = tuple(vars(copyreg)["_slotnames"](kind))
    if len(slots) > 1 and not hasattr(sample, "__dict__"):  # `attrgetter` gives no tuple for a single name.
        get = attrgetter(*slots)

        def split_slots(obj: Any) -> State | None:
            with suppress(AttributeError):
                return get(obj)
            return None

        return Layout(bytes([_SLOTS]) + pickling.dumps((kind, slots)), split_slots)
    names = tuple(getattr(sample, "__dict__", ()))
    if slots or not names or kind.__new__ is not object.__new__:
        return None

    def split(obj: Any) -> State | None:
        attributes = obj.__dict__
        return tuple(attributes.values()) if tuple(attributes) == names else None

    return Layout(bytes([_ATTRIBUTES]) + pickling.dumps((kind, names)), split)


@lru_cache(_MEMO_ZONES, typed=True)
def offset_recipe(offset: datetime.timedelta, name: str | None = None) -> bytes | None:
    """Return the recipe for datetimes in the `timezone` of these arguments, or None if it needs pickle."""
    if type(offset) is not datetime.timedelta or offset.microseconds:
        return None
    if name is not None and type(name) is not str:
        return None
    fixed = _OFFSET.pack(int(offset.total_seconds()), name is not None)
    return bytes([_AT_OFFSET]) + fixed + (name or "").encode(errors="surrogatepass")


@lru_cache(_MEMO_ZONES)
def region_recipe(zone: Any) -> bytes | None:
    """Return the recipe for datetimes in a `ZoneInfo`, or None unless it was made as `ZoneInfo(key)`."""
    try:
        key, is_from_cache = zone.__reduce__()[1]
    except Exception:  # It was read from a file, and pickle will say so.
        return None
    if not is_from_cache or type(key) is not str:
        return None
    return bytes([_IN_REGION]) + key.encode(errors="surrogatepass")


def _zone_of(recipe: bytes) -> datetime.tzinfo:
    """Return the zone that `offset_recipe` or `region_recipe` has described."""
    if recipe[0] == _IN_REGION:
        from zoneinfo import ZoneInfo

        return ZoneInfo(recipe[1:].decode(errors="surrogatepass"))
    seconds, has_name = _OFFSET.unpack_from(recipe, 1)
    offset = datetime.timedelta(seconds=seconds)
    if has_name:
        return datetime.timezone(offset, recipe[1 + _OFFSET.size :].decode(errors="surrogatepass"))
    return datetime.timezone(offset)


def derives_only_from_tuple(kind: type) -> bool:
    """Return whether a class has the bases of a named tuple. A subclass's objects may have attributes."""
    return kind.__bases__ in ((tuple,), (tuple, Generic))


def class_and_fields(recipe: bytes) -> tuple[Any, tuple[str, ...]]:
    """Return the class and the names of the parts, for the recipe of a named tuple, attributes or slots."""
    described = pickling.loads(recipe[1:])
    kind, names = (described, described._fields) if recipe[0] == _NAMED_TUPLE else described
    return kind, tuple(sys.intern(name) if type(name) is str else name for name in names)


def builder_of(recipe: bytes) -> Callable[[State], Any]:
    """Return the function that builds an object of this recipe from its parts."""
    how, new = recipe[0], object.__new__
    if how < len(_REDUCED):
        return lambda state: _REDUCED[how](*state)
    if how in (_AT_OFFSET, _IN_REGION):
        zone = _zone_of(recipe)
        from_state: Any = datetime.datetime  # Its declared arguments leave out those that pickle uses.
        return lambda state: from_state(state[0], zone)
    if how in (_ARRAY, _SCALAR):
        from numpy import frombuffer, ndarray

        if how == _SCALAR:
            return lambda state: frombuffer(state[1], state[0])[0]
        return lambda state: ndarray(state[1], state[0], bytearray(state[2]))
    kind, names = class_and_fields(recipe)
    if how == _NAMED_TUPLE:
        return lambda state: tuple.__new__(kind, state)

    def with_attributes(state: State) -> Any:
        obj = new(kind)
        obj.__dict__.update(zip(names, state))  # noqa: B905
        return obj

    def with_slots(state: State) -> Any:
        obj = new(kind)
        for name, value in zip(names, state):  # noqa: B905
            object.__setattr__(obj, name, value)
        return obj

    return with_slots if how == _SLOTS else with_attributes
