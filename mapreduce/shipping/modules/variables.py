"""The variables of the user's modules and their classes.

A task imports each module again. That would undo `helper.LIMIT = 5`, and the job would be silently wrong.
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

VariableName = tuple[str, str]  # of a class, or "" for the module; and of the variable
_first_sent: dict[str, tuple[ModuleSpec | None, str]] = {}


class ImportOnly(NamedTuple):
    """A value that is or holds what only an import can make, such as a connection."""

    kind: str
    members: "dict[bytes, Captured]"  # by their pickled keys


Captured = bytes | ImportOnly


def variables(module: ModuleType) -> Iterator[tuple[VariableName, Any]]:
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
    """Captures them on the client, and restores them in a task process."""

    is_own: Callable[[str], bool]  # of a module's name
    vault: Vault = field(default_factory=Vault)
    needed: set[str] = field(default_factory=set)  # the modules that the values refer to
    singular: list[object] = field(default_factory=list)  # their generators and sentinels
    # All that has been pickled, with its place, by its module and the global that is or holds it.
    sent: dict[str, dict[str, list[tuple[bytes, object]]]] = field(default_factory=dict)

    def capture(self, name: str, source: str, used: set[str], *, every: bool) -> dict[VariableName, Captured]:
        """Capture those with a name in `used`, or `every` one. A credential that is not named is withheld."""
        if not (module := sys.modules.get(name)):
            return {}
        captured: dict[VariableName, Captured] = {}
        for (kind, key), value in variables(module):
            if key in used or every:
                place = ".".join(filter(None, (name, kind, key)))
                sent = self.sent.setdefault(name, {}).setdefault(kind or key, [])
                found = self._capture(value if key in used else self.vault.guard(place, value), place, sent)
                if isinstance(found, bytes) or found.members:
                    captured[kind, key] = found
        if captured:
            _check_not_stale(module, source)
        return captured

    def restore(
        self, module: ModuleType, captured: dict[VariableName, Captured], here: Callable[[str], str]
    ) -> None:
        """What the import has made alike is left alone, since other objects may refer to it.

        `here` translates the submitter's paths, for a variable that was made from `__file__`.
        """
        for (kind, key), wanted in captured.items():
            if (owner := vars(module).get(kind) if kind else module) is None:
                continue
            if isinstance(wanted, ImportOnly):
                self._restore_members(vars(owner).get(key), wanted, f"{module.__name__}.{kind or key}")
            elif key not in vars(owner) or self._dumps(vars(owner)[key]) != wanted:
                if is_stand_in_for(value := pickle.loads(wanted), vars(owner).get(key)):
                    continue
                is_path = type(value) is str or issubclass(type(value), Path)
                setattr(owner, key, type(value)(here(str(value))) if is_path else value)

    def _capture(
        self, value: Any, place: str, sent: list[tuple[bytes, object]], within: tuple[int, ...] = ()
    ) -> Captured:
        if pickled := self._dumps(value):
            sent.append((ascii(place).encode(), value))
            return pickled
        inside: dict[bytes, Captured] = {}
        for key, member in ({} if id(value) in within else self._members(value)).items():
            if pickled_key := self._dumps(key):
                guarded = self.vault.guard(inner := f"{place}.{key}", member)
                inside[pickled_key] = self._capture(guarded, inner, sent, (*within, id(value)))
        return ImportOnly(type(value).__name__, inside)

    def _members(self, value: Any) -> dict[Any, Any]:
        """Return what a container or a plain object holds. A library's object has nothing that can travel."""
        if isinstance(value, ContextVar):
            return {"value": value.get()} if value in copy_context() else {}
        if isinstance(value, dict | list | tuple):
            return dict(value if isinstance(value, dict) else enumerate(value))
        plain = isinstance(value, SimpleNamespace | threading.local) or self.is_own(type(value).__module__)
        return dict(getattr(value, "__dict__", {})) if plain else {}

    def _restore_members(self, made: Any, wanted: ImportOnly, place: str) -> None:
        members = self._members(made)
        sent = {pickle.loads(key): member for key, member in wanted.members.items()}
        changed = {
            key: member
            for key, member in sent.items()
            if isinstance(member, bytes) and (key not in members or self._dumps(members[key]) != member)
        }
        rest = {key: member for key, member in sent.items() if isinstance(member, ImportOnly)}
        unmade = [
            member.kind for key, member in rest.items() if type(members.get(key)).__name__ != member.kind
        ]
        is_frozen = isinstance(made, tuple) and not all(
            isinstance(members.get(key), FILLABLE) for key in changed
        )
        if changed and (unmade or is_frozen or type(made).__name__ != wanted.kind):
            raise TaskError(
                f"Job failed: the program has changed {place}, which cannot be sent to tasks, since it holds "
                f"a {[*unmade, *(member.kind for member in rest.values()), wanted.kind][0]}. "
                "Make it in setup(), or when its module is imported."
            )
        for key, pickled in changed.items():
            if not is_stand_in_for(value := pickle.loads(pickled), members.get(key)):
                _set_member(made, key, value)
        if isinstance(made, dict | list) and type(made).__name__ == wanted.kind:
            removed = [key for key in members if key not in sent and self._dumps(key)]
            for key in reversed(removed):
                del made[key]
        for key, member in rest.items():
            self._restore_members(members.get(key), member, place)

    def _dumps(self, value: Any) -> bytes | None:
        pickler = _Pickler(buffer := io.BytesIO(), self.is_own)
        try:
            pickler.dump(value)
        except JobFailed:
            raise
        except Exception:
            return None
        self.needed |= pickler.modules
        self.singular += pickler.singular
        return buffer.getvalue()


def _set_member(owner: Any, key: Any, value: object) -> None:
    if isinstance(owner, ContextVar):
        owner.set(value)
    elif isinstance(owner, tuple):
        fill(owner[key], value)
    elif isinstance(owner, list):
        owner[key : key + 1] = [value]
    else:
        (owner if isinstance(owner, dict) else vars(owner))[key] = value


class _Pickler(pickle.Pickler):
    """Gives the same bytes for what two imports make alike."""

    def __init__(self, file: io.BytesIO, is_own: Callable[[str], bool]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.modules: set[str] = set()
        self.singular: list[object] = []
        self._is_own = is_own

    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, type | FunctionType):
            return reduce_singular(obj, self.singular, self.modules)
        self.modules.add(obj.__module__)
        if obj.__module__ == "__main__":
            # This loads cloudpickle, which a task process seldom needs.
            from mapreduce.shipping.pickling.pickler import Pickler

            pickler = Pickler(buffer := io.BytesIO())
            pickler.dump(obj)
            self.modules |= pickler.modules
            self.singular += pickler.singular
            return pickle.loads, (buffer.getvalue(),)
        if isinstance(obj, FunctionType) and "<" in obj.__qualname__:
            if not self._is_own(module := obj.__globals__["__name__"]):
                return NotImplemented
            cells = [cell.cell_contents for cell in obj.__closure__ or ()]
            code = marshal.dumps(obj.__code__, 2)  # later versions depend on reference counts
            return _local_function, (module, code, cells, obj.__defaults__, obj.__kwdefaults__, vars(obj))
        return NotImplemented


def _local_function(
    module: str, code: bytes, cells: list[Any], defaults: Any, keywords: Any, attributes: Any
) -> Any:
    closure = tuple(map(CellType, cells))
    function = FunctionType(marshal.loads(code), vars(import_module(module)), None, defaults, closure)
    function.__kwdefaults__ = keywords
    vars(function).update(attributes)
    return function


def _check_not_stale(module: ModuleType, source: str) -> None:
    """Refuse a module whose variables were edited since its import. New functions would get old values."""
    spec, earlier = _first_sent.get(module.__name__, (None, ""))
    if spec is not module.__spec__:  # imported or reloaded since
        _first_sent[module.__name__] = module.__spec__, source
        return
    with suppress(SyntaxError):  # the task that imports it will say so
        if source != earlier and _assignments(ast.parse(source)) != _assignments(ast.parse(earlier)):
            raise JobFailed(
                f"The variables in {module.__file__} were edited after this program imported it. "
                f"Call importlib.reload({module.__name__}), or start the program again."
            )


def _assignments(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        return [ast.dump(node)]
    children = () if isinstance(node, ast.FunctionDef) else ast.iter_child_nodes(node)
    return [assignment for child in children for assignment in _assignments(child)]
