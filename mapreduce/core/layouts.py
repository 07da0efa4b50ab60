"""Takes simple objects apart into tuples that the core can encode, and builds them again.

For one object at a time, that is several times quicker than pickle.
"""

import copyreg
import datetime
import sys
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from operator import attrgetter
from typing import Any, NamedTuple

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
# With any of these methods, a class has a say in how its objects are pickled.
_HOOKS = {"__new__", "__getattribute__", "__getattr__", "__getstate__", "__setstate__"}
_HOOKS |= {"__reduce__", "__reduce_ex__", "__getnewargs__", "__getnewargs_ex__"}


class Layout(NamedTuple):
    """Says how to take the objects of one type apart, and how to build them again."""

    recipe: bytes  # a byte that says how to rebuild the object, and a pickle of what that needs
    split: Callable[[Any], State | None]  # It returns an object's parts, or None if the object does not fit.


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
        return Layout(bytes([_ARRAY]), _split_array)
    if numpy and kind.__module__ == "numpy" and isinstance(sample, numpy.number | numpy.bool_):
        return Layout(bytes([_SCALAR]), lambda number: (number.dtype.str, number.tobytes()))
    with suppress(Unpicklable):  # A recipe holds the class, so one that cannot be pickled has no layout.
        if kind.__bases__ == (tuple,) and "_fields" in vars(kind) and "__reduce__" not in vars(kind):
            return Layout(bytes([_NAMED_TUPLE]) + pickling.dumps(kind), tuple)
        return _instance_layout(kind, sample)
    return None


def _split_array(array: Any) -> State | None:
    """Return the parts of a NumPy array, or None unless it is one plain run of numbers."""
    is_simple = array.dtype.kind in "biufc" and array.dtype.metadata is None and array.flags.c_contiguous
    return (array.dtype.str, array.shape, array.tobytes()) if is_simple else None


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


def builder_of(recipe: bytes) -> Callable[[State], Any]:
    """Return the function that builds an object of this recipe from its parts."""
    how, new = recipe[0], object.__new__
    if how < len(_REDUCED):
        return lambda state: _REDUCED[how](*state)
    if how in (_ARRAY, _SCALAR):
        from numpy import frombuffer, ndarray

        if how == _SCALAR:
            return lambda state: frombuffer(state[1], state[0])[0]
        return lambda state: ndarray(state[1], state[0], bytearray(state[2]))
    if how == _NAMED_TUPLE:
        kind = pickling.loads(recipe[1:])
        return lambda state: tuple.__new__(kind, state)
    kind, names = pickling.loads(recipe[1:])
    names = tuple(sys.intern(name) if type(name) is str else name for name in names)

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
