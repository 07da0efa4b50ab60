"""What the submitting program's own statements do to other modules, read from its bytecode."""

import dis
import functools
import importlib.util
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from operator import attrgetter
from types import CodeType, ModuleType
from typing import Any

from mapreduce.shipping.credentials import is_secret
from mapreduce.shipping.hooks import Setting
from mapreduce.shipping.modules import (
    UserModules,
    codes_of,
    compiled,
    imports,
    instructions,
    is_ours,
    is_own,
    nested,
)

_BINDING = ("IMPORT_FROM", "STORE", "SWAP", "POP_TOP")  # the instructions that finish an import statement
_SET_APART = ("sys", "logging")  # they hold this process's streams, and have settings of their own


class Program:
    """The main program, and those of the user's modules that are on the way from it to this call."""

    def __init__(self) -> None:
        main = vars(sys.modules["__main__"])
        tops = sys._getframe(), sys._current_frames().get(threading.main_thread().ident or 0)
        frames = [frame for top in filter(None, tops) for frame, _ in traceback.walk_stack(top)]
        running = [f.f_code for f in frames if f.f_globals is main and f.f_code.co_name == "<module>"]
        cells = [code for source in main.get("_ih", ()) for code in compiled(source, "")]  # IPython's history
        codes = [*(code for top in dict.fromkeys(running) for code in nested(top)), *cells]
        # Not where `__main__` is a tool that runs the user's code, such as pytest.
        self._scopes = [(main, codes)] if is_own("__main__") else []
        for name in dict.fromkeys(str(frame.f_globals.get("__name__")) for frame in frames):
            if name != "__main__" and is_own(name) and not hasattr(sys.modules[name], "__path__"):
                self._scopes.append((vars(sys.modules[name]), codes_of(name)))
        self.names = {name for _, codes in self._scopes for code in codes for name in code.co_names}

    def imports_for_effect(self) -> list[str]:
        """Modules that it imports and never uses, which is how one is imported to register something."""
        found = []
        for scope, codes in self._scopes:
            read = {name for code in codes for name in _names_read(code)}
            for name, bound, plain in (i for code in codes for i in _imports(code, scope.get("__package__"))):
                if name in sys.modules and read.isdisjoint(bound) and not is_ours(name):
                    library = plain and name.partition(".")[0] not in sys.stdlib_module_names
                    found += [name] if (_has_effects(name) if is_own(name) else library) else []
        return list(dict.fromkeys(found))

    def assignments(self, needed: UserModules) -> Iterator[Setting]:
        """Such as `Image.MAX_IMAGE_PIXELS = None`, to modules that the job uses."""
        chains = (
            (scope, chain) for scope, codes in self._scopes for code in codes for chain in _targets(code)
        )
        targets = (_in_module(scope.get(first), rest) for scope, (first, *rest) in chains)
        for module, path in dict.fromkeys(filter(None, targets)):
            if _is_wanted(module, path, needed):
                with suppress(AttributeError):  # that statement has not run
                    value = attrgetter(".".join(path))(sys.modules[module])
                    if is_own(module) or not is_secret(path[-1], value):
                        what = f"value of {module}.{'.'.join(path)}"
                        yield Setting(module, partial(_assign, path, value), what, holds_code=True)


def _in_module(root: object, path: list[str]) -> tuple[str, tuple[str, ...]] | None:
    if issubclass(type(root), type):
        module, path = str(root.__module__), [*root.__qualname__.split("."), *path]  # type: ignore[attr-defined]
    elif isinstance(root, ModuleType):
        module = root.__name__
    else:
        return None
    while path[1:] and f"{module}.{path[0]}" in sys.modules:
        module, path = f"{module}.{path[0]}", path[1:]
    return (module, tuple(path)) if module in sys.modules else None


def _is_wanted(module: str, path: tuple[str, ...], needed: UserModules) -> bool:
    if own := needed.modules.get(module):  # whose variables are sent anyway, if they can be
        return path[-1] in needed.names and own.variables.keys().isdisjoint([("", path[0]), path[:2]])
    if module == "builtins":
        return path[-1] in needed.names
    top = module.partition(".")[0]
    return top in needed.packages and top not in _SET_APART and not is_ours(module) and not is_own(module)


def _assign(path: tuple[str, ...], value: object, module: ModuleType) -> None:
    setattr(functools.reduce(getattr, path[:-1], module), path[-1], value)


def _has_effects(module: str) -> bool:
    """A module of constants has none, and may well hold a password."""
    return any(
        any(step.opname.startswith(("CALL", "STORE_ATTR", "STORE_SUBSCR")) for step in instructions(top))
        or any(map(is_own, imports(top, sys.modules[module].__package__)))
        for top in codes_of(module)[:1]
    )


def _operands(step: dis.Instruction) -> tuple[Any, ...]:
    return step.argval if type(step.argval) is tuple else (step.argval,)  # one step may do for two


def _names_read(code: CodeType) -> Iterator[str]:
    for step in instructions(code):
        if "LOAD" in step.opname and step.opname != "LOAD_CONST":
            yield from _operands(step)


def _imports(code: CodeType, package: str | None) -> Iterator[tuple[str, list[str], bool]]:
    """Each module's name, the names by which code would use it, and whether it is a bare `import name`."""
    steps = instructions(code)
    for index, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, members = steps[index - 2].argval, steps[index - 1].argval
            rest = takewhile(lambda later: later.opname.startswith(_BINDING), steps[index + 1 :])
            bound = [_operands(store)[0] for store in rest if store.opname.startswith("STORE")]
            with suppress(ImportError):
                name = importlib.util.resolve_name("." * level + step.argval, package)
                if members is None and bound == [name.partition(".")[0]]:
                    yield name, [name.rpartition(".")[2]], True
                else:
                    yield name, bound, False
                for member, alias in zip(members or (), bound, strict=False):
                    yield f"{name}.{member}", [alias], False


def _targets(code: CodeType) -> Iterator[list[str]]:
    """Each `a.b.c` that is assigned to, where `a` is a global."""
    chain: list[str] = []
    for step in instructions(code):
        if step.opname == "STORE_ATTR" and chain:
            yield [*chain, step.argval]
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            chain = [step.argval]
        else:
            chain = [*chain, step.argval] if chain and step.opname == "LOAD_ATTR" else []
