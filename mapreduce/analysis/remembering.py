"""Whether the user's own code shows that one call of a function leaves something for the next.

It is for code that calls a library, such as a decoder, of which `effects` can never say "certainly not".
"""

import ast
import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType

from mapreduce.analysis.syntax import (
    MISSING,
    bound_by,
    definition_of,
    nodes_in,
    positional_parameters,
    value_named,
)

_CHANGING = {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popleft", "put"}
_CHANGING |= {"remove", "send", "setdefault", "update"}


def remembers(callee: object, is_users: Callable[[str], bool]) -> bool:
    """Return whether a function, a method or a class's `__call__` changes its object or an outer variable.

    The user's helpers that it names count too, and so does any of them whose source is missing. `is_users` is
    given a module's name.
    """
    owner = getattr(callee, "__self__", callee)
    kind = owner if isinstance(owner, type) else type(owner)
    first = getattr(callee, "__func__", callee) if inspect.isroutine(callee) else kind.__call__
    waiting, seen = [inspect.unwrap(first)], set[object]()
    while waiting:
        function = waiting.pop()
        if isinstance(function, FunctionType) and function not in seen and is_users(function.__module__):
            seen.add(function)
            if _changes_something(function, kind, waiting):
                return True
    return False


def _changes_something(function: FunctionType, kind: type, named: list[object]) -> bool:
    """Return whether one function changes what outlasts a call. Add the helpers that it names to `named`."""
    if not (definition := definition_of(function)):
        return True
    nodes, parameters = list(nodes_in(definition)), positional_parameters(definition)
    is_method = inspect.getattr_static(kind, function.__name__, None) is function
    own = {*parameters[is_method:], *filter(None, map(bound_by, nodes))}

    def lasts(node: ast.expr) -> bool:
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        if not isinstance(node, ast.Name) or node.id in own:
            return False
        return not isinstance(value_named(node.id, function), ModuleType)

    for node in nodes:
        match node:
            case ast.Global() | ast.Nonlocal():
                return True
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                if lasts(node):
                    return True
            case ast.Call(func=ast.Name(id="next"), args=[target, *_]) if lasts(target):
                return True
            case ast.Call(func=ast.Attribute(value=target, attr=name)) if name in _CHANGING and lasts(target):
                return True
            case ast.Attribute(attr=name):
                named.append(inspect.getattr_static(kind, name, MISSING))
            case ast.Name(id=name) if name not in own:
                named.append(value_named(name, function))
    return False
