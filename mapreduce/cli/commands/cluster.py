"""Commands that look at the cluster and its jobs."""

import time
from collections.abc import Iterable
from contextlib import closing, suppress

import click
import msgspec

from framework.errors import ClusterError
from framework.home.folders import Home
from framework.protocol.printed import as_text
from framework.protocol.token import Token
from framework.views import ClusterView, JobView, NodeView
from framework.web import documents
from mapreduce import get_job
from mapreduce.cli import lookup
from mapreduce.cli.tables import print_table
from mapreduce.client import history
from mapreduce.client.job import Job

STOP_WAIT_S = 15.0
json_option = click.option("--json", "as_json", is_flag=True, help="For programs.")


@click.command()
@json_option
@lookup.join_option
def status(as_json: bool, join: str | None) -> None:
    """Show the master, backups, workers and running jobs."""
    with closing(lookup.client(join)) as client:
        cluster = client.status()
    if as_json:
        click.echo(_json(documents.nodes(cluster) | {"jobs": list(map(documents.job, cluster.jobs))}))
        return
    _print_nodes(cluster)
    running = [job for job in cluster.jobs if job.state == "running"]
    click.echo()
    for job in running:
        for line in job.waiting:
            click.echo(f"Job {job.id}: {line}")
    for worker in cluster.workers:
        if worker.resources:
            has = ", ".join(f"{name}={amount}" for name, amount in worker.resources.items())
            click.echo(f"Worker {worker.id} has {has}")
        if worker.draining:
            click.echo(f"Worker {worker.id} is draining")
        elif worker.fault:
            click.echo(f"Worker {worker.id} is benched: {worker.fault}")
    if cluster.store_warning:
        click.echo(cluster.store_warning)
    if cluster.master.dashboard:
        click.echo(f"Dashboard: {cluster.master.dashboard}")
    click.echo(f"Epoch {cluster.epoch}. Jobs running: {len(running)}.")
    if running:
        _print_jobs(running)


@click.command()
@json_option
@lookup.join_option
def jobs(as_json: bool, join: str | None) -> None:
    """List running and recent jobs, embedded ones too."""
    views = lookup.all_jobs(join)
    if as_json:
        click.echo(_json(list(map(documents.job, views))))
    else:
        _print_jobs(views)


@click.command()
@click.argument("job_id", metavar="ID")
@lookup.join_option
def logs(job_id: str, join: str | None) -> None:
    """Print what a job's tasks printed, and its error."""
    update = lookup.job(job_id, join)
    if update.output:
        click.echo(as_text(update.output).removesuffix(b"\n"))
    if update.job.error:
        click.echo(update.job.error)
    expired = ", and its output has left the history" if update.job.expired else ""
    click.echo(f"Job {job_id}: {update.job.state}{expired}", err=True)


@click.command()
@click.argument("job_id", metavar="ID")
@lookup.join_option
def wait(job_id: str, join: str | None) -> None:
    """Follow a job to its end. Ctrl-C leaves it running."""
    _attach(job_id, join, foreground=True).wait()


@click.command()
@click.argument("job_id", metavar="ID")
@lookup.join_option
def kill(job_id: str, join: str | None) -> None:
    """Cancel a job."""
    job = _attach(job_id, join)
    job.cancel()
    if job.status() == "running":
        raise ClusterError(f"The master has not confirmed that job {job_id} is cancelled. Try again.")
    if job.status() != "cancelled":
        raise ClusterError(f"Job {job_id} has already {job.status()}.")
    click.echo(f"Job {job_id}: cancelled", err=True)


@click.command()
@lookup.join_option
def token(join: str | None) -> None:
    """Print a join token. Whoever has it can run code on every worker."""
    with closing(lookup.client(join)) as client:
        cluster = client.status(jobs=False)
    nodes = cluster.master, *cluster.backups, *cluster.workers[:2]
    click.echo(Token(client.token.secret, tuple(node.address for node in nodes)).text())


@click.command()
@lookup.join_option
def stop(join: str | None) -> None:
    """Stop every node. Running jobs go on when a master starts again."""
    from framework.net.client import NoMaster
    from framework.protocol.messages import Stop

    home = Home()
    if not lookup.named_token(join) and not home.alive():
        click.echo("No node is running.", err=True)
        return
    with closing(lookup.client(join)) as client:
        # Even with no master, the nodes of this home can be stopped one by one, as they are below.
        with suppress(NoMaster):
            client.request(Stop(), lookup.patience_s(join))
        deadline = time.monotonic() + STOP_WAIT_S
        # This home's nodes are waited for only if they belong to the cluster that is being stopped.
        while home.secret() == client.token.secret and home.alive():
            if time.monotonic() > deadline:
                raise ClusterError(f"Some nodes of {home.path} have not stopped.")
            for address in home.addresses():  # These nodes have no master to tell them.
                client.caller.send(address, Stop())
            client.caller.endpoint.poll(0.1)
        if client.master is None and lookup.named_token(join):
            raise ClusterError(f"No master answered at {', '.join(client.token.addresses)}.")
    click.echo("Stopped.", err=True)


def _attach(job_id: str, join: str | None, *, foreground: bool = False) -> Job:
    """Return a job from wherever `mapreduce jobs` finds it, even if MAPREDUCE_CLUSTER names another place."""
    from mapreduce.engines.cluster import ClusterEngine

    lookup.job(job_id, join)  # This raises ClusterError if there is no such job.
    # A job that is in this machine's history needs no cluster.
    engine = None if history.recall(job_id) else ClusterEngine(lookup.client(join))
    return get_job(job_id, engine, foreground=foreground)


def _print_nodes(cluster: ClusterView) -> None:
    def row(role: str, node: NodeView) -> tuple[object, ...]:
        in_use = f"{node.running}/{node.slots}" if node.slots else ""
        return role, node.id, node.address, node.host, node.pid, in_use

    rows = [row("master", cluster.master)]
    rows += [row("backup", node) for node in cluster.backups]
    rows += [row("worker", node) for node in cluster.workers]
    print_table(("ROLE", "ID", "ADDRESS", "HOST", "PID", "SLOTS IN USE"), rows)


def _print_jobs(views: Iterable[JobView]) -> None:
    def row(view: JobView) -> tuple[object, ...]:
        started = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(view.submitted_at))
        seconds = (view.ended_at or time.time()) - view.submitted_at
        tasks = f"{sum(stage.finished for stage in view.stages)}/{sum(stage.tasks for stage in view.stages)}"
        return view.id, view.state, started, f"{seconds:.1f} s", tasks, view.name

    print_table(("ID", "STATE", "SUBMITTED", "TIME", "TASKS", "NAME"), map(row, views))


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()
