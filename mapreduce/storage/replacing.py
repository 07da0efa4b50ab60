"""What a job may replace in its output folder, whether that is on a disk, in a bucket or in the store.

- Only files that a manifest lists are ever removed.
- A partition is removed only with `overwrite=True`.
- With `overwrite="partitions"` the other partitions are not touched, and the new ones must fit among them.
  Such jobs may run at once, and commit in turn. Any other job replaces only what it saw at submission.
"""

import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from mapreduce.storage.contents import Contents
from mapreduce.storage.layout import folders_of, in_the_way
from mapreduce.storage.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    OUTPUT_MARKERS,
    PART,
    STAGING,
    Manifest,
    Origin,
)
from mapreduce.storage.partitions import (
    columns_of,
    is_type_marker,
    marked_types,
    partition_holding,
    tables_above,
    values_of,
)

Overwrite = bool | Literal["partitions"]
_KEEP_OR_REPLACE = (
    'To replace only the partitions that this job writes, set overwrite="partitions". '
    "To replace the whole table, set overwrite=True"
)
_START_AGAIN = "Choose another folder, or write the whole table again with overwrite=True"


class Refusal(Exception):
    """Why a folder may not be written. The text goes on from "Cannot write to out:"."""


class Overtaken(Refusal):
    """Another job, whose id this is, has committed since this one was submitted."""


class Permit(Struct, frozen=True):
    """What one job may replace."""

    overwrite: Overwrite
    jobs: tuple[str, ...]  # whose output was there at submission
    is_in_doubt: bool = (
        False  # Partitions are there which the job may not remove, so its commit may be refused.
    )

    def overtaken_by(self, contents: Contents) -> str | None:
        """Return a job that has committed meanwhile, and whose output this one must therefore leave."""
        if self.overwrite == "partitions":
            return None
        return min(set(contents.jobs()) - set(self.jobs), default=None)


class Commit(Struct, frozen=True, tag=True):
    manifest: Manifest
    staged: tuple[str, ...]  # the file that holds each part
    empty_table: bytes = b""  # if the parts are Parquet, a file with their columns and no rows

    def paths(self) -> list[str]:
        return [part.name for part in self.manifest.parts]


class Changes(Struct, frozen=True):
    """What a commit does besides placing its own parts and markers."""

    obsolete: tuple[str, ...] = ()  # the files of the output that it replaces
    markers: dict[str, bytes] = {}  # for what it keeps, by path

    def all_markers(self, commit: Commit) -> dict[str, bytes]:
        """Return every marker to write, in the order of writing. The folder's own `_SUCCESS` is last."""
        markers = commit.manifest.markers(commit.empty_table) | self.markers
        last = markers.pop(MANIFEST)
        return markers | {MANIFEST: last}


class Forecast(NamedTuple):
    """What a commit with `overwrite="partitions"` would find."""

    replaced: int = 0
    kept: int = 0
    empty_table: bytes = b""  # has the columns of the partitions that it would keep, if they are Parquet


def permit_for(contents: Contents, origin: Origin, overwrite: Overwrite, columns: Sequence[str]) -> Permit:
    """Check a folder before any work, for a job that partitions its output by `columns`."""
    if overwrite == "partitions":
        if columns:
            _check_table(contents, columns)
        return Permit(overwrite, (), is_in_doubt=any(contents.data))
    partitions = contents.partitions()
    _check_ours(contents, partitions)
    _check_idle(contents, set(map(partition_holding, contents.leaves)))
    manifests = contents.manifests(partitions)
    for partition, manifest in manifests.items():
        if not manifest.long_values.keys() <= set(partition.split("/")):
            raise Refusal(
                "its name is too short for its partition's value, which would be lost. "
                'Write into the table\'s own folder, with overwrite="partitions"'
            )
        if manifest.parts and not overwrite and not origin.matches(manifest.origin):
            remedy = (
                _KEEP_OR_REPLACE if columns and any(contents.data) else "To replace it, set overwrite=True"
            )
            raise Refusal(f"it holds the output of another job ({manifest.origin}). {remedy}")
    _check_unchanged(contents, partitions)
    return Permit(overwrite, tuple(contents.jobs()), is_in_doubt=not overwrite and any(contents.data))


def changes_for(commit: Commit, permit: Permit, contents: Contents) -> Changes:
    """Decide a commit, given what the folder holds now."""
    forecast, changes = _examine(commit, permit, contents)
    if forecast.empty_table not in (b"", commit.empty_table):
        raise Refusal("another job has just given the table other columns. Run this one again")
    return changes


def forecast_for(commit: Commit, permit: Permit, contents: Contents) -> Forecast:
    """Make the checks of a commit whose parts can still be given the table's columns."""
    return _examine(commit, permit, contents)[0]


def _examine(commit: Commit, permit: Permit, contents: Contents) -> tuple[Forecast, Changes]:
    if job := permit.overtaken_by(contents):
        raise Overtaken(job)
    if permit.overwrite == "partitions":
        forecast, changes = _replace_partitions(commit, contents)
    else:
        forecast, changes = Forecast(), _replace_all(commit, permit, contents)
    written = [*commit.paths(), *commit.manifest.markers(commit.empty_table)]
    _check_idle(contents, folders_of([*changes.obsolete, *written]))
    staying = set(contents.leaves) - set(changes.obsolete)
    if other := in_the_way(written, sorted(path for path in staying if not path.endswith("/"))):
        raise Refusal(f"{other} has appeared there, and no job wrote it")
    return forecast, changes


def _replace_all(commit: Commit, permit: Permit, contents: Contents) -> Changes:
    ours = [partition for partition in contents.partitions() if _has_our_markers(contents, partition)]
    if not permit.overwrite:
        rewritten = _rewritten(commit, contents)
        if lost := [each for each in ours if each and each in contents.data and each not in rewritten]:
            which = lost[0] if len(lost) == 1 else f"{len(lost):,} partitions, such as {lost[0]}"
            remedy = _KEEP_OR_REPLACE if commit.manifest.partition_by else "To allow that, set overwrite=True"
            raise Refusal(f"that would remove {which}, for which this run has no rows. {remedy}")
    type_markers = [path for path in contents.leaves if is_type_marker(posixpath.basename(path))]
    return Changes((*_files_of(contents, ours), *type_markers))


def _replace_partitions(commit: Commit, contents: Contents) -> tuple[Forecast, Changes]:
    if not commit.manifest.parts:
        kept = sum(map(bool, contents.data))
        markers = {MANIFEST: contents.read(MANIFEST)} | _upgraded(contents, "", set())
        return Forecast(kept=kept), Changes((MANIFEST, *markers), markers)
    _check_table(contents, tuple(commit.manifest.partition_by))
    replaced = _rewritten(commit, contents)
    _check_ours(contents, sorted(replaced))
    _check_unchanged(contents, replaced)
    kept_ones = [partition for partition in contents.data if partition and partition not in replaced]
    _check_types(commit, contents, kept_ones)
    example = next((partition for partition in kept_ones if contents.manifest_of(partition)), None)
    if example:
        _check_format(commit, contents, example)
    tables = {"", *(table for partition in replaced for table, _ in tables_above(partition))}
    markers = {}
    for table in sorted(tables) if kept_ones else ():
        markers |= _upgraded(contents, table, replaced)
    markers.pop(MANIFEST, None)  # It will record this run.
    # The table's types stay if it keeps a partition, since this run may have only None for a column.
    own = commit.manifest.markers(commit.empty_table)
    stale_types = [
        name for name in contents.names("") if is_type_marker(name) and (name in own or not kept_ones)
    ]
    obsolete = (*_files_of(contents, ["", *replaced]), *stale_types, *markers)
    empty_table = contents.empty_table(example) if example else b""
    forecast = Forecast(len(replaced & contents.data.keys()), len(kept_ones), empty_table)
    return forecast, Changes(obsolete, markers)


def _rewritten(commit: Commit, contents: Contents) -> set[str]:
    """Return the folder's partitions that have the same values as one of the commit's."""
    types = commit.manifest.partition_by

    def identity(partition: str, manifest: Manifest | None) -> object:
        return columns_of(partition), values_of(partition, types, manifest.long_values if manifest else {})

    new = {identity(partition, commit.manifest) for partition in set(map(partition_holding, commit.paths()))}
    # Only a name with a `~` can have been cut short, so the others' manifests need not be read.
    return {
        partition
        for partition in contents.partitions()
        if partition
        and identity(partition, contents.manifest_of(partition) if "~" in partition else None) in new
    }


def _files_of(contents: Contents, partitions: Iterable[str]) -> Iterator[str]:
    for partition in partitions:
        yield from contents.markers_in(partition)
        yield from _listed(contents, partition)


def _listed(contents: Contents, partition: str) -> list[str]:
    manifest = contents.manifest_of(partition)
    return [posixpath.join(partition, part.name) for part in manifest.parts] if manifest else []


def _upgraded(contents: Contents, folder: str, replaced: Collection[str]) -> dict[str, bytes]:
    """Return markers that give each remaining partition of a table in format 2 a manifest of its own."""
    if not (table := contents.old_table(folder)):
        return {}

    def remains(partition: str) -> bool:
        if partition == folder:
            return True
        is_its_own = MANIFEST in contents.names(partition)
        return partition in contents.data and partition not in replaced and not is_its_own

    markers = replace(table, format=FORMAT_VERSION).markers(contents.empty_table(folder))
    paths = {posixpath.join(folder, path): content for path, content in markers.items()}
    return {path: content for path, content in paths.items() if remains(posixpath.dirname(path))}


def _has_our_markers(contents: Contents, partition: str) -> bool:
    """Whether they are a manifest of ours, or only mark a table, as an empty `_SUCCESS` may."""
    if contents.manifest_of(partition):
        return True
    marker = contents.read(posixpath.join(partition, MANIFEST))
    is_ours = not marker or bool(Manifest.decode(marker))
    return is_ours and not (partition and partition in contents.data)


def _check_ours(contents: Contents, partitions: Collection[str]) -> None:
    """Refuse any file in these partitions that no manifest of ours accounts for."""
    remedy, wanted = "Choose another folder, or move that away", set(partitions)
    for path in sorted(contents.leaves):
        folder, name = posixpath.split(path)
        if name in OUTPUT_MARKERS and folder != partition_holding(path) and partition_holding(path) in wanted:
            raise Refusal(f"it holds another job's output in {folder}/. {remedy}")
    contents.manifests(partitions)  # This reads them all at once.
    for partition in partitions:
        for path in sorted(set(contents.data.get(partition, ())) - set(_listed(contents, partition))):
            if posixpath.basename(path).startswith(PART) or "=" in posixpath.basename(path):
                raise Refusal(f"it holds {path}, which no {MANIFEST} of ours lists. {remedy}")
            raise Refusal(f"it holds {path}, which no job wrote. {remedy}")
        if not _has_our_markers(contents, partition):
            marker = posixpath.join(partition, MANIFEST)
            raise Refusal(f"it holds {marker}, which is no manifest of ours. {remedy}")


def _check_unchanged(contents: Contents, partitions: Iterable[str]) -> None:
    for partition, manifest in contents.manifests(partitions).items():
        present = set(contents.data.get(partition, ()))
        for part in manifest.parts:
            path = posixpath.join(partition, part.name)
            if path in present and not contents.is_unchanged(path, part):
                raise Refusal(
                    f"{path} has been changed since a job wrote it. Choose another folder, or move that away"
                )


def _check_idle(contents: Contents, partitions: Iterable[str]) -> None:
    if busy := sorted(filter(contents.is_staging_in, partitions)):
        raise Refusal(
            f"another job has begun to write {busy[0]}/ there. "
            f"Wait for it, or if it was killed, remove {busy[0]}/{STAGING}"
        )


def _check_table(contents: Contents, columns: Sequence[str]) -> None:
    """Refuse a folder that is neither empty nor a table of ours with these partition columns."""
    _check_ours(contents, [""])
    # A run with no rows leaves a part in the folder itself, so that readers find the columns.
    if (manifest := contents.manifest_of("")) and any(part.records for part in manifest.parts):
        raise Refusal(f"it holds an output that is not partitioned ({manifest.origin}). {_START_AGAIN}")
    partitions = [partition for partition in contents.data if partition]
    for partition in partitions:
        if columns_of(partition) != tuple(columns):
            raise Refusal(f"it holds {partition}/, but partition_by is {list(columns)}. {_START_AGAIN}")
    if not any(map(contents.manifest_of, partitions)):
        _check_ours(contents, partitions)


def _check_types(commit: Commit, contents: Contents, kept: Sequence[str]) -> None:
    if not kept:
        return
    example = contents.manifest_of(kept[0])
    types = (example.partition_by if example else {}) | marked_types(contents.names(""))
    for column, kind in commit.manifest.partition_by.items():
        if kind and types.get(column, "") not in ("", kind):
            raise Refusal(
                f"its partition column {column!r} holds {types[column]} values, and this run has {kind} "
                "values for it. Convert them to the table's type"
            )


def _check_format(commit: Commit, contents: Contents, example: str) -> None:
    ours, theirs = commit.paths()[0], contents.data[example][0]
    formats = {_format_of(ours), _format_of(theirs)} - {""}
    if len(formats) > 1:
        raise Refusal(f"it holds {theirs}, and this run writes another format, as in {ours}. {_START_AGAIN}")


def _format_of(path: str) -> str:
    """Return the first extension of a part, which says its format. A second one says its compression."""
    name = posixpath.basename(path)
    return name.split(".")[1] if name.startswith(PART) and "." in name else ""
