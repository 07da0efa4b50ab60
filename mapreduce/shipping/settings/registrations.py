"""The user's functions and classes that the program has registered somewhere outside their own module."""

import abc
import copyreg
import gc
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial, singledispatchmethod
from operator import attrgetter
from types import FunctionType, ModuleType
from typing import Any

from mapreduce.shipping.settings.setting import Setting

IsOwn = Callable[[object], bool]  # of a function or class: whether it is the user's


def registrations(modules: Iterable[str], names: set[str], is_own: IsOwn) -> Iterator[Setting]:
    """`modules` are those that the job's code imports, and `names` those that it or the program uses."""
    found = [*_pickling(is_own), *_sqlite(), *(_codecs(is_own) if "codecs" in names else ())]
    for name in sorted({*modules, "collections.abc", "numbers", "__main__"} & sys.modules.keys()):
        if type(module := sys.modules[name]) is ModuleType:
            found += _in_module(module, names, is_own)
    for module_name, path, arguments in found:
        apply = partial(_call, path, arguments) if path else partial(_keep, arguments)
        yield Setting(module_name, apply, f"registration with {module_name}.{path}", holds_code=True)


_Call = tuple[str, str, tuple[Any, ...]]  # a module, the path to a function in it, and its arguments


def _pickling(is_own: IsOwn) -> Iterator[_Call]:
    for kind, reduce in vars(copyreg)["dispatch_table"].items():
        if is_own(reduce):
            yield "copyreg", "pickle", (kind, reduce)


def _sqlite() -> Iterator[_Call]:
    if sqlite := sys.modules.get("sqlite3"):
        adapters = [("register_adapter", kind, adapt) for (kind, _), adapt in sqlite.adapters.items()]
        converters = [("register_converter", *entry) for entry in sqlite.converters.items()]
        for register, key, function in adapters + converters:
            if not str(getattr(function, "__module__", "")).startswith("sqlite3"):
                yield "sqlite3", register, (key, function)


def _codecs(is_own: IsOwn) -> Iterator[_Call]:
    """Python does not list these, so its two tables are found by an entry that each is sure to have."""
    search, strict = sys.modules["encodings"].search_function, sys.modules["codecs"].strict_errors
    for table in gc.get_referrers(search, strict):
        if type(table) is list:
            yield from (("codecs", "register", (function,)) for function in table if is_own(function))
        elif type(table) is dict and table.get("strict") is strict:
            yield from (("codecs", "register_error", entry) for entry in table.items() if is_own(entry[1]))


def _in_module(module: ModuleType, names: set[str], is_own: IsOwn) -> Iterator[_Call]:
    by_value = module.__name__ == "__main__"  # its functions and classes then bring their registries along
    for key, value in list(vars(module).items()):
        if issubclass(type(value), type) and is_own(value) and {key, "__subclasses__"} <= names:
            yield "builtins" if by_value else module.__name__, "", tuple(filter(is_own, _descendants(value)))
        if by_value or key not in names:
            continue
        if issubclass(type(value), abc.ABCMeta):
            kinds = [kind for ref in vars(abc)["_get_dump"](value)[0] if is_own(kind := ref())]
            for kind in sorted(kinds, key=attrgetter("__qualname__")):
                yield module.__name__, f"{key}.register", (kind,)
        for path, generic in _generic_functions(key, value):
            for kind, function in generic.registry.items():
                is_users = is_own(function) or is_own(generic)
                if is_users and kind is not object and not _is_beside(function, generic):
                    yield module.__name__, f"{path}.register", (kind, function)


def _generic_functions(key: str, value: object) -> Iterator[tuple[str, Any]]:
    if type(value) is FunctionType and {"registry", "dispatch"} <= vars(value).keys():
        yield key, value
    elif issubclass(type(value), type):
        for name, member in vars(value).items():
            if type(member) is singledispatchmethod:
                yield f"{key}.{name}", member.dispatcher


def _is_beside(function: object, generic: object) -> bool:
    """If both are in one module, importing that registers the function again."""
    return getattr(function, "__module__", None) == generic.__module__


def _descendants(kind: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(kind)  # a metaclass would want an argument
    for subclass in subclasses:
        yield subclass
        yield from _descendants(subclass)


def _call(path: str, arguments: tuple[Any, ...], module: ModuleType) -> None:
    attrgetter(path)(module)(*arguments)


def _keep(classes: tuple[type, ...], module: ModuleType) -> None:
    """To load them was enough, since a class is listed by its bases for as long as it lives."""
