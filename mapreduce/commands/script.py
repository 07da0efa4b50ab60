"""A shell command that is ready to be sent to tasks, and what its exit statuses mean."""

import os
import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mapreduce.commands.syntax import CONDITIONS, PIPES, SEQUENCES, ShellToken, split_at, tokens
from mapreduce.storage.side import SideFiles

GREPS = {"grep", "egrep", "fgrep", "zgrep", "zegrep", "zfgrep", "bzgrep", "xzgrep", "zstdgrep", "rg"}
_NO_MATCH = (1, 123)  # the second is how xargs reports the first
_CUT_OFF = 128 + signal.SIGPIPE


@dataclass(frozen=True)
class Script:
    command: str  # as the user wrote it
    text: str  # as bash runs it
    files: SideFiles  # those that it names, and any others that go with it
    absolute: tuple[tuple[int, str], ...] = ()  # where the text names one by an absolute path

    def failure(self, statuses: Sequence[int], silent: bool) -> int:
        """The status that makes its last pipeline a failure, or 0. `silent` says that stderr is empty.

        Any of its commands can fail it, but not a grep that finds nothing, nor one that `head` cuts off.
        """
        pipelines = [commands for commands in self._endings if len(commands) == len(statuses)]
        certain = len(pipelines) == 1
        for index, status in enumerate(statuses):
            commands = [commands[index] for commands in pipelines] or [tokens(self.text)]
            if status == _CUT_OFF and index < len(statuses) - 1:
                continue
            if status == 1 and certain and _is_grep(_name(commands[0])):
                continue
            if status in _NO_MATCH and silent and any(map(_runs_grep, commands)):
                continue
            if status:
                return status
        return 0

    @cached_property
    def _endings(self) -> list[list[list[ShellToken]]]:
        """The commands of each pipeline that may be the last to run."""
        words = tokens(self.text)
        joined = [
            token
            for before, token in zip([None, *words], words, strict=False)
            if not (token.text == "\n" and before and before.text in (*PIPES, *CONDITIONS))
        ]
        last = split_at(joined, SEQUENCES)[-1]
        return [split_at(pipeline, PIPES) for pipeline in split_at(last, CONDITIONS)]


def _is_grep(token: ShellToken) -> bool:
    return os.path.basename(token.value) in GREPS


def _runs_grep(words: list[ShellToken]) -> bool:
    """Anywhere in it: in a loop, in brackets, or through `xargs`."""
    return any(GREPS.intersection(re.split(r"[\s(|;&/]", token.text)) for token in words)


def _name(words: list[ShellToken]) -> ShellToken:
    return next((token for token in words if not token.is_assignment), words[0])
