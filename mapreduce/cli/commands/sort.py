"""The command `mapreduce sort`, which is also installed as `br`: a parallel sort of lines."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import click

from mapreduce import JobFailed, mapreduce
from mapreduce.sizes import parse_size

if TYPE_CHECKING:
    from mapreduce.planning.builder import PlanBuilder

HOSTS_FILE = Path("/etc/br.hosts")
PRELOAD = (
    "mapreduce.shell.sort_tasks",
    "mapreduce.commands.line_tasks",
    "mapreduce.tasks.output.commit",
    "mapreduce.tasks.debugging.observed",
    "mapreduce.storage.local",
    "mapreduce.shipping.settings.well_known",
    "ctypes",
)


def _memory(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    """Parse `-S` as a number of bytes. As for `sort`, a bare number is KiB."""
    if text is None:
        return None
    try:
        return parse_size(f"{text}K" if text.isdigit() else text, "it")
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _separator(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    """Parse `--separator` as one byte, in Latin-1."""
    if text is None:
        return None
    byte = {r"\t": "\t", r"\0": "\0"}.get(text) or os.fsencode(text).decode("latin-1")
    if len(byte) != 1 or byte == "\n":
        raise click.BadParameter(f"it must be one byte, and not the end of a line, but is {text!r}")
    return byte


def _scratch(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    """Check the folder that `-t` names, and refuse a value that looks like a separator.

    `-t,` is a habit from `sort`. Here it would make a folder, and sort by the wrong columns.
    """
    if text and (text == r"\t" or (len(text) == 1 and not text.isalnum() and text not in "./")):
        raise click.BadParameter(f"it names a folder. To divide columns at {text!r}, use --separator")
    return text


@click.command()
@click.argument("files", nargs=-1)
@click.option("-c", "--column", type=click.IntRange(1, 100_000), default=1, help="The key's column, from 1.")
@click.option("-r", "--reduce", "reducer", metavar="COMMAND", help="Gets each sorted partition on stdin.")
@click.option("-i", "--input", "inputs", metavar="FILE", multiple=True, help="Repeats. Default: stdin.")
@click.option("-o", "--output", metavar="FILE", help="May be the input. Default: stdout.")
@click.option("-t", "--scratch", metavar="DIR", callback=_scratch, help="Where blocks and spills go.")
@click.option("-S", "--memory", metavar="SIZE", callback=_memory, help="For all slots together, as in 1G.")
@click.option("-m", "--hosts", metavar="HOSTS", help=f"Run there, over ssh. Default: {HOSTS_FILE}.")
@click.option("-n", "--numeric", is_flag=True, help="Compare keys as numbers.")
@click.option("--reverse", is_flag=True, help="Largest first.")
@click.option("-u", "--unique", is_flag=True, help="Only the first line of each key.")
@click.option("--separator", metavar="CHAR", callback=_separator, help="Between columns. Default: blanks.")
@click.option("--partitions", type=click.IntRange(1, 4096), help="At most so many. Default: by input size.")
@click.option(
    "--send", metavar="PATH", multiple=True, help="A file that the command needs but does not name."
)
def sort(
    files: tuple[str, ...],
    inputs: tuple[str, ...],
    output: str | None,
    reducer: str | None,
    scratch: str | None,
    memory: int | None,
    hosts: str | None,
    partitions: int | None,
    send: tuple[str, ...],
    **order: Any,
) -> None:
    """Sort lines as `LC_ALL=C sort -kC,C` does, and reduce them with a command."""
    from mapreduce.shell.printout import Printout

    def plan(builder: PlanBuilder) -> None:
        """Add the sort's stages. Imported only here, its modules load while the engine's processes do."""
        from mapreduce.shell.order import SortOrder
        from mapreduce.shell.sort_job import SortJob

        job = SortJob(
            [*inputs, *files] or ["-"],
            printout,
            SortOrder(**order),
            reducer=reducer,
            send=send,
            memory_bytes=memory,
            partitions=partitions,
        )
        job.plan(builder)

    if not inputs and not files and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("There is no input. Give it on stdin, or with -i.")
    with Printout(output) as printout:
        result = mapreduce(SimpleNamespace(plan=plan, preload=PRELOAD), _cluster(hosts), scratch=scratch)
        if not result.stats.get("records_written"):
            _check_nothing_was_lost(reducer, result.stats)
        printout.deliver(result.files)
    atexit.register(gc.freeze)  # None of the user's code has run here, so nothing needs collecting at exit.


def _check_nothing_was_lost(reducer: str | None, stats: Mapping[str, int]) -> None:
    """Fail a job that printed nothing, if its command may have put the result where it does not last."""
    from mapreduce.shell.sort_tasks import FILES_LEFT, UNSEEN_RESULTS

    if stats.get(FILES_LEFT):
        raise JobFailed(
            f"Job failed: `{reducer}` printed nothing, and the files in its working folder are not kept.\n"
            "Print the result and use -o. Put temporary files in $TMPDIR."
        )
    runs = stats.get(UNSEEN_RESULTS, 0)
    if runs > 1:
        raise JobFailed(
            f"Job failed: `{reducer}` ran {runs} times and printed nothing. If it writes its result to a "
            "file, each run may have overwritten the last.\nPrint the result and use -o, or give "
            "--partitions 1, or put $BR_PARTITION in the file's name. If it sends its result elsewhere, "
            "have it print a line."
        )


def _cluster(hosts: str | None) -> str | None:
    """Return the address of the hosts that `-m` or the hosts file names, or None for the usual cluster."""
    from mapreduce.engines import named_cluster

    if hosts is None and not named_cluster() and HOSTS_FILE.exists():
        lines = HOSTS_FILE.read_text().splitlines()
        hosts = " ".join(line.partition("#")[0] for line in lines).strip() or None
    if hosts is None:
        return None
    names = hosts.replace(",", " ").split()
    return f"ssh://{','.join(names)}"
