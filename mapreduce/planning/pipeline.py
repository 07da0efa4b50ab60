"""A job's steps as stages: each step once, after those that it reads, and then one commit for all."""

import os
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, Protocol

from framework.errors import sendable
from mapreduce.config import Items, Mapper, MapReduce, Step, TableMapper
from mapreduce.errors import JobFailed
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.inputs import Divided, divide_files, divide_items, divide_step
from mapreduce.planning.origin import name_of, origin_of, program_of
from mapreduce.planning.outputs import check_writer, partition_columns, writer_of
from mapreduce.storage.manifest import Origin
from mapreduce.storage.output import Output
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.bodies import Gather
from mapreduce.tasks.calling.skipping import Allowance
from mapreduce.tasks.output.commit import CommitParts, Destination
from mapreduce.tasks.output.parts import Parts
from mapreduce.tasks.sinks.blocks import InOrder


@dataclass(frozen=True)
class Kept:
    """A stage whose tasks each keep their pairs in block 0."""

    stage: str
    tasks: int
    input_bytes: int


class PlannedStep(Protocol):
    """A step whose input is listed. Each method is called at most once, and `keep` first."""

    def keep(self) -> list[Kept]:
        """Add the stages that make its pairs for later steps."""

    def write(self, parts: Callable[[int], Parts], /) -> list[str]:
        """Add the stages that write them. `parts` makes a sink, given the number of its first part."""


class Pipeline:
    def __init__(self, ends: Sequence[Step], builder: PlanBuilder) -> None:
        self.builder = builder
        self._ends, self._steps = ends, list(_in_order(ends))
        caching = [step for step in self._steps if getattr(step, "cache", False)]
        self._cached = set() if builder.options.limit else set(_in_order(caching))
        self._allowances: list[Allowance] = []
        self._input_bytes = 0  # of all the files and items so far
        self._kept: dict[Step, list[Kept]] = {}
        builder.name = "; ".join(map(_title, dict.fromkeys(ends)))[:200]
        builder.reuse.folders = [str(folder) for folder in map(_folder_of, self._steps) if folder is not None]

    def plan(self, plan_step: Callable[[Any, "Pipeline"], PlannedStep]) -> None:
        builder, planned = self.builder, {}
        read = {earlier for step in self._steps for earlier in step.earlier()}
        for step in self._steps:
            if any(earlier not in planned for earlier in step.earlier()):
                raise JobFailed(
                    f'The step "{name_of(step)}" reads its own result, by way of its input or side=.'
                )
            check_writer(step)  # A trial refuses a misplaced writer too.
            self._turn_to(step)
            planned[step] = plan_step(self._as_run(step), self)
            if step in read:
                self._kept[step] = planned[step].keep()
        written = [step for step in self._steps if step in self._ends or _folder_of(step) is not None]
        # Only now is all the input listed that they must not touch.
        outputs = [self._open_output(step) for step in written]
        destinations = [
            self._write(step, planned[step], output) for step, output in zip(written, outputs, strict=True)
        ]
        builder.step, builder.descriptor.ends = "", tuple(map(written.index, self._ends))
        stages = [stage for destination in destinations for stage in destination.stages]
        commit = CommitParts(tuple(destinations), tuple(self._allowances))
        builder.add("commit", commit, 1, stages, role="minor")

    def _turn_to(self, step: Step) -> None:
        """The stages that are added next are this step's."""
        self.builder.step = name_of(step) if len(self._steps) > 1 or step.name else ""
        self.builder.reuse.is_caching = step in self._cached

    def _as_run(self, step: Step) -> Step:
        """In a trial its pairs go to the result, and not to a folder or the cache."""
        if self.builder.descriptor.trial:
            step = copy(step)
            vars(step).update(output_folder=None, writer=None, cache=False)
        return step

    def _open_output(self, step: Step) -> Output:
        if trial := self.builder.descriptor.trial:
            trial.folders.append(sendable(os.fspath(_folder_of(step) or "")))
        config = self._as_run(step).checked()
        folder, origin = config.output_folder, origin_of(step)
        if folder is None:
            return self.builder.open_output(None, origin, overwrite=False)
        origin = Origin(origin.input, origin.code, program_of(step, os.fspath(folder)))
        return self.builder.open_output(folder, origin, config.overwrite or False, partition_columns(config))

    def _write(self, step: Step, planned: PlannedStep, output: Output) -> Destination:
        self._turn_to(step)
        self.builder.output, writer = output, writer_of(self._as_run(step).checked())
        return Destination(
            output, tuple(planned.write(partial(Parts, output, writer))), writer._hides_manifest
        )

    def divide(self, config: MapReduce, source: Any, mapper: Mapper) -> list[Divided]:
        """One of a step's inputs, as tasks."""
        if isinstance(mapper, TableMapper) and isinstance(source, Step | Items):
            raise JobFailed(
                f"{type(mapper).__name__} is a TableMapper, which reads files. For Items or an earlier "
                "step, use a BatchMapper, or write that step's output with Parquet() and read its folder."
            )
        if isinstance(source, Step):
            return [
                divide_step(config, kept.stage, kept.tasks, kept.input_bytes, mapper, self.builder)
                for kept in self._kept[source]
            ]
        divide = divide_items if isinstance(source, Items) else divide_files
        divided = divide(config, source, mapper, self.builder)
        self._input_bytes += divided.input_bytes
        return [divided]

    def input_bytes(self, inputs: Sequence[Divided]) -> int:
        # Without this cap, the estimate would double whenever two readers of one step are joined.
        return min(self._input_bytes, sum(divided.input_bytes for divided in inputs))

    def side_files(self, config: MapReduce) -> SideFiles:
        steps = {name: self._side_stages(step, config) for name, step in (config.side or {}).items()}
        return replace(self.builder.side_files(config.files), steps=steps)

    def _side_stages(self, side: Step, config: MapReduce) -> tuple[str, ...]:
        stages = tuple(kept.stage for kept in self._kept[side])
        if side not in config.sources():
            return stages
        # A task reads a stage in one way only, and here it needs both its own share and the whole.
        whole = Gather(stages, InOrder(), self.builder.budget_bytes(config.memory))
        return (self.builder.add("copy", whole, 1, stages, role="minor"),)

    def allowance(self, config: MapReduce) -> Allowance:
        """Call once for each step. It has the step's number."""
        self._allowances.append(Allowance(config.skip_bad_records, len(self._allowances) + 1))
        return self._allowances[-1]


def _in_order(ends: Sequence[Step]) -> Iterator[Step]:
    """Each once, after those that it reads. A chain may be too long for recursion."""
    seen: set[Step] = set()
    path: list[tuple[Step | None, Iterator[Step]]] = [(None, iter(ends))]
    while path:
        if unseen := next((step for step in path[-1][1] if step not in seen), None):
            seen.add(unseen)
            path.append((unseen, iter(unseen.earlier())))
        elif step := path.pop()[0]:
            yield step


def _folder_of(step: Step) -> str | os.PathLike[str] | None:
    return getattr(step, "output_folder", None)


def _title(end: Step) -> str:
    origin = origin_of(end)
    code = ", ".join(name for name, _ in groupby(origin.code.split(", ")))
    return end.name or f"{code} on {origin.input}"
