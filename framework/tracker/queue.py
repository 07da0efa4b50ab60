"""The tasks of a stage that wait for a slot."""

from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable


class TaskQueue:
    """Holds a stage's waiting tasks in order, with a lane for each worker that some prefer.

    A task that prefers some workers goes to another only if that one steals it. Retries come first, each to
    any worker that suits it.
    """

    def __init__(self) -> None:
        self._waiting: dict[int, None] = {}
        self._retries: dict[int, None] = {}
        self._lanes: defaultdict[str | None, deque[int]] = defaultdict(deque)  # by preferred worker, or None

    def __len__(self) -> int:
        return len(self._waiting) + len(self._retries)

    def __contains__(self, task: int) -> bool:
        return task in self._waiting or task in self._retries

    def add(self, task: int, preferred: Iterable[str]) -> None:
        """Queue a task for these workers, or for any if there are none."""
        self._waiting[task] = None
        for lane in list[str | None](preferred) or [None]:
            self._lanes[lane].append(task)

    def retry(self, task: int) -> None:
        """Queue a task that has failed, ahead of all others."""
        self._retries[task] = None

    def remove(self, task: int) -> None:
        """Take a task out, if it is there."""
        self._waiting.pop(task, None)
        self._retries.pop(task, None)

    def take(self, worker: str, suits: Callable[[int], bool], *, steal: bool) -> int | None:
        """Remove and return the next task for a worker, or None if there is none that it may have.

        `suits` says whether a retry may go to it.
        """
        task = next(filter(suits, self._retries), None)
        if task is not None:
            del self._retries[task]
            return task
        for name in (worker, None, *(self._lanes if steal else ())):
            lane = self._lanes.get(name)
            while lane:
                task = lane.popleft()
                if task in self._waiting:  # Otherwise it has left through another lane.
                    del self._waiting[task]
                    return task
        return None

    def last(self, but: Container[int]) -> Iterable[int]:
        """Yield the waiting tasks from the back of the queue, without the retries and those in `but`."""
        return (task for task in reversed(self._waiting) if task not in but)
