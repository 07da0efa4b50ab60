"""Hadoop's job properties: their old and new names, their types, and those that cannot be honoured."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NoReturn

from mapreduce.errors import JobFailed

_OLD_NAMES = {
    "mapreduce.input.fileinputformat.inputdir": "mapred.input.dir",
    "mapreduce.input.fileinputformat.split.maxsize": "mapred.max.split.size",
    "mapreduce.input.fileinputformat.split.minsize": "mapred.min.split.size",
    "mapreduce.input.keyvaluelinerecordreader.key.value.separator": "key.value.separator.in.input.line",
    "mapreduce.job.cache.archives": "mapred.cache.archives",
    "mapreduce.job.cache.files": "mapred.cache.files",
    "mapreduce.job.id": "mapred.job.id",
    "mapreduce.job.maps": "mapred.map.tasks",
    "mapreduce.job.name": "mapred.job.name",
    "mapreduce.job.output.key.comparator.class": "mapred.output.key.comparator.class",
    "mapreduce.job.partitioner.class": "mapred.partitioner.class",
    "mapreduce.job.reduces": "mapred.reduce.tasks",
    "mapreduce.map.env": "mapred.map.child.env",
    "mapreduce.map.input.file": "map.input.file",
    "mapreduce.map.input.length": "map.input.length",
    "mapreduce.map.input.start": "map.input.start",
    "mapreduce.map.output.key.field.separator": "map.output.key.field.separator",
    "mapreduce.map.speculative": "mapred.map.tasks.speculative.execution",
    "mapreduce.output.fileoutputformat.compress": "mapred.output.compress",
    "mapreduce.output.fileoutputformat.compress.codec": "mapred.output.compression.codec",
    "mapreduce.output.fileoutputformat.outputdir": "mapred.output.dir",
    "mapreduce.output.textoutputformat.separator": "mapred.textoutputformat.separator",
    "mapreduce.partition.keycomparator.options": "mapred.text.key.comparator.options",
    "mapreduce.partition.keypartitioner.options": "mapred.text.key.partitioner.options",
    "mapreduce.reduce.env": "mapred.reduce.child.env",
    "mapreduce.reduce.speculative": "mapred.reduce.tasks.speculative.execution",
    "mapreduce.task.attempt.id": "mapred.task.id",
    "mapreduce.task.id": "mapred.tip.id",
    "mapreduce.task.ismap": "mapred.task.is.map",
    "mapreduce.task.partition": "mapred.task.partition",
    "stream.num.reduce.output.key.fields": "stream.num.reduce.output.fields",
}
_NEW_NAMES = {old: new for new, old in _OLD_NAMES.items()}

# Any other property tunes Hadoop itself, or is the user's own.
_CHANGES_THE_RESULT = re.compile(
    r"stream\..*|(mapred|mapreduce)\..*(\.class|pathFilter)|textinputformat\.record\.delimiter"
    r"|mapreduce\.input\.linerecordreader\.line\.maxlength|mapred\.linerecordreader\.maxlength"
    r"|mapreduce\.output\.basename|fs\.default(FS|\.name)"
)
_HARMLESS = re.compile(
    r"stream\.(tmpdir|jobconf\.truncate\.limit|memory\.limit)=.*|stream\.map\.input\.ignoreKey=true"
    r"|stream\.(map|reduce)\.(in|out)put=text|.*\.class=org\.apache\.hadoop\.io\.Text"
    r"|fs\.default(FS|\.name)=(local|file:/+)"
)


def refuse(what: str, remedy: str = "") -> NoReturn:
    raise JobFailed(f"{what} is not supported, and the result would differ without it. {remedy}".rstrip())


def hadoop_class(name: str) -> str | None:
    """The last part of the name of one of Hadoop's own classes, which is the same in both of its APIs."""
    match = re.fullmatch(r"(?:org\.apache\.hadoop\.(?:\w+\.)*)?([A-Z]\w+)", name)
    return match[1] if match else None


def as_variables(properties: Mapping[str, object]) -> dict[str, str]:
    """As commands find them in their environment, under both names."""
    return {
        re.sub(r"[^A-Za-z0-9]", "_", name): str(value)
        for new, value in properties.items()
        for name in (new, _OLD_NAMES.get(new, new))
    }


class JobConf:
    """It notes which properties are asked for, so that none that matters is passed over in silence."""

    def __init__(self, given: Iterable[tuple[str, str]]) -> None:
        self.properties = {_NEW_NAMES.get(name, name): value for name, value in given}
        self._asked: set[str] = set()

    def text(self, name: str, default: str = "") -> str:
        self._asked.add(name)
        return self.properties.get(name, default)

    def separator(self, name: str, *, may_be_empty: bool = False) -> bytes:
        if "\n" in (text := self.text(name, "\t")) or not (text or may_be_empty):
            raise JobFailed(f"{name} must be some text within a line, not {text!r}.")
        return os.fsencode(text)

    def number(self, name: str, default: int, least: int = 0, most: int = (1 << 63) - 1) -> int:
        text = self.text(name, str(default)).strip()
        if not (re.fullmatch("[0-9]{1,19}", text) and least <= int(text) <= most):
            limit = f" to {most:,}" if most < 1 << 32 else ""
            raise JobFailed(f"{name} must be a whole number from {least}{limit}, not {text!r}.")
        return int(text)

    def flag(self, name: str, *, default: bool) -> bool:
        if (text := self.text(name, str(default)).strip().lower()) not in ("true", "false"):
            raise JobFailed(f"{name} must be true or false, not {text!r}.")
        return text == "true"

    def refuse_the_rest(self) -> None:
        for name, value in self.properties.items():
            matters = _CHANGES_THE_RESULT.fullmatch(name) and not _HARMLESS.fullmatch(f"{name}={value}")
            if matters and name not in self._asked:
                refuse(f"-D {name}={value}")
