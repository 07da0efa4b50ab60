"""A number of tasks or partitions, which may be known only when earlier stages have run."""

from collections.abc import Callable

from msgspec import Struct

from framework.plan import Sizing


class TaskCount(Struct, frozen=True):
    """A number of tasks for each amount that earlier stages may emit. A fixed number is its only row.

    A shuffle's partitions are counted in the same way, since each gets one reduce task.
    """

    counts: tuple[tuple[int, int], ...]  # (least bytes emitted, number of tasks), ascending from 0 bytes
    by: tuple[str, ...] = ()  # those earlier stages, which have no names until they are lowered
    reason: str = ""  # why a shuffle's number is fixed, for `explain`

    @staticmethod
    def fixed(tasks: int, reason: str = "") -> "TaskCount":
        return TaskCount(((0, tasks),), reason=reason)

    @property
    def most(self) -> int:
        return max(tasks for _, tasks in self.counts)

    @property
    def sizing(self) -> Sizing | None:
        """The table from which the tracker chooses the number of tasks, or None if that is known already."""
        return Sizing(self.by, self.counts) if len(self.counts) > 1 else None

    def following(self, stages: tuple[str, ...]) -> "TaskCount":
        """Return this count, to be decided by what these stages emit."""
        return TaskCount(self.counts, stages, self.reason)

    def changed(self, change: Callable[[int], int]) -> "TaskCount":
        """Return the count that has `change(n)` tasks wherever this one has n."""
        counts: list[tuple[int, int]] = []
        for least_bytes, tasks in self.counts:
            if not counts or counts[-1][1] != change(tasks):
                counts.append((least_bytes, change(tasks)))
        return TaskCount(tuple(counts), self.by)


ONE_TASK = TaskCount.fixed(1)
