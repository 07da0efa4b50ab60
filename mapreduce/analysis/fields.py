"""Which fields of a record a function can read."""

import ast
import re
from types import FunctionType

from mapreduce.analysis.assignments import names_set
from mapreduce.analysis.mentions import Mentions, mentions_of, nested
from mapreduce.analysis.syntax import (
    bound_by,
    definition_of,
    nodes_in,
    parents_in,
    positional_parameters,
    unbound,
    value_named,
)

# Code that uses one of these names may see the variables of its callers, or look up its own by name.
_FINDS_FRAMES = {"_getframe", "currentframe", "stack", "breakpoint", "set_trace"}
_FINDS_LOCALS = {"locals", "vars", "eval", "query"}
Parameter = tuple[FunctionType, int]  # a function, and a position among its parameters


def fields_read(callee: object, position: int) -> frozenset[str] | None:
    """Return the only fields that a function can read of the dict that it gets at this position, from 0.

    Return None if it can perhaps read any, as when it hands the dict on or emits it.
    """
    return _fields(callee, position, frozenset())


def _fields(callee: object, position: int, callers: frozenset[Parameter]) -> frozenset[str] | None:
    """Do the work of `fields_read`. `callers` are the parameters on the way here, which end a recursion."""
    found = unbound(callee)
    # It is not a Python function or method, so there is no source to read.
    if not found:
        return None
    function, given = found
    definition = definition_of(function)
    if not definition:
        return None
    position += len(given)
    if (function, position) in callers:  # This is a recursion, and the outer call collects the fields.
        return frozenset()
    parameters = positional_parameters(definition)
    # No named parameter takes the record, which may go into `*args`.
    if position >= len(parameters):
        return None
    record = parameters[position]
    nodes, parents = list(nodes_in(definition)), parents_in(definition)
    local_names = {*function.__code__.co_varnames, *function.__code__.co_cellvars, *map(bound_by, nodes)}
    # The uses of the name tell nothing if it is bound again, or if the record can be reached without it.
    if record in map(bound_by, nodes) or may_be_found_by_reflection(record, function):
        return None
    fields: set[str] = set()
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == record]
    # Each use must be `row["name"]`, `"name" in row`, `row.get("name")`, or an argument to a helper of which
    # the same holds.
    for use in uses:
        parent = parents.get(use)
        match parent:
            case ast.Subscript(slice=ast.Constant(value=str(name)), ctx=ast.Load()):
                fields.add(name)
            case ast.Compare(left=ast.Constant(value=str(name)), ops=[ast.In() | ast.NotIn()]):
                fields.add(name)
            case ast.Attribute(attr="get") if name_asked := _first_text(parents.get(parent), parent):
                fields.add(name_asked)
            case ast.Call(func=ast.Name(id=helper), args=arguments) if (
                use in arguments
                and helper not in local_names
                and not _may_be_replaced(helper, function, given)
                and not any(isinstance(argument, ast.Starred) for argument in arguments)
            ):
                inner = _fields(
                    value_named(helper, function), arguments.index(use), callers | {(function, position)}
                )
                if inner is None:
                    return None
                fields |= inner
            case _:
                return None
    return frozenset(fields)


def _may_be_replaced(name: str, function: FunctionType, given: tuple[object, ...]) -> bool:
    """Return whether a function or method of the same module, or of the same object, sets this name."""
    neighbours = list(function.__globals__.values())
    classes = [*(each for each in neighbours if type(each) is type), *(type(owner) for owner in given)]
    members = [member for kind in classes for base in kind.__mro__ for member in vars(base).values()]
    functions = [each for each in (function, *neighbours, *members) if type(each) is FunctionType]
    own = (each.__code__ for each in functions if each.__module__ == function.__module__)
    return name in names_set(code for top in own for code in nested(top))


def is_unused(callee: object, position: int) -> bool:
    """Return whether a function certainly never looks at the argument at this position, from 0."""
    found = unbound(callee)
    definition = found and definition_of(found[0])
    if not (found and definition):
        return False
    parameters = positional_parameters(definition)[len(found[1]) :]
    if position >= len(parameters) or may_be_found_by_reflection(parameters[position], found[0]):
        return False
    return not any(
        isinstance(node, ast.Name) and node.id == parameters[position] for node in nodes_in(definition)
    )


def _first_text(call: ast.AST | None, method: ast.AST) -> str | None:
    """Return the string that a method is called with, as in `row.get("name", 0)`.

    Return None if it is not called, or if its first argument is not a string constant.
    """
    match call:
        case ast.Call(func=callee, args=[ast.Constant(value=str(text)), *_]) if callee is method:
            return text
    return None


def may_be_found_by_reflection(variable: str, function: FunctionType) -> bool:
    """Return whether a function's variable can perhaps be read where its name does not stand."""
    mentions = mentions_of(nested(function.__code__))
    return _may_find_by_name(variable, mentions) or _has_prying_helper(function, set())


def _may_find_by_name(variable: str, mentions: Mentions) -> bool:
    """Return whether code may reach a local by reflection, as pandas and DuckDB do for a name in a query."""
    in_a_query = any(re.search(rf"\b{variable}\b", text) for text in mentions.strings - {variable})
    return in_a_query or mentions.finds_any or bool(mentions.words & _FINDS_LOCALS)


def _has_prying_helper(function: FunctionType, seen: set[FunctionType]) -> bool:
    """Return whether it, or a function of its module that it may call, can see its callers' variables."""
    seen.add(function)
    mentions = mentions_of(nested(function.__code__))
    if mentions.words & _FINDS_FRAMES:
        return True
    for name in mentions.variables | set(function.__code__.co_freevars):
        helper = value_named(name, function)
        if not isinstance(helper, FunctionType) or helper in seen:
            continue
        if helper.__globals__ is function.__globals__ and _has_prying_helper(helper, seen):
            return True
    return False
