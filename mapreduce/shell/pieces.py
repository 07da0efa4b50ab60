"""The files that pass between the stages of a pipeline. In a block, each is a header and then its bytes."""

import gzip
import io
import pickle
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from xxhash import xxh3_64_intdigest

from framework.executor import spools
from framework.executor.context import TaskContext
from mapreduce.formats.streams.chunked import Chunked
from mapreduce.shell.partition import GZIP_HEADER
from mapreduce.storage.inputs import InputFile

FRAME_BYTES = 1 << 20


@dataclass(frozen=True)
class Spool:
    """Where in the store a command's derived files go: beside a stored file, or under /reduce."""

    beside: InputFile | None
    folder: str


@dataclass(frozen=True)
class Piece:
    name: str
    place: str  # for errors
    rank: tuple[Any, ...]  # fixes the order of a group's files, and of the job's output
    spool: Spool | None  # for what is made from it
    group: str | None = None  # once a `<` has given it one
    packed: bool = False  # by `fm partition`, whose gzip no command is to see


@dataclass(frozen=True)
class Route:
    """Which task of the next stage gets a piece."""

    ways: int = 1
    regroups: bool = False
    by_group: bool = False

    def send(self, piece: Piece, path: Path, task: TaskContext) -> None:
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
    """Open each piece in turn. No command reads them, so they wait on disk as frames."""
    received: list[tuple[Piece, spools.Spool]] = []
    for piece, content in _pieces_in(stage, block, task):
        spool = spools.Spool(task.spills, "piece")
        spool.writelines(content)
        spool.finish()
        received.append((piece, spool))
    for _, spool in sorted(received, key=lambda pair: pair[0].rank):
        yield spool.reader()


def _pieces_in(stage: str, block: int, task: TaskContext) -> Iterator[tuple[Piece, Iterator[bytes]]]:
    """Yield each piece with its plain bytes, which must be read before the next piece is taken."""
    frames = task.frames(stage, block)
    for header in frames:
        piece, stored = pickle.loads(header), iter(frames.__next__, b"")
        yield piece, _unpacked(stored) if piece.packed else stored


def _unpacked(frames: Iterator[bytes]) -> Iterator[bytes]:
    with gzip.open(io.BufferedReader(Chunked(lambda _: frames))) as plain:
        while chunk := plain.read(FRAME_BYTES):
            yield chunk


def is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".gz" and file.read(len(GZIP_HEADER)) == GZIP_HEADER


def natural(name: str) -> tuple[Any, ...]:
    """So that 2 comes before 10."""
    runs = re.split(r"([0-9]{1,100})", name)
    return tuple(int(run) if index % 2 else run for index, run in enumerate(runs)), name


def _number(group: str) -> int:
    """Numbered partitions are dealt evenly, as a hash of so few would not be."""
    if re.fullmatch(r"[0-9]{1,9}", group):
        return int(group)
    return xxh3_64_intdigest(group.encode(errors="surrogateescape"))
