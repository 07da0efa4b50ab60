"""A plan in the making. Every kind of job describes itself to one of these."""

import os
import pickle
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Protocol

import msgspec

from framework.errors import sendable
from framework.executor.context import TaskContext
from framework.plan import MAX_PLAN_BYTES, Continue, Finish, Plan, Read, Stage, Task
from framework.scratch import Scratch
from mapreduce.ending import Brief
from mapreduce.engines import PRELOAD, Engine
from mapreduce.errors import JobFailed
from mapreduce.files import list_all, place_of
from mapreduce.files.inputs import InputFile
from mapreduce.files.output import Origin, Output, Request
from mapreduce.files.side import SideFiles
from mapreduce.shipping.packing import pack
from mapreduce.shipping.unpacking import IN_PROCESS, Shipped
from mapreduce.sizes import format_size, parse_size

Body = Callable[[TaskContext], Continue | Finish | None]


class Plannable(Protocol):
    """What `mapreduce()` and `submit()` take."""

    def plan(self, draft: "Draft") -> None: ...


class Draft:
    def __init__(self, job: str, engine: Engine) -> None:
        self.job, self.engine = job, engine
        self.name = ""
        self.brief = Brief()
        self.files: dict[str, InputFile] = {}  # all that the client may be asked for, by location
        self.classes: set[type] = set()  # of objects in the input, whose definitions must travel too
        self.preload = list(PRELOAD)
        self.services: dict[str, Callable[[bytes], bytes]] = {}  # that tasks may call, from any thread
        self.cleanup = ExitStack()  # closed when the job has ended
        self.warnings: set[str] = set()  # told before the job starts
        self._roots: list[str] = []
        self._bodies: list[Body] = []
        self._stages: dict[str, Stage] = {}

    @cached_property
    def scratch(self) -> Scratch:
        """The client's, for this job."""
        return Scratch(self.engine.scratch_root())

    def budget_bytes(self, memory: int | str | None) -> int:
        return self.engine.task_memory_bytes() if memory is None else parse_size(memory, "memory")

    def list_files(self, patterns: Iterable[str | os.PathLike[str]]) -> list[InputFile]:
        listing = list_all([os.fspath(pattern) for pattern in patterns], self)
        self.files |= {file.location: file for file in listing.files}
        self._roots += listing.roots
        self.brief.files += len(listing.files)
        self.brief.skipped_files += listing.skipped
        return listing.files

    def side_files(self, names: Iterable[str | os.PathLike[str]]) -> SideFiles:
        files: dict[str, InputFile] = {}
        for name in [os.fspath(name) for name in names]:
            found = self.list_files([name])
            self.brief.files -= len(found)
            files |= (
                {name: found[0]}
                if len(found) == 1 and not os.path.isdir(name)
                else {f.name: f for f in found}
            )
        self.brief.side_files |= {file.location for file in files.values()}
        return SideFiles(files)

    def open_output(self, folder: str | os.PathLike[str] | None, origin: Origin, overwrite: bool) -> Output:
        """Call once all input is listed. With no folder, the parts must be `Frames`."""
        self.brief.in_memory = folder is None
        name = os.fspath(self.scratch.path / "result" if folder is None else folder)
        origin = Origin(*(sendable(text) for text in (origin.input, origin.code)))
        request = Request(
            name, self.job, origin, overwrite, self._roots if folder is not None else (), folder is not None
        )
        self.brief.output = place_of(name).open_output(request, self)
        return self.brief.output

    def ship(self, body: Body) -> bytes:
        """A stage's body, for a task that adds stages. It is pickled last, so it may still be changed."""
        self._bodies.append(body)
        return pickle.dumps(Shipped(len(self._bodies) - 1))

    def add(
        self,
        name: str,
        body: Body,
        tasks: Sequence[Task] | int = 1,
        reads: Iterable[str | Read] = (),
        *,
        timeout_s: float | None = None,
        speculate: bool = True,
    ) -> str:
        """Returns the stage's name, which gets a number if it is taken."""
        names = (f"{name} {number}" if number > 1 else name for number in range(1, len(self._stages) + 2))
        name = next(name for name in names if name not in self._stages)
        self._stages[name] = Stage(
            name,
            self.ship(body),
            (Task(),) * tasks if isinstance(tasks, int) else tuple(tasks),
            tuple(Read(read) if isinstance(read, str) else read for read in reads),
            timeout_s and float(timeout_s),
            speculate,
        )
        return name

    def finish(self) -> Plan:
        engine = self.engine
        shared = pack(
            self._bodies, self.job, also=self.classes, inline=engine.inline, local=engine.name == "local"
        )
        stages, brief = tuple(self._stages.values()), pickle.dumps(self.brief)
        plan = Plan(self.job, sendable(self.name), stages, shared, tuple(self.preload), brief, time.time())
        if engine.name == "cluster" and (size_bytes := len(msgspec.msgpack.encode(plan))) > MAX_PLAN_BYTES:
            raise JobFailed(
                f"The job's code and list of files take {format_size(size_bytes)}, and a cluster takes up to "
                f"{MAX_PLAN_BYTES >> 20} MB. Send large data with files= and load it in setup()."
            )
        return plan

    def keep_scratch(self) -> None:
        """For a job that may go on after this process ends."""
        if "scratch" in vars(self):
            self.scratch.keep()

    def discard(self) -> None:
        IN_PROCESS.pop(self.job, None)
        self.cleanup.close()
        if "scratch" in vars(self):
            self.scratch.remove()
