"""Sends the variables of the user's modules, and of the classes in them.

A task imports each module again. That would undo `helper.LIMIT = 5`, and the job would be silently wrong.

So the client captures each variable, as a pickle where it can, and the task restores it after its import. A
value that looks like a credential may be withheld by the vault. A task on another machine then gets a
stand-in for it, which fails the job when it is used.
"""

import ast
import io
import marshal
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from framework.errors import TaskError
from mapreduce.errors import JobFailed
from mapreduce.shipping.credentials.withheld import Vault, is_stand_in_for
from mapreduce.shipping.pickling.adoption import FILLABLE, fill
from mapreduce.shipping.pickling.singular import reduce_singular

# The name of the class that has a variable, or "" if the module has it, and then the variable's own name.
VariableName = tuple[str, str]
# For each module, the spec of its present import, and its source when it was first sent since that import.
_first_sent: dict[str, tuple[ModuleSpec | None, str]] = {}


class ImportOnly(NamedTuple):
    """Stands for a value that is or holds what only an import can make, such as a connection.

    The task's own import makes a similar object, which is then given the members that can be pickled.
    """

    kind: str  # the name of its type
    members: "dict[bytes, Captured]"  # by their pickled keys


Captured = bytes | ImportOnly


def variables(module: ModuleType) -> Iterator[tuple[VariableName, Any]]:
    """Yield the name and value of each variable of a module and of its classes, but no definition."""
    for key, value in list(vars(module).items()):
        if key.startswith("__"):
            continue
        if not (issubclass(type(value), type | FunctionType) and value.__module__ == module.__name__):
            yield ("", key), value
        elif isinstance(value, type):
            for name, member in list(vars(value).items()):
                if not (name.startswith("__") or hasattr(type(member), "__get__")):
                    yield (key, name), member


@dataclass
class Variables:
    """Captures the variables of modules on the client, and restores them in a task process."""

    is_users: Callable[[str], bool]  # It says whether the module of a name is the user's.
    vault: Vault = field(default_factory=Vault)
    needed: set[str] = field(default_factory=set)  # the modules that the values refer to
    singular: list[object] = field(default_factory=list)  # the values' random generators and sentinels
    # Each value that has been pickled, after its dotted name, by its module and the global that holds it.
    sent: dict[str, dict[str, list[tuple[bytes, object]]]] = field(default_factory=dict)

    def capture(self, name: str, source: str, used: set[str], *, every: bool) -> dict[VariableName, Captured]:
        """Return those of a module's variables that have a name in `used`, or `every` one, pickled.

        A credential is withheld, unless its name is in `used`. A database's password always is, since the
        function that builds the job names it, and may stand beside those that tasks run.
        """
        if not (module := sys.modules.get(name)):
            return {}
        captured: dict[VariableName, Captured] = {}
        for (kind, key), value in variables(module):
            if key in used or every:
                place = ".".join(filter(None, (name, kind, key)))
                sent = self.sent.setdefault(name, {}).setdefault(kind or key, [])
                is_wanted = key in used and not self.vault.has_password(value)
                guarded = value if is_wanted else self.vault.guard(place, value)
                found = self._capture(guarded, place, sent)
                if isinstance(found, bytes) or found.members:  # Otherwise no part of it can travel.
                    captured[kind, key] = found
        if captured:
            _check_not_stale(module, source)
        return captured

    def restore(
        self, module: ModuleType, captured: dict[VariableName, Captured], here: Callable[[str], str]
    ) -> None:
        """Give a module that a task has imported the values that were captured.

        What the import has made alike is left alone, since other objects may refer to it. `here` translates
        the submitter's paths, for a variable that was made from `__file__`.
        """
        for (kind, key), wanted in captured.items():
            owner = vars(module).get(kind) if kind else module
            # The task's import may not have made the class that the program's did.
            if owner is None:
                continue
            if isinstance(wanted, ImportOnly):
                self._restore_members(vars(owner).get(key), wanted, f"{module.__name__}.{kind or key}")
            elif key not in vars(owner) or self._dumps(vars(owner)[key]) != wanted:
                value = pickle.loads(wanted)
                # If the value was withheld and the task's import has made the same one, that one stays.
                if is_stand_in_for(value, vars(owner).get(key)):
                    continue
                if type(value) is str or issubclass(type(value), Path):
                    value = type(value)(here(str(value)))
                setattr(owner, key, value)

    def _capture(
        self, value: Any, place: str, sent: list[tuple[bytes, object]], within: tuple[int, ...] = ()
    ) -> Captured:
        """Return a value's pickle, or else what can be captured of its members.

        Whatever is pickled is added to `sent`. `within` has the ids of the values that hold this one.
        """
        if pickled := self._dumps(value):
            sent.append((ascii(place).encode(), value))
            return pickled
        inside: dict[bytes, Captured] = {}
        members = {} if id(value) in within else self._members(value)
        for key, member in members.items():
            if pickled_key := self._dumps(key):
                inner = f"{place}.{key}"
                guarded = self.vault.guard(inner, member)
                inside[pickled_key] = self._capture(guarded, inner, sent, (*within, id(value)))
        return ImportOnly(type(value).__name__, inside)

    def _members(self, value: Any) -> dict[Any, Any]:
        """Return what a container or a plain object holds. A library's object has nothing that can travel."""
        if isinstance(value, ContextVar):
            return {"value": value.get()} if value in copy_context() else {}
        if isinstance(value, dict | list | tuple):
            return dict(value if isinstance(value, dict) else enumerate(value))
        plain = isinstance(value, SimpleNamespace | threading.local) or self.is_users(type(value).__module__)
        return dict(getattr(value, "__dict__", {})) if plain else {}

    def _restore_members(self, made: Any, wanted: ImportOnly, place: str) -> None:
        """Give an object that the task's import has `made` the members that the program's has.

        The job fails if the program has changed the object in a way that cannot be repeated here.
        """
        members = self._members(made)
        sent = {pickle.loads(key): member for key, member in wanted.members.items()}
        changed = {
            key: member
            for key, member in sent.items()
            if isinstance(member, bytes) and (key not in members or self._dumps(members[key]) != member)
        }
        import_only = {key: member for key, member in sent.items() if isinstance(member, ImportOnly)}
        obstacle = _obstacle_to_change(made, wanted, members, changed, import_only) if changed else None
        if obstacle is not None:
            raise TaskError(
                f"Job failed: the program has changed {place}, which cannot be sent to tasks, since it holds "
                f"a {obstacle}. Make it in setup(), or when its module is imported."
            )
        for key, pickled in changed.items():
            value = pickle.loads(pickled)
            if not is_stand_in_for(value, members.get(key)):
                _set_member(made, key, value)
        # The entries that the program has removed go too, last first so that a list's indices hold.
        if isinstance(made, dict | list) and type(made).__name__ == wanted.kind:
            removed = [key for key in members if key not in sent and self._dumps(key)]
            for key in reversed(removed):
                del made[key]
        for key, member in import_only.items():
            self._restore_members(members.get(key), member, place)

    def _dumps(self, value: Any) -> bytes | None:
        """Return a value's pickle, or None if it has none, and note what that pickle needs."""
        buffer = io.BytesIO()
        pickler = _Pickler(buffer, self.is_users)
        try:
            pickler.dump(value)
        except JobFailed:
            raise
        except Exception:
            return None
        self.needed |= pickler.modules
        self.singular += pickler.singular
        return buffer.getvalue()


def _obstacle_to_change(
    made: object,
    wanted: ImportOnly,
    members: dict[Any, Any],
    changed: dict[Any, bytes],
    import_only: dict[Any, ImportOnly],
) -> str | None:
    """Return the name of the type to blame if an object that has these `members` cannot take the changes."""
    for key, member in import_only.items():
        # It cannot travel, and the task's import has not made it either.
        if type(members.get(key)).__name__ != member.kind:
            return member.kind
    # A tuple's members cannot be replaced, but only filled in place.
    is_frozen = isinstance(made, tuple) and not all(isinstance(members.get(key), FILLABLE) for key in changed)
    if is_frozen or type(made).__name__ != wanted.kind:
        # What kept the whole object from being pickled is one of its members, or else its own type.
        return next((member.kind for member in import_only.values()), wanted.kind)
    return None


def _set_member(owner: Any, key: Any, value: object) -> None:
    """Set one of the members that `Variables._members` lists. A tuple's member is filled in place."""
    if isinstance(owner, ContextVar):
        owner.set(value)
    elif isinstance(owner, tuple):
        fill(owner[key], value)
    elif isinstance(owner, list):
        owner[key : key + 1] = [value]  # This appends, if the program's list is the longer.
    elif isinstance(owner, dict):
        owner[key] = value
    else:
        vars(owner)[key] = value


class _Pickler(pickle.Pickler):
    """Pickles a variable so that two imports give the same bytes for what they make alike."""

    def __init__(self, file: io.BytesIO, is_users: Callable[[str], bool]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.modules: set[str] = set()
        self.singular: list[object] = []
        self._is_users = is_users

    def reducer_override(self, obj: Any) -> Any:
        """Send by value the main program's definitions, and the user's lambdas and local functions."""
        if not isinstance(obj, type | FunctionType):
            return reduce_singular(obj, self.singular, self.modules)
        self.modules.add(obj.__module__)
        if obj.__module__ == "__main__":
            # This loads cloudpickle, which a task process seldom needs.
            from mapreduce.shipping.pickling.pickler import Pickler

            buffer = io.BytesIO()
            pickler = Pickler(buffer)
            pickler.dump(obj)
            self.modules |= pickler.modules
            self.singular += pickler.singular
            return pickle.loads, (buffer.getvalue(),)
        if isinstance(obj, FunctionType) and "<" in obj.__qualname__:
            module = obj.__globals__["__name__"]
            if not self._is_users(module):
                return NotImplemented
            cells = [cell.cell_contents for cell in obj.__closure__ or ()]
            code = marshal.dumps(obj.__code__, 2)  # The bytes of later versions depend on reference counts.
            return _local_function, (module, code, cells, obj.__defaults__, obj.__kwdefaults__, vars(obj))
        return NotImplemented


def _local_function(
    module: str, code: bytes, cells: list[Any], defaults: Any, keywords: Any, attributes: Any
) -> Any:
    """In a task: make a lambda or a local function again, with its module's globals."""
    closure = tuple(map(CellType, cells))
    function = FunctionType(marshal.loads(code), vars(import_module(module)), None, defaults, closure)
    function.__kwdefaults__ = keywords
    vars(function).update(attributes)
    return function


def _check_not_stale(module: ModuleType, source: str) -> None:
    """Refuse a module whose variables were edited since its import. New functions would get old values."""
    spec, earlier = _first_sent.get(module.__name__, (None, ""))
    if spec is not module.__spec__:  # It has been imported or reloaded since.
        _first_sent[module.__name__] = module.__spec__, source
        return
    with suppress(SyntaxError):  # The task that imports it will say so.
        if source != earlier and _assignments(ast.parse(source)) != _assignments(ast.parse(earlier)):
            raise JobFailed(
                f"The variables in {module.__file__} were edited after this program imported it. "
                f"Call importlib.reload({module.__name__}), or start the program again."
            )


def _assignments(node: ast.AST) -> list[str]:
    """Return the assignments that run when a module is imported, in a form that compares."""
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        return [ast.dump(node)]
    children = () if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node)
    return [assignment for child in children for assignment in _assignments(child)]
