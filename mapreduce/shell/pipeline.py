"""The stages of an `fm map` pipeline."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mapreduce.commands.syntax import COMPOUNDS, CONTROLS, ShellToken, quoting, split_at, tokens
from mapreduce.errors import JobFailed

PLACEHOLDER = "%(input)"
OPERATORS = ("||", "<", ">", "<>", ">-")
# The file is never made an argument of these, which would take it for a setting.
_SETTINGS = {"set", "shopt", "export", "unset", "declare", "readonly", "trap", "ulimit", "umask", "cd"}
_FULL_SORT = re.compile(r"sort( -[bdfghinrMV]+| -k ?[0-9][0-9.,bdfghinrMV]*)*")
_ARGUMENTS = {'"': "${@}", "'": "'\"$@\"'", "$'": "'\"$@\"$'"}  # as written inside each kind of quotes


@dataclass(frozen=True)
class Step:
    """One stage, as the user wrote it."""

    command: str
    regroups: bool = False  # its input is first grouped by name
    reduces: bool = False  # it runs once for each group, not for each file
    names_on_stdin: bool = False

    def __str__(self) -> str:
        if not self.reduces:
            return f"for each file{', grouped by name' if self.regroups else ''}: {self.command}"
        return f"for each group{', with file names on stdin' if self.names_on_stdin else ''}: {self.command}"

    @property
    def takes_arguments(self) -> bool:
        return not self.names_on_stdin or any(self._placeholders())

    @property
    def content_on_stdin(self) -> bool:
        """A command that was not told where its file goes may be a filter, which ignores its arguments."""
        return not self.names_on_stdin and not any(self._placeholders())

    @property
    def reparses_names(self) -> bool:
        """Whether a file's name may be read as code or as several words, as by `sh -c` or `xargs`."""
        alone = (PLACEHOLDER, f'"{PLACEHOLDER}"', f"'{PLACEHOLDER}'")
        embedded = any(token.text not in alone for token, _, _ in self._placeholders())
        return self.names_on_stdin or embedded

    @property
    def ignores_order(self) -> bool:
        """Whether it begins with a `sort` whose output cannot depend on the order of its input."""
        first = " ".join(token.text for token in split_at(tokens(self.command), CONTROLS)[0])
        return bool(_FULL_SORT.fullmatch(first)) and self.content_on_stdin

    def script(self, following: "Step | None" = None) -> str:
        """What bash runs. It takes its files from "$@", so that their names are never part of its text."""
        text = self._with_arguments()
        last = split_at(tokens(text), CONTROLS)[-1]
        words = [token.text for token in last]
        if words[:2] != ["fm", "partition"] or not (following and following.ignores_order):
            return text
        return f"{text[: last[1].end]} --any-order{text[last[1].end :]}"

    def _with_arguments(self) -> str:
        text = self.command
        if placeholders := list(self._placeholders()):
            for _, position, quote in reversed(placeholders):
                text = text[:position] + _ARGUMENTS.get(quote, '"$@"') + text[position + len(PLACEHOLDER) :]
            return text
        if self.names_on_stdin:
            return text
        first = split_at(tokens(text), CONTROLS)[0]
        name = next((token.text for token in first if not token.is_assignment), None)
        if name is None or name in COMPOUNDS or name in _SETTINGS or name.startswith("("):
            raise JobFailed(f"Cannot tell where `{text}` takes its file. Write {PLACEHOLDER} there.")
        return f'{text[: first[-1].end]} "$@"{text[first[-1].end :]}'

    def _placeholders(self) -> Iterator[tuple[ShellToken, int, str]]:
        for token in tokens(self.command):
            for position, inside in quoting(token.text, 0):
                if token.text.startswith(PLACEHOLDER, position):
                    yield token, token.start + position, inside[-1] if inside else ""


def parse(pipeline: str) -> list[Step]:
    steps: list[Step] = []
    words: list[ShellToken] = []
    operator, regroups = "", False
    for token in [*tokens(pipeline), None]:
        if token and not _is_operator(token, pipeline):
            words.append(token)
            continue
        regroups = regroups or operator in ("<", "<>")
        if stretches := split_at(words, CONTROLS):
            command = pipeline[stretches[0][0].start : words[-1].end].strip()
            _check_no_redirection(operator, command)
            steps.append(Step(command, regroups, ">" in operator, operator == ">-"))
            regroups = False
        # `< >-` is one step. A last `<` is FileMap's way to move the outputs, which need no moving here.
        elif not (operator == "<" and (token is None or token.text in (">", ">-"))):
            place = f" after `{operator}`" if operator else f" before `{token.text}`" if token else ""
            raise JobFailed(f"Cannot run `{pipeline}`: there is no command{place}.")
        words, operator = [], token.text if token else ""
    return steps


def _check_no_redirection(operator: str, command: str) -> None:
    """`> out.txt` is a habit, and would otherwise fail only after the stages before it had run."""
    like_a_file = re.fullmatch(r"/dev/null|[\w-]+\.(txt|out|log|csv|tsv|json|gz|tmp)", command)
    if like_a_file and operator in ("<", ">"):
        raise JobFailed(
            f"`{operator}` with spaces around it starts a stage, and {command} is not a command. "
            f"To redirect, write {operator}{command}"
        )


def _is_operator(token: ShellToken, pipeline: str) -> bool:
    around = pipeline[token.start - 1 : token.start] + pipeline[token.end : token.end + 1]
    return token.is_operator and not token.nested and token.text in OPERATORS and not around.strip()
