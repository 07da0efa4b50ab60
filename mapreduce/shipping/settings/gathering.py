"""On the client: gathers all that a job needs of the program besides its own objects.

A setting is one piece of the program's state, such as its time zone, as a function that restores it in a
task. The vault holds the values that look like credentials, and so are withheld from the plan.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from mapreduce.shipping import generators
from mapreduce.shipping.credentials.withheld import Vault
from mapreduce.shipping.modules.search import UserModules, modules_for
from mapreduce.shipping.ownership import is_ours, is_users
from mapreduce.shipping.pickling.pickler import Pickler
from mapreduce.shipping.settings.environment import environment
from mapreduce.shipping.settings.libraries import library_settings
from mapreduce.shipping.settings.logs import logging_settings
from mapreduce.shipping.settings.program import Program
from mapreduce.shipping.settings.registrations import registrations
from mapreduce.shipping.settings.setting import Setting
from mapreduce.shipping.settings.system import system_settings
from mapreduce.shipping.settings.well_known import well_known_settings

_PICKLERS = ("cloudpickle", "dill", "msgspec")  # Our objects refer to these, even if the user's do not.
_OPEN_IN_COMPILED_CODE = {"ctypes", "dbm", "shelve", "sqlite3", "_sqlite3", "ssl"}


class State(NamedTuple):
    """Holds the modules, imports and settings that make a task process like the program."""

    needed: UserModules
    imports: list[str]  # the modules that a task must import for their effects alone
    settings: list[Setting]


def gather_state(pickler: Pickler, visit: Callable[[Setting], None], held: set[str], vault: Vault) -> State:
    """Find the modules and settings that the code in `pickler` needs.

    `visit` pickles a setting, which may bring `pickler` more code. `held` are the strings in the job's data.
    """
    program = Program()
    imports = program.imports_for_effect()
    pickler.modules.update(imports)
    needed = modules_for(pickler.modules, pickler.codes, vault)
    codes_before = len(pickler.codes)
    # Where nothing is withheld, the tasks' processes have inherited every variable.
    found = [environment(needed.names | held, vault)] if vault.withholds else []
    found += (
        *system_settings(needed.names, vault),
        *well_known_settings(),
        *logging_settings(),
        *_global_generators(),
        *registrations(needed.imports, needed.names | program.names, _is_users_definition),
        *library_settings(program, needed, vault),
    )
    for setting in found:
        visit(setting)
    # A setting may hold code of the user's, which needs more modules.
    new_modules = pickler.modules - {"__main__", *needed.modules}
    if len(pickler.codes) > codes_before or any(map(is_users, new_modules)):
        needed = modules_for(pickler.modules, pickler.codes, vault)
    return State(needed, imports, found)


def libraries_in(needed: UserModules) -> set[str]:
    """Return the installed packages that the job's code uses, other than the standard library and ours."""
    packages = {name.partition(".")[0] for name in needed.imports}
    others = packages - {*sys.stdlib_module_names, *needed.modules, *_PICKLERS, "__main__"}
    return {name for name in others if not is_ours(name)}


def may_read_unseen(needed: UserModules) -> bool:
    """Return whether the job's code may open files in compiled code, where no audit hook shows them."""
    packages = {name.partition(".")[0] for name in needed.imports}
    return bool(libraries_in(needed) or packages & _OPEN_IN_COMPILED_CODE)


def globals_drawn_from(needed: UserModules) -> list[object]:
    """Return the global random generators that the job may draw from, even through a library like pandas."""
    may_draw = "random" in needed.packages or bool(libraries_in(needed) & needed.packages)
    return [
        generators.global_generator(name) for name in generators.GLOBALS if may_draw and name in sys.modules
    ]


def _global_generators() -> Iterator[Setting]:
    """Yield the state of each library's global generator, or a seed if the program has not imported it."""
    seed = int.from_bytes(os.urandom(16))
    for module in generators.GLOBALS:
        state = generators.global_state(module)
        adopt = partial(generators.adopt_global, state, seed if state is None else 0)
        yield Setting(module, adopt, f"state of {module}")


def _is_users_definition(definition: object) -> bool:
    return is_users(str(getattr(definition, "__module__", "")))
