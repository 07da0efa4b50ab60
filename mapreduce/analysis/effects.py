"""Whether a function keeps state between calls, and whether it is pure.

The answers hold for arguments of the built-in types, and for the values that its names have now. Every name
and attribute that it mentions is looked up and must be known to be harmless, so it does not matter which of
them it calls. To count as pure, it must also change only what it has certainly made itself.

To vet a value is to check that it is harmless in that sense, or else to raise _Unknown. A variable is the
function's own if it only ever holds what the function has made.
"""

import ast
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import TypeGuard

from mapreduce.analysis import pure
from mapreduce.analysis.mentions import mentions_of, nested
from mapreduce.analysis.syntax import (
    MISSING,
    Definition,
    bound_by,
    definition_of,
    nodes_in,
    parents_in,
    positional_parameters,
    static_attribute,
    unbound,
    value_named,
)

# Expressions that always give a new object, or one that cannot be changed.
_MADE_HERE = (
    *(ast.Constant, ast.JoinedStr, ast.List, ast.Tuple, ast.Set, ast.Dict),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.BinOp, ast.UnaryOp, ast.Compare),
)
_UNKNOWN_STATEMENTS = {
    ast.Global: "assigns to a global",
    ast.Import: "imports a module",
    ast.ImportFrom: "imports a module",
    ast.ClassDef: "defines a class",
    ast.Await: "awaits",
}


@dataclass(frozen=True)
class Effects:
    """What a function may do besides giving a result.

    Each field is None for "certainly not", and otherwise says why it is "perhaps".
    """

    keeps_state: str | None  # One call affects a later one, or anything outside the function.
    changes_arguments: str | None

    @property
    def why_impure(self) -> str | None:
        return self.keeps_state or self.changes_arguments


def effects_of(callee: object, harmless: Collection[str] = ()) -> Effects:
    """Examine a function or a bound method, with all the helpers that it names.

    `harmless` are attributes of `self` that the caller knows to be safe, such as "context.count".
    """
    examination = _Examination(harmless)
    try:
        examination.vet(callee, getattr(callee, "__name__", type(callee).__name__))
    except _Unknown as unknown:
        return Effects(str(unknown), str(unknown))
    change = examination.change
    if change and examination.shared:
        return Effects(f"{change}, which may be or lie in {examination.shared}", change)
    return Effects(None, change)


class _Unknown(Exception):
    """The function does something whose effects are not known."""


class _Examination:
    """Collects what is found while one function and its helpers are examined."""

    def __init__(self, harmless: Collection[str]) -> None:
        self.harmless = harmless
        self.change: str | None = None  # the first change to something that the function did not make
        self.shared: str | None = None  # the first list, set or dict that it names, and that outlasts a call
        self._seen: set[tuple[FunctionType, int]] = set()

    def vet(self, value: object, name: str) -> None:
        """Raise _Unknown unless using this value can have no other effect than a change to built-in data."""
        if pure.is_constant(value) or pure.is_pure_function(value):
            return
        if pure.is_data(value):
            self.shared = self.shared or name
            return
        if not (found := unbound(value)):
            raise _Unknown(f"it uses {name}, whose effects are not known")
        function, given = found
        owner = given[0] if given else MISSING
        # Each function is examined once for each object, which also ends a recursion.
        if (function, id(owner)) in self._seen:
            return
        self._seen.add((function, id(owner)))
        if not (definition := definition_of(function)):
            raise _Unknown(f"the source of {name} cannot be found")
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self.vet(default, f"a default argument of {name}")
        _Body(self, function, definition, owner).examine()


class _Body:
    """Examines the statements of one function.

    The functions and comprehensions in it count as part of it, with the same variables. `owner` is the object
    of a bound method, or MISSING for a plain function.
    """

    def __init__(
        self, examination: _Examination, function: FunctionType, definition: Definition, owner: object
    ):
        self._examination, self._function, self._owner = examination, function, owner
        self._nodes, self._parents = list(nodes_in(definition)), parents_in(definition)
        code = function.__code__
        self._outer = {*code.co_freevars, *mentions_of(nested(code)).variables}  # names from outside it
        parameters = positional_parameters(definition)
        self._self = parameters[0] if parameters and owner is not MISSING else None
        self._own = self._own_variables(definition)

    def examine(self) -> None:
        """Note each change that the function may make, and raise _Unknown for what cannot be judged."""
        if self._owner is not MISSING and not self._self:
            raise _Unknown(f"{self._function.__name__} has no parameter for its object")
        for node in self._nodes:
            if doing := _UNKNOWN_STATEMENTS.get(type(node)):
                raise _Unknown(f"it {doing}{self._place(node)}")
            bound = bound_by(node)
            if bound and (bound in self._outer or bound == self._self):
                raise _Unknown(f"it assigns to {bound}{self._place(node)}")
            match node:
                case ast.Name(id=name) if name == self._self:
                    self._follow(node, self._owner)
                case ast.Name(id=name) if name in self._outer:
                    self._follow(node, value_named(name, self._function))
                case ast.Attribute(ctx=ast.Store() | ast.Del()):
                    raise _Unknown(f"it assigns to {ast.unparse(node)}{self._place(node)}")
                case ast.Attribute(attr=attribute) if not self._is_looked_up(node):
                    self._vet_attribute(node, attribute)
                case ast.Subscript(ctx=ast.Store() | ast.Del()):
                    self._changes(node.value)
                case ast.AugAssign(target=target):  # `+=` extends a list in place.
                    self._changes(target)
                case ast.MatchClass():
                    raise _Unknown(f"it matches a class{self._place(node)}")

    def _follow(self, node: ast.expr, value: object) -> None:
        """Vet what a name leads to, through the attributes of modules, classes and the method's object."""
        parent = self._parents.get(node)
        while isinstance(parent, ast.Attribute) and not _is_known(value):
            if self._is_harmless(parent):
                return
            if not isinstance(parent.ctx, ast.Load):
                raise _Unknown(f"it assigns to {ast.unparse(parent)}{self._place(parent)}")
            node, value = parent, static_attribute(value, parent.attr)
            parent = self._parents.get(node)
        # Any attributes that remain in the chain are those of built-in types.
        if isinstance(parent, ast.Attribute):
            self._vet_attribute(parent, parent.attr)
        self._examination.vet(value, f"{ast.unparse(node)}{self._place(node)}")
        while isinstance(parent, ast.Attribute):
            parent = self._parents.get(parent)
            if isinstance(parent, ast.Attribute):
                self._vet_attribute(parent, parent.attr)

    def _is_harmless(self, node: ast.Attribute) -> bool:
        """Return whether a chain of attributes starts at `self` and is listed as harmless."""
        outermost: ast.AST = node
        while isinstance(self._parents.get(outermost), ast.Attribute):
            outermost = self._parents[outermost]
        root, _, path = ast.unparse(outermost).partition(".")
        return root == self._self and path in self._examination.harmless

    def _is_looked_up(self, node: ast.expr) -> bool:
        """Return whether a node is a chain of attributes that `_follow` looks at."""
        while isinstance(node, ast.Attribute):
            node = node.value
        return isinstance(node, ast.Name) and (node.id in self._outer or node.id == self._self)

    def _vet_attribute(self, node: ast.Attribute, attribute: str) -> None:
        """Raise _Unknown unless built-in types have this attribute, and note if it changes its object."""
        if attribute not in pure.ATTRIBUTES:
            raise _Unknown(f"it uses {ast.unparse(node)}{self._place(node)}, whose effects are not known")
        if attribute in pure.MUTATORS:
            self._changes(node.value)

    def _changes(self, node: ast.expr) -> None:
        """Note that the function changes this value, unless it has made that itself."""
        if not self._is_made_here(node, self._own):
            change = f"it changes {ast.unparse(node)}{self._place(node)}"
            self._examination.change = self._examination.change or change

    def _own_variables(self, definition: Definition) -> set[str]:
        """Return the variables that only ever hold what the function has made."""
        assignments = list(self._assignments())
        simple = {id(target) for target, _ in assignments}
        others = [node for node in (*self._nodes, *ast.walk(definition.args)) if id(node) not in simple]
        # A variable that is also bound in another way, as a parameter or by a loop, may hold anything.
        own = {target.id for target, _ in assignments} - set(map(bound_by, others))
        # A variable that drops out may have been assigned to others, so this repeats until none does.
        while True:
            doubtful = {
                target.id
                for target, value in assignments
                if target.id in own and not self._is_made_here(value, own)
            }
            if not doubtful:
                return own
            own -= doubtful

    def _assignments(self) -> Iterator[tuple[ast.Name, ast.expr]]:
        """Yield each variable that is plainly assigned to, with the expression that it gets."""
        for node in self._nodes:
            match node:
                case ast.Assign(targets=targets, value=value):
                    for target in targets:
                        yield from _paired(target, value)
                case (
                    ast.AnnAssign(target=target, value=ast.expr() as value)
                    | ast.NamedExpr(target=target, value=value)
                ):
                    yield from _paired(target, value)
                case ast.AugAssign(target=ast.Name() as target):  # It keeps its value, or gets a new one.
                    yield target, target

    def _is_made_here(self, node: ast.expr, own: Collection[str]) -> bool:
        """Return whether the function has certainly made this value, given its `own` variables."""
        match node:
            case ast.Name(id=name):
                return name in own
            case ast.IfExp():
                return self._is_made_here(node.body, own) and self._is_made_here(node.orelse, own)
            case ast.Call(keywords=[_, *_]) if ast.unparse(node.func).endswith("loads"):
                return False  # A hook, as in `json.loads(text, object_hook=f)`, may give any object.
            case ast.Call(func=ast.Name(id=name)):
                callee = value_named(name, self._function) if name in self._outer else None
                # MAKERS names the functions and methods whose result is never something that they were given.
                return pure.is_pure_function(callee) and getattr(callee, "__name__", "") in pure.MAKERS
            case ast.Call(func=ast.Attribute(attr=method) as callee):
                return method in pure.MAKERS and not self._is_users(callee)
        return isinstance(node, _MADE_HERE)

    def _is_users(self, node: ast.expr) -> bool:
        """Return whether a chain of attributes leads to a function of the user's, whatever its name."""
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        if not (isinstance(node, ast.Name) and self._is_looked_up(node)):
            return False
        value = self._owner if node.id == self._self else value_named(node.id, self._function)
        for attribute in attributes:
            if not _is_known(value):
                value = static_attribute(value, attribute)
        return not _is_known(value)

    def _place(self, node: ast.AST) -> str:
        return f" on line {getattr(node, 'lineno', self._function.__code__.co_firstlineno)}"


def _paired(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.Name, ast.expr]]:
    """Yield each variable with its value, where that is written out, as in `total, seen = 0, set()`."""
    if isinstance(target, ast.Name):
        yield target, value
    elif _is_plain_tuple(target) and _is_plain_tuple(value):
        for each_target, each_value in zip(target.elts, value.elts, strict=False):
            yield from _paired(each_target, each_value)


def _is_plain_tuple(node: ast.expr) -> TypeGuard[ast.Tuple]:
    return isinstance(node, ast.Tuple) and not any(isinstance(each, ast.Starred) for each in node.elts)


def _is_known(value: object) -> bool:
    """Return whether a value's attributes are those of a built-in type."""
    return pure.is_constant(value) or pure.is_data(value) or pure.is_pure_function(value)
