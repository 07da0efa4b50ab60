"""A stage's number of tasks, which may be known only when earlier stages have run."""

from collections.abc import Callable

from msgspec import Struct

from framework.plan import Sizing


class TaskCount(Struct, frozen=True):
    """A number of tasks for each amount that the stages in `by` may emit."""

    counts: tuple[tuple[int, int], ...]  # (least bytes emitted, number of tasks), ascending from 0 bytes
    by: tuple[str, ...] = ()

    @staticmethod
    def fixed(tasks: int) -> "TaskCount":
        return TaskCount(((0, tasks),))

    @property
    def most(self) -> int:
        return max(tasks for _, tasks in self.counts)

    @property
    def sizing(self) -> Sizing | None:
        """The table from which the tracker chooses the number of tasks, or None if that is known already."""
        return Sizing(self.by, self.counts) if len(self.counts) > 1 else None

    def changed(self, change: Callable[[int], int]) -> "TaskCount":
        """Return the count that has `change(n)` tasks wherever this one has n."""
        counts: list[tuple[int, int]] = []
        for least_bytes, tasks in self.counts:
            if not counts or counts[-1][1] != change(tasks):
                counts.append((least_bytes, change(tasks)))
        return TaskCount(tuple(counts), self.by)


class Added(Struct, frozen=True):
    """A stage that is in the plan."""

    name: str
    count: TaskCount
