"""A MapReduce, and the steps that it is chained to, as stages."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any

from framework.plan import Demand, Read, Task
from mapreduce.config import Items, MapReduce, Reducer, Sorted, TableMapper, as_code
from mapreduce.errors import JobFailed
from mapreduce.planning import reuse
from mapreduce.planning.builder import PlanBuilder, StageBody
from mapreduce.planning.callables import check_callables
from mapreduce.planning.demands import StepDemands
from mapreduce.planning.inputs import Divided, divide_files, divide_items, divide_step
from mapreduce.planning.outputs import writer_of
from mapreduce.planning.splits import combined_partitions, default_partitions
from mapreduce.reducers import built_in
from mapreduce.steps.combiners import combiner_of
from mapreduce.steps.origin import origin_of
from mapreduce.storage.side import SideFiles
from mapreduce.tasks import sampling
from mapreduce.tasks.bodies import Gather, Hashing, MapTask, ReduceTask
from mapreduce.tasks.cache import ByTask, Cached
from mapreduce.tasks.commit import CommitParts
from mapreduce.tasks.feeds import FileFeed
from mapreduce.tasks.parts import Parts
from mapreduce.tasks.sinks import InOrder, Shuffle, Sink
from mapreduce.tasks.skipping import Allowance


def plan_job(config: MapReduce, builder: PlanBuilder) -> None:
    origin = origin_of(config)
    builder.name = f"{origin.code} on {origin.input}"[:200]
    chain = _Chain(builder)
    for earlier in _steps_before(config):
        chain.keep(earlier)
    step = chain.step(config)
    writer = writer_of(config)
    output = builder.open_output(config.output_folder, origin, config.overwrite)
    stages = tuple(step.write(partial(Parts, output, writer)))
    builder.add("commit", CommitParts(output, stages, tuple(chain.allowances)), 1, stages)


def _steps_before(last: MapReduce) -> Iterator[MapReduce]:
    """Each once, after those that it reads. A chain may be too long for recursion."""
    seen, path = {last}, [(last, iter(last.mappers()))]
    while path:
        step, sources = path[-1]
        if source := next((s for s in sources if isinstance(s, MapReduce) and s not in seen), None):
            seen.add(source)
            path.append((source, iter(source.mappers())))
        else:
            path.pop()
            if path:
                yield step


@dataclass(frozen=True)
class _Made:
    """A stage whose tasks each keep their pairs in block 0."""

    stage: str
    tasks: int
    input_bytes: int


class _Chain:
    def __init__(self, builder: PlanBuilder) -> None:
        self.allowances: list[Allowance] = []
        self._builder = builder
        self._input_bytes = 0  # of all the files and items so far
        self._made: dict[MapReduce, list[_Made]] = {}  # a step that two others read runs once

    def step(self, config: MapReduce) -> "_Step":
        config.check()
        check_callables(config)
        builder, inputs = self._builder, []
        for source, mapper in config.mappers().items():
            if isinstance(mapper, TableMapper) and isinstance(source, MapReduce | Items):
                raise JobFailed(
                    f"{type(mapper).__name__} is a TableMapper, which reads files. For Items or an earlier "
                    "step, use a BatchMapper, or write that step's output with Parquet() and read its folder."
                )
            if isinstance(source, MapReduce):
                made = self._made[source]
                inputs += [
                    divide_step(config, m.stage, m.tasks, m.input_bytes, mapper, builder) for m in made
                ]
            else:
                divide = divide_items if isinstance(source, Items) else divide_files
                inputs.append(divide(config, source, mapper, builder))
                self._input_bytes += inputs[-1].input_bytes
        # Without this cap, the estimate would double whenever two readers of one step are joined.
        input_bytes = min(self._input_bytes, sum(divided.input_bytes for divided in inputs))
        self.allowances.append(Allowance(config.skip_bad_records, len(self.allowances) + 1))
        return _Step(config, inputs, input_bytes, self.allowances[-1], builder)

    def keep(self, config: MapReduce) -> None:
        """Plan a step that others read."""
        if config.output_folder is not None or config.writer:
            raise JobFailed(
                "A step that is another's input writes no output. Remove its output folder and writer, "
                "or run it as a job of its own and read its folder."
            )
        self._made[config] = self.step(config).keep()


@dataclass
class _Step:
    _config: MapReduce
    _inputs: list[Divided]
    _input_bytes: int
    _allowance: Allowance
    _builder: PlanBuilder

    def __post_init__(self) -> None:
        config, inputs = self._config, self._inputs
        self._demands = StepDemands(config, f"step {self._allowance.step}", self._builder.engine)
        self._side_files = self._builder.side_files(config.files)
        self._budget_bytes = self._builder.budget_bytes(config.memory)
        by_size = combined_partitions if config.combiner or built_in(config.reducer) else default_partitions
        default = reuse.PARTITIONS if config.cache else by_size(self._input_bytes)
        self._partitions = config.partitions or default
        *self._first_tasks, self._map_tasks = accumulate(
            (len(divided.tasks) for divided in inputs), initial=0
        )
        self._shuffles = any(
            (config.reducer is not None, config.partitioner, config.sort_key, config.sort_values)
        )

    def write(self, parts: Callable[[int], Sink]) -> list[str]:
        """As the last step. `parts` makes a sink, given the number of its stage's first part."""
        if self._shuffles:
            return [self._reduce(parts(0))]
        if self._config.partitions is None and self._partitions > 1:
            return self._map_in_place(parts)
        # The number of parts is fixed, and that of map tasks follows the slots.
        stages = tuple(self._map_in_place(partial(InOrder, self._partitions, self._map_tasks)))
        return [self._add("write", Gather(stages, parts(0), self._budget_bytes), self._partitions, stages)]

    def keep(self) -> list[_Made]:
        """As the input of another step."""
        if self._shuffles:
            return [_Made(self._reduce(InOrder()), self._partitions, self._input_bytes)]
        stages = zip(self._map(lambda _: InOrder()), self._inputs, strict=True)
        return [_Made(stage, len(divided.tasks), divided.input_bytes) for stage, divided in stages]

    def _map(self, sink: Callable[[int], Sink]) -> list[str]:
        stages: list[str] = []
        for divided, first in zip(self._inputs, self._first_tasks, strict=True):
            settings = self._budget_bytes, self._side_files, self._allowance
            body = MapTask(divided.mapper, divided.feed, sink(first), *settings)
            codes = divided.mapper, body.sink.combiner if isinstance(body.sink, Shuffle) else None
            demand = self._demands.of(f"map {len(stages)}", *codes)
            stages.append(self._add("map", self._cached(body, divided), divided.tasks, divided.reads, demand))
        return stages

    def _map_in_place(self, sink: Callable[[int], Sink]) -> list[str]:
        """Into a sink that depends on a task's place in the job, which a cached task must not."""
        if not self._config.cache:
            return self._map(sink)
        mapped = zip(self._map(lambda _: InOrder()), self._first_tasks, self._inputs, strict=True)
        copies = [
            (Gather((stage,), sink(first), self._budget_bytes, aligned=True), stage, divided)
            for stage, first, divided in mapped
        ]
        return [self._add("copy", body, len(each.tasks), [Read(stage, True)]) for body, stage, each in copies]

    def _cached(self, body: MapTask, divided: Divided) -> StageBody:
        if not divided.cache_keys:
            return body
        from mapreduce.shipping.fingerprint import fingerprint

        files = self._side_files.files
        side_files = dict(zip(files, reuse.content_digests(list(files.values())), strict=True))
        # The fingerprint leaves out whatever names this run's own stages and files.
        sink = replace(body.sink, side_files=SideFiles()) if isinstance(body.sink, Shuffle) else body.sink
        feed = replace(body.feed, settled=None) if isinstance(body.feed, FileFeed) else body.feed
        recipe = fingerprint(replace(body, feed=feed, sink=sink, side_files=SideFiles()), side_files)
        return Cached(body, ByTask(recipe, divided.cache_keys))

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
        return self._add("reduce", body, tasks, stages, demand)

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
        return [
            self._add(
                "partition", sampling.Partition(stage, sink), tasks, [Read(stage, True), bounded], demand
            )
            for stage, _, tasks in each
        ]

    def _add(
        self, name: str, body: StageBody, tasks: list[Task] | int, reads: Any, demand: Demand | None = None
    ) -> str:
        config, demand = self._config, demand or self._demands.of(name)
        return self._builder.add(
            name, body, tasks, reads, timeout_s=config.task_timeout, speculate=config.speculate, demand=demand
        )
