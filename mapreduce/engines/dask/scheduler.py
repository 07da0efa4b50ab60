"""Sends one job's tasks and calls to Dask's workers, and puts all that comes back into one queue.

A spec is an attempt as Dask gets it. What comes back are events: the workers' heartbeats and requests, each
task's outcome, and errors that end the job. A worker that answers with a str is saying why the job has
failed.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any

import msgspec
from distributed import Client, Future, KilledWorker

from framework.errors import ClusterError
from framework.plan import Attempt
from framework.protocol.messages import VERSION
from mapreduce.engines.dask.placement import Placement
from mapreduce.engines.external.messages import Beat, Completed, Killed, TaskSpec, WaitingRequest, topic_of
from mapreduce.engines.external.scheduler import Scheduler, SchedulerEvent

CHECK_S = 60.0
RELEASE_S = 4.0
_GONE = "Job failed: the Dask scheduler is gone, or the Dask client was closed."


class DaskScheduler(Scheduler):
    """Runs each of a job's attempts as one Dask task."""

    def __init__(self, client: Client, job: str, scratch: str) -> None:
        super().__init__()
        self._client, self._job = client, job
        self._arguments = job, VERSION, scratch
        self._futures: dict[str, Future] = {}
        self._benched: set[str] = set()
        self._placement = Placement(client)
        self._in_task, self._beside_tasks = _by_value()
        client.subscribe_topic(topic_of(job), self._heard)

    def check(self) -> None:
        """Raise ClusterError if a worker cannot run the job. One that does not answer is left to Dask."""
        for answer in self._on_all_workers("check", CHECK_S):
            if isinstance(answer, str):
                raise ClusterError(answer)

    def submit(self, specs: Sequence[TaskSpec]) -> None:
        if self._client.status != "running":
            raise ClusterError(_GONE)
        for demand, alike in groupby(specs, lambda spec: spec.assignment.demand):
            for some, where in self._placement.divide(list(alike), demand, self._benched):
                self._submit(some, where)

    def _submit(self, specs: Sequence[TaskSpec], where: dict[str, Any]) -> None:
        attempts = [spec.assignment.attempt for spec in specs]
        futures = self._client.map(
            partial(self._in_task, "run", *self._arguments),
            [msgspec.msgpack.encode(spec) for spec in specs],
            key=list(map(_key, attempts)),
            **where,
        )
        for attempt, future in zip(attempts, futures, strict=True):
            self._futures[attempt.id] = future
            self._client.loop.add_callback(self._await, attempt.id, future)

    def avoid(self, worker: str) -> bool:
        """Keep the job's further tasks from a worker. Return False if the others cannot do without it."""
        self._benched.add(worker)
        return self._placement.can_do_without(self._benched)

    def next_event(self, timeout_s: float) -> SchedulerEvent:
        """Return the next event, None if there is none in time, or a ClusterError if Dask is gone."""
        if self._client.status != "running":
            return ClusterError(_GONE)
        event = super().next_event(timeout_s)
        if isinstance(event, Completed):
            self._placement.completed(event)
        return event

    def cancel(self, attempt: str) -> None:
        if future := self._futures.pop(attempt, None):
            future.release()

    def close(self) -> None:
        """Cancel the job's tasks, and have every worker end its processes."""
        for attempt in list(self._futures):
            self.cancel(attempt)
        if self._client.status == "running":
            self._on_all_workers("release", RELEASE_S)
            with suppress(Exception):  # The scheduler may have just gone.
                self._client.unsubscribe_topic(topic_of(self._job))

    def _on_all_workers(self, name: str, timeout_s: float) -> list[object]:
        """Call a function of the `worker` module on every worker, and return the answers.

        There are no answers if the call times out, or Dask's scheduler cannot be reached.
        """

        async def call() -> Any:
            return await self._client.run(self._beside_tasks, name, *self._arguments, on_error="return")

        try:
            return list(self._client.sync(call, callback_timeout=timeout_s).values())
        except OSError:
            return []

    def _heard(self, event: tuple[float, bytes]) -> None:
        """Queue an event that a worker has logged under the job's topic."""
        self.events.put(msgspec.msgpack.decode(event[1], type=Beat | WaitingRequest))

    async def _await(self, attempt: str, future: Future) -> None:
        """Wait for a Dask task, and queue its outcome unless it has been cancelled."""
        event: SchedulerEvent
        try:
            answer = await future
            refused = isinstance(answer, str)
            event = ClusterError(answer) if refused else msgspec.msgpack.decode(answer, type=Completed)
        except KilledWorker as error:
            event = Killed(attempt, error.allowed_failures + 1, error.last_worker.address)
        except (Exception, asyncio.CancelledError) as error:
            cause = f"Job failed: Dask could not run it. {type(error).__name__}: {error}"
            event = ClusterError(cause if self._client.status == "running" else _GONE)
        if attempt in self._futures:
            self.events.put(event)


def _key(attempt: Attempt) -> tuple[str, str]:
    """Return an attempt's Dask key. Dask groups tasks by its first part, and times them by its first word."""
    return f"mapreduce_{attempt.kind.replace(' ', '_')}-{attempt.job}{attempt.version:016x}", attempt.id


def _by_value() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return two functions that call into the `worker` module: from a task, and from `Client.run`.

    Local functions are pickled whole. So Dask's scheduler does not need mapreduce installed, and a worker
    that lacks it can say so.
    """

    def in_task(name: str, *arguments: Any, worker: Any = None) -> Any:
        import sys

        from distributed import get_worker

        worker = worker or get_worker()
        try:
            import mapreduce.engines.dask.worker as entries
        except ImportError as error:
            return (
                f"Job failed: Dask worker {worker.address} lacks the mapreduce package ({error}). "
                f"Install mapreduce with its dask extra for {sys.executable} on every worker."
            )
        return getattr(entries, name)(worker, *arguments)

    async def beside_tasks(name: str, *arguments: Any, dask_worker: Any) -> Any:
        import asyncio

        return await asyncio.to_thread(in_task, name, *arguments, worker=dask_worker)

    return in_task, beside_tasks
