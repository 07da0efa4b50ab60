"""PlanBuilder, to which every kind of job adds its files, outputs and stages in order to make a plan.

A body is the callable that a stage's tasks run. All bodies travel in the code bundle, and a stage holds only
a small stand-in that names its own. Once a graph's loop is planned, later stages go into its segment, and the
loop adds them to the plan when it ends.
"""

import os
import pickle
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import msgspec

from framework.errors import sendable
from framework.plan import Demand, Plan, Read, Role, Sizing, Stage, Task
from framework.release import RELEASE
from mapreduce.errors import JobFailed
from mapreduce.options import RunOptions
from mapreduce.planning.descriptor import JobDescriptor, Trial
from mapreduce.planning.limits import check_blocks
from mapreduce.planning.remedies import REMEDIES
from mapreduce.planning.reuse import Reuse
from mapreduce.planning.segments import Segment, find_carried, put_off
from mapreduce.planning.target import PRELOAD, Target
from mapreduce.shipping.credentials.withheld import Vault
from mapreduce.shipping.packing import pack
from mapreduce.shipping.pickling.rebuilding import IN_PROCESS
from mapreduce.shipping.reuse.keeping import Lineage
from mapreduce.sizes import format_size, parse_size
from mapreduce.storage import list_all, open_output
from mapreduce.storage.client import StorageClient
from mapreduce.storage.commits import Overwrite
from mapreduce.storage.copies import Copy
from mapreduce.storage.inputs import InputFile, Listing, is_within
from mapreduce.storage.manifest import Origin
from mapreduce.storage.output import Output, OutputRequest
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.debugging.observed import Observed
from mapreduce.tasks.shipped import Shipped, StageBody


class Plannable(Protocol):
    """A job that adds its own stages, such as a shell pipeline. `mapreduce()` takes these besides steps.

    It may have a `preload`, which names the modules that its task processes import in advance.
    """

    def plan(self, builder: "PlanBuilder") -> None: ...


class PlanBuilder:
    """Collects a job's files, outputs and stages, and packs them into a plan."""

    def __init__(self, job: str, engine: Target, options: RunOptions) -> None:
        self.job, self.engine, self.options = job, engine, options
        self.name = ""
        self.descriptor = JobDescriptor(
            engine=engine.name, trial=Trial(options.limit) if options.limit else None
        )
        self.files: dict[str, InputFile] = {}  # every file that tasks may ask the client for, by location
        self.classes: set[type] = set()  # of objects in the input, whose definitions must travel too
        self.preload = list(PRELOAD)  # the modules that task processes import in advance
        self.remedies = REMEDIES  # for holdups, in words that fit this kind of job
        self.uninterrupted: Callable[[], AbstractContextManager[None]] = nullcontext  # holds Ctrl-C back
        self.reuse = Reuse(engine, options, lambda: self.name)
        self.storage = StorageClient(
            job, engine.scratch_root, engine.store_token(), on_cluster=engine.outlives_client
        )
        self._listings: dict[tuple[str, ...], Listing] = {}
        self._inputs: set[str] = set()  # the locations of the files that are input, and not only side files
        self._bodies: list[StageBody] = []
        self._stages: list[Stage] = []
        self.segments: list[Segment] = []
        self._names: set[str] = set()
        self._task_counts = Counter[str]()  # the number of tasks of each stage
        self._uses = Counter[str]()  # how often each wanted name has needed a number
        self._uses_in_step = Counter[tuple[str, str]]()

    def budget_bytes(self, memory: int | str | None) -> int:
        """Return what a task may hold, given a step's `memory=`."""
        return self.engine.task_memory_bytes() if memory is None else parse_size(memory, "memory")

    def list_files(self, patterns: Iterable[str | os.PathLike[str]]) -> list[InputFile]:
        """List the files of one input."""
        patterns = list(patterns)
        self.storage.copies |= {os.fspath(each): each.file for each in patterns if isinstance(each, Copy)}
        return self.count_as_input(self._list(tuple(os.fspath(pattern) for pattern in patterns)))

    def count_as_input(self, files: list[InputFile]) -> list[InputFile]:
        """Note that tasks will read these files, and return them."""
        self.files |= {file.location: file for file in files}
        self._inputs.update(file.location for file in files)
        self.descriptor.files = len(self._inputs)
        self.descriptor.file_reads += len(files)
        return files

    def _list(self, patterns: tuple[str, ...]) -> list[InputFile]:
        """List these patterns once, so that steps get the same files even if they are changing."""
        if patterns not in self._listings:
            self._listings[patterns] = listing = list_all(list(patterns), self.storage)
            self.files |= {file.location: file for file in listing.files}
            self.descriptor.skipped_files += listing.skipped
        return list(self._listings[patterns].files)

    def side_files(self, names: Iterable[str | os.PathLike[str]]) -> SideFiles:
        """List a step's `files=`."""
        files: dict[str, InputFile] = {}
        for name in [os.fspath(name) for name in names]:
            found = self._list((name,))
            is_one_file = len(found) == 1 and not os.path.isdir(name)
            files |= {name: found[0]} if is_one_file else {file.name: file for file in found}
        self.descriptor.side_files |= {file.location for file in files.values()}
        return SideFiles(files)

    def open_output(
        self,
        folder: str | os.PathLike[str] | None,
        origin: Origin,
        overwrite: Overwrite,
        partition_by: Sequence[str] = (),
        claim: Callable[[OutputRequest, StorageClient], Output] = open_output,
    ) -> Output:
        """Check that the job may write an output, and open it. Call this once all input is listed.

        With no folder, the output is a result in scratch, and its parts must be written by `Frames`.
        """
        outputs = self.descriptor.outputs
        name = os.fspath(self.storage.scratch.path / f"result-{len(outputs)}" if folder is None else folder)
        for other in outputs:
            if _overlap(name, other.name):
                raise JobFailed(
                    f"Cannot write to {name}: it overlaps {other.name}, which the job also writes."
                )
        if folder is None:
            self.descriptor.in_memory.add(len(outputs))
        origin = Origin(sendable(origin.input), sendable(origin.code), sendable(origin.program or ""))
        roots = [root for listing in self._listings.values() for root in listing.roots if folder is not None]
        request = OutputRequest(
            name,
            self.job,
            origin.abridged(),
            overwrite,
            partition_by,
            inputs=roots,
            durable=folder is not None,
            outlives_client=self.engine.outlives_client,
        )
        with self.uninterrupted():  # An output that is not in the list would never be abandoned.
            outputs.append(claim(request, self.storage))
        return outputs[-1]

    def check_apart(self, memo: str) -> str:
        """Return a memo's full path or URL, or raise JobFailed if that overlaps an input or an output."""
        roots = [root for listing in self._listings.values() for root in listing.roots]
        for other in (*roots, *(output.name for output in self.descriptor.outputs)):
            if _overlap(memo, other):
                raise JobFailed(
                    f"Cannot use the memo {memo}: it overlaps {other}. Choose a folder outside it."
                )
        return _resolved(memo)

    def ship(
        self,
        kind: str,
        body: StageBody,
        *,
        step: str = "",
        output: Output | None = None,
        is_cached: bool = False,
        is_checkpoint: bool = False,
    ) -> bytes:
        """Return the bytes that stand for a body, in a stage that a task will add while the job runs.

        The body itself is pickled only in `finish`, so it may still be changed.

        A checkpoint's files lie in the job's last output, where no other run can find them.
        """
        self.reuse.add_body(Lineage(step, kind, (), is_cached), None)
        return self._ship(body, None if is_checkpoint else output, is_reusable=not is_checkpoint)

    def _ship(self, body: StageBody, output: Output | None, *, is_reusable: bool = True) -> bytes:
        """Add a body to the code bundle, and return the pickled stand-in by which a task loads it."""
        last = self.descriptor.outputs[-1] if self.descriptor.outputs else None
        output = output or last
        shipped = Shipped(
            len(self._bodies), output, others_follow=output is not last, is_reusable=is_reusable
        )
        self._bodies.append(body)
        return pickle.dumps(
            Observed(shipped, self.options.profile, self.options.pdb, self.options.may_compile)
        )

    def add(
        self,
        kind: str,
        body: StageBody,
        tasks: Sequence[Task] | int = 1,
        reads: Iterable[str | Read] = (),
        *,
        name: str | None = None,
        step: str = "",
        sizing: Sizing | None = None,
        timeout_s: float | None = None,
        speculate: bool = True,
        demand: Demand | None = None,
        role: Role = "major",
        output: Output | None = None,
        is_cached: bool = False,
    ) -> str:
        """Add a stage, and return its name: one from `reserve`, or by default its kind with a number.

        `output` is where it writes its parts, if not in the last that was opened.
        """
        name = name or self.reserve(kind)
        tasks = (Task(),) * tasks if isinstance(tasks, int) else tuple(tasks)
        inputs = tuple(Read(read) if isinstance(read, str) else read for read in reads)
        self._check_blocks(len(tasks), inputs)
        self._task_counts[name] = len(tasks)
        self.reuse.add_body(Lineage(step, kind, (), is_cached, is_minor=role != "major"), name, inputs)
        stage = Stage(
            name,
            self._ship(body, output),
            self.reuse.placed(name, tasks, is_cached=is_cached),
            inputs,
            timeout_s=float(timeout_s) if timeout_s else None,
            speculate=speculate,
            demand=demand,
            step=step,
            label=self._label(step, kind),
            role=role,
            sizing=sizing,
            kind=kind,
        )
        self._current().append(stage)
        return name

    def _check_blocks(self, readers: int, reads: Iterable[Read]) -> None:
        writers = sum(self._task_counts[read.stage] for read in reads if not read.aligned)
        check_blocks(writers, readers, self.files.values())

    def _label(self, step: str, kind: str) -> str:
        """Return what people see after the step's name: the stage's kind, numbered within the step."""
        if not step:
            return ""
        self._uses_in_step[step, kind] += 1
        uses = self._uses_in_step[step, kind]
        return kind if uses == 1 else f"{kind} {uses}"

    def reserve(self, wanted: str) -> str:
        """Return a name for a stage that no other will get."""
        name = wanted
        while name in self._names:
            self._uses[wanted] += 1
            name = f"{wanted} {self._uses[wanted] + 1}"
        self._names.add(name)
        return name

    def defer(self, start: str, last: str, tasks: int, reads: tuple[str, ...]) -> Segment:
        """Leave all later stages to a loop, which begins at the stage `start` and ends in `last`."""
        self.segments.append(Segment(reads, (last, tasks), put_off(self._current(), start)))
        return self.segments[-1]

    def _current(self) -> list[Stage]:
        """Return the list that new stages join: the latest loop's segment, or else the plan's own."""
        return self.segments[-1].stages if self.segments else self._stages

    def finish(self) -> Plan:
        """Pack the user's code, and return the plan."""
        find_carried(self._stages, self.segments)
        engine, stages = self.engine, tuple(self._stages)
        keeping = self.reuse.finish(self.descriptor, self.files)
        vault = Vault(withholds=not engine.shares_python, passwords=self.storage.passwords)
        self.storage.enter_context(vault)
        shared = pack(self._bodies, self.job, self.classes, keeping, vault, inline=engine.inline)
        preload = (*self.preload, *sorted(self.storage.modules))
        name, descriptor = sendable(self.name), self.descriptor.encode()
        plan = Plan(
            self.job,
            name,
            stages,
            shared,
            preload,
            descriptor,
            time.time(),
            release=RELEASE,
            remedies=self.remedies,
        )
        if (limit := engine.max_plan_bytes) and (size_bytes := len(msgspec.msgpack.encode(plan))) > limit:
            raise JobFailed(
                f"The job's code and list of files take {format_size(size_bytes)}, and a cluster takes up to "
                f"{limit >> 20} MB. Send large data with files= and load it in setup()."
            )
        return plan

    def pack_inline(self) -> bytes:
        """Return the job's code for a task that runs in this process, whatever the engine."""
        return pack(self._bodies, self.job, self.classes, None, Vault(), inline=True)

    def discard(self) -> None:
        """Free what was made for the job, once it has ended or could not start."""
        IN_PROCESS.pop(self.job, None)
        self.storage.close()


def _overlap(one: str, other: str) -> bool:
    one, other = _resolved(one), _resolved(other)
    return is_within(one, other) or is_within(other, one)


def _resolved(folder: str) -> str:
    scheme, _, path = folder.removeprefix("file://").rpartition("://")
    return (
        f"{scheme}://{os.path.normpath(path).strip('/')}"
        if scheme
        else os.path.realpath(os.path.expanduser(path))
    )
