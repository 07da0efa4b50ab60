"""Which task process has which of a machine's GPUs.

A process keeps its GPUs between attempts, since its model stays in their memory. It is ended before another
process gets one of them.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from framework.errors import ClusterError, WorkerFault
from framework.executor.processes import TaskProcess

POLL_S = 0.05


@dataclass(eq=False)
class Lease:
    """Some GPUs, and the one task process that may use them."""

    job: object  # compared only by identity
    step: str  # Another step gets a new process, so that two models never share a GPU's memory.
    gpus: tuple[str, ...]
    process: TaskProcess | None = None
    busy: bool = True


class Devices:
    """Leases a machine's GPUs to task processes. All the jobs of a worker share it."""

    def __init__(self, find: Callable[[], Sequence[str]]) -> None:
        self._find = find
        self._leases: list[Lease] = []  # the longest unused first
        self._changed = threading.Condition()

    @cached_property
    def _gpus(self) -> Sequence[str]:
        try:
            return self._find()
        except ClusterError as error:
            raise WorkerFault(f"Job failed: on its worker, {error}") from None

    def acquire(self, job: object, step: str, count: int, stopped: threading.Event) -> Lease:
        """Return a lease of `count` GPUs, with the step's idle process if it has one.

        It waits only for a dropped attempt to die, since the tracker hands out no more than there is.
        """
        if count > len(self._gpus):
            raise WorkerFault(f"Job failed: a task needs gpu={count}, and its worker has {len(self._gpus)}.")
        with self._changed:
            while (lease := self._take(job, step, count)) is None:
                if stopped.is_set():
                    raise WorkerFault("The attempt was stopped.")
                self._changed.wait(POLL_S)
            return lease

    def release(self, lease: Lease, process: TaskProcess | None) -> None:
        """End an attempt's use of a lease. If `process` is given, it stays for its step's next attempt."""
        with self._changed:
            self._leases.remove(lease)
            if process:
                lease.process, lease.busy = process, False
                self._leases.append(lease)
            self._changed.notify_all()

    def evict(self, job: object) -> None:
        """End the idle processes of a job."""
        with self._changed:
            for lease in [each for each in self._leases if not each.busy and each.job is job]:
                self._end(lease)

    def _take(self, job: object, step: str, count: int) -> Lease | None:
        """Return a lease, ending idle processes to make room, or None if too many GPUs are busy."""
        idle = [lease for lease in self._leases if not lease.busy]
        if own := next((lease for lease in idle if lease.job is job and lease.step == step), None):
            own.busy = True
            return own
        if len(self._free()) + sum(len(lease.gpus) for lease in idle) < count:
            return None
        while len(self._free()) < count:
            self._end(idle.pop(0))
        self._leases.append(Lease(job, step, self._free()[:count]))
        return self._leases[-1]

    def _free(self) -> tuple[str, ...]:
        """Return the GPUs that no lease has."""
        free = list(self._gpus)
        for lease in self._leases:
            for gpu in lease.gpus:
                free.remove(gpu)
        return tuple(free)

    def _end(self, lease: Lease) -> None:
        """Give up a lease, and end its process."""
        self._leases.remove(lease)
        if lease.process:
            lease.process.close()
