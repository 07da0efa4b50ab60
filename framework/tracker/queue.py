"""The tasks of a stage that wait for a slot."""

from collections import defaultdict, deque
from collections.abc import Iterable


class TaskQueue:
    """In task order, but a task that prefers some workers goes to another only if that one steals it."""

    def __init__(self) -> None:
        self._waiting: set[int] = set()
        self._lanes: defaultdict[str | None, deque[int]] = defaultdict(deque)

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, task: int, preferred: Iterable[str]) -> None:
        self._waiting.add(task)
        for lane in list[str | None](preferred) or [None]:
            self._lanes[lane].append(task)

    def remove(self, task: int) -> None:
        self._waiting.discard(task)

    def take(self, worker: str, *, steal: bool) -> int | None:
        for name in (worker, None, *(self._lanes if steal else ())):
            lane = self._lanes.get(name)
            while lane:
                task = lane.popleft()
                if task in self._waiting:  # else it left through another lane
                    self._waiting.remove(task)
                    return task
        return None
