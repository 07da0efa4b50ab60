"""`fm map` as a plan: one stage for each step of the pipeline."""

import glob
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from framework.errors import sendable
from framework.plan import Read, Task
from mapreduce.commands.dependencies import places_of, prepare
from mapreduce.commands.repeatable import why_not_repeatable
from mapreduce.errors import JobFailed
from mapreduce.formats.streams.source import Split
from mapreduce.planning import reuse
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.splits import TASKS_PER_SLOT, default_split_bytes, weight
from mapreduce.shell.map_tasks import Collect, Command, MapInputs, MapOutputs, ReduceGroups
from mapreduce.shell.pieces import Route
from mapreduce.shell.pipeline import Step
from mapreduce.shell.printout import Printout
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.store.derived import Derived
from mapreduce.tasks.shipped import Shipped

WAYS = 16  # tasks in a stage whose files are not known in advance
CACHED_WAYS = 32  # cached blocks are already divided, so this may not follow the slots


@dataclass(frozen=True)
class MapJob:
    inputs: Sequence[str]
    steps: Sequence[Step]
    printout: Printout | None
    send: Sequence[str] = ()
    cache: bool = False
    recompute: bool = False
    only: Collection[str] | None = None  # the locations to take from the inputs
    repeatable: bool = False  # The user says that the commands depend only on what they name.

    def plan(self, builder: PlanBuilder) -> None:
        builder.name = f"map {self.steps[0].command} on {' '.join(self.inputs)}"[:200]
        builder.preload = [Command.__module__, Derived.__module__, Shipped.__module__]
        builder.reuse.keeping.recomputes = self.recompute
        files = self._list(builder)
        stages = _Stages(self, files, builder)
        last = ""
        for number in range(len(self.steps)):
            last = stages.add(number, last)
        builder.reuse.is_caching = False
        if self.printout:
            collect = Collect(last, self.printout.open(builder))
            self.printout.commit(builder.add("write", collect, 1, [last]), builder)

    def _list(self, builder: PlanBuilder) -> list[InputFile]:
        try:
            files = builder.list_files(map(located, self.inputs))
        except JobFailed as error:
            raise JobFailed(f"{error}{''.join(map(_hint, self.inputs))}") from None
        files = [file for file in files if self.only is None or file.location in self.only]
        builder.descriptor.files = len(files)
        return files


class _Stages:
    def __init__(self, job: MapJob, files: list[InputFile], builder: PlanBuilder) -> None:
        self._job, self._builder, self._derived = job, builder, Derived.of(builder.storage)
        slots = builder.reuse.slots
        self._ways = CACHED_WAYS if job.cache else max(WAYS, slots * TASKS_PER_SLOT)
        if job.cache:
            self._tasks = reuse.by_content([Split(file, 0, file.size_bytes) for file in files])
        else:
            shares = builder.reuse.divide(files, default_split_bytes(weight(files), slots), lambda _: False)
            self._tasks = reuse.by_splits(shares)
        # Before the first reduce, a task's outputs stay together unless that would leave slots idle.
        self._stay = job.cache or len(self._tasks) >= 2 * slots
        self._reduces = [number for number, step in enumerate(job.steps) if step.reduces]

    def add(self, number: int, before: str) -> str:
        step, builder = self._job.steps[number], self._builder
        following = self._job.steps[number + 1 : number + 2]
        script = prepare(step.command, self._job.send, builder, step.script(*following))
        follows_input = not step.reduces and (not number or self._aligned(number))
        builder.reuse.is_caching = self._job.cache and follows_input
        doubt = ""
        if builder.reuse.is_caching and not self._job.repeatable:
            doubt = why_not_repeatable(script.text, places_of(script.files))
        command = Command(
            script,
            takes_arguments=step.takes_arguments,
            names_on_stdin=step.names_on_stdin,
            content_on_stdin=step.content_on_stdin,
            plain_names=step.reparses_names,
            is_before_reduce=any(number < reduce for reduce in self._reduces),
            route=self._route(number + 1),
            derived=self._derived,
            why_not_cached=sendable(doubt),
        )
        if step.reduces:
            folder = builder.job if number == self._reduces[-1] else f"{builder.job}/stage-{number + 1}"
            return builder.add("reduce", ReduceGroups(command, before, folder), self._ways, [before])
        if number == 0:
            return builder.add("map", MapInputs(command), self._tasks)
        if not self._aligned(number):
            return builder.add("map", MapOutputs(command, before, False), self._ways, [before])
        tasks = [Task(label=task.label, key=task.key) for task in self._tasks]
        return builder.add("map", MapOutputs(command, before, True), tasks, [Read(before, aligned=True)])

    def _aligned(self, number: int) -> bool:
        return self._stay and all(number < reduce for reduce in self._reduces)

    def _route(self, to: int) -> Route:
        if to == len(self._job.steps):
            return Route()
        step = self._job.steps[to]
        return Route(1 if self._aligned(to) else self._ways, step.regroups, step.reduces)


def located(name: str) -> str:
    """An absolute path is one in the store."""
    return f"store:/{name}" if name.startswith("/") else name


def _hint(name: str) -> str:
    if name.startswith("/") and (os.path.exists(name) or next(glob.iglob(name, recursive=True), None)):
        return (
            f"\nA path that begins with / is in the store. For the one on this machine, write file://{name}"
        )
    return ""
