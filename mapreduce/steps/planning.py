"""One MapReduce as stages."""

from collections.abc import Callable
from copy import copy
from functools import partial
from itertools import accumulate
from typing import Any, cast

from framework.plan import Demand, Read, Task
from mapreduce.config import MapReduce, Reducer, Sorted, as_code
from mapreduce.planning import reuse
from mapreduce.planning.builder import StageBody
from mapreduce.planning.callables import check_callables
from mapreduce.planning.demands import StepDemands
from mapreduce.planning.outputs import is_like_input
from mapreduce.planning.pipeline import Kept, Pipeline
from mapreduce.planning.splits import combined_partitions, default_partitions
from mapreduce.reducers import built_in
from mapreduce.steps.combiners import combiner_of
from mapreduce.tasks import sampling
from mapreduce.tasks.bodies import Gather, Hashing, MapTask, ReduceTask
from mapreduce.tasks.named import KeepNamed, WriteNamed
from mapreduce.tasks.parts import Parts
from mapreduce.tasks.sinks import InOrder, Shuffle, Sink


class PlannedMapReduce:
    def __init__(self, config: MapReduce, pipeline: Pipeline) -> None:
        check_callables(config)
        inputs = [each for pair in config.mappers().items() for each in pipeline.divide(config, *pair)]
        self._config, self._inputs, self._builder = config, inputs, pipeline.builder
        self._input_bytes, self._allowance = pipeline.input_bytes(inputs), pipeline.allowance(config)
        self._demands = StepDemands(config, f"step {self._allowance.step}", self._builder.engine)
        self._side_files = pipeline.side_files(config)
        self._budget_bytes = self._builder.budget_bytes(config.memory)
        self._kept: list[str] = []
        self._like_input = is_like_input(config)
        by_size = combined_partitions if config.combiner or built_in(config.reducer) else default_partitions
        default = reuse.PARTITIONS if self._builder.reuse.is_caching else by_size(self._input_bytes)
        self._partitions = config.partitions or default
        *self._first_tasks, self._map_tasks = accumulate(
            (len(divided.tasks) for divided in inputs), initial=0
        )
        self._shuffles = any(
            (config.reducer is not None, config.partitioner, config.sort_key, config.sort_values)
        )

    def keep(self) -> list[Kept]:
        if self._shuffles:
            self._kept = [self._reduce(KeepNamed() if callable(self._config.partitioner) else InOrder())]
            return [Kept(self._kept[0], self._partitions, self._input_bytes)]
        self._kept = self._map(lambda _: KeepNamed() if self._like_input else InOrder())
        stages = zip(self._kept, self._inputs, strict=True)
        return [Kept(stage, len(divided.tasks), divided.input_bytes) for stage, divided in stages]

    def write(self, parts: Callable[[int], Parts]) -> list[str]:
        if self._like_input:
            return self._write_like_input(parts(0))
        if self._shuffles:
            return [self._write_kept(parts(0)) if self._kept else self._reduce(parts(0))]
        if self._config.partitions is None and self._partitions > 1:
            return self._map_in_place(parts)
        # The number of parts is fixed, and that of map tasks follows the slots.
        stages = tuple(self._map_in_place(partial(InOrder, self._partitions, self._map_tasks)))
        return [self._add("write", Gather(stages, parts(0), self._budget_bytes), self._partitions, stages)]

    def _write_like_input(self, parts: Parts) -> list[str]:
        from mapreduce.planning.like_input import joins, sinks_like_input

        sinks, budget_bytes = sinks_like_input(self._config, self._inputs, parts), self._budget_bytes
        if self._kept or self._builder.reuse.is_caching:
            kept = zip(self._kept or self._map(lambda _: KeepNamed()), sinks, self._inputs, strict=True)
            stages = [
                self._add("copy", WriteNamed(stage, sink, budget_bytes), len(each.tasks), [Read(stage, True)])
                for stage, sink, each in kept
            ]
        else:
            remaining = iter(sinks)
            stages = self._map(lambda _: cast(Sink, next(remaining)))
        return [*stages, *(self._add("write", *join) for join in joins(stages, sinks, budget_bytes))]

    def _write_kept(self, parts: Parts) -> str:
        (stage,), body = self._kept, Gather(tuple(self._kept), parts, self._budget_bytes, aligned=True)
        named = WriteNamed(stage, parts, self._budget_bytes) if callable(self._config.partitioner) else None
        return self._add("write", named or body, self._partitions, [Read(stage, aligned=True)])

    def _map(self, sink: Callable[[int], Sink]) -> list[str]:
        stages: list[str] = []
        for divided, first in zip(self._inputs, self._first_tasks, strict=True):
            settings = self._budget_bytes, self._side_files, self._allowance
            body = MapTask(divided.mapper, divided.feed, sink(first), *settings, by_file=self._like_input)
            codes = divided.mapper, body.sink.combiner if isinstance(body.sink, Shuffle) else None
            demand = self._demands.of(f"map {len(stages)}", *codes)
            reads = *divided.reads, *self._side_files.stages()
            stages.append(self._add("map", body, divided.tasks, reads, demand))
        return stages

    def _map_in_place(self, sink: Callable[[int], Sink]) -> list[str]:
        """Into a sink that depends on a task's place in the job, which a cached task must not."""
        if not (self._kept or self._builder.reuse.is_caching):
            return self._map(sink)
        mapped = zip(
            self._kept or self._map(lambda _: InOrder()), self._first_tasks, self._inputs, strict=True
        )
        copies = [
            (Gather((stage,), sink(first), self._budget_bytes, aligned=True), stage, divided)
            for stage, first, divided in mapped
        ]
        return [self._add("copy", body, len(each.tasks), [Read(stage, True)]) for body, stage, each in copies]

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
            stages = tuple(self._map(lambda _: shuffle(Hashing(self._partitions, name_of))))
        reducer = as_code(config.reducer, Reducer, "reducer")
        order = name_of, config.sort_key, config.sort_values
        body = ReduceTask(reducer, stages, sink, self._budget_bytes, self._side_files, *order)
        tasks = [Task(label=f"partition {number}") for number in range(self._partitions)]
        demand = self._demands.of("reduce", None if built_in(config.reducer) else config.reducer)
        return self._add("reduce", body, tasks, (*stages, *self._side_files.stages()), demand)

    def _map_into_ranges(self, shuffle: Callable[[sampling.Ranging], Shuffle]) -> list[str]:
        hold = sampling.Hold(built_in(self._config.reducer))
        sort_key, held = self._config.sort_key, tuple(self._map(lambda _: hold))
        each = list(
            zip(held, self._first_tasks, (len(divided.tasks) for divided in self._inputs), strict=True)
        )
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
            self._add(
                "partition", sampling.Partition(stage, sink), tasks, [Read(stage, True), *reads], demand
            )
            for stage, _, tasks in each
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
