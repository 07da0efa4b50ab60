"""The errors that a program sees, and how they look when it does not catch them."""

import sys
from types import TracebackType
from typing import Any

SKIP_HINT = "To pass over such lines, set skip_bad_records."


class JobFailed(Exception):
    """The job could not start or did not succeed. The message says what failed, where, and what to do."""

    # Each is None where the failure has no such thing.
    path: str | None = None  # of the input file
    line: int | None = None  # the number of the line, row or item, from 1
    key: Any = None
    record: Any = None  # the record's text in the file, or else the value that the mapper got
    original: BaseException | None = None  # a copy of what the user's code raised
    shown = False  # whether the message has been printed on stderr already

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the error without `original`, so that it can always pass to another process."""
        return type(self), self.args, vars(self) | {"original": None}

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython shows in place of a traceback."""
        return str(self).splitlines()


class JobCancelled(JobFailed):
    """The job was cancelled before it could end."""


class NoMatch(JobFailed):
    """An input's name or pattern matches nothing, at least not yet."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, after the job has been cancelled."""

    def _render_traceback_(self) -> list[str]:
        return ["Interrupted."]


class Located(str):
    """Text about a place in the input, such as an error's message, with the facts that JobFailed gives.

    The facts are `path`, `line`, `key`, and `record` or, if that is costly, a function `read_record`.
    `follows_good` says that a reader had taken good records before the one that it rejects.
    """

    facts: dict[str, Any]


def located(text: str, about: str = "", **facts: Any) -> Located:
    """Return the text with these facts attached.

    `about` is a place that the text mentions. If it has facts of its own, they override those that are given.
    """
    result = Located(text)
    result.facts = facts | facts_of(about)
    return result


def in_file(path: str | None, place: str, **facts: Any) -> Located:
    """Return a place, such as "line 3", with its file's path in front and among its facts."""
    return located(f"{path or ''} {place}".strip(), place, path=path, **facts)


def facts_of(text: object) -> dict[str, Any]:
    """Return the facts of a Located text. Anything else has none."""
    return text.facts if isinstance(text, Located) else {}


_previous_hook = None


def show_without_traceback() -> None:
    """If one of these errors ends the program, print its message alone: our frames would only bury it."""
    global _previous_hook
    if _previous_hook is None:
        _previous_hook, sys.excepthook = sys.excepthook, _hook


def _hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """Report an uncaught exception, as `sys.excepthook`. Any but our own goes to the previous hook."""
    if isinstance(error, JobFailed):
        if not error.shown:
            print(error, file=sys.stderr)
    elif isinstance(error, Interrupted):
        # An interactive session goes on. A script exits with the shell's status for Ctrl-C.
        if not (hasattr(sys, "ps1") or sys.flags.inspect):
            sys.exit(130)
    elif _previous_hook:
        _previous_hook(kind, error, traceback)
