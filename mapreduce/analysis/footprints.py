"""Finds the footprint of some of the user's objects: all the code, data and libraries that they can reach.

It walks the live objects, and follows the names in their code.
"""

import gc
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from mapreduce.analysis import pure
from mapreduce.analysis.assignments import attributes_set, names_set
from mapreduce.analysis.mentions import Mentions, mentions_of, nested, possible_imports

MOST_OBJECTS = 200_000
_ATOMS = frozenset({str, bytes, int, float, bool, type(None)})
# Objects of these types cannot change, though what they hold may.
_HOLDERS = (tuple, frozenset, MethodType, BuiltinFunctionType, staticmethod, classmethod, property)


@dataclass
class Footprint:
    """What some objects can reach. Libraries' own functions and variables are no part of it."""

    codes: list[CodeType] = field(default_factory=list)
    mentions: Mentions = field(default_factory=Mentions)
    data: dict[int, object] = field(default_factory=dict)  # the objects that can change, by id
    definitions: dict[int, Any] = field(default_factory=dict)  # the user's functions, classes and modules
    libraries: set[str] = field(default_factory=set)  # the other modules that it reaches, except mapreduce's
    members: set[str] = field(default_factory=set)  # the attributes that the user's own objects have
    is_whole: bool = True  # Otherwise there were too many objects, and it may reach anything.

    def shared_with(self, other: "Footprint") -> str | None:
        """Name something through which one of the two could affect the other, if there is anything."""
        # Both hold one object that can change.
        for number in self.data.keys() & other.data.keys():
            return f"a {type(self.data[number]).__name__}"
        # One sets a global that the other reads.
        for one, another in ((self, other), (other, self)):
            for name in sorted(names_set(one.codes) & another.mentions.variables):
                return f"the variable {name}"
        # A function, class or module that both reach can carry state, but only if something is set on it.
        if attributes_set([*self.codes, *other.codes]) or self._rebinds_in_module(other):
            for number in self.definitions.keys() & other.definitions.keys():
                return str(self.definitions[number].__name__)
        return None

    def _rebinds_in_module(self, other: "Footprint") -> bool:
        """Return whether either may set a global that the other reads as an attribute of its module."""
        pairs = ((self, other), (other, self))
        return any(
            names_set(one.codes) & another.mentions.attributes & vars(module).keys()
            for one, another in pairs
            for module in another.definitions.values()
            if isinstance(module, ModuleType)
        )


def footprint_of(
    roots: Iterable[object],
    *,
    is_users: Callable[[str], bool],
    is_ours: Callable[[str], bool],
    record_classes: Iterable[type] = (),
) -> Footprint:
    """Return the footprint of the objects in `roots`.

    Given a module's name, `is_users` says whether it is the user's, and `is_ours` whether it is mapreduce's.
    Records may be objects of the `record_classes`, so any member of those counts if the code names it.
    """
    walk = _Walk(list(roots), is_users, is_ours)
    for cls in record_classes:
        walk.add_namespace(cls)
    return walk.run()


class _Walk:
    """Visits each object once, and then whatever it holds or its code names."""

    def __init__(self, roots: list[object], is_users: Callable[[str], bool], is_ours: Callable[[str], bool]):
        self._found = Footprint()
        self._waiting = roots
        self._seen: dict[int, object] = {}
        self._namespaces: list[Any] = []  # classes and modules, whose members count only if they are named
        # A library's own mapper runs as the user's does, so its classes are looked into as well. Such a
        # class is recognised by its attribute `context`.
        bases = (base for root in roots for base in type(root).__mro__ if hasattr(base, "context"))
        self._mappers_modules = {base.__module__ for base in bases if not is_ours(base.__module__)}
        self._is_users, self._is_ours = is_users, is_ours

    def run(self) -> Footprint:
        """Walk until nothing new is found, or there is too much."""
        # The code that each round finds may name more members of the classes and modules that are known.
        while self._waiting:
            while self._waiting:
                if len(self._seen) > MOST_OBJECTS:
                    self._found.is_whole = False
                    return self._found
                self._visit(self._waiting.pop())
            self._add_named_members()
        return self._found

    def _counts(self, module: object) -> bool:
        """Return whether a module's code is to be looked into."""
        return isinstance(module, str) and (module in self._mappers_modules or self._is_users(module))

    def _visit(self, obj: Any) -> None:
        """Add an object to the footprint if it is new, and queue the objects that it refers to."""
        if type(obj) in _ATOMS or id(obj) in self._seen:
            return
        self._seen[id(obj)] = obj
        if type(obj) is FunctionType:
            self._visit_function(obj)
        elif issubclass(type(obj), type):
            self._visit_class(obj)
        elif issubclass(type(obj), ModuleType):
            self._found.mentions.add_module(obj.__name__)
            if self._counts(obj.__name__):
                self._found.definitions[id(obj)] = obj
                self.add_namespace(obj)
            else:
                self._add_library(obj.__name__)
        elif not pure.is_constant(obj):
            if type(obj) is BuiltinFunctionType:
                self._add_library(obj.__module__)
                self._found.mentions.variables.add(obj.__name__)  # It may go by another name.
            elif self._counts(type(obj).__module__):
                self._found.members.update(getattr(obj, "__dict__", ()))
            if not issubclass(type(obj), _HOLDERS):
                self._found.data[id(obj)] = obj
            self._waiting.append(type(obj))
            self._waiting += [each for each in gc.get_referents(obj) if type(each) not in _ATOMS]

    def _visit_function(self, function: FunctionType) -> None:
        """Add a function's code and queue all that it holds, names or imports. A library's is only noted."""
        # Even a library's function may hold the user's, as a decorator's wrapper does.
        self._waiting += function.__closure__ or ()
        if not self._counts(function.__globals__.get("__name__")):
            self._found.mentions.add_module(str(function.__module__))
            self._found.mentions.variables.add(function.__name__)
            self._add_library(function.__globals__.get("__name__"))
            return
        codes = list(nested(function.__code__))
        mentions = mentions_of(codes)
        self._found.definitions[id(function)] = function
        self._found.codes += codes
        self._found.mentions.add(mentions)
        self._found.members |= names_set(codes)
        variables = function.__globals__
        self._waiting += [variables[name] for name in mentions.variables & variables.keys()]
        self._waiting += [function.__defaults__, *(function.__kwdefaults__ or {}).values()]
        self._waiting += vars(function).values()
        imported = (name for code in codes for name in possible_imports(code, variables.get("__package__")))
        for name in imported:
            if name in sys.modules:
                self._waiting.append(sys.modules[name])
            elif name.rpartition(".")[0] not in sys.modules:  # Otherwise it is only a member of a module.
                self._add_library(name)

    def _visit_class(self, cls: type) -> None:
        """Add a class, and queue its bases, metaclass and methods. A library's is only noted."""
        if not self._counts(cls.__module__):
            self._add_library(cls.__module__)
            return
        self._found.definitions[id(cls)] = cls
        self.add_namespace(cls)
        self._waiting += [*cls.__bases__, type(cls)]
        for name, member in vars(cls).items():
            # Methods are called without being named. Those that a library has generated do only their job.
            is_generated = type(member) is FunctionType and not self._counts(
                member.__globals__.get("__name__")
            )
            is_method = callable(member) or isinstance(member, classmethod | property)
            if is_method and not (is_generated and name.startswith("__")):
                self._waiting.append(member)

    def add_namespace(self, namespace: Any) -> None:
        """Note a class or module, whose members count once they are named."""
        self._namespaces.append(namespace)
        self._found.members.update(vars(namespace), vars(namespace).get("__annotations__", ()))

    def _add_library(self, module: object) -> None:
        if isinstance(module, str) and not self._is_ours(module):
            self._found.libraries.add(module)

    def _add_named_members(self) -> None:
        """Queue each member of the noted classes and modules that the code found so far may name."""
        mentions = self._found.mentions
        for namespace in self._namespaces:
            for name, member in vars(namespace).items():
                is_named = name in mentions.words or (mentions.finds_attributes and not name.startswith("__"))
                if is_named and type(member) not in _ATOMS and id(member) not in self._seen:
                    self._waiting.append(member)
