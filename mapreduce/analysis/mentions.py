"""Reads from its bytecode the names, strings and modules that some code mentions.

The code can reach anything else only by reflection, such as `getattr` or `globals()`, which is detected too.
"""

import dis
import functools
import importlib.util
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from types import CodeType
from typing import NamedTuple

# Code with one of these may come by any definition without naming it.
_FINDS_ANY = {"globals", "eval", "exec", "__import__"}
_FINDS_ANY_BY_ATTRIBUTE = {"modules", "import_module", "__globals__", "f_globals", "getmodule"}
_FINDS_ATTRIBUTES = {"getattr", "vars", "__dict__", "attrgetter", "methodcaller", "getmembers"}
_FINDS_SUBCLASSES = {"__subclasses__", "__init_subclass__", "metaclass"}
_UNPICKLES = {"pickle", "_pickle", "cloudpickle", "dill", "joblib", "torch", "read_pickle", "Pickle"}
_NOW = {"now", "utcnow", "today"}
_PARSES_NOW = {"Timestamp", "datetime64", "to_datetime"}  # Given "now" or "today", these read the clock.
_CLOCKS_OF_TIME = {"time", "time_ns", "localtime", "gmtime", "ctime", "asctime", "strftime"}
_NOW_IN_SQL = re.compile(r"(?i)\b(now\(\)|today\(\)|current_(date|time))|'now'")
_LOADS_AN_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
_FIELD_ATTRIBUTE = re.compile(r"\.(\w+)")  # as in "{settings.LIMIT}".format(...)
_LOADS_A_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS", "IMPORT_FROM")
_BINDING = ("IMPORT_FROM", "STORE", "SWAP", "POP_TOP")  # the instructions that finish an import statement
_IMPORT_NAME = dis.opmap["IMPORT_NAME"]


@dataclass
class Mentions:
    """What some code and data mention."""

    words: set[str] = field(default_factory=set)  # all names: of variables, attributes and modules
    strings: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)  # the globals that it reads or imports
    attributes: set[str] = field(default_factory=set)  # the attributes that it reads by name, of any object
    # The modules that it may hold as objects, each by the last part of its name: `path` for `os.path`.
    modules: set[str] = field(default_factory=set)

    def add(self, other: "Mentions") -> None:
        """Add all that the other code mentions."""
        self.words |= other.words
        self.strings |= other.strings
        self.variables |= other.variables
        self.attributes |= other.attributes
        self.modules |= other.modules

    def add_module(self, name: str) -> None:
        """Note that the code may hold this module, or a package that it is in."""
        self.modules.update(name.split("."))
        self.words.update(name.split("."))

    @property
    def finds_any(self) -> bool:
        """Whether it may come by any definition without naming it."""
        return bool(self.variables & _FINDS_ANY or self.words & _FINDS_ANY_BY_ATTRIBUTE)

    @property
    def finds_attributes(self) -> bool:
        """Whether it may ask an object for an attribute whose name it computes."""
        return bool(self.words & _FINDS_ATTRIBUTES)

    @property
    def finds_subclasses(self) -> bool:
        """Whether it may come by a class through that class's base."""
        return bool(self.words & _FINDS_SUBCLASSES)

    @property
    def unpickles(self) -> bool:
        """Whether it may read a pickle, which can name any class."""
        return bool(self.words & _UNPICKLES)

    @property
    def may_read_the_clock(self) -> bool:
        """Whether its result may depend on when it runs."""
        asks_for_now = self.attributes & _NOW  # as in `datetime.now()`
        # Names such as `time` and `strftime` are common, so they count only beside the module `time`.
        uses_time = self.attributes & _CLOCKS_OF_TIME and "time" in self.modules | self.variables
        parses_now = self.strings & _NOW and self.words & _PARSES_NOW  # as in `Timestamp("now")`
        return bool(asks_for_now or uses_time or parses_now or any(map(_NOW_IN_SQL.search, self.strings)))

    def may_reach(self, module: str, name: str) -> bool:
        """Return whether the code may use this global of that module."""
        is_special = name.startswith("__") and name != "__doc__"
        return name in self.variables or is_special or self.finds_any or self._has_attribute(module, name)

    def _has_attribute(self, module: str, name: str) -> bool:
        """Return whether the code may hold the module, even as `package.module`, and ask it for `name`."""
        package, _, last = module.rpartition(".")
        is_held = last in self.modules or (bool(package) and self._has_attribute(package, last))
        return is_held and (name in self.words or self.finds_attributes)


def mentions_of(codes: Iterable[CodeType]) -> Mentions:
    """Return what these code objects mention, without those that are nested in them."""
    found = Mentions()
    for code in codes:
        found.add(_own_mentions(code))
    return found


@functools.lru_cache(maxsize=4096)
def _own_mentions(code: CodeType) -> Mentions:
    """Return what one code object mentions. The result is cached, so callers must not change it."""
    found = Mentions(words={word for name in code.co_names for word in name.split(".")})
    found.strings.update(_strings_in(code.co_consts))
    for text in found.strings:
        if "{" in text:
            found.words.update(_FIELD_ATTRIBUTE.findall(text))
    for step in instructions(code):
        if step.opname in _LOADS_A_GLOBAL:
            found.variables.add(step.argval)
        if step.opname in _LOADS_AN_ATTRIBUTE:
            found.attributes.add(step.argval)
    for statement in import_statements(code):
        found.modules.update(statement.members or statement.module.lstrip(".").split("."))
    return found


def names_in(codes: Iterable[CodeType]) -> set[str]:
    """Return every name and string in these code objects. It is quick enough for a whole project.

    A string counts since it may stand for a name, as in `getattr`.
    """
    names: set[str] = set()
    for code in codes:
        names.update(code.co_names, _strings_in(code.co_consts))
        names.update(word for name in code.co_names if "." in name for word in name.split("."))
    return names


def strings_in(codes: Iterable[CodeType]) -> set[str]:
    """Return the string constants of these code objects."""
    return {text for code in codes for text in _strings_in(code.co_consts)}


def may_find_globals(codes: Iterable[CodeType]) -> bool:
    """Return whether any of this code may come by a global of its own module without naming it."""
    return any("globals" in code.co_names for code in codes)


def owners_of_computed_names(codes: Iterable[CodeType]) -> set[str]:
    """Return the names of all that this code may ask for an attribute without naming it, as by `getattr`."""
    finding = (code for code in codes if not _FINDS_ATTRIBUTES.isdisjoint(code.co_names))
    return {name for code in finding for name in (*code.co_names, *code.co_varnames)}


def may_read(codes: Iterable[CodeType], names: Collection[str]) -> bool:
    """Return whether any of this code may load a variable or an attribute that has one of these names."""
    for code in codes:
        if {*code.co_names, *code.co_varnames, *code.co_cellvars, *code.co_freevars}.isdisjoint(names):
            continue  # This spares most code the slow disassembler.
        loads = (step for step in instructions(code) if "LOAD" in step.opname and step.opname != "LOAD_CONST")
        if any(name in names for step in loads for name in _operands(step)):
            return True
    return False


def _strings_in(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | frozenset):
        for each in constant:
            yield from _strings_in(each)


class Import(NamedTuple):
    """One import statement."""

    module: str  # with a dot in front for each level of a relative import
    members: tuple[str, ...]  # those after `from module import`
    bound: tuple[str, ...]  # the variables that it sets

    def absolute(self, package: str | None) -> str | None:
        """Return the module's full name as seen from this package, or None if it cannot be resolved."""
        with suppress(ImportError):
            return importlib.util.resolve_name(self.module, package)
        return None


def import_statements(code: CodeType) -> Iterator[Import]:
    """Yield the import statements of this code, without those of the code that is nested in it."""
    if _IMPORT_NAME not in code.co_code[::2]:  # This spares most code the slow disassembler.
        return
    steps = instructions(code)
    for index, step in enumerate(steps):
        if step.opcode == _IMPORT_NAME:
            # The two instructions before it load the number of leading dots, and the names after `import`.
            level, members = steps[index - 2].argval, steps[index - 1].argval
            rest = takewhile(lambda later: later.opname.startswith(_BINDING), steps[index + 1 :])
            bound = tuple(str(_operands(store)[0]) for store in rest if store.opname.startswith("STORE"))
            yield Import("." * level + step.argval, members or (), bound)


@functools.lru_cache(maxsize=4096)
def possible_imports(code: CodeType, package: str | None) -> list[str]:
    """Return the names of the modules that this code may import.

    Each name after `from x import` is among them, though most of those are not modules.
    """
    names: list[str] = []
    if {"import_module", "__import__"} & set(code.co_names):
        names += [text for text in code.co_consts if isinstance(text, str) and text[:1].isidentifier()]
    for statement in import_statements(code):
        if name := statement.absolute(package):
            names += [name, *(f"{name}.{member}" for member in statement.members)]
    return names


def nested(code: CodeType) -> Iterator[CodeType]:
    """Yield a code object, and the code of each function and class in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@functools.lru_cache(maxsize=256)
def compiled(source: str, path: str) -> list[CodeType]:
    """Return all the code of a module, its top level first. One that does not compile has none."""
    try:
        return list(nested(compile(source, path, "exec", dont_inherit=True)))
    except SyntaxError:  # The task that imports it will say so.
        return []


@functools.lru_cache(maxsize=4096)
def instructions(code: CodeType) -> list[dis.Instruction]:
    """Return a code object's instructions, without the prefixes that only widen an argument."""
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _operands(step: dis.Instruction) -> tuple[object, ...]:
    """Return an instruction's arguments. One instruction may load or store two variables."""
    return step.argval if type(step.argval) is tuple else (step.argval,)
