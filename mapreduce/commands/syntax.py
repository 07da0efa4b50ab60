"""Parses enough of the shell's syntax to tell what is outside quotes, brackets and compound commands."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from mapreduce.errors import JobFailed

PIPES = ("|", "|&")
SEQUENCES = (";", "&", "\n")
CONDITIONS = ("&&", "||")
CONTROLS = (*PIPES, *SEQUENCES, *CONDITIONS)
# These words begin a compound command, and each has the word that ends it.
COMPOUNDS = {
    "{": "}",
    "[[": "]]",
    "if": "fi",
    "case": "esac",
    "for": "done",
    "while": "done",
    "until": "done",
}
COMMENT = re.compile(r"(?m)^\s*#.*")  # a whole line, in a script of almost any language

_OPERATOR = re.compile(r"\|\||&&|\|&|&>>?|[|;&\n]|(?![<>]\()(?:<<<|<<|<>|>>|>-(?=\s|$)|>\||[<>]&?)")
_SKIPPED = re.compile(r"(?:[ \t\r]|\\\n)+|#.*")
_BEFORE_COMMAND = {*CONTROLS, "{", "!", "if", "then", "elif", "else", "while", "until", "do", "time"}
# These tables say what may open inside each kind of bracket or quote, and what closes it.
_ANYWHERE = ("$'", "'", '"', "`", "${", "$(", "(")
_OPENERS = {"'": (), "$'": (), "`": (), '"': ("`", "${", "$(")}
_CLOSERS = {"'": "'", "$'": "'", '"': '"', "`": "`", "${": "}", "$(": ")", "(": ")"}


@dataclass(frozen=True)
class ShellToken:
    """Holds a word or an operator as it is written, and where it begins in its command."""

    text: str
    start: int
    is_operator: bool
    nested: bool  # whether it is inside a compound command, such as `if` or `{ }`

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_assignment(self) -> bool:
        return bool(re.match(r"\w+=", self.text))

    @property
    def value(self) -> str:
        """The word without its quotes."""
        try:
            (value,) = shlex.split(self.text)
        except ValueError:
            return self.text
        return value


def tokens(text: str) -> list[ShellToken]:
    """Return a command's words and operators, without comments. Quotes and brackets are part of a word."""
    found: list[ShellToken] = []
    closers: list[str] = []
    start = 0
    while start < len(text):
        if skipped := _SKIPPED.match(text, start):
            start = skipped.end()
            continue
        operator = _OPERATOR.match(text, start)
        word = operator[0] if operator else text[start : _word_end(text, start)]
        previous = found[-1].text if found else ";"
        # A word such as `if` or `done` is a keyword only where a command may begin.
        if previous in _BEFORE_COMMAND or previous.endswith(")"):
            if word in COMPOUNDS:
                closers.append(COMPOUNDS[word])
            elif closers and word == closers[-1]:
                closers.pop()
        elif word == "]]" and closers[-1:] == [word]:  # It follows an argument, unlike the other closers.
            closers.pop()
        found.append(ShellToken(word, start, is_operator=bool(operator), nested=bool(closers)))
        start += len(word)
    return found


def split_at(words: Sequence[ShellToken], operators: Collection[str]) -> list[list[ShellToken]]:
    """Split the tokens at these operators, and drop empty pieces. A compound command stays whole."""
    stretches: list[list[ShellToken]] = [[]]
    for token in words:
        if token.is_operator and not token.nested and token.text in operators:
            stretches.append([])
        else:
            stretches[-1].append(token)
    return [stretch for stretch in stretches if stretch]


def quoting(text: str, start: int) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yield each position from `start` on that is not escaped, with the quotes and brackets open there."""
    stack: list[str] = []
    position = start
    while position < len(text):
        yield position, tuple(stack)
        inside = stack[-1] if stack else ""
        step = 1
        if text[position] == "\\" and inside != "'":
            step = 2
        elif inside and text[position] == _CLOSERS[inside]:
            stack.pop()
        elif opener := _opener_at(text, position, inside):
            stack.append(opener)
            step = len(opener)
        position += step
    if stack:
        raise JobFailed(f"Cannot run `{text}`: a {stack[-1]} is never closed.")


def _opener_at(text: str, position: int, inside: str) -> str:
    """Return the quote or bracket that opens here, if any. `inside` is the innermost that is open."""
    for opener in _OPENERS.get(inside, _ANYWHERE):
        if text.startswith(opener, position):
            return opener
    return ""


def _word_end(text: str, start: int) -> int:
    """Return the position of the first blank or operator after `start` that is outside all quotes."""
    for position, inside in quoting(text, start):
        if position > start and not inside and (text[position] in " \t\r" or _OPERATOR.match(text, position)):
            return position
    return len(text)
