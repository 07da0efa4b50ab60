"""Which task process has which of a machine's GPUs, or what share of one.

A process keeps its share between attempts, since its model stays in the GPU's memory. It is ended before
another process gets that share.
"""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from framework.errors import ClusterError, WorkerFault
from framework.executor.processes import TaskProcess
from framework.system import gpu_claims

POLL_S = 0.05
IDLE_S = 1.0  # A process that has had no task for so long gives way to another program that waits.
SILENT_WAIT_S = 5.0
_WAITING = b"Waiting for a GPU that another job or worker on this machine is using.\n"


@dataclass(eq=False)
class Lease:
    """Some GPUs or a share of one, and the one task process that may use that."""

    job: object  # compared only by identity
    step: str  # Another step gets a new process, so that no share ever holds two models.
    claims: list[gpu_claims.Claim]
    process: TaskProcess | None = None
    idle_since: float = 0.0

    @property
    def gpus(self) -> tuple[str, ...]:
        return tuple(claim.gpu for claim in self.claims)

    def end(self) -> None:
        """End its process, and only then give up its claims."""
        if self.process:
            self.process.close()
        for claim in self.claims:
            claim.file.close()


class Devices:
    """Leases a machine's GPUs to task processes. All the jobs of a worker share it."""

    def __init__(self, find: Callable[[], Sequence[str]]) -> None:
        self._find = find
        self._idle: list[Lease] = []  # the longest unused first
        self._lock = threading.Lock()
        self._is_watching = False

    @cached_property
    def _gpus(self) -> Sequence[str]:
        try:
            return self._find()
        except ClusterError as error:
            raise WorkerFault(f"Job failed: on its worker, {error}") from None

    def acquire(
        self, job: object, step: str, amount: float, stopped: threading.Event, say: Callable[[bytes], None]
    ) -> Lease:
        """Return a lease of this much, with the step's idle process if it has one.

        The tracker hands out no more than the worker has, but other programs on the machine may be using it.
        """
        if amount > len(self._gpus):
            raise WorkerFault(f"Job failed: a task needs gpu={amount}, and its worker has {len(self._gpus)}.")
        if lease := self._take(job, step, amount):
            return lease
        say_at = time.monotonic() + SILENT_WAIT_S
        with gpu_claims.begin_waiting():
            while not stopped.wait(POLL_S):
                if lease := self._take(job, step, amount):
                    return lease
                if time.monotonic() > say_at:
                    say(_WAITING)
                    say_at = float("inf")
        raise WorkerFault("The attempt was stopped.")

    def release(self, lease: Lease, process: TaskProcess | None) -> None:
        """End an attempt's use of a lease. If `process` is given, it stays for its step's next attempt."""
        lease.process, lease.idle_since = process, time.monotonic()
        if not process:
            lease.end()
            return
        with self._lock:
            self._idle.append(lease)
            if not self._is_watching:
                self._is_watching = True
                threading.Thread(target=self._give_way, daemon=True).start()

    def evict(self, job: object) -> None:
        """End the idle processes of a job."""
        with self._lock:
            self._end([lease for lease in self._idle if lease.job is job])

    def _take(self, job: object, step: str, amount: float) -> Lease | None:
        """Return a lease, ending idle processes to make room, or None if too much is in use."""
        with self._lock:
            if own := next((each for each in self._idle if each.job is job and each.step == step), None):
                self._idle.remove(own)
                return own
            while not (claims := gpu_claims.claim(self._gpus, amount)) and self._idle:
                self._end(self._idle[:1])
            return Lease(job, step, claims) if claims else None

    def _give_way(self) -> None:
        """End the processes that have been idle for a while whenever anyone waits, until none is idle."""
        while True:
            time.sleep(IDLE_S)
            with self._lock:
                stale = [lease for lease in self._idle if time.monotonic() - lease.idle_since > IDLE_S]
                if stale and gpu_claims.is_anyone_waiting():
                    self._end(stale)
                if not self._idle:
                    self._is_watching = False
                    return

    def _end(self, leases: list[Lease]) -> None:
        for lease in leases:
            self._idle.remove(lease)
            lease.end()
