"""The variables of the user's modules and their classes.

A task imports each module again. That would undo `helper.LIMIT = 5`, and the job would be silently wrong.
"""

import ast
import io
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from mapreduce.errors import JobFailed

Name = tuple[str, str]  # of a class, or "" for the module; and of the variable
_first_sent: dict[str, tuple[ModuleSpec | None, str]] = {}


def variables(module: ModuleType) -> Iterator[tuple[Name, Any]]:
    for key, value in list(vars(module).items()):
        if key.startswith("__"):
            continue
        if not (issubclass(type(value), type | FunctionType) and value.__module__ == module.__name__):
            yield ("", key), value
        elif isinstance(value, type):
            for name, member in vars(value).items():
                if not (name.startswith("__") or hasattr(type(member), "__get__")):
                    yield (key, name), member


def capture(name: str, source: str, used: set[str], needed: set[str]) -> dict[Name, bytes]:
    """Those with a name in `used`, pickled. Adds the modules that they refer to to `needed`."""
    if not (module := sys.modules.get(name)):
        return {}
    found = ((name, _dumps(value, needed)) for name, value in variables(module) if name[1] in used)
    if captured := {name: pickled for name, pickled in found if pickled}:
        _check_not_stale(module, source)
    return captured


def restore(module: ModuleType, captured: dict[Name, bytes], here: Callable[[str], str]) -> None:
    """What the import has made alike is left alone, since other objects may refer to it.

    `here` translates the submitter's paths, for a variable that was made from `__file__`.
    """
    for (kind, key), pickled in captured.items():
        owner = vars(module).get(kind) if kind else module
        if owner is not None and (key not in vars(owner) or _dumps(vars(owner)[key], set()) != pickled):
            value = pickle.loads(pickled)
            is_path = type(value) is str or isinstance(value, Path)
            setattr(owner, key, type(value)(here(str(value))) if is_path else value)


def _dumps(value: Any, needed: set[str]) -> bytes | None:
    """None for what only an import can make, such as a connection."""

    class Pickler(pickle.Pickler):
        def reducer_override(self, obj: Any) -> Any:
            # A copy of a sentinel is another one, and copies of a generator all give the same numbers.
            if type(obj) is object or f"{type(obj).__module__}.".startswith(("random.", "numpy.random.")):
                raise pickle.PicklingError
            if isinstance(obj, type | FunctionType):
                modules.add(obj.__module__)
                if obj.__module__ == "__main__":
                    return pickle.loads, (_by_value(obj, modules),)
            return NotImplemented

    modules: set[str] = set()
    try:
        Pickler(buffer := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    except JobFailed:
        raise
    except Exception:
        return None
    needed |= modules
    return buffer.getvalue()


def _by_value(definition: object, modules: set[str]) -> bytes:
    from mapreduce.shipping.pickler import Pickler  # which a task process seldom needs

    pickler = Pickler(buffer := io.BytesIO())
    pickler.dump(definition)
    modules |= pickler.modules
    return buffer.getvalue()


def _check_not_stale(module: ModuleType, source: str) -> None:
    """Or tasks would run the file's new functions with its old values."""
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
