"""Finds, from its bytecode, the globals and attributes that some code may set or delete.

That tells callers where to look for what the code has changed.
"""

import dis
import functools
from collections.abc import Iterable, Iterator
from itertools import pairwise, takewhile
from types import CodeType

from mapreduce.analysis.mentions import import_statements, instructions, strings_in

_STORES = ("STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL")
_STORE_OPCODES = frozenset(dis.opmap[name] for name in _STORES)
_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")
_SET_BY_NAME = frozenset({"setattr", "delattr", "vars", "__dict__", "patch", "exec"})


def may_act(code: CodeType) -> bool:
    """Return whether running this code may do more than give values to its own names."""
    return any(step.opname.startswith(("CALL", "STORE_ATTR", "STORE_SUBSCR")) for step in instructions(code))


def attributes_set(codes: Iterable[CodeType]) -> set[str]:
    """Return the attributes that this code may set on any object other than `self`."""
    names: set[str] = set()
    for code in codes:
        for before, store in _stores(code):
            if store.opname.endswith("ATTR") and not _loads_self(before):
                names.add(store.argval)
        if not _SET_BY_NAME.isdisjoint(code.co_names):  # With `setattr` or the like, any string may name one.
            imported = {member for statement in import_statements(code) for member in statement.members}
            names |= strings_in([code]) - imported
    return names


def attributes_deleted(codes: Iterable[CodeType]) -> set[str]:
    """Return the attributes that this code deletes by name, from any object."""
    return {store.argval for code in codes for _, store in _stores(code) if store.opname == "DELETE_ATTR"}


def assignments_in(codes: Iterable[CodeType]) -> set[str]:
    """Return the targets of this code's statements that set an attribute, each as `owner.name`."""
    return {f"{before.argval}.{store.argval}" for code in codes for before, store in _stores(code)}


def owners_given_to_setattr(codes: Iterable[CodeType]) -> set[str]:
    """Return the names, or the parts of dotted names, that stand first in this code's calls of `setattr`."""
    owners: set[str] = set()
    for code in codes:
        if "setattr" not in code.co_names:
            continue
        steps = [step for step in instructions(code) if step.opname != "PUSH_NULL"]
        for place, step in enumerate(steps):
            if step.argval == "setattr":
                attributes = takewhile(lambda later: later.opname == "LOAD_ATTR", steps[place + 2 :])
                owners.update(str(part.argval) for part in (steps[place + 1], *attributes))
    return owners


def names_set(codes: Iterable[CodeType]) -> set[str]:
    """Return all the globals and attributes that this code sets by name."""
    return {store.argval for code in codes for _, store in _stores(code)}


def guard_flags(codes: Iterable[CodeType]) -> set[str]:
    """Return the globals that this code both reads and sets to a constant, such as one that says "done"."""
    flags: set[str] = set()
    for code in codes:
        read = {step.argval for step in instructions(code) if step.opname == "LOAD_GLOBAL"}
        constant = (store.argval for before, store in _stores(code) if before.opname.startswith(_CONSTANTS))
        flags.update(read.intersection(constant))
    return flags


@functools.lru_cache(maxsize=4096)
def is_procedure(code: CodeType) -> bool:
    """Return whether a function never returns a value, and so can only be called for its effects."""
    for before, step in pairwise(instructions(code)):
        if step.opname == "YIELD_VALUE":
            return False
        if step.opname == "RETURN_VALUE" and not _gives_none(before):
            return False
        if step.opname == "RETURN_CONST" and not _gives_none(step):
            return False
    return True


def _gives_none(step: dis.Instruction) -> bool:
    return step.opname.endswith("CONST") and step.argval is None


def _stores(code: CodeType) -> Iterator[tuple[dis.Instruction, dis.Instruction]]:
    """Yield `(previous, store)` for each instruction that sets or deletes a global or an attribute."""
    if not _STORE_OPCODES.isdisjoint(code.co_code[::2]):  # This spares most code the slow disassembler.
        for before, step in pairwise(instructions(code)):
            if step.opname in _STORES:
                yield before, step


def _loads_self(step: dis.Instruction) -> bool:
    """Return whether an instruction leaves the variable `self` on top of the stack."""
    # One instruction may load two variables, and then the second is the attribute's owner.
    last = step.argval[-1] if type(step.argval) is tuple and step.argval else step.argval
    return "LOAD" in step.opname and "CONST" not in step.opname and last == "self"
