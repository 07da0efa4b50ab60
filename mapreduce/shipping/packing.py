"""On the client: the bodies of a job's stages, with the user's code in them, to bytes."""

import functools
import io
import linecache
import marshal
import os
import pickle
import sys
import threading
import weakref
from collections.abc import Iterable, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from mapreduce.errors import JobFailed
from mapreduce.shipping.modules import nested, own_modules
from mapreduce.shipping.unpacking import IN_PROCESS, Parcel, cached, in_process

_LOCK, _RLOCK = type(threading.Lock()), type(threading.RLock())
_FOR_DILL = (_LOCK, weakref.ReferenceType, *weakref.ProxyTypes)
_LRU_CACHE = type(functools.lru_cache(len))
_ADVICE = "Make it in setup() instead, which runs on the worker."


def pack(
    bodies: Sequence[object],
    job: str,
    *,
    also: Iterable[type] = (),
    inline: bool = False,
    local: bool = False,
) -> bytes:
    """`also` are classes whose objects are in the input. `local` says that tasks use this same Python."""
    buffer = io.BytesIO()
    pickler = _Pickler(buffer, job if inline else None)
    try:
        pickler.dump([*bodies, *also])
        pickler.dump(pickler.named.copy())
    except JobFailed:
        raise
    except Exception as error:
        raise JobFailed(f"Cannot send the job's code to its tasks: {error}. {_ADVICE}") from None
    if inline:
        return pickle.dumps(Parcel(buffer.getvalue(), inline=True))
    codes = [code for top in pickler.codes for code in nested(top)]
    lines: dict[str, dict[int, str]] = {}
    for code in codes:
        source = linecache.getlines(code.co_filename)
        numbers = {number for _, _, number in code.co_lines() if number and number <= len(source)}
        lines.setdefault(code.co_filename, {}).update({number: source[number - 1] for number in numbers})
    folder = os.getcwd(), os.stat(".").st_ino
    search_path = tuple(map(os.path.abspath, sys.path)) if local else ()
    modules = own_modules(pickler.modules, codes)
    return pickle.dumps(Parcel(buffer.getvalue(), False, modules, lines, folder, search_path))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle, which sends the main program's code by value, noting what that code will need."""

    def __init__(self, file: io.BytesIO, inline_job: str | None) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.named: dict[str, object] = {}
        self.modules: set[str] = set()
        self.codes: list[CodeType] = []
        self._inline_job = inline_job

    def reducer_override(self, obj: Any) -> Any:
        definition = isinstance(obj, type | FunctionType | _LRU_CACHE)
        if self._inline_job and (definition or isinstance(obj, ModuleType)) and obj is not in_process:
            table = IN_PROCESS.setdefault(self._inline_job, [])
            table.append(obj)
            return in_process, (self._inline_job, len(table) - 1)
        if definition:
            self.modules.add(str(obj.__module__))
            # Not an earlier one of that name, as in a notebook, or inside a dataclass with slots.
            if (
                obj.__module__ == "__main__"
                and vars(sys.modules["__main__"]).get(name := obj.__qualname__) is obj
            ):
                self.named[name] = obj
        elif isinstance(obj, ModuleType):
            self.modules.add(obj.__name__)
        elif isinstance(obj, CodeType):
            self.codes.append(obj)
            return marshal.loads, (marshal.dumps(obj),)  # cloudpickle would drop the name of its file
        elif isinstance(obj, io.IOBase) and not isinstance(obj, io.StringIO | io.BytesIO):
            return _standard_stream(obj)
        elif type(obj) is _RLOCK or (type(obj) is _LOCK and obj.locked()):
            # From dill these would come back held, by a thread that will never release them.
            return threading.RLock if type(obj) is _RLOCK else threading.Lock, ()
        elif type(obj) in _FOR_DILL:
            import dill  # given one object at a time, so that it never meets a file

            return dill.loads, (dill.dumps(obj),)
        if isinstance(obj, _LRU_CACHE) and (obj.__module__ == "__main__" or "<" in obj.__qualname__):
            return cached, (obj.__wrapped__, obj.cache_parameters())  # by name, a worker would not find it
        if isinstance(obj, functools.cached_property):
            return functools.cached_property, (obj.func,), {"attrname": obj.attrname}
        reduced = super().reducer_override(obj)
        if isinstance(obj, type) and "__slots__" in vars(obj) and reduced is not NotImplemented:
            _keep_slots(obj, reduced[1])
        return reduced


def _keep_slots(kind: type, arguments: tuple[Any, ...]) -> None:
    """cloudpickle's copy has a __dict__ instead, and the program could not read the tasks' objects."""
    if arguments[:2] == (type(kind), kind.__name__) and not issubclass(kind, tuple):
        arguments[3]["__slots__"] = vars(kind)["__slots__"]  # the namespace that the class is made from


def _standard_stream(file: object) -> Any:
    for name in ("stdout", "stderr"):
        if file in (getattr(sys, name), getattr(sys, f"__{name}__")):
            return getattr, (sys, name)
    name = getattr(file, "name", type(file).__name__)
    raise JobFailed(
        f"Cannot send the job's code to its tasks: it holds the open file {name}. "
        "Open it in setup() instead, which runs on the worker."
    )
