"""The engine that runs a job on a Dask cluster."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from distributed import Client

from framework.errors import ClusterError
from framework.system.limits import usable_cores
from mapreduce.engines.dask.scheduler import DaskScheduler
from mapreduce.engines.external.engine import ExternalEngine
from mapreduce.sizes import count_of

CONNECT_S = 10


class DaskEngine(ExternalEngine):
    """Runs a job on the Dask cluster at an address, or on that of the user's own client."""

    name = "dask"

    def __init__(self, cluster: object, scratch: str | os.PathLike[str] | None) -> None:
        super().__init__(scratch)
        with ExitStack() as cleanup:
            if isinstance(cluster, str):
                cluster = cleanup.enter_context(closing(_connect(cluster)))
            self._client: Client = cluster
            if not isinstance(self._client, Client) or self._client.asynchronous:
                raise ClusterError("cluster= takes a Dask client that blocks, such as Client(your_cluster).")
            if self._client.status != "running":
                raise ClusterError(f"The Dask client that was given as cluster= is {self._client.status}.")
            self._threads: dict[str, int] = self._client.nthreads()
            self._cleanup = cleanup.pop_all()

    def describe(self) -> str:
        workers, slots = count_of(len(self._threads), "worker"), count_of(sum(self._threads.values()), "slot")
        return f"on Dask at {self._client.scheduler.address}: {workers}, {slots}"

    def slots(self) -> int:
        return sum(self._threads.values()) or usable_cores()

    @contextmanager
    def open_scheduler(self, job: str, scratch: str) -> Iterator[DaskScheduler]:
        with closing(DaskScheduler(self._client, job, scratch)) as scheduler:
            scheduler.check()
            if not self._threads:
                print("Waiting for a Dask worker.", file=sys.stderr)
            yield scheduler


def _connect(cluster: str) -> Client:
    """Return a new client of the scheduler at dask://host:port, or raise ClusterError."""
    address = cluster.strip().removeprefix("dask://")
    if not re.fullmatch(r"(\w[\w.-]*|\[[\da-fA-F:]+\]):\d{1,5}", address):
        raise ClusterError(f"{cluster!r} is not a Dask scheduler's address. Write dask://host:port.")
    try:
        return Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"No Dask scheduler answered at {address}: {error}") from None
