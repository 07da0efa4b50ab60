"""The functions that the client calls on a Dask worker: `check`, `run` and `release`.

Each returns bytes, or else a str that says why the job has failed.

A job has one executor on each worker, which runs its attempts in task processes. The worker's threads share
it through a lease, which closes it once the client has released the job or it has long been idle.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dask.config
import msgspec
from distributed import Reschedule

from framework.errors import ClusterError
from framework.executor.devices import Devices
from framework.home.scratch import named_root
from framework.plan import GPU
from framework.protocol.messages import VERSION
from framework.system.resources import find_gpus
from mapreduce.engines.external.executor import RemoteExecutor
from mapreduce.engines.external.messages import TaskSpec, topic_of
from mapreduce.engines.external.scratch import SharedScratch

IDLE_S = 30.0  # An executor is closed after so long unused, since a killed client never releases its job.


@dataclass(eq=False)
class _Lease:
    """Holds one job's executor on one worker, and counts the threads that are using it."""

    executor: RemoteExecutor | None = None
    users: int = 0
    released: bool = False  # The client has ended the job, so its attempts must stop.
    expiry: threading.Timer | None = None
    changed: threading.Condition = field(default_factory=threading.Condition)


_leases: dict[tuple[str, str], _Lease] = {}  # by worker too, since several may share a process
_devices: dict[str, Devices] = {}  # for each worker, shared by its jobs


def check(worker: Any, job: str, version: str, scratch: str) -> bytes | str:
    """Check that this worker can run the job.

    This also starts the template, the process that tasks are forked from, while the first are on their way.
    """
    try:
        with _leased(worker, job, version, scratch):
            return b""
    except ClusterError as error:
        return f"Job failed on Dask worker {worker.address}: {error}"


def run(worker: Any, job: str, version: str, scratch: str, spec: bytes) -> bytes | str:
    """Run one attempt, and return its `Completed`. If it was stopped, Dask is told to reschedule it."""
    task = worker.state.tasks.get(worker.get_current_task())

    def unwanted() -> bool:
        # Dask cannot stop a thread, so it only marks a task that was cancelled or whose client has died.
        return lease.released or task.state == "cancelled" or worker.status.name in ("closing", "closed")

    try:
        with _leased(worker, job, version, scratch) as lease:
            assert lease.executor
            outcome = lease.executor.run(msgspec.msgpack.decode(spec, type=TaskSpec), unwanted)
    except ClusterError as error:
        return f"Job failed on Dask worker {worker.address}: {error}"
    if outcome is None:
        raise Reschedule
    return msgspec.msgpack.encode(outcome)


def release(worker: Any, job: str, *_: str) -> bytes:
    """Stop the job's attempts, and return once none of its processes is left."""
    if lease := _leases.get((worker.address, job)):
        lease.released = True
        with lease.changed:
            lease.changed.wait_for(lambda: not lease.users)
            _expire(worker, job, lease)
    return b""


@contextmanager
def _leased(worker: Any, job: str, version: str, scratch: str) -> Iterator[_Lease]:
    """Use the job's executor, which is made if need be. It expires once it has been idle for IDLE_S."""
    if version != VERSION:
        raise ClusterError(f"It runs {VERSION}, and the client runs {version}. Install the same on both.")
    while True:
        lease = _leases.setdefault((worker.address, job), _Lease())
        with lease.changed:
            if _leases.get((worker.address, job)) is lease:  # Otherwise it has just expired.
                lease.users += 1
                break
    try:
        with lease.changed:
            lease.executor = lease.executor or RemoteExecutor(
                SharedScratch(scratch),
                worker.address,
                named_root() or Path(worker.local_directory),
                lambda event: worker.log_event(topic_of(job), msgspec.msgpack.encode(event)),
                _devices_of(worker),
                _nannys_thread_limits(),
            )
        yield lease
    finally:
        with lease.changed:
            lease.users -= 1
            if not lease.users:
                if lease.expiry:
                    lease.expiry.cancel()
                lease.expiry = threading.Timer(IDLE_S, _expire, (worker, job, lease))
                lease.expiry.daemon = True
                lease.expiry.start()
                lease.changed.notify_all()


def _devices_of(worker: Any) -> Devices:
    """Return the GPUs that the worker has declared to Dask."""
    if worker.address not in _devices:
        count = sum(int(n) for name, n in worker.state.total_resources.items() if name.lower() == GPU)
        # They are only looked for once a task needs one, so a wrong count harms no other job. Dask sees to
        # the count, so a task may have any that is free.
        _devices.setdefault(worker.address, Devices(lambda: max(find_gpus(count), find_gpus(), key=len)))
    return _devices[worker.address]


def _nannys_thread_limits() -> list[str]:
    """Return the environment variables by which Dask's nanny holds libraries to one thread.

    Our tasks must not inherit them, since a task's slots decide how many threads it gets.
    """
    settings = dask.config.get("distributed.nanny.pre-spawn-environ", {})
    limits = (name for name, value in settings.items() if name.endswith("_NUM_THREADS") and str(value) == "1")
    return [name for name in limits if os.environ.get(name) == "1"]


def _expire(worker: Any, job: str, lease: _Lease) -> None:
    """Close a job's executor, unless a thread is using it."""
    with lease.changed:
        if not lease.users and _leases.get((worker.address, job)) is lease:
            del _leases[worker.address, job]
            if lease.expiry:
                lease.expiry.cancel()
            if lease.executor:
                lease.executor.close()
