"""One job's use of a Dask client: tasks and calls go out, and all that comes back goes into one queue."""

import asyncio
import queue
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import msgspec
from distributed import Client, Future, KilledWorker

from framework.errors import ClusterError
from framework.messages import VERSION
from framework.plan import Attempt
from mapreduce.engines.dask.messages import Asked, Beat, Errand, Outcome, topic_of

CHECK_S = 60.0
RELEASE_S = 4.0
_GONE = "Job failed: the Dask scheduler is gone, or the Dask client was closed."


@dataclass(frozen=True)
class Killed:
    """Dask has given an attempt up, because its workers kept dying."""

    attempt: str
    tries: int
    worker: str


Arrival = Beat | Asked | Outcome | Killed | ClusterError | None


class Link:
    def __init__(self, client: Client, job: str, scratch: str) -> None:
        self.arrivals: queue.SimpleQueue[Arrival] = queue.SimpleQueue()
        self._client, self._job = client, job
        self._arguments = job, VERSION, scratch
        self._futures: dict[str, Future] = {}
        self._benched: set[str] = set()
        self._submissions = count()
        self._in_task, self._beside_tasks = _by_value()
        client.subscribe_topic(topic_of(job), self._heard)

    def check(self) -> None:
        """Of the workers that are there now. One that does not answer is left to Dask."""
        for answer in self._on_all_workers("check", CHECK_S):
            if isinstance(answer, str):
                raise ClusterError(answer)

    def submit(self, errands: Sequence[Errand]) -> None:
        if self._client.status != "running":
            raise ClusterError(_GONE)
        attempts = [errand.assignment.attempt for errand in errands]
        submission, well = next(self._submissions), self._well() if self._benched else []
        futures = self._client.map(
            partial(self._in_task, "run", *self._arguments),
            [msgspec.msgpack.encode(errand) for errand in errands],
            key=[(*_key(attempt), submission) for attempt in attempts],
            workers=well or None,
            allow_other_workers=bool(well),  # or the tasks would wait for ever if those workers left
        )
        for attempt, future in zip(attempts, futures, strict=True):
            self._futures[attempt.id] = future
            self._client.loop.add_callback(self._await, attempt.id, future)

    def bench(self, worker: str) -> bool:
        """Keep the job's further tasks from a worker. False if there is no other."""
        self._benched.add(worker)
        return bool(self._well())

    def _well(self) -> list[str]:
        return [worker for worker in self._client.nthreads() if worker not in self._benched]

    def receive(self, timeout_s: float) -> Arrival:
        if self._client.status != "running":
            return ClusterError(_GONE)
        with suppress(queue.Empty):
            return self.arrivals.get(timeout=timeout_s)
        return None

    def forget(self, attempt: str) -> None:
        """Stops it if it still runs. If it has ended, Dask will not run it again for a lost worker."""
        if future := self._futures.pop(attempt, None):
            future.release()

    def close(self) -> None:
        for attempt in list(self._futures):
            self.forget(attempt)
        if self._client.status == "running":
            self._on_all_workers("release", RELEASE_S)
            with suppress(Exception):  # the scheduler has just gone
                self._client.unsubscribe_topic(topic_of(self._job))

    def _on_all_workers(self, name: str, timeout_s: float) -> list[object]:
        async def call() -> Any:
            return await self._client.run(self._beside_tasks, name, *self._arguments, on_error="return")

        try:
            return list(self._client.sync(call, callback_timeout=timeout_s).values())
        except OSError:
            return []

    def _heard(self, event: tuple[float, bytes]) -> None:
        self.arrivals.put(msgspec.msgpack.decode(event[1], type=Beat | Asked))

    async def _await(self, attempt: str, future: Future) -> None:
        arrival: Arrival
        try:
            answer = await future
            refused = isinstance(answer, str)
            arrival = ClusterError(answer) if refused else msgspec.msgpack.decode(answer, type=Outcome)
        except KilledWorker as error:
            arrival = Killed(attempt, error.allowed_failures + 1, error.last_worker.address)
        except (Exception, asyncio.CancelledError) as error:
            cause = f"Job failed: Dask could not run it. {type(error).__name__}: {error}"
            arrival = ClusterError(cause if self._client.status == "running" else _GONE)
        if attempt in self._futures:
            self.arrivals.put(arrival)


def _key(attempt: Attempt) -> tuple[str, str]:
    """Dask groups tasks by the first part, and learns how long they take from its first word."""
    return f"mapreduce_{attempt.stage.split()[0]}-{attempt.job}{attempt.version:016x}", attempt.id


def _by_value() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Local functions are pickled whole: the scheduler needs no package, and a worker can say it has none."""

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
