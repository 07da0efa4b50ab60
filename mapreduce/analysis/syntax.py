"""Finds a function's syntax tree, and trusts it only if the source compiles to the function's own code."""

import ast
import builtins
import copy
import functools
import inspect
import linecache
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType

from mapreduce.analysis.mentions import compiled

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
MISSING = object()  # stands for a value that cannot be found
_SENT: dict[CodeType, Definition] = {}  # in a task process: the trees that came with the job


def definition_of(function: FunctionType) -> Definition | None:
    """Return a function's syntax tree, or None if its source is missing or was edited after its import."""
    code = function.__code__
    return _SENT.get(code) or definition_in(code, linecache.getlines(code.co_filename, function.__globals__))


def remember_definition(code: CodeType, definition: Definition) -> None:
    """Take the syntax tree that another process has found for some code."""
    _SENT[code] = definition


def definition_in(code: CodeType, lines: list[str]) -> Definition | None:
    """Return the syntax tree of a function's code, if these lines of its file compile to that."""
    source = "".join(lines)
    if code not in compiled(source, code.co_filename):
        return None
    alike = [
        node for node in _definitions(source).get(code.co_firstlineno, ()) if _name(node) == code.co_name
    ]
    if len(alike) > 1:  # Of several lambdas on a line, it is the innermost that holds all of its code.
        alike = sorted((node for node in alike if _holds(node, code)), key=lambda node: node.col_offset)
    return alike[-1] if alike else None


@functools.lru_cache(maxsize=64)
def _definitions(source: str) -> dict[int, list[Definition]]:
    """Return a module's functions by `co_firstlineno`, which is the line of the first decorator, if any."""
    found: dict[int, list[Definition]] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, Definition):
            decorators = getattr(node, "decorator_list", ())
            first = decorators[0] if decorators else node
            found.setdefault(first.lineno, []).append(node)
    return found


def _name(node: Definition) -> str:
    return "<lambda>" if isinstance(node, ast.Lambda) else node.name


def _holds(node: Definition, code: CodeType) -> bool:
    """Return whether a lambda's body spans all the instructions of this code."""
    (body,) = body_of(node)
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    # Instructions that stand for no text, such as the first, have no width.
    spans = [
        ((line, column), (last_line, last_column))
        for line, last_line, column, last_column in code.co_positions()
        if column is not None and (line, column) != (last_line, last_column)
    ]
    inside = [start <= first and last <= end for first, last in spans]
    # Some Pythons give a lambda's return the whole lambda's place.
    whole = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return any(inside) and all(
        is_inside or span == whole for is_inside, span in zip(inside, spans, strict=True)
    )


def bare(node: Definition) -> Definition:
    """Return a function without its decorators and defaults. Those have run, and may hold credentials."""
    node = copy.copy(node)
    node.args = copy.copy(node.args)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    if not isinstance(node, ast.Lambda):
        node.decorator_list = []
    return node


def rewritten(definition: Definition, transformer: ast.NodeTransformer) -> Definition:
    """Return a copy of a function that a transformer has changed."""
    definition = copy.deepcopy(definition)
    transformer.visit(definition)
    return ast.fix_missing_locations(definition)


def body_of(node: Definition) -> list[ast.stmt] | list[ast.expr]:
    """Return a function's statements, or a lambda's one expression."""
    return [node.body] if isinstance(node, ast.Lambda) else node.body


def nodes_in(node: Definition) -> Iterator[ast.AST]:
    """Yield all that runs when a function is called. Its decorators and defaults have run already."""
    for part in body_of(node):
        yield from ast.walk(part)


@functools.lru_cache(maxsize=256)
def own_nodes(definition: Definition) -> tuple[ast.AST, ...]:
    """Return the nodes of a function, less the bodies of inner ones and the targets of comprehensions."""
    return tuple(_own_nodes(definition))


def _own_nodes(definition: Definition) -> Iterator[ast.AST]:
    waiting: list[ast.AST] = list(body_of(definition))
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, ast.comprehension):
            waiting += [node.iter, *node.ifs]
        elif isinstance(node, Definition | ast.ClassDef):  # Its defaults and decorators run here.
            inner = node.body if isinstance(node.body, list) else [node.body]
            children = (child for child in ast.iter_child_nodes(node) if child not in inner)
            waiting += (
                part for child in children for part in ast.walk(child) if not isinstance(part, ast.arg)
            )
        else:
            waiting += ast.iter_child_nodes(node)


def parents_in(node: Definition) -> dict[ast.AST, ast.AST]:
    """Return the parent of each node in a function's body."""
    return {child: parent for parent in nodes_in(node) for child in ast.iter_child_nodes(parent)}


def bound_by(node: ast.AST) -> str | None:
    """Return the variable that a node sets or deletes, if any."""
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name):
            return name
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping():
            return node.rest
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
    return None


def positional_parameters(node: Definition) -> list[str]:
    """Return the names of the parameters that can be given by position."""
    return [each.arg for each in (*node.args.posonlyargs, *node.args.args)]


def value_named(name: str, function: FunctionType) -> object:
    """Return what a free or global name stands for in a function now, or MISSING."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if name not in cells:
        return function.__globals__.get(name, getattr(builtins, name, MISSING))
    try:
        return cells[name].cell_contents
    except ValueError:  # It has not been assigned yet.
        return MISSING


def is_built_in(node: ast.expr, name: str, function: FunctionType, definition: Definition) -> bool:
    """Return whether an expression in a function is the built-in of this name."""
    if not (isinstance(node, ast.Name) and node.id == name):
        return False
    is_variable = name in map(bound_by, ast.walk(definition))
    return not is_variable and value_named(name, function) is getattr(builtins, name)


def unbound(callee: object) -> tuple[FunctionType, tuple[object, ...]] | None:
    """Return the Python function that a call runs, and what it is given before the call's own arguments.

    Return None for anything but a Python function, or a bound method of one.
    """
    if inspect.ismethod(callee):
        function, given = callee.__func__, (callee.__self__,)
        return (function, given) if isinstance(function, FunctionType) else None
    return (callee, ()) if isinstance(callee, FunctionType) else None


def static_attribute(owner: object, name: str) -> object:
    """Return an attribute without running any code, or MISSING if only running some could tell."""
    has_own_lookup = type(owner).__getattribute__ is not object.__getattribute__
    if has_own_lookup and not isinstance(owner, ModuleType | type):
        return MISSING
    value = inspect.getattr_static(owner, name, MISSING)
    is_on_the_object = not isinstance(owner, type) and name in getattr(owner, "__dict__", {})
    if is_on_the_object or not hasattr(type(value), "__get__"):
        return value
    if isinstance(value, FunctionType | staticmethod | classmethod) or inspect.ismemberdescriptor(value):
        return getattr(owner, name, MISSING)
    return MISSING
