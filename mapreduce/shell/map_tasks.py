"""The bodies of the stages of `fm map`, which runs a pipeline of shell commands on whole files.

Each command of the pipeline has a stage. `MapInputs` runs the first on each input file. A later one is run by
`MapOutputs` on each file that the command before has made, or by `ReduceGroups` on each **group**: the files
that were gathered under one name. `Collect` then writes the last command's files as the job's output.

A **run** is one call of a command, in a temporary folder of its own, its **workplace**. Its **outputs** are
its stdout and the files that it writes there. Each goes to the next stage with a `Piece`, which describes it.
If the input is in the store, the outputs, stderr and status are also put there, as derived files.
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
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.commands.line_tasks import PartWriter
from mapreduce.commands.reach import check_first_record
from mapreduce.commands.running import Run, TooManyArguments
from mapreduce.commands.script import Script
from mapreduce.commands.statuses import Ending
from mapreduce.commands.workplace import Workplace
from mapreduce.shell.concatenation import joined
from mapreduce.shell.file_names import as_file_name, as_relative_path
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

STDOUT = "stdout"  # the name of a run's stdout among its outputs
INPUT_FOLDER = "../input/"  # where a run's input files are, seen from its workplace
STATUS_FORMAT = 1
PIPE_BYTES = 1 << 16
_REMEDY = "Print the result or write it in the working folder, or give each run a file of its own."


class NamedFile(NamedTuple):
    """An input or output of a run."""

    name: str  # what the command calls it
    path: Path  # where it is on this machine


@dataclass(frozen=True, kw_only=True)
class StageCommand:
    """Runs one stage's command on some files, and sends its outputs to the next stage."""

    script: Script
    takes_arguments: bool  # whether it gets the files' names as its arguments
    names_on_stdin: bool
    content_on_stdin: bool
    plain_names: bool  # whether names are percent-encoded, because the command might read one as code
    is_before_reduce: bool  # whether a later command reduces groups, which `fm partition` needs to know
    route: Route  # chooses the task of the next stage that gets an output
    derived: Derived  # puts derived files in the store
    why_not_cached: str  # why the command's results must not be reused, or ""

    def run(self, source: Piece, inputs: Sequence[NamedFile], task: TaskContext) -> None:
        """Run the command once, on files that are its own to change.

        `source` describes the inputs as a whole. The outputs get their order and derived folder from it.
        """
        self._forbid_reuse_if_unsafe(inputs[0], task)
        with Workplace(self.script, task) as workplace:
            paths = self._move_in(inputs, workplace)
            started_at = time.time()
            run = self._launch(source, paths, workplace)
            ending = run.feed(self._stdin(paths, workplace))
            status = self._status(ending, started_at, task)
            written = _files_written_in(workplace)
            if source.folder:  # This comes before the checks, since a failed run's files are of use too.
                of_run: dict[str, Path | bytes] = {
                    STDOUT: workplace.stdout,
                    ".stderr": run.stderr,
                    ".status": status,
                }
                self._publish(source.folder, {**dict(written), **of_run}, task)
            run.check(ending)
            workplace.check_files(run, _REMEDY)
            for number, output in enumerate(_outputs(workplace.stdout, written)):
                self.route.send(_piece_for(output, number, source), output.path, task)

    def _forbid_reuse_if_unsafe(self, first_input: NamedFile, task: TaskContext) -> None:
        """Keep later jobs from reusing the task, if the same input might then give another result.

        That may be the command's doing. Or the input may be a list of files, whose content can change.
        """
        if self.why_not_cached:
            task.side_effect = self.why_not_cached
        if not task.side_effect:
            with first_input.path.open("rb") as file:
                check_first_record(file.readline(PIPE_BYTES), task)

    def _move_in(self, inputs: Sequence[NamedFile], workplace: Workplace) -> list[str]:
        """Move the inputs into INPUT_FOLDER, and return their paths as the command is to get them.

        The paths are relative, so that a command that prints them prints the same on every machine.
        """
        paths = [INPUT_FOLDER + as_relative_path(file.name, is_encoded=self.plain_names) for file in inputs]
        # If the names are too long for one command line, the files get numbers instead.
        if self.takes_arguments and not fit_one_command(paths):
            paths = [f"{INPUT_FOLDER}{number}" for number in range(1, len(inputs) + 1)]
        for file, path in zip(inputs, paths, strict=True):
            target = os.path.normpath(workplace.folder / path)
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.rename(file.path, target)
        return paths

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
        left_out = self.derived.publish(task, folder.beside, folder.path, files)
        if left_out:
            task.notes.append(f"Too large to keep in the store: {folder.path}/{left_out[0]}")

    @property
    def folder_name(self) -> str:
        """The name of the folder that has the derived files of its run on one file."""
        return as_file_name(self.script.command)


def _files_written_in(workplace: Workplace) -> list[NamedFile]:
    """Return the files that a run has written, in the order of their names, with 2 before 10."""
    written = workplace.take_written()
    return [NamedFile(name, written[name]) for name in sorted(written, key=natural)]


def _outputs(stdout: Path, written: list[NamedFile]) -> list[NamedFile]:
    """Return what a run passes on: its stdout, and then the files that it has written."""
    # The empty stdout of a command that only writes files would make a needless group.
    if written and not stdout.stat().st_size:
        return written
    return [NamedFile(STDOUT, stdout), *written]


def _piece_for(output: NamedFile, number: int, source: Piece) -> Piece:
    """Describe an output of the run on `source`. `number` is its position among that run's outputs."""
    packed = is_packed(output.path)
    plain_name = output.name.removesuffix(".gz") if packed else output.name
    return Piece(
        name=plain_name,
        place=f"{plain_name} from {source.place}",
        rank=(*source.rank, number),
        folder=source.folder.below(f"{as_file_name(output.name)}.d") if source.folder else None,
        group=source.group,
        packed=packed,
    )


@dataclass(frozen=True)
class MapInputs:
    """The body of the first stage. Its command runs on a copy of each file, so it cannot harm the input."""

    command: StageCommand

    def __call__(self, task: TaskContext) -> None:
        for split in Splits.of(task).splits:  # Each is a whole file.
            file = split.file
            copy = task.scratch / "copy"
            with place_of(file.location).open_file(file, task) as stored, copy.open("wb") as copied:
                copied.writelines(_content_as_listed(stored, file.size_bytes))
            is_in_store = file.location.startswith("store://")
            folder = DerivedFolder(beside=file, path=self.command.folder_name) if is_in_store else None
            source = Piece(name=file.name, place=file.name, rank=(file.name,), folder=folder)
            _, _, name_without_scheme = file.name.rpartition("://")
            self.command.run(source, [NamedFile(name_without_scheme, copy)], task)
            task.stats["input_bytes"] += file.size_bytes
            task.advance(file.size_bytes)


def _content_as_listed(stored: BinaryIO, size_bytes: int) -> Iterator[bytes]:
    """Yield as much of a file as it had when the job listed it, which was `size_bytes`.

    If the file has grown since, and those bytes end within a line, the rest of that line follows.
    """
    left_bytes, is_within_line = size_bytes, False
    while left_bytes and (chunk := stored.read(min(left_bytes, FRAME_BYTES))):
        left_bytes -= len(chunk)
        is_within_line = not chunk.endswith(b"\n")
        yield chunk
    while is_within_line and (chunk := stored.readline(FRAME_BYTES)):
        is_within_line = not chunk.endswith(b"\n")
        yield chunk


@dataclass(frozen=True)
class MapOutputs:
    """The body of a stage that runs its command on each output of the stage before."""

    command: StageCommand
    stage: str  # the stage before
    aligned: bool  # whether each task reads all the outputs of one earlier task, and not a share of each's

    def __call__(self, task: TaskContext) -> None:
        block = 0 if self.aligned else task.attempt.task  # A task with one reader writes only one block.
        for piece, path in receive(self.stage, block, task):
            size_bytes = path.stat().st_size
            folder = piece.folder.below(self.command.folder_name) if piece.folder else None
            self.command.run(replace(piece, folder=folder), [NamedFile(piece.name, path)], task)
            task.advance(size_bytes)


@dataclass(frozen=True)
class ReduceGroups:
    """The body of a stage that runs its command once on each group of the outputs of the stage before."""

    command: StageCommand
    stage: str  # the stage before
    folder: DerivedFolder  # It has a folder for each group.

    def __call__(self, task: TaskContext) -> None:
        received = receive(self.stage, task.attempt.task, task)  # A group's pieces come one after another.
        for group, members in groupby(received, key=_group_of):
            # Several members may have one name, so each goes in a numbered folder.
            inputs = [
                NamedFile(f"{number}/{piece.name}", path) for number, (piece, path) in enumerate(members, 1)
            ]
            size_bytes = sum(file.path.stat().st_size for file in inputs)
            source = Piece(
                name=group,
                place=f"group {group} ({count_of(len(inputs), 'file')})",
                rank=(natural(group),),
                folder=self.folder.below(as_file_name(group)),
            )
            self.command.run(source, inputs, task)
            task.advance(size_bytes)


def _group_of(received: tuple[Piece, Path]) -> str:
    piece, _ = received
    return piece.group or ""


@dataclass(frozen=True)
class Collect:
    """The body of a stage that writes the last command's outputs, one after another, as one part."""

    stage: str  # that of the last command
    output: Output

    def __call__(self, task: TaskContext) -> None:
        contents = contents_in_order(self.stage, block=0, task=task)
        PartWriter(self.output).write(0, joined(contents), task)
