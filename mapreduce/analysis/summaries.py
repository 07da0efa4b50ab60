"""Whether a reducer needs only the sum, the number or the extremes of its values, if they are integers."""

import ast
from enum import StrEnum
from types import FunctionType

from mapreduce.analysis.fields import may_be_found_by_reflection
from mapreduce.analysis.syntax import (
    Definition,
    bound_by,
    definition_of,
    is_built_in,
    nodes_in,
    parents_in,
    positional_parameters,
    unbound,
)


class Use(StrEnum):
    """What a reducer asks of its values."""

    SUM = "sum"
    MIN = "min"
    MAX = "max"
    LEN = "len"
    LOOP = "loop"  # It goes through them only to count them.


# One stand-in can answer all the uses in any one of these.
_COMPATIBLE = ({Use.SUM, Use.LEN}, {Use.MIN, Use.MAX, Use.LEN}, {Use.LOOP, Use.LEN})


def uses_of_values(reduce: object) -> frozenset[Use] | None:
    """Return all that a reducer asks of its values, or None if it perhaps needs each of them."""
    reducer = _Reducer.of(reduce)
    if not reducer:
        return None
    uses = [reducer.use_of(node) for node in reducer.mentions_of(reducer.values)]
    if not uses or None in uses:  # A single mention that is no summary may need every value.
        return None
    found = frozenset(use for use in uses if use)
    return found if any(found <= each for each in _COMPATIBLE) else None


def only_gives(reduce: object, use: Use) -> bool:
    """Return whether a reducer does nothing but give the sum or an extreme, so that it need not be run."""
    reducer = _Reducer.of(reduce)
    if not reducer or uses_of_values(reduce) != frozenset([use]):
        return False
    match reducer.statements():
        # As in `return sum(values)`.
        case [ast.Return(value=ast.Call(args=[ast.Name()]) as call)]:
            return reducer.use_of(call.args[0]) is use
        # As in `yield key, sum(values)`.
        case [ast.Expr(ast.Yield(ast.Tuple([ast.Name(id=key), ast.Call(args=[ast.Name()]) as call])))]:
            return key == reducer.key and reducer.use_of(call.args[0]) is use
        # As in `total = 0`, a loop that adds each value to it, and `return total`.
        case [
            ast.Assign([ast.Name(id=total)], ast.Constant(0)),
            ast.For() as loop,
            ast.Return(ast.Name(id=name)),
        ]:
            return use is Use.SUM and name == total and reducer.total_of(loop) == total
    return False


class _Reducer:
    """The syntax tree of a reducer whose values have a name of their own."""

    def __init__(self, function: FunctionType, definition: Definition, key: str, values: str) -> None:
        self._function, self._definition, self.key, self.values = function, definition, key, values
        self._nodes, self._parents = list(nodes_in(definition)), parents_in(definition)

    @staticmethod
    def of(reduce: object) -> "_Reducer | None":
        """Return a reducer's tree, or None unless all uses of its values can be found by their one name."""
        if not (found := unbound(reduce)):
            return None
        function, given = found
        if not (definition := definition_of(function)):
            return None
        parameters = positional_parameters(definition)[len(given) :]
        if len(parameters) < 2:
            return None
        key, values = parameters[:2]
        if may_be_found_by_reflection(values, function):
            return None
        is_set_again = values in map(bound_by, nodes_in(definition))
        return None if is_set_again else _Reducer(function, definition, key, values)

    def statements(self) -> list[ast.stmt]:
        """Return its statements, less any docstring."""
        if isinstance(self._definition, ast.Lambda):
            return [ast.Return(self._definition.body)]
        return self._definition.body[ast.get_docstring(self._definition) is not None :]

    def mentions_of(self, name: str) -> list[ast.Name]:
        return [node for node in self._nodes if isinstance(node, ast.Name) and node.id == name]

    def use_of(self, values: ast.expr) -> Use | None:
        """Return what one mention of the values asks of them, if it is a summary."""
        match parent := self._parents.get(values):
            case ast.Call(args=[_], keywords=[]):
                return self._called(parent)
            case ast.comprehension(target=ast.Name(id=item), ifs=[], iter=source) if source is values:
                return self._use_in_comprehension(self._parents[parent], item)
            case ast.For() if parent.iter is values:
                return self._use_in_loop(parent)
            case ast.Subscript(slice=ast.Constant(value=0), ctx=ast.Load()):
                return self._use_of_first(self._parents.get(parent))
        return None

    def _called(self, call: ast.Call) -> Use | None:
        """Return the use that a call stands for, if it calls the built-in function of that name."""
        uses = (Use.SUM, Use.MIN, Use.MAX, Use.LEN)
        return next(
            (use for use in uses if is_built_in(call.func, use, self._function, self._definition)), None
        )

    def _use_in_comprehension(self, node: ast.AST, item: str) -> Use | None:
        """Return the use in `sum(1 for _ in values)`, `max(value for value in values)` and the like."""
        match node, self._parents.get(node):
            case ast.GeneratorExp() | ast.ListComp(), ast.Call(args=[_], keywords=[]) as call:
                use = self._called(call) if len(node.generators) == 1 else None
                if isinstance(node.elt, ast.Constant) and type(node.elt.value) is int and use is Use.SUM:
                    return Use.LOOP
                return use if _is_name(node.elt, item) and use is not Use.LEN else None
        return None

    def _use_in_loop(self, loop: ast.For) -> Use | None:
        """Return what a loop over the values works out, if that is all that it does."""
        if not isinstance(loop.target, ast.Name) or len(loop.body) > 1 or loop.orelse:
            return None
        item, inside = loop.target.id, list(ast.walk(loop))
        # After the loop its variable holds the last value, which no summary has.
        if any(mention not in inside for mention in self.mentions_of(item)):
            return None
        if total := self.total_of(loop):
            return self._sum_or_count(loop, total, item)
        best, use = self._extreme_of(loop.body[0], item)
        return use if best != item and self._start_of(best, loop) else None

    def total_of(self, loop: ast.For) -> str | None:
        """Return the variable to which a loop's one statement adds something."""
        match loop.body:
            case [ast.AugAssign(ast.Name(id=total), ast.Add())]:
                return total
            case [ast.Assign([ast.Name(id=total)], ast.BinOp(ast.Name(id=same), ast.Add()))] if total == same:
                return total
        return None

    def _sum_or_count(self, loop: ast.For, total: str, item: str) -> Use | None:
        """Return whether a loop adds up the values or only a constant, if its total starts as an integer."""
        start = self._start_of(total, loop)
        if total == item or not (isinstance(start, ast.Constant) and type(start.value) is int):
            return None
        match loop.body[0]:
            case ast.AugAssign(value=term) | ast.Assign(value=ast.BinOp(right=term)):
                if isinstance(term, ast.Constant) and type(term.value) is int:
                    return Use.LOOP
                return Use.SUM if _is_name(term, item) else None
        return None

    def _extreme_of(self, statement: ast.stmt, item: str) -> tuple[str, Use | None]:
        """Return the variable in which a statement keeps the largest or smallest item, and which it is.

        For any other statement, return `item` and None.
        """
        match statement:
            case ast.Assign(
                [ast.Name(id=best)], ast.Call(args=[ast.Name(), ast.Name()], keywords=[]) as call
            ):
                use = self._called(call)
                if use in (Use.MIN, Use.MAX) and set(map(ast.unparse, call.args)) == {best, item}:
                    return best, use
            case ast.If(test, [ast.Assign([ast.Name(id=best)], ast.Name(id=name))], []) if name == item:
                # Among integers `>=` picks the same extreme as `>`, so the `=` is dropped.
                condition = ast.unparse(test).removeprefix(f"{best} is None or ").replace("=", "")
                if condition in (f"{item} > {best}", f"{best} < {item}"):
                    return best, Use.MAX
                if condition in (f"{item} < {best}", f"{best} > {item}"):
                    return best, Use.MIN
        return item, None

    def _start_of(self, variable: str, loop: ast.For) -> ast.expr | None:
        """Return the constant or first value that the statement just before a loop gives a variable."""
        block: list[ast.stmt] = getattr(self._parents.get(loop, self._definition), "body", [])
        before = block[block.index(loop) - 1] if loop in block[1:] else None
        match before:
            case ast.Assign([ast.Name(id=name)], start) if name == variable:
                is_first = ast.unparse(start) == f"{self.values}[0]"
                is_constant = isinstance(start, ast.Constant) and type(start.value) in (int, type(None))
                return start if is_first or is_constant else None
        return None

    def _use_of_first(self, statement: ast.AST | None) -> Use | None:
        """Return the extreme that the first value is only the start of, if it is."""
        for loop in self._nodes:
            if (
                isinstance(loop, ast.For)
                and isinstance(loop.target, ast.Name)
                and _is_name(loop.iter, self.values)
            ):
                best, use = self._extreme_of(loop.body[0], loop.target.id)
                if use and (start := self._start_of(best, loop)) and self._parents[start] is statement:
                    return use
        return None


def _is_name(node: ast.expr, name: str) -> bool:
    return isinstance(node, ast.Name) and node.id == name
