"""Whether every value that a mapper emits is certainly an `int`, whatever its records are."""

import ast
from types import FunctionType

from mapreduce.analysis.syntax import (
    Definition,
    bound_by,
    definition_of,
    is_built_in,
    nodes_in,
    own_nodes,
    parents_in,
    unbound,
)

_KEEP_INTEGERS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)


def emits_integers(mapper: object) -> bool:
    """Return whether a `map` certainly gives only pairs whose values are of the type `int`."""
    found = unbound(mapper)
    definition = found and definition_of(found[0])
    if not (found and definition):
        return False
    body = _Body(found[0], definition)
    if isinstance(definition, ast.Lambda) and not body.are_pairs(definition.body):
        return False
    for node in own_nodes(definition):
        match node:
            case ast.Yield(value=pair) if not body.is_pair(pair):
                return False
            case ast.YieldFrom(value=pairs) | ast.Return(value=pairs) if not body.are_pairs(pairs):
                return False
    return True


class _Body:
    """Judges the expressions of one function. A variable is judged by all that is ever assigned to it."""

    def __init__(self, function: FunctionType, definition: Definition) -> None:
        self._function, self._definition = function, definition
        self._nodes, self._parents = list(nodes_in(definition)), parents_in(definition)
        self._assumed: set[str] = set()  # the variables that are being judged, which ends a circle

    def is_integer(self, node: ast.expr) -> bool:
        """Return whether an expression certainly gives an `int`. A bool does not count."""
        match node:
            case ast.Constant():
                return type(node.value) is int
            case ast.Call(func=callee):
                return any(
                    is_built_in(callee, name, self._function, self._definition) for name in ("int", "len")
                )
            case ast.BinOp(op=op) if isinstance(op, _KEEP_INTEGERS):
                return self.is_integer(node.left) and self.is_integer(node.right)
            case ast.UnaryOp(op=ast.USub()):
                return self.is_integer(node.operand)
            case ast.IfExp():
                return self.is_integer(node.body) and self.is_integer(node.orelse)
            case ast.Name(id=name):
                return name in self._assumed or self._holds_integers(name)
        return False

    def is_pair(self, node: ast.expr | None) -> bool:
        """Return whether it is written out as a pair, with an integer as its value."""
        match node:
            case ast.Tuple(elts=[key, value]):
                return not isinstance(key, ast.Starred) and self.is_integer(value)
        return False

    def are_pairs(self, node: ast.expr | None) -> bool:
        """Return whether what a mapper returns, or yields from, has only such pairs. None has no pairs."""
        match node:
            case None | ast.Constant(value=None):
                return True
            case ast.List():
                return all(map(self.is_pair, node.elts))
            case ast.ListComp() | ast.GeneratorExp():
                return self.is_pair(node.elt)
            case ast.IfExp():
                return self.are_pairs(node.body) and self.are_pairs(node.orelse)
            case ast.Name(id=name):
                return self._is_own(name) and all(map(self._keeps_pairs, self._mentions(name)))
        return False

    def _is_own(self, name: str) -> bool:
        """Return whether it is a variable that only this function's plain assignments set."""
        setters = [
            node for node in (*self._nodes, *ast.walk(self._definition.args)) if bound_by(node) == name
        ]
        is_outer = any(isinstance(node, ast.Global | ast.Nonlocal) for node in self._nodes)
        is_local = name in map(bound_by, own_nodes(self._definition))
        return is_local and not is_outer and all(isinstance(node, ast.Name) for node in setters)

    def _mentions(self, name: str) -> list[ast.Name]:
        return [node for node in self._nodes if isinstance(node, ast.Name) and node.id == name]

    def _holds_integers(self, name: str) -> bool:
        """Return whether a variable only ever gets integers. In `n = n + 1`, the `n` is assumed to be one."""
        self._assumed.add(name)
        targets = (node for node in self._mentions(name) if not isinstance(node.ctx, ast.Load))
        holds = self._is_own(name) and all(map(self._gets_an_integer, targets))
        self._assumed.remove(name)
        return holds

    def _gets_an_integer(self, target: ast.Name) -> bool:
        match self._parents.get(target):
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                return self.is_integer(value)
            case ast.AugAssign(op=op, value=value):
                return isinstance(op, _KEEP_INTEGERS) and self.is_integer(value)
        return False

    def _keeps_pairs(self, mention: ast.Name) -> bool:
        """Return whether this use of a list adds only such pairs to it, and hands it to nothing else."""
        match parent := self._parents.get(mention):
            case ast.Return():  # An inner function would hand the list to its caller.
                return parent in own_nodes(self._definition)
            case ast.Assign(targets=[target], value=value) | ast.AnnAssign(target=target, value=value):
                return (
                    target is mention and isinstance(value, ast.List | ast.ListComp) and self.are_pairs(value)
                )
            case ast.Attribute(attr="append"):
                call = self._parents.get(parent)
                return (
                    isinstance(call, ast.Call) and call.func is parent and all(map(self.is_pair, call.args))
                )
        return False
