"""The submitting program's own code, as far as it can have run."""

import sys
import threading
import traceback
from types import CodeType

from mapreduce.analysis.assignments import (
    assignments_in,
    attributes_deleted,
    attributes_set,
    may_act,
    owners_given_to_setattr,
)
from mapreduce.analysis.mentions import (
    Import,
    compiled,
    import_statements,
    may_read,
    names_in,
    nested,
    possible_imports,
)
from mapreduce.shipping.modules.search import codes_of
from mapreduce.shipping.ownership import is_ours, is_own, own_modules


class Program:
    def __init__(self) -> None:
        main = vars(sys.modules["__main__"])
        tops = sys._getframe(), sys._current_frames().get(threading.main_thread().ident or 0)
        frames = [frame for top in filter(None, tops) for frame, _ in traceback.walk_stack(top)]
        running = [f.f_code for f in frames if f.f_globals is main and f.f_code.co_name == "<module>"]
        cells = [code for source in main.get("_ih", ()) for code in compiled(source, "")]  # IPython's history
        by_module = {name: codes_of(name) for name in own_modules()}
        if is_own("__main__"):  # It may be a tool that runs the user's code, such as pytest.
            by_module["__main__"] = [
                *(code for top in dict.fromkeys(running) for code in nested(top)),
                *cells,
            ]
        own = [code for codes in by_module.values() for code in codes]
        self.names = names_in(own)  # all that it has, and its strings
        self.assigned = attributes_set(own)
        self.deleted = attributes_deleted(own)
        # A task's own import repeats what a module does at its top level.
        repeated = {codes[0] for name, codes in by_module.items() if codes and name != "__main__"}
        self.assignments = assignments_in(code for code in own if code not in repeated)
        self.set_by_computed_names = owners_given_to_setattr(own)
        # The main program, and those of the user's modules that are on the way from it to this call.
        callers = dict.fromkeys(["__main__", *(str(frame.f_globals.get("__name__")) for frame in frames)])
        self._callers = {
            name: by_module[name]
            for name in callers
            if name in by_module and not hasattr(sys.modules[name], "__path__")
        }

    def imports_for_effect(self) -> list[str]:
        """Return the modules that it imports and never uses, as is done to have them register something."""
        found = []
        for caller, codes in self._callers.items():
            for statement in (statement for code in codes for statement in import_statements(code)):
                found += _unused(statement, sys.modules[caller].__package__, codes)
        return list(dict.fromkeys(found))


def _unused(statement: Import, package: str | None, codes: list[CodeType]) -> list[str]:
    """Return those of the statement's modules that may have effects, and whose names the code never reads."""
    if not (module := statement.absolute(package)):
        return []
    is_bare = not statement.members and statement.bound == (module.partition(".")[0],)
    names = {module: (module.rpartition(".")[2],) if is_bare else statement.bound}
    for member, variable in zip(statement.members, statement.bound, strict=False):
        names[f"{module}.{member}"] = (variable,)

    def may_have_effects(name: str) -> bool:
        if is_own(name):
            return _has_effects(name)
        return is_bare and not is_ours(name) and name.partition(".")[0] not in sys.stdlib_module_names

    return [
        name
        for name, variables in names.items()
        if name in sys.modules and may_have_effects(name) and not may_read(codes, variables)
    ]


def _has_effects(module: str) -> bool:
    """Whether importing it may do anything. A module of constants does not, and may well hold a password."""
    package = sys.modules[module].__package__
    return any(
        may_act(top) or any(map(is_own, possible_imports(top, package))) for top in codes_of(module)[:1]
    )
