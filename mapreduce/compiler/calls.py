"""Translates calls of library functions and of the methods of values."""

import ast
import heapq
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from types import BuiltinFunctionType, MethodDescriptorType
from typing import Any

from mapreduce.analysis import pure
from mapreduce.compiler import library
from mapreduce.compiler.arguments import call_function, call_method, call_spreading
from mapreduce.compiler.expressions import has_star, literal_in, quoted
from mapreduce.compiler.names import Held, Operand
from mapreduce.compiler.patterns import LIMITS, Patterns
from mapreduce.compiler.program import Refusal, Register
from mapreduce.context import Context

KeyFunction = Callable[[Operand], Register]  # translates a call of what is given as `key=`


class Calls(Patterns):
    """The part of the translator that knows the library."""

    @abstractmethod
    def is_helper(self, node: ast.expr) -> bool:
        """Return whether an expression calls a function of the user's."""

    @abstractmethod
    def inline_value(self, node: ast.Call) -> Register:
        """Write out a function of the user's, and return the register of its result."""

    def call(self, node: ast.Call) -> Register:
        if self.is_lazy(node) and self.iterator_maker(node) is not range:
            raise Refusal(f"uses {quoted(node)} other than to go through it")
        if self.is_helper(node):
            return self.inline_value(node)
        if self.context_of(node.func, Context.count):
            return self._count(node)
        known = self.known(node.func)
        if known and is_pure(known.value):
            return self._function(self.fixed(known), node)
        if not known and isinstance(node.func, ast.Attribute):
            return self._method(node.func.value, node.func.attr, node)
        raise Refusal(f"calls {quoted(node.func)}")

    def arguments(
        self, node: ast.Call, collected: int | None = None
    ) -> tuple[list[Register], tuple[str, ...]]:
        """Translate a call's arguments. The one at the position `collected` may be an iterator."""
        if has_star(node.args) or not all(keyword.arg for keyword in node.keywords):
            raise Refusal(f"unpacks arguments in {quoted(node)}")
        nodes = [*node.args, *(keyword.value for keyword in node.keywords)]
        keywords = tuple(str(keyword.arg) for keyword in node.keywords)
        if collected is None or collected >= len(node.args) or not self.is_lazy(nodes[collected]):
            return [self.value(each) for each in nodes], keywords
        # Python takes the items only once it has all the arguments, so what one changes, the others may see.
        with self._changing_nothing(node) if len(nodes) > 1 else nullcontext():
            operands = [
                self.collected(each) if each is nodes[collected] else self.value(each) for each in nodes
            ]
        return operands, keywords

    @contextmanager
    def _changing_nothing(self, node: ast.expr) -> Iterator[None]:
        """Refuse a call if the code inside changes anything, since that is not run in Python's order."""
        changes = self.builder.changes
        yield
        if self.builder.changes != changes:
            raise Refusal(f"changes something in the middle of {quoted(node)}")

    def _taken_one_by_one(self, node: ast.expr) -> ast.expr:
        """List the items for a function that looks at each as it comes, and freeze each as it is then."""
        if not self.is_lazy(node):
            return node
        made = self.native("list_of")

        def append(operand: Operand) -> None:
            item = self.whole(operand)
            self.native("freeze", item)
            self.native(".append", made, item)

        self.each(node, append)
        return Held(made)

    def _count(self, node: ast.Call) -> Register:
        operands, keywords = self.arguments(node)
        if not (0 < len(operands) <= 2 and keywords in ((), ("n",)) and node.args):
            raise Refusal(f"uses {quoted(node)}")
        self.builder.changes += 1
        self.builder.add("count", *operands, self.builder.literal(1))
        return self.builder.literal(None)

    def _function(self, function: Any, node: ast.Call) -> Register:
        """Translate a call of a pure library function."""
        if has_star(node.args):
            return call_spreading(self.builder, function, *self.spread_arguments(node))
        is_plain = not node.keywords
        if function is sorted and len(node.args) == 1:
            has_key = any(keyword.arg != "reverse" for keyword in node.keywords)
            return self._sorted(self._sequence(node.args[0], "sequence" if has_key else "sortable"), node)
        if function in (min, max) and node.args and not (is_plain and len(node.args) > 1):
            return self._extreme(
                library.position_of_min if function is min else library.position_of_max, node
            )
        if function in (heapq.nlargest, heapq.nsmallest) and len(node.args) == 2:
            return self._best(node, is_largest=function is heapq.nlargest)
        if function in (any, all) and is_plain and len(node.args) == 1:
            return self._first_that_is(node.args[0], deciding=function is any)
        if function is next and is_plain and 0 < len(node.args) <= 2:
            return self._first(*node.args)
        if of_pattern := self.as_method_of_pattern(function, node):
            return self.call(of_pattern)
        if (made := self.made_once(function, node)) is not None:
            return made
        if function is dict and is_plain and len(node.args) == 1:
            node = ast.Call(node.func, [self._taken_one_by_one(node.args[0])], [])
        operands, keywords = self.arguments(node, library.consumed_position(function))
        return call_function(self.builder, function, operands, keywords)

    def _method(self, owner: ast.expr, name: str, node: ast.Call) -> Register:
        """Translate a call of a method of some value."""
        if name == "sort" and not node.args:
            return self._sorted(self.changeable(owner), node, in_place=True)
        if name in library.MUTATORS:
            return self._mutator(self.changeable(owner), name, node)
        if name == "_asdict" and not (node.args or node.keywords):
            return self.operate(library.named_tuple_as_dict, self.value(owner))
        if name == "_replace" and not node.args:
            receiver = self.value(owner)
            operands, keywords = self.arguments(node)
            changes = zip(map(self.builder.literal, keywords), operands, strict=True)
            return self.operate(library.named_tuple_with, receiver, *chain.from_iterable(changes))
        if name in pure.MUTATORS or name not in pure.ATTRIBUTES | pure.READ_THE_ZONE:
            raise Refusal(f"calls {quoted(node.func)}")
        if name in LIMITS and not has_star(node.args):
            node = _with_limit_by_position(node, *LIMITS[name])
        if name == "sub" and len(node.args) == 2 and not node.keywords and self._is_function(node.args[0]):
            return self.substitute_results(owner, *node.args)
        if name == "format" and (fields := self.fields_in(owner, node)):
            return self.formatted(fields, self.arguments(node)[0])
        receiver = self.value(owner)
        operands, keywords = self.arguments(node, 0 if name == "join" else None)
        return call_method(self.builder, name, [receiver, *operands], keywords)

    def _is_function(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Lambda) or self.is_helper(ast.Call(node, [], []))

    def _mutator(self, receiver: Register, name: str, node: ast.Call) -> Register:
        if node.keywords:
            raise Refusal(f"gives keywords in {quoted(node)}")
        if name not in ("extend", "update") or len(node.args) != 1 or not self.is_lazy(node.args[0]):
            return self.change(f".{name}", receiver, *self.arguments(node)[0])

        def add(item: Operand) -> None:  # Each goes in at once, since the iterator may look at the receiver.
            self.change(f".{name}", receiver, self.whole((item,)))

        nothing = self.change(f".{name}", receiver, self.builder.literal(()))
        self.each(node.args[0], add)
        return nothing

    def _sequence(self, node: ast.expr, operation: str = "sequence") -> Register:
        return self.builder.operate(operation, library.listed, [self.collected(node)])

    def _options(self, node: ast.Call, *names: str) -> tuple[KeyFunction | None, dict[str, Register]]:
        """Translate a call's keywords in their order. Return what `key=` gives, and the others by name."""
        key, others = None, {}
        for keyword in node.keywords:
            if keyword.arg in names:
                others[keyword.arg] = self.builder.copy(self.value(keyword.value))
            elif keyword.arg != "key":
                raise Refusal(f"gives an unknown keyword in {quoted(node)}")
            elif literal_in(keyword.value) is not None:
                key = self.function_of_one(keyword.value)
        return key, others

    def keys_of(self, items: Register, key: KeyFunction | None) -> Register:
        """Return the list of what `key=` gives for each item, or the items if there is no such function."""
        if not key:
            return items
        keys = self.native("list_of")

        def append(item: Operand) -> None:
            self.native(".append", keys, key(item))

        self.each(Held(items), append)
        return keys

    def _sorted(self, items: Register, node: ast.Call, *, in_place: bool = False) -> Register:
        """Translate `sorted`, or a list's `sort`."""
        with self._changing_nothing(node):
            key, options = self._options(node, "reverse")
            unsorted = self.operate(list, items) if in_place else items
            if in_place:  # While Python sorts a list, `key=` finds it empty.
                self.native("take_over", items, self.native("list_of"))
            reverse = options.get("reverse", self.builder.literal(False))
            positions = self.operate(library.ranking, self.keys_of(unsorted, key), reverse)
        result = self.native("picked", unsorted, positions)
        return self.change("take_over", items, result) if in_place else result

    def _best(self, node: ast.Call, *, is_largest: bool) -> Register:
        """Translate `nlargest` or `nsmallest`."""
        with self._changing_nothing(node):
            most = self.value(node.args[0])
            items = self._sequence(self._taken_one_by_one(node.args[1]))
            keys = self.keys_of(items, self._options(node)[0])
        # CPython is not asked: for items that are only partly ordered, their source's kind matters too.
        positions = self.native("top_ranking", keys, self.builder.literal(is_largest), most)
        return self.native("picked", items, positions)

    def _extreme(self, position_of: Callable[..., int], node: ast.Call) -> Register:
        """Translate `min` or `max`."""
        builder, is_of_one = self.builder, len(node.args) == 1
        result = builder.register()
        with self._changing_nothing(node) if node.keywords else nullcontext(), builder.block() as end:
            if is_of_one:
                items = self._sequence(self._taken_one_by_one(node.args[0]))
            else:
                items = self.whole(tuple(map(self.value, node.args)))
            key, options = self._options(node, "default") if is_of_one else self._options(node)
            if "default" in options:
                builder.move(options["default"], result)
                builder.add("jump_unless", items, to=end)
            position = self.operate(position_of, self.keys_of(items, key))
            builder.move(self.native("getitem", items, position), result)
        return result

    def _first_that_is(self, node: ast.expr, *, deciding: bool) -> Register:
        """Translate `any` or `all`, which stop at the first item that is true, or false."""
        builder = self.builder
        result = builder.copy(builder.literal(deciding))
        with builder.block() as end:
            jump = "jump_if" if deciding else "jump_unless"
            self.each(node, lambda item: builder.add(jump, self.whole(item), to=end))
            builder.move(builder.literal(not deciding), result)
        return result

    def _first(self, node: ast.expr, default: ast.expr | None = None) -> Register:
        """Translate `next`, of an iterator that is made for it."""
        builder, maker = self.builder, self.iterator_maker(node)
        if not (isinstance(node, ast.GeneratorExp) or (maker and maker is not range)):
            raise Refusal(f"takes the next of {quoted(node)}")
        result = builder.register()
        if default:
            with self._changing_nothing(default):
                builder.move(self.value(default), result)
        with builder.block() as end:

            def take(item: Operand) -> None:
                builder.move(self.whole(item), result)
                builder.add("jump", to=end)

            self.each(node, take)
            if not default:
                builder.add("give_up")
        return result


def _with_limit_by_position(node: ast.Call, limit: str, position: int) -> ast.Call:
    """Return a call such as `split(maxsplit=1)` without its keyword, since no operation takes one."""
    before = node.args or [ast.Constant(None)]
    if [keyword.arg for keyword in node.keywords] != [limit] or len(before) != position:
        return node
    return ast.Call(node.func, [*before, node.keywords[0].value], [])


def is_pure(function: object) -> bool:
    """Return whether it is a pure function, a class of records, or a harmless method such as `str.lower`."""
    if pure.is_pure_function(function) or pure.is_record(function):
        return True
    if not isinstance(function, BuiltinFunctionType | MethodDescriptorType):
        return False
    owner = getattr(function, "__objclass__", None) or getattr(function, "__self__", None) or str
    is_harmless = function.__name__ in (pure.ATTRIBUTES | pure.READ_THE_ZONE) - pure.MUTATORS
    return is_harmless and isinstance(owner, type) and getattr(owner, function.__name__, None) == function
