"""Pickles the user's objects, also where cloudpickle alone would fail or get them wrong."""

import functools
import inspect
import io
import marshal
import pickle
import struct
import sys
import threading
import weakref
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any, ForwardRef

import cloudpickle
from msgspec import StructMeta

from mapreduce.analysis.pure import is_data
from mapreduce.errors import JobFailed
from mapreduce.shipping.ownership import is_ours, is_users
from mapreduce.shipping.pickling import hints
from mapreduce.shipping.pickling.adoption import adopted
from mapreduce.shipping.pickling.rebuilding import IN_PROCESS, cached, in_process
from mapreduce.shipping.pickling.singular import reduce_singular

_LOCK, _RLOCK = type(threading.Lock()), type(threading.RLock())
_FOR_DILL = (_LOCK, weakref.ReferenceType, *weakref.ProxyTypes)
_LRU_CACHE = type(functools.lru_cache(len))


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends the main program's code by value, as cloudpickle does, and notes what that code will need.

    Given an `inline_job`, it copies no class, function or module, since that job's tasks run in this process.
    """

    def __init__(self, file: io.BytesIO, inline_job: str | None = None) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.named: dict[str, object] = {}  # the main program's classes and functions that it has met
        self.modules: set[str] = set()  # the modules that its pickles refer to
        self.codes: list[CodeType] = []  # all the code that it has sent by value
        self.singular: list[object] = []  # the random generators and sentinels that it has met
        self._inline_job = inline_job
        self._hints: set[object] = set()

    def reducer_override(self, obj: Any) -> Any:
        """Return how to pickle an object, or NotImplemented to leave it to pickle."""
        is_definition = isinstance(obj, type | FunctionType | _LRU_CACHE)
        # An inline job's definitions stay in a table, and the pickle has only their places. `in_process` is
        # what looks them up, so it must itself go by name.
        if self._inline_job and (is_definition or isinstance(obj, ModuleType)) and obj is not in_process:
            table = IN_PROCESS.setdefault(self._inline_job, [])
            table.append(obj)
            return in_process, (self._inline_job, len(table) - 1)
        if is_definition:
            return self._definition(obj)
        if isinstance(obj, ModuleType):
            self.modules.add(obj.__name__)
            # cloudpickle knows only plain modules, and not those of a subclass.
            if type(obj) is not ModuleType and sys.modules.get(obj.__name__) is obj:
                return import_module, (obj.__name__,)
        elif not self._inline_job and (by_name := _by_its_name(obj)):
            return by_name
        elif isinstance(obj, CodeType):
            self.codes.append(obj)
            return marshal.loads, (marshal.dumps(obj),)  # cloudpickle would drop the name of its file.
        elif type(obj) in hints.NAMED:
            return self._hint(obj)
        elif type(obj) is ForwardRef and getattr(obj, "__owner__", None):
            return hints.unresolved(obj.__forward_arg__)  # Its owner holds all of the program's variables.
        elif isinstance(obj, io.IOBase) and not isinstance(obj, io.StringIO | io.BytesIO):
            return _standard_stream(obj)
        elif type(obj) is _RLOCK:
            return threading.RLock, ()  # From dill it would come back held, by a thread that is not there.
        elif type(obj) is _LOCK and obj.locked():
            return threading.Lock, ()  # From dill this too would come back held.
        elif type(obj) is struct.Struct:
            return struct.Struct, (obj.format,)
        elif type(obj) in _FOR_DILL:
            import dill

            return dill.loads, (dill.dumps(obj),)  # dill gets one object at a time, so it never meets a file.
        elif (reduced := reduce_singular(obj, self.singular, self.modules)) is not NotImplemented:
            return reduced
        elif isinstance(obj, functools.cached_property):
            return functools.cached_property, (obj.func,), {"attrname": obj.attrname}
        return super().reducer_override(obj)

    def _definition(self, obj: Any) -> Any:
        """Return how to pickle a class or a function, and note where it is defined."""
        self.modules.add(str(obj.__module__))
        # A notebook or a dataclass with slots leaves older definitions of a name, which do not count.
        if obj.__module__ == "__main__":
            name = obj.__qualname__
            if vars(sys.modules["__main__"]).get(name) is obj:
                self.named[name] = obj
        if isinstance(obj, _LRU_CACHE) and (obj.__module__ == "__main__" or "<" in obj.__qualname__):
            return cached, (obj.__wrapped__, obj.cache_parameters())  # A task would not find it by name.
        if isinstance(obj, FunctionType):
            with hints.evaluated(obj):
                return super().reducer_override(obj)
        reduced = super().reducer_override(obj)
        if isinstance(obj, type) and reduced is not NotImplemented:
            _complete_class(obj, reduced)
        return reduced

    def _hint(self, hint: Any) -> Any:
        """Return how to pickle a type hint that has a name of its own."""
        if hint in self._hints:  # Pickle meets a hint twice only if it is an alias that refers to itself.
            return hints.unresolved(hint.__name__)
        self._hints.add(hint)
        self.modules.add(hint.__module__)
        return hints.by_value(hint)


def can_be_sent(value: object) -> bool:
    """Return whether a value can be pickled for a task."""
    try:
        Pickler(io.BytesIO()).dump(value)
    except Exception:
        return False
    return True


def _by_its_name(obj: object) -> tuple[Any, ...] | None:
    """Return how to send a library's own object that cannot be copied, as mpmath's `mp` cannot.

    The task takes its own import's object, and gives that the program's settings. Returns None for any other
    object.
    """
    kind: type = type(obj)
    name = str(kind.__module__).partition(".")[0]
    if name in sys.stdlib_module_names or name not in sys.modules or not hasattr(obj, "__dict__"):
        return None
    package = sys.modules[name]
    keys = [key for key in _offers(package, kind) if vars(package).get(key) is obj]
    if not keys or not _has_classes_of_its_own(obj):
        return None
    # Its settings are the plain data among its public attributes, and its properties that have setters.
    settable = [key for key in dir(kind) if getattr(inspect.getattr_static(kind, key), "fset", None)]
    values = {key: getattr(obj, key, None) for key in (*vars(obj), *settable) if not key.startswith("_")}
    return adopted, (package, keys[0], {key: value for key, value in values.items() if is_data(value)})


def _has_classes_of_its_own(obj: object) -> bool:
    """Return whether it holds classes that refer back to it. A copy would share those with the original."""
    classes = (value for value in vars(obj).values() if isinstance(value, type))
    return any(member is obj for kind in classes for member in vars(kind).values())


@functools.cache
def _offers(package: ModuleType, kind: type) -> list[str]:
    """Return the names under which a library has objects of this class."""
    if is_ours(package.__name__) or is_users(package.__name__) or package.__name__ == "__main__":
        return []
    return [key for key, value in vars(package).items() if type(value) is kind and not key.startswith("_")]


def _complete_class(kind: type, reduced: tuple[Any, ...]) -> None:
    """Put back what cloudpickle leaves out of a class that goes by value."""
    if isinstance(kind, StructMeta):
        raise JobFailed(
            f"Cannot send the job's code to its tasks: {kind.__name__} is a msgspec Struct, which cannot be "
            "copied. Define it in a module that the program imports."
        )
    arguments = reduced[1]  # cloudpickle makes the class from its metaclass, name, bases and namespace.
    # Without its slots, the copy would have a __dict__, and the program could not read the tasks' objects.
    is_plain = arguments[:2] == (type(kind), kind.__name__) and not issubclass(kind, tuple)
    if is_plain and "__slots__" in vars(kind):
        namespace = arguments[3]
        namespace["__slots__"] = vars(kind)["__slots__"]
    # From Python 3.14 a class's annotations are computed on demand, so their values are sent with it.
    if vars(kind).get("__annotate_func__"):
        members, _ = reduced[2]
        members["__annotations_cache__"] = hints.annotations(kind)


def _standard_stream(file: object) -> Any:
    """Return how to pickle stdout or stderr, as the task's own. Any other open file refuses the job."""
    for name in ("stdout", "stderr"):
        if file in (getattr(sys, name), getattr(sys, f"__{name}__")):
            return getattr, (sys, name)
    name = getattr(file, "name", type(file).__name__)
    raise JobFailed(
        f"Cannot send the job's code to its tasks: it holds the open file {name}. "
        "Open it in setup() instead, which runs on the worker."
    )
