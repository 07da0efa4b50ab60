"""One stage inside the tracker: what it follows from, and how far it has come."""

from dataclasses import dataclass, field
from itertools import islice

from framework.plan import PAIR_BYTES, Load, Location, Metrics, Stage
from framework.tracker.queue import TaskQueue
from framework.tracker.tasksets import Running, TaskSet
from framework.views import StageView


@dataclass(eq=False, slots=True)
class TrackedStage:
    stage: Stage
    digest: int
    total_bytes: int
    after: list["TrackedStage"] = field(default_factory=list)  # those it reads, and the one that added it
    followers: list["TrackedStage"] = field(default_factory=list)  # Each has this one in its `after`.
    index: int = 0  # among the job's stages
    ancestors: int = 0  # It has a bit for the index of each stage that this one follows from.
    version: int | None = None  # known once all of those are complete
    task_set: TaskSet = field(default_factory=TaskSet)
    queue: TaskQueue | None = None  # there while it can run
    earlier: Metrics | None = None
    counted: tuple[int, int] = (0, 0)  # how many of the results have been weighed, and their bytes

    @property
    def complete(self) -> bool:
        return self.version is not None and len(self.task_set.results) == len(self.stage.tasks)

    @property
    def readable(self) -> bool:
        return self.version is not None and len(self.task_set.holders) == len(self.stage.tasks)

    def holder_for(self, task: int, reader: "TrackedStage") -> tuple[str, Location]:
        """Where the blocks are that a task of an aligned stage reads."""
        return self.task_set.holders[task * len(self.stage.tasks) // len(reader.stage.tasks)]

    def metrics(self) -> Metrics:
        return self.task_set.metrics() if self.complete else self.task_set.metrics_so_far()

    def view(self) -> StageView:
        tasks, results, running = self.stage.tasks, self.task_set.results, self.task_set.running
        total_bytes = done_bytes = self.total_bytes
        begun = [tries[0] for task, tries in running.items() if task not in results]
        pairs = 0
        if not total_bytes and self.version is not None:
            # Its input is blocks, whose size was not known when it was planned.
            total_bytes, pairs = self._sent("block_bytes"), self._sent("pairs_shuffled")
            done_bytes = int(total_bytes * self._fraction_of_blocks(begun))
        elif not self.complete:
            done_bytes = self._finished_bytes() + sum(each.done_bytes for each in begun)
        done_bytes = min(done_bytes, total_bytes)
        placed = sum(1 for tries in running.values() if tries[0].view.worker)
        stage, counts = self.stage, (len(tasks), len(results), placed, total_bytes, done_bytes)
        return StageView(stage.name, *counts, stage.step, pairs, stage.role != "major", stage.label)

    def output_forecast(self) -> float:
        """The weight of all its blocks, going by the tasks that have finished."""
        stats = self.metrics().stats
        weight = stats.get("block_bytes", 0) + PAIR_BYTES * stats.get("pairs_shuffled", 0)
        return weight * len(self.stage.tasks) / max(1, len(self.task_set.results))

    def _sent(self, stat: str) -> int:
        return sum(int(other.task_set.metrics().stats.get(stat, 0)) for other in self.after)

    def _fraction_of_blocks(self, begun: list[Running]) -> float:
        """Tasks weigh what they have been given, and those that have yet to fetch it, the mean of that."""
        finished, tasks = len(self.task_set.results), len(self.stage.tasks)
        loaded = [each for each in begun if each.view.input_bytes]
        done = known = float(self.task_set.finished_weight)
        for each in loaded:
            weight = Load(each.view.input_bytes, each.view.pairs).weight
            known += weight
            done += weight * min(1, each.done_bytes / each.view.input_bytes)
        return done / known * (finished + len(loaded)) / tasks if known else finished / max(1, tasks)

    def _finished_bytes(self) -> int:
        results, (count, size_bytes) = self.task_set.results, self.counted
        newest = islice(reversed(results), len(results) - count)
        self.counted = len(results), size_bytes + sum(self.stage.tasks[task].size_bytes for task in newest)
        return self.counted[1]
