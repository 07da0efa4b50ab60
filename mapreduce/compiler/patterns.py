"""Recognises the regular expressions that match a run of one class of characters, such as `\\w+`.

For those the evaluator needs no engine, only a table of the class, which it fills by asking the pattern.
"""

import re

# An escape for a class, or a set in brackets. A bracket inside a set has to be escaped here.
_CLASS = r"(?:\\[dDsSwW]|\[\^?+(?:\\.|[^\\\[\]])+\])"
_RUN = re.compile(rf"{_CLASS}\+|\\b\\w\+\\b", re.DOTALL)  # A run of \w begins and ends at a \b anyway.
_ONE = re.compile(_CLASS, re.DOTALL)
_HARMLESS_FLAGS = re.ASCII | re.UNICODE | re.IGNORECASE | re.MULTILINE | re.DOTALL


def matches_runs(pattern: re.Pattern[str]) -> bool:
    """Return whether each match of a pattern is a longest run of the characters that it matches alone."""
    return _is_plain(pattern) and bool(_RUN.fullmatch(pattern.pattern))


def matches_one(pattern: re.Pattern[str]) -> bool:
    """Return whether each match of a pattern is one character of a class."""
    return _is_plain(pattern) and bool(_ONE.fullmatch(pattern.pattern))


def _is_plain(pattern: re.Pattern[str]) -> bool:
    return isinstance(pattern.pattern, str) and not pattern.flags & ~_HARMLESS_FLAGS
