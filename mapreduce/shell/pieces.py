"""The files that pass between the stages of a pipeline. In a block, each is a header and then its bytes.

Such a file is called a piece. A group is the pieces that were gathered under one name, for a command that
reduces them all in one run.
"""

import gzip
import io
import pickle
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from xxhash import xxh3_64_intdigest

from framework.executor.context import TaskContext
from framework.executor.spools import Spool
from mapreduce.formats.streams.chunked import Chunked
from mapreduce.shell.partition import GZIP_HEADER
from mapreduce.storage.inputs import InputFile

FRAME_BYTES = 1 << 20


@dataclass(frozen=True)
class DerivedFolder:
    """Says where in the store a run's outputs, stderr and status go: beside its input, or under /reduce."""

    beside: InputFile | None
    path: str

    def below(self, name: str) -> "DerivedFolder":
        """Return the folder of this name inside this one."""
        return DerivedFolder(self.beside, f"{self.path}/{name}")


@dataclass(frozen=True)
class Piece:
    """Describes one file that a command has made, or is to run on."""

    name: str
    place: str  # for errors
    rank: tuple[Any, ...]  # fixes the order of a group's files, and of the job's output
    folder: DerivedFolder | None  # where the files that are made from it go, if they go in the store
    group: str | None = None  # the name of its group, once the pipeline has grouped it, as `<` does
    packed: bool = False  # `fm partition` has gzipped it, and it is unpacked before a command sees it.


@dataclass(frozen=True)
class Route:
    """Chooses which task of the next stage gets a piece."""

    ways: int = 1  # how many tasks there are to choose from
    regroups: bool = False  # A piece joins the group of its own name.
    by_group: bool = False  # A group's pieces all go to one task. Otherwise pieces are dealt in turn.

    def send(self, piece: Piece, path: Path, task: TaskContext) -> None:
        """Append a piece, with the content of the file at `path`, to the chosen task's block."""
        if self.regroups or (self.by_group and piece.group is None):
            piece = replace(piece, group=piece.name, rank=(natural(piece.name), *piece.rank))
        turn = task.attempt.task + task.stats["outputs"]
        block = (_number(piece.group or "") if self.by_group else turn) % self.ways
        task.stats["outputs"] += 1
        task.blocks.append(block, pickle.dumps(piece))
        with path.open("rb") as file:
            while frame := file.read(FRAME_BYTES):
                task.blocks.append(block, frame)
        task.blocks.append(block, b"")


def receive(stage: str, block: int, task: TaskContext) -> list[tuple[Piece, Path]]:
    """Save each piece as a plain file, for a command to read. They are returned in order."""
    received: list[tuple[Piece, Path]] = []
    for piece, content in _pieces_in(stage, block, task):
        path = task.scratch / f"piece-{len(received)}"
        with path.open("wb") as file:
            file.writelines(content)
        received.append((piece, path))
    return sorted(received, key=lambda pair: pair[0].rank)


def contents_in_order(stage: str, block: int, task: TaskContext) -> Iterator[BinaryIO]:
    """Yield each piece's content as a stream, in order. No command reads them, so they wait in spools."""
    received: list[tuple[Piece, Spool]] = []
    for piece, content in _pieces_in(stage, block, task):
        spool = Spool(task.spills, "piece")
        spool.writelines(content)
        spool.finish()
        received.append((piece, spool))
    for _, spool in sorted(received, key=lambda pair: pair[0].rank):
        yield spool.reader()


def _pieces_in(stage: str, block: int, task: TaskContext) -> Iterator[tuple[Piece, Iterator[bytes]]]:
    """Yield each piece with its plain bytes, which must be read before the next piece is taken."""
    frames = task.frames(stage, block)
    for header in frames:
        piece = pickle.loads(header)
        stored = iter(frames.__next__, b"")  # An empty frame ends the piece.
        yield piece, _unpacked(stored) if piece.packed else stored


def _unpacked(frames: Iterator[bytes]) -> Iterator[bytes]:
    with gzip.open(io.BufferedReader(Chunked(lambda _: frames))) as plain:
        while chunk := plain.read(FRAME_BYTES):
            yield chunk


def is_packed(path: Path) -> bool:
    """Return whether `fm partition` has compressed this file."""
    with path.open("rb") as file:
        return path.suffix == ".gz" and file.read(len(GZIP_HEADER)) == GZIP_HEADER


def natural(name: str) -> tuple[Any, ...]:
    """Return a key that sorts the numbers in names by value, so that 2 comes before 10."""
    runs = re.split(r"([0-9]{1,100})", name)
    return tuple(int(run) if index % 2 else run for index, run in enumerate(runs)), name


def _number(group: str) -> int:
    """Return a number for a group: its name if that is one, since a hash of so few would be uneven."""
    if re.fullmatch(r"[0-9]{1,9}", group):
        return int(group)
    return xxh3_64_intdigest(group.encode(errors="surrogateescape"))
