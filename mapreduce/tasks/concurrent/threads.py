"""The threads in which concurrent calls run."""

import asyncio
import contextvars
import functools
import inspect
import queue
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

Work = Callable[[], None]


class Ended(NamedTuple):
    """How a call has ended. An error travels as a value, since asyncio treats several kinds specially."""

    result: Any = None
    error: BaseException | None = None

    def get(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result


def ended(function: Callable[..., Any], *arguments: Any) -> Ended:
    try:
        return Ended(function(*arguments))
    except BaseException as error:
        return Ended(error=error)


async def awaited(awaitable: Any) -> Ended:
    try:
        return Ended(await awaitable)
    except BaseException as error:
        return Ended(error=error)


@functools.cache
def event_loop() -> asyncio.AbstractEventLoop:
    """Return the process's event loop, which runs in a thread of its own.

    It lasts as long as the process, since a client that `setup_process` has made belongs to it.
    """
    loop = asyncio.new_event_loop()

    def run() -> None:
        while True:
            # Any of the user's own tasks that raises these stops the loop.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()

    threading.Thread(target=run, name="calls", daemon=True).start()
    return loop


def start(coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
    """Run a coroutine on the event loop, from another thread and with that one's context variables."""
    return asyncio.run_coroutine_threadsafe(coroutine, event_loop())


def call_on_loop(method: Callable[[], Any]) -> Any:
    """Call a method on the event loop, wait for it even if it is async, and return its result."""

    async def call() -> Any:
        result = method()
        if inspect.isasyncgen(result):
            return [item async for item in result]
        return await result if inspect.isawaitable(result) else result

    return start(awaited(call())).result().get()


async def run_by(submit: Callable[[Work], None], function: Callable[..., Any], *arguments: Any) -> Ended:
    """Have another thread call a function with this task's context variables, and wait for it."""
    outcome, context = Future[Ended](), contextvars.copy_context()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            outcome.set_result(ended(context.run, function, *arguments))

    submit(work)
    return await asyncio.wrap_future(outcome)


class Threads:
    """Runs each piece of work at once, in an idle thread or a new one.

    Unlike those of `ThreadPoolExecutor`, a thread that hangs takes no other's place and holds up no exit.
    """

    def __init__(self) -> None:
        self._work = queue.SimpleQueue[Work | None]()
        self._idle = threading.Semaphore(0)

    def submit(self, work: Work) -> None:
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()
        self._work.put(work)

    def close(self) -> None:
        """Have each thread end once it is idle."""
        self._work.put(None)

    def _serve(self) -> None:
        while work := self._work.get():
            work()
            del work  # It holds a call's result.
            self._idle.release()
        self._work.put(None)
