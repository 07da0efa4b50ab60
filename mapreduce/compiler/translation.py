"""Translates a whole mapper or reducer: what it returns or yields becomes the program's pairs."""

import ast
from collections import ChainMap

from mapreduce.compiler.builder import KEY, VALUE
from mapreduce.compiler.expressions import has_star, literal_in
from mapreduce.compiler.names import Held, Operand, Scope
from mapreduce.compiler.program import Program, Refusal
from mapreduce.compiler.statements import Statements, callee_of
from mapreduce.context import Context


def translate(
    function: object, context: Context | None, *, is_reducer: bool, is_rehearsal: bool = False
) -> Program:
    """Return the program of a `map` or a `reduce`, or raise Refusal.

    `context` is the one that the function counts in. In a rehearsal, `setup` has not run, and the program
    only shows that there will be one.
    """
    callee = callee_of(function)
    translator = _Translator(Scope(callee.function, ChainMap()), context, is_rehearsal=is_rehearsal)
    on_return = translator.return_value if is_reducer else translator.return_pairs
    # The function may set its parameters, and a reducer's result goes with the key that it was given.
    arguments = [translator.builder.copy(KEY) if is_reducer else KEY, VALUE]
    try:
        translator.write_out(
            callee, arguments, {}, translator.discard if callee.is_generator else on_return, translator.emit
        )
        return translator.builder.finish()
    except Refusal:
        raise
    except Exception as error:  # Even looking at an odd object can raise. Python can still run the function.
        raise Refusal(f"could not be translated ({type(error).__name__})") from error


class _Translator(Statements):
    """Adds the ways in which a job's own function gives its pairs."""

    def emit(self, pair: Operand) -> None:
        if not (isinstance(pair, tuple) and len(pair) == 2):
            whole, pair = self.whole(pair), (self.builder.register(), self.builder.register())
            self.builder.add("unpack", whole, *map(self.whole, pair))
        self.builder.add("emit", *map(self.whole, pair))

    def return_pairs(self, node: ast.expr | None) -> None:
        """Translate a mapper's result. A list that is written out there is never made."""
        if node is None or literal_in(node) is None:
            return
        match node:
            case ast.List(elts=pairs) if not has_star(pairs):
                for pair in pairs:
                    self.emit(self.operand(pair))
            case ast.ListComp():
                self.generate(node, lambda: self.emit(self.operand(node.elt)))
            case ast.IfExp():
                self.choose(node, self.return_pairs)
            case _ if self.is_lazy(node):
                self.each(node, self.emit)
            case ast.Call() if self.is_helper(node):
                self.inline(node, self.return_pairs)
            case _:
                result = self.value(node)
                with self.builder.block() as end:
                    self._jump_if_none(result, end)
                    self.builder.require(self.operate(isinstance, result, self.builder.constant(list)))
                    self.each(Held(result), self.emit)

    def return_value(self, node: ast.expr | None) -> None:
        """Translate a reducer's result: a generator of pairs, or the value for its key."""
        if node is None:
            return
        if isinstance(node, ast.GeneratorExp) or self.is_generator(node):
            self.each(node, self.emit)
        elif isinstance(node, ast.Call) and self.is_helper(node):
            self.inline(node, self.return_value)
        else:
            result = self.value(node)
            with self.builder.block() as end:
                self._jump_if_none(result, end)
                self.builder.add("emit", KEY, result)

    def _jump_if_none(self, register: int, label: int) -> None:
        self.builder.add("jump_if", self.native("is_", register, self.builder.literal(None)), to=label)
