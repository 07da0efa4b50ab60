"""Gives a task its own copy of a job's class, and of all the user's code that the class leads to.

The script's classes, functions and variables are unpickled again, and the user's modules are imported again.
This stands in for the new process that mrjob gives each task. No task that may keep state runs the original,
so every copy starts from the state at submission. Plain values are numbers, strings and containers of those.
"""

import io
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from types import ModuleType
from typing import Any, TypeVar, cast

from mapreduce.compat.mrjob.values import differing, plain_values
from mapreduce.shipping.modules.importer import Importer
from mapreduce.shipping.ownership import is_users
from mapreduce.shipping.pickling.pickler import Pickler

_T = TypeVar("_T", bound=type)


@contextmanager
def fresh_copy(job_class: _T, job: str) -> Iterator[_T]:
    """Yield a copy of the job's class.

    Within the block, the names of the user's modules and of the script's classes lead to the copies.
    """
    pickled = _pickled(job_class, job)
    main = vars(sys.modules["__main__"])
    variables = dict(main)
    originals = _take_users_modules()
    finder = _Reimporter(originals)
    sys.meta_path.insert(0, finder)
    try:
        unpickler = pickle.Unpickler(io.BytesIO(pickled))
        copy = unpickler.load()
        main.update(unpickler.load())  # PickleProtocol finds an object's class by its name.
        yield copy
    finally:
        sys.meta_path.remove(finder)
        _take_users_modules()
        sys.modules.update(originals)
        main.update(variables)


@lru_cache(maxsize=1)
def _pickled(job_class: type, _job: str) -> bytes:
    """Return two pickles in a row: the class, and the script's definitions that it leads to, by name.

    This is done once for each job, since a program may change the class between two inline jobs.
    """
    buffer = io.BytesIO()
    pickler = _CopyingPickler(buffer)
    pickler.dump(job_class)
    pickler.dump(pickler.named.copy())
    return buffer.getvalue()


class _CopyingPickler(Pickler):
    """Pickles a class so that loading it makes a new one, even in the process that has the original."""

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if not (isinstance(obj, type) and isinstance(reduced, tuple) and len(reduced) > 2):
            return reduced
        # The class's id is dropped. Given that, cloudpickle would find the class that the process has.
        make, (*arguments, _class_id, extra), *rest = reduced
        return make, (*arguments, None, extra), *rest


class _Reimporter:
    """Imports again a module that the program itself has imported, with the values that it has set there.

    Only an inline job, whose tasks run in the program's own process, needs it. In a task's process, the
    importer of the modules that came with the job does the same.
    """

    def __init__(self, originals: dict[str, ModuleType]) -> None:
        self._originals = originals

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Return a spec that this object will load, if the module is one of the originals."""
        spec = getattr(self._originals.get(name), "__spec__", None)
        if not (spec and spec.has_location and spec.origin.endswith(".py")):
            return None
        if isinstance(spec.loader, Importer | _Reimporter):  # That loader can give the values at submission.
            return None
        folders = spec.submodule_search_locations
        return spec_from_file_location(
            name, spec.origin, loader=cast(Any, self), submodule_search_locations=folders
        )

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python to make the usual kind."""

    def exec_module(self, module: ModuleType) -> None:
        """Run the module's source, and then give it and its classes the original's plain values."""
        original: Any = self._originals[module.__name__]
        original.__spec__.loader.exec_module(module)
        _copy_values(original, module)
        for name, value in vars(original).items():
            if isinstance(value, type) and value.__module__ == module.__name__ and name in vars(module):
                _copy_values(value, vars(module)[name])


def _copy_values(original: object, fresh: object) -> None:
    """Give a fresh module or class the plain values by which the original differs from it."""
    for name, value in differing(plain_values(original), fresh).items():
        setattr(fresh, name, deepcopy(value))


def _take_users_modules() -> dict[str, ModuleType]:
    """Remove the user's modules and packages from those that are imported, and return them."""
    modules = sys.modules.copy()
    tops = {
        name.partition(".")[0] for name, module in modules.items() if _is_imported_again(name, id(module))
    }
    return {name: sys.modules.pop(name) for name in modules if name.partition(".")[0] in tops}


@cache
def _is_imported_again(name: str, _module_id: int) -> bool:
    """Return whether a module is the user's, and not the script itself.

    The id is only part of the cache's key, so that each import of a module is judged once.
    """
    return name not in ("__main__", "__mp_main__") and is_users(name)
