"""What the names in a function stand for: variables, or objects that are known while it is translated."""

import ast
import builtins
from collections import ChainMap
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from inspect import ismethod
from types import FunctionType
from typing import NamedTuple

from mapreduce.analysis.syntax import MISSING, Definition, bound_by, static_attribute
from mapreduce.compiler.builder import Label
from mapreduce.compiler.program import Register

# A value in registers. A tuple that is only going to be taken apart is never made, and stays a tuple here.
Operand = Register | tuple["Operand", ...]
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Known(NamedTuple):
    """An object that the code names, and the way to look it up again."""

    value: object
    key: Hashable = None  # tells its name from all others
    look_up: Callable[[], object] | None = None  # None if nothing can put another object in its place


class Closure(NamedTuple):
    """A lambda or an inner function, with the scope in which it is defined."""

    definition: Definition
    scope: "Scope"
    is_defined: Register | None = None  # a variable that is set once its statement has run


class Held(ast.expr):
    """An expression whose value is in registers already."""

    def __init__(self, operand: Operand) -> None:
        super().__init__()
        self.operand = operand


Meaning = Register | Known | Closure


@dataclass
class Scope:
    """A function or comprehension that is being translated."""

    function: FunctionType  # whose globals and closure it has
    variables: ChainMap[str, Meaning]
    # The names that `:=` sets. Their registers may change in the middle of an expression.
    unsteady: frozenset[str] = frozenset()
    owner: object = MISSING  # the object of a method, for `super()`
    on_return: Callable[[ast.expr | None], None] | None = None
    on_yield: Callable[[Operand], None] | None = None
    loops: list[tuple[Label, Label]] = field(default_factory=list)  # where `continue` and `break` go
    callers: tuple[Definition, ...] = ()  # the functions that are being written out, itself among them


def names_set_in(nodes: Sequence[ast.AST]) -> list[str]:
    """Return a function's own variables, each as often as a statement or expression sets it."""
    outer = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    return [name for name in map(bound_by, nodes) if name and name not in outer]


def outer_name(name: str, function: FunctionType) -> Known:
    """Return what a name stands for that a function gets from its closure, its module or the built-ins."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    look_up: Callable[[], object]
    if name in cells:
        key, look_up = (id(cells[name]), name), partial(_content_of, cells[name])
    else:
        key = id(function.__globals__), name
        look_up = partial(function.__globals__.get, name, getattr(builtins, name, MISSING))
    return Known(look_up(), key, look_up)


def attribute_of(owner: object, name: str) -> Known:
    """Return an attribute. Its value is MISSING if only running some code could tell."""
    value = static_attribute(owner, name)
    if value is MISSING:
        return Known(MISSING)
    look_up: Callable[[], object] = partial(_plain_attribute, owner, name)
    if ismethod(value):  # Each look-up makes a new method.
        look_up = partial(_function_of, look_up, value.__self__)
    return Known(value, (id(owner), name), look_up)


def _plain_attribute(owner: object, name: str) -> object:
    """Return an attribute, or MISSING if it has become a property."""
    return (
        MISSING if isinstance(getattr(type(owner), name, None), property) else getattr(owner, name, MISSING)
    )


def _content_of(cell: object) -> object:
    try:
        return cell.cell_contents  # type: ignore[attr-defined]
    except ValueError:  # It has not been assigned yet.
        return MISSING


def _function_of(look_up: Callable[[], object], owner: object) -> object:
    """Return the function of the method that is looked up, as long as that is this object's."""
    method = look_up()
    return method.__func__ if ismethod(method) and method.__self__ is owner else MISSING
