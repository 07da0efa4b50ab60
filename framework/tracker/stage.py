"""One stage inside the tracker: what it follows from, and how far it has come.

A stage follows from those that it reads and the one whose task added it, and from all that they follow from.
Those are its ancestors. Its version is a digest of its definition and of their results.
"""

from itertools import islice

from msgspec import Struct, field

from framework.plan import CALLS, PAIR_BYTES, RETRIES, Load, Metrics, Stage, Task
from framework.tracker.queue import TaskQueue
from framework.tracker.tasksets import Holder, Running, TaskSet
from framework.views import StageView


class TrackedStage(Struct, eq=False):
    """Holds a stage's place among the others, its present version, and the attempts at that version."""

    stage: Stage
    digest: int  # of the stage's definition
    index: int = 0  # among the job's stages
    added_by: "TrackedStage | None" = None  # None for a stage of the plan itself
    after: list["TrackedStage"] = field(default_factory=list)  # those it reads, and the one that added it
    followers: list["TrackedStage"] = field(default_factory=list)  # Each has this one in its `after`.
    sources: list["TrackedStage"] = field(default_factory=list)  # those in its `reads` and `later_reads`
    users: list["TrackedStage"] = field(default_factory=list)  # Each has this one in its `sources`.
    is_read_later: bool = False  # Some stage has it in its `later_reads`.
    ancestors: int = 0  # It has a bit for the index of each stage that this one follows from.
    version: int | None = None  # known once all its ancestors are complete
    tasks: tuple[Task, ...] = ()  # A sized stage has only as many as its present version calls for.
    task_set: TaskSet = field(default_factory=TaskSet)
    queue: TaskQueue | None = None  # None unless the stage can run
    earlier: Metrics | None = None  # the sum of its ancestors' metrics, once a task has needed it
    total_bytes: int = 0  # of its tasks' input files, and so 0 for a stage that reads only blocks
    # `freeing` sets these three.
    is_spent: bool = False  # Nothing can need its blocks again.
    is_anchor: bool = False  # Its blocks get a second copy, so that those of earlier stages can be freed.
    unanchored_bytes: int = 0  # of its blocks, and of its ancestors' back to the last anchor
    # `_finished_bytes` caches how many results it has counted, and the sum of their tasks' input.
    _weighed_results: int = 0
    _weighed_bytes: int = 0

    def __post_init__(self) -> None:
        self.begin_version(None, TaskSet())

    def begin_version(self, version: int | None, task_set: TaskSet, emitted_bytes: int = 0) -> None:
        """Move to another version. `emitted_bytes` decides how many tasks a sized stage then has."""
        self.version, self.task_set, self.earlier = version, task_set, None
        self.tasks = self.stage.tasks
        if self.stage.sizing:
            self.tasks = self.tasks[: self.stage.sizing.tasks_for(emitted_bytes)]
        self.total_bytes = sum(task.size_bytes for task in self.tasks)
        self._weighed_results = self._weighed_bytes = 0

    @property
    def complete(self) -> bool:
        """Whether every task has a result, even if its blocks are gone."""
        return self.version is not None and len(self.task_set.results) == len(self.tasks)

    @property
    def readable(self) -> bool:
        """Whether every task's blocks are on some worker."""
        return self.version is not None and len(self.task_set.holders) == len(self.tasks)

    @property
    def is_copied(self) -> bool:
        """Whether every task's blocks are on two workers."""
        return self.version is not None and len(self.task_set.copies) == len(self.tasks)

    @property
    def is_hidden(self) -> bool:
        """Whether it is a sized stage with no tasks, which people are not shown."""
        return self.stage.sizing is not None and not self.tasks

    def follows_from(self, other: "TrackedStage") -> bool:
        """Return whether `other` is among its ancestors."""
        return bool(self.ancestors >> other.index & 1)

    def holder_for(self, task: int, reader: "TrackedStage") -> Holder:
        """Return the holder of this stage's blocks for one task of `reader`, whose read is aligned."""
        return self.task_set.holders[task * len(self.tasks) // len(reader.tasks)]

    def metrics(self) -> Metrics:
        """Return the sum of the metrics of the tasks that have finished."""
        return self.task_set.metrics() if self.complete else self.task_set.metrics_so_far()

    def view(self) -> StageView:
        """Return how far the stage has come, for people."""
        results, running = self.task_set.results, self.task_set.running
        total_bytes = done_bytes = self.total_bytes
        begun = [tries[0] for task, tries in running.items() if task not in results]
        pairs = 0
        if not total_bytes and self.version is not None:
            # Its input is blocks, whose size was not known when it was planned.
            total_bytes, pairs = self._sent("block_bytes"), self._sent("pairs_shuffled")
            done_bytes = int(total_bytes * self._fraction_of_blocks(begun))
        elif not self.complete:
            done_bytes = self._finished_bytes() + sum(each.done_bytes for each in begun)
        return StageView(
            self.stage.name,
            tasks=len(self.tasks),
            finished=len(results),
            running=sum(1 for tries in running.values() if tries[0].view.worker),
            total_bytes=total_bytes,
            done_bytes=min(done_bytes, total_bytes),
            step=self.stage.step,
            pairs=pairs,
            is_minor=self.stage.role != "major",
            label=self.stage.label,
            kind=self.stage.kind,
            calls=self._counted(CALLS) + sum(each.load.calls for each in begun),
            retries=self._counted(RETRIES) + sum(each.load.retries for each in begun),
        )

    def _counted(self, stat: str) -> int:
        """Return the sum of one of the statistics of limited calls, over the tasks that have finished."""
        return (
            int(self.metrics().stats.get(stat, 0)) if self.stage.demand and self.stage.demand.permits else 0
        )

    def output_forecast(self) -> float:
        """Return the likely weight of all its blocks, going by the tasks that have finished."""
        stats = self.metrics().stats
        weight = stats.get("block_bytes", 0) + PAIR_BYTES * stats.get("pairs_shuffled", 0)
        return weight * len(self.tasks) / max(1, len(self.task_set.results))

    def _sent(self, stat: str) -> int:
        """Return the sum of a statistic over the stages that come directly before this one."""
        return sum(int(other.task_set.metrics().stats.get(stat, 0)) for other in self.after)

    def _fraction_of_blocks(self, begun: list[Running]) -> float:
        """Return how much of its input is done, for a stage that reads blocks.

        A task weighs what it has been given. One that has yet to fetch anything weighs the others' mean.
        """
        finished, tasks = len(self.task_set.results), len(self.tasks)
        loaded = [each for each in begun if each.view.input_bytes]
        done = known = float(self.task_set.finished_weight)
        for each in loaded:
            weight = Load(each.view.input_bytes, each.view.pairs).weight
            known += weight
            done += weight * min(1, each.done_bytes / each.view.input_bytes)
        if not known:
            return finished / max(1, tasks)
        return done / known * (finished + len(loaded)) / tasks

    def _finished_bytes(self) -> int:
        """Return the input of the finished tasks. Only those that are new since the last call are added."""
        results = self.task_set.results
        newest = islice(reversed(results), len(results) - self._weighed_results)
        self._weighed_bytes += sum(self.tasks[task].size_bytes for task in newest)
        self._weighed_results = len(results)
        return self._weighed_bytes
