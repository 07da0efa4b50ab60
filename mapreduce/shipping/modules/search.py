"""On the client: finds which of the user's modules a job needs, by following imports without running any."""

import importlib.util
import os
import sys
import tokenize
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType

from mapreduce.analysis.mentions import (
    compiled,
    may_find_globals,
    names_in,
    owners_of_computed_names,
    possible_imports,
    strings_in,
)
from mapreduce.frozen import frozen
from mapreduce.shipping.credentials.withheld import Vault
from mapreduce.shipping.installed import is_installed
from mapreduce.shipping.modules.importer import Module
from mapreduce.shipping.modules.variables import Variables
from mapreduce.shipping.ownership import is_ours, is_users


@frozen
class UserModules:
    """Holds the user's modules that a job needs, and what their code and the job's own refer to."""

    modules: dict[str, Module]
    names: set[str]  # all the names in the code, and its strings
    strings: set[str]
    imports: set[str]  # the modules that the code may refer to, installed ones too
    singular: list[object]  # the random generators, and sentinels such as `object()`, in the variables
    values: dict[str, dict[str, list[tuple[bytes, object]]]]  # those variables, as `Variables.sent` has them

    @property
    def packages(self) -> set[str]:
        """The top-level packages that the code may refer to, and that the program has imported."""
        return {name.partition(".")[0] for name in self.imports} & sys.modules.keys()


def modules_for(names: Iterable[str], codes: Iterable[CodeType], vault: Vault) -> UserModules:
    """Return the user's modules among `names`, those that `codes` import, and all that these import."""
    importlib.invalidate_caches()
    codes = list(codes)
    package = getattr(sys.modules["__main__"], "__package__", None)  # `python -m package.job` sets it.
    wanted = [*names, *(name for code in codes for name in possible_imports(code, package))]
    found: dict[str, Module] = {}
    running = list(codes)  # the code that a task may call
    replayed: list[CodeType] = []  # top levels that the program has run, whose effects are in the variables
    for name in wanted:  # The loop adds to this list.
        if name in found or not (module := _users_module(name)):
            continue
        found[name] = module
        parent = name.rpartition(".")[0]
        if parent:
            wanted.append(parent)
        for code in compiled(module.source, module.path or ""):
            wanted += possible_imports(code, name if module.is_package else parent)
            if code.co_name == "<module>" and module.imported:
                replayed.append(code)
            else:
                running.append(code)
    used = names_in(running)
    variables = Variables(is_users, vault)
    modules = {}
    for name, module in sorted(found.items()):
        computed = _is_read_by_computed_name(name, module, running, found)
        captured = variables.capture(name, module.source, used, every=computed)
        modules[name] = replace(module, variables=captured)
    # A variable's value may need a module that no import names.
    if any(map(_users_module, variables.needed - {*found})):
        return modules_for([*wanted, *variables.needed], codes, vault)
    return UserModules(
        modules=modules,
        names=used | names_in(replayed),
        strings=strings_in([*running, *replayed]),
        imports={*wanted, *variables.needed},
        singular=variables.singular,
        values=variables.sent,
    )


def _is_read_by_computed_name(
    name: str, module: Module, codes: list[CodeType], others: Iterable[str]
) -> bool:
    """Return whether the code may read a module's variables by computed names, as `getattr` can.

    `others` are the modules that, like the main one, may hold this module under another name.
    """
    if may_find_globals(code for code in codes if code.co_filename == module.path):
        return True
    if not (owners := owners_of_computed_names(codes)):
        return False
    scopes = (vars(sys.modules[other]) for other in ("__main__", *others) if other in sys.modules)
    # The code may hold the module under its own name, or under another, as after `import settings as s`.
    imported = sys.modules.get(name, module)
    aliases = {variable for scope in scopes for variable in owners if scope.get(variable) is imported}
    return bool(aliases) or name.rpartition(".")[2] in owners


def codes_of(name: str) -> list[CodeType]:
    """Return all the code of one of the user's modules, the top level first."""
    module = _users_module(name)
    return compiled(module.source, module.path or "") if module else []


def package_folders(modules: Mapping[str, Module]) -> Iterator[str]:
    """Yield the folders of these modules' packages.

    The folder of a module that is in no package is left out, since it may hold a whole project.
    """
    for name, module in modules.items():
        if module.path and (module.is_package or "." in name):
            yield os.path.dirname(module.path)


def _users_module(name: str) -> Module | None:
    """Return the source of the module of this name, or None unless there is one and it is the user's."""
    top = name.partition(".")[0]
    # The main program goes by value. A name of the standard library is looked up only if it is imported,
    # since it may then be a file of the user's that hides the standard one.
    if is_ours(name) or top == "__main__" or (top in sys.stdlib_module_names and top not in sys.modules):
        return None
    if not (spec := _find(name)):
        return None
    folders = list(spec.submodule_search_locations or ())
    # A package with no __init__.py has no source, so its folders say whose it is.
    if spec.origin is None or spec.origin == "namespace":
        own = spec.submodule_search_locations is not None and not any(map(is_installed, folders))
        return Module(None, "", is_package=True, folders=tuple(folders)) if own else None
    if not spec.origin.endswith(".py") or is_installed(spec.origin):
        return None
    with suppress(OSError, SyntaxError, UnicodeError), tokenize.open(spec.origin) as file:
        is_package = spec.submodule_search_locations is not None
        return Module(spec.origin, file.read(), is_package, imported=name in sys.modules)
    return None


def _find(name: str) -> ModuleSpec | None:
    """Return a module's spec, or None if it is not found. The packages that it lies in are not imported."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__spec__", None)
    parent, _, last = name.rpartition(".")
    with suppress(ImportError, ValueError):
        if not parent:
            return importlib.util.find_spec(name)
        if (spec := _find(parent)) and spec.submodule_search_locations:
            return PathFinder.find_spec(last, list(spec.submodule_search_locations))
    return None
