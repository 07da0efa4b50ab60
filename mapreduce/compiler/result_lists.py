"""Rewrites a mapper that appends its pairs to a list and returns it, so that it yields them instead.

The list is then never made. The evaluator holds a record's pairs until it is done, as the list would.
"""

import ast

from mapreduce.analysis.syntax import Definition, bound_by, own_nodes, rewritten


def as_generator(definition: Definition) -> Definition:
    """Return the generator that gives a function's list of results, or else the function as it is."""
    match definition:
        case ast.FunctionDef(body=[*_, ast.Return(value=ast.Name(id=name))]):
            if _only_gathers(name, definition):
                return rewritten(definition, _Yielding(name))
    return definition


def _only_gathers(name: str, definition: ast.FunctionDef) -> bool:
    """Return whether a variable begins as an empty list, is only appended to, and is all that is returned."""
    start = next((statement for statement in definition.body if _starts(statement, name)), None)
    nodes = own_nodes(definition)
    if not start or any(isinstance(node, ast.Yield | ast.YieldFrom | ast.Global) for node in nodes):
        return False
    later = [node for node in nodes if isinstance(node, ast.stmt) and node.lineno > start.lineno]
    returns = [node for node in nodes if isinstance(node, ast.Return)]
    appends = {node: item for node in later if (item := _appended(node, name))}
    # Before the list is made, only a return with no pairs means the same in a generator.
    early = [node for node in returns if node not in later]
    if not all(_gives_nothing(node) if node in early else _is_name(node.value, name) for node in returns):
        return False
    # The list must be named nowhere else, not even in what is appended to it.
    allowed = {node for statement in (start, *returns, *appends) for node in ast.walk(statement)}
    allowed -= {node for item in appends.values() for node in ast.walk(item)}
    mentions = {node for node in ast.walk(definition) if _is_name(node, name) or bound_by(node) == name}
    return bool(appends) and mentions <= allowed


def _is_name(node: ast.AST | None, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name


def _starts(statement: ast.AST, name: str) -> bool:
    match statement:
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
            return (
                _is_name(target, name) and isinstance(statement.value, ast.List) and not statement.value.elts
            )
    return False


def _appended(statement: ast.AST, name: str) -> ast.expr | None:
    """Return what a statement appends to the list, if that is all it does."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(owner, "append"), args=[item], keywords=[])):
            if _is_name(owner, name) and not isinstance(item, ast.Starred):
                return item
    return None


def _gives_nothing(statement: ast.Return) -> bool:
    match statement.value:
        case None | ast.Constant(None) | ast.List([]):
            return True
    return False


class _Yielding(ast.NodeTransformer):
    def __init__(self, name: str) -> None:
        self._name = name

    def visit(self, node: ast.AST) -> ast.AST:
        if _starts(node, self._name):
            return ast.copy_location(ast.Pass(), node)
        if item := _appended(node, self._name):
            return ast.copy_location(ast.Expr(ast.Yield(item)), node)
        if isinstance(node, ast.Return) and _is_name(node.value, self._name):
            return ast.copy_location(ast.Return(None), node)
        return self.generic_visit(node)
