"""Adds a call to a program, with its keywords put in their places where an operation can then take it.

An operation has no keywords. Each call that is rewritten here means the same to CPython as it did before.
"""

import datetime
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from mapreduce.analysis import pure
from mapreduce.compiler import library
from mapreduce.compiler.builder import Builder
from mapreduce.compiler.program import Register
from mapreduce.core import shapes

_REQUIRED = inspect.Parameter.empty
_DAY = dict.fromkeys(["year", "month", "day"], _REQUIRED)
_CLOCK = _DAY | {"hour": 0, "minute": 0, "second": 0, "microsecond": 0, "tzinfo": None}
_UNITS = ["days", "seconds", "microseconds", "milliseconds", "minutes", "hours", "weeks"]
# The parameters of some operations, in order and with their defaults. CPython has no signatures for most.
_PARAMETERS: dict[str, dict[str, Any]] = {
    "date": _DAY,
    "datetime": _CLOCK,
    "timedelta": dict.fromkeys(_UNITS, 0),
    "datetime.fromtimestamp": {"timestamp": _REQUIRED, "tz": None},
    ".astimezone": {"self": _REQUIRED, "tz": None},
    ".quantize": {"self": _REQUIRED, "exp": _REQUIRED, "rounding": None},
}

Keywords = tuple[str, ...]


def call_function(builder: Builder, function: Any, operands: list[Register], keywords: Keywords) -> Register:
    """Add a call of a pure function or of a class of records. `keywords` names the last operands."""
    if signature := _signature_of(function):
        description, parameters, by_position = signature
        placed = _by_name(builder, parameters, operands, keywords)
        if placed and len(operands) - len(keywords) <= by_position:
            fields = [_shape(builder, description), *(placed[name] for name in description.names)]
            return builder.operate("instance_of", lambda _, *given: description.build(given), fields)
    definition = library.definition_for(function, len(operands))
    return _operate(builder, library.operation_for(function), definition, operands, keywords)


def call_spreading(builder: Builder, function: Any, operands: list[Register], keywords: Keywords) -> Register:
    """Do as `call_function` does, where the first operand is a list of all the positional arguments."""
    if not keywords and (signature := _signature_of(function)):
        description, parameters, by_position = signature
        if tuple(parameters)[:by_position] == description.names:
            shape = _shape(builder, description)
            return builder.operate("instance_of_items", lambda _, items: function(*items), [shape, *operands])
    return builder.operate("", library.spreading(function), operands, keywords)


def call_method(builder: Builder, name: str, operands: list[Register], keywords: Keywords) -> Register:
    """Add a call of a method of the first operand."""
    if name == "replace" and keywords and len(operands) == len(keywords) + 1 and _CLOCK.keys() >= {*keywords}:
        changes = []
        for keyword, operand in zip(keywords, operands[1:], strict=True):
            changes += [builder.literal(list(_CLOCK).index(keyword)), operand]
        return builder.operate("replace_fields", _replace_fields, [operands[0], *changes])
    return _operate(builder, f".{name}", name, operands, keywords)


def _replace_fields(moment: Any, *changes: Any) -> object:
    """Call `replace`, given the position of each field and its new value in turn."""
    if type(moment) not in (datetime.date, datetime.datetime, datetime.time):
        raise TypeError("another object's `replace` may be the user's code")
    names = [list(_CLOCK)[position] for position in changes[::2]]
    return moment.replace(**dict(zip(names, changes[1::2], strict=True)))


def _operate(
    builder: Builder,
    name: str,
    definition: Callable[..., object] | str,
    operands: list[Register],
    keywords: Keywords,
) -> Register:
    if keywords and (placed := _by_name(builder, _PARAMETERS.get(name, {}), operands, keywords)):
        return builder.operate(name, definition, list(placed.values()))
    return builder.operate(name, definition, operands, keywords)


def _by_name(
    builder: Builder, parameters: dict[str, Any], operands: Sequence[Register], keywords: Keywords
) -> dict[str, Register] | None:
    """Return each parameter's register, in order, or None if the call is wrong or a default can change."""
    names = [*list(parameters)[: len(operands) - len(keywords)], *keywords]
    if len({*names} & parameters.keys()) != len(operands):
        return None
    given = dict(zip(names, operands, strict=True))
    if not all(name in given or pure.is_constant(default) for name, default in parameters.items()):
        return None
    return {name: given[name] if name in given else builder.constant(parameters[name]) for name in parameters}


def _signature_of(kind: Any) -> tuple[shapes.Description, dict[str, Any], int] | None:
    """Describe a class of records whose parameters are its fields, or return None for any other callable.

    Also return its parameters with their defaults, and how many of those may be given by position.
    """
    description = shapes.describe_class(kind) if pure.is_record(kind) else None
    if not description:
        return None
    parameters = inspect.signature(kind).parameters
    if parameters.keys() != {*description.names}:
        return None
    by_position = sum(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters.values())
    return description, {name: each.default for name, each in parameters.items()}, by_position


def _shape(builder: Builder, description: shapes.Description) -> Register:
    from mapreduce.core.leaves.evaluator import Shape

    return builder.constant(Shape(*description))
