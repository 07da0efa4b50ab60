"""The commands for shell pipelines: `fm map` runs one on files, and `fm partition` divides lines."""

from collections.abc import Collection, Sequence

import click

from mapreduce import mapreduce
from mapreduce.cli import lookup
from mapreduce.options import RunOptions

_INPUT_HELP = "Repeats. /x is in the store; ./x, file:// and s3:// are outside it."


def _say(line: str) -> None:
    """Print a line to stderr, unless jobs are to be quiet."""
    if not RunOptions.of().quiet:
        click.echo(line, err=True)


@click.command("map")
@click.argument("pipeline", nargs=-1, required=True)
@click.option("-i", "--input", "inputs", metavar="PATTERN", multiple=True, required=True, help=_INPUT_HELP)
@click.option("-q", "--quiet", is_flag=True, help="Do not print the last stage's outputs.")
@click.option("--cache", is_flag=True, help="Reuse map tasks whose input, command and scripts are unchanged.")
@click.option("--repeatable", is_flag=True, help="With --cache or -c: the commands read only what they name.")
@click.option("-f", "--force", is_flag=True, help="With --cache or -c: run every task, and renew the cache.")
@click.option("-c", "--continuous", is_flag=True, help="Keep running, and process files as they arrive.")
@click.option("--send", metavar="PATH", multiple=True, help="A file that a command needs but does not name.")
def map_files(
    pipeline: tuple[str, ...],
    inputs: tuple[str, ...],
    quiet: bool,
    cache: bool,
    repeatable: bool,
    force: bool,
    continuous: bool,
    send: tuple[str, ...],
) -> None:
    """Run a pipeline of commands on each input file.

    \b
    a || b   b runs on each output of a
    a < b    the same, after grouping the outputs by name
    a > b    b runs once for each group, with its files as arguments
    a <> b   both
    a >- b   as >, with the file names on stdin
    """
    from mapreduce.shell.map_job import MapJob
    from mapreduce.shell.pipeline import parse
    from mapreduce.shell.printout import Printout

    if len(pipeline) > 1:
        raise click.UsageError("Put the pipeline in quotes, and each pattern after -i too.")
    steps = parse(pipeline[0])
    for number, step in enumerate(steps, 1):
        _say(f"Stage {number}, {step}")

    def run(patterns: Sequence[str], only: Collection[str] | None = None) -> None:
        """Run the pipeline as one job, and print its result.

        `only` limits it to those input files. `--force` applies only to the first job.
        """
        nonlocal force
        with Printout() as printout:
            job = MapJob(
                patterns,
                steps,
                None if quiet else printout,
                send=send,
                cache=cache or continuous,
                recompute=force,
                only=only,
                repeatable=repeatable,
            )
            printout.deliver(mapreduce(job).files, end_line=continuous)
        force = False

    if not continuous:
        run(inputs)
        return
    from mapreduce.shell.watcher import follow, poll

    _say(f"Watching {' '.join(inputs)}. Ctrl-C stops.")
    follow(poll(inputs, lookup.named_token(None)), run, all_each_time=any(step.reduces for step in steps))


@click.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def partition(arguments: tuple[str, ...]) -> None:
    """Divide lines among files, by key or in turn."""
    from mapreduce.shell.partition import main

    main(arguments)
