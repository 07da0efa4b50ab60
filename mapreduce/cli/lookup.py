"""How commands find the cluster and its jobs."""

from __future__ import annotations

import os
from contextlib import closing
from typing import TYPE_CHECKING

import click

from framework.errors import ClusterError
from framework.home.folders import Home
from framework.views import JobView, Update
from mapreduce.client import history

if TYPE_CHECKING:
    from framework.net.client import Client

BRIEF_PATIENCE_S = 2.0
join_option = click.option("--join", metavar="TOKEN", help="Another cluster than this home's.")


def named_token(join: str | None) -> str | None:
    """Return the join token that `--join` or the environment gives, or None to use this home's cluster."""
    if join:
        return join
    cluster = os.environ.get("MAPREDUCE_CLUSTER", "")
    if cluster.startswith("mr1-"):  # The variable may also name an engine, which is no token.
        return cluster
    return os.environ.get("MAPREDUCE_TOKEN")


def client(join: str | None) -> Client:
    """Return a client of the named cluster, or else of this home's. Raises ClusterError if there is none."""
    from mapreduce.engines.cluster import START_MASTER, connect

    if not _has_cluster(join):
        raise ClusterError(f"No node is running in {Home().path}. To start a master, {START_MASTER}.")
    return connect(named_token(join))


def patience_s(join: str | None) -> float:
    """Return how long to wait for a master. A home that runs only workers may have no master at all."""
    from framework.net.client import CONNECT_S

    if named_token(join) or Home().alive("member"):
        return CONNECT_S
    return BRIEF_PATIENCE_S


def all_jobs(join: str | None) -> list[JobView]:
    """Return the jobs in this home's history and those that the master knows, the oldest first."""
    views = [ended.view for ended in history.recall_all()]
    if _has_cluster(join):
        from framework.net.client import NoMaster

        with closing(client(join)) as connection:
            try:
                views += connection.status(patience_s=patience_s(join)).jobs
            except NoMaster:
                # A cluster that the user has named must answer. This home's may have only workers left.
                if named_token(join):
                    raise
                click.echo("No master answers, so only embedded jobs are listed.", err=True)
    return sorted(views, key=lambda view: view.submitted_at)


def job(job_id: str, join: str | None) -> Update:
    """Return a job with its attempts and its output, from this home's history or else from the master."""
    from framework.protocol.messages import Watch

    if ended := history.recall(job_id):
        return Update(ended.view, ended.output)
    if _has_cluster(join):
        with closing(client(join)) as connection:
            if update := connection.request(Watch(job_id, attempts=True)).update:
                return update
    raise ClusterError(
        f"There is no job {job_id}. A cluster's jobs are known while its master runs, and an embedded job "
        "once it has ended. `mapreduce jobs` lists them."
    )


def _has_cluster(join: str | None) -> bool:
    return bool(named_token(join)) or Home().alive()
