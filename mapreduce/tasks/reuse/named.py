"""The files that a job's strings name. Compiled code opens files unseen, so these count as read."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator

from mapreduce.tasks.reuse.stamps import Sight

LONGEST_PATH = 1024
_QUOTED = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|\bfile:(?://)?([^?\s]+)|^\w+:///([^?\s]+)""")
_SERVICE = re.compile(r"\b(?!file|sqlite|duckdb)[a-z][\w+]*://\w|\b(host|dbname|DSN)=\w")


def named_by(strings: Iterable[str], folders: Collection[str]) -> Iterator[tuple[str, Sight]]:
    """Yield what exists of the paths in these strings, each after its string.

    A path may be a whole string, be quoted in one as in SQL, or be in a URL as a database's is. A relative
    one is looked for in each of the folders. The address of a service counts as a connection to it.
    """
    entries = {folder: _names_in(folder) for folder in folders}
    for text in strings:
        if _SERVICE.search(text):
            yield text, Sight("connection", b"")
        inside = (each for match in _QUOTED.findall(text) for each in match if each)
        for path in filter(_may_be_a_path, (text, *inside)):
            yield from ((text, sight) for place in _places(path, entries) for sight in _sights(place))


def _may_be_a_path(text: str) -> bool:
    # Separators such as "/" and "." are folders too, but no one means those.
    return len(text) <= LONGEST_PATH and "\0" not in text and "\n" not in text and any(map(str.isalnum, text))


def _places(path: str, entries: dict[str, set[str]]) -> list[str]:
    first = path.partition("/")[0]
    if first in ("", "~"):
        return [os.path.expanduser(path)]
    # With no extension, a wildcard is more likely part of a regular expression.
    is_anywhere = first in (".", "..") or (glob.has_magic(first) and "." in path)
    return [os.path.join(folder, path) for folder, names in entries.items() if is_anywhere or first in names]


def _sights(path: str) -> Iterator[Sight]:
    try:
        name = os.fsencode(os.path.normpath(path))
    except UnicodeError:
        return
    if os.path.isdir(name):
        yield Sight("tree", name)
    elif os.path.isfile(name):
        yield Sight("file", name)
        if os.path.exists(name + b"-wal") or name.endswith((b".db", b".sqlite", b".sqlite3")):
            yield Sight("file", name + b"-wal")  # where SQLite has the latest changes
    elif (
        glob.has_magic(name)
        and b"**" not in name.lstrip(b"/")[:2]
        and next(glob.iglob(name, recursive=True), None)
    ):
        yield Sight("pattern", name)


def _names_in(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()
