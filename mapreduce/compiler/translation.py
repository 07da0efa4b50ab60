"""Translates a whole mapper or reducer: what it returns or yields becomes the program's pairs."""

import ast
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from mapreduce.analysis.syntax import own_nodes, positional_parameters
from mapreduce.compiler.expressions import has_star, literal_in
from mapreduce.compiler.names import Held, Operand, Scope, names_set_in
from mapreduce.compiler.primitives import Primitives
from mapreduce.compiler.program import KEY, VALUE, Program, Refusal, Register
from mapreduce.compiler.result_lists import as_generator
from mapreduce.compiler.statements import Callee, OnReturn, callee_of, is_ours
from mapreduce.context import Context


def translate(
    function: object,
    context: Context | None,
    *,
    is_reducer: bool,
    sort_values: object = False,
    is_rehearsal: bool = False,
) -> Program:
    """Return the program of a `map` or a `reduce`, or raise Refusal.

    `context` is the one that the function counts in. In a rehearsal, `setup` has not run, and the program
    only shows that there will be one.
    """
    with _refusing():
        pieces = _pieces_of([function])
        callee = pieces[0].callee
        translator = _Translator(_scope_for(callee), [context], is_rehearsal=is_rehearsal)
        translator.pieces = pieces
        if is_reducer:
            values = translator.sorted_values(sort_values) if sort_values else VALUE
            # The function may set its parameters, and its result goes with the key that it was given.
            translator.write_function(callee, translator.builder.copy(KEY), values, translator.return_value)
        else:
            translator.write_function(callee, KEY, VALUE, translator.return_pairs)
        return translator.builder.finish()


class Link(NamedTuple):
    """One of some mappers, of which each takes the pairs of the one before."""

    function: Callable[[Any, Any], Any]
    context: Context
    may_change: bool  # as its own program says


def translate_chain(links: Sequence[Link]) -> Program:
    """Return one program that does the work of all these mappers, or raise Refusal."""
    with _refusing():
        pieces = _pieces_of([link.function for link in links])
        contexts = [link.context for link in links]
        translator = _Translator(_scope_for(pieces[0].callee), contexts, is_rehearsal=False)
        translator.links, translator.pieces = links, pieces
        translator.write_function(pieces[0].callee, KEY, VALUE, translator.return_pairs)
        return translator.builder.finish(functions=len(links))


class _Piece(NamedTuple):
    """A function that is written out where the one before gives a pair."""

    callee: Callee
    link: int  # A link has one piece, unless it is composed of several of a dataset's operations.


def _pieces_of(functions: Sequence[object]) -> list[_Piece]:
    pieces = []
    for link, function in enumerate(functions):
        callee = callee_of(function)
        parts = getattr(callee.given[0], "parts", ()) if is_ours(callee.function) and callee.given else ()
        pieces += [_Piece(callee_of(part.map), link) for part in parts] or [_Piece(callee, link)]
    return pieces


def _scope_for(callee: Callee) -> Scope:
    """Return the scope from which a job calls a function."""
    return Scope(callee.function, ChainMap())


def _as_expression(function: Any) -> ast.expr:
    """Return an expression for a function. A simple `itemgetter` or `attrgetter` is the call that made it."""
    if type(function) in (itemgetter, attrgetter):
        maker, arguments = function.__reduce__()  # Only its pickled form tells its arguments.
        if len(arguments) == 1 and (maker is itemgetter or arguments[0].isidentifier()):
            return ast.Call(ast.Constant(maker), [ast.Constant(arguments[0])], [])
    return ast.Constant(function)


def _sets_a_parameter(callee: Callee) -> bool:
    definition = callee.definition
    return not set(positional_parameters(definition)).isdisjoint(names_set_in(own_nodes(definition)))


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:  # Even looking at an odd object can raise. Python can still run the function.
        raise Refusal(f"could not be translated ({type(error).__name__})") from error


class _Translator(Primitives):
    """Adds the ways in which a job's own function gives its pairs."""

    links: Sequence[Link] = ()
    pieces: Sequence[_Piece]
    _piece = 0  # the index of the one that is being translated
    _unchanged: tuple[tuple[Register, Register], ...] = ()  # the parameters that stay as given

    def write_function(self, callee: Callee, key: Register, value: Register, on_return: OnReturn) -> None:
        """Translate a job's own function. The two registers become its own variables."""
        if on_return == self.return_pairs:
            callee = replace(callee, definition=as_generator(callee.definition))
        with self.inside(_scope_for(callee)):
            self.write_out(
                callee, [key, value], {}, self.discard if callee.is_generator else on_return, self.emit
            )

    def sorted_values(self, by: object) -> Register:
        """Translate a step's `sort_values`, which is True or a function.

        Where the evaluator can order two values, that is the shuffle's order too. CPython's may not be.
        """
        keys = VALUE if by is True else self.keys_of(VALUE, self.function_of_one(_as_expression(by)))
        return self.native("picked", VALUE, self.native("ranking", keys, self.builder.literal(False)))

    def emit(self, pair: Operand) -> None:
        if not (isinstance(pair, tuple) and len(pair) == 2):
            whole, pair = self.whole(pair), (self.builder.register(), self.builder.register())
            self.builder.add("unpack", whole, *map(self.whole, pair))
        key, value = map(self.whole, pair)
        if self._piece + 1 == len(self.pieces):
            self.builder.add("emit", key, value)
            return
        self._piece += 1
        try:
            callee, link = self.pieces[self._piece]
            if link == self.position:
                self.write_function(
                    callee, self.builder.copy(key), self.builder.copy(value), self.return_pairs
                )
            else:
                self._pass_on(callee, key, value)
        finally:
            self._piece -= 1

    def _pass_on(self, callee: Callee, key: Register, value: Register) -> None:
        """Write out the next link's function, in the place where this one gives a pair."""
        # A pair that a filter only lets through has been sealed already, so `pass` gets nothing to seal.
        unseen = [self.builder.literal(None)] * 2 if (key, value) in self._unchanged else [key, value]
        self.builder.add("pass", *unseen, self.builder.literal(self.position))
        self.position += 1
        try:
            link = self.links[self.position]
            own = partial(self.native, "thawed") if link.may_change else self.builder.copy
            key, value = own(key), own(value)
            if not (link.may_change or _sets_a_parameter(callee)):
                self._unchanged += ((key, value),)
            self.write_function(callee, key, value, self.return_pairs)
        finally:
            self.position -= 1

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
