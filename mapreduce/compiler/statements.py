"""Translates statements, and writes out the user's own helpers where they are called."""

import ast
import inspect
import operator
import os
import re
from collections import ChainMap
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType

from mapreduce.analysis import pure
from mapreduce.analysis.standard import is_standard
from mapreduce.analysis.syntax import (
    MISSING,
    Definition,
    body_of,
    bound_by,
    definition_of,
    own_nodes,
    unbound,
)
from mapreduce.compiler import library
from mapreduce.compiler.calls import Calls
from mapreduce.compiler.deques import with_lists_for_deques
from mapreduce.compiler.expressions import Body, has_star, quoted
from mapreduce.compiler.names import Closure, Known, Meaning, Operand, Scope, names_set_in
from mapreduce.compiler.program import Refusal, Register

OnReturn = Callable[[ast.expr | None], None]  # translates what is done with a result, in the callee's scope


@dataclass
class Callee:
    """A function of the user's that is about to be written out."""

    definition: Definition
    function: FunctionType  # itself, or the function that it is defined in
    outer: Scope | None = None  # the scope that it is defined in, if it is a lambda or an inner function
    given: tuple[object, ...] = ()  # the object of a bound method

    @property
    def is_generator(self) -> bool:
        return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(self.definition))


def callee_of(function: object) -> Callee:
    """Return a function or bound method with its syntax tree, or refuse it."""
    if not (found := unbound(function)):
        raise Refusal(f"is a {type(function).__name__}, and no Python function")
    if not (definition := definition_of(found[0])):
        raise Refusal(f"lacks the source of {found[0].__name__}")
    return Callee(definition, found[0], given=found[1])


def is_ours(function: FunctionType) -> bool:
    """Return whether a function is part of mapreduce, as those are that run the operations of datasets."""
    return str(function.__module__).startswith("mapreduce.")


class Statements(Calls):
    """The part of the translator that knows statements and functions."""

    def statements(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            self._locate(statement)
            try:
                self._statement(statement)
            except Refusal as refusal:
                refusal.place = refusal.place or self.builder.place
                raise

    def _locate(self, node: ast.stmt | ast.expr) -> None:
        function = self.scope.function
        file = os.path.basename(function.__code__.co_filename)
        self.builder.place = "" if is_ours(function) else f"{file}:{node.lineno}"

    def _statement(self, node: ast.stmt) -> None:
        builder, scope = self.builder, self.scope
        match node:
            case ast.Pass() | ast.Global() | ast.Expr(value=ast.Constant()):
                pass
            case ast.AnnAssign(target=ast.Name(), value=None):
                pass
            case ast.Expr(value=ast.Yield(value=ast.expr() as item)) if scope.on_yield:
                scope.on_yield(self.operand(item))
            case ast.Expr(value=ast.YieldFrom(value=items)) if scope.on_yield:
                self.each(items, scope.on_yield)
            case ast.Expr():
                self.value(node.value)
            case ast.FunctionDef(name=name) | ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda()):
                self._define(name)
            case (
                ast.Assign(targets=[target], value=value)
                | ast.AnnAssign(target=target, value=ast.expr() as value)
            ):
                self._assignment(target, value)
            case ast.Assign():
                result = builder.copy(self.value(node.value))
                for target in node.targets:
                    self.assign(target, result)
            case ast.AugAssign():
                self._augmented(node)
            case ast.Delete(targets=[ast.Subscript(value=container, slice=index)]):
                self.change(".pop", self.changeable(container), self.value(index))
            case ast.If():
                self._if(node)
            case ast.For():
                self._for(node)
            case ast.While():
                self._while(node)
            case ast.Continue() | ast.Break():
                again, end = scope.loops[-1]
                builder.add("jump", to=end if isinstance(node, ast.Break) else again)
            case ast.Return() if scope.on_return:
                scope.on_return(node.value)
            case ast.Try() if len(scope.callers) > 1 and _may_catch_closing(node):
                raise Refusal("may catch GeneratorExit")
            case ast.Try(finalbody=[]):  # On any exception the real function is called, and runs the handler.
                self.statements([*node.body, *node.orelse])
            case ast.Assert():
                builder.require(self.value(node.test))
            case ast.Raise():
                builder.add("give_up")
            case _:
                raise Refusal(f"has {quoted(node)}")

    def _assignment(self, target: ast.expr, value: ast.expr) -> None:
        if not isinstance(target, ast.Tuple | ast.List):
            self.assign(target, self.value(value))
        elif self.is_lazy(value):
            self.assign(target, self.collected(value))
        else:
            self.assign(target, self.operand(value))

    def _define(self, name: str) -> None:
        closure = self.scope.variables.get(name)
        if not isinstance(closure, Closure) or closure.is_defined is None:
            raise Refusal(f"defines {name} with a default or a decorator, or more than once")
        self.builder.move(self.builder.literal(None), closure.is_defined)

    def _augmented(self, node: ast.AugAssign) -> None:
        match node.target:
            case ast.Name():
                variable = self.own_variable(node.target)
                self.builder.move(self._in_place(self.value(node.target), node), variable)
            case ast.Subscript(value=container, slice=index) if not isinstance(index, ast.Slice):
                place = self.changeable(container), self.value(index)
                self.change("setitem", *place, self._in_place(self.operate(operator.getitem, *place), node))
            case _:
                raise Refusal(f"assigns to {quoted(node.target)}")

    def _in_place(self, left: Register, node: ast.AugAssign) -> Register:
        right = self.value(node.value)
        if isinstance(node.op, ast.Add):  # It extends a list, and leaves to CPython only what cannot change.
            self.builder.changes += 1
            return self.builder.operate("iadd", operator.add, [left, right])
        self.native("immutable", left)
        return self.operate(library.BINARY[type(node.op)], left, right)

    def _if(self, node: ast.If) -> None:
        """Translate a choice. A branch that cannot be compiled may well be rare, so it is left to Python."""
        builder = self.builder
        with builder.block() as end:
            with builder.block() as otherwise:
                self.jump(node.test, otherwise, when=False)
                with builder.or_left_to_python():
                    self.statements(node.body)
                if node.orelse:
                    builder.add("jump", to=end)
            with builder.or_left_to_python():
                self.statements(node.orelse)

    def _for(self, node: ast.For) -> None:
        with self.builder.block() as end:

            def body(item: Operand) -> None:
                self.assign(node.target, item)
                self._loop_body(node.body, end)

            self.each(node.iter, body)
            self.statements(node.orelse)

    def _while(self, node: ast.While) -> None:
        with self.builder.block() as end:
            with self.builder.block() as otherwise:
                top = self._top()
                self.jump(node.test, otherwise, when=False)
                self._loop_body(node.body, end)
                self.builder.add("jump", to=top)
            self.statements(node.orelse)

    def _loop_body(self, body: list[ast.stmt], end: int) -> None:
        loops = self.scope.loops
        with self.builder.block() as again:
            loops.append((again, end))
            try:
                self.statements(body)
            finally:
                loops.pop()

    # Helpers

    def callee_in(self, node: ast.expr) -> Callee | None:
        """Return the function of the user's that an expression calls, if it calls one."""
        if not isinstance(node, ast.Call):
            return None
        if isinstance(node.func, ast.Lambda) and _is_simple(node.func):
            return Callee(node.func, self.scope.function, self.scope)
        closure = self.scope.variables.get(node.func.id) if isinstance(node.func, ast.Name) else None
        if isinstance(closure, Closure):
            return Callee(closure.definition, closure.scope.function, closure.scope)
        known = self.known(node.func)
        found = known and unbound(known.value)
        if not (known and found) or pure.is_pure_function(known.value) or self._is_a_librarys(found[0]):
            return None
        return callee_of(self.fixed(known))

    def _is_a_librarys(self, function: FunctionType) -> bool:
        """Return whether a function is a library's. Those seldom compile, and their sources are long."""
        package, callers = (
            str(each.__module__).partition(".")[0] for each in (function, self.scope.function)
        )
        is_installed = "-packages" in function.__code__.co_filename
        return package != callers and (is_installed or is_standard(package) or package == "mapreduce")

    def is_helper(self, node: ast.expr) -> bool:
        return self.callee_in(node) is not None

    def is_generator(self, node: ast.expr) -> bool:
        callee = self.callee_in(node)
        return bool(callee and callee.is_generator)

    def inline_value(self, node: ast.Call) -> Register:
        result = self.builder.register()

        def take(returned: ast.expr | None) -> None:
            self.builder.move(self.value(returned or ast.Constant(None)), result)

        self.inline(node, take)
        return result

    def inline_generator(self, node: ast.Call, body: Body) -> None:
        self.inline(node, self.discard, body)

    def discard(self, returned: ast.expr | None) -> None:
        """Translate a result that nothing uses."""
        if returned:
            self.value(returned)

    def inline(self, node: ast.Call, on_return: OnReturn, on_yield: Body | None = None) -> None:
        """Write out the function of the user's that a call names."""
        callee = self.callee_in(node)
        if not callee or has_star(node.args) or not all(keyword.arg for keyword in node.keywords):
            raise Refusal(f"unpacks arguments in {quoted(node)}")
        closure = self.scope.variables.get(node.func.id) if isinstance(node.func, ast.Name) else None
        if isinstance(closure, Closure) and closure.is_defined is not None:
            self.builder.add("check", closure.is_defined)
        positional = [self._argument(argument) for argument in node.args]
        keywords = {str(keyword.arg): self._argument(keyword.value) for keyword in node.keywords}
        self.write_out(callee, positional, keywords, on_return, on_yield)

    def _argument(self, node: ast.expr) -> Meaning:
        """Translate an argument for a helper. An object that is no data, such as `self`, stays known."""
        known = self.known(node)
        if (
            known
            and known.value is not MISSING
            and (not self.is_data(known) or isinstance(known.value, re.Pattern))
        ):
            return Known(self.fixed(known))
        return self.builder.copy(self.value(node))

    def write_out(
        self,
        callee: Callee,
        positional: Sequence[Meaning],
        keywords: dict[str, Meaning],
        on_return: OnReturn,
        on_yield: Body | None,
    ) -> None:
        """Translate a function's body. The registers among the arguments become its own variables."""
        if callee.definition in self.scope.callers:
            raise Refusal("calls itself")
        callers, place = (*self.scope.callers, callee.definition), self.builder.place
        if not callee.outer:
            resolve = partial(self._global_named, callee)
            callee = replace(callee, definition=with_lists_for_deques(callee.definition, resolve))
        definition = callee.definition
        if isinstance(definition, ast.AsyncFunctionDef):
            raise Refusal("is async")
        if not callee.outer:
            for part in ("__code__", "__defaults__", "__kwdefaults__"):
                self.builder.depend_on((id(callee.function), part), partial(getattr, callee.function, part))
        arguments = self._bound(callee, [*map(Known, callee.given), *positional], keywords)
        with self.builder.block() as end:

            def leave(returned: ast.expr | None) -> None:
                on_return(returned)
                self.builder.add("jump", to=end)

            scope = self._scope_of(callee, arguments)
            scope.callers = callers
            scope.on_return, scope.on_yield = leave, on_yield
            with self.inside(scope):
                if isinstance(definition, ast.Lambda):
                    self.statements([ast.copy_location(ast.Return(definition.body), definition.body)])
                else:
                    self.statements(definition.body)
                    if not isinstance(body_of(definition)[-1], ast.Return):
                        on_return(None)
        self.builder.place = place

    def _global_named(self, callee: Callee, node: ast.expr) -> object:
        """Return the function or class that an expression in a callee names, if that is no variable's."""
        variables = set(map(bound_by, ast.walk(callee.definition)))
        if any(isinstance(part, ast.Name) and part.id in variables for part in ast.walk(node)):
            return None
        with self.inside(Scope(callee.function, ChainMap())), suppress(Refusal):
            known = self.known(node)
            return self.fixed(known) if known and callable(known.value) else None
        return None

    def _bound(
        self, callee: Callee, positional: list[Meaning], keywords: dict[str, Meaning]
    ) -> dict[str, Meaning]:
        """Return what each of a function's parameters gets."""
        parameters = callee.definition.args
        if parameters.vararg or parameters.kwarg:
            raise Refusal(f"takes any number of arguments in {callee.function.__name__}")
        if callee.outer:
            if keywords or len(positional) != len(parameters.args):
                raise Refusal("calls an inner function with other arguments than one for each parameter")
            return {each.arg: given for each, given in zip(parameters.args, positional, strict=True)}
        signature = inspect.Signature.from_callable(callee.function, follow_wrapped=False)
        try:
            given = signature.bind(*positional, **keywords).arguments
        except TypeError:
            raise Refusal(f"calls {callee.function.__name__} with the wrong arguments") from None
        if list(signature.parameters) != [
            each.arg for each in ast.walk(parameters) if isinstance(each, ast.arg)
        ]:
            raise Refusal(f"has given {callee.function.__name__} another signature")
        return {name: given.get(name, Known(each.default)) for name, each in signature.parameters.items()}

    def _scope_of(self, callee: Callee, arguments: dict[str, Meaning]) -> Scope:
        """Return a new scope for a function, with a register for each of its variables."""
        nodes = own_nodes(callee.definition)
        names = names_set_in(nodes)
        variables: ChainMap[str, Meaning] = callee.outer.variables.new_child() if callee.outer else ChainMap()
        unsteady = frozenset(node.target.id for node in nodes if isinstance(node, ast.NamedExpr))
        if callee.outer:
            unsteady |= callee.outer.unsteady
        scope = Scope(callee.function, variables, unsteady)
        if callee.given:
            (scope.owner,) = callee.given
        if callee.outer and any(isinstance(node, ast.Global | ast.Nonlocal) for node in nodes):
            raise Refusal("declares a global or a nonlocal in an inner function")
        for name in dict.fromkeys(names):
            variables[name] = variable = self.builder.register()
            self.builder.add("clear", target=variable)
        for name, given in arguments.items():
            if name not in names or not isinstance(given, Known):
                variables[name] = given
            elif self.is_data(given):  # It is a default, which the function goes on to replace.
                variables[name] = self.builder.copy(self.builder.constant(given.value))
            else:
                raise Refusal(f"assigns to {name}")
        for name, definition in _inner_functions(nodes):
            if (
                names.count(name) == 1
                and name not in arguments
                and isinstance(defined := variables[name], int)
            ):
                variables[name] = Closure(definition, scope, defined)
        return scope


def _inner_functions(nodes: Sequence[ast.AST]) -> list[tuple[str, Definition]]:
    """Return the simple functions and lambdas that are given a name among these nodes."""
    found: list[tuple[str, Definition]] = []
    for node in nodes:
        match node:
            case ast.FunctionDef(decorator_list=[]) if _is_simple(node):
                found.append((node.name, node))
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda() as function) if _is_simple(
                function
            ):
                found.append((name, function))
    return found


def _may_catch_closing(node: ast.Try) -> bool:
    """Return whether a handler may run when a loop leaves a generator early, which raises at its `yield`."""
    kinds = " ".join(
        ast.unparse(handler.type) if handler.type else "BaseException" for handler in node.handlers
    )
    yields = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node))
    return yields and ("BaseException" in kinds or "GeneratorExit" in kinds)


def _is_simple(definition: Definition) -> bool:
    """Return whether a function has only plain parameters, with no defaults."""
    parameters = definition.args
    return not (parameters.posonlyargs or parameters.kwonlyargs or parameters.defaults)
