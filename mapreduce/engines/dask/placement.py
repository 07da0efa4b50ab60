"""Chooses the Dask workers that a task may go to: by their resources, health, and what they have set up.

A worker is benched once a task has failed there by the worker's own fault, and the job then avoids it.

A setup is the name of what a task leaves ready in its process, such as a loaded model. A later task with the
same setup can use that process as it is.
"""

import inspect
import math
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from distributed import Client

from framework.errors import ClusterError
from framework.plan import CPU, GPU, Demand, TaskResult
from mapreduce.engines.external.messages import Completed, TaskSpec, attempt_of

Workers = dict[str, dict[str, float]]  # the resources at each address


class Placement:
    """Turns a job's demands and benched workers into Dask's restrictions on where a task runs."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._needs: dict[str, dict[str, float]] = {}  # of each step, as Dask's workers spell them
        self._setups: dict[str, str] = {}  # the `Demand.setup` of each attempt that has not completed
        # For each setup, this has the worker of each idle process that has been through it.
        self._warm: defaultdict[str, list[str]] = defaultdict(list)

    def divide(
        self, specs: list[TaskSpec], demand: Demand | None, benched: Collection[str]
    ) -> Iterator[tuple[list[TaskSpec], dict[str, Any]]]:
        """Yield the specs in groups, each with the keywords for `Client.map` that say where it may run."""
        needs = self._needs_of(demand) if demand and demand.needs else {}
        where: dict[str, Any] = {"resources": needs or None}
        if benched and (well := _able(self._workers(), needs, benched)):
            # Other workers are allowed, or tasks would wait for ever if the healthy ones left. But Dask would
            # then ignore `resources` too, so that holds only for tasks with no needs.
            where |= {"workers": well, "allow_other_workers": not needs}
        if demand and demand.setup and demand.concurrency and not needs:
            # Tasks go where a process is set up already. With fewer tasks than threads, Dask would take them
            # round all its workers, and each would have to set up.
            self._setups |= {spec.assignment.attempt.id: demand.setup for spec in specs}
            warm = self._warm[demand.setup]
            while specs and warm:
                worker = warm.pop()
                if worker not in benched:
                    yield [specs.pop(0)], {"workers": [worker], "allow_other_workers": True}
        if specs:
            yield specs, where

    def completed(self, event: Completed) -> None:
        """Note that a worker now has an idle process that is set up, if the attempt left one."""
        setup = self._setups.pop(attempt_of(event.beat.run), None)
        if setup and isinstance(event.report, TaskResult):
            self._warm[setup].append(event.beat.worker)

    def can_do_without(self, benched: Collection[str]) -> bool:
        """Return whether the other workers can meet all the needs that the job has had."""
        workers = self._workers()
        return all(_able(workers, needs, benched) for needs in ({}, *self._needs.values()))

    def _needs_of(self, demand: Demand) -> dict[str, float]:
        """Return a demand's needs as Dask spells them. The first time, say if no worker has them."""
        if demand.step not in self._needs:
            workers = self._workers()
            # Dask's own manual writes these two in capitals.
            spellings = {GPU: "GPU", CPU: "CPU"} | {n.lower(): n for has in workers.values() for n in has}
            needs = self._needs[demand.step] = {spellings.get(n, n): k for n, k in demand.needs.items()}
            if not _able(workers, needs, ()):
                flag = ",".join(f"{name}={math.ceil(amount)}" for name, amount in needs.items())
                advice = f"Start one with `dask worker --resources {flag}`."
                print(f"Waiting for a Dask worker that has {demand.describe()}. {advice}", file=sys.stderr)
        return self._needs[demand.step]

    def _workers(self) -> Workers:
        """Ask Dask's scheduler for its workers and their resources."""
        get_info = self._client.scheduler_info
        # Newer releases of Dask list only five workers unless they are asked for all.
        everyone = {"n_workers": -1} if "n_workers" in inspect.signature(get_info).parameters else {}
        try:
            workers = get_info(**everyone)["workers"]
        except OSError as error:
            raise ClusterError(f"Job failed: the Dask scheduler did not answer. {error}") from None
        return {address: worker["resources"] for address, worker in workers.items()}


def _able(workers: Workers, needs: dict[str, float], benched: Collection[str]) -> list[str]:
    """Return the addresses of the workers that have what is needed, and are not benched."""
    well = ((address, has) for address, has in workers.items() if address not in benched)
    return [address for address, has in well if all(has.get(name, 0) >= n for name, n in needs.items())]
