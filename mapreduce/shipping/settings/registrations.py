"""Sends the user's functions and classes that the program has registered outside their own module."""

import abc
import copyreg
import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial, singledispatchmethod
from operator import attrgetter
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from mapreduce.shipping.settings.setting import Setting

IsUsers = Callable[[object], bool]  # It says whether a function or class is the user's.


class _Registration(NamedTuple):
    """Describes a call that a task must repeat."""

    module: str
    path: str  # the attributes that lead to the function. If empty, loading the arguments is enough.
    arguments: tuple[Any, ...]


def registrations(modules: Iterable[str], names: set[str], is_users: IsUsers) -> Iterator[Setting]:
    """Yield a setting for each registration that a task must repeat.

    `modules` are those that the job's code imports, and `names` those that it or the program uses.
    """
    found = [*_pickling(is_users), *_sqlite()]
    if "codecs" in names:
        found += _codecs(is_users)
    for name in sorted({*modules, "collections.abc", "numbers", "__main__"} & sys.modules.keys()):
        module = sys.modules[name]
        if type(module) is ModuleType:
            found += _in_module(module, names, is_users)
    for module_name, path, arguments in found:
        apply = partial(_call, path, arguments) if path else partial(_hold, arguments)
        yield Setting(module_name, apply, f"registration with {module_name}.{path}", holds_code=True)


def _pickling(is_users: IsUsers) -> Iterator[_Registration]:
    """Yield the user's pickling functions that are registered with `copyreg`."""
    for kind, reduce in vars(copyreg)["dispatch_table"].items():
        if is_users(reduce):
            yield _Registration("copyreg", "pickle", (kind, reduce))


def _sqlite() -> Iterator[_Registration]:
    """Yield the adapters and converters that sqlite3 has, other than its own."""
    if sqlite := sys.modules.get("sqlite3"):
        adapters = [("register_adapter", kind, adapt) for (kind, _), adapt in sqlite.adapters.items()]
        converters = [("register_converter", *entry) for entry in sqlite.converters.items()]
        for register, key, function in adapters + converters:
            if not str(getattr(function, "__module__", "")).startswith("sqlite3"):
                yield _Registration("sqlite3", register, (key, function))


def _codecs(is_users: IsUsers) -> Iterator[_Registration]:
    """Yield the user's codecs and error handlers.

    Python does not list these, so its two tables are found by an entry that each is sure to have.
    """
    search, strict = sys.modules["encodings"].search_function, sys.modules["codecs"].strict_errors
    for table in gc.get_referrers(search, strict):
        if type(table) is list:
            for function in filter(is_users, table):
                yield _Registration("codecs", "register", (function,))
        elif type(table) is dict and table.get("strict") is strict:
            for name, handler in table.items():
                if is_users(handler):
                    yield _Registration("codecs", "register_error", (name, handler))


def _in_module(module: ModuleType, names: set[str], is_users: IsUsers) -> Iterator[_Registration]:
    """Yield what the user has added to a module's classes and generic functions.

    That is subclasses, if the code may list them, virtual subclasses, and cases of `singledispatch`.
    """
    # The main program's functions and classes travel by value, and so bring their registries along.
    by_value = module.__name__ == "__main__"
    for key, value in list(vars(module).items()):
        if {key, "__subclasses__"} <= names and issubclass(type(value), type) and is_users(value):
            subclasses = tuple(filter(is_users, _descendants(value)))
            yield _Registration("builtins" if by_value else module.__name__, "", subclasses)
        if by_value or key not in names:
            continue
        if issubclass(type(value), abc.ABCMeta):
            kinds = filter(is_users, _virtual_subclasses(value))
            for kind in sorted(kinds, key=attrgetter("__qualname__")):
                yield _Registration(module.__name__, f"{key}.register", (kind,))
        for path, generic in _generic_functions(key, value):
            for kind, function in generic.registry.items():
                involves_the_user = is_users(function) or is_users(generic)
                # The case for `object` is the generic function's own body, which needs no registering.
                if involves_the_user and kind is not object and not _is_beside(function, generic):
                    yield _Registration(module.__name__, f"{path}.register", (kind, function))


def _virtual_subclasses(base: type) -> list[Any]:
    """Return the classes that were given to an abstract class's `register`."""
    references, *_ = vars(abc)["_get_dump"](base)
    return [reference() for reference in references]


def _generic_functions(key: str, value: object) -> Iterator[tuple[str, Any]]:
    """Yield the `singledispatch` functions that a module's variable is or has, each after its path."""
    if type(value) is FunctionType and {"registry", "dispatch"} <= vars(value).keys():
        yield key, value
    elif issubclass(type(value), type):
        for name, member in vars(value).items():
            if type(member) is singledispatchmethod:
                yield f"{key}.{name}", member.dispatcher


def _is_beside(function: object, generic: object) -> bool:
    """Return whether both are in one module, whose import then registers the function again."""
    return getattr(function, "__module__", None) == generic.__module__


def _descendants(kind: type) -> Iterator[type]:
    """Yield a class's subclasses, and theirs in turn."""
    subclasses: list[type] = type.__subclasses__(kind)  # A metaclass's own method wants an argument.
    for subclass in subclasses:
        yield subclass
        yield from _descendants(subclass)


def _call(path: str, arguments: tuple[Any, ...], module: ModuleType) -> None:
    """In a task: repeat a registration."""
    attrgetter(path)(module)(*arguments)


def _hold(classes: tuple[type, ...], module: ModuleType) -> None:
    """In a task: do nothing. Being this function's argument keeps the classes alive, which is all they need.

    A class is among the `__subclasses__()` of its bases for as long as it lives.
    """
