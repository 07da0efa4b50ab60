"""On the client: all that a job needs of the program besides its own objects."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial

from mapreduce.shipping import generators
from mapreduce.shipping.environment import environment
from mapreduce.shipping.hooks import Setting
from mapreduce.shipping.logs import logging_settings
from mapreduce.shipping.modules import UserModules, is_ours, is_own, modules_for
from mapreduce.shipping.pickler import Pickler
from mapreduce.shipping.program import Program
from mapreduce.shipping.registrations import registrations
from mapreduce.shipping.settings import settings

_SEEDS = re.compile("seed|set_?(rng_)?state")
_PICKLERS = ("cloudpickle", "dill", "msgspec")  # which our own objects refer to


def gather_state(
    pickler: Pickler, visit: Callable[[Setting], None], holds: Callable[[str], bool]
) -> tuple[UserModules, list[str]]:
    """`visit` pickles a setting, which may bring `pickler` more code.

    `holds` looks for a string in the job's data.
    Returns the user's modules, and the imports that a task must make for their effects alone.
    """
    program = Program()
    imports = program.imports_for_effect()
    pickler.modules.update(imports)
    needed, codes = modules_for(pickler.modules, pickler.codes), len(pickler.codes)
    for setting in (
        *environment(lambda name: name in needed.names or holds(name)),
        *settings(),
        *logging_settings(),
        *_global_generators(is_seeded=any(map(_SEEDS.search, program.names))),
        *registrations(needed.imports, needed.names | program.names, _is_own_definition),
        *program.assignments(needed),
    ):
        visit(setting)
    if len(pickler.codes) > codes or any(map(is_own, pickler.modules - {"__main__", *needed.modules})):
        needed = modules_for(pickler.modules, pickler.codes)
    return needed, imports


def globals_drawn_from(needed: UserModules) -> list[object]:
    """Those that the job may draw from. Any library might, as pandas' `sample` does."""
    libraries = needed.packages - {*sys.stdlib_module_names, *needed.modules, *_PICKLERS, "__main__"}
    may_draw = "random" in needed.packages or not all(map(is_ours, libraries))
    return [
        generators.global_generator(name) for name in generators.GLOBALS if may_draw and name in sys.modules
    ]


def _global_generators(*, is_seeded: bool) -> Iterator[Setting]:
    """Unless the program has seeded one, its numbers in an earlier run are as good as those in this."""
    seed = int.from_bytes(os.urandom(16))
    for module in generators.GLOBALS:
        state = generators.global_state(module)
        adopt = partial(generators.adopt_global, state, seed if state is None else 0)
        yield Setting(module, adopt, f"state of {module}", shapes_result=is_seeded and state is not None)


def _is_own_definition(definition: object) -> bool:
    return is_own(str(getattr(definition, "__module__", "")))
