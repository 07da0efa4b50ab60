"""`mapreduce clean`."""

import shutil
import time
from pathlib import Path

import click

from framework.errors import ClusterError
from framework.home import task_cache as kept
from framework.home.folders import Home
from framework.home.scratch import sweep
from mapreduce.cli.tables import print_table
from mapreduce.sizes import count_of, format_size


@click.command()
@click.argument("jobs", nargs=-1)
@click.option("-n", "--dry-run", is_flag=True, help="Only show what is kept.")
@click.option("--scratch", metavar="FOLDER", help="The one that the jobs or the worker were given.")
def clean(jobs: tuple[str, ...], dry_run: bool, scratch: str | None) -> None:
    """Show and free the work that this machine keeps for resume=True and cache=True: all, or that of JOBS."""
    home = Home()
    sweep(root := home.scratch_root(scratch))  # What a killed job has left is kept work too.
    caches = dict.fromkeys([home.cache(root), home.cache(home.path)])
    runs = {run: kept.about_of(run) for cache in caches for run in kept.runs_in(cache)}
    if unknown := set(jobs) - {about.job for about in runs.values() if about}:
        raise ClusterError(f"Nothing is kept here of job {min(unknown)}. `mapreduce clean -n` shows what is.")
    chosen = {run: about for run, about in runs.items() if not jobs or (about and about.job in jobs)}
    earlier_formats = [] if jobs else sorted(home.path.glob("cache-[123]"))
    sizes = {folder: _size_bytes(folder) for folder in (*chosen, *earlier_formats)}
    if not sizes:
        click.echo("Nothing is kept.")
        return
    rows = (_row(folder, chosen.get(folder), size_bytes) for folder, size_bytes in sizes.items())
    print_table(("LAST USED", "JOB", "FOR", "TASKS", "SIZE", "NAME"), sorted(rows))
    for folder in () if dry_run else sizes:
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            raise ClusterError(f"Cannot remove {folder}.")
    total = f"{format_size(sum(sizes.values()))} of {count_of(len(sizes), 'run')}"
    click.echo(f"`mapreduce clean` would free {total}." if dry_run else f"Freed {total}.")


def _row(run: Path, about: kept.About | None, size_bytes: int) -> tuple[object, ...]:
    if not about or not (tasks := kept.tasks_in(run)):
        return "-", "-", "-", 0, format_size(size_bytes), f"unusable: {run}"
    used = time.strftime("%Y-%m-%dT%H:%M", time.localtime(max(task.used_at for task in tasks)))
    purpose = "resume" if any(task.record.suffix == kept.UNFINISHED for task in tasks) else "cache"
    return used, about.job, purpose, len(tasks), format_size(size_bytes), about.name


def _size_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
