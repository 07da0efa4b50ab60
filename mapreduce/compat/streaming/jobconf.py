"""Reads Hadoop's job properties as text, numbers or flags, and refuses those that cannot be honoured."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NoReturn

from mapreduce.compat.properties import NEW_NAMES, OLD_NAMES
from mapreduce.errors import JobFailed

# These properties can change a job's result. Any other tunes Hadoop itself, or is the user's own.
_CHANGES_THE_RESULT = re.compile(
    r"stream\..*|(mapred|mapreduce)\..*(\.class|pathFilter)|textinputformat\.record\.delimiter"
    r"|mapreduce\.input\.linerecordreader\.line\.maxlength|mapred\.linerecordreader\.maxlength"
    r"|aggregate\.max\.num\.unique\.values|.*\.nonrecursive\.ignore\.subdirs"
    r"|mapreduce\.output\.basename|fs\.default(FS|\.name)"
)
# These settings, written as NAME=VALUE, are exceptions: they change nothing here.
_HARMLESS = re.compile(
    r"stream\.(tmpdir|jobconf\.truncate\.limit|memory\.limit)=.*|stream\.map\.input\.ignoreKey=true"
    r"|stream\.(map|reduce)\.(in|out)put=text|.*\.class=org\.apache\.hadoop\.io\.Text"
    r"|fs\.default(FS|\.name)=(local|file:/+)|.*\.ignore\.subdirs=false"
)
_REFERENCE = re.compile(r"\$\{([^}$ ]+)\}")
MOST_EXPANSIONS = 20  # Hadoop has the same limit on references within references.


def refuse(what: str, remedy: str = "") -> NoReturn:
    """Fail the job because it asks for something that is not supported."""
    raise JobFailed(f"{what} is not supported, and the result would differ without it. {remedy}".rstrip())


def hadoop_class(name: str) -> str | None:
    """Return the last part of a class's name, which both of Hadoop's APIs share, if it is Hadoop's own."""
    match = re.fullmatch(r"(?:org\.apache\.hadoop\.(?:\w+\.)*)?([A-Z]\w+)", name)
    return match[1] if match else None


def as_variables(properties: Mapping[str, object]) -> dict[str, str]:
    """Return properties as commands find them in their environment, under their new and old names."""
    return {
        re.sub(r"[^A-Za-z0-9]", "_", name): str(value)
        for new, value in properties.items()
        for name in (new, OLD_NAMES.get(new, new))
    }


def _expanded(name: str, properties: Mapping[str, str]) -> str:
    """Return a property with each `${other}` and `${env.NAME}` replaced. An unknown one stays as it is."""

    def value_of(reference: re.Match[str]) -> str:
        other = reference[1]
        if other.startswith("env."):
            return os.environ.get(other.removeprefix("env."), reference[0])
        if other == name:
            return reference[0]
        return properties.get(NEW_NAMES.get(other, other), reference[0])

    value = properties[name]
    for _ in range(MOST_EXPANSIONS):
        value = _REFERENCE.sub(value_of, value)
    return value


class JobConf:
    """Holds a job's properties under their new names.

    It notes which are read, so that none that matters is passed over in silence.
    """

    def __init__(self, given: Iterable[tuple[str, str]]) -> None:
        written = {NEW_NAMES.get(name, name): value for name, value in given}
        self.properties = {name: _expanded(name, written) for name in written}
        self._read: set[str] = set()

    def text(self, name: str, default: str = "") -> str:
        """Return a property as it is written."""
        self._read.add(name)
        return self.properties.get(name, default)

    def separator(self, name: str, *, may_be_empty: bool = False) -> bytes:
        """Return a property that separates fields, which is a tab by default."""
        text = self.text(name, "\t")
        if "\n" in text or not (text or may_be_empty):
            raise JobFailed(f"{name} must be some text within a line, not {text!r}.")
        return os.fsencode(text)

    def number(self, name: str, default: int, least: int = 0, most: int = (1 << 63) - 1) -> int:
        """Return a property that must be a whole number within these limits."""
        text = self.text(name, str(default)).strip()
        if not (re.fullmatch("[0-9]{1,19}", text) and least <= int(text) <= most):
            limit = f" to {most:,}" if most < 1 << 32 else ""
            raise JobFailed(f"{name} must be a whole number from {least}{limit}, not {text!r}.")
        return int(text)

    def flag(self, name: str, *, default: bool) -> bool:
        """Return a property that must be true or false."""
        text = self.text(name, str(default)).strip().lower()
        if text not in ("true", "false"):
            raise JobFailed(f"{name} must be true or false, not {text!r}.")
        return text == "true"

    def refuse_the_rest(self) -> None:
        """Fail the job if it has a property that would change the result, and that nothing has read."""
        for name, value in self.properties.items():
            matters = _CHANGES_THE_RESULT.fullmatch(name) and not _HARMLESS.fullmatch(f"{name}={value}")
            if matters and name not in self._read:
                refuse(f"-D {name}={value}")
