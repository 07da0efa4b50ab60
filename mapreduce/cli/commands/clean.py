"""The command that shows and frees the tasks which are kept for reuse.

A run is the folder in a cache that holds the kept tasks of one job.
"""

import shutil
import time
from pathlib import Path

import click

from framework.errors import ClusterError
from framework.home import task_cache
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
    root = home.scratch_root(scratch)
    sweep(root)  # What a killed job has left is kept work too.
    # Scratch on another file system than the home's has a cache of its own, so there may be two.
    caches = dict.fromkeys([home.cache(root), home.cache(home.path)])
    runs = {run: task_cache.about_of(run) for cache in caches for run in task_cache.runs_in(cache)}
    if unknown := set(jobs) - {about.job for about in runs.values() if about}:
        raise ClusterError(f"Nothing is kept here of job {min(unknown)}. `mapreduce clean -n` shows what is.")
    chosen = {run: about for run, about in runs.items() if not jobs or (about and about.job in jobs)}
    earlier_formats = [] if jobs else home.earlier_caches()
    sizes = {folder: _size_bytes(folder) for folder in (*chosen, *earlier_formats)}
    if not sizes:
        click.echo("Nothing is kept.")
        return
    rows = (_row(folder, chosen.get(folder), size_bytes) for folder, size_bytes in sizes.items())
    print_table(("LAST USED", "JOB", "FOR", "TASKS", "SIZE", "NAME"), sorted(rows))
    total = f"{format_size(sum(sizes.values()))} of {count_of(len(sizes), 'run')}"
    if dry_run:
        click.echo(f"`mapreduce clean` would free {total}.")
        return
    for folder in sizes:
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            raise ClusterError(f"Cannot remove {folder}.")
    click.echo(f"Freed {total}.")


def _row(run: Path, about: task_cache.About | None, size_bytes: int) -> tuple[object, ...]:
    """Return the table's row for a run in the cache, or for a folder that cannot be used as one."""
    tasks = task_cache.tasks_in(run) if about else []
    if not about or not tasks:
        return "-", "-", "-", 0, format_size(size_bytes), f"unusable: {run}"
    used = time.strftime("%Y-%m-%dT%H:%M", time.localtime(max(task.used_at for task in tasks)))
    purpose = "resume" if any(task.record.suffix == task_cache.UNFINISHED for task in tasks) else "cache"
    return used, about.job, purpose, len(tasks), format_size(size_bytes), about.name


def _size_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
