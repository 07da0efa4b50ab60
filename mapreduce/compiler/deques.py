"""Rewrites a function so that a list stands for a `deque`, where nothing that it does could tell them apart.

That is the usual sliding window: a variable that is appended to, popped from, measured and gone through.
"""

import ast
import builtins
import collections
from collections.abc import Callable

from mapreduce.analysis.syntax import Definition, bound_by, own_nodes, parents_in, rewritten
from mapreduce.compiler import library
from mapreduce.compiler.expressions import literal_in

Resolver = Callable[[ast.expr], object]  # gives the global or built-in that an expression names, if any
Parents = dict[ast.AST, ast.AST]

_READERS = (len, sorted, min, max, any, all)


def with_lists_for_deques(definition: Definition, resolve: Resolver) -> Definition:
    """Return the function with a list for each such deque."""
    for node in own_nodes(definition):
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(maker, [], [] | [ast.keyword("maxlen")]) as call):
                if resolve(maker) is collections.deque and _is_window(name, definition, resolve):
                    rewriter = _Listing(name, is_bounded=bool(call.keywords))
                    definition = rewritten(definition, rewriter)
    return definition


def _is_window(name: str, definition: Definition, resolve: Resolver) -> bool:
    """Return whether a variable is set once, and each use of it is the same for a list."""
    if [bound_by(node) for node in ast.walk(definition)].count(name) != 1:
        return False
    parents, own = parents_in(definition), set(own_nodes(definition))
    if any(isinstance(node, ast.Global | ast.Nonlocal) for node in own):
        return False
    uses = [node for node in parents if _is_read_of(node, name)]
    return all(use in own and _is_alike(use, name, parents, resolve) for use in uses)


def _is_read_of(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)


def _is_alike(use: ast.AST, name: str, parents: Parents, resolve: Resolver) -> bool:
    """Return whether one use of a deque would do the same with a list."""
    parent = parents[use]
    match parent, parents.get(parent):
        case ast.Attribute(attr="append"), ast.Call(method, [item], []) as call if method is parent:
            return isinstance(parents[call], ast.Expr) and not isinstance(item, ast.Starred)
        case ast.Attribute(attr="pop" | "popleft"), ast.Call(method, [], []):
            return method is parent
        case ast.Call(function, [argument], _), _ if argument is use:
            reader = resolve(function)
            return any(reader is each for each in _READERS) or library.consumed_position(reader) == 0
        case ast.Subscript(slice=index, ctx=ast.Load()), _:
            return type(literal_in(index)) is int
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[searched]), _:
            return searched is use
        case ast.For() | ast.comprehension(), _ if parent.iter is use:  # A deque would notice a change.
            return not _changes(name, _span_of_loop(parent, parents))
        case (ast.If() | ast.While() | ast.UnaryOp(op=ast.Not()), _) | (ast.BoolOp(), ast.If() | ast.While()):
            return True
    return False


def _span_of_loop(node: ast.AST, parents: Parents) -> ast.AST:
    """Return a node that has all the code that can run while a loop or comprehension is under way."""
    while not isinstance(node, ast.stmt):
        if isinstance(parents[node], ast.If | ast.While):
            return node
        node = parents[node]
    return node


def _changes(name: str, code: ast.AST) -> bool:
    return any(isinstance(node, ast.Attribute) and _is_read_of(node.value, name) for node in ast.walk(code))


class _Listing(ast.NodeTransformer):
    """Puts a list in one deque's place. Its `maxlen` goes in a variable that no source can name."""

    def __init__(self, name: str, *, is_bounded: bool) -> None:
        self._name, self._is_bounded = name, is_bounded

    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        node = self.generic_visit(node)
        match node:
            case ast.Assign([ast.Name(self._name)], ast.Call(keywords=[])):
                return self._written("window = []", node)
            case ast.Assign([ast.Name(self._name)], ast.Call(keywords=[maxlen])):
                keep = ast.Assign([ast.Name(f"{self._name}.maxlen", ast.Store())], maxlen.value)
                start = self._written(
                    "assert isinstance(maxlen, int) and 0 <= maxlen < 1 << 62; window = []", node
                )
                return [ast.copy_location(keep, node), *start]
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(self._name), "append"))) if self._is_bounded:
                return [node, *self._written("if len(window) > maxlen: window.pop(0)", node)]
            case ast.Call(ast.Attribute(ast.Name(self._name), "popleft") as method):
                method.attr, node.args = "pop", [ast.Constant(0)]
        return node

    def _written(self, source: str, place: ast.AST) -> list[ast.stmt]:
        """Return statements about `window` and `maxlen`, as if they stood at a place."""
        module = ast.parse(source)
        for node in ast.walk(module):
            ast.copy_location(node, place)
        _Naming({"window": self._name, "maxlen": f"{self._name}.maxlen"}).visit(module)
        return module.body


class _Naming(ast.NodeTransformer):
    """Renames some variables. Any other name becomes the built-in itself, which the user cannot shadow."""

    def __init__(self, names: dict[str, str]) -> None:
        self._names = names

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._names:
            return ast.Name(self._names[node.id], node.ctx)
        return ast.Constant(getattr(builtins, node.id))
