"""What a job may replace in its output folder, whether that is on a disk, in a bucket or in the store.

- A commit removes only parts that a manifest lists, and markers such as `_SUCCESS`.
- It removes a partition's rows only if it has new ones for that partition, or has `overwrite=True`.
- With `overwrite="partitions"` the other partitions are not touched, and the new ones must fit among them.
  Such jobs may run at once, and commit in turn. Any other job replaces only what it saw at submission.

A **partition** here is a Hive folder, or "" for the output folder itself. At submission a job gets a
**permit**, which records its `overwrite` and whose output it saw. At the commit, that and a new listing give
the **changes** to make. A **forecast** is what the same checks find when nothing is changed. **Siblings**
describes the table's other partitions, which the new ones must match.
"""

import posixpath
from collections.abc import Sequence

from mapreduce.storage.commits import Changes, Commit, Forecast, Overtaken, Overwrite, Permit, Refusal
from mapreduce.storage.contents import Contents
from mapreduce.storage.joining import check_fit, check_table, replace_partitions
from mapreduce.storage.layout import folders_of, in_the_way
from mapreduce.storage.manifest import Origin
from mapreduce.storage.ownership import (
    check_idle,
    check_ours,
    check_unchanged,
    files_of,
    has_our_markers,
    rewritten_by,
)
from mapreduce.storage.partitions import is_type_marker

_KEEP_OR_REPLACE = (
    'To replace only the partitions that this job writes, set overwrite="partitions". '
    "To replace the whole table, set overwrite=True"
)


def permit_for(contents: Contents, origin: Origin, overwrite: Overwrite, columns: Sequence[str]) -> Permit:
    """Check a folder before any work, and return what the job may replace there. Raises Refusal.

    `columns` are those that the job partitions its output by.
    """
    # The keys of `data` are partitions, and the folder's own is "", which is false.
    has_partitions = any(contents.data)
    if overwrite == "partitions":
        if columns:
            check_table(contents, columns)
        return Permit(overwrite, jobs=(), is_in_doubt=has_partitions)
    partitions = contents.partitions()
    check_idle(contents, contents.busy_partitions())
    check_ours(contents, partitions)
    remedy = _KEEP_OR_REPLACE if columns and has_partitions else "To replace it, set overwrite=True"
    for partition, manifest in contents.manifests(partitions).items():
        # `long_values` has the whole values of folders whose names were cut short. One that is not in the
        # partition's path is the output folder or lies above it, so only this manifest has its value.
        if not manifest.long_values.keys() <= set(partition.split("/")):
            raise Refusal(
                "its name is too short for its partition's value, which would be lost. "
                'Write into the table\'s own folder, with overwrite="partitions"'
            )
        if manifest.parts and not overwrite and not origin.matches(manifest.origin):
            raise Refusal(f"it holds the output of another job ({manifest.origin}). {remedy}")
    check_unchanged(contents, partitions)
    return Permit(overwrite, tuple(contents.jobs()), is_in_doubt=has_partitions and not overwrite)


def changes_for(commit: Commit, permit: Permit, contents: Contents) -> Changes:
    """Return what a commit must change, given what the folder holds now. Raises Refusal."""
    forecast, changes = _examine(commit, permit, contents)
    # An `empty_table` is a Parquet file with a table's columns and no rows, or empty for other formats.
    if forecast.siblings and forecast.siblings.empty_table not in (b"", commit.empty_table):
        raise Refusal("another job has just given the table other columns. Run this one again")
    return changes


def forecast_for(commit: Commit, permit: Permit, contents: Contents) -> Forecast:
    """Make the checks of a commit, and return what it would find. Raises Refusal.

    Unlike `changes_for`, it accepts parts whose columns differ from the table's, since they can still be
    rewritten.
    """
    forecast, _ = _examine(commit, permit, contents)
    return forecast


def _examine(commit: Commit, permit: Permit, contents: Contents) -> tuple[Forecast, Changes]:
    """Make every check of a commit, and return what it finds and what it must change."""
    if job := permit.overtaken_by(contents):
        raise Overtaken(job)
    if permit.overwrite == "partitions":
        forecast, changes = replace_partitions(commit, contents)
    else:
        forecast, changes = Forecast(), _replace_all(commit, permit, contents)
    if siblings := forecast.siblings or permit.siblings:
        check_fit(commit, siblings)
    written = [*commit.paths(), *commit.markers()]
    check_idle(contents, folders_of([*changes.obsolete, *written]))
    staying = set(contents.leaves) - set(changes.obsolete)
    if other := in_the_way(written, sorted(staying)):
        raise Refusal(f"{other} has appeared there, and no job wrote it")
    return forecast, changes


def _replace_all(commit: Commit, permit: Permit, contents: Contents) -> Changes:
    """Return the changes of a commit that replaces the whole output.

    Without `overwrite=True` it may not remove a partition for which it has no rows.
    """
    ours = [partition for partition in contents.partitions() if has_our_markers(contents, partition)]
    if not permit.overwrite:
        rewritten = rewritten_by(commit, contents)
        if lost := [each for each in ours if each and each in contents.data and each not in rewritten]:
            which = lost[0] if len(lost) == 1 else f"{len(lost):,} partitions, such as {lost[0]}"
            remedy = _KEEP_OR_REPLACE if commit.manifest.partition_by else "To allow that, set overwrite=True"
            raise Refusal(f"that would remove {which}, for which this run has no rows. {remedy}")
    type_markers = [path for path in contents.leaves if is_type_marker(posixpath.basename(path))]
    return Changes((*files_of(contents, ours), *type_markers))
