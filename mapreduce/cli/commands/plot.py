"""The command that draws a job's timeline."""

import time
from pathlib import Path

import click

from mapreduce.cli import lookup


@click.command()
@click.argument("job_id", metavar="ID")
@click.option("-o", "--output", metavar="FILE", help="An .svg file, or - for stdout. Default: ID.svg.")
@lookup.join_option
def plot(job_id: str, output: str | None, join: str | None) -> None:
    """Draw a job's attempts by worker, as SVG. For embedded jobs too."""
    from framework.web import timeline

    output = output or f"{job_id}.svg"
    if output != "-" and not output.lower().endswith(".svg"):
        raise click.BadParameter(f"the plot is SVG, so {output!r} should end in .svg", param_hint="-o")
    job = lookup.job(job_id, join).job
    if job.expired:
        raise click.ClickException(f"The timeline of job {job_id} has left the history.")
    svg = timeline.plot(job, time.time()).encode()
    if output == "-":
        click.echo(svg)
        return
    try:
        Path(output).write_bytes(svg)
    except OSError as error:
        raise click.ClickException(f"Cannot write {output}: {error.strerror}.") from None
    click.echo(f"Wrote {output}", err=True)
