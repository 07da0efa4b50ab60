"""The attempts at one version of one stage."""

from collections import deque
from typing import NamedTuple

from msgspec import Struct, field

from framework.plan import Attempt, Continue, Load, Location, Metrics, Stage, TaskResult
from framework.protocol.orders import Holding, Locate, Progress
from framework.tracker.medians import median
from framework.views import AttemptView

STRAGGLER_FACTOR = 1.5  # An attempt straggles once it has taken so many times as long as expected.
STRAGGLER_MIN_S = 1.0
STRAGGLER_SAMPLE = 101  # how many of the latest results that expectation is based on


class Holder(NamedTuple):
    """A worker that has a task's blocks, and where readers find them."""

    worker: str
    location: Location


class Running(Struct, eq=False):
    """An attempt that holds a slot."""

    attempt: Attempt
    worker: str  # whose slot it holds, which may be an outside scheduler
    view: AttemptView  # Its worker is empty until an outside scheduler has placed it.
    done_bytes: int = 0
    load: Load = Load()
    holding: Holding = Holding()  # as it has last reported
    allowed: int = 0  # the permits that it was last told of
    heeded_pause_s: float = 0  # the latest that it has asked for

    def note(self, progress: Progress) -> None:
        """Take in what the attempt has reported of its progress."""
        self.done_bytes, self.load, self.holding = progress.done_bytes, progress.load, progress.holding
        self.view.note(progress.load)


class TaskSet(Struct, eq=False):
    """Holds the results, blocks and running attempts of one version of a stage.

    A stage that reads changed input gets a new version, and so a new task set. Nothing is ever invalidated:
    results built from old blocks stay in a task set that no stage points to.

    The public dicts are by task number. A witness is a worker that remembers a result for the next master,
    once its blocks are freed.
    """

    results: dict[int, TaskResult] = field(default_factory=dict)
    holders: dict[int, Holder] = field(default_factory=dict)  # no entry once blocks are gone
    copies: dict[int, Holder] = field(default_factory=dict)  # of those blocks, on other workers
    witnesses: dict[int, tuple[str, ...]] = field(default_factory=dict)  # the ids of those workers
    least_witnesses: int = 0  # Every result has at least so many witnesses.
    running: dict[int, list[Running]] = field(default_factory=dict)
    added: dict[int, tuple[Stage, ...]] = field(default_factory=dict)  # the stages that each task has added
    digest: int = 0  # the XOR of the results' digests, which does not depend on their order
    finished_weight: int = 0  # the sum of the weights of the results' loads
    _task_of: dict[str, int] = field(default_factory=dict)  # the task of each attempt that has held blocks
    _recent: deque[TaskResult] = field(default_factory=lambda: deque(maxlen=STRAGGLER_SAMPLE))
    _summands: list[Metrics] = field(default_factory=list)  # what `metrics_so_far` has to add up
    _locate: Locate | None = None
    _metrics: Metrics | None = None

    def accept(self, result: TaskResult, worker: str, address: str) -> bool:
        """Count a result whose blocks are on `worker`. Return whether it replaces one that differs."""
        task = result.attempt.task
        self.holders[task] = Holder(worker, Location(result.attempt.id, address, result.content))
        self._task_of[result.attempt.id] = task
        self._recent.append(result)
        self._locate = None
        return self._record(result)

    def accept_freed(self, result: TaskResult, witness: str) -> None:
        """Count a result whose blocks were freed, unless the task has blocks or a later freed result."""
        task = result.attempt.task
        if task not in self.holders and not self.has_freed_a_later(result):
            self._record(result)
        if self.results[task].digest == result.digest:
            self.witnesses[task] = (*self.witnesses.get(task, ()), witness)

    def has_freed_a_later(self, result: TaskResult) -> bool:
        """Return whether the task has been run since, with another result, which has been freed.

        Later stages were then built from the freed result. The order is judged by the workers' clocks, but a
        wrong clock can only cost the time to run those stages again.
        """
        if result.attempt.task not in self.witnesses:
            return False
        freed = self.results[result.attempt.task]
        return freed.digest != result.digest and freed.started_at >= result.started_at

    def accept_copy(self, result: TaskResult, worker: str, address: str) -> bool:
        """Take a second attempt's blocks as the copy of a task's own. Return False if they cannot serve."""
        task = result.attempt.task
        is_alike = self.results[task].digest == result.digest
        if not is_alike or task in self.copies or self.holders[task].worker == worker:
            return False
        self.copies[task] = Holder(worker, Location(result.attempt.id, address, result.content))
        return True

    def _record(self, result: TaskResult) -> bool:
        """Make this the result of its task. Return whether it replaces one that differs."""
        task = result.attempt.task
        old = self.results.get(task)
        if old and old.digest == result.digest:
            return False
        self.results[task] = result
        self.digest ^= result.digest
        self.finished_weight += result.load.weight
        self._metrics = None
        if old:
            self.digest ^= old.digest
            self.finished_weight -= old.load.weight
            self.added.pop(task, None)
            self.witnesses.pop(task, None)
            self.least_witnesses = 0
            self._summands = [each.metrics for each in self.results.values()]
        else:
            self._summands.append(result.metrics)
        if isinstance(result.continuation, Continue) and not result.continuation.checkpoint:
            self.added[task] = result.continuation.stages
        return old is not None

    def lose(self, attempt: str) -> tuple[int, str] | None:
        """Forget an attempt's blocks. Return their task and worker, if they still counted here."""
        task = self._task_of.pop(attempt, None)
        if task is None or task not in self.holders or self.holders[task].location.attempt != attempt:
            return None
        holder = self.holders[task].worker
        self.fall_back(task)
        return task, holder

    def lose_worker(self, worker: str) -> None:
        """Forget the blocks, copies and freed results that a worker had."""
        self.copies = {task: copy for task, copy in self.copies.items() if copy.worker != worker}
        for task in [task for task, (holder, _) in self.holders.items() if holder == worker]:
            self.fall_back(task)
        for task, witnesses in self.witnesses.items():
            if worker in witnesses:
                self.witnesses[task] = tuple(other for other in witnesses if other != worker)
                self.least_witnesses = 0

    def free(self, task: int) -> list[Holder]:
        """Forget a task's blocks and their copy, and return who had them."""
        holders = [each.pop(task) for each in (self.holders, self.copies) if task in each]
        for holder in holders:
            self._task_of.pop(holder.location.attempt, None)
        self._locate = None
        return holders

    def fall_back(self, task: int) -> None:
        """Forget the holder of a task's blocks, and put their copy in its place if there is one."""
        del self.holders[task]
        if copy := self.copies.pop(task, None):
            self.holders[task] = copy
            self._task_of[copy.location.attempt] = task
            self._locate = None

    def locate(self, job: str, stage: str) -> Locate:
        """Return the order that says where all the blocks are.

        It is the same object until a holder changes, so callers can tell by `is` what is new.
        """
        if self._locate is None:
            self._locate = Locate.of(
                job, stage, [self.holders[task].location for task in range(len(self.results))]
            )
        return self._locate

    def metrics(self) -> Metrics:
        """Return the sum of the results' metrics."""
        if self._metrics is None:
            # In task order, so that sums of floats and lists of notes do not depend on timing.
            self._metrics = Metrics.sum(self.results[task].metrics for task in sorted(self.results))
        return self._metrics

    def metrics_so_far(self) -> Metrics:
        """Return the sum of the results' metrics in order of arrival. A call adds only the new ones."""
        self._summands = [Metrics.sum(self._summands)]
        return self._summands[0]

    def stragglers(self, stage: Stage, now: float) -> list[Running]:
        """Return the attempts with no rival that are much slower than their size predicts, oldest first."""
        if not (stage.speculate and self._recent and self.running):
            return []
        usual_s = median(result.seconds for result in self._recent)
        usual_bytes = median(stage.tasks[result.attempt.task].size_bytes for result in self._recent) or 1

        def late(running: Running) -> bool:
            expected_s = usual_s * max(1, stage.tasks[running.attempt.task].size_bytes / usual_bytes)
            return now - running.view.started_at > max(STRAGGLER_MIN_S, STRAGGLER_FACTOR * expected_s)

        return [tries[0] for tries in self.running.values() if len(tries) == 1 and late(tries[0])]
