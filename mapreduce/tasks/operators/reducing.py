"""Runs a Reducer over groups: a partition's, or as a combiner over a map task's.

A **group** is a key with its values. A **trace** tells which group each emitted pair came from, so that the
commit can merge small parts in the order of their keys.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from types import GeneratorType
from typing import Any

from framework.executor.context import TaskContext
from framework.plan import Calls
from mapreduce.config import Reducer, overrides
from mapreduce.context import use_context
from mapreduce.core.errors import short_repr
from mapreduce.core.native import Collector, Groups, Loop
from mapreduce.errors import located
from mapreduce.tasks.calling.bad_records import AllOrNothing, Allowance, RecordJudge
from mapreduce.tasks.calling.compiling import FOLDED, Compiling, Function, ValueOrder, name_of
from mapreduce.tasks.calling.errors import USER_ERRORS, Verdict, user_code
from mapreduce.tasks.calling.lifecycle import run_setup
from mapreduce.tasks.producer import GroupTrace, Producer
from mapreduce.tasks.progress import Pace
from mapreduce.tasks.wrappers.base import runs_users_code

KeyGroups = Iterable[tuple[Any, Any]]  # each key, and its values


class Reduced(Producer):
    """The pairs that a reducer makes of some groups."""

    def __init__(
        self,
        reducer: Reducer,
        task: TaskContext,
        budget_bytes: int,
        phase: str,
        groups: KeyGroups = (),
        pace: Pace | None = None,
        value_order: ValueOrder | None = None,
        allowance: Allowance | None = None,
    ) -> None:
        """With an `allowance`, the reducer may be guarded, and some of its keys may be skipped."""
        super().__init__(phase, budget_bytes)
        self._reducer, self._task, self._groups, self._pace = reducer, task, groups, pace
        self._context, self._value_order = reducer.context, value_order
        self._compiling: Compiling | None = None
        self._allowance = allowance if runs_users_code(reducer) else None
        self._guard = self._allowance.guard(task, is_reducer=True) if self._allowance else None
        self._trace = _ReducersTrace()

    def fill(self, out: Collector) -> Iterator[None]:
        self.setup()
        for _ in self.reduce(self._groups, out):
            yield
            self._trace.forget_finished()
        yield from self.teardown(out)

    def trace_groups(self) -> GroupTrace:
        self._groups = self._trace.watching(self._groups)
        return self._trace

    def setup(self) -> None:
        use_context(self._context)
        with user_code("setup", self._partition, self._task):
            # A combiner runs in the mapper's task, whose random numbers it must leave as they are.
            run_setup(self._reducer, aside=self.phase == "combine")

    def reduce(self, groups: KeyGroups, out: Collector) -> Iterator[None]:
        """Call the reducer for each group, with pauses as in `fill`."""

        def place() -> str:
            if loop.is_reading:
                return "grouping and sorting the keys"
            return _place_of(loop.key)

        loop = self._loop(out)
        loop.call_on(groups)
        return self._pauses(loop, self.phase, place, self._task)

    def _loop(self, out: Collector) -> Loop:
        reduce = self._reducer.reduce if overrides(self._reducer, "reduce") else _each_pair
        order = self._value_order
        if not (self._compiling and self._compiling.is_of(reduce)):
            self._compiling = Compiling(
                self._reducer,
                reduce,
                self._task,
                self.budget_bytes,
                is_reducer=True,
                value_order=order,
                is_guarded=bool(self._guard),
            )
        function = self._compiling.in_python
        if self._guard:
            function = self._guard.around(function)
        if self._allowance and self._allowance.limit and (self._guard or self._allowance.are_kept):
            function = _Skipping(function, self._allowance, self._reducer, self._task)
        return self._compiling.loop(out, function, watch=self._pace)

    def teardown(self, out: Collector) -> Iterator[None]:
        return self._teardown(self._reducer, out, self._partition, self._task)

    def _partition(self) -> str:
        return f"partition {self._task.attempt.task}" if self.phase == "reduce" else ""


class _Skipping:
    """Calls a reducer, and passes over a key that has hung or ended its process, if the step allows that.

    Any other error makes a key a bad record only if those are kept, since a key may stand for many records.
    """

    def __init__(self, function: Function, allowance: Allowance, reducer: Reducer, task: TaskContext) -> None:
        self._function, self._allowance = function, allowance
        self._bad = RecordJudge(allowance, reducer, "reduce", task)
        self._all_or_nothing = AllOrNothing(reducer.context, task)

    def __call__(self, key: Any, values: Any) -> Any:
        try:
            return self._all_or_nothing.result_of(self._call_to_the_end, key, values)
        except USER_ERRORS as error:
            is_overdue = isinstance(error, TimeoutError) and self._allowance.timeout_s
            if not (self._allowance.are_kept or is_overdue or isinstance(error, Verdict)):
                raise
            self._bad.failed(_place_of(key), error, (key, None))
            return None

    def _call_to_the_end(self, key: Any, values: Any) -> Any:
        result = self._function(key, values)
        may_fail_midway = self._allowance.are_kept or self._allowance.timeout_s
        if not (may_fail_midway and isinstance(result, GeneratorType)):
            return result
        pairs = self._all_or_nothing.listed(lambda: result)
        return (pair for pair in pairs)


class Summarised(Reduced):
    """The pairs that a reducer makes of stand-ins for its values, which map tasks have folded."""

    def _loop(self, out: Collector) -> Loop:
        reason = "it only sums, counts or takes extremes of integers"
        self._task.calls[Calls(name_of(self._reducer.reduce), FOLDED, reason)] += 0
        return Loop(out, self._reducer.reduce, is_reducer=True)


class _ReducersTrace(GroupTrace):
    """Notes the key of each group that passes, since a reducer may yield pairs with other keys."""

    def __init__(self) -> None:
        self._keys: list[Any] = []
        self._first = 0  # the number of the group whose key is first in `_keys`
        self._is_stopped = False
        self._watched: Groups | None = None

    def watching(self, groups: KeyGroups) -> KeyGroups:
        """Pass on the groups. The core's own, and any after `stop`, go through no Python code."""
        if isinstance(groups, Groups):
            groups.noted_keys, self._watched = self._keys, groups
            return groups
        remaining = iter(groups)
        return chain(self._noting(remaining), remaining)

    def keys_of(self, pairs: list[Any], origin_of: Callable[[int], int]) -> Iterable[Any]:
        """Return the key of each pair's group. `origin_of` gives a group's number, by its pair's index."""
        return [self._keys[origin_of(index) - self._first] for index in range(len(pairs))]

    def forget_finished(self) -> None:
        """Forget all keys but the last, once the pairs so far have been taken."""
        self._first += max(len(self._keys) - 1, 0)
        del self._keys[:-1]

    def stop(self) -> None:
        self._is_stopped = True
        if self._watched:
            self._watched.noted_keys = None

    def _noting(self, groups: Iterator[tuple[Any, Any]]) -> KeyGroups:
        for group in groups:
            self._keys.append(group[0])
            yield group
            del group  # Its values may fill the budget, so they must not last while the next are read.
            if self._is_stopped:
                return


def _place_of(key: Any) -> str:
    return located(f"key {short_repr(key)}", key=key)


def _each_pair(key: Any, values: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    yield from zip(repeat(key), values)
