"""Parses an `fm map` pipeline into its stages, and finds where each command takes its files.

An operator with spaces around it begins a stage. After `||` the command runs on each output of the stage
before. `<` first groups those outputs by name, `>` runs the command once for each group, and `<>` does both.
`>-` is like `>`, but gives the file names on stdin.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mapreduce.commands.syntax import COMPOUNDS, CONTROLS, ShellToken, quoting, split_at, tokens
from mapreduce.errors import JobFailed

PLACEHOLDER = "%(input)"
OPERATORS = ("||", "<", ">", "<>", ">-")
# The file is never made an argument of these, which would take it for a setting.
_SETTINGS = {"set", "shopt", "export", "unset", "declare", "readonly", "trap", "ulimit", "umask", "cd"}
_FULL_SORT = re.compile(r"sort( -[bdfghinrMV]+| -k ?[0-9][0-9.,bdfghinrMV]*)*")
_ARGUMENTS = {'"': "${@}", "'": "'\"$@\"'", "$'": "'\"$@\"$'"}  # as written inside each kind of quotes


class _Placeholder(NamedTuple):
    """Says where a command has a `%(input)`."""

    word: ShellToken
    position: int  # in the command
    quote: str  # the innermost quote or bracket that is open there, if any


@dataclass(frozen=True)
class Step:
    """Holds one stage of a pipeline, as the user wrote it."""

    command: str
    regroups: bool = False  # Its input is first grouped by name.
    reduces: bool = False  # It runs once for each group, not for each file.
    names_on_stdin: bool = False

    def __str__(self) -> str:
        if self.reduces:
            when = "for each group, with file names on stdin" if self.names_on_stdin else "for each group"
        else:
            when = "for each file, grouped by name" if self.regroups else "for each file"
        return f"{when}: {self.command}"

    @property
    def takes_arguments(self) -> bool:
        """Whether the command gets its files' paths as arguments."""
        return not self.names_on_stdin or any(self._placeholders())

    @property
    def content_on_stdin(self) -> bool:
        """Whether the command gets its files' content on stdin.

        A command with no `%(input)` does, since it may be a filter that ignores its arguments.
        """
        return not self.names_on_stdin and not any(self._placeholders())

    @property
    def reparses_names(self) -> bool:
        """Whether a file's name may be read as code or as several words, as by `sh -c` or `xargs`."""
        alone = (PLACEHOLDER, f'"{PLACEHOLDER}"', f"'{PLACEHOLDER}'")
        embedded = any(placeholder.word.text not in alone for placeholder in self._placeholders())
        return self.names_on_stdin or embedded

    @property
    def ignores_order(self) -> bool:
        """Whether it begins with a `sort` whose output cannot depend on the order of its input."""
        first = " ".join(token.text for token in split_at(tokens(self.command), CONTROLS)[0])
        return bool(_FULL_SORT.fullmatch(first)) and self.content_on_stdin

    def script(self, following: "Step | None" = None) -> str:
        """Return what bash runs. It takes its files from "$@", so their names are never part of its text.

        A last `fm partition` is told that order does not matter, if that is so for the `following` step.
        """
        text = self._with_arguments()
        last = split_at(tokens(text), CONTROLS)[-1]
        words = [token.text for token in last]
        if words[:2] != ["fm", "partition"] or not (following and following.ignores_order):
            return text
        end = last[1].end
        return f"{text[:end]} --any-order{text[end:]}"

    def _with_arguments(self) -> str:
        """Return the command with "$@" for each placeholder, or else at the end of its first command."""
        text = self.command
        if placeholders := list(self._placeholders()):
            for _, position, quote in reversed(placeholders):
                text = text[:position] + _ARGUMENTS.get(quote, '"$@"') + text[position + len(PLACEHOLDER) :]
            return text
        if self.names_on_stdin:
            return text
        # The files go after the first command's words, which is safe only if that is a plain command.
        first = split_at(tokens(text), CONTROLS)[0]
        name = next((token.text for token in first if not token.is_assignment), None)
        if name is None or name in COMPOUNDS or name in _SETTINGS or name.startswith("("):
            raise JobFailed(f"Cannot tell where `{text}` takes its file. Write {PLACEHOLDER} there.")
        return f'{text[: first[-1].end]} "$@"{text[first[-1].end :]}'

    def _placeholders(self) -> Iterator[_Placeholder]:
        for token in tokens(self.command):
            for position, inside in quoting(token.text, 0):
                if token.text.startswith(PLACEHOLDER, position):
                    yield _Placeholder(token, token.start + position, inside[-1] if inside else "")


def parse(pipeline: str) -> list[Step]:
    """Return the steps of a pipeline, or refuse one in which a command is missing."""
    steps: list[Step] = []
    regroups = False
    for operator, words, next_operator in _stretches(pipeline):
        regroups = regroups or operator in ("<", "<>")
        if commands := split_at(words, CONTROLS):
            command = pipeline[commands[0][0].start : words[-1].end].strip()
            _check_no_redirection(operator, command)
            steps.append(Step(command, regroups, reduces=">" in operator, names_on_stdin=operator == ">-"))
            regroups = False
        elif operator == "<" and next_operator in ("", ">", ">-"):
            # `< >-` is one step. In FileMap, the tool that `fm` follows, a last `<` moves the outputs.
            # Here they need no moving.
            continue
        elif operator:
            raise JobFailed(f"Cannot run `{pipeline}`: there is no command after `{operator}`.")
        else:
            place = f" before `{next_operator}`" if next_operator else ""
            raise JobFailed(f"Cannot run `{pipeline}`: there is no command{place}.")
    return steps


def _stretches(pipeline: str) -> Iterator[tuple[str, list[ShellToken], str]]:
    """Yield the words of each stage, between the operator before them and the one after, if any."""
    before = ""
    words: list[ShellToken] = []
    for token in tokens(pipeline):
        if _is_operator(token, pipeline):
            yield before, words, token.text
            before, words = token.text, []
        else:
            words.append(token)
    yield before, words, ""


def _check_no_redirection(operator: str, command: str) -> None:
    """Refuse `> out.txt`, meant as a redirection. As a stage, it would fail only once the others had run."""
    like_a_file = re.fullmatch(r"/dev/null|[\w-]+\.(txt|out|log|csv|tsv|json|gz|tmp)", command)
    if like_a_file and operator in ("<", ">"):
        raise JobFailed(
            f"`{operator}` with spaces around it starts a stage, and {command} is not a command. "
            f"To redirect, write {operator}{command}"
        )


def _is_operator(token: ShellToken, pipeline: str) -> bool:
    """Return whether this token begins a stage, and is not the shell's own operator."""
    around = pipeline[token.start - 1 : token.start] + pipeline[token.end : token.end + 1]
    return token.is_operator and not token.nested and token.text in OPERATORS and not around.strip()
