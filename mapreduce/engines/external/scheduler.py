"""`Scheduler`, the interface through which one job uses an outside scheduler."""

import queue
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress

from framework.errors import ClusterError
from mapreduce.engines.external.messages import Beat, Completed, Killed, TaskSpec, WaitingRequest

# None only wakes the driver.
SchedulerEvent = Beat | WaitingRequest | Completed | Killed | ClusterError | None


class Scheduler(ABC):
    """Gives each spec to a `RemoteExecutor` on some worker, and puts all that comes back in `events`."""

    def __init__(self) -> None:
        self.events: queue.SimpleQueue[SchedulerEvent] = queue.SimpleQueue()

    @abstractmethod
    def submit(self, specs: Sequence[TaskSpec]) -> None:
        """Have the specs run, and return at once."""

    @abstractmethod
    def cancel(self, attempt: str) -> None:
        """Stop an attempt if it still runs, and never run it again."""

    def avoid(self, worker: str) -> bool:
        """Keep the job's further tasks from a worker. Return False if that fails, or there is no other."""
        return False

    def next_event(self, timeout_s: float) -> SchedulerEvent:
        """Return the next event, or None if there is none in time."""
        with suppress(queue.Empty):
            return self.events.get(timeout=timeout_s)
        return None
