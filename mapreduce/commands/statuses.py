"""Has bash record how a command line ended, and decides whether that is a failure.

Any command of the last pipeline can fail the job. A status is forgiven only if it is certain whose it is:
that of a grep which found nothing, or of a command that a later one such as `head` cut off.
"""

import re
import shlex
import signal
from collections.abc import Sequence
from contextlib import suppress
from itertools import dropwhile, pairwise
from pathlib import Path
from typing import NamedTuple

from mapreduce.commands.syntax import CONDITIONS, PIPES, SEQUENCES, ShellToken, split_at, tokens
from mapreduce.errors import JobFailed

GREP = re.compile(r"(?:/usr)?(?:/bin/)?(?:(?:z?[ef]?|bz|xz|zstd)grep|rg)")
_NO_MATCH = 1
_NO_MATCH_IN_XARGS = 123
_CUT_OFF = 128 + signal.SIGPIPE
_XARGS_OPTIONS_WITH_VALUES = {"-a", "-d", "-E", "-I", "-L", "-n", "-P", "-s"}
_WRAPPERS = {"command", "env", "exec", "nice", "time"}  # Each ends with the status of what it runs.
# This function of bash's notes which pipeline runs next.
# It passes on the status that it finds, so that `a || b` runs as it would without it.
_REACHED = "_fm_reached() { set -- $? $1; _fm_pipeline=$2; return $1; }; "

Words = Sequence[ShellToken]


class Ending(NamedTuple):
    """Holds how one run of a command line ended."""

    statuses: tuple[int, ...]  # of each command in the last pipeline that ran
    failure: int  # the status that fails the job, or 0
    written_bytes: int | None  # what all its processes wrote to files and pipes, if the system tells


class Recorder:
    """Records one run of a command line in the file `path`. Give `script` to bash."""

    def __init__(self, text: str, path: Path) -> None:
        self._path = path
        lists = _lists_in(text)
        self._is_one_list = len(lists) == 1
        self._pipelines = split_at(lists[-1], CONDITIONS) if lists else []
        if len(self._pipelines) > 1 and GREP.search(text):
            text = _REACHED + _numbering_pipelines(text, lists[-1])
        elif len(self._pipelines) > 1:
            self._pipelines = []  # There is nothing to forgive, so it need not be known which ran last.
        # After the command, bash writes one line to `path`: the number of the last pipeline that ran, the
        # bytes written (or -1), the final status, and the status of each command of that pipeline.
        # Setting pipefail instead would change what the user's own `if a | b` means.
        self.script = (
            f'{text}\n\n_fm_statuses="$? ${{PIPESTATUS[*]}}"; set +e\n'
            "{ read -r _; read -r _ _fm_written; } 2>/dev/null </proc/$$/io\n"
            f'echo "${{_fm_pipeline-0}} ${{_fm_written--1}} $_fm_statuses" >{shlex.quote(str(path))}; wait'
        )

    def ending(self, returncode: int, *, silent: bool) -> Ending:
        """Return how the run ended. `silent` says that it wrote nothing to stderr."""
        try:
            number, written_bytes, last, *each = map(int, self._path.read_text().split())
            statuses = (*each[:-1], last)
            pipeline = self._pipelines[number] if self._pipelines else []
        except (FileNotFoundError, ValueError):  # It left by `exit` or `exec`, or by a signal.
            status = returncode if returncode >= 0 else 128 - returncode  # as a shell reports a signal
            statuses, written_bytes = (status,), -1
            pipeline = self._pipelines[0] if self._is_one_list and len(self._pipelines) == 1 else []
        failure = _failure(statuses, split_at(pipeline, PIPES), silent)
        return Ending(statuses, failure, written_bytes if written_bytes >= 0 else None)


def _lists_in(text: str) -> list[list[ShellToken]]:
    """Cut a command line into lists, as bash calls one or more pipelines that `&&` and `||` join."""
    words: list[ShellToken] = []
    for token in tokens(text):
        continues_line = token.text == "\n" and words and words[-1].text in (*PIPES, *CONDITIONS)
        if not continues_line:
            words.append(token)
    return split_at(words, SEQUENCES)


def _numbering_pipelines(text: str, last_list: Words) -> str:
    """Make each pipeline after the first note its number just before it runs."""
    joints = [token for token in last_list if token.text in CONDITIONS and not token.nested]
    for number, joint in reversed(list(enumerate(joints, 1))):
        text = f"{text[: joint.start]}{joint.text} _fm_reached {number} {text[joint.start :]}"
    return text


def _failure(statuses: Sequence[int], commands: Sequence[Words], silent: bool) -> int:
    """Return the first status of a pipeline's commands that is not forgiven, or 0."""
    for index, status in enumerate(statuses):
        is_cut_off = status == _CUT_OFF and index < len(statuses) - 1
        # Only with one status for each command is it certain whose this is.
        is_known = len(commands) == len(statuses)
        if status and not is_cut_off and not (is_known and _found_nothing(commands[index], status, silent)):
            return status
    return 0


def _found_nothing(command: Words, status: int, silent: bool) -> bool:
    """Return whether this status of the command can only mean that a grep found nothing."""
    # A redirection that fails also gives 1, and then bash says so on stderr.
    if not silent and any(map(_may_fail_to_open, command, command[1:])):
        return False
    words = list(dropwhile(lambda token: token.is_assignment or token.text in _WRAPPERS, command))
    match [token.value for token in words]:
        case [name, *_] if GREP.fullmatch(name):
            return status == _NO_MATCH
        case ["xargs", *arguments]:  # xargs gives this status for a grep's errors too, but those print.
            return status == _NO_MATCH_IN_XARGS and silent and bool(GREP.fullmatch(_run_by_xargs(arguments)))
        case ["sh" | "bash" | "/bin/sh" | "/bin/bash", "-c", inner, *_]:
            return _ends_with_grep(inner, status, silent)
        case ["{", *_, "}"]:
            return _ends_with_grep(" ".join(token.text for token in words[1:-1]), status, silent)
        case [_] if words[0].text.startswith("("):
            return _ends_with_grep(words[0].text[1:-1], status, silent)
    return False


def _may_fail_to_open(operator: ShellToken, target: ShellToken) -> bool:
    """Return whether these two tokens are a redirection that can fail."""
    opens = operator.is_operator and operator.text.endswith(("<", ">", ">|"))
    return opens and target.value != "/dev/null"


def _run_by_xargs(arguments: Sequence[str]) -> str:
    """Return the name of the program that xargs runs, given its arguments."""
    for before, word in pairwise(["xargs", *arguments]):
        if not word.startswith("-") and before not in _XARGS_OPTIONS_WITH_VALUES:
            return word
    return ""


def _ends_with_grep(text: str, status: int, silent: bool) -> bool:
    """Return whether an inner command line is a single pipeline, whose last command found nothing."""
    with suppress(JobFailed):  # Its quotes are not closed.
        lists = _lists_in(text)
        if len(lists) == 1 and len(split_at(lists[0], CONDITIONS)) == 1:
            return _found_nothing(split_at(lists[0], PIPES)[-1], status, silent)
    return False
