"""Plans `br`, the command that sorts lines and reduces them, as a line job with ranges as partitions.

A line job maps lines of text, sorts them by key within each partition, and reduces each partition to a part.
Here the partitions are ranges of keys, so the parts in order are the sorted whole.
"""

import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from msgspec.structs import replace

from framework.plan import Task
from mapreduce.commands.dependencies import prepare
from mapreduce.commands.line_job import LineJob, add_commit, remedies
from mapreduce.commands.line_tasks import PartWriter
from mapreduce.errors import JobFailed
from mapreduce.formats.lines import Lines
from mapreduce.formats.streams.compression import compression_of
from mapreduce.formats.streams.source import Split
from mapreduce.planning.batches import estimated_records
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.limits import MAX_SPLITS, MIN_BLOCK_BYTES
from mapreduce.planning.partition_counts import default_partitions
from mapreduce.planning.splits import default_split_bytes, divide, to_task, weight
from mapreduce.planning.target import Target
from mapreduce.shell.order import SortOrder
from mapreduce.shell.printout import Printout
from mapreduce.shell.sort_tasks import ByRange, InputLines, ReduceCommand, SampleLines
from mapreduce.storage.copies import Copy
from mapreduce.storage.inputs import InputFile
from mapreduce.tasks.arguments import Splits

SLOT_BYTES = 128 << 20  # the most memory that a slot is given, unless the user sets a size with -S
PROCESS_BYTES = 48 << 20  # what a slot needs for its own Python process and its share of the client
MIN_BUDGET_BYTES = 16 << 10
MIN_SPLIT_BYTES = 1 << 20
MANY_SPLITS = 10_000
PARTITION_LINES = 80_000  # So many are sorted in the processor's cache.
SMALL_PARTITION_BYTES, LARGE_PARTITION_BYTES = 4 << 20, 8 << 20
FEW_PARTITIONS = 64  # Up to this, what each task costs is of no account.
MAX_SMALL_PARTITIONS = 256  # Past this, more blocks cost more than is saved.
REMEDIES = remedies(
    hot_key="One task gets all of a key's lines. Filter that key out, or choose another column with -c.",
    large_partition="Give more --partitions.",
)


@dataclass(frozen=True)
class SortJob:
    """Sorts the lines of some inputs, and passes each partition through a command if one is given."""

    inputs: Sequence[str]  # `-` is stdin
    printout: Printout  # joins the parts, and delivers them to stdout or a file
    order: SortOrder = SortOrder()  # noqa: RUF009 (it is frozen)
    reducer: str | None = None
    send: Sequence[str] = ()  # files that the reducer needs but does not name
    memory_bytes: int | None = None  # for all slots together
    partitions: int | None = None

    def plan(self, builder: PlanBuilder) -> None:
        """Add the stages that sample, map, reduce and commit."""
        builder.name = f"sort {' '.join(self.inputs)}"[:200]
        builder.remedies = REMEDIES
        reducer = None if self.reducer is None else prepare(self.reducer, self.send, builder)
        files = [file for name in self.inputs for file in _list(name, builder)]
        partitions = self.partitions or self._default_partitions(files)
        budget_bytes = self._budget_bytes(builder.engine)
        sampled = self._add_sample(files, partitions, builder) if partitions > 1 else None
        output = self.printout.open(builder)
        job = LineJob(
            map_tasks=_map_tasks(files, partitions, budget_bytes, builder.reuse.slots),
            map_reads=[sampled] if sampled else [],
            mapper=InputLines(),
            order=self.order,
            partitioning=ByRange(partitions, sampled),
            reducer=ReduceCommand(reducer),
            parts=PartWriter(output),
            budget_bytes=budget_bytes,
            # A second attempt of a command would empty the file that the first is writing.
            speculates_reduces=reducer is None,
        )
        add_commit(builder, job.add_stages(builder), output)

    def _add_sample(self, files: list[InputFile], partitions: int, builder: PlanBuilder) -> str:
        """Add the stage that chooses the bounds between partitions, and return its name."""
        whole_files = Splits([Split(file, 0, file.size_bytes) for file in files])
        body = SampleLines(self.order, partitions)
        return builder.add("sample", body, [Task(whole_files.encode())], role="minor")

    def _default_partitions(self, files: list[InputFile]) -> int:
        """Return how many partitions to make if the user does not say.

        With no command to start for each, the best size depends on the length of the lines: short ones pay
        for small partitions, and long ones do not.
        """
        input_bytes = weight(files)
        usual = default_partitions(input_bytes)
        if self.reducer or usual <= FEW_PARTITIONS:
            return usual
        fewest = min(usual, max(FEW_PARTITIONS, input_bytes // LARGE_PARTITION_BYTES))
        most = min(MAX_SMALL_PARTITIONS, input_bytes // SMALL_PARTITION_BYTES)
        by_lines = int(estimated_records(files, Lines())) // PARTITION_LINES
        return max(fewest, min(by_lines, most))

    def _budget_bytes(self, engine: Target) -> int:
        """Return how much memory one task may use for lines."""
        if self.memory_bytes is None:
            share = engine.task_memory_bytes(SLOT_BYTES)
        else:
            share = self.memory_bytes // engine.slots()
        return max(share - PROCESS_BYTES, share // 4, MIN_BUDGET_BYTES)


def _map_tasks(files: list[InputFile], partitions: int, budget_bytes: int, slots: int) -> list[Task]:
    """Divide the input among tasks, so that each can hold all its lines in memory."""
    input_bytes = weight(files)
    held_bytes = budget_bytes // 3  # This much text still fits in a map task's writer once it is encoded.
    split_bytes = max(MIN_SPLIT_BYTES, min(default_split_bytes(input_bytes, slots), held_bytes))
    if input_bytes > split_bytes * MANY_SPLITS:  # A small -S must not multiply the tasks and blocks.
        split_bytes = max(split_bytes, input_bytes // MAX_SPLITS, 2 * partitions * MIN_BLOCK_BYTES)
    shares = divide(files, split_bytes, lambda file: not compression_of(file.name))
    return [to_task(splits) for splits in shares]


def _list(name: str, builder: PlanBuilder) -> list[InputFile]:
    """Return the files of one input, which may also be stdin or a named pipe."""
    if name in ("-", "/dev/stdin"):
        if sys.stdin is None:
            raise JobFailed("Cannot read stdin: it is closed.")
        return [_list_stream(sys.stdin.buffer, "stdin", builder)]
    if os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name):
        with open(name, "rb") as pipe:
            return [_list_stream(pipe, name, builder)]
    return builder.list_files([name])


def _list_stream(stream: BinaryIO, name: str, builder: PlanBuilder) -> InputFile:
    """Return a file with a stream's content. A pipe is saved, since a task may read its input again."""
    if path := _path_behind(stream):
        (file,) = builder.list_files([path])
    else:
        copy = Copy(builder.storage.scratch.path / f"input-{len(builder.files)}", name)
        copy.save(stream)
        (file,) = builder.list_files([copy])
    return replace(file, name=name)


def _path_behind(stream: BinaryIO) -> str | None:
    """Return the path of the file that a stream was redirected from, or None if that is not known.

    If there is one, the stream is moved to its end, as if it had been read.
    """
    with suppress(OSError):
        status = os.fstat(stream.fileno())
        path = os.readlink(f"/proc/self/fd/{stream.fileno()}")
        # Files under /proc claim to be empty, and those under /sys to be one page long.
        ordinary = stat.S_ISREG(status.st_mode) and status.st_blocks > 0 and os.access(path, os.R_OK)
        if ordinary and stream.tell() == 0 and os.path.samestat(status, os.stat(path)):
            stream.seek(0, os.SEEK_END)
            return path
    return None
