"""A digest of code and data that is the same in every run of a program, as its pickle is not."""

import io
import os
import struct
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, ForwardRef

import cloudpickle
from xxhash import xxh3_128

from mapreduce.core import sentinels
from mapreduce.shipping import hints
from mapreduce.shipping.hooks import Setting
from mapreduce.shipping.importer import Module
from mapreduce.shipping.modules import nested
from mapreduce.shipping.state import gather_state
from mapreduce.shipping.variables import variables

_ATOMS = (str, int, float, complex, bool, type(None), type(...))
_INCIDENTAL = frozenset(
    {"__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl", "context"}
    | {"__annotations__", "__annotations_cache__", "__annotate_func__"}  # which of these a class has varies
)


def fingerprint(*objects: object) -> bytes:
    """Covers the code and settings that would be shipped with them, and not what installed packages do."""
    sentinels.look_again()
    walk = _Walk()
    digests = [walk.digest(objects)]

    def visit(setting: Setting) -> None:
        if setting.shapes_result:
            digests.append(walk.digest((setting.module, setting.apply)))

    needed, imports = gather_state(walk, visit, walk.strings.__contains__)
    sources = [(name, module.source, _values(name, module)) for name, module in needed.modules.items()]
    # The environment differs in most runs, so only the variables that the code names count.
    named = {name: os.environ[name] for name in sorted((needed.names | walk.strings) & os.environ.keys())}
    return walk.digest((digests, sources, imports, named, tuple(sys.version_info[:2]), sys.flags.optimize))


def _values(name: str, module: Module) -> dict[Any, Any]:
    present = variables(sys.modules[name]) if module.variables else ()
    sent = ((key, value, module.variables[key]) for key, value in present if key in module.variables)
    return {key: value if isinstance(captured, bytes) else captured for key, value, captured in sent}


class _Walk:
    def __init__(self) -> None:
        self.modules: set[str] = set()
        self.codes: list[CodeType] = []
        self.strings: set[str] = set()
        self._open: list[int] = []  # what is being walked, to notice cycles
        self._known: dict[int, tuple[object, bytes]] = {}

    def digest(self, obj: Any) -> bytes:
        if type(obj) is str and obj.isupper():  # it may name an environment variable
            self.strings.add(obj)
        if type(obj) in _ATOMS:
            return f"{obj!r};".encode(errors="backslashreplace") if type(obj) is not int else b"%x;" % obj
        if id(obj) in self._known:
            return self._known[id(obj)][1]
        if id(obj) in self._open:
            return b"cycle %d" % (len(self._open) - self._open.index(id(obj)))
        self._open.append(id(obj))
        digest = xxh3_128(type(obj).__name__.encode())
        if type(obj) in (bytes, bytearray):
            digest.update(obj)
        elif type(obj) in (set, frozenset):  # their order follows the hash seed
            digest.update(b"".join(sorted(map(self.digest, obj))))
        else:
            for part in self._parts(obj):
                digest.update(self.digest(part))
        self._open.pop()
        self._known[id(obj)] = obj, digest.digest()
        return digest.digest()

    def _parts(self, obj: Any) -> Any:
        if type(obj) in (list, tuple):
            return obj
        if type(obj) in (dict, MappingProxyType):
            return (part for item in obj.items() for part in item)
        if isinstance(obj, ModuleType):
            self.modules.add(obj.__name__)
            return [obj.__name__]
        if isinstance(obj, CodeType):
            self.codes.append(obj)
            shape = obj.co_argcount, obj.co_kwonlyargcount, obj.co_flags, obj.co_exceptiontable
            return obj.co_code, obj.co_consts, obj.co_names, obj.co_varnames, obj.co_freevars, shape
        if isinstance(obj, type | FunctionType) or hasattr(type(obj), "cache_info"):
            return self._definition(obj)
        if type(obj) in hints.NAMED and (made := hints.by_value(obj)) is not NotImplemented:
            return made
        if type(obj) is ForwardRef:
            return [obj.__forward_arg__]
        if name := sentinels.name_of(obj):
            return name
        if isinstance(obj, property):
            return obj.fget, obj.fset
        if isinstance(obj, staticmethod | classmethod):
            return [obj.__func__]
        if type(obj) is struct.Struct:
            return [obj.format]
        if type(obj) is weakref.ref:
            return [obj()]
        if type(obj) is io.TextIOWrapper:  # a standard stream, since any other is refused
            return ()
        with suppress(TypeError):  # a lock, say, which has no state that a task would get
            reduce = cloudpickle.Pickler.dispatch_table.get(type(obj))
            reduced: Any = reduce(obj) if reduce else obj.__reduce_ex__(4)
            if isinstance(reduced, str):  # a compiled function, which goes by its name
                return getattr(obj, "__module__", None), reduced
            return [list(part) if isinstance(part, Iterator) else part for part in reduced]
        return [type(obj), getattr(obj, "__dict__", None)]

    def _definition(self, obj: Any) -> Any:
        name = obj.__module__, obj.__qualname__
        found = sys.modules.get(obj.__module__) if obj.__module__ != "__main__" else None
        for attribute in obj.__qualname__.split("."):
            found = getattr(found, attribute, None)
        if found is obj or obj.__module__ == "builtins":
            self.modules.add(obj.__module__)
            return name
        if isinstance(obj, type):
            members = {key: member for key, member in vars(obj).items() if key not in _INCIDENTAL}
            return name, obj.__bases__, members, hints.annotations(obj)
        if not isinstance(obj, FunctionType):
            return [obj.__wrapped__]
        names = sorted({name for code in nested(obj.__code__) for name in code.co_names})
        cells = []
        for cell in obj.__closure__ or ():
            with suppress(ValueError):  # not yet filled
                cells.append(cell.cell_contents)
        used = {name: obj.__globals__[name] for name in names if name in obj.__globals__}
        return obj.__code__, obj.__defaults__, obj.__kwdefaults__, cells, used, vars(obj)
