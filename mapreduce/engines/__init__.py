"""Where a plan runs, and how that is chosen."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import ClassVar

from framework.errors import ClusterError
from framework.home import Home
from framework.plan import Plan
from framework.views import JobView, Update

PRELOAD = (
    "mapreduce.tasks.bodies",
    "mapreduce.tasks.commit",
    "mapreduce.tasks.survey",
    "mapreduce.files.local",
    "mapreduce.shipping.unpacking",
    "mapreduce.shipping.environment",
    "mapreduce.shipping.settings",
)
TASK_MEMORY_BYTES = 512 << 20

Serve = Callable[[str, bytes], bytes]  # answers a task's call to a service on the client
Show = Callable[[Update], None]


class Engine(ABC):
    """Runs one job. Methods may raise ClusterError."""

    name: ClassVar[str]  # as in `result.engine`
    outlives_client: ClassVar[bool] = False
    inline = False

    @abstractmethod
    def describe(self) -> str:
        """Completes "Job ID runs ..." on the first line."""

    @abstractmethod
    def slots(self) -> int:
        """How many tasks can run at once, or a guess. At least 1."""

    def slot_bytes(self) -> int | None:
        """The memory for each slot of the smallest worker, if that is known."""
        return None

    def task_memory_bytes(self, usual_bytes: int = TASK_MEMORY_BYTES) -> int:
        """What a task may hold unless the job says otherwise. Half a slot is left to the user's code."""
        return min(usual_bytes, (self.slot_bytes() or 2 * usual_bytes) // 2)

    def hosts(self) -> dict[str, tuple[str, ...]]:
        """The ids of the workers on each machine, if tasks can be steered to them."""
        return {}

    def store_token(self) -> str | None:
        """The way to the store that the job uses. None for this home's."""
        return None

    @abstractmethod
    def scratch_root(self) -> Path:
        """Where the client keeps a job's Items, and a result that has no folder."""

    @abstractmethod
    def start(self, plan: Plan, serve: Serve) -> None:
        """Returns once the job is accepted."""

    def attach(self, job: str) -> JobView | None:
        """Instead of `start`: take up a job that another process submitted, if it is known here."""
        return None

    @abstractmethod
    def follow(self, show: Show) -> JobView:
        """Returns once the job has ended. `show` should hear of it several times a second."""

    @abstractmethod
    def cancel(self) -> None:
        """From any thread. `follow` then returns soon."""

    @abstractmethod
    def close(self) -> None: ...


def choose_engine(cluster: object = None, scratch: str | os.PathLike[str] | None = None) -> Engine:
    """A cluster that is named and cannot be reached is an error, never a reason to run here."""
    if cluster is None:
        cluster = os.environ.get("MAPREDUCE_CLUSTER") or os.environ.get("MAPREDUCE_TOKEN") or None
    if isinstance(cluster, Engine):
        return cluster
    if cluster is None and Home().alive():
        from mapreduce.engines.cluster import home_engine

        if engine := home_engine(scratch):
            return engine
    if cluster is None or cluster in ("local", "inline"):
        from mapreduce.engines.local import LocalEngine

        return LocalEngine(inline=cluster == "inline", scratch=scratch)
    if not isinstance(cluster, str):
        if not hasattr(cluster, "scheduler_info"):
            raise ClusterError(f"cluster= takes a string or a Dask client, not a {type(cluster).__name__}.")
        module = "dask"
    elif not (module := next((m for start, m in _MODULES.items() if cluster.strip().startswith(start)), "")):
        raise ClusterError(
            "The cluster must be local, inline, a join token, ssh://hosts or dask://host:port."
        )
    chosen: Engine = import_module(f"mapreduce.engines.{module}").open_engine(cluster, scratch)
    return chosen


_MODULES = {"mr1-": "cluster", "ssh://": "ssh", "dask://": "dask"}
