"""One MapReduce as stages."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any, cast

from framework.plan import Demand, Read, Task
from mapreduce.config import MapReduce, Reducer, Sorted, Step, as_code
from mapreduce.planning import reuse
from mapreduce.planning.callables import check_callables
from mapreduce.planning.demands import StepDemands
from mapreduce.planning.outputs import is_like_input, writes_its_pairs_as_rows
from mapreduce.planning.pipeline import Kept, Pipeline
from mapreduce.planning.splits import chained_partitions, combined_partitions, default_partitions
from mapreduce.reducers import built_in
from mapreduce.steps.combiners import combiner_of
from mapreduce.tasks.bodies import Gather, Hashing, MapTask, ReduceTask
from mapreduce.tasks.output.named import KeepNamed, NamedSink, WriteNamed
from mapreduce.tasks.output.parts import Parts
from mapreduce.tasks.shipped import StageBody
from mapreduce.tasks.sinks import sampling
from mapreduce.tasks.sinks.blocks import InOrder, Shuffle, Sink


class PlannedMapReduce:
    def __init__(self, config: MapReduce, pipeline: Pipeline) -> None:
        check_callables(config)
        inputs = [each for pair in config.mappers().items() for each in pipeline.divide(config, *pair)]
        self._config, self._inputs, self._builder = config, inputs, pipeline.builder
        self._input_bytes, self._allowance = pipeline.input_bytes(inputs), pipeline.allowance(config)
        self._demands = StepDemands(config, f"step {self._allowance.step}", self._builder.engine)
        self._side_files = pipeline.side_files(config)
        self._budget_bytes = self._builder.budget_bytes(config.memory)
        self._kept: list[Kept] = []
        self._like_input = is_like_input(config)
        self._is_named = self._like_input or callable(config.partitioner)  # Its pairs go to parts by name.
        default = (
            reuse.PARTITIONS if self._builder.reuse.is_caching else _partitions_for(config, self._input_bytes)
        )
        self._partitions = config.partitions or default
        self._task_counts = [len(divided.tasks) for divided in inputs]
        *self._first_tasks, self._map_tasks = accumulate(self._task_counts, initial=0)
        orders = config.partitioner or config.sort_key or config.sort_values
        self._shuffles = config.reducer is not None or bool(orders)

    def keep(self) -> list[Kept]:
        sink = KeepNamed() if self._is_named else InOrder()
        if self._shuffles:
            self._kept = [Kept(self._reduce(sink), self._partitions, self._input_bytes)]
        else:
            stages = zip(self._map([sink] * len(self._inputs)), self._inputs, strict=True)
            self._kept = [Kept(stage, len(divided.tasks), divided.input_bytes) for stage, divided in stages]
        return self._kept

    def write(self, new_parts: Callable[[int], Parts]) -> list[str]:
        def parts(first: int) -> Parts:
            return replace(new_parts(first), step=self._allowance.step)

        if self._like_input:
            return self._write_like_input(parts(0))
        if self._shuffles:
            return self._copy_kept("write", [parts(0)]) if self._kept else [self._reduce(parts(0))]
        if self._config.partitions is None and self._partitions > 1:
            return self._map_or_copy([parts(first) for first in self._first_tasks])
        # The number of parts is fixed, and that of map tasks follows the slots.
        sinks = [InOrder(self._partitions, self._map_tasks, first) for first in self._first_tasks]
        if self._partitions == 1:  # These do not change with the number of tasks, so a task can be reused.
            sinks = [InOrder()] * len(sinks)
        stages = tuple(self._map_or_copy(sinks))
        return [self._add("write", Gather(stages, parts(0), self._budget_bytes), self._partitions, stages)]

    def _write_like_input(self, parts: Parts) -> list[str]:
        from mapreduce.planning.like_input import joins, sinks_like_input

        sinks = sinks_like_input(self._config, self._inputs, parts)
        stages = self._map_or_copy(cast(list[Sink], sinks))
        return [*stages, *(self._add("write", *join) for join in joins(stages, sinks, self._budget_bytes))]

    def _map_or_copy(self, sinks: Sequence[Sink]) -> list[str]:
        """Into sinks that depend on a task's place in the job, which a cached task must not."""
        if self._builder.reuse.is_caching and not self._kept:
            self.keep()
        return self._copy_kept("copy", sinks) if self._kept else self._map(sinks)

    def _copy_kept(self, name: str, sinks: Sequence[Sink]) -> list[str]:
        def body(stage: str, sink: Sink) -> StageBody:
            if self._is_named:
                return WriteNamed(stage, cast(NamedSink, sink), self._budget_bytes)
            return Gather((stage,), sink, self._budget_bytes, aligned=True)

        return [
            self._add(name, body(kept.stage, sink), kept.tasks, [Read(kept.stage, aligned=True)])
            for kept, sink in zip(self._kept, sinks, strict=True)
        ]

    def _map(self, sinks: Sequence[Sink]) -> list[str]:
        """There is a sink for each input."""
        stages: list[str] = []
        for divided, sink in zip(self._inputs, sinks, strict=True):
            settings = self._budget_bytes, self._side_files, self._allowance
            body = MapTask(
                divided.mapper,
                divided.feed,
                sink,
                *settings,
                by_file=self._like_input,
                notes_origins=writes_its_pairs_as_rows(self._config),
            )
            combiner = sink.combiner if isinstance(sink, Shuffle) else None
            demand = self._demands.of(f"map {len(stages)}", divided.mapper, combiner)
            reads = *divided.reads, *self._side_files.stages()
            stages.append(self._add("map", body, divided.tasks, reads, demand))
        return stages

    def _reduce(self, sink: Sink) -> str:
        config = self._config
        name_of = config.partitioner if callable(config.partitioner) else None
        combiner = combiner_of(config)
        if id(combiner) in {id(divided.mapper) for divided in self._inputs}:
            combiner = copy(combiner)  # Its setup() and context must not replace the mapper's.
        shuffle = partial(
            Shuffle,
            budget_bytes=self._budget_bytes,
            combiner=combiner,
            side_files=self._side_files,
            folded=built_in(config.reducer),
        )
        if isinstance(config.partitioner, Sorted) and self._partitions > 1:
            stages = tuple(self._map_into_ranges(shuffle))
        else:
            stages = tuple(self._map([shuffle(Hashing(self._partitions, name_of)) for _ in self._inputs]))
        reducer = as_code(config.reducer, Reducer, "reducer")
        order = name_of, config.sort_key, config.sort_values
        body = ReduceTask(reducer, stages, sink, self._budget_bytes, self._side_files, *order)
        tasks = [Task(label=f"partition {number}") for number in range(self._partitions)]
        demand = self._demands.of("reduce", None if built_in(config.reducer) else config.reducer)
        return self._add("reduce", body, tasks, (*stages, *self._side_files.stages()), demand)

    def _map_into_ranges(self, shuffle: Callable[[sampling.Ranging], Shuffle]) -> list[str]:
        hold = sampling.Hold(built_in(self._config.reducer))
        sort_key, held = self._config.sort_key, tuple(self._map([hold] * len(self._inputs)))
        each = list(zip(held, self._first_tasks, self._task_counts, strict=True))
        numbered = self._add("number", sampling.Number(held, self._partitions), 1, held)
        samples = tuple(
            self._add("sample", sampling.Sample(stage, numbered, first), tasks, [Read(stage, True), numbered])
            for stage, first, tasks in each
        )
        bound = sampling.Bound(samples, self._partitions, sort_key, self._budget_bytes)
        bounded = self._add("bound", bound, 1, samples)
        sink = shuffle(sampling.Ranging(bounded, sort_key))
        demand = self._demands.of("partition", sink.combiner)
        reads = bounded, *self._side_files.stages()
        return [
            self._add("partition", sampling.Partition(stage, sink), n, [Read(stage, True), *reads], demand)
            for stage, _, n in each
        ]

    def _add(
        self, name: str, body: StageBody, tasks: list[Task] | int, reads: Any, demand: Demand | None = None
    ) -> str:
        config, demand = self._config, demand or self._demands.of(name)
        return self._builder.add(
            name,
            body,
            tasks,
            reads,
            timeout_s=config.task_timeout,
            speculate=config.speculate,
            demand=demand,
            role="minor" if name in ("number", "sample", "bound") else "major",
        )


def _partitions_for(config: MapReduce, input_bytes: int) -> int:
    if config.combiner or built_in(config.reducer):
        return combined_partitions(input_bytes)
    is_chained = all(isinstance(source, Step) for source in config.sources())
    return chained_partitions(input_bytes) if is_chained else default_partitions(input_bytes)
