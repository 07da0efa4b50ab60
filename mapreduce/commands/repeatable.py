"""Decides whether a command certainly gives the same result again, for the same input, files and variables.

That is known of the standard text tools, and of shell, awk and Python scripts that use nothing else. Any
other program may read the clock or the network. A sent script is one that goes to tasks with the command.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import dropwhile

from mapreduce.analysis.mentions import compiled, import_statements, mentions_of
from mapreduce.commands.reach import script_at
from mapreduce.commands.statuses import GREP
from mapreduce.commands.syntax import CONTROLS, ShellToken, quoting, tokens
from mapreduce.errors import JobFailed

_BUILT_IN = ": [ [[ break continue echo exit export false for local read set shift test true unset"
_TOOLS = (
    "base64 basename bzcat bzip2 cat cksum cmp column comm cp csplit cut dirname expand expr fmt fold gunzip "
    "gzip head iconv join ln md5sum mkdir mv nl od paste rev rm seq sha1sum sha256sum sleep split tac tail "
    "tee touch tr unexpand uniq wc xz xzcat zcat zstd zstdcat"
)
# This finds what lets an awk program read the clock, draw random numbers, run commands or read other files.
_AWK = (
    r"\b(system|systime|strftime|s?rand|ARGV|PROCINFO)\b|@(load|include)"
    r"|\|&?\s*getline|getline[^;)}\n]*<|printf?\b[^;}\n]*\|"
)
_NEVER = "(?!)"  # a pattern that matches nothing
# Each of these is repeatable unless its arguments, or a script among them, match the pattern.
_UNLESS = dict.fromkeys(f"{_BUILT_IN} {_TOOLS}".split(), _NEVER) | {
    **dict.fromkeys(["awk", "gawk", "mawk", "nawk"], _AWK),
    "fm": r"\A(?!partition\b)",  # any of its commands but `partition`
    "jq": r"\b(now|env|ENV|import|include)\b",
    "printf": r"%\(",  # the format of a time
    "sed": r"(?<![A-Za-z-])[gip]*e(?!\w)",  # the command or flag `e`, which runs a shell
    "sort": r"(^|\s)-(\w*R|-random|-sort|-files0)",  # a random order, or files named in another file
    "split": "--filter",
}
_KEYWORDS = {"!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done", "exec"}
# This finds variables and files whose content may differ from one run to the next.
_CHANGING = re.compile(r"\$\{?(S?RANDOM|SECONDS|EPOCH\w+|!)|/dev/(u?random|tcp|udp)|/proc/|/sys/")
# A Python script may import these modules and still count as repeatable.
_MODULES = (
    "__future__ argparse base64 bisect bz2 collections csv dataclasses datetime decimal enum fileinput "
    "fractions functools gzip hashlib heapq html io itertools json lzma math operator re statistics string "
    "struct sys textwrap typing unicodedata urllib.parse zlib"
)


class _Unknown(Exception):
    """Ends an examination. Its argument is the program, or other word, whose result may change."""


def why_not_repeatable(command: str, sent: Mapping[str, str]) -> str:
    """Return why a command may give another result next time, or nothing if it certainly does not.

    `sent` gives the location of each file that is sent with the command, by name.
    """
    try:
        _Examination(sent).shell(command)
    except _Unknown as unknown:
        return (
            f"`{unknown}` may read the clock, the network or other files. If it does not, give --repeatable"
        )
    return ""


class _Examination:
    """Goes through a command and its scripts, and raises `_Unknown` at the first thing that is in doubt."""

    def __init__(self, sent: Mapping[str, str]) -> None:
        self._scripts = {os.path.normpath(name): script_at(place) for name, place in sent.items()}
        self._seen: set[str] = set()

    def shell(self, text: str) -> None:
        """Examine a command line or a shell script."""
        if not self._is_new(text):
            return
        if changing := _CHANGING.search(text):
            raise _Unknown(changing[0])
        try:
            words = tokens(text)
        except JobFailed:  # as when a here-document has a quote in it
            raise _Unknown(text.partition("\n")[0]) from None
        for token in words:
            for inner in _commands_within(token.text):
                self.shell(inner)
        for name, *arguments in _simple_commands(words):
            self._program(name, arguments)

    def _program(self, name: str, arguments: Sequence[str]) -> None:
        """Examine one program with its arguments. A sent script counts as its interpreter."""
        if script := self._script(name):
            interpreter, *options = _interpreter_of(script)
            arguments = [*options, name, *arguments]
            name = os.path.basename(interpreter)
        name = re.sub("^(/usr)?/bin/", "", name)
        if name in ("sh", "bash", "dash"):
            self.shell(self._source(name, arguments))
        elif re.fullmatch(r"python[\d.]*", name):
            self._python(self._source(name, arguments))
        elif not GREP.fullmatch(name):
            self._tool(name, arguments)

    def _tool(self, name: str, arguments: Sequence[str]) -> None:
        """Examine a program that is neither a shell nor Python, by its entry in `_UNLESS`."""
        if name not in _UNLESS:
            raise _Unknown(name)
        scripts = (self._script(word.removeprefix("-f")) for word in arguments)
        texts = "\n".join([*arguments, *scripts])
        if re.search(_UNLESS[name], texts) or self._has_unread_program(name, arguments):
            raise _Unknown(name)

    def _has_unread_program(self, name: str, arguments: Sequence[str]) -> bool:
        """Return whether awk, sed or jq takes its program from a file that is not among the scripts."""
        if not name.endswith(("awk", "sed", "jq")):
            return False
        paths = re.findall(r"(?m)^(?:-f|--file=?|--from-file)\n?(.+)", "\n".join(arguments))
        return not all(map(self._script, paths))

    def _source(self, interpreter: str, arguments: Sequence[str]) -> str:
        """Return the code that an interpreter is given, as a script or after `-c`."""
        match list(dropwhile(lambda word: re.fullmatch("-[beuxBIS]+", word), arguments)):
            case ["-c", source, *_]:
                return source
            case [name, *_] if script := self._script(name):
                return script
        raise _Unknown(interpreter)

    def _python(self, source: str) -> None:
        """Examine Python code, and the sent modules that it imports."""
        if not self._is_new(source):
            return
        codes = compiled(source, "script")
        mentions = mentions_of(codes)
        if not codes or mentions.finds_any or mentions.may_read_the_clock or _CHANGING.search(source):
            raise _Unknown("python")
        for module in (statement.module for code in codes for statement in import_statements(code)):
            own = [text for name, text in self._scripts.items() if os.path.basename(name) == f"{module}.py"]
            if not own and module not in _MODULES.split():
                raise _Unknown(f"import {module}")
            for text in own:
                self._python(text)

    def _script(self, name: str) -> str:
        """Return the text of the sent script of this name, or nothing if there is none."""
        return self._scripts.get(os.path.normpath(name), "")

    def _is_new(self, text: str) -> bool:
        """Return True only the first time that it is given this text."""
        is_new = text not in self._seen
        self._seen.add(text)
        return is_new


def _interpreter_of(script: str) -> list[str]:
    """Return the program that runs a script, and its options."""
    first_line = script.partition("\n")[0]
    words = first_line[2:].split() if first_line.startswith("#!") else []
    return [word for word in words if os.path.basename(word) != "env"] or ["sh"]


def _simple_commands(words: Sequence[ShellToken]) -> Iterator[list[str]]:
    """Yield each command's name and arguments, also inside loops, without redirections and assignments."""
    commands: list[list[ShellToken]] = [[]]
    for before, token in zip([None, *words], words, strict=False):
        follows_redirection = before and before.is_operator and before.text not in CONTROLS
        if token.is_operator and token.text in CONTROLS:
            commands.append([])
        elif not (token.is_operator or follows_redirection):
            commands[-1].append(token)
    for command in commands:
        rest = list(dropwhile(lambda token: token.is_assignment or token.text in _KEYWORDS, command))
        # What is in brackets is examined by itself, and a number is the descriptor of a redirection.
        if rest and not rest[0].text.startswith("(") and not rest[0].text.isdecimal():
            yield [token.value for token in rest]


def _commands_within(word: str) -> Iterator[str]:
    """Yield the command lines that a word has in `$( )`, `( )` or backquotes, but not its arithmetic."""
    start = None
    for position, inside in quoting(f"{word} ", 0):
        is_within = not {"$(", "(", "`"}.isdisjoint(inside)
        if is_within and start is None:
            start = position
        elif not is_within and start is not None:
            inner, start = word[start : position - 1], None
            is_arithmetic = f"$({inner})" in word and re.fullmatch(r"\([^()`]*\)", inner)
            if not is_arithmetic:
                yield inner
