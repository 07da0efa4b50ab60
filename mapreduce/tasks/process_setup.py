"""`setup_process`: what it makes lasts as long as the task process, and all else is fresh in each task.

The object that it ran on is the one that later tasks use, since what it made may refer to `self`.
"""

import copyreg
import inspect
import pickle
import sys
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from xxhash import xxh3_128

from framework.executor.context import TaskContext
from mapreduce.context import Context, LastingContext
from mapreduce.shipping.generators import STREAMS
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.emitted import attach_context, check_returned
from mapreduce.tasks.user_errors import user_code

_T = TypeVar("_T")
_GONE = object()
_BASE_MODULES = ("mapreduce.config", "mapreduce.graph.program")  # Their setup_process does nothing.
Names = dict[str, Any]


def set_up(code: _T, role: str, task: TaskContext, side_files: SideFiles) -> _T:
    """The object for this task to use in place of `code`, its fresh copy. `role` is unique within a step."""
    if not (task.demand and has_process_setup(code)):
        return code
    key = task.demand.step, role
    # A step that is run again after a loss may give another result, which must replace what was loaded.
    sides = [source.content for stage in side_files.stages() for source in task.sources.get(stage, ())]
    if (earlier := task.site.kept.get(key)) and earlier.sides == sides:
        return earlier.renew(code)  # type: ignore[no-any-return]
    context = LastingContext()
    vars(code)["context"] = context
    attach_context(code, task, side_files)  # type: ignore[arg-type]
    before = [{name: (value, _digest(value)) for name, value in names.items()} for names in _state(code)]
    with user_code("setup_process", str, task), STREAMS.get().aside():
        check_returned(code.setup_process(), code, "setup_process")  # type: ignore[attr-defined]
    changes = [_changes(old, new) for old, new in zip(before, _state(code), strict=True)]
    changes[0]["context"] = context
    task.site.kept[key] = _SetUp(code, changes, sides)
    return code


def has_process_setup(code: object) -> bool:
    """A method of that name which takes arguments, or which the class calls itself, is the class's helper."""
    method = getattr(code, "setup_process", None)
    if not callable(method) or getattr(method, "__module__", None) in _BASE_MODULES:
        return False
    for name in ("__init__", "setup", "parse", "map", "reduce", "compute"):
        function = inspect.unwrap(getattr(type(code), name, len))
        if isinstance(function, FunctionType) and "setup_process" in function.__code__.co_names:
            return False
    try:
        inspect.signature(method).bind()
    except TypeError:
        return False
    return True


class _SetUp:
    def __init__(self, code: Any, changes: list[Names], sides: list[int]) -> None:
        self._code, self._changes, self.sides = code, changes, sides

    def renew(self, fresh: object) -> Any:
        code, (own, module, *classes) = self._code, self._changes
        wanted = _attributes(fresh) | own
        for name in _attributes(code).keys() | wanted.keys():
            _set_attribute(code, name, wanted.get(name, _GONE))
        # Code that came by value gets new globals and class attributes whenever it is unpickled.
        names = _globals(code)
        for name, value in module.items():
            names.pop(name, None) if value is _GONE else names.update({name: value})
        for kind, changed in zip(type(code).__mro__, classes, strict=True):
            for name, value in changed.items():
                with suppress(AttributeError):
                    delattr(kind, name) if value is _GONE else setattr(kind, name, value)
        return code


def _state(code: object) -> list[Names]:
    """Wherever `setup_process` may put something: the object, its program's globals, and its classes."""
    classes = (
        {name: value for name, value in vars(kind).items() if name[:2] != "__" and not _is_method(value)}
        for kind in type(code).__mro__
    )
    module = {name: value for name, value in _globals(code).items() if name[:2] != "__"}
    return [_attributes(code), module, *classes]


def _is_method(value: object) -> bool:
    return hasattr(type(value), "__get__")


def _globals(code: Any) -> Names:
    """Those of an imported module last by themselves, so they are left out."""
    names: Names = getattr(inspect.unwrap(code.setup_process), "__globals__", {})
    module = sys.modules.get(names.get("__name__", ""))
    return {} if module and vars(module) is names else names


def _slots(code: object) -> list[str]:
    return copyreg._slotnames(type(code))  # type: ignore[attr-defined, no-any-return]


def _attributes(code: object) -> Names:
    return vars(code) | {name: getattr(code, name) for name in _slots(code) if hasattr(code, name)}


def _set_attribute(code: object, name: str, value: object) -> None:
    """Not with setattr, which a frozen dataclass refuses."""
    if name in _slots(code):
        with suppress(AttributeError):
            object.__delattr__(code, name) if value is _GONE else object.__setattr__(code, name, value)
    elif value is _GONE:
        vars(code).pop(name, None)
    else:
        vars(code)[name] = value


def _changes(before: dict[str, tuple[Any, bytes | None]], after: Names) -> Names:
    def is_same(name: str) -> bool:
        old, digest = before.get(name, (_GONE, None))
        return old is after[name] and digest is not None and digest == _digest(old)

    changed = {name: value for name, value in after.items() if not is_same(name)}
    return dict.fromkeys(before.keys() - after.keys(), _GONE) | changed


def _digest(value: object) -> bytes | None:
    """It shows a change made in place, such as a dict that was filled. None if the value has no pickle."""
    digest = xxh3_128()

    class Sink:
        write = digest.update

    class Pickler(pickle.Pickler):
        def reducer_override(self, obj: Any) -> Any:
            if obj is int:
                return NotImplemented
            if not isinstance(obj, type | FunctionType | ModuleType | Context):
                with suppress(TypeError):  # A lock, say, has no pickle, and is known by its identity too.
                    return obj.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
            return int, (id(obj),)

    try:
        Pickler(Sink(), pickle.HIGHEST_PROTOCOL).dump(value)
    except Exception:
        return None
    return digest.digest()
