"""Which of the user's own modules a job needs, found by following imports without running any."""

import dis
import functools
import importlib.util
import os
import site
import sys
import sysconfig
import tokenize
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType

from mapreduce.shipping.importer import STAND_INS, Module
from mapreduce.shipping.variables import Variables

_IMPORT_NAME = dis.opmap["IMPORT_NAME"]
_BY_NAME = frozenset({"getattr", "vars", "__dict__"})


@dataclass(frozen=True)
class UserModules:
    """The user's code that a job needs."""

    modules: dict[str, Module]
    names: set[str]  # all that the code has, and its strings
    imports: set[str]  # names that may be modules that it refers to, installed ones too
    singular: list[object]  # the generators and sentinels in the modules' variables

    @property
    def packages(self) -> set[str]:
        return {name.partition(".")[0] for name in self.imports} & sys.modules.keys()


def modules_for(names: Iterable[str], codes: Iterable[CodeType]) -> UserModules:
    """The user's modules among `names`, those that `codes` import, and all that these import in turn."""
    importlib.invalidate_caches()
    codes = list(codes)
    package = getattr(sys.modules["__main__"], "__package__", None)  # under `python -m package.job`
    wanted = [*names, *(name for code in codes for name in imports(code, package))]
    found: dict[str, Module] = {}
    running = list(codes)
    replayed: list[CodeType] = []  # whose effects are in the variables
    for name in wanted:  # The loop adds to this list.
        if name in found or not (module := _own_module(name)):
            continue
        found[name], parent = module, name.rpartition(".")[0]
        wanted += [parent] if parent else []
        for code in compiled(module.source, module.path or ""):
            wanted += imports(code, name if module.is_package else parent)
            (replayed if code.co_name == "<module>" and module.imported else running).append(code)
    used = {name for code in running for name in _names(code)}
    variables, modules = Variables(is_own), {}
    for name, module in sorted(found.items()):
        computed = _is_read_by_computed_name(name, module, running)
        captured = variables.capture(name, module.source, used, every=computed)
        modules[name] = replace(module, variables=captured)
    if any(map(_own_module, variables.needed - {*found})):
        return modules_for([*wanted, *variables.needed], codes)
    every = used.union(*map(_names, replayed))
    return UserModules(modules, every, {*wanted, *variables.needed}, variables.singular)


def _is_read_by_computed_name(name: str, module: Module, codes: list[CodeType]) -> bool:
    """As by `getattr(settings, key)`, or by `globals()[key]` in the module itself."""
    last = name.rpartition(".")[2]
    return any(
        "globals" in code.co_names
        if code.co_filename == module.path
        else last in (*code.co_names, *code.co_varnames) and not _BY_NAME.isdisjoint(code.co_names)
        for code in codes
    )


def is_ours(module: str) -> bool:
    return module.partition(".")[0] in ("mapreduce", "framework", *STAND_INS)


def is_own(module: str) -> bool:
    """Whether the program has imported it, and it is the user's."""
    path = getattr(sys.modules.get(module), "__file__", None)
    if module == "__main__" and not path:
        return True
    return isinstance(path, str) and not is_ours(module) and not _is_installed(path)


def codes_of(name: str) -> list[CodeType]:
    """Those of one of the user's modules, the top level first."""
    return compiled(module.source, module.path or "") if (module := _own_module(name)) else []


def package_folders(modules: Mapping[str, Module]) -> Iterator[str]:
    """Not that of a lone module, which may be a whole project's."""
    for name, module in modules.items():
        if module.path and (module.is_package or "." in name):
            yield os.path.dirname(module.path)


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def strings_in(code: CodeType) -> Iterator[str]:
    for constant in code.co_consts:
        texts = constant if isinstance(constant, tuple | frozenset) else [constant]
        yield from (text for text in texts if isinstance(text, str))


def _names(code: CodeType) -> tuple[str, ...]:
    """Those of the variables that it may use. A string may be for `getattr`."""
    return *code.co_names, *strings_in(code)


@functools.lru_cache(maxsize=256)
def compiled(source: str, path: str) -> list[CodeType]:
    try:
        return list(nested(compile(source, path, "exec", dont_inherit=True)))
    except SyntaxError:  # the task that imports it will say so
        return []


@functools.lru_cache(maxsize=4096)
def imports(code: CodeType, package: str | None) -> list[str]:
    """Names that may be modules. Most of those after `from x import` are not."""
    names: list[str] = []
    if {"import_module", "__import__"} & set(code.co_names):
        names += [text for text in code.co_consts if isinstance(text, str) and text[:1].isidentifier()]
    if _IMPORT_NAME in code.co_code[::2]:
        steps = instructions(code)
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opcode == _IMPORT_NAME:
                with suppress(ImportError):
                    name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                    names += [name, *(f"{name}.{member}" for member in members.argval or ())]
    return names


@functools.lru_cache(maxsize=4096)
def instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _own_module(name: str) -> Module | None:
    top = name.partition(".")[0]
    if is_ours(name) or top == "__main__" or (top in sys.stdlib_module_names and top not in sys.modules):
        return None
    if not (spec := _find(name)):
        return None
    folders = list(spec.submodule_search_locations or ())
    if spec.origin is None or spec.origin == "namespace":
        own = spec.submodule_search_locations is not None and not any(map(_is_installed, folders))
        return Module(None, "", is_package=True, folders=tuple(folders)) if own else None
    if not spec.origin.endswith(".py") or _is_installed(spec.origin):
        return None
    with suppress(OSError, SyntaxError, UnicodeError), tokenize.open(spec.origin) as file:
        is_package = spec.submodule_search_locations is not None
        return Module(spec.origin, file.read(), is_package, imported=name in sys.modules)
    return None


def _find(name: str) -> ModuleSpec | None:
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent, _, last = name.rpartition(".")
    with suppress(ImportError, ValueError):
        if not parent:
            return importlib.util.find_spec(name)
        if (spec := _find(parent)) and spec.submodule_search_locations:
            return PathFinder.find_spec(last, list(spec.submodule_search_locations))
    return None


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)


@functools.lru_cache(maxsize=4096)
def _is_installed(path: str) -> bool:
    """Installed packages may have compiled parts, and are each worker's to provide."""
    path = os.path.realpath(path)
    in_a_site = not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    return path.startswith(_library_folders()) or in_a_site
