"""Counts one job's failures, each against its cause. Only a task's own faults use up its tries.

A worker that is to blame is benched: for a while it gets none of the job's tasks.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection

from msgspec import Struct, field

from framework.plan import Attempt

MAX_CRASHES = 4
MAX_CRASHED_TASKS = 8  # in a row on one worker, which is then the likelier cause
MAX_CLIENT_MISSES = 2
MAX_DAMAGED_TRIES = 4  # on one worker, to which a task returns only after it has tried the others
# A task that takes its machine down does so every time, while machines that come and go take any task.
MAX_LOSSES_IN_A_ROW = 6
MAX_LOSSES = 24
SUSPECT_AFTER_LOSSES = 3
# Unreadable input is not the reader's fault. But workers that never reach each other must not try for ever.
MAX_UNREADABLE = 12
UNREADABLE_S = 120.0
FIRST_BENCH_S = 2.0
LONGEST_BENCH_S = 60.0

TaskId = tuple[str, int]  # stage and number


class _Task(Struct):
    """Holds what has gone wrong with one task since it last finished."""

    avoid: dict[str, None] = field(default_factory=dict)  # workers on which it went wrong, the latest last
    unable: set[str] = field(default_factory=set)  # workers that could not run it
    stranded_since: float | None = None  # when no worker was first left to run it
    crashes: int = 0
    client_misses: int = 0  # tries in which it could not reach the client
    damaged_tries: Counter[str] = field(default_factory=Counter)  # by worker
    losses: set[int] = field(default_factory=set)  # the workers lost under it, numbered in order of leaving
    losses_in_a_row: int = 0
    unreadable: int = 0  # tries in which it could not read its input blocks
    unreadable_since: float = 0.0


class _Bench(Struct):
    """Says until when a worker gets none of the job's tasks, and how long the whole pause is."""

    until: float
    seconds: float


class Faults:
    """Holds what has gone wrong with one job's tasks, and on which workers.

    Methods that charge a task return its number of tries if it must be given up, and otherwise 0.
    """

    def __init__(self) -> None:
        self.benched: dict[str, _Bench] = {}  # A worker stays in this until it finishes a task again.
        self.causes: dict[str, str] = {}  # the latest reason, for each worker that has ever been benched
        self._damage: dict[str, str] = {}  # the last damage that was found on each worker
        # For each worker, the tasks that have crashed on it since it last finished one.
        self._crashed_on: defaultdict[str, set[TaskId]] = defaultdict(set)
        self._departures = 0  # how many workers have left
        self._tasks: defaultdict[TaskId, _Task] = defaultdict(_Task)

    def forget_tasks(self) -> None:
        """Forget the faults of tasks, since a checkpoint's stages may have the same names."""
        self._tasks.clear()

    def has_failed(self, task: TaskId) -> bool:
        """Return whether anything has gone wrong with the task since it last finished."""
        return task in self._tasks

    def has_crashed(self, task: TaskId) -> bool:
        """Return whether the task's process has died since it last finished."""
        return task in self._tasks and self._tasks[task].crashes > 0

    def is_suspect(self, task: TaskId) -> bool:
        """Return whether the task has lost so many workers that it may be what takes them down."""
        return task in self._tasks and len(self._tasks[task].losses) >= SUSPECT_AFTER_LOSSES

    def is_benched(self, worker: str, now: float) -> bool:
        """Return whether the worker must get no task yet. Once its time is up, its next task tests it."""
        return worker in self.benched and now < self.benched[worker].until

    def suits(self, task: TaskId, worker: str, usable: Callable[[], Collection[str]]) -> bool:
        """Return whether a task that has failed may go to this worker.

        It goes to one that it has not failed on, or else to the one that it failed on longest ago.
        """
        avoid = self._tasks[task].avoid
        if worker not in avoid:
            return True
        others = usable()
        if any(other not in avoid for other in others):
            return False
        return worker == next(other for other in avoid if other in others)

    def untried(self, task: TaskId, workers: Collection[str]) -> list[str]:
        """Return those of the workers on which the task has not gone wrong."""
        return [worker for worker in workers if worker not in self._tasks[task].avoid]

    def avoid(self, task: TaskId, worker: str) -> None:
        """Note that the task has just gone wrong on this worker."""
        self._tasks[task].avoid.pop(worker, None)
        self._tasks[task].avoid[worker] = None

    def crashed(self, task: TaskId) -> int:
        """Charge the task with the death of its process."""
        record = self._tasks[task]
        record.crashes += 1
        return record.crashes if record.crashes >= MAX_CRASHES else 0

    def crashes_everything(self, task: TaskId, worker: str, workers: Collection[str]) -> bool:
        """Note a crash on `worker`, and return whether many tasks crash there while some worker has none."""
        self._crashed_on[worker].add(task)
        is_many = len(self._crashed_on[worker]) >= MAX_CRASHED_TASKS
        return is_many and any(other not in self._crashed_on for other in workers)

    def found_damage(self, task: TaskId, worker: str, cause: str) -> int:
        """Charge the task with a try in which a file of the worker's came back damaged."""
        self._damage[worker] = cause
        tries = self._tasks[task].damaged_tries
        tries[worker] += 1
        return tries.total() if tries[worker] >= MAX_DAMAGED_TRIES else 0

    def missed_client(self, task: TaskId) -> int:
        """Charge the task with a try in which it could not reach the client."""
        record = self._tasks[task]
        record.client_misses += 1
        return record.client_misses if record.client_misses >= MAX_CLIENT_MISSES else 0

    def unreadable(self, task: TaskId, now: float) -> int:
        """Charge the task with a try in which it could not read its input blocks."""
        record = self._tasks[task]
        if not record.unreadable:
            record.unreadable_since = now
        record.unreadable += 1
        hopeless = record.unreadable >= MAX_UNREADABLE and now - record.unreadable_since > UNREADABLE_S
        return record.unreadable if hopeless else 0

    def has_lost_a_worker(self, task: TaskId) -> bool:
        """Return whether a worker has been lost while it ran this task."""
        return task in self._tasks and bool(self._tasks[task].losses)

    def worker_left(self, *, unprovoked: bool) -> None:
        """Reset the counts that a departure explains. `unprovoked` says that no task caused it."""
        self._departures += 1
        for record in self._tasks.values():
            record.unreadable = 0
            if unprovoked:
                record.losses_in_a_row = 0

    def lost_its_worker(self, task: TaskId) -> int:
        """Charge the task with the loss of the worker that has just left."""
        record = self._tasks[task]
        record.losses.add(self._departures)
        record.losses_in_a_row += 1
        hopeless = record.losses_in_a_row >= MAX_LOSSES_IN_A_ROW or len(record.losses) >= MAX_LOSSES
        return len(record.losses) if hopeless else 0

    def bench(self, worker: str, cause: str, now: float) -> None:
        """Keep the job's tasks from a worker for a time, which doubles until the worker is well."""
        if not self.is_benched(worker, now):  # Tasks that ran side by side count as one fault.
            last = self.benched.get(worker)
            seconds = min(2 * last.seconds, LONGEST_BENCH_S) if last else FIRST_BENCH_S
            self.benched[worker] = _Bench(now + seconds, seconds)
        self.causes[worker] = cause

    def none_can_run(self, task: TaskId, worker: str, workers: Collection[str], now: float) -> bool:
        """Note that `worker` could not run the task, and return whether no other is left to try."""
        unable = self._tasks[task].unable
        unable.add(worker)
        return all(other in unable or self.is_benched(other, now) for other in workers)

    def stranded_s(self, task: TaskId, now: float) -> float:
        """Return for how long no worker has been left to run the task. The first call starts the count."""
        record = self._tasks[task]
        if record.stranded_since is None:
            record.stranded_since = now
        return now - record.stranded_since

    def finished(self, attempt: Attempt, worker: str, started_at: float) -> None:
        """Clear the task and its worker of their faults, since the attempt has succeeded."""
        self._crashed_on.pop(worker, None)
        record = self._tasks.pop(id_of(attempt), None)
        if record and record.losses:
            # This task does not kill workers. If it lost one on which another task did not run, then
            # workers are dying by themselves, and that other task is not to blame either.
            for other in self._tasks.values():
                if not record.losses <= other.losses:
                    other.losses_in_a_row = 0
        if worker in self.benched and started_at >= self.benched[worker].until:
            del self.benched[worker]

    def warnings(self) -> tuple[str, ...]:
        """Return a line for each worker that was benched, and each on which damage was found."""
        benched = [f"Worker {worker} was benched: {cause}" for worker, cause in self.causes.items()]
        damaged = [f"A task of worker {worker} ran again: {cause}." for worker, cause in self._damage.items()]
        return (*benched, *damaged)


def id_of(attempt: Attempt) -> TaskId:
    """Return the task that this is an attempt at."""
    return attempt.stage, attempt.task
