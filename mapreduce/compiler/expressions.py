"""Translates expressions, other than calls and comprehensions, and the targets of assignments."""

import ast
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any

from mapreduce.analysis import pure
from mapreduce.analysis.syntax import MISSING
from mapreduce.compiler import library
from mapreduce.compiler.builder import Builder, Label
from mapreduce.compiler.names import (
    Closure,
    Comprehension,
    Held,
    Known,
    Operand,
    Scope,
    attribute_of,
    outer_name,
)
from mapreduce.compiler.program import Refusal, Register
from mapreduce.context import Context

_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}
_QUOTED_CHARS = 40

Body = Callable[[Operand], None]  # adds the instructions that are run for one item of a loop


def quoted(node: ast.AST) -> str:
    """Return the beginning of a node's source, for a refusal."""
    text = ast.unparse(node).partition("\n")[0]
    return f"`{text}`" if len(text) <= _QUOTED_CHARS else f"`{text[:_QUOTED_CHARS]}...`"


class Expressions(ABC):
    """The part of the translator that all the others stand on.

    In a rehearsal, `setup` has not run. A missing attribute is then taken to be data that it will set.
    """

    def __init__(self, scope: Scope, contexts: Sequence[Context | None], *, is_rehearsal: bool) -> None:
        self.builder, self.scope = Builder(), scope
        self._contexts, self._is_rehearsal = contexts, is_rehearsal
        self._attributes: dict[tuple[int, str], tuple[object, Known]] = {}  # It keeps each owner alive.

    @abstractmethod
    def call(self, node: ast.Call) -> Register:
        """Translate a call, and return the register of its result."""

    @abstractmethod
    def comprehension(self, node: Comprehension) -> Register:
        """Translate a comprehension, and return the register of its container."""

    @abstractmethod
    def each(self, node: ast.expr, body: Body) -> None:
        """Translate a loop over an expression's items."""

    @abstractmethod
    def collected(self, node: ast.expr) -> Register:
        """Translate an expression whose items are all taken at once. An iterator becomes a list."""

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        """Translate in another scope for a while."""
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    def operate(self, function: Callable[..., object], *operands: Register) -> Register:
        """Add the operation that is named after this function, which is its definition."""
        return self.builder.operate(function.__name__, function, operands)

    def native(self, name: str, *operands: Register) -> Register:
        """Add an operation that has no definition, so that the evaluator gives up where it does not know."""
        return self.builder.operate(name, None, operands)

    def change(self, name: str, *operands: Register) -> Register:
        """Add an operation that changes a container which the user's code can see."""
        self.builder.changes += 1
        return self.native(name, *operands)

    # Names

    def known(self, node: ast.expr) -> Known | None:
        """Return the object that a name or a chain of attributes stands for, if that is no variable."""
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) if name.startswith("__"):
                raise Refusal(f"uses {quoted(node)}")  # Python may have renamed it.
            case ast.Constant(value=function) if callable(function):  # Only the translator makes such a node.
                return Known(function)
            case ast.Name(id=name) if name in self.scope.variables:
                meaning = self.scope.variables[name]
                return meaning if isinstance(meaning, Known) else None
            case ast.Name(id=name):
                return outer_name(name, self.scope.function)
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super") as callee, args=[], keywords=[])):
                return self._inherited(node.attr) if self._names(callee, super) else None
            case ast.Attribute(value=base, attr=name):
                owner = self.known(base)
                if not owner or self.is_data(owner):
                    return None
                return self._attribute(self.fixed(owner), name)
            case ast.Call(func=ast.Attribute(attr="side") as method, args=[ast.Constant(str(name))]):
                if not node.keywords and (context := self.context_of(method, Context.side)):
                    return Known(self._side_input(context, name))
        return None

    def is_data(self, known: Known) -> bool:
        """Return whether an object can be a program's constant."""
        return pure.is_inert(type(known.value)) or (known.value is MISSING and self._is_rehearsal)

    def fixed(self, known: Known) -> Any:
        """Return a known object, and make the program depend on its staying in its place."""
        if known.look_up:
            self.builder.depend_on(known.key, known.look_up)
        return known.value

    def context_of(self, node: ast.expr, method: object) -> Context | None:
        """Return the running code's context, if an expression is this method of it."""
        known = self.known(node)
        if not known or getattr(known.value, "__func__", None) is not method:
            return None
        owner = self.fixed(known).__self__
        return next((context for context in self._contexts if context is owner), None)

    def _names(self, node: ast.expr, function: object) -> bool:
        """Return whether an expression names this function."""
        known = self.known(node)
        return bool(known and known.value is function and self.fixed(known))

    def _inherited(self, name: str) -> Known:
        """Return the method that `super()` gives, in the body of a method itself."""
        owner, kind = self.scope.owner, outer_name("__class__", self.scope.function).value
        if not (isinstance(kind, type) and isinstance(owner, kind)):
            return Known(MISSING)
        later = type(owner).__mro__[type(owner).__mro__.index(kind) + 1 :]
        base = next((each for each in later if name in vars(each)), None)
        if not (base and isinstance(vars(base)[name], FunctionType)):
            return Known(MISSING)
        return Known(MethodType(self.fixed(attribute_of(base, name)), owner))

    def _attribute(self, owner: object, name: str) -> Known:
        if isinstance(owner, type) and pure.is_pure_function(owner):  # A built-in class cannot change.
            return Known(getattr(owner, name, MISSING))
        if (id(owner), name) not in self._attributes:  # Each is asked for many times, and is slow to find.
            self._attributes[id(owner), name] = owner, attribute_of(owner, name)
        return self._attributes[id(owner), name][1]

    @staticmethod
    def _side_input(context: Context, name: str) -> object:
        try:
            return context.side(name)
        except KeyError:  # The real function will say so, if it ever asks.
            raise Refusal(f"asks for a side input {name!r}, which the step lacks") from None

    def _constant(self, known: Known, node: ast.expr) -> Register:
        """Return the register of a known object that is used as a value."""
        if pure.is_inert(type(known.value)) and known.look_up:
            return self.builder.variable_constant(known.key, known.look_up)
        if self.is_data(known) or pure.is_pure_function(known.value) or pure.is_record(type(known.value)):
            return self.builder.constant(self.fixed(known))
        kind = "" if known.value is MISSING else f", a {type(known.value).__name__}"
        raise Refusal(f"uses {quoted(node)}{kind}")

    def _variable(self, node: ast.Name) -> Register:
        variable = self.scope.variables[node.id]
        if isinstance(variable, Closure | Known):
            raise Refusal(f"uses the function {quoted(node)} as a value")
        self.builder.add("check", variable)
        return self.builder.copy(variable) if node.id in self.scope.unsteady else variable

    # Values

    def operand(self, node: ast.expr) -> Operand:
        """Translate an expression that may well be taken apart, and so make no tuple that is written out."""
        if isinstance(node, Held):
            return node.operand
        if isinstance(node, ast.Tuple) and not has_star(node.elts):
            return tuple(self.operand(each) for each in node.elts)
        return self.value(node)

    def whole(self, operand: Operand) -> Register:
        """Return an operand as one register."""
        if isinstance(operand, tuple):
            return self.native("tuple_of", *map(self.whole, operand))
        return operand

    def value(self, node: ast.expr) -> Register:
        """Translate an expression, and return the register of its value. That may be a variable's own."""
        if known := self.known(node):
            return self._constant(known, node)
        match node:
            case Held():
                return self.whole(node.operand)
            case ast.Constant() | ast.Tuple() | ast.UnaryOp() if (literal := literal_in(node)) is not MISSING:
                return self.builder.literal(literal)
            case ast.Name():
                return self._variable(node)
            case ast.Tuple(elts=items) if not has_star(items):
                return self.whole(self.operand(node))
            case ast.Tuple(elts=items):
                return self.operate(tuple, self.list_of(items))
            case ast.List(elts=items):
                return self.list_of(items)
            # Python may make a set of several constants from a frozenset, which can give them another order.
            case ast.Set(elts=items) if not has_star(items) and (len(items) < 2 or not _are_constant(items)):
                return self.operate(set, self.list_of(items))
            case ast.Dict():
                return self._dict(node)
            case ast.BinOp():
                return self.operate(
                    library.BINARY[type(node.op)], self.value(node.left), self.value(node.right)
                )
            case ast.UnaryOp():
                return self.operate(library.UNARY[type(node.op)], self.value(node.operand))
            case ast.BoolOp():
                return self._first_deciding(node)
            case ast.Compare():
                return self._compare(node)
            case ast.IfExp():
                result = self.builder.register()
                self.choose(node, lambda branch: self.builder.move(self.value(branch), result))
                return result
            case ast.NamedExpr():
                result = self.value(node.value)
                self.builder.changes += 1
                self.assign(node.target, result)
                return result
            case ast.Subscript():
                return self._subscript(node)
            case ast.Attribute(ast.Call(kind, [text], []), "name" | "stem" | "suffix") if self._names(
                kind, Path
            ):
                return self.operate(library.part_of_path, self.value(text), self.builder.literal(node.attr))
            case ast.Attribute(attr=name) if not name.startswith("_"):
                # The evaluator asks CPython only about inert objects.
                return self.operate(getattr, self.value(node.value), self.builder.literal(name))
            case ast.JoinedStr(values=parts):
                return self.native("concat", *map(self.value, parts))
            case ast.FormattedValue():
                return self._formatted(node)
            case ast.Call():
                return self.call(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp():
                return self.comprehension(node)
        raise Refusal(f"uses {quoted(node)}")

    def list_of(self, items: Sequence[ast.expr]) -> Register:
        """Translate the items of a display into a list."""
        if not has_star(items):
            return self.native("list_of", *map(self.value, items))
        made = self.native("list_of")
        for item in items:
            if isinstance(item, ast.Starred):
                self.append_each(item.value, made)
            else:
                self.native(".append", made, self.value(item))
        return made

    def append_each(self, node: ast.expr, made: Register) -> None:
        """Append the items of an expression to a list that the user's code cannot see yet."""

        def append(item: Operand) -> None:
            self.native(".append", made, self.whole(item))

        self.each(node, append)

    def _dict(self, node: ast.Dict) -> Register:
        names = {key.value for key in node.keys if isinstance(key, ast.Constant) and type(key.value) is str}
        pairs = list(zip(node.keys, node.values, strict=True))
        if len(names) == len(pairs):
            return self.native("dict_of", *(self.value(part) for pair in pairs for part in pair if part))
        made = self.native("dict")
        for key, item in pairs:
            if key is None:  # It is `**item`.
                self.native(".update", made, self.native("mapping", self.value(item)))
            else:
                self.native("setitem", made, self.value(key), self.value(item))
        return made

    def _subscript(self, node: ast.Subscript) -> Register:
        container = self.value(node.value)
        if not isinstance(node.slice, ast.Slice):
            return self.operate(operator.getitem, container, self.value(node.slice))
        bounds = [node.slice.lower, node.slice.upper, *filter(None, [node.slice.step])]
        operands = [self.value(bound) if bound else self.builder.literal(None) for bound in bounds]
        return self.builder.operate("slice", library.sliced, [container, *operands])

    def _formatted(self, node: ast.FormattedValue) -> Register:
        shown = self.value(node.value)
        if node.conversion in _CONVERSIONS:
            shown = self.operate(_CONVERSIONS[node.conversion], shown)
        match node.format_spec:
            case None:  # The operation `str` knows only the types that `format` shows in the same way.
                return self.builder.operate("str", format, [shown])
            case ast.JoinedStr(values=[ast.Constant() as spec]) | spec:
                return self.operate(format, shown, self.value(spec))

    # Conditions

    def jump(self, condition: ast.expr, label: Label, *, when: bool) -> None:
        """Translate a condition into a jump that is taken when it is true, or when it is false."""
        match condition:
            case ast.UnaryOp(op=ast.Not()):
                self.jump(condition.operand, label, when=not when)
            case ast.Compare(ops=[ast.NotIn() | ast.IsNot() as negated]):
                opposite = ast.In() if isinstance(negated, ast.NotIn) else ast.Is()
                self.jump(
                    ast.Compare(condition.left, [opposite], condition.comparators), label, when=not when
                )
            case ast.BoolOp(values=[*first, last]):
                deciding = isinstance(condition.op, ast.Or)
                with self.builder.block() as end:
                    for part in first:
                        self.jump(part, label if when == deciding else end, when=deciding)
                    self.jump(last, label, when=when)
            case _:
                self.builder.add("jump_if" if when else "jump_unless", self.value(condition), to=label)

    def choose(self, node: ast.IfExp, take: Callable[[ast.expr], None]) -> None:
        """Translate a conditional expression, with `take` for whichever branch is chosen."""
        with self.builder.block() as end:
            with self.builder.block() as otherwise:
                self.jump(node.test, otherwise, when=False)
                take(node.body)
                self.builder.add("jump", to=end)
            take(node.orelse)

    def _first_deciding(self, node: ast.BoolOp) -> Register:
        result = self.builder.register()
        with self.builder.block() as end:
            for part in node.values:
                self.builder.move(self.value(part), result)
                if part is not node.values[-1]:
                    self.builder.add(
                        "jump_if" if isinstance(node.op, ast.Or) else "jump_unless", result, to=end
                    )
        return result

    def _compare(self, node: ast.Compare) -> Register:
        left = self.value(node.left)
        if len(node.ops) == 1:
            return self._comparison(left, node.ops[0], node.comparators[0], is_last=True)[0]
        result = self.builder.register()
        with self.builder.block() as end:
            for op, right in zip(node.ops, node.comparators, strict=True):
                holds, left = self._comparison(left, op, right, is_last=right is node.comparators[-1])
                self.builder.move(holds, result)
                self.builder.add("jump_unless", result, to=end)
        return result

    def _comparison(
        self, left: Register, op: ast.cmpop, node: ast.expr, *, is_last: bool
    ) -> tuple[Register, Register]:
        """Translate one link of a comparison, and return its result and its right side."""
        if type(op) in library.COMPARISONS:
            right = self.value(node)
            return self.operate(library.COMPARISONS[type(op)], left, right), right
        if isinstance(op, ast.In | ast.NotIn):
            right = self._searched(node) if is_last else self.value(node)
            result = self.operate(operator.contains, right, left)
        elif isinstance(node, ast.Constant) and (node.value is None or type(node.value) is bool):
            right = self.value(node)
            result = self.native("is_", left, right)
        else:  # A value has no identity.
            raise Refusal(f"tests whether something is {quoted(node)}")
        return (self.native("not_", result) if isinstance(op, ast.NotIn | ast.IsNot) else result), right

    def _searched(self, node: ast.expr) -> Register:
        """Translate the right side of `in`. A display of constants is made once, as Python makes it."""
        if isinstance(node, ast.List | ast.Set):
            members = literal_in(ast.Tuple(node.elts, ast.Load()))
            if members is not MISSING:
                return self.builder.constant(frozenset(members) if isinstance(node, ast.Set) else members)
        return self.value(node)

    # Targets

    def assign(self, target: ast.expr, operand: Operand) -> None:
        """Translate the setting of a target."""
        match target:
            case ast.Name():
                self.builder.move(self.whole(operand), self.own_variable(target))
            case ast.Subscript(value=container, slice=index) if not isinstance(index, ast.Slice):
                self.change("setitem", self.changeable(container), self.value(index), self.whole(operand))
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                self._unpack(targets, operand)
            case _:
                raise Refusal(f"assigns to {quoted(target)}")

    def own_variable(self, node: ast.Name) -> Register:
        """Return the register of a variable that is to be set."""
        variable = self.scope.variables.get(node.id)
        if not isinstance(variable, int):
            raise Refusal(f"assigns to {quoted(node)}")
        return variable

    def changeable(self, node: ast.expr) -> Register:
        """Translate an expression whose value is about to be changed."""
        if self.known(node):
            raise Refusal(f"changes {quoted(node)}, which outlasts the record")
        return self.value(node)

    def _unpack(self, targets: list[ast.expr], operand: Operand) -> None:
        if has_star(targets):
            parts: Sequence[Operand] = self._around_star(targets, self.whole(operand))
        elif isinstance(operand, tuple) and len(operand) == len(targets):
            # As in `a, b = b, a`, a part may be a variable that is about to be set.
            names = (node for target in targets for node in ast.walk(target) if isinstance(node, ast.Name))
            set_here = {each for node in names if isinstance(each := self.scope.variables.get(node.id), int)}
            parts = [self._apart_from(set_here, part) for part in operand]
        else:
            sequence = self.builder.operate("sequence", library.listed, [self.whole(operand)])
            variables = [self.own_variable(each) for each in targets if isinstance(each, ast.Name)]
            if len(variables) == len(targets):
                self.builder.add("unpack", sequence, *variables)
                return
            parts = registers = [self.builder.register() for _ in targets]
            self.builder.add("unpack", sequence, *registers)
        for target, part in zip(targets, parts, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, part)

    def _apart_from(self, variables: set[Register], operand: Operand) -> Operand:
        if isinstance(operand, tuple):
            return tuple(self._apart_from(variables, part) for part in operand)
        return self.builder.copy(operand) if operand in variables else operand

    def _around_star(self, targets: list[ast.expr], source: Register) -> list[Register]:
        """Return the part of a sequence for each target, of which one is starred."""
        literal, items = self.builder.literal, self.operate(list, source)
        star = next(place for place, target in enumerate(targets) if isinstance(target, ast.Starred))
        after = len(targets) - star - 1
        self.builder.require(self.operate(operator.ge, self.operate(len, items), literal(star + after)))
        parts = [self.native("getitem", items, literal(place)) for place in (*range(star), *range(-after, 0))]
        parts.insert(star, self.native("slice", items, literal(star), literal(-after or None)))
        return parts


def has_star(nodes: Sequence[ast.expr]) -> bool:
    return any(isinstance(node, ast.Starred) for node in nodes)


def literal_in(node: ast.expr) -> Any:
    """Return the value of a constant, a negative number or a tuple of those, and otherwise MISSING."""
    match node:
        case ast.Constant(value=value):
            return value if pure.is_inert(type(value)) else MISSING
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number) | float(number))):
            return -number
        case ast.Tuple(elts=items):
            values = tuple(map(literal_in, items))
            return MISSING if any(value is MISSING for value in values) else values
    return MISSING


def _are_constant(nodes: Sequence[ast.expr]) -> bool:
    """Return whether Python may work all of these out when it compiles them."""
    return not any(isinstance(part, ast.Name | ast.Call) for node in nodes for part in ast.walk(node))
