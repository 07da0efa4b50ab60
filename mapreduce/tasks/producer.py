"""The base class of every source of pairs, such as an operator."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.config import Code
from mapreduce.context import Context, use_context
from mapreduce.core.errors import iterate_pairs, short_repr
from mapreduce.core.native import Collector, Loop
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.calling.garbage import Garbage
from mapreduce.tasks.calling.lifecycle import Invoke


class Producer(ABC):
    """A source of pairs. It adds them to a collector, which its sink empties at each pause."""

    def __init__(self, phase: str, budget_bytes: int) -> None:
        self.phase, self.budget_bytes = phase, budget_bytes
        self.name: str | int | None = None  # of the part or the input file that all its pairs belong to
        self.follower: Producer | None = None  # the next step, once it offers to join this one in a chain
        self._garbage = Garbage(budget_bytes)
        self._context: Context | None = None  # of the user's code that it runs

    @abstractmethod
    def fill(self, out: Collector) -> Iterator[None]:
        """Add the pairs, and pause for them to be taken: whenever `out` may be full, and after the last."""

    def fill_for(self, out: Collector, writer: Any) -> Iterator[Any]:
        """Do as `fill` does, but at a pause perhaps yield `ArrowRows` for this writer, in place of pairs."""
        return self.fill(out)

    def place(self, key: Any, origin: int) -> str:
        """Say where a pair of the present pause came from, given the number of its record."""
        return f"key {short_repr(key)}"

    def input_place(self, origin: int) -> str:
        """Say which record of the job's input a pair of the present pause follows from, if that is known."""
        return ""

    def trace_groups(self) -> "GroupTrace":
        """Begin to note which group each pair comes from. Call it before `fill`."""
        return GroupTrace()

    def _pauses(self, loop: Loop, phase: str, place: Callable[[], str], task: TaskContext) -> Iterator[None]:
        """Run a loop to its end, and pause wherever it does."""
        is_paused = True
        while is_paused:
            use_context(self._context)
            with user_code(phase, place, task):
                is_paused = loop.run()
            yield
            self._garbage.collect()

    def _teardown(
        self,
        code: Code,
        out: Collector,
        place: Callable[[], str],
        task: TaskContext,
        call: Invoke = operator.call,
    ) -> Iterator[None]:
        """Call `teardown`, and add the pairs that it gives."""
        loop = Loop(out)
        use_context(code.context)
        with user_code("teardown", place, task):
            if (last := call(code.teardown)) is None:
                return
            loop.emit(iterate_pairs(last))
        yield from self._pauses(loop, "teardown", place, task)


class GroupTrace:
    """Knows the key of the group that each of a producer's pairs came from: by default, the pair's own."""

    def keys_of(self, pairs: list[Any], origin_of: Callable[[int], int]) -> Iterable[Any]:
        """Return the key of each pair's group, for the pairs of the present pause."""
        return [key for key, _ in pairs]

    def stop(self) -> None:
        """Note no more."""
