"""`like_input=True`: writes one output file for each input file.

The pieces of a divided file wait in blocks for a task that joins them.
"""

import os
import posixpath
import re
from collections.abc import Mapping

from framework.executor.context import TaskContext
from mapreduce.formats.columns.hive import percent_encoded
from mapreduce.formats.streams.compression import EXTENSIONS, compression_of
from mapreduce.frozen import frozen
from mapreduce.storage.inputs import is_skipped
from mapreduce.tasks.arguments import Arguments
from mapreduce.tasks.output.parts import Parts
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.stored import Replayed, store_in_order

_PACKING = re.compile(r"(?<=.)(?:\.tar)?\.(?:tar|zip|[bt]?gz|t?bz2|t?xz|t?zst)\Z", re.IGNORECASE)
_FORMAT = re.compile(r"(?<=.)\.(?:txt|log|[ct]sv|(?:nd)?json|jsonl|parquet|pq|xml|html?|pickle|pkl)\Z", re.I)
_SYNONYMS = {".json": ".jsonl", ".ndjson": ".jsonl", ".pq": ".parquet", ".pkl": ".pickle"}


def segments(path: str) -> list[str]:
    """Return the names along a path or URL, however it is spelled."""
    scheme, found, rest = path.removeprefix("file://").partition("://")
    if not found:
        rest = os.path.abspath(os.path.expanduser(scheme))
    rest = re.split("[?#]", rest)[0] if scheme in ("http", "https") else rest
    rest = rest.partition("::")[0] if scheme in ("zip", "tar", "libarchive") else rest
    return [name for name in rest.split("/") if name not in ("", ".")]


@frozen
class Mirror:
    """Turns the name of an input file into the path of its output. It holds no list of the files."""

    base: tuple[str, ...]  # the segments that all inputs begin with
    start: str  # the submitter's working folder
    extension: str  # the output's extension, or "" to keep the input's
    compression: str | None
    keeps_compression: bool  # Each output is compressed as its input is, whatever `compression` says.
    unabridged: frozenset[str] = frozenset()  # inputs that keep their extensions, or two would have one path

    def compression_for(self, name: str) -> str | None:
        return compression_of(name) if self.keeps_compression else self.compression

    def path_for(self, name: str) -> str:
        """Return the path, within the output, of an input file's part."""
        whole = name if "://" in name else os.path.join(self.start, name)
        *folders, file = map(_visible, segments(whole)[len(self.base) :])
        if name in self.unabridged:
            file += self.extension
        elif self.extension:
            # The output's extension replaces those of packing and format, unless the file's own means the
            # same.
            own = match[0].lower() if (match := _FORMAT.search(file := _PACKING.sub("", file))) else ""
            if _SYNONYMS.get(own, own) != self.extension:
                file = _FORMAT.sub("", file) + self.extension
        else:
            file = _PACKING.sub("", file)
        return posixpath.join(*folders, file + EXTENSIONS.get(self.compression_for(name) or "", ""))


def _visible(name: str) -> str:
    """Escape a name, so that no reader passes over it and a manifest can hold it."""
    name = re.sub("[\0\udc80-\udcff]", lambda match: percent_encoded(match[0], "surrogateescape"), name)
    return percent_encoded(name[0]) + name[1:].replace("$", "%24") if is_skipped(name) else name


@frozen
class LikeInput:
    """A sink for the pairs of each split, whose producer has the name of its file."""

    parts: Parts
    mirror: Mirror
    blocks: Mapping[str, int]  # the block number for each divided file, by name. Block 0 is for the commit.

    def consume(self, producer: Producer, task: TaskContext) -> None:
        name = str(producer.name)
        if name in self.blocks:
            store_in_order(producer, self.blocks[name], task)
        else:
            self.write_whole(name, producer, task)

    def write_whole(self, name: str, producer: Producer, task: TaskContext) -> None:
        """Write all the pairs of one input file as its output."""
        self.parts.write_as(self.mirror.path_for(name), self.mirror.compression_for(name), producer, task)


@frozen
class DividedFile(Arguments):
    """The input file whose pieces a task is to join."""

    name: str


@frozen
class JoinPieces:
    """Writes the output of one divided file, from the pieces that its map tasks have left."""

    stage: str
    sink: LikeInput
    budget_bytes: int

    def __call__(self, task: TaskContext) -> None:
        name = DividedFile.of(task).name
        frames = task.frames(self.stage, self.sink.blocks[name])
        self.sink.write_whole(name, Replayed(frames, self.budget_bytes, task), task)
