"""Parses Hadoop Streaming's command line. Generic options, such as -D, may stand anywhere in it."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from mapreduce.commands.statuses import GREP
from mapreduce.errors import JobFailed

_FLAGS = {"lazyOutput", "verbose"}
_SINGLE = {"output", "mapper", "combiner", "reducer", "numReduceTasks", "partitioner", "inputformat"}
_SINGLE |= {"outputformat", "inputreader", "io", "fs", "dfs", "jt", "mapdebug", "reducedebug"}
_REPEATED = {"input", "file", "files", "cacheFile", "archives", "cacheArchive", "cmdenv", "D", "jobconf"}
_REPEATED |= {"conf", "libjars"}
# This is Hadoop's own rule for a command's words, which is not the shell's.
_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")
_QUOTED = re.compile(r"""(['"])(.*?)\1""", re.DOTALL)
_PROGRAM = re.compile(r"""[\w./~$('"].*|\{""", re.DOTALL)  # what may follow `|` in a pipeline
# These programs take any extra word for a file's name, so under Hadoop they would fail on a `|`.
_TAKE_FILES = {"awk", "cat", "cut", "head", "sed", "sort", "tail", "tr", "uniq", "wc"}


class CommandLine:
    """Holds the values of each option, by its name without the dash."""

    def __init__(self, words: Sequence[str]) -> None:
        self._values: dict[str, list[str]] = defaultdict(list)
        for name, value in _options(words):
            if name in _SINGLE and name in self._values:
                raise JobFailed(f"-{name} is given twice.")
            self._values["D" if name == "jobconf" else name].append(value)

    def all(self, *names: str) -> list[str]:
        """Return every value that was given for these options."""
        return [value for name in names for value in self._values.get(name, ())]

    def one(self, name: str, default: str = "") -> str:
        """Return the value of an option that does not repeat."""
        return next(iter(self.all(name)), default)

    def pairs(self, name: str) -> list[tuple[str, str]]:
        """Return the values of an option that takes NAME=VALUE, each as a pair."""
        return [assignment(text, f"-{name}") for text in self.all(name)]

    def properties(self) -> list[tuple[str, str]]:
        """Return the properties of -conf and then those of -D. Later ones prevail."""
        from_files = [pair for path in self.all("conf") for pair in _configuration(path)]
        return from_files + self.pairs("D")


def _options(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and value of each option, and refuse any that Hadoop does not have."""
    known = _FLAGS | _SINGLE | _REPEATED
    remaining = iter(words)
    name = ""
    for word in remaining:
        if not word.startswith("-"):
            if name not in _REPEATED:
                raise JobFailed(f"Unexpected argument {word!r}. Put a command that has arguments in quotes.")
            yield name, word  # as when the shell has expanded a pattern
            continue
        name, has_value, value = re.sub("^-D(?=.)", "-D=", word).lstrip("-").partition("=")
        if name not in known:
            from difflib import get_close_matches

            hints = "".join(f" Did you mean -{close}?" for close in get_close_matches(name, known, 1))
            raise JobFailed(f"There is no option -{name}.{hints}")
        if not has_value:
            value = "true" if name in _FLAGS else next(remaining, "")
            if not value:
                raise JobFailed(f"-{name} needs a value.")
        yield name, value


def assignment(text: str, option: str) -> tuple[str, str]:
    """Return the two sides of NAME=VALUE, which was given for `option`."""
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise JobFailed(f"{option} takes NAME=VALUE, not {text!r}.")
    return name, value


def _configuration(path: str) -> list[tuple[str, str]]:
    """Return the properties in one of Hadoop's XML files."""
    from xml.etree import ElementTree

    try:
        found = ElementTree.parse(path).iter("property")
    except (OSError, ElementTree.ParseError) as error:
        raise JobFailed(f"Cannot read -conf {path}: {error}.") from None
    return [(each.findtext("name", "").strip(), each.findtext("value", "")) for each in found]


def path_in(text: str) -> str:
    """Return a path as our listings take it. Hadoop may write a local one as `file:/x`."""
    return re.sub("^file:(?=/[^/])", "", text)


def for_bash(command: str) -> str:
    """Return a command as bash must be given it, or refuse one that has two meanings.

    Hadoop uses no shell: quotes hold a word together, and `$`, `*`, `;`, `\\` and `|` are plain text.
    A pipeline is left to bash only where Hadoop would fail on it.
    """
    words = _WORD.findall(command)
    joints = [(word, following) for word, following in pairwise(words) if word in ("|", "&&")]
    joint, following = joints[0] if joints else ("", "")
    if not _PROGRAM.fullmatch(following):
        return shlex.join(_QUOTED.sub(r"\2", word) for word in words)
    if not (words[0] in _TAKE_FILES or GREP.fullmatch(words[0])):
        raise JobFailed(
            f"Cannot run `{command}`: Hadoop has no shell, and would give `{joint}` to {words[0]} "
            "as an argument. For that, put it in quotes. For a shell, write: "
            f"bash -o pipefail -c {shlex.quote(command)}"
        )
    return command
