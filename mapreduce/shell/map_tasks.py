"""The stages of `fm map`: a command for each file, a command for each group, and the final printout."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import quote

from xxhash import xxh3_64_hexdigest

from framework.executor.context import TaskContext
from mapreduce.commands.reach import check_first_record
from mapreduce.commands.script import Script
from mapreduce.commands.workplace import Workplace
from mapreduce.shell.partition import BEFORE_REDUCE
from mapreduce.shell.pieces import (
    FRAME_BYTES,
    Piece,
    Route,
    Spool,
    contents_in_order,
    is_packed,
    natural,
    receive,
)
from mapreduce.shell.printout import append
from mapreduce.shell.running import Exited, fit_one_command, run
from mapreduce.sizes import count_of
from mapreduce.storage import place_of
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.output import Output
from mapreduce.tasks.arguments import Splits
from mapreduce.tasks.output.parts import hand_in, write_staged

if TYPE_CHECKING:
    from mapreduce.storage.store.derived import Derived

STDOUT = "stdout"
INPUT = "../input/"
MAX_NAME_CHARS = 200
STATUS_FORMAT = 1
PIPE_BYTES = 1 << 16
_REMEDY = "Print the result or write it in the working folder, or give each run a file of its own."


@dataclass(frozen=True)
class Command:
    """Runs one stage's command on some files, and passes on what it makes."""

    script: Script
    takes_arguments: bool
    names_on_stdin: bool
    content_on_stdin: bool
    plain_names: bool  # for a command that would read a name as code
    is_before_reduce: bool
    route: Route
    derived: Derived
    why_not_cached: str

    def run(self, source: Piece, files: Sequence[tuple[str, Path]], task: TaskContext) -> None:
        """`files` are moved to these paths under `../input`. `source` stands for them all."""
        if self.why_not_cached:
            task.side_effect = self.why_not_cached
        if not task.side_effect:
            with files[0][1].open("rb") as first:
                check_first_record(first.readline(PIPE_BYTES), task)
        with Workplace(self.script, task) as workplace:
            arguments = self._place(files, workplace)
            names = (os.fsencode(argument) + b"\n" for argument in arguments if self.names_on_stdin)
            stdin = _content(workplace.folder, arguments) if self.content_on_stdin else names
            variables = {BEFORE_REDUCE: "1" if self.is_before_reduce else ""}
            ended = run(workplace, arguments if self.takes_arguments else (), stdin, variables)
            outputs = sorted(workplace.written(), key=lambda output: natural(output[0]))
            if source.spool:
                self._publish(source.spool, dict(outputs) | {STDOUT: ended.stdout}, ended, task)
            ended.check(source.place)
            workplace.check_writes(ended.watch, f"{task.attempt.stage}, at {source.place}", _REMEDY)
            # A command that only writes files must not also start a group of empty ones.
            if not outputs or ended.stdout.stat().st_size:
                outputs.insert(0, (STDOUT, ended.stdout))
            for number, (name, path) in enumerate(outputs):
                self.route.send(_made(source, number, name, is_packed(path)), path, task)

    def _place(self, files: Sequence[tuple[str, Path]], workplace: Workplace) -> list[str]:
        """The paths are relative, so that a command that prints them prints the same on every machine."""
        names = [self._below_input(name) for name, _ in files]
        if self.takes_arguments and not fit_one_command([INPUT + name for name in names]):
            names = [str(number) for number in range(1, len(names) + 1)]
        for name, (_, path) in zip(names, files, strict=True):
            target = os.path.normpath(f"{workplace.folder}/{INPUT}{name}")
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.rename(path, target)
        return [INPUT + name for name in names]

    def _below_input(self, name: str) -> str:
        parts = [part for part in name.split("/") if part not in ("", ".", "..")]
        return "/".join(map(encoded, parts) if self.plain_names else parts)

    def _publish(self, spool: Spool, outputs: dict[str, Path], ended: Exited, task: TaskContext) -> None:
        status = {
            "format": STATUS_FORMAT,
            "command": ended.command,
            "status": ended.status,
            "statuses": ended.statuses,
            "started_at": ended.started_at,
            "ended_at": ended.ended_at,
            "worker": task.site.worker,
        }
        files: dict[str, Path | bytes] = {**outputs, ".stderr": ended.stderr}
        files[".status"] = json.dumps(status).encode() + b"\n"
        if left_out := self.derived.publish(task, spool.beside, spool.folder, files):
            task.notes.append(f"Too large to keep in the store: {spool.folder}/{next(iter(left_out))}")


@dataclass(frozen=True)
class MapInputs:
    """The task's arguments are whole files. Commands get copies, so they cannot harm the input."""

    command: Command

    def __call__(self, task: TaskContext) -> None:
        for split in Splits.of(task).splits:
            file: InputFile = split.file
            copy = task.scratch / "copy"
            with place_of(file.location).open_file(file, task) as stored, copy.open("wb") as copied:
                copied.writelines(_as_listed(stored, file.size_bytes))
            stored_here = file.location.startswith("store://")
            spool = Spool(file, encoded(self.command.script.command)) if stored_here else None
            source = Piece(file.name, file.name, (file.name,), spool)
            self.command.run(source, [(file.name.rpartition("://")[2], copy)], task)
            task.stats["input_bytes"] += file.size_bytes
            task.advance(file.size_bytes)


@dataclass(frozen=True)
class MapOutputs:
    command: Command
    stage: str
    aligned: bool  # Each task reads the outputs of one earlier task.

    def __call__(self, task: TaskContext) -> None:
        for piece, path in receive(self.stage, 0 if self.aligned else task.attempt.task, task):
            size_bytes, spool = path.stat().st_size, piece.spool
            spool = spool and Spool(spool.beside, f"{spool.folder}/{encoded(self.command.script.command)}")
            source = Piece(piece.name, piece.place, piece.rank, spool, piece.group)
            self.command.run(source, [(piece.name, path)], task)
            task.advance(size_bytes)


@dataclass(frozen=True)
class ReduceGroups:
    command: Command
    stage: str
    folder: str  # under /reduce

    def __call__(self, task: TaskContext) -> None:
        received = receive(self.stage, task.attempt.task, task)
        for group, members in groupby(received, lambda pair: pair[0].group or ""):
            files = [(f"{number}/{piece.name}", path) for number, (piece, path) in enumerate(members, 1)]
            size_bytes = sum(path.stat().st_size for _, path in files)
            place = f"group {group} ({count_of(len(files), 'file')})"
            spool = Spool(None, f"{self.folder}/{encoded(group)}")
            self.command.run(Piece(group, place, (natural(group),), spool), files, task)
            task.advance(size_bytes)


@dataclass(frozen=True)
class Collect:
    """Writes the last stage's outputs as one part."""

    stage: str
    output: Output

    def __call__(self, task: TaskContext) -> None:
        def fill(part: BinaryIO) -> int:
            task.stats["records_written"] = append(contents_in_order(self.stage, 0, task), part)
            return task.stats["records_written"]

        hand_in(write_staged(self.output, 0, fill, task), task)


def encoded(text: str) -> str:
    """As one file name that means nothing to a shell."""
    name = quote(os.fsencode(text), safe="")
    name = name if name.strip(".") else name.replace(".", "%2E")
    if len(name) > MAX_NAME_CHARS:
        name = f"{name[: MAX_NAME_CHARS - 17]}~{xxh3_64_hexdigest(name.encode())}"
    return name


def _made(source: Piece, number: int, name: str, packed: bool) -> Piece:
    spool = source.spool and Spool(source.spool.beside, f"{source.spool.folder}/{encoded(name)}.d")
    name = name.removesuffix(".gz") if packed else name
    return Piece(name, f"{name} from {source.place}", (*source.rank, number), spool, source.group, packed)


def _content(folder: Path, names: Sequence[str]) -> Iterator[bytes]:
    for name in names:
        # A command that takes its arguments may already have moved the file, as gzip does.
        with suppress(FileNotFoundError), (folder / name).open("rb") as file:
            yield from iter(partial(file.read, PIPE_BYTES), b"")


def _as_listed(stored: BinaryIO, size_bytes: int) -> Iterator[bytes]:
    """A file that has grown is read to the end of the line that held its last byte."""
    chunk = b"\n"
    while size_bytes and (chunk := stored.read(min(size_bytes, FRAME_BYTES))):
        size_bytes -= len(chunk)
        yield chunk
    while not chunk.endswith(b"\n") and (chunk := stored.readline(FRAME_BYTES)):
        yield chunk
