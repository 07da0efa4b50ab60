"""Keeps the identity of sentinels, such as `MISSING = object()`, when they are pickled.

A sentinel is an object with no state or behaviour, which is recognised with `is`, so a copy would not do.
Each is therefore pickled as a name, and each process has one object for that name.
"""

import functools
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

# All that the class of a sentinel may define.
_INERT = frozenset(
    {"__repr__", "__str__", "__bool__", "__slots__", "__dict__", "__weakref__", "__module__", "__doc__"}
    | {"__slotnames__", "__firstlineno__", "__static_attributes__", "__annotations__"}
)


class Name(NamedTuple):
    """Says where a sentinel is found: in a module, by a path of attributes."""

    module: str
    path: tuple[str, ...]  # A sentinel that no module holds has a random name in `__main__`.


_objects: dict[Name, object] = {}
_names: dict[int, tuple[Name, object]] = {}  # By id. The object is held, so that its id is not reused.


def name_of(obj: object) -> Name | None:
    """Return the name of an object of the job's code, or None unless it is a sentinel."""
    if not _is_inert(obj):
        return None
    name = _known_name(obj)
    if name is None and type(obj) is object:
        name = Name("__main__", (os.urandom(8).hex(),))
    if name:
        _remember(name, obj)
    return name


def sentinel(name: Name, kind: type) -> object:
    """Return this process's object for that name, making one if its module has none."""
    found = _objects.get(name)
    if type(found) is not kind or not _is_inert(found):  # An earlier task may have given it state.
        found = import_module(name.module)
        for attribute in name.path:
            found = getattr(found, attribute, None)
        if type(found) is not kind:
            found = kind()
        _remember(name, found)
    return found


def look_again() -> None:
    """Forget the memo of the modules' sentinels, since the program may have made more since the last job."""
    _plain_objects.cache_clear()


def _reduce(obj: object) -> Any:
    """Tell pickle to store a sentinel as its name, and any other object as usual."""
    name = _known_name(obj) if _is_inert(obj) else None
    return (sentinel, (name, type(obj))) if name else obj.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


REDUCERS: dict[type, Callable[[Any], Any]] = {object: _reduce}  # for the dispatch table that pickles data


def _remember(name: Name, obj: object) -> None:
    _objects[name], _names[id(obj)] = obj, (name, obj)
    REDUCERS[type(obj)] = _reduce


def _known_name(obj: object) -> Name | None:
    """Return the name that the object was given, or under which a module holds it, or None."""
    if id(obj) in _names:
        return _names[id(obj)][0]
    if type(obj) is object:
        found = _plain_objects(len(sys.modules)).get(id(obj))
        return found[0] if found else None
    # An object of a class of its own is looked for only in that class's module, and in the program.
    homes = (home for home in (type(obj).__module__, "__main__") if home in sys.modules)
    return next((name for home in homes for name, value in _variables(home) if value is obj), None)


@functools.lru_cache(maxsize=1)
def _plain_objects(modules: int) -> dict[int, tuple[Name, object]]:
    """Return the name of each bare `object()` that a module holds, by its id.

    The first module that holds an object names it. `sys.modules` lists a module once its import has ended, so
    the one that made the object comes before those that imported it. The argument is the number of modules,
    and serves only to renew the memo when one is imported.
    """
    found: dict[int, tuple[Name, object]] = {}
    for module in sorted(sys.modules, key=lambda module: module == "__main__"):  # The program comes last.
        for name, value in _variables(module, only=object):
            found.setdefault(id(value), (name, value))
    return found


def _variables(name: str, only: type | None = None) -> Iterator[tuple[Name, object]]:
    """Yield a module's variables and those of its own classes, or only those of one exact type."""
    module = sys.modules.get(name)
    if type(module) is not ModuleType:
        return
    for key, value in list(vars(module).items()):
        own_class = issubclass(type(value), type) and vars(value).get("__module__") == name
        members = [((key, member), held) for member, held in vars(value).items()] if own_class else []
        for path, held in [((key,), value), *members]:
            if only is None or type(held) is only:
                yield Name(name, path), held


def _is_inert(obj: object) -> bool:
    """Return whether the object has no state and no behaviour, so that only its identity can matter."""
    has_no_methods = all(vars(kind).keys() <= _INERT for kind in type(obj).__mro__[:-1])
    return has_no_methods and not getattr(obj, "__dict__", None)
