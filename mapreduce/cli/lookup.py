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

join_option = click.option("--join", metavar="TOKEN", help="Another cluster than this home's.")


def named_token(join: str | None) -> str | None:
    cluster = os.environ.get("MAPREDUCE_CLUSTER", "")
    return join or (cluster if cluster.startswith("mr1-") else os.environ.get("MAPREDUCE_TOKEN"))


def client(join: str | None) -> Client:
    from mapreduce.engines.cluster import START_MASTER, connect

    if not _has_cluster(join):
        raise ClusterError(f"No node is running in {Home().path}. To start a master, {START_MASTER}.")
    return connect(named_token(join))


def all_jobs(join: str | None) -> list[JobView]:
    views = [ended.view for ended in history.recall_all()]
    if _has_cluster(join):
        from framework.net.client import CONNECT_S, NoMaster

        expected = named_token(join) or Home().alive("member")  # a lone worker may have no master at all
        with closing(client(join)) as connection:
            try:
                views += connection.status(patience_s=CONNECT_S if expected else 2).jobs
            except NoMaster:
                if named_token(join):
                    raise
                click.echo("No master answers, so only embedded jobs are listed.", err=True)
    return sorted(views, key=lambda view: view.submitted_at)


def job(job_id: str, join: str | None) -> Update:
    """With its attempts and its output."""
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
