"""Makes the user's object ready for a task: gives it its context, and calls its `setup`."""

import operator
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Mapping
from typing import Any, NoReturn, cast

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.config import Code
from mapreduce.context import Context, LastingContext, use_context
from mapreduce.shipping.generators import STREAMS
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.calling.side_inputs import SideInputs


def attach_context(
    code: Code, task: TaskContext, side_files: SideFiles, *, is_fused: bool = False
) -> Context:
    """Give the user's object its `context` for this task, and return that."""
    side = SideInputs(side_files.steps, task)
    context = Context(task.counters, task.earlier.counters, lambda name: side_files.path(name, task), side)
    if is_fused:
        context.counters = _NoTotals()
    vars(context)["_task"] = task
    # What `setup_process` made may hold the object's context, so that one is renewed in place.
    if isinstance(lasting := vars(code).get("context"), LastingContext):
        vars(lasting).update(vars(context))
        context = lasting
    vars(code)["context"] = context  # not setattr, which a frozen dataclass refuses
    use_context(context)
    return context


class _NoTotals(Mapping[str, float]):
    """Stands for `context.counters` in a fused step, where the step before has not finished counting.

    The planner fuses no step whose code names the counters, so only code that it cannot see comes here.
    """

    def _refuse(self, *_: object) -> NoReturn:
        raise TaskError(
            "Job failed: context.counters was read by code that could not be seen to do so, in a step that "
            "runs in the same task as the one before it. Run the job with fuse=False."
        )

    __getitem__ = __iter__ = __len__ = _refuse


Invoke = Callable[[Callable[[], Any]], Any]  # calls a method that takes no arguments, as its code needs


def run_setup(code: object, *, aside: bool = False, call: Invoke = operator.call) -> None:
    """Call `setup`. With `aside`, leave the random numbers of other code in the task as they are."""
    with STREAMS.get().aside() if aside else STREAMS.get().setting_up():
        returned = call(cast(Any, code).setup)
    check_returned(returned, code, "setup")


def check_returned(returned: object, code: object, method: str) -> None:
    """Raise TypeError if a setup method's result shows that its body has not run, or that it gave pairs."""
    # A decorator can hide from the planner that the method yields or is async.
    if isinstance(returned, Generator | Coroutine | AsyncGenerator):
        raise TypeError(f"{type(code).__name__}.{method}() must not yield or be async, or it would never run")
    if isinstance(returned, list | tuple) and returned and all(map(_is_pair, returned)):
        raise TypeError(f"{type(code).__name__}.{method}() must not return pairs; teardown() may")


def _is_pair(pair: object) -> bool:
    return isinstance(pair, tuple | list) and len(pair) == 2
