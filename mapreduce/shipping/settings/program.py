"""Reads the submitting program's own code, to learn what it may have set or imported."""

import sys
import threading
import traceback
from types import CodeType, FrameType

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
from mapreduce.shipping.ownership import is_ours, is_users, users_modules


class Program:
    """Holds what the user's code that this program has loaded names, sets and deletes."""

    def __init__(self) -> None:
        frames = _running_frames()
        by_module = {name: codes_of(name) for name in users_modules()}
        if is_users("__main__"):  # It may instead be a tool that runs the user's code, such as pytest.
            by_module["__main__"] = _main_codes(frames)
        own = [code for codes in by_module.values() for code in codes]
        self.names = names_in(own)  # all the names and strings in that code
        self.assigned = attributes_set(own)  # the names of the attributes that it sets
        self.deleted = attributes_deleted(own)
        # `assignments` has the attributes that it sets, as `owner.name`. Those at a module's top level are
        # left out, since a task's own import repeats them.
        repeated = {codes[0] for name, codes in by_module.items() if codes and name != "__main__"}
        self.assignments = assignments_in(code for code in own if code not in repeated)
        self.set_by_computed_names = owners_given_to_setattr(own)  # the names of what it calls `setattr` on
        # The main program, and those of the user's modules that are on the way from it to this call.
        callers = dict.fromkeys(["__main__", *(str(frame.f_globals.get("__name__")) for frame in frames)])
        self._callers = {
            name: by_module[name]
            for name in callers
            if name in by_module and not hasattr(sys.modules[name], "__path__")
        }

    def imports_for_effect(self) -> list[str]:
        """Return the modules that the program imports and never uses, as is done for side effects."""
        found = []
        for caller, codes in self._callers.items():
            for statement in (statement for code in codes for statement in import_statements(code)):
                found += _unused(statement, sys.modules[caller].__package__, codes)
        return list(dict.fromkeys(found))


def _running_frames() -> list[FrameType]:
    """Return the frames on this thread's stack and on the main thread's."""
    tops = sys._getframe(), sys._current_frames().get(threading.main_thread().ident or 0)
    return [frame for top in tops if top for frame, _ in traceback.walk_stack(top)]


def _main_codes(frames: list[FrameType]) -> list[CodeType]:
    """Return all the code of the main program: its running top level, and a notebook's earlier cells."""
    main = vars(sys.modules["__main__"])
    running = [f.f_code for f in frames if f.f_globals is main and f.f_code.co_name == "<module>"]
    cells = main.get("_ih", ())  # IPython has the history of its input here.
    codes = [code for top in dict.fromkeys(running) for code in nested(top)]
    return codes + [code for source in cells for code in compiled(source, "")]


def _unused(statement: Import, package: str | None, codes: list[CodeType]) -> list[str]:
    """Return those of the statement's modules that may have effects, and whose names the code never reads."""
    if not (module := statement.absolute(package)):
        return []
    # A bare statement is `import a.b`, with no `from` or `as`.
    is_bare = not statement.members and statement.bound == (module.partition(".")[0],)
    names = {module: (module.rpartition(".")[2],) if is_bare else statement.bound}
    for member, variable in zip(statement.members, statement.bound, strict=False):
        names[f"{module}.{member}"] = (variable,)

    def may_have_effects(name: str) -> bool:
        if is_users(name):
            return _has_effects(name)
        return is_bare and not is_ours(name) and name.partition(".")[0] not in sys.stdlib_module_names

    return [
        name
        for name, variables in names.items()
        if name in sys.modules and may_have_effects(name) and not may_read(codes, variables)
    ]


def _has_effects(module: str) -> bool:
    """Return whether importing one of the user's modules may do anything but define names.

    A module of constants does not. It may well hold a password, and so must not be sent without need.
    """
    package = sys.modules[module].__package__
    codes = codes_of(module)
    if not codes:
        return False
    top_level = codes[0]
    return may_act(top_level) or any(map(is_users, possible_imports(top_level, package)))
