"""The stages of `fm map`: a command for each file, a command for each group, and the final printout.

Each file that passes between stages is described by a `Piece`, whose rank fixes its order. A group is the
files that were gathered under one name. A run is one call of a command, in a temporary folder of its own, the
workplace. Its "derived" files are its outputs, stderr and status, which are kept in the store for the user to
browse.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import quote

from xxhash import xxh3_64_hexdigest

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.commands.line_tasks import PartWriter
from mapreduce.commands.reach import check_first_record
from mapreduce.commands.running import Run, TooManyArguments
from mapreduce.commands.script import Script
from mapreduce.commands.statuses import Ending
from mapreduce.commands.workplace import Workplace
from mapreduce.shell.concatenation import joined
from mapreduce.shell.launching import fit_one_command, launch
from mapreduce.shell.partition import BEFORE_REDUCE
from mapreduce.shell.pieces import (
    FRAME_BYTES,
    DerivedFolder,
    Piece,
    Route,
    contents_in_order,
    is_packed,
    natural,
    receive,
)
from mapreduce.sizes import count_of
from mapreduce.storage import place_of
from mapreduce.storage.output import Output
from mapreduce.tasks.arguments import Splits

if TYPE_CHECKING:
    from mapreduce.storage.store.derived import Derived

STDOUT = "stdout"
INPUT = "../input/"
MAX_NAME_CHARS = 200
STATUS_FORMAT = 1
PIPE_BYTES = 1 << 16
_REMEDY = "Print the result or write it in the working folder, or give each run a file of its own."


@dataclass(frozen=True, kw_only=True)
class StageCommand:
    """Runs one stage's command on some files, and passes on what it makes."""

    script: Script
    takes_arguments: bool
    names_on_stdin: bool
    content_on_stdin: bool
    plain_names: bool  # Names are percent-encoded, since the command might read one as code.
    is_before_reduce: bool
    route: Route
    derived: Derived
    why_not_cached: str  # why the command's results must not be reused, or ""

    def run(self, source: Piece, files: Sequence[tuple[str, Path]], task: TaskContext) -> None:
        """Run the command once, with each file moved to its name under `../input`.

        `source` describes all the files as one piece, from which the outputs get their order and folder.
        """
        # A task with a side effect is not reused. Nor is one whose input names files, which may change.
        if self.why_not_cached:
            task.side_effect = self.why_not_cached
        if not task.side_effect:
            _, first_path = files[0]
            with first_path.open("rb") as first:
                check_first_record(first.readline(PIPE_BYTES), task)
        with Workplace(self.script, task) as workplace:
            paths = self._move_in(files, workplace)
            started_at = time.time()
            run = self._launch(source, paths, workplace)
            ending = run.feed(self._stdin(paths, workplace))
            status = self._status(ending, started_at, task)
            written = sorted(workplace.take_written().items(), key=lambda output: natural(output[0]))
            if source.folder:  # This comes before the checks, since a failed run's files are of use too.
                own = {STDOUT: workplace.stdout, ".stderr": run.stderr}
                self._publish(source.folder, {**dict(written), **own, ".status": status}, task)
            run.check(ending)
            workplace.check_files(run, _REMEDY)
            # A command that only writes files must not also start a group of empty ones.
            if not written or workplace.stdout.stat().st_size:
                written.insert(0, (STDOUT, workplace.stdout))
            for number, (name, path) in enumerate(written):
                self.route.send(_piece_made_from(source, number, name, path), path, task)

    def _move_in(self, files: Sequence[tuple[str, Path]], workplace: Workplace) -> list[str]:
        """Move the files next to the working folder, and return their paths.

        The paths are relative, so that a command that prints them prints the same on every machine.
        """
        names = [self._below_input(name) for name, _ in files]
        # If the names are too long for one command line, the files get numbers instead.
        if self.takes_arguments and not fit_one_command([INPUT + name for name in names]):
            names = [str(number) for number in range(1, len(names) + 1)]
        for name, (_, path) in zip(names, files, strict=True):
            target = os.path.normpath(f"{workplace.folder}/{INPUT}{name}")
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.rename(path, target)
        return [INPUT + name for name in names]

    def _below_input(self, name: str) -> str:
        """Return a file's name as a relative path that cannot lead out of its folder."""
        parts = [part for part in name.split("/") if part not in ("", ".", "..")]
        return "/".join(map(encoded, parts) if self.plain_names else parts)

    def _launch(self, source: Piece, paths: Sequence[str], workplace: Workplace) -> Run:
        """Start the command, and fail the job if it has more file names than the system allows."""
        variables = {BEFORE_REDUCE: "1" if self.is_before_reduce else ""}
        try:
            return launch(workplace, source.place, variables, paths if self.takes_arguments else ())
        except TooManyArguments:
            raise TaskError(
                f"Job failed at `{self.script.command}`: {len(paths):,} file names are too many for one "
                "command. Use `>-` for `>`."
            ) from None

    def _stdin(self, paths: Sequence[str], workplace: Workplace) -> Iterator[bytes]:
        """Yield the command's input, which is the files' names, their content or nothing."""
        if self.names_on_stdin:
            yield b"".join(os.fsencode(path) + b"\n" for path in paths)
        elif self.content_on_stdin:
            for path in paths:
                # A command that takes its arguments may already have moved the file, as gzip does.
                with suppress(FileNotFoundError), (workplace.folder / path).open("rb") as file:
                    yield from iter(partial(file.read, PIPE_BYTES), b"")

    def _status(self, ending: Ending, started_at: float, task: TaskContext) -> bytes:
        """Return the content of the derived file `.status`, for a run that has just ended."""
        status = {
            "format": STATUS_FORMAT,
            "command": self.script.command,
            "status": ending.failure,
            "statuses": ending.statuses,
            "started_at": started_at,
            "ended_at": time.time(),
            "worker": task.site.worker,
        }
        return json.dumps(status).encode() + b"\n"

    def _publish(self, folder: DerivedFolder, files: dict[str, Path | bytes], task: TaskContext) -> None:
        """Put a run's files in the store, where the user can browse them."""
        if left_out := self.derived.publish(task, folder.beside, folder.path, files):
            task.notes.append(f"Too large to keep in the store: {folder.path}/{next(iter(left_out))}")


@dataclass(frozen=True)
class MapInputs:
    """The body of the first stage. Its command runs on a copy of each file, so it cannot harm the input."""

    command: StageCommand

    def __call__(self, task: TaskContext) -> None:
        for split in Splits.of(task).splits:
            file = split.file
            copy = task.scratch / "copy"
            with place_of(file.location).open_file(file, task) as stored, copy.open("wb") as copied:
                copied.writelines(_as_listed(stored, file.size_bytes))
            is_in_store = file.location.startswith("store://")
            folder = DerivedFolder(file, encoded(self.command.script.command)) if is_in_store else None
            source = Piece(name=file.name, place=file.name, rank=(file.name,), folder=folder)
            _, _, path = file.name.rpartition("://")
            self.command.run(source, [(path, copy)], task)
            task.stats["input_bytes"] += file.size_bytes
            task.advance(file.size_bytes)


@dataclass(frozen=True)
class MapOutputs:
    """The body of a stage that runs its command on each output of the stage before."""

    command: StageCommand
    stage: str
    aligned: bool  # Each task reads the outputs of one earlier task.

    def __call__(self, task: TaskContext) -> None:
        for piece, path in receive(self.stage, 0 if self.aligned else task.attempt.task, task):
            size_bytes = path.stat().st_size
            folder = piece.folder.below(encoded(self.command.script.command)) if piece.folder else None
            self.command.run(replace(piece, folder=folder), [(piece.name, path)], task)
            task.advance(size_bytes)


@dataclass(frozen=True)
class ReduceGroups:
    """The body of a stage that runs its command once on each group of the outputs of the stage before."""

    command: StageCommand
    stage: str
    folder: DerivedFolder  # It has a folder for each group.

    def __call__(self, task: TaskContext) -> None:
        received = receive(self.stage, task.attempt.task, task)
        for group, members in groupby(received, lambda pair: pair[0].group or ""):
            files = [(f"{number}/{piece.name}", path) for number, (piece, path) in enumerate(members, 1)]
            size_bytes = sum(path.stat().st_size for _, path in files)
            source = Piece(
                name=group,
                place=f"group {group} ({count_of(len(files), 'file')})",
                rank=(natural(group),),
                folder=self.folder.below(encoded(group)),
            )
            self.command.run(source, files, task)
            task.advance(size_bytes)


@dataclass(frozen=True)
class Collect:
    """The body of a stage that writes the last command's outputs as one part."""

    stage: str
    output: Output

    def __call__(self, task: TaskContext) -> None:
        PartWriter(self.output).write(0, joined(contents_in_order(self.stage, 0, task)), task)


def encoded(text: str) -> str:
    """Return a text as one file name that means nothing to a shell."""
    name = quote(os.fsencode(text), safe="")
    if not name.strip("."):  # `.` and `..` would name folders.
        name = name.replace(".", "%2E")
    if len(name) > MAX_NAME_CHARS:
        ending = f"~{xxh3_64_hexdigest(name.encode())}"
        name = name[: MAX_NAME_CHARS - len(ending)] + ending
    return name


def _piece_made_from(source: Piece, number: int, name: str, path: Path) -> Piece:
    """Describe the output with this number and name of the run on `source`."""
    packed = is_packed(path)
    plain_name = name.removesuffix(".gz") if packed else name
    return Piece(
        name=plain_name,
        place=f"{plain_name} from {source.place}",
        rank=(*source.rank, number),
        folder=source.folder.below(f"{encoded(name)}.d") if source.folder else None,
        group=source.group,
        packed=packed,
    )


def _as_listed(stored: BinaryIO, size_bytes: int) -> Iterator[bytes]:
    """Yield a file's first so many bytes. If it has grown, go on to the end of the line that they end in."""
    chunk = b"\n"  # An empty file counts as ending a line.
    while size_bytes and (chunk := stored.read(min(size_bytes, FRAME_BYTES))):
        size_bytes -= len(chunk)
        yield chunk
    while not chunk.endswith(b"\n") and (chunk := stored.readline(FRAME_BYTES)):
        yield chunk
