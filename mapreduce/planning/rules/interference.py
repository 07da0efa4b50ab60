"""Whether two steps could notice that they run in one task, and not one after the other.

The answer comes from footprints. The footprint of some code is what it can reach: the names that it mentions,
the user's functions and classes, and the objects that can change.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from mapreduce.config import METHODS, Code, InputFormat, Mapper, OutputFormat, overrides
from mapreduce.reducers import Aggregate, built_in
from mapreduce.shipping.generators import is_generator
from mapreduce.shipping.ownership import is_ours, is_users
from mapreduce.tasks.wrappers.base import Wrapper

if TYPE_CHECKING:
    from mapreduce.analysis.effects import Effects
    from mapreduce.analysis.footprints import Footprint

_NO_RECORDS = (Code, InputFormat, OutputFormat)
# Using these shares no state between steps, since each step has a context of its own.
_HARMLESS = ("context.count", "context.path", "context.paths")
_WRITING_WORDS = frozenset(
    {"dump", "execute", "executemany", "imwrite", "save", "savez", "to_csv", "to_parquet", "tofile"}
    | {"write", "write_bytes", "write_table", "write_text", "writelines", "writerow"}
)
_RANDOM_WORDS = frozenset({"random", "manual_seed"})
# These change how a library computes, for all code in the process.
_SETTING_WORDS = frozenset(
    {"getcontext", "localcontext", "setcontext", "errstate", "seterr", "set_printoptions"}
)


class RecordClasses:
    """The user's classes whose objects a job's records may be. They are looked for only when asked.

    They take a walk of their own, through all of the job's code, since a step's footprint depends on the
    classes that any other step may send it.
    """

    def __init__(self) -> None:
        self.roots: list[object] = []  # all of the job's code, and the classes of its Items

    @cached_property
    def footprint(self) -> "Footprint":
        """What all of the job's code can name and reach."""
        from mapreduce.analysis.footprints import footprint_of  # A job of one step never asks.

        return footprint_of(self.roots, is_users=is_users, is_ours=is_ours)

    @cached_property
    def classes(self) -> list[type]:
        definitions = self.footprint.definitions.values()
        return [each for each in definitions if isinstance(each, type) and not issubclass(each, _NO_RECORDS)]


class Codes:
    """The user's objects and functions that one step runs in a task. They are examined only when asked."""

    def __init__(self, objects: Iterable[object], records: RecordClasses) -> None:
        self.objects = [code for each in objects for code in _users_code_in(each)]
        self.records = records
        records.roots += self.objects

    @cached_property
    def footprint(self) -> "Footprint":
        from mapreduce.analysis.footprints import footprint_of

        classes = self.records.classes
        return footprint_of(self.objects, is_users=is_users, is_ours=is_ours, record_classes=classes)

    @cached_property
    def may_draw(self) -> bool:
        """Whether it may use a random generator."""
        footprint = self.footprint
        return bool(_RANDOM_WORDS & footprint.mentions.words) or any(
            map(is_generator, footprint.data.values())
        )

    @cached_property
    def may_read_counters(self) -> bool:
        """Whether it may read `context.counters`, by that name or by one that is looked up as it runs."""
        mentions = self.footprint.mentions
        finds_it_unnamed = "context" in mentions.words and mentions.finds_attributes
        return "counters" in mentions.attributes or finds_it_unnamed or mentions.finds_any

    @cached_property
    def may_keep_state(self) -> bool:
        return any(effects_in_a_step(callee).keeps_state for callee in self._callees())

    def _callees(self) -> Iterator[object]:
        for each in self.objects:
            code = each.function if isinstance(each, Wrapper) else each
            callees = [getattr(code, name, None) for name in METHODS] if isinstance(code, Code) else [code]
            for callee in callees:
                if callee is not None and not is_ours(str(getattr(callee, "__module__", ""))):
                    yield callee


def effects_in_a_step(callee: object) -> "Effects":
    """Return what a step's function or method may do besides giving a result and using its context."""
    from mapreduce.analysis.effects import effects_of  # Most jobs never ask.

    return effects_of(callee, _HARMLESS)


def _users_code_in(given: object) -> list[object]:
    """Return the user's code that an option runs. Of a built-in reducer, that is only a function in `by=`."""
    if built_in(given) and isinstance(given, Aggregate):
        return [code for part in given.parts.values() for code in _users_code_in(part)]
    if isinstance(given, InputFormat | OutputFormat):
        return [] if is_ours(type(given).__module__) else [given]
    if built_in(given):
        return _users_code_in(getattr(given, "by", None))
    return [given] if isinstance(given, Code) or callable(given) else []


def why_they_may_interfere(earlier: Sequence[Codes], later: Codes, *, adds_sides: bool) -> str | None:
    """Say why the earlier steps and the later one might affect each other in one task.

    Return None if it is certain that they cannot. The reason calls the earlier steps "it". `adds_sides` says
    that the later step has side inputs.
    """
    if reason := _why_it_must_end_first(earlier, later, adds_sides=adds_sides):
        return reason
    if reason := why_they_need_own_processes(earlier, later):
        return reason
    if any(codes.may_draw for codes in (*earlier, later)):
        return "it or the next step may draw random numbers, which follow the task"
    footprints = [codes.footprint for codes in earlier]
    return _what_they_share(earlier, later) or _why_they_may_meet_outside(footprints, later.footprint)


def why_they_need_own_processes(earlier: Sequence[Codes], later: Codes) -> str | None:
    """Say why the steps must not share a process, or return None."""
    if any(_SETTING_WORDS & codes.footprint.mentions.words for codes in (*earlier, later)):
        return "it or the next step may change how a library computes"
    return None


def why_they_may_not_overlap(earlier: Sequence[Codes], later: Codes, *, adds_sides: bool) -> str | None:
    """Say why the earlier steps must have ended before the later one begins, though in other processes.

    A model and its decoder always use libraries that may do anything, so only a write in sight counts here.
    """
    for codes in earlier:
        if writes := _WRITING_WORDS & codes.footprint.mentions.words:
            return f"it uses {min(writes)}, and the next step may read what it writes"
    return _why_it_must_end_first(earlier, later, adds_sides=adds_sides) or _what_they_share(earlier, later)


def _why_it_must_end_first(earlier: Sequence[Codes], later: Codes, *, adds_sides: bool) -> str | None:
    if any(isinstance(each, Mapper) and overrides(each, "parse") for each in later.objects):
        return "the next step has a parse of its own, which could stop it early"
    if not later.records.footprint.is_whole:
        return "the job's code holds too many objects to look through"
    if later.may_read_counters:
        return "the next step may read context.counters, which are complete only when it has ended"
    if adds_sides and any(codes.may_read_counters for codes in earlier):
        return "it may read context.counters, to which the next step's side inputs would add"
    return None


def _what_they_share(earlier: Sequence[Codes], later: Codes) -> str | None:
    for codes in earlier:
        if {*map(id, codes.objects)} & {id(each) for each in later.objects if isinstance(each, Code)}:
            return "the next step has the same object"
        shared = codes.footprint.shared_with(later.footprint)
        if shared and (codes.may_keep_state or later.may_keep_state):
            return f"it and the next step share {shared}, which one of them may change"
    return None


def _why_they_may_meet_outside(earlier: list["Footprint"], later: "Footprint") -> str | None:
    """Say how one might read what the other writes, such as a file that is complete only at its end.

    Return None unless both the later step and an earlier one have a way to reach outside the process.
    """
    from mapreduce.analysis.outside import harmless_attributes, way_outside

    harmless = harmless_attributes([*earlier, later])
    laters = way_outside(later, harmless)
    if laters is None:
        return None
    for footprint in earlier:
        if its := way_outside(footprint, harmless):
            return f"it uses {its} and the next step uses {laters}, so they may meet in a file or a service"
    return None
