"""Sends what the program has set in libraries, such as `Image.MAX_IMAGE_PIXELS`, `mp.dps` or stop words.

The client notes the values that the program could have changed. A task compares each with what its own import
of the library gives, and takes the program's where the two differ. The values noted are:

- those that the user's code can come to by names that it has, if it sets an attribute of that name or the
  value is a list, set or dict
- those that a function of the library changes, if the user's code names it and it is called for its effects

The survey here is the walk through the libraries that notes them. A path is the attributes that lead from a
module to a value, and the home of a function or class is the module that defines it.
"""

import inspect
import sys
from collections.abc import Collection, Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from mapreduce.analysis.assignments import guard_flags, is_procedure, names_set
from mapreduce.analysis.mentions import names_in, nested
from mapreduce.analysis.pure import is_constant, is_data
from mapreduce.shipping.credentials.withheld import Vault
from mapreduce.shipping.modules.search import UserModules
from mapreduce.shipping.ownership import is_ours, is_users
from mapreduce.shipping.pickling.adoption import Absent, Entries, Path, Unsent, adopt
from mapreduce.shipping.pickling.pickler import can_be_sent
from mapreduce.shipping.settings.program import Program
from mapreduce.shipping.settings.setting import Setting

# These are not looked at. They hold what belongs to one process, or are sent in another way.
_SET_APART = frozenset(
    {"sys", "os", "posix", "logging", "warnings", "mimetypes", "threading", "multiprocessing", "concurrent"}
    | {"asyncio", "atexit", "signal", "copyreg", "sqlite3", "linecache", "site", "IPython", "ipykernel"}
    | {"pytest", "_pytest"}
)
_DEEPEST = 3  # `_Survey` goes this many attributes below a module.
Noted = dict[Path, Any]  # the values of one module that a task will compare with its own


def library_settings(program: Program, needed: UserModules, vault: Vault) -> Iterator[Setting]:
    """Yield a setting for each value that the program may have changed in a library or its own modules."""
    survey = _Survey(program)
    for name in sorted(filter(survey.is_named, list(sys.modules))):
        module = sys.modules[name]
        if issubclass(type(module), ModuleType):
            survey.look_at(module, name)
    for name, own in needed.modules.items():
        # The variables of the user's modules are sent anyway, but not functions, nor what cannot be pickled.
        pickled = (variable for variable, captured in own.variables.items() if isinstance(captured, bytes))
        sent: set[Path] = {(kind, key) if kind else (key,) for kind, key in pickled}
        if name in sys.modules:
            survey.look_at_users(sys.modules[name], name, needed.names, sent)
    for name, noted in survey.noted.items():
        for path, value in noted.items():
            place = ".".join((name, *path))
            carried = value if name in needed.modules else _guarded(place, value, vault)
            # If the program certainly sets it, a value that does not pickle refuses the job.
            is_certainly_set = ".".join(place.split(".")[-2:]) in program.assignments
            if not is_certainly_set and not can_be_sent(carried):
                carried = Unsent(place, type(value).__qualname__)
            yield Setting(name, partial(adopt, path, carried), f"value of {place}", holds_code=True)


def _guarded(place: str, value: object, vault: Vault) -> object:
    """Return a library's value as it may go in a plan, with its credentials withheld."""
    if type(value) is Entries:
        return Entries(vault.guard(place, dict(value)))
    return vault.guard(place, value)


class _Survey:
    """Walks the modules that the program can name, and notes the values that it may have changed."""

    def __init__(self, program: Program) -> None:
        self.noted: dict[str, Noted] = {}
        self._names, self._assigned = program.names, program.assigned
        self._set_by_computed_names = program.set_by_computed_names
        self._deleted = program.deleted
        self._seen: set[int] = set()

    def is_named(self, module: str) -> bool:
        """Return whether it is a library's module, and the user's code has all the parts of its name."""
        return self._names.issuperset(module.split(".")) and _is_library(module)

    def look_at(self, owner: Any, module: str, path: Path = ()) -> None:
        """Note what the program may have changed in `owner`, which `path` leads to from the module."""
        members = _members(owner, self._assigned)
        owners_name = path[-1] if path else module.rpartition(".")[2]
        # The program calls `setattr` on it, so any of its public data may have changed.
        if owners_name in self._set_by_computed_names:
            for name, value in members.items():
                if not name.startswith("_") and is_data(value):
                    self._note(module, (*path, name), value)
        for name in sorted(members.keys() & self._names):
            if name.startswith("__"):
                continue
            value = members[name]
            if name in self._assigned and not _is_at_home(value, owner, name):
                self._note(module, (*path, name), value)
            if id(value) not in self._seen and not is_constant(value):
                self._seen.add(id(value))
                self._look_into(value, module, (*path, name))
        if not isinstance(owner, ModuleType):
            for method in _methods_of(owner, self._names):
                self._look_behind(method, module, path)

    def look_at_users(self, owner: ModuleType, module: str, used: set[str], sent: set[Path]) -> None:
        """Note what the program may have set in one of the user's modules, and in its classes and objects.

        `used` are the names in the job's code. `sent` are the variables that travel with the module anyway.
        """
        # The holders are what may have attributes that do not travel otherwise: the module, its classes, and
        # the objects that the job uses but that could not be pickled.
        holders: dict[Path, object] = {(): owner}
        for name, value in list(vars(owner).items()):
            is_unsent = name in used and (name,) not in sent and not isinstance(value, ModuleType)
            if isinstance(value, type) or is_unsent:
                holders[(name,)] = value
        set_and_used = self._assigned & used
        for path, holder in holders.items():
            members = _members(holder, set_and_used)
            for name in sorted(members.keys() & set_and_used):
                if name.startswith("__") or (*path, name) in sent:
                    continue
                if not _is_at_home(members[name], holder, name):
                    self._note(module, (*path, name), members[name])
        # A task's import would bring back the variables that the program has deleted.
        for name in sorted(self._deleted - vars(owner).keys()):
            self._note(module, (name,), Absent())

    def _look_into(self, value: Any, module: str, path: Path) -> None:
        """Note what the program may have changed inside a value, or by calling it."""
        if isinstance(value, FunctionType):
            self._look_behind(value, module, path)
        elif isinstance(value, MethodType):
            self._look_behind(value, module, (*path, "__self__"))
        elif is_data(value):
            self._note(module, path, value)
        elif isinstance(value, dict):
            entries = dict.items(value)
            self._note(module, path, Entries({k: v for k, v in entries if is_data(k) and is_data(v)}))
        elif len(path) < _DEEPEST and not isinstance(value, ModuleType) and _is_library(_home_of(value)):
            self.look_at(value, module, path)

    def _look_behind(self, callee: FunctionType | MethodType, module: str, path: Path) -> None:
        """Note what a library's function may have changed. For a method, `path` leads to its object."""
        function = inspect.unwrap(getattr(callee, "__func__", callee))
        home = function.__globals__.get("__name__", "") if isinstance(function, FunctionType) else ""
        if home not in sys.modules or not _is_library(home):
            return
        is_setter = function.__name__.startswith("set")
        # A function that returns a value is taken to be called for that value, and not to set anything.
        if not is_setter and not is_procedure(function.__code__):
            return
        holders = _holders_of(function, home)
        if isinstance(callee, MethodType):
            holders[module, path] = callee.__self__
        codes = _with_helpers(function, holders.values())
        # A flag such as `_initialised` says that this process has done something, which a task has not.
        names = names_in(codes) - guard_flags(codes)
        assigned = names_set(codes)
        found = {
            (where, (*start, *inner)): value
            for (where, start), holder in holders.items()
            for inner, value in _changeable(holder, names, assigned)
        }
        # A function that is no setter and has stored more than settings has opened or loaded something,
        # which each process must do for itself.
        if is_setter or all(map(_is_setting, found.values())):
            for (where, inner), value in found.items():
                if _is_setting(value):
                    self._note(where, inner, value)

    def _note(self, module: str, path: Path, value: object) -> None:
        self.noted.setdefault(module, {}).setdefault(path, value)


def _holders_of(function: FunctionType, home: str) -> dict[tuple[str, Path], Any]:
    """Return the objects in which a function may store a setting, each by its module and path.

    They are its module, and the classes there that it names or has as defaults.
    """
    holders: dict[tuple[str, Path], Any] = {(home, ()): sys.modules[home]}
    defaults = [each.__name__ for each in function.__defaults__ or () if isinstance(each, type)]
    for name in sorted({*names_in(nested(function.__code__)), *defaults}):
        kind = function.__globals__.get(name)
        if isinstance(kind, type) and _is_library(kind.__module__):
            holders[home, (name,)] = kind
    return holders


def _with_helpers(function: FunctionType, holders: Collection[object]) -> list[CodeType]:
    """Return a function's code, and that of the functions beside it which it names."""
    codes = list(nested(function.__code__))
    for holder in holders:
        for name in sorted(names_in(nested(function.__code__))):
            helper = inspect.getattr_static(holder, name, None)
            if isinstance(helper, classmethod | staticmethod):
                helper = helper.__func__
            if not isinstance(helper, FunctionType):
                continue
            if isinstance(holder, type) or helper.__globals__ is function.__globals__:
                codes += nested(helper.__code__)
    return codes


def _changeable(
    holder: object, names: set[str], assigned: set[str], depth: int = 1
) -> Iterator[tuple[Path, Any]]:
    """Yield the members that code with these names may set or fill, in the holder and in its objects."""
    for name, value in list(getattr(holder, "__dict__", {}).items()):
        if name not in names or name.startswith("__"):
            continue
        if name in assigned or isinstance(value, list | set | dict):
            yield (name,), value
        elif depth and not callable(value) and not isinstance(value, ModuleType):
            for path, held in _changeable(value, names, assigned, depth - 1):
                yield (name, *path), held


def _members(owner: object, assigned: set[str]) -> dict[str, Any]:
    """Return an object's attributes, with those of its properties and slots that may have been set."""
    members = dict(getattr(owner, "__dict__", {}))
    if isinstance(owner, type):
        return members
    for name, descriptor in _of_class(type(owner), assigned).items():
        # A property can be set only if it has an `fset`. A slot has no such attribute, and always can.
        if inspect.isdatadescriptor(descriptor) and getattr(descriptor, "fset", True):
            try:
                members[name] = getattr(owner, name)
            except Exception:  # It has no value yet.
                continue
    return members


def _of_class(kind: type, names: set[str]) -> dict[str, Any]:
    """Return those of a class's members that have one of these names, inherited ones too."""
    bases = reversed(kind.__mro__)
    return {name: member for base in bases for name, member in vars(base).items() if name in names}


def _methods_of(owner: object, names: set[str]) -> Iterator[MethodType | FunctionType]:
    """Yield an object's methods that have one of these names, or a class's static and class methods."""
    if not isinstance(owner, type):
        for member in _of_class(type(owner), names).values():
            if isinstance(member, FunctionType):
                yield MethodType(member, owner)
        return
    for member in _of_class(owner, names).values():
        if isinstance(member, classmethod | staticmethod) and isinstance(member.__func__, FunctionType):
            yield MethodType(member.__func__, owner)


def _is_setting(value: Any) -> bool:
    """Return whether it is data, a function or a class, or a dict or list of those."""
    if type(value) is dict:
        members = list(value.values())
    elif type(value) is list:
        members = value
    else:
        members = [value]
    return all(is_data(member) or isinstance(member, FunctionType | type) for member in members)


def _home_of(value: object) -> str:
    """Return the module that defines a class, or an object's class."""
    return str((value if isinstance(value, type) else type(value)).__module__)


def _is_library(module: str) -> bool:
    """Return whether the survey looks at this module: it is not ours, the user's or one that is set apart."""
    is_apart = module.partition(".")[0] in _SET_APART or module == "__main__"
    return not is_apart and not is_ours(module) and not is_users(module)


def _is_at_home(value: Any, owner: Any, name: str) -> bool:
    """Return whether it is a module, or a function, class or descriptor that its owner was defined with.

    Any other function or class under that name is one that the program has put there.
    """
    if isinstance(value, ModuleType):
        return True
    if not callable(value) and not hasattr(type(value), "__get__"):
        return False  # It is plain data, which does not say where it was made.
    home = owner.__name__ if isinstance(owner, ModuleType) else getattr(owner, "__module__", "")
    definition = value
    if isinstance(value, property):
        definition = value.fget
    elif isinstance(value, MethodType | classmethod | staticmethod):
        definition = value.__func__
    if definition is not value and isinstance(owner, type) and not isinstance(definition, FunctionType):
        return True  # A property of compiled code has no name.
    # A module's compiled half, such as `_csv`, counts as that module.
    package = str(getattr(definition, "__module__", None) or home).lstrip("_").partition(".")[0]
    own_name = definition.__name__ if inspect.isroutine(definition) or isinstance(definition, type) else name
    # One that the program has put there was defined under another name, or in another package.
    return bool(own_name == name and package == home.partition(".")[0])
