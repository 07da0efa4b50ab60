"""The user's code as a source of pairs."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable, Iterator
from typing import Any, cast

from framework.executor.context import TaskContext
from mapreduce.config import Code
from mapreduce.context import Context, LastingContext
from mapreduce.core.errors import iterate_pairs, short_repr
from mapreduce.core.native import Collector, Loop
from mapreduce.shipping.generators import STREAMS
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.calling.errors import user_code
from mapreduce.tasks.calling.garbage import Garbage
from mapreduce.tasks.calling.side_inputs import SideInputs


class Producer(ABC):
    def __init__(self, phase: str, budget_bytes: int) -> None:
        self.phase, self.budget_bytes = phase, budget_bytes
        self._garbage = Garbage(budget_bytes)

    @abstractmethod
    def fill(self, out: Collector) -> Iterator[None]:
        """Adds its pairs, and pauses for them to be taken: whenever `out` may be full, and after the last."""

    def fill_or_pass(self, out: Collector, writer: Any) -> Iterator[Any]:
        """As `fill`, but at a pause it may yield `ArrowRows` for this writer, in place of their pairs."""
        return self.fill(out)

    def place(self, key: Any, origin: int) -> str:
        """Of a pair from before the present pause, given the number of the record that it was made from."""
        return f"key {short_repr(key)}"

    def _pauses(self, loop: Loop, phase: str, place: Callable[[], str], task: TaskContext) -> Iterator[None]:
        is_paused = True
        while is_paused:
            with user_code(phase, place, task):
                is_paused = loop.run()
            yield
            self._garbage.collect()

    def _teardown(
        self, code: Code, out: Collector, place: Callable[[], str], task: TaskContext
    ) -> Iterator[None]:
        loop = Loop(out)
        with user_code("teardown", place, task):
            if (last := code.teardown()) is None:
                return
            loop.emit(iterate_pairs(last))
        yield from self._pauses(loop, "teardown", place, task)


class Replayed(Producer):
    """Pairs that an earlier stage has kept."""

    def __init__(self, frames: Iterable[bytes], budget_bytes: int, task: TaskContext) -> None:
        super().__init__("map", budget_bytes)
        self._frames, self._task = frames, task

    def fill(self, out: Collector) -> Iterator[None]:
        for frame in self._frames:
            with user_code("map", lambda: "unpickling its output", self._task):
                out.add_frame(frame)
            self._task.advance(len(frame))
            yield
            self._garbage.collect()


def attach_context(code: Code, task: TaskContext, side_files: SideFiles) -> Context:
    side = SideInputs(side_files.steps, task)
    context = Context(task.counters, task.earlier.counters, lambda name: side_files.path(name, task), side)
    vars(context)["_task"] = task
    if isinstance(lasting := vars(code).get("context"), LastingContext):
        vars(lasting).update(vars(context))
        return lasting
    vars(code)["context"] = context  # not setattr, which a frozen dataclass refuses
    return context


def task_of(context: Context) -> TaskContext:
    """For mappers and reducers of our own, which need more than a user's may have."""
    return cast(TaskContext, vars(context)["_task"])


def run_setup(code: object, *, aside: bool = False) -> None:
    """`aside` is for code that is set up in the middle of another's work."""
    with STREAMS.get().aside() if aside else STREAMS.get().setting_up():
        returned = cast(Any, code).setup()
    check_returned(returned, code, "setup")


def check_returned(returned: object, code: object, method: str) -> None:
    # A decorator can hide from the planner that the method yields or is async.
    if isinstance(returned, Generator | Coroutine | AsyncGenerator):
        raise TypeError(f"{type(code).__name__}.{method}() must not yield or be async, or it would never run")
    if isinstance(returned, list | tuple) and returned and all(map(_is_pair, returned)):
        raise TypeError(f"{type(code).__name__}.{method}() must not return pairs; teardown() may")


def _is_pair(pair: object) -> bool:
    return isinstance(pair, tuple | list) and len(pair) == 2
