"""`br` as a plan."""

import os
import pickle
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from msgspec.structs import replace

from framework.plan import Task
from mapreduce.commands.dependencies import prepare
from mapreduce.errors import JobFailed
from mapreduce.formats.streams.compression import compression_of
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.limits import MAX_SPLITS, MIN_BLOCK_BYTES
from mapreduce.planning.splits import default_partitions, default_split_bytes, divide, to_task, weight
from mapreduce.planning.target import Target
from mapreduce.shell.order import SortOrder
from mapreduce.shell.printout import Printout
from mapreduce.shell.sort_tasks import Divide, SampleLines, Sort
from mapreduce.storage.copies import Copy
from mapreduce.storage.inputs import InputFile

SLOT_BYTES = 128 << 20  # without -S
PROCESS_BYTES = 48 << 20  # for each slot: its Python, and its share of the client's
MIN_BUDGET_BYTES = 16 << 10
MIN_SPLIT_BYTES = 1 << 20
MANY_SPLITS = 10_000
SMALL_PARTITION_BYTES = 4 << 20
MAX_SMALL_PARTITIONS = 256  # past this, more blocks cost more than is saved


@dataclass(frozen=True)
class SortJob:
    inputs: Sequence[str]  # `-` is stdin
    printout: Printout
    order: SortOrder = SortOrder()  # noqa: RUF009 (it is frozen)
    reducer: str | None = None
    send: Sequence[str] = ()
    memory_bytes: int | None = None  # for all slots together
    partitions: int | None = None

    def plan(self, builder: PlanBuilder) -> None:
        builder.name = f"sort {' '.join(self.inputs)}"[:200]
        builder.preload = ["mapreduce.shell.sort_tasks", "mapreduce.tasks.output.commit"]
        reducer = None if self.reducer is None else prepare(self.reducer, self.send, builder)
        files = [file for name in self.inputs for file in _list(name, builder)]
        input_bytes, slots = weight(files), builder.reuse.slots
        partitions = self.partitions or self._default_partitions(input_bytes)
        budget_bytes = self._budget_bytes(builder.engine)
        held_bytes = budget_bytes // 3  # As records, so much text still fits in a map task's writer.
        split_bytes = max(MIN_SPLIT_BYTES, min(default_split_bytes(input_bytes, slots), held_bytes))
        if input_bytes > split_bytes * MANY_SPLITS:  # A small -S must not multiply the tasks and blocks.
            split_bytes = max(split_bytes, input_bytes // MAX_SPLITS, 2 * partitions * MIN_BLOCK_BYTES)
        tasks = divide(files, split_bytes, lambda file: not compression_of(file.name))

        sampled = None
        if partitions > 1:
            sample = SampleLines(self.order, partitions)
            sampled = builder.add("sample", sample, [Task(pickle.dumps(files))], role="minor")
        body = Divide(self.order, sampled, budget_bytes)
        divided = builder.add("map", body, list(map(to_task, tasks)), [sampled] if sampled else [])
        sort = Sort(self.order, divided, budget_bytes, self.printout.open(builder), reducer)
        labelled = [Task(label=f"partition {number}") for number in range(partitions)]
        # A second attempt of a command would empty the file that the first is writing.
        reduced = builder.add("reduce", sort, labelled, [divided], speculate=reducer is None)
        self.printout.commit(reduced, builder)

    def _default_partitions(self, input_bytes: int) -> int:
        """With no command to start for each, smaller ones pay: they are sorted in the processor's cache."""
        small = 0 if self.reducer else min(MAX_SMALL_PARTITIONS, input_bytes // SMALL_PARTITION_BYTES)
        return max(default_partitions(input_bytes), small)

    def _budget_bytes(self, engine: Target) -> int:
        given = self.memory_bytes and self.memory_bytes // engine.slots()
        share = engine.task_memory_bytes(SLOT_BYTES) if given is None else given
        return max(share - PROCESS_BYTES, share // 4, MIN_BUDGET_BYTES)


def _list(name: str, builder: PlanBuilder) -> list[InputFile]:
    if name in ("-", "/dev/stdin"):
        if sys.stdin is None:
            raise JobFailed("Cannot read stdin: it is closed.")
        return [_list_stream(sys.stdin.buffer, "stdin", builder)]
    if os.path.exists(name) and not os.path.isfile(name) and not os.path.isdir(name):
        with open(name, "rb") as pipe:
            return [_list_stream(pipe, name, builder)]
    return builder.list_files([name])


def _list_stream(stream: BinaryIO, name: str, builder: PlanBuilder) -> InputFile:
    """Tasks must be able to read their input again, so a pipe is saved first."""
    if path := _path_behind(stream):
        (file,) = builder.list_files([path])
    else:
        copy = Copy(builder.storage.scratch.path / f"input-{len(builder.files)}", name)
        copy.save(stream)
        (file,) = builder.list_files([copy])
    return replace(file, name=name)


def _path_behind(stream: BinaryIO) -> str | None:
    """Of a file that was given with `<`, where the system tells. The stream is then used up."""
    with suppress(OSError):
        status, path = os.fstat(stream.fileno()), os.readlink(f"/proc/self/fd/{stream.fileno()}")
        # Files under /proc claim to be empty, and those under /sys to be one page long.
        ordinary = stat.S_ISREG(status.st_mode) and status.st_blocks > 0 and os.access(path, os.R_OK)
        if ordinary and stream.tell() == 0 and os.path.samestat(status, os.stat(path)):
            stream.seek(0, os.SEEK_END)
            return path
    return None
