"""The command line. `mapreduce` and `fm` are the same, and `br` is `mapreduce sort`."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

import click

from framework.errors import ClusterError
from framework.release import RELEASE
from mapreduce.errors import JobFailed

# These modules are imported in this order until one has the wanted command. The last is slow to import.
_MODULES = ("sort", "nodes", "cluster", "pipelines", "streaming", "mrjob", "plot", "clean", "store")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `mapreduce` with these arguments, by default the process's own, and exit."""
    group = click.Group(help="MapReduce on every core, or on a cluster.")
    click.version_option(RELEASE)(group)
    # Our `fm` is modelled on that of the tool FileMap, which has this flag. It is accepted and ignored.
    click.option("-v", "--verbose", count=True, hidden=True, expose_value=False)(group)
    words = sys.argv[1:] if arguments is None else arguments
    wanted = next((word for word in words if not word.startswith(("-v", "--verbose"))), None)
    for module in _MODULES:
        for value in vars(import_module(f"mapreduce.cli.commands.{module}")).values():
            if isinstance(value, click.Command):
                group.add_command(value)
        if wanted in group.commands:
            break
    _run(group, arguments)


def br() -> None:
    """Run `br`, and exit."""
    from mapreduce.cli.commands.sort import sort

    _run(sort, None)


def _run(command: click.Command, arguments: Sequence[str] | None) -> None:
    """Run a command and exit with its status. An error that we expect is shown without a traceback."""
    try:
        sys.exit(command.main(arguments, standalone_mode=False, help_option_names=["-h", "--help"]))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
    except (ClusterError, JobFailed) as error:
        if isinstance(error, JobFailed) and error.shown:
            sys.exit(1)
        sys.exit(str(error))
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
