"""Translates what the operations of datasets are made of: core/primitives.py, and `context()`."""

import ast
from types import MethodDescriptorType
from typing import Any

from mapreduce.analysis.syntax import MISSING
from mapreduce.compiler.calls import is_pure
from mapreduce.compiler.expressions import Body, literal_in
from mapreduce.compiler.names import Held, Known, Operand
from mapreduce.compiler.program import Refusal, Register
from mapreduce.compiler.statements import Callee, Statements, is_ours
from mapreduce.context import context
from mapreduce.core import primitives

# The evaluator has an operation of the same name for each of these.
_OPERATIONS = (primitives.as_dict, primitives.comparable, primitives.extended)
_OPERATIONS += (primitives.named, primitives.sort_key)  # type: ignore[assignment]
_LOOK_UPS = (primitives.records_matching, primitives.has_match)


class Primitives(Statements):
    """The part of the translator that knows datasets."""

    position = 0  # of the function that is being translated, among those of a chain

    def known(self, node: ast.expr) -> Known | None:
        match node:
            case ast.Call(func=callee, args=[], keywords=[]) if self._names(callee, context):
                return Known(self._contexts[self.position] or MISSING)
        return super().known(node)

    def _called(self, node: ast.expr) -> Any:
        """Return what one of our own methods calls here, if that is known."""
        known = isinstance(node, ast.Call) and is_ours(self.scope.function) and self.known(node.func)
        return self.fixed(known) if known else None

    def callee_in(self, node: ast.expr) -> Callee | None:
        is_primitive = getattr(self._called(node), "__module__", None) == primitives.__name__
        return None if is_primitive else super().callee_in(node)

    def call(self, node: ast.Call) -> Register:
        function = self._called(node)
        if function is None or self.is_helper(node):
            return super().call(node)
        if function is primitives.is_true:  # A compiled function makes no coroutine.
            return self.value(node.args[0])
        if isinstance(function, primitives.Getter):
            return self._fields(function, self.value(node.args[0]))
        if any(function is each for each in _OPERATIONS):
            return self.operate(function, *map(self.value, node.args))
        if any(function is each for each in _LOOK_UPS):
            table = self.builder.constant(self.fixed(self.known(node.args[0]) or Known(MISSING)))
            return self.native(function.__name__, table, self.value(node.args[1]))
        if not is_pure(function):
            raise Refusal(f"calls {getattr(function, '__qualname__', type(function).__name__)}")
        if isinstance(function, MethodDescriptorType) and function.__objclass__ is str:
            # As a method, the likes of `str.split` have operations.
            return self.builder.operate(f".{function.__name__}", function, list(map(self.value, node.args)))
        return super().call(node)

    def _fields(self, getter: primitives.Getter, record: Register) -> Register:
        if isinstance(getter, primitives.Trimming):
            return self.operate(primitives.trimmed, record, self.builder.literal(getter.names))
        values = tuple(
            self.operate(primitives.field, record, self.builder.literal(name)) for name in getter.names
        )
        if isinstance(getter, primitives.Field):
            return values[0]
        if isinstance(getter, primitives.Selection):
            return self.operate(primitives.named, self.builder.literal(getter.names), self.whole(values))
        return self.whole(values)

    def is_lazy(self, node: ast.expr) -> bool:
        return self._called(node) is primitives.as_pairs or super().is_lazy(node)

    def each(self, node: ast.expr, body: Body) -> None:
        if not (isinstance(node, ast.Call) and self._called(node) is primitives.as_pairs):
            super().each(node, body)
            return
        scope = self.scope

        def as_pair(record: Operand) -> None:
            with self.inside(scope):
                body((self.builder.literal(None), record))

        self._each_record(node.args[0], as_pair)

    def _frozen(self, item: Operand) -> Operand:
        """Freeze an item of a list that is never made. Python would finish the list before it is used."""
        if isinstance(item, tuple):
            return tuple(map(self._frozen, item))
        self.native("freeze", item)
        return item

    def _each_record(self, result: ast.expr | None, body: Body) -> None:
        """Translate a loop over a function's records. A list that is written out there is never made."""
        if result is None or literal_in(result) is None:
            return
        match result:
            case ast.ListComp():
                self.generate(result, lambda: body(self._frozen(self.operand(result.elt))))
            case ast.IfExp():
                self.choose(result, lambda branch: self._each_record(branch, body))
            case _ if self.is_lazy(result):
                self.each(result, body)
            case ast.Call() if self.is_helper(result):
                self.inline(result, lambda returned: self._each_record(returned, body))
            case _:
                self.each(Held(self.operate(primitives.records_in, self.value(result))), body)
