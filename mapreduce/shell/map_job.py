"""`fm map` as a plan: one stage for each step of the pipeline.

A step runs its command on each file, or, if it reduces, once on each group of files that share a name. The
printout is the last step's outputs, joined into one stream for the user.
"""

import glob
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from framework.errors import sendable
from framework.plan import Read, Task
from mapreduce.commands.dependencies import places_of, prepare
from mapreduce.commands.line_job import add_commit, remedies
from mapreduce.commands.repeatable import why_not_repeatable
from mapreduce.errors import JobFailed
from mapreduce.formats.streams.source import Split
from mapreduce.planning import reuse
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.splits import TASKS_PER_SLOT, default_split_bytes, weight
from mapreduce.shell.map_tasks import Collect, MapInputs, MapOutputs, ReduceGroups, StageCommand
from mapreduce.shell.pieces import DerivedFolder, Route
from mapreduce.shell.pipeline import Step
from mapreduce.shell.printout import Printout
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.store.derived import Derived
from mapreduce.tasks.shipped import Shipped

WAYS = 16  # tasks in a stage whose files are not known in advance
CACHED_WAYS = 32  # the same with a cache, whose blocks are already divided, so it must not follow the slots
REMEDIES = remedies(
    large_partition="One task gets all of a group. Make more groups, as with `fm partition -n`."
)


@dataclass(frozen=True)
class MapJob:
    """Runs a pipeline of commands on each input file, and on the groups of their outputs."""

    inputs: Sequence[str]
    steps: Sequence[Step]
    printout: Printout | None  # None if the last stage's outputs are not wanted
    send: Sequence[str] = ()  # files to send with the commands
    cache: bool = False
    recompute: bool = False  # The cache is renewed, and not read.
    only: Collection[str] | None = None  # the locations to take from the inputs
    repeatable: bool = False  # The user says that the commands depend only on what they name.

    def plan(self, builder: PlanBuilder) -> None:
        """Add a stage for each step, and those that write and commit the printout."""
        builder.name = f"map {self.steps[0].command} on {' '.join(self.inputs)}"[:200]
        builder.preload = [StageCommand.__module__, Derived.__module__, Shipped.__module__]
        builder.remedies = REMEDIES
        builder.reuse.keeping.recomputes = self.recompute
        files = self._list(builder)
        stages = _Stages(self, files, builder)
        last = ""
        for number in range(len(self.steps)):
            last = stages.add(number, last)
        if self.printout:
            output = self.printout.open(builder)
            written = builder.add("write", Collect(last, output), 1, [last])
            add_commit(builder, written, output)

    def _list(self, builder: PlanBuilder) -> list[InputFile]:
        try:
            files = builder.list_files(map(located, self.inputs))
        except JobFailed as error:
            hints = "".join(map(_hint, self.inputs))
            raise JobFailed(f"{error}{hints}") from None
        files = [file for file in files if self.only is None or file.location in self.only]
        builder.descriptor.files = len(files)
        return files


class _Stages:
    """Adds the stages of a pipeline's steps to a plan, one at a time."""

    def __init__(self, job: MapJob, files: list[InputFile], builder: PlanBuilder) -> None:
        self._job, self._builder = job, builder
        # keeps each run's files in the store, for the user to browse
        self._derived = Derived.of(builder.storage)
        slots = builder.reuse.slots
        if job.cache:
            self._ways = CACHED_WAYS
            self._tasks = reuse.by_content([Split(file, 0, file.size_bytes) for file in files])
        else:
            self._ways = max(WAYS, slots * TASKS_PER_SLOT)
            shares = builder.reuse.divide(files, default_split_bytes(weight(files), slots), lambda _: False)
            self._tasks = reuse.by_splits(shares)
        # Before the first reduce, a task's outputs stay together unless that would leave slots idle.
        self._stay_together = job.cache or len(self._tasks) >= 2 * slots
        self._reduces = [number for number, step in enumerate(job.steps) if step.reduces]

    def add(self, number: int, before: str) -> str:
        """Add the stage of the step with this number, which reads the stage `before`, and return its name."""
        step, builder = self._job.steps[number], self._builder
        follows_input = not step.reduces and (number == 0 or self._is_aligned(number))
        # Only a task that follows from a single input file can be cached by that file's content.
        is_cached = self._job.cache and follows_input
        command = self._command(number, is_cached=is_cached)
        if step.reduces:
            path = builder.job if number == self._reduces[-1] else f"{builder.job}/stage-{number + 1}"
            body = ReduceGroups(command, before, DerivedFolder(None, path))
            return builder.add("reduce", body, self._ways, [before])
        if number == 0:
            return builder.add("map", MapInputs(command), self._tasks, is_cached=is_cached)
        if not self._is_aligned(number):
            return builder.add("map", MapOutputs(command, before, aligned=False), self._ways, [before])
        tasks = [Task(label=task.label, key=task.key) for task in self._tasks]
        reads = [Read(before, aligned=True)]
        return builder.add(
            "map", MapOutputs(command, before, aligned=True), tasks, reads, is_cached=is_cached
        )

    def _command(self, number: int, *, is_cached: bool) -> StageCommand:
        """Check the command of the step with this number, and return it as tasks run it."""
        steps = self._job.steps
        step = steps[number]
        following = steps[number + 1] if number + 1 < len(steps) else None
        script = prepare(step.command, self._job.send, self._builder, step.script(following))
        doubt = ""  # why the command might give another result next time, if it might
        if is_cached and not self._job.repeatable:
            doubt = why_not_repeatable(script.text, places_of(script.files))
        return StageCommand(
            script=script,
            takes_arguments=step.takes_arguments,
            names_on_stdin=step.names_on_stdin,
            content_on_stdin=step.content_on_stdin,
            plain_names=step.reparses_names,
            is_before_reduce=any(number < reduce for reduce in self._reduces),
            route=self._route_to(number + 1) if following else Route(),
            derived=self._derived,
            why_not_cached=sendable(doubt),
        )

    def _is_aligned(self, number: int) -> bool:
        """Return whether each task of this step reads the outputs of just one task of the step before."""
        return self._stay_together and all(number < reduce for reduce in self._reduces)

    def _route_to(self, number: int) -> Route:
        """Return how outputs are sent to the tasks of the step with this number."""
        step = self._job.steps[number]
        ways = 1 if self._is_aligned(number) else self._ways
        return Route(ways, regroups=step.regroups, by_group=step.reduces)


def located(name: str) -> str:
    """Return the location that an input's name stands for. An absolute path is one in the store."""
    return f"store:/{name}" if name.startswith("/") else name


def _hint(name: str) -> str:
    """Return a line to add to an error, if this path in the store was probably meant to be a local one."""
    if name.startswith("/") and (os.path.exists(name) or next(glob.iglob(name, recursive=True), None)):
        return (
            f"\nA path that begins with / is in the store. For the one on this machine, write file://{name}"
        )
    return ""
