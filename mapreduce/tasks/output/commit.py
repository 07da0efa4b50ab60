"""The last stage of every job: name the staged parts, and put them in place.

- Only the parts of attempts that the tracker counted are committed. Other attempts' stay staged, and vanish.
- The commit may run more than once, even under two masters. The first to reach the destination stands, and
  the others return its manifest. Each kind of `Output` says how it ensures that.
- A job has succeeded exactly when its manifests have been in place. With several outputs, the first commit
  begins only when all have passed the checks of theirs, and they go in order.

A **staged** part is one that a task has written, and that readers do not see yet. A `Commit` lists those to
put in place, with their manifest. Where an output turns out to be committed already, its `Manifest` stands in
for that.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.plan import Finish, Metrics
from mapreduce.frozen import frozen
from mapreduce.storage.commits import Commit
from mapreduce.storage.manifest import FORMAT_VERSION, Manifest
from mapreduce.storage.output import Committed, Output
from mapreduce.tasks.output.joining import Joining
from mapreduce.tasks.output.naming import in_order, kinds_of, names_of, without_gaps
from mapreduce.tasks.output.parts import Staged
from mapreduce.tasks.output.tables import as_one_table, with_columns_of

# Each output's manifest has its own value of these statistics, and the job's is their sum.
_OF_ONE_OUTPUT = (
    "records_written",
    "output_bytes",
    "escaped_cells",
    "partitions_replaced",
    "partitions_kept",
)
_T = TypeVar("_T")
# The note that the user gets for each of these statistics, if the job has it.
_NOTES = {
    "escaped_cells": "Cells written with a ' in front, so that no spreadsheet runs them: {:,}",
    "long_values": "Values too long for a folder's name, which other programs will read cut short: {:,}",
    "repeated_headers": "Rows passed over because they repeat their file's header: {:,}",
    "empty_rows": "CSV rows passed over because they are blank or have only delimiters: {:,}",
    "blank_lines": "Blank lines passed over in JSON Lines: {:,}",
    "files_without_tag": "XML files that have no element with the reader's tag: {:,}",
    "skipped_members": "Hidden and marker files passed over in archives: {:,}",
    "members_without_extension": "Files with no extension passed over in WebDataset shards: {:,}",
    "skipped_links": "Links passed over in archives, whose targets are read under their own names: {:,}",
    "timestamps_cut": "Timestamps outside the years 1677 to 2262 that were cut to microseconds: {:,}",
}


class TotalCheck(Protocol):
    """Something that no task can judge alone, such as a step's number of bad records."""

    def check_total(self, metrics: Metrics) -> None:
        """Fail the job if what all its tasks have reported will not do."""


class Destination(NamedTuple):
    """One output of a job."""

    output: Output
    stages: tuple[str, ...]  # the stages that wrote its parts
    hides_manifest: bool = False  # Its `_SUCCESS` is then empty, as Hadoop's is.
    joining: Joining | None = None  # Without it, each part keeps the number or name that its task gave it.
    is_cut: bool = False  # The parts of each folder are numbered from 0, but perhaps with gaps.


@frozen
class CommitParts:
    """The task that commits all of a job's outputs."""

    destinations: tuple[Destination, ...]
    checks: tuple[TotalCheck, ...] = ()

    def __call__(self, task: TaskContext) -> Finish:
        """Prepare and check the commit of every output, then make them in order, and end the job."""
        metrics = task.earlier
        for check in self.checks:
            check.check_total(metrics)
        for name, total in metrics.counters.items():
            if not math.isfinite(total):  # JSON cannot hold it, so the manifest could not be read back
                raise TaskError(f"Job failed: the counter {name!r} has passed the largest float.")
        return _finish(self._commit_in_order(self._checked_commits(task), task), metrics)

    def _checked_commits(self, task: TaskContext) -> list[Commit | Manifest]:
        """Return the commit of each output, or its manifest if it is committed. None is made yet."""
        commits = [_unless_committed(_prepare, destination, task) for destination in self.destinations]
        for number in range(1, len(commits)):  # The first is checked as it is made.
            if isinstance(commit := commits[number], Commit):
                commits[number] = _unless_committed(_checked, self.destinations[number].output, commit, task)
        return commits

    def _commit_in_order(self, commits: list[Commit | Manifest], task: TaskContext) -> list[Manifest]:
        """Make the commits that are still to be made, and return the manifest of every output."""
        manifests: list[Manifest] = []
        for destination, commit in zip(self.destinations, commits, strict=True):
            if isinstance(commit, Commit):
                agreeing = _with_totals_of(manifests[0], commit) if manifests else commit
                commit = _unless_committed(destination.output.commit, agreeing, task)
            manifests.append(commit)
        return manifests


def _finish(manifests: list[Manifest], earlier: Metrics) -> Finish:
    """Return the job's end, with its manifests and the metrics that they record."""
    first = manifests[0]
    totals = {name: sum(each.stats.get(name, 0) for each in manifests) for name in _OF_ONE_OUTPUT}
    stats = first.stats | {name: total for name, total in totals.items() if total}
    notes = first.notes
    if len(manifests) > 1:  # Each has the notes of the whole job, which are shown only once.
        notes = tuple(dict.fromkeys(note for manifest in manifests for note in manifest.notes))
    return Finish(
        b"\0".join(map(Manifest.encode, manifests)),
        Metrics(
            first.counters, stats, notes, agreed=earlier.agreed, reruns=earlier.reruns, calls=earlier.calls
        ),
    )


def _unless_committed(step: Callable[..., _T], *arguments: object) -> _T | Manifest:
    """Take a step towards a commit, or return the manifest if another attempt has made it already."""
    try:
        return step(*arguments)
    except Committed as committed:
        return committed.manifest


def _with_totals_of(first: Manifest, commit: Commit) -> Commit:
    """Give a commit the counters and stats of the job's first manifest.

    A task that was run again after the first commit has stopped early, and so has counted too little.
    """
    own = commit.manifest.stats
    stats = own | {name: n for name, n in first.stats.items() if name not in (*_OF_ONE_OUTPUT, "long_values")}
    return replace(commit, manifest=replace(commit.manifest, counters=first.counters, stats=stats))


def _checked(output: Output, commit: Commit, task: TaskContext) -> Commit:
    """Make the checks of a commit without changing anything, and return it."""
    output.forecast(commit, task)
    return commit


def _staged_for(destination: Destination, task: TaskContext) -> list[Staged]:
    """Return the parts that an output's stages have written, with small ones joined if so planned."""
    if destination.joining:
        return destination.joining.joined(destination.stages, task)
    frames = (frame for stage in destination.stages for frame in task.frames(stage))
    staged = [msgspec.msgpack.decode(frame, type=Staged) for frame in frames]
    return without_gaps(staged) if destination.is_cut else staged


def _prepare(destination: Destination, task: TaskContext) -> Commit:
    """Make an output's parts agree with one another, and with any table that they join.

    Returns the commit of those parts. Below, `empty_table` is a Parquet file with their columns and no rows,
    and `siblings` describes the partitions that the table has already.
    """
    output = destination.output
    staged, empty_table = in_order(_staged_for(destination, task)), b""
    stats = dict(task.earlier.stats)
    if escaped_cells := sum(part.table.escaped_cells for part in staged if part.table):
        stats["escaped_cells"] = escaped_cells
    siblings = output.permit.siblings
    joins_a_table = output.permit.overwrite == "partitions"
    # The output is one folder of a table, whose parts lie in further Hive folders below that level.
    siblings_lie_deeper = siblings and len(siblings.values) < siblings.part.count("/")
    # A run with no rows leaves an empty part, but not where a table has only partition folders.
    if joins_a_table or siblings_lie_deeper:
        staged = [part for part in staged if part.records]
    if any(part.table is not None for part in staged):
        staged, empty_table = as_one_table(staged, output, task)
    if joins_a_table:
        forecast = output.forecast(_commit_of(staged, empty_table, stats, output, task), task)
        stats |= {"partitions_replaced": forecast.replaced, "partitions_kept": forecast.kept}
        siblings = forecast.siblings or siblings
    # In a Parquet table, new Parquet parts take the columns of the old, and so does a run with no parts.
    if siblings and siblings.empty_table and (empty_table or not staged):
        if siblings.empty_table != empty_table:
            staged = with_columns_of(siblings, staged, output, task)
        empty_table = siblings.empty_table
    commit = _commit_of(staged, empty_table, stats, output, task)
    return replace(commit, hides_manifest=destination.hides_manifest)


def _commit_of(
    staged: list[Staged], empty_table: bytes, stats: dict[str, float], output: Output, task: TaskContext
) -> Commit:
    """Name the parts, and return their commit with its manifest."""
    paths, partition_by, long_values = names_of(staged, ignores_case=output.ignores_case())
    stats = stats | {
        "output_bytes": sum(part.size_bytes for part in staged),
        "records_written": sum(part.records for part in staged),
    }
    if long_values:
        stats["long_values"] = len(long_values)
    # These come first, since only the first few are shown.
    notes = (note.format(stats[name]) for name, note in _NOTES.items() if name in stats)
    manifest = Manifest(
        FORMAT_VERSION,
        output.job,
        output.origin,
        parts=tuple(part.part(path) for part, path in zip(staged, paths, strict=True)),
        counters=dict(sorted(task.earlier.counters.items())),
        stats=dict(sorted(stats.items())),
        notes=(*notes, *task.earlier.notes),
        partition_by=partition_by,
        long_values=long_values,
        folder_types=kinds_of([cell for part in staged for cell in part.left_to_path]),
    )
    return Commit(manifest, tuple(part.file for part in staged), empty_table)
