"""Where a plan runs, and how that is chosen."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from framework.errors import ClusterError
from framework.home.location import has_had_nodes
from framework.system.limits import default_slots
from mapreduce.planning.target import PRELOAD, Target

if TYPE_CHECKING:
    from framework.plan import Plan
    from framework.protocol.orders import Serve
    from framework.views import JobView, Update

Show = Callable[["Update"], None]


class Engine(Target):
    """Runs one job. Methods may raise ClusterError.

    An engine is also a `Target`, which planning asks about such things as the number of slots.
    """

    @abstractmethod
    def describe(self) -> str:
        """Return the words that complete "Job ID runs ...", the first line that the user is shown."""

    @abstractmethod
    def start(self, plan: Plan, serve: Serve) -> None:
        """Hand the plan over, and return once it is accepted. `serve` answers its tasks' requests."""

    def withdraw(self) -> None:
        """Take back a job that `start` may have handed over, and that nobody is going to follow."""
        return

    def attach(self, job: str) -> JobView | None:
        """Take up a job that another process submitted, in place of `start`. Return None if it is unknown."""
        return None

    @abstractmethod
    def follow(self, show: Show) -> JobView:
        """Wait for the job to end, and return its last view. `show` gets several updates a second."""

    @abstractmethod
    def cancel(self) -> None:
        """Cancel the job, so that `follow` returns soon. Any thread may call it."""

    @abstractmethod
    def close(self) -> None:
        """End the processes and connections that the engine has started."""


def named_cluster() -> str | None:
    """Return the cluster that the environment names, if it names one."""
    return os.environ.get("MAPREDUCE_CLUSTER") or os.environ.get("MAPREDUCE_TOKEN") or None


def _is_running_in_home() -> bool:
    """Return whether a node is running in this machine's home."""
    if not has_had_nodes():
        return False
    from framework.home.folders import Home

    return Home().alive()


def choose_engine(
    cluster: object = None,
    scratch: str | os.PathLike[str] | None = None,
    slots: int | None = None,
    preload: Sequence[str] = PRELOAD,
) -> Engine:
    """Return the engine that `cluster=` asks for.

    By default that is the cluster which the environment names, or else one that is running in this machine's
    home, or else the embedded engine. A cluster that is named and cannot be reached is an error, never a
    reason to run here. `slots` is the most that the embedded engine may use, and `preload` names the modules
    that it begins to load for its tasks at once.
    """
    if cluster is None:
        cluster = named_cluster()
    if isinstance(cluster, Engine):
        return cluster
    if cluster is None and _is_running_in_home():
        from mapreduce.engines.cluster import home_engine

        if engine := home_engine(scratch):
            return engine
    if cluster is None or cluster in ("local", "inline"):
        from mapreduce.engines.local import LocalEngine

        if slots:
            slots = min(slots, default_slots())
        return LocalEngine(inline=cluster == "inline", scratch=scratch, slots=slots, preload=preload)
    if not isinstance(cluster, str):
        if not hasattr(cluster, "scheduler_info"):  # This tells a Dask client without importing Dask.
            raise ClusterError(f"cluster= takes a string or a Dask client, not a {type(cluster).__name__}.")
        return _dask_engine(cluster, scratch)
    if cluster.strip().startswith("mr1-"):  # It is a join token.
        from mapreduce.engines.cluster import ClusterEngine, connect

        return ClusterEngine(connect(cluster), scratch)
    if cluster.strip().startswith("ssh://"):
        from mapreduce.engines.ssh.engine import SshEngine

        return SshEngine(cluster, scratch)
    if cluster.strip().startswith("dask://"):
        return _dask_engine(cluster, scratch)
    raise ClusterError("The cluster must be local, inline, a join token, ssh://hosts or dask://host:port.")


def _dask_engine(cluster: object, scratch: str | os.PathLike[str] | None) -> Engine:
    """Return the engine for a Dask client or address, or say how to install Dask."""
    try:
        from mapreduce.engines.dask.engine import DaskEngine
    except ModuleNotFoundError as error:
        advice = "Running on Dask needs the `dask` extra, or `pip install distributed`"
        raise ClusterError(f"{advice}: {error}.") from None
    return DaskEngine(cluster, scratch)
