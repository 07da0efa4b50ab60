"""What the program has set in libraries, such as `Image.MAX_IMAGE_PIXELS`, `mp.dps` or a set of stop words.

The client notes the values that the program could have changed. A task compares each with what its own import
of the library gives, and takes the program's where the two differ. The values noted are:

- those that the user's code can come to by names that it has, if it sets an attribute of that name or the
  value is a list, set or dict
- those that a function of the library changes, if the user's code names it and it is called for its effects
"""

import inspect
import io
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from mapreduce.analysis.assignments import guard_flags, is_procedure, names_set
from mapreduce.analysis.mentions import names_in, nested
from mapreduce.analysis.pure import is_constant, is_data
from mapreduce.shipping.adoption import Entries, Path, Unsent, adopt
from mapreduce.shipping.hooks import Setting
from mapreduce.shipping.modules import UserModules, is_ours, is_own
from mapreduce.shipping.pickler import Pickler
from mapreduce.shipping.program import Program
from mapreduce.shipping.withheld import Vault

# They hold what belongs to one process, or `settings` reads them through their own functions.
_SET_APART = frozenset(
    {"sys", "os", "posix", "logging", "warnings", "mimetypes", "threading", "multiprocessing", "concurrent"}
    | {"asyncio", "atexit", "signal", "copyreg", "sqlite3", "linecache", "site", "IPython", "ipykernel"}
    | {"pytest", "_pytest"}
)
_DEEPEST = 3  # attributes below a module
Noted = dict[Path, Any]


def library_settings(program: Program, needed: UserModules, vault: Vault) -> Iterator[Setting]:
    survey = _Survey(program.names, program.assigned)
    for name, module in sorted(sys.modules.items()):
        if type(module) is ModuleType and survey.is_named(name):
            survey.look_at(module, name)
    for name, own in needed.modules.items():
        # Such a module's variables are sent anyway, but not its functions, nor what cannot be pickled.
        sent: set[Path] = {(kind, key) if kind else (key,) for kind, key in own.variables}
        if name in sys.modules:
            survey.look_at_own(sys.modules[name], name, needed.names, sent)
    for name, noted in survey.noted.items():
        for path, value in noted.items():
            place = ".".join((name, *path))
            carried = value if name in needed.modules else vault.guard(place, value)
            # If the program certainly sets it, a value that does not pickle refuses the job.
            if ".".join(place.split(".")[-2:]) not in program.assignments and not _pickles(carried):
                carried = Unsent(place, type(value).__qualname__)
            yield Setting(name, partial(adopt, path, carried), f"value of {place}", holds_code=True)


def _pickles(value: object) -> bool:
    try:
        Pickler(io.BytesIO()).dump(value)
    except Exception:
        return False
    return True


class _Survey:
    def __init__(self, names: set[str], assigned: set[str]) -> None:
        self.noted: dict[str, Noted] = {}
        self._names, self._assigned = names, assigned
        self._seen: set[int] = set()

    def is_named(self, module: str) -> bool:
        """Whether it is a library's module that the user's code can hold."""
        parts = module.split(".")
        is_library = parts[0] not in _SET_APART and not is_ours(module) and module != "__main__"
        return self._names.issuperset(parts) and is_library and not is_own(module)

    def look_at(self, owner: Any, module: str, path: Path = ()) -> None:
        members = _members(owner, self._assigned)
        for name in sorted(members.keys() & self._names):
            value = members[name]
            if name in self._assigned and not _is_at_home(value, owner, name) and name[:2] != "__":
                self._note(module, (*path, name), value)
            elif id(value) not in self._seen and not is_constant(value) and name[:2] != "__":
                self._seen.add(id(value))
                self._look_into(value, module, (*path, name))
        if not isinstance(owner, ModuleType | type):
            for method in _of_class(owner, self._names).values():
                if isinstance(method, FunctionType):
                    self._look_behind(MethodType(method, owner), module, path)

    def look_at_own(self, owner: ModuleType, module: str, used: set[str], sent: set[Path]) -> None:
        holders: dict[Path, object] = {(): owner}
        holders |= {(name,): value for name, value in vars(owner).items() if isinstance(value, type)}
        for path, holder in holders.items():
            for name in sorted(vars(holder).keys() & self._assigned & used):
                value = vars(holder)[name]
                if (*path, name) not in sent and not _is_at_home(value, holder, name) and name[:2] != "__":
                    self._note(module, (*path, name), value)

    def _look_into(self, value: Any, module: str, path: Path) -> None:
        if isinstance(value, FunctionType):
            self._look_behind(value, module, path)
        elif isinstance(value, MethodType):
            self._look_behind(value, module, (*path, "__self__"))
        elif is_data(value):
            self._note(module, path, value)
        elif isinstance(value, dict):
            entries = dict.items(value)
            self._note(module, path, Entries({k: v for k, v in entries if is_data(k) and is_data(v)}))
        elif len(path) < _DEEPEST and not isinstance(value, ModuleType) and _is_librarys(value):
            self.look_at(value, module, path)

    def _look_behind(self, callee: FunctionType | MethodType, module: str, path: Path) -> None:
        """Note what a library's function may have changed. For a method, `path` leads to its object."""
        function = inspect.unwrap(getattr(callee, "__func__", callee))
        home = function.__globals__.get("__name__", "") if isinstance(function, FunctionType) else ""
        # The standard library has few such functions, and `settings` knows them.
        if home not in sys.modules or home.partition(".")[0] in {*sys.stdlib_module_names, *_SET_APART}:
            return
        if is_own(home) or is_ours(home):
            return
        if not is_procedure(function.__code__) and not function.__name__.startswith("set"):
            return
        holders: dict[tuple[str, Path], Any] = {(home, ()): sys.modules[home]}
        if isinstance(callee, MethodType):
            holders[module, path] = callee.__self__
        codes = _with_helpers(function, holders.values())
        names, assigned, flags = names_in(codes), names_set(codes), guard_flags(codes)
        found = {
            (where, (*start, *inner)): value
            for (where, start), holder in holders.items()
            for inner, value in _changeable(holder, names - flags, assigned)
        }
        # Otherwise it has opened or loaded something, and these would tell a task that it has that too.
        if all(is_data(value) or _is_definition(value) for value in found.values()):
            for (where, inner), value in found.items():
                self._note(where, inner, value)

    def _note(self, module: str, path: Path, value: object) -> None:
        self.noted.setdefault(module, {})[path] = value


def _with_helpers(function: FunctionType, holders: Iterable[object]) -> list[CodeType]:
    """Return a function's code, and that of the functions beside it which it names."""
    codes = list(nested(function.__code__))
    for holder in holders:
        for name in sorted(names_in(nested(function.__code__))):
            helper = inspect.getattr_static(holder, name, None)
            if isinstance(helper, FunctionType) and helper.__globals__ is function.__globals__:
                codes += nested(helper.__code__)
    return codes


def _changeable(
    holder: object, names: set[str], assigned: set[str], depth: int = 1
) -> Iterator[tuple[Path, Any]]:
    """Yield the members that code with these names may set or fill, in the holder and in its objects."""
    for name, value in list(getattr(holder, "__dict__", {}).items()):
        if name not in names or name[:2] == "__":
            continue
        if name in assigned or isinstance(value, list | set | dict):
            yield (name,), value
        elif depth and not callable(value) and not isinstance(value, ModuleType):
            yield from (
                ((name, *path), held) for path, held in _changeable(value, names, assigned, depth - 1)
            )


def _members(owner: object, assigned: set[str]) -> dict[str, Any]:
    """Return its attributes, with those of its properties and slots that have one of these names."""
    members = dict(getattr(owner, "__dict__", {}))
    if isinstance(owner, ModuleType | type):
        return members
    for name, descriptor in _of_class(owner, assigned).items():
        if inspect.isdatadescriptor(descriptor) and getattr(descriptor, "fset", True):
            try:
                members[name] = getattr(owner, name)
            except Exception:  # It has no value yet.
                continue
    return members


def _of_class(owner: object, names: set[str]) -> dict[str, Any]:
    """Return those members of its class that have one of these names."""
    classes = reversed(type(owner).__mro__)
    return {name: member for kind in classes for name, member in vars(kind).items() if name in names}


def _is_definition(value: object) -> bool:
    return isinstance(value, FunctionType | type)


def _is_librarys(value: object) -> bool:
    home = str((value if isinstance(value, type) else type(value)).__module__)
    return home.partition(".")[0] not in _SET_APART and not is_ours(home) and not is_own(home)


def _is_at_home(value: Any, owner: Any, name: str) -> bool:
    """Whether it is a module, or a function, class or descriptor that its owner was defined with."""
    if isinstance(value, ModuleType):
        return True
    if not callable(value) and not hasattr(type(value), "__get__"):
        return False
    home = owner.__name__ if isinstance(owner, ModuleType) else getattr(owner, "__module__", "")
    definition = getattr(value, "fget", None) or getattr(value, "__func__", value)
    if definition is not value and isinstance(owner, type) and not isinstance(definition, FunctionType):
        return True  # A property of compiled code has no name.
    package = str(getattr(definition, "__module__", None) or home).lstrip("_").partition(".")[0]
    return bool(getattr(definition, "__name__", name) == name and package == home.partition(".")[0])
