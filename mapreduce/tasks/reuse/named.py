"""The files that a job's strings name. Compiled code opens files unseen, so these count as read.

Each is given as a `Sight` (`stamps.py`): one thing on the machine that a task's result may depend on.
"""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from mapreduce.analysis.words import words_in
from mapreduce.tasks.reuse.stamps import Sight

LONGEST_PATH = 1024
CONFIGURATION_BYTES = 1 << 16
_CONFIGURATION = (".cfg", ".conf", ".env", ".ini", ".json", ".sh", ".sql", ".toml", ".txt", ".yaml", ".yml")
_NO_DATA = (".ipynb", ".log", ".out", ".py")  # They change between any two runs.
# Text in quotes, or the path in a URL such as file:data.db or sqlite:///data.db.
_QUOTED = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|\bfile:(?://)?([^?\s]+)|^\w+:///([^?\s]+)""")
_JOINTS = "=,"  # These separate words too, as in `--file=a,b`.
_EXTENSION = re.compile(r"\.[A-Za-z]\w*$")
# A gap that `format` or `%` fills.
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%(\(\w+\))?\d*[sd]")
# A URL that is no local file's, or a database's connection string.
_SERVICE = re.compile(r"\b(?!file|sqlite|duckdb)[a-z][\w+]*://\w|\b(host|dbname|DSN)=\w")


def named_by(strings: Iterable[str], folders: Collection[str]) -> Iterator[tuple[str, Sight]]:
    """Yield a string and a sight for each path in these strings that exists.

    A path may be a whole string, be quoted in one as in SQL, or be in a URL as a database's is. A relative
    one is looked for in each of the folders. The address of a service counts as a connection to it.
    """
    entries = {folder: entries_of(folder) for folder in folders}
    for text in strings:
        if _SERVICE.search(text):
            yield text, Sight("connection", b"")
        inside = [each for match in _QUOTED.findall(text) for each in match if each]
        words = words_of(text[-LONGEST_PATH:]) if "/" in text else []
        if words and words[-1] != text:
            # The code may add a file's name to the end, as in "select * from 'prices/" + name.
            inside.append(os.path.dirname(words[-1]))
        for path in filter(_may_be_a_path, (text, *inside)):
            for place in _places(path, entries):
                for sight in _sights(place):
                    yield text, sight


def partly_named_by(strings: Iterable[str], folders: Collection[str]) -> Iterator[tuple[str, Sight]]:
    """Yield a string and a sight for each file in these folders whose name the code may compute from it.

    The string is the name's end, as `.onnx` is of f"model-{version}.onnx", or a template such as
    "prices-{}.csv".
    """
    for text in strings:
        for pattern in _endings(text):
            for folder in folders:
                with suppress(ValueError):
                    for path in glob.glob(pattern, root_dir=folder):
                        for sight in _sights(os.path.join(folder, path)):
                            yield text, sight


def words_of(command: str) -> list[str]:
    """Return the pieces of a shell command or a query."""
    return [match["word"] for match in words_in(command, _JOINTS)]


def is_configuration(path: str) -> bool:
    """Return whether it is a small file of a kind that may name others."""
    with suppress(OSError):
        return path.endswith(_CONFIGURATION) and os.path.getsize(path) <= CONFIGURATION_BYTES
    return False


def paths_in(configuration: str) -> list[str]:
    """Return the words of a file that look like paths, or like addresses that Python would not open."""
    with suppress(OSError), open(configuration, errors="replace") as file:
        words = (word for word in words_of(file.read()) if not word.startswith(("http://", "https://")))
        return [word for word in words if "/" in word or _EXTENSION.search(word)]
    return []


def _endings(text: str) -> Iterator[str]:
    """Yield a glob pattern for each word in the text that may be the end of a file's name.

    That is a word with an extension, which either begins the text or has a placeholder. A NUL marks each
    placeholder, since no path can hold one.
    """
    if "." not in text or not _may_be_a_path(text[:LONGEST_PATH].replace("\n", " ")):
        return
    for match in words_in(_PLACEHOLDER.sub("\0", text), _JOINTS):
        word, is_first = match["word"], match.start("word") == 0
        if _EXTENSION.search(word) and not word.endswith(_NO_DATA) and (is_first or "\0" in word):
            ending = glob.escape(word).rpartition("\0")[2]
            yield ending.lstrip("/") if ending.startswith("/") else f"*{ending}"


def _may_be_a_path(text: str) -> bool:
    # Separators such as "/" and "." are folders too, but no one means those.
    return len(text) <= LONGEST_PATH and "\0" not in text and "\n" not in text and any(map(str.isalnum, text))


def _places(path: str, entries: dict[str, set[str]]) -> list[str]:
    """Return where a path may be meant to lead. `entries` has the names in each folder to start from."""
    first = path.partition("/")[0]
    if first in ("", "~"):
        return [os.path.expanduser(path)]
    # With no extension, a wildcard is more likely part of a regular expression.
    is_anywhere = first in (".", "..") or (glob.has_magic(first) and _EXTENSION.search(path))
    return [os.path.join(folder, path) for folder, names in entries.items() if is_anywhere or first in names]


def _sights(path: str) -> Iterator[Sight]:
    """Yield what an absolute path stands for: a folder's tree, a file, or the matches of a pattern."""
    try:
        name = os.fsencode(os.path.normpath(path))
    except UnicodeError:
        return
    if os.path.isdir(name):
        yield Sight("tree", name)
    elif os.path.isfile(name):
        yield Sight("file", name)
        if os.path.exists(name + b"-wal") or name.endswith((b".db", b".sqlite", b".sqlite3")):
            yield Sight("file", name + b"-wal")  # SQLite has its latest changes there.
    # A wildcard right below the root would have the whole machine searched.
    elif glob.has_magic(name) and not glob.has_magic(name.split(b"/")[1]):
        yield Sight("pattern", name)


def entries_of(folder: str) -> set[str]:
    """Return the names in a folder, or none if it cannot be listed."""
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()
