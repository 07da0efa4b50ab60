"""The commands that run a node of a cluster: a master, a backup, a worker, or two of those in one."""

import threading
from collections.abc import Callable
from typing import Any

import click

import framework
from framework.errors import ClusterError
from framework.system.resources import parse_resources


def _options(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return one decorator that adds all these options, in this order."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _resources(_context: object, _option: object, texts: tuple[str, ...]) -> dict[str, int]:
    """Parse the values of `--resource`, as click's callback."""
    try:
        return parse_resources(texts, "it")
    except ClusterError as error:
        raise click.BadParameter(str(error)) from None


_dashboard_option = click.option(
    "--dashboard",
    metavar="[HOST][:PORT]",
    help="Where the dashboard listens, or `off`. Default: loopback. Also read from MAPREDUCE_DASHBOARD.",
)
_network_options = _options(
    click.option("--bind", metavar="ADDRESS", help="Default: the interface that reaches the master."),
    click.option("--port", type=click.IntRange(0, 65535), help="Default: its last port, else a free one."),
    click.option("--join", metavar="TOKEN", help="Join this cluster. Also read from MAPREDUCE_TOKEN."),
)
_GRACE = "After SIGTERM, the longest that it takes to finish tasks and hand over its data. Default: 25."
_worker_options = _options(
    click.option("--slots", type=click.IntRange(1), help="Tasks at once. Default: the usable cores."),
    click.option(
        "--resource",
        "resources",
        multiple=True,
        metavar="NAME=N",
        callback=_resources,
        help="For jobs with needs=. It finds its GPUs by itself. Also read from MAPREDUCE_RESOURCES.",
    ),
    click.option("--scratch", metavar="DIR", help="Where blocks and spills go."),
    click.option("--grace", type=click.FloatRange(0), default=25, metavar="SECONDS", help=_GRACE),
)


@click.command()
@_network_options
@_dashboard_option
def master(**options: Any) -> None:
    """Run the master, or a backup if there is one already."""
    framework.MasterNode(**options)()


@click.command()
@_network_options
@_dashboard_option
def backup(**options: Any) -> None:
    """Run a backup, which takes over if the master is lost."""
    framework.BackupNode(**options)()


@click.command()
@_network_options
@_worker_options
def worker(**options: Any) -> None:
    """Run a worker."""
    framework.WorkerNode(**options)()


@click.command()
@_network_options
@_worker_options
@_dashboard_option
def node(bind: str | None, port: int | None, join: str | None, dashboard: str | None, **options: Any) -> None:
    """Run a worker and a backup in one. The first one started leads.

    With --port N the worker listens on N + 1.
    """
    member = framework.MasterNode(bind=bind, port=port, join=join, dashboard=dashboard)
    worker_port = port + 1 if port else port  # None and 0 both leave the choice to each node.
    beside = framework.WorkerNode(bind=bind, port=worker_port, join=join, **options)
    member.beside = beside
    errors: list[BaseException] = []

    def work() -> None:
        try:
            member.joined.wait()  # Until the member has joined, the home may lack the cluster's secret.
            beside.run()
        except BaseException as error:
            errors.append(error)
        finally:
            member.stop()

    thread = threading.Thread(target=work)
    thread.start()
    try:
        member()
    finally:
        beside.stop()
        # This releases the thread if the member has never joined.
        member.joined.set()
        thread.join()
    if errors:
        raise errors[0]
    # This fails the command if the worker has left with stored files that no other worker has.
    beside.check_last_copies()
