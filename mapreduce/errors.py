"""The errors that a program sees, and how they look when it does not catch them."""

import sys
from types import TracebackType

SKIP_HINT = "To pass over such lines, set skip_bad_records."


class JobFailed(Exception):
    """The job could not start or did not succeed. The message says what failed, where, and what to do."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback.
        return str(self).splitlines()


class JobCancelled(JobFailed):
    pass


class NoMatch(JobFailed):
    """An input's name or pattern matches nothing, at least not yet."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, after the job has been cancelled."""


_previous_hook = None


def show_without_traceback() -> None:
    """If one of these errors ends the program, print its message alone: our frames would only bury it."""
    global _previous_hook
    if _previous_hook is None:
        _previous_hook, sys.excepthook = sys.excepthook, _hook


def _hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if isinstance(error, JobFailed):
        print(error, file=sys.stderr)
    elif isinstance(error, Interrupted):
        if not (hasattr(sys, "ps1") or sys.flags.inspect):
            sys.exit(130)
    elif _previous_hook:
        _previous_hook(kind, error, traceback)
