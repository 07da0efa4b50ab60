"""Translates loops over items, and comprehensions.

No iterator is ever made. A generator expression, `enumerate` and the like become the loop itself, with the
body written into it. So those are compiled only where their items are taken at once.
"""

import ast
import dataclasses
import itertools
import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeGuard, cast

from mapreduce.analysis.syntax import MISSING
from mapreduce.compiler import library
from mapreduce.compiler.builder import Label
from mapreduce.compiler.expressions import Body, Expressions, has_star, literal_in, quoted
from mapreduce.compiler.names import Comprehension, Held, Operand
from mapreduce.compiler.program import Refusal, Register

_VIEWS = ("items", "keys", "values")


class Stepper(NamedTuple):
    """The instruction that takes a loop's next item, and the registers that it works on."""

    instruction: str
    operands: list[Register]


class Loops(Expressions):
    """The part of the translator that goes through items."""

    @abstractmethod
    def is_generator(self, node: ast.expr) -> bool:
        """Return whether an expression calls a generator function of the user's."""

    @abstractmethod
    def inline_generator(self, node: ast.Call, body: Body) -> None:
        """Write out a generator function of the user's, with this body in place of each `yield`."""

    @abstractmethod
    def arguments(
        self, node: ast.Call, collected: int | None = None
    ) -> tuple[list[Register], tuple[str, ...]]:
        """Translate a call's arguments. Return their registers, and the names of the last ones."""

    def spread_arguments(self, node: ast.Call) -> tuple[list[Register], tuple[str, ...]]:
        """Do as `arguments` does, but give all the positional ones as one list."""
        return self.arguments(ast.Call(node.func, [Held(self.list_of(node.args))], node.keywords))

    def iterator_maker(self, node: ast.expr) -> Callable[..., object] | None:
        """Return the library function that an expression calls, if that gives an iterator."""
        known = self.known(node.func) if isinstance(node, ast.Call) else None
        return self.fixed(known) if known and library.makes_iterator(known.value) else None

    def is_lazy(self, node: ast.expr) -> bool:
        """Return whether an expression gives an iterator or a view, which no register can hold."""
        match node:
            case ast.GeneratorExp():
                return True
            case ast.Call(func=ast.Attribute(attr=name) as method) if name in (*_VIEWS, "finditer"):
                if not self.known(method):
                    return True
        return bool(self.iterator_maker(node)) or self.is_generator(node)

    def collected(self, node: ast.expr) -> Register:
        if not self.is_lazy(node):
            return self.value(node)
        made = self.native("list_of")
        self.append_each(node, made)
        return made

    def each(self, node: ast.expr, body: Body) -> None:
        scope = self.scope

        def in_its_scope(item: Operand) -> None:
            place = self.builder.place
            with self.inside(scope):
                body(item)
            self.builder.place = place

        if not self.is_lazy(node):
            self._side_by_side([self._stepper(self.value(node))], lambda items: in_its_scope(items[0]))
        elif isinstance(node, ast.GeneratorExp):
            self.generate(node, lambda: in_its_scope(self.operand(node.elt)))
        elif isinstance(node, ast.Call):
            self._each_result(node, in_its_scope)

    def _each_result(self, node: ast.Call, body: Body) -> None:
        """Translate a loop over the iterator or view that a call gives."""
        maker = self.iterator_maker(node)
        if maker in (itertools.count, itertools.cycle):
            raise Refusal(f"goes through {quoted(node)}, which has no end")
        if maker and not has_star(node.args) and self._each_made(maker, node, body):
            return
        if maker and has_star(node.args):
            self._each_listed(library.listing(library.spreading(maker)), *self.spread_arguments(node), body)
        elif maker:
            self._each_listed(library.listing(maker), *self.arguments(node), body)
        elif self.is_generator(node):
            self.inline_generator(node, body)
        elif isinstance(node.func, ast.Attribute) and not node.keywords:
            self._each_of_method(self.value(node.func.value), node.func.attr, node.args, body)
        else:
            raise Refusal(f"uses {quoted(node)}")

    def _stepper(self, source: Register) -> Stepper:
        """Translate the start of a loop over a value."""
        iterable, cursor = self.builder.operate("iterable", library.listed, [source]), self.builder.register()
        self.builder.add("cursor", iterable, target=cursor)
        return Stepper("next", [iterable, cursor])

    def _side_by_side(self, steppers: Sequence[Stepper], body: Callable[[list[Register]], None]) -> None:
        """Translate a loop whose body gets an item from each stepper, until one of them has no more."""
        builder = self.builder
        items = [builder.register() for _ in steppers]
        with builder.block() as end:
            top = self._top()
            for stepper, item in zip(steppers, items, strict=True):
                builder.add(stepper.instruction, *stepper.operands, target=item, to=end)
            body(items)
            builder.add("jump", to=top)

    def _top(self) -> Label:
        """Return a label for the next instruction, to which a loop goes back."""
        self.builder.put(top := self.builder.label())
        return top

    def _each_of_method(self, owner: Register, name: str, arguments: list[ast.expr], body: Body) -> None:
        """Translate a loop over a dict's view, or over a pattern's `finditer`."""
        if name not in _VIEWS:
            matches = library.listing(lambda pattern, *rest: pattern.finditer(*rest))
            self._each_listed(matches, [owner, *map(self.value, arguments)], (), body)
            return
        if arguments:
            raise Refusal(f"gives {name}() an argument")
        stepper = self._stepper(self.native("mapping", owner))

        def of_key(keys: list[Register]) -> None:
            if name == "keys":
                body(keys[0])
            else:
                item = self.native("value_at", *stepper.operands)
                body(item if name == "values" else (keys[0], item))

        self._side_by_side([stepper], of_key)

    def _each_listed(
        self, function: Callable[..., object], operands: list[Register], keywords: tuple[str, ...], body: Body
    ) -> None:
        """Translate a loop over a list that CPython makes ahead. A real iterator would see later changes."""
        for operand in operands:
            self.native("freeze", operand)
        self.each(Held(self.builder.operate("", function, operands, keywords)), body)

    def _each_made(self, maker: Callable[..., object], node: ast.Call, body: Body) -> bool:
        """Translate a loop over one of the commonest iterators. Return False if it is another."""
        keywords = {keyword.arg: keyword.value for keyword in node.keywords}
        if maker is enumerate and keywords.keys() <= {"start"} and 0 < len(node.args) <= 2 - len(keywords):
            self._enumerate(*node.args, *keywords.values(), body=body)
        elif maker is zip and node.args and keywords.keys() <= {"strict"}:
            self._zip(node.args, keywords.get("strict"), body)
        elif keywords:
            return False
        elif self._is_range(node):
            self._side_by_side([self._range(node)], lambda numbers: body(numbers[0]))
        elif maker is iter and len(node.args) == 1:
            self.each(node.args[0], body)
        elif maker is itertools.pairwise and len(node.args) == 1:
            self._pairwise(node.args[0], body)
        elif maker is itertools.combinations and len(node.args) == 2 and _is_two(node.args[1]):
            self._each_two_of(node.args[0], body)
        elif maker is map and len(node.args) == 2:
            function = self.function_of_one(node.args[0])
            self.each(node.args[1], lambda item: body(function(item)))
        elif maker is filter and len(node.args) == 2:
            self._filter(node.args[0], node.args[1], body)
        else:
            return False
        return True

    def _is_range(self, node: ast.expr) -> TypeGuard[ast.Call]:
        match node:
            case ast.Call(args=bounds, keywords=[]) if self.iterator_maker(node) is range:
                return 0 < len(bounds) <= 3 and not has_star(bounds)
        return False

    def _range(self, node: ast.Call) -> Stepper:
        """Translate the start of a loop over a call of `range`."""
        builder = self.builder
        bounds = [builder.copy(self.value(each)) for each in node.args]
        if len(bounds) == 1:
            bounds.insert(0, builder.copy(builder.literal(0)))
        if len(bounds) == 2:
            bounds.append(builder.literal(1))
        return Stepper("step", bounds)

    def _enumerate(self, source: ast.expr, start: ast.expr | None = None, *, body: Body) -> None:
        builder = self.builder
        if start and type(literal_in(start)) is not int:
            source = source if self.is_lazy(source) else Held(self.value(source))  # It comes first.
            first = self.operate(operator.index, self.value(start))
        else:
            first = builder.literal(literal_in(start) if start else 0)
        number = builder.copy(first)

        def numbered(item: Operand) -> None:
            body((number, item))
            builder.move(self.operate(operator.add, number, builder.literal(1)), number)

        self.each(source, numbered)

    def _zip(self, nodes: list[ast.expr], strict: ast.expr | None, body: Body) -> None:
        if strict and literal_in(strict) is not False:
            steppers = [self._stepper(source) for source in self._equally_long(nodes, strict)]
        else:
            steppers = [self._zipped(node) for node in nodes]
        self._side_by_side(steppers, lambda items: body(tuple(items)))

    def _zipped(self, node: ast.expr) -> Stepper:
        """Translate the start of a loop over one argument of `zip`."""
        if not self._is_range(node):
            return self._stepper(self.ahead(node))
        stepper = self._range(node)
        self.operate(range, *stepper.operands)  # Bad bounds fail even if the loop never takes a step.
        return stepper

    def _equally_long(self, nodes: list[ast.expr], strict: ast.expr) -> list[Register]:
        """Translate the arguments of a strict `zip`."""
        if literal_in(strict) is not True:
            raise Refusal(f"gives zip strict={quoted(strict)}")
        sources = [self.ahead(node) for node in nodes]
        lengths = [self.operate(len, source) for source in sources]
        for source, length in zip(sources, lengths, strict=True):
            self.native("freeze", source)
            self.builder.require(self.operate(operator.eq, length, lengths[0]))
        return sources

    def ahead(self, node: ast.expr) -> Register:
        """Translate an argument of a function that gives an iterator. Only a range can be listed ahead."""
        if self.is_lazy(node) and self.iterator_maker(node) is not range:
            raise Refusal(f"hands the iterator {quoted(node)} on")
        return self.collected(node)

    def _pairwise(self, source: ast.expr, body: Body) -> None:
        builder = self.builder
        has_last, last = builder.copy(builder.literal(False)), builder.register()

        def paired(operand: Operand) -> None:
            item = builder.copy(self.whole(operand))
            with builder.block() as end:
                builder.add("jump_unless", has_last, to=end)
                body((last, item))
            builder.move(item, last)
            builder.move(builder.literal(True), has_last)

        self.each(source, paired)

    def _each_two_of(self, source: ast.expr, body: Body) -> None:
        """Translate a loop over the combinations of two items."""
        items = self.operate(tuple, self.collected(source))

        def with_later_ones(numbered: Operand) -> None:
            position, first = cast(tuple[Register, Register], numbered)
            later = self.native("slice", items, position, self.builder.literal(None))
            self.each(Held(later), lambda second: body((first, second)))

        self._enumerate(Held(items), ast.Constant(1), body=with_later_ones)

    def _filter(self, test: ast.expr, source: ast.expr, body: Body) -> None:
        holds = self.whole if literal_in(test) is None else self.function_of_one(test)

        def filtered(operand: Operand) -> None:
            item = self.builder.copy(self.whole(operand))
            with self.builder.block() as end:
                self.builder.add("jump_unless", holds(item), to=end)
                body(item)

        self.each(source, filtered)

    def function_of_one(self, node: ast.expr) -> Callable[[Operand], Register]:
        """Return what translates a call of a function that is given as an argument, such as `key=`."""
        match node:
            case ast.Call(maker, [ast.Constant(str(name))], []) if self._names(maker, operator.attrgetter):
                if not name.isidentifier():
                    raise Refusal(f"uses {quoted(node)}")
                return lambda operand: self.value(ast.Attribute(Held(operand), name, ast.Load()))
            case ast.Call(maker, [_, *_] as indices, []) if self._names(maker, operator.itemgetter):
                held = [self.builder.copy(self.value(index)) for index in indices]

                def items_of(operand: Operand) -> Register:
                    container = self.whole(operand)
                    items = tuple(self.operate(operator.getitem, container, index) for index in held)
                    return self.whole(items if len(items) > 1 else items[0])

                return items_of
            case ast.Attribute(attr="get") if not self.known(node):
                mapping = self.builder.copy(self.value(node.value))
                self.builder.require(self.operate(isinstance, mapping, self.builder.constant(dict)))
                return lambda key: self.builder.operate(".get", "get", [mapping, self.whole(key)])
            case ast.Name() | ast.Lambda():
                pass
            case _ if not self.known(node):
                raise Refusal(f"uses {quoted(node)} as a function")
        scope = self.scope

        def called(operand: Operand) -> Register:
            with self.inside(scope):
                return self.call(ast.Call(node, [Held(operand)], []))

        return called

    def comprehension(self, node: Comprehension) -> Register:
        if isinstance(node, ast.DictComp):
            made = self.native("dict")
            self.generate(
                node, lambda: self.native("setitem", made, self.value(node.key), self.value(node.value))
            )
        else:
            is_set = isinstance(node, ast.SetComp)
            made = self.native("set" if is_set else "list_of")
            self.generate(
                node, lambda: self.native(".add" if is_set else ".append", made, self.value(node.elt))
            )
        return made

    def generate(self, node: Comprehension, innermost: Callable[[], object]) -> None:
        """Translate a comprehension's loops and conditions, with `innermost` for each time that all hold."""
        targets = (part for loop in node.generators for part in ast.walk(loop.target))
        names = {
            part.id for part in targets if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)
        }
        variables = {name: self.builder.register() for name in sorted(names)}
        for variable in variables.values():
            self.builder.add("clear", target=variable)
        own = dataclasses.replace(
            self.scope, variables=self.scope.variables.new_child(dict(variables)), owner=MISSING
        )

        def nest(loops: list[ast.comprehension]) -> None:
            loop, *inner = loops
            if loop.is_async:
                raise Refusal("has an async comprehension")

            def body(item: Operand) -> None:
                with self.inside(own), self.builder.block() as end:
                    self.assign(loop.target, item)
                    for condition in loop.ifs:
                        self.jump(condition, end, when=False)
                    if inner:
                        nest(inner)
                    else:
                        innermost()

            self.each(loop.iter, body)

        nest(node.generators)  # The first iterable belongs to the scope outside.


def _is_two(node: ast.expr) -> bool:
    return type(literal_in(node)) is int and literal_in(node) == 2
