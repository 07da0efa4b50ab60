"""Ctrl-C, held back until the client is at a point where it can cancel its job.

Python raises KeyboardInterrupt between any two instructions. It could fall between the start of a job and
the code that would cancel it, leave a lock held, or be swallowed by a finaliser.
"""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self

from mapreduce.errors import Interrupted

# A wrapper such as `timeout` passes on a signal that the terminal has sent too, so one press can come twice.
SAME_PRESS_S = 1.0


class CtrlC:
    """Notes a Ctrl-C that comes inside its `with` block, and raises it when the block ends.

    The program's own handler of SIGINT still runs at once, and only what it raises is held back. A second
    press is not held back, so the user can always get out. Another thread than the main one gets no signal,
    and can only see that the main thread is handling a KeyboardInterrupt.
    """

    def __init__(self) -> None:
        self._raised: BaseException | None = None
        self._pressed_at = 0.0
        self._is_held = True
        self._programs_handler: Any = None
        self._cancel: Callable[[], None] | None = None

    @property
    def was_pressed(self) -> bool:
        """Whether a Ctrl-C has been noted, or is ending the main thread."""
        if not self._raised and _is_ending_the_main_thread():
            self._raised = KeyboardInterrupt()
        return self._raised is not None

    def __enter__(self) -> Self:
        self._programs_handler = signal.getsignal(signal.SIGINT)
        if callable(self._programs_handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, self._handle)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            # This comes before the handler is put back, or the same press could cut it short.
            self._cancel_if_pressed()
        finally:
            if signal.getsignal(signal.SIGINT) == self._handle:
                signal.signal(signal.SIGINT, self._programs_handler)
        self._cancel_if_pressed()  # A press may have come just before the handler was put back.
        if type(self._raised or error) is KeyboardInterrupt:
            raise Interrupted from None
        self.check()

    def cancels(self, cancel: Callable[[], None]) -> None:
        """Have a Ctrl-C call this before it is raised at the end of the block."""
        self._cancel = cancel

    def check(self) -> None:
        """Raise the Ctrl-C that has been noted, if there is one."""
        if self._raised:
            raise self._raised

    @contextmanager
    def let_through(self) -> Iterator[None]:
        """Let Ctrl-C raise at once, around work that may take long and that the caller can undo."""
        try:
            self._is_held = False
            self.check()
            yield
            self.check()
        finally:
            self._is_held = True

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold Ctrl-C back again inside `let_through`, around a step that could not be undone halfway."""
        self._is_held = True
        yield
        self._is_held = False
        self.check()

    def _cancel_if_pressed(self) -> None:
        if self._raised and self._cancel:
            cancel, self._cancel = self._cancel, None
            cancel()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        """Run the program's own handler of SIGINT, and hold back what it raises if that is allowed."""
        try:
            self._programs_handler(number, frame)
            if _is_of_asyncio(self._programs_handler):
                raise KeyboardInterrupt
        except BaseException as error:
            if not self._raised:
                self._raised, self._pressed_at = error, time.monotonic()
            if not self._is_held or time.monotonic() - self._pressed_at > SAME_PRESS_S:
                raise


def is_at_a_prompt() -> bool:
    """Return whether Python is interactive, where Ctrl-C ends only one statement."""
    return hasattr(sys, "ps1")


def _is_of_asyncio(handler: object) -> bool:
    """Return whether a handler is that of `asyncio.run`, which only cancels at the next `await`."""
    return getattr(getattr(handler, "func", None), "__module__", "") == "asyncio.runners"


def _is_ending_the_main_thread() -> bool:
    """Return whether Ctrl-C has the main thread cleaning up, as when a pool waits for this thread."""
    main = threading.main_thread()
    if threading.current_thread() is main or is_at_a_prompt():
        return False
    handled: Any = sys._current_exceptions().get(main.ident or 0)
    if isinstance(handled, tuple):  # Before Python 3.12 it is an `exc_info`.
        handled = handled[1]
    return isinstance(handled, KeyboardInterrupt)
