"""Has one of the user's functions run as a program of the evaluator, and reports on how that went."""

import os
import sys
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

from framework.executor.context import TaskContext
from framework.plan import WARNING, Calls
from mapreduce.config import Code
from mapreduce.core.native import Collector, Loop
from mapreduce.tasks.calling.races import Races
from mapreduce.tasks.wrappers.base import Wrapper

if TYPE_CHECKING:
    from mapreduce.compiler.program import Instruction, Program

MAY_COMPILE = ContextVar("may_compile", default=False)  # whether the running task's job allows it
LEAST_RECORD_BYTES = 1 << 20
COMPILED, FELL_BACK, INTERPRETED, FOLDED = "compiled", "fell back", "interpreted", "folded"

Function = Callable[[Any, Any], Any]


class ValueOrder(NamedTuple):
    """How a key's values are sorted before the reducer gets them."""

    by: object  # the step's `sort_values`
    sort: Function  # takes a key and its values

    def then(self, reduce: Function) -> Function:
        """Return the function that sorts a key's values and then reduces them."""
        return lambda key, values: reduce(key, self.sort(key, values))


def is_users(function: object) -> bool:
    """Return whether a function is the user's, or stands for one of the user's operations on a dataset."""
    is_ours = str(getattr(function, "__module__", "")).startswith("mapreduce.")
    return not is_ours or isinstance(getattr(function, "__self__", None), Wrapper)


def may_compile(function: object) -> bool:
    """Return whether it is the user's function, and the job and any debugger leave us free to replace it."""
    if not (MAY_COMPILE.get() and is_users(function)):
        return False
    monitoring = getattr(sys, "monitoring", None)
    tools = [monitoring.DEBUGGER_ID, monitoring.COVERAGE_ID, monitoring.PROFILER_ID] if monitoring else []
    return not (sys.gettrace() or sys.getprofile() or (monitoring and any(map(monitoring.get_tool, tools))))


def name_of(function: object) -> str:
    """Name a function, with the line that it begins at."""
    if isinstance(wrapper := getattr(function, "__self__", None), Wrapper):
        return wrapper.label.shown
    name = getattr(function, "__qualname__", type(function).__name__).rpartition("<locals>.")[2]
    code = getattr(function, "__code__", None)
    return f"{name} ({os.path.basename(code.co_filename)}:{code.co_firstlineno})" if code else name


class _Refusals(dict[tuple[str, str, object], str]):
    """Why a process could not translate a function, by stage, name and code. Later tasks do not try."""


class Compiling:
    """Makes the loops for one function in one task, and answers them. Make it once the code is set up."""

    def __init__(
        self,
        code: Code,
        function: Function,
        task: TaskContext,
        budget_bytes: int,
        *,
        is_reducer: bool,
        value_order: ValueOrder | None = None,
        is_guarded: bool = False,
    ) -> None:
        self.context, self.function, self._task = code.context, function, task
        self._is_reducer, self._name = is_reducer, name_of(function)
        self.record_bytes = max(budget_bytes // 4, LEAST_RECORD_BYTES)
        self._sort_values = value_order.by if value_order else False
        # This does all that the program does.
        self.in_python = value_order.then(function) if value_order else function
        self._races = Races(self.in_python, [code.context], task.counters, is_reducer=is_reducer)
        self._fallbacks = Counter[str]()
        self._program = self._translated() if may_compile(function) and not is_guarded else None

    @property
    def is_compiled(self) -> bool:
        return self._program is not None

    @property
    def may_change(self) -> bool:
        """Whether the function may change the lists and dicts of its records."""
        return self._program is None or self._program.may_change

    def is_of(self, function: Function) -> bool:
        """Return whether it was made for this function, which a later `setup` may have replaced."""
        return function == self.function

    def loop(self, out: Collector, function: Function, **options: Any) -> Loop:
        """Return a loop that runs the program where it can. `function` is the real one, or its wrapper."""
        if not self._program:
            return Loop(out, function, is_reducer=self._is_reducer, **options)
        from mapreduce.core.leaves.evaluator import CompiledLoop

        loop = CompiledLoop(out, function, is_reducer=self._is_reducer, **options)
        loop.use(self._program, self.record_bytes, self, self._races)
        return loop

    def _translated(self) -> "Program | None":
        from mapreduce.compiler.program import Refusal
        from mapreduce.compiler.translation import translate

        refusals = self._task.site.memo.get(_Refusals)
        key = self._task.attempt.stage, self._name, getattr(self.function, "__code__", None)
        if key not in refusals:
            try:
                return translate(
                    self.function, self.context, is_reducer=self._is_reducer, sort_values=self._sort_values
                )
            except Refusal as refusal:
                refusals[key] = refusal.reason()
        self._note(INTERPRETED, refusals[key])
        return None

    def _note(self, how: str, reason: str = "", records: int = 0) -> None:
        self._task.calls[Calls(self._name, how, reason)] += records

    # The loop calls these.

    def count(self, counts: dict[str, int]) -> None:
        for name, amount in counts.items():
            self.context.count(name, amount)

    def has_float_counts(self) -> bool:
        return float in map(type, self._task.counters.values())

    def note_compiled(self, records: int) -> None:
        self._note(COMPILED, records=records)

    def note_fallback(self, instruction: "Instruction") -> None:
        """Note that the evaluator has given up at an instruction."""
        reason = f"{instruction.place} {instruction.reason}".strip() if instruction.place else ""
        self._fallbacks[reason] += 1
        self._note(FELL_BACK, reason, records=1)

    def why_most_fall_back(self) -> str:
        ((reason, _),) = self._fallbacks.most_common(1)
        return f"most records fell back, at {reason}" if reason else "most records fell back"

    def note_stop(self, reason: str) -> None:
        """Note that the real function gets all further records."""
        self._program = None
        self._note(INTERPRETED, reason)

    def note_difference(self) -> None:
        self._task.notes.append(
            f"{WARNING}The compiled form of {self._name} gave another result than Python does, so a task "
            "ran it in Python. That is a bug in mapreduce: please report it, and run with compile=False."
        )
