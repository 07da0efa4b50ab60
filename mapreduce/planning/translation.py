"""Turns the user's steps into a graph of nodes: each step once, after those that it reads.

This lists the input, so that the rules need no I/O. The graph needs no fusing to be right, since every
step that another reads is materialised.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from mapreduce.config import Mapper, MapReduce, Step, TableMapper
from mapreduce.errors import JobFailed
from mapreduce.formats.columns.origins import OF_DATASETS
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.calls import call_options
from mapreduce.planning.demands import demand_of, tasks_at_once, waits_for_a_resource
from mapreduce.planning.inputs import Consumer, Inputs
from mapreduce.planning.nodes import (
    Graph,
    Index,
    Input,
    Materialize,
    Node,
    NodeId,
    Position,
    StepSettings,
    Write,
)
from mapreduce.planning.origin import name_of, origin_of
from mapreduce.planning.outputs import check_writer, writer_of
from mapreduce.planning.prefixes import Prefix
from mapreduce.tasks.calling.bad_records import Allowance

MAX_NAME_CHARS = 200


class Translated(NamedTuple):
    """A job's graph, and the user's steps that its outputs belong to."""

    graph: Graph
    written: dict[NodeId, Step]  # by their `Write` nodes, in the order of the commits
    steps: list[Step]  # all of them, in the order of their numbers


class Translation:
    """Collects a job's nodes. Each kind of step adds its own."""

    def __init__(self, ends: Sequence[Step], builder: PlanBuilder, inputs: Inputs) -> None:
        self._ends, self._builder, self._inputs = ends, builder, inputs
        self._steps = list(_in_order(ends))
        caching = [step for step in self._steps if getattr(step, "cache", False)]
        # `cache=True` covers the steps that lead to that step too. A trial caches nothing.
        self._cached = set() if builder.options.limit else set(_in_order(caching))
        self._by_file = {
            each for step in self._steps if getattr(step, "by_file", False) for each in _line_of(step)
        }
        self._readers = defaultdict[Step, list[Step]](list)
        for step in self._steps:
            for earlier in step.earlier():
                self._readers[earlier].append(step)
        self._nodes: list[Node] = []
        self._results: dict[Step, NodeId] = {}  # the node that gives each step's pairs to others
        self._present: Step  # the step that is being translated
        self._input_bytes = 0  # of all the files and items so far
        builder.name = "; ".join(map(_title, dict.fromkeys(ends)))[:MAX_NAME_CHARS]
        builder.reuse.folders = [str(folder) for folder in map(folder_of, self._steps) if folder is not None]

    def run(self, add_step: Callable[[Any, "Translation"], NodeId]) -> Translated:
        """Translate every step. `add_step` adds one step's nodes, and returns the one that has its pairs."""
        written: dict[NodeId, Step] = {}
        for step in self._steps:
            if any(earlier not in self._results for earlier in step.earlier()):
                raise JobFailed(
                    f'The step "{name_of(step)}" reads its own result, by way of its input or side=.'
                )
            check_writer(step)  # A trial refuses a misplaced writer too.
            self._present = step
            as_run = self._as_run(step)
            result = add_step(as_run, self)
            settings, config = self._nodes[result].step, as_run.checked()
            is_map_only = isinstance(step, MapReduce) and not step.shuffles()
            # A cached task is reused under any number, and a part has its task's. So it stores its pairs, and
            # other tasks write them.
            is_stored = isinstance(self._nodes[result], Position | Index)
            if not is_stored and (self._readers[step] or (settings.is_cached and is_map_only)):
                result = self.add(Materialize(settings, (result,)))
            self._results[step] = result
            if step in self._ends or folder_of(step) is not None:
                written[
                    self.add(Write(settings, (result,), config, writer_of(config, self._builder.storage)))
                ] = step
        options = self._builder.options
        return Translated(Graph(tuple(self._nodes), options.fuse, options.may_compile), written, self._steps)

    def add(self, node: Node) -> NodeId:
        self._nodes.append(node)
        return len(self._nodes) - 1

    def sole_readers(self) -> Iterator[Step]:
        """Yield the step that is being translated, and then each that is all that reads the one before."""
        step = self._present
        while True:
            yield step
            readers = self._readers[step]
            if len(readers) != 1 or step in self._ends or folder_of(step) or step not in readers[0].sources():
                return
            (step,) = readers

    def keeps_files_apart(self) -> bool:
        """Return whether the step that is being translated leads to an output for each input file."""
        return self._present in self._by_file

    def input_of(
        self, config: MapReduce, source: Any, mapper: Mapper, prefix: Prefix | None = None
    ) -> Input | NodeId:
        """Return one of a step's sources: as the node of an earlier step, or else listed and divided."""
        if isinstance(source, Step):
            return self._results[source]
        is_cached = self._present in self._cached
        consumer = Consumer(config, mapper, self._model_after() if self._builder.options.fuse else None)
        listed = self._inputs.divide(consumer, source, prefix or Prefix(), is_cached=is_cached)
        self._input_bytes += listed.size_bytes
        return listed

    def _model_after(self) -> Mapper | None:
        """Return the mapper with `needs` whose helpers may run the step that is being translated, if any."""
        for step, reader in pairwise(self.sole_readers()):
            if not (isinstance(step, MapReduce) and isinstance(reader, MapReduce)):
                break
            if step.shuffles() or waits_for_a_resource(step.needs):
                break
            if waits_for_a_resource(reader.needs):
                return reader.mappers().get(step)
        return None

    def settings(self, config: MapReduce, inputs: Sequence[Input | NodeId]) -> StepSettings:
        """Return the settings of the step that is being translated, given all of its `input_of`."""
        builder, step, number = self._builder, self._present, len(self._results) + 1
        sides = {name: self._results[side] for name, side in (config.side or {}).items()}
        joined = [side for side in sides.values() if isinstance(self._nodes[side], Index)]
        own_bytes = sum(
            each.size_bytes if isinstance(each, Input) else self._nodes[each].step.input_bytes
            for each in (*inputs, *joined)
        )
        demand = demand_of(config, f"step {number}", builder.engine)
        return StepSettings(
            name=name_of(step) if len(self._steps) > 1 or step.name or not step.has_keys else "",
            allowance=_allowance_of(config, number),
            demand=demand,
            slots=tasks_at_once(config, builder.reuse.slots),
            budget_bytes=builder.budget_bytes(config.memory),
            # Without this cap, the estimate would double whenever two readers of one step are joined.
            input_bytes=min(self._input_bytes, own_bytes),
            files=builder.side_files(config.files),
            sides=sides,
            timeout_s=config.task_timeout,
            speculate=bool(config.speculate),
            is_cached=step in self._cached,
            origins=number if step.has_keys else self._origins_of_dataset(config, [*inputs, *joined]),
            is_dataset=not step.has_keys,
            calls=call_options(config),
            bad_records=os.fspath(config.bad_records) if config.bad_records else None,
            holders=builder.engine.holders(demand) if waits_for_a_resource(config.needs) else 0,
        )

    def _origins_of_dataset(self, config: MapReduce, inputs: Sequence[Input | NodeId]) -> int:
        earlier = (self._nodes[each].step.origins for each in inputs if not isinstance(each, Input))
        makes_columns = any(isinstance(mapper, TableMapper) for mapper in config.mappers().values())
        return min([OF_DATASETS, *earlier]) - makes_columns

    def _as_run(self, step: Step) -> Step:
        """Return the step as it is run. In a trial its pairs go to the result, and to no folder or cache."""
        if self._builder.descriptor.trial:
            step = copy(step)
            vars(step).update(output_folder=None, writer=None, cache=False)
            if isinstance(step, MapReduce):
                step._keep_no_bad_records()
        return step


def _allowance_of(config: MapReduce, step: int) -> Allowance:
    are_kept = config.bad_records is not None
    return Allowance(
        limit=config.skip_bad_records or (sys.maxsize if are_kept else 0),
        step=step,
        covers_reading=getattr(config, "skips_unreadable", True),
        are_kept=are_kept,
        timeout_s=config.record_timeout,
    )


def _in_order(ends: Sequence[Step]) -> Iterator[Step]:
    """Yield each step once, after those that it reads. A chain may be too long for recursion."""
    seen: set[Step] = set()
    path: list[tuple[Step | None, Iterator[Step]]] = [(None, iter(ends))]
    while path:
        step, earlier = path[-1]
        unseen = next((each for each in earlier if each not in seen), None)
        if unseen:
            seen.add(unseen)
            path.append((unseen, iter(unseen.earlier())))
            continue
        path.pop()
        if step:
            yield step


def _line_of(last: object) -> Iterator[Step]:
    """Yield a step, the step that is its input, and so on."""
    while isinstance(last, MapReduce):
        yield last
        last = next(iter(last.mappers()))


def folder_of(step: Step) -> str | os.PathLike[str] | None:
    """Return a step's output folder, if it has one."""
    return getattr(step, "output_folder", None)


def _title(end: Step) -> str:
    """Name a job after its last step, or else after its code and input."""
    origin = origin_of(end)
    code = ", ".join(name for name, _ in groupby(origin.code.split(", ")))
    return end.name or f"{code} on {origin.input}"
