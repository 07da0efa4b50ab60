"""Checks the partitions that a job adds to a table, and decides which old ones they replace.

A table is an output that is divided into Hive folders, its partitions. New ones must fit those that stay,
since readers take them all as one data set. The partition "" is the table's own folder. Format 2 is an older
layout, in which one manifest lists the parts of all the partitions.

The partitions that stay are the new ones' siblings. Markers are the files beside the parts: those that hold
manifests, such as `_SUCCESS`, and type markers, whose names record the types of the partition columns. A
commit's changes are the files that it deletes, and the markers that it writes besides its own.
"""

import posixpath
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from mapreduce.storage.commits import Changes, Commit, Forecast, Refusal, Siblings
from mapreduce.storage.contents import Contents
from mapreduce.storage.inputs import is_within
from mapreduce.storage.manifest import FORMAT_VERSION, MANIFEST, PART
from mapreduce.storage.ownership import check_ours, check_unchanged, files_of, rewritten_by, stranger
from mapreduce.storage.partitions import (
    columns_of,
    is_type_marker,
    marked_types,
    misfit_in,
    tables_above,
    values_of,
)

_ANOTHER_FOLDER = "Write to another folder"


def check_table(contents: Contents, columns: Sequence[str]) -> None:
    """Refuse a folder that is neither empty nor a table of ours with these partition columns."""
    check_ours(contents, [""])
    if _has_rows(contents, ""):
        origin = contents.manifests([""])[""].origin
        raise Refusal(f"it holds an output that is not partitioned ({origin}). {_ANOTHER_FOLDER}")
    partitions = [partition for partition in contents.data if partition]
    if partitions and not any(map(contents.manifest_of, partitions)):
        raise stranger(contents.data[partitions[0]][0])
    for partition in partitions:
        if columns_of(partition) != tuple(columns) and _has_rows(contents, partition):
            raise Refusal(f"it holds {partition}/, but partition_by is {list(columns)}. {_ANOTHER_FOLDER}")


def replace_partitions(commit: Commit, contents: Contents) -> tuple[Forecast, Changes]:
    """Decide a commit with `overwrite="partitions"`, and return what it finds and what it must change."""
    if not commit.manifest.parts:  # It leaves the table as it is, but for converting one in format 2.
        markers = {MANIFEST: contents.read(MANIFEST)} | _converted(contents, "", replaced=())
        return Forecast(kept=len(contents.data.keys() - {""})), Changes(tuple(markers), markers)
    check_table(contents, tuple(commit.manifest.partition_by))
    replaced = rewritten_by(commit, contents)
    check_ours(contents, sorted(replaced))
    check_unchanged(contents, replaced)
    staying = [partition for partition in contents.data if partition and partition not in replaced]
    forecast = Forecast(
        replaced=len(replaced & contents.data.keys()),
        kept=len(staying),
        siblings=_siblings(contents, staying),
    )
    obsolete = tuple(files_of(contents, ["", *replaced]))
    type_markers = set(filter(is_type_marker, contents.names("")))
    # With no old partition left, there are no types to agree with and no manifests to convert.
    if not staying:
        return forecast, Changes((*obsolete, *sorted(type_markers)))
    _check_types(commit.manifest.partition_by, contents, staying)
    markers = {}
    for table in sorted({"", *(table for partition in replaced for table, _ in tables_above(partition))}):
        markers |= _converted(contents, table, replaced)
    markers.pop(MANIFEST, None)  # The table's own `_SUCCESS` will record this run.
    # The table's other types stay, since this run may have only None for a column.
    rewritten = type_markers & commit.markers().keys()
    return forecast, Changes((*obsolete, *sorted(rewritten), *markers), markers)


def siblings_of(partition: str, columns: Sequence[str], contents: Contents) -> Siblings | None:
    """Return what the other partitions are like, for a job whose output is one partition of a table.

    The job divides it further by `columns`. Raises Refusal if that does not fit the table. Returns None if no
    job has written rows to another partition.
    """
    types = marked_types(contents.names(""))
    if misfit := misfit_in(partition, types):
        raise Refusal(f"{misfit}, as the table's other partitions have")
    others = [other for other in contents.data if other and not is_within(other, partition)]
    if not (siblings := _siblings(contents, others)):
        return None
    tables_columns = columns_of(posixpath.dirname(siblings.part))
    in_path = columns_of(partition)  # the columns that the job's own folder fixes
    if types and tables_columns != (*in_path, *columns):
        remedy = _ANOTHER_FOLDER
        if tables_columns[: len(in_path)] == in_path:  # The folder fits, and only partition_by is wrong.
            remedy = f"Set partition_by={list(tables_columns[len(in_path) :]) or None}"
        raise Refusal(f"it is part of a table that is partitioned by {list(tables_columns)}. {remedy}")
    return replace(siblings, values=dict(zip(in_path, values_of(partition, types, {}), strict=True)))


def check_fit(commit: Commit, siblings: Siblings) -> None:
    """Refuse parts of another format than these partitions have."""
    if not commit.manifest.parts:
        return
    ours = commit.manifest.parts[0].name
    our_format, their_format = _format_of(ours), _format_of(siblings.part)
    if our_format and their_format and our_format != their_format:
        problem = f"its table holds {siblings.part}, and this run writes another format, as in {ours}"
        raise Refusal(f"{problem}. {_ANOTHER_FOLDER}")


def _siblings(contents: Contents, partitions: Sequence[str]) -> Siblings | None:
    """Describe these partitions by the first that a job wrote with rows, or return None if there is none."""
    for partition in partitions:
        if contents.manifest_of(partition) and _has_rows(contents, partition):
            return Siblings(contents.data[partition][0], contents.empty_table(partition))
    return None


def _has_rows(contents: Contents, partition: str) -> bool:
    """Return whether a partition may hold rows.

    Having a part is not enough: a run with no rows leaves an empty one, so that readers find the columns.
    """
    if not (manifest := contents.manifest_of(partition)):
        return partition in contents.data
    return any(part.records for part in manifest.parts)


def _check_types(new: Mapping[str, str], contents: Contents, staying: Sequence[str]) -> None:
    """Refuse partition columns whose types differ from those of the partitions that stay."""
    first = contents.manifest_of(staying[0])
    types = (first.partition_by if first else {}) | marked_types(contents.names(""))
    for column, kind in new.items():
        if kind and types.get(column, "") not in ("", kind):
            raise Refusal(
                f"its partition column {column!r} holds {types[column]} values, and this run has {kind} "
                "values for it. Convert them to the table's type"
            )
    # Folders that were written one by one have no types yet, and would get these.
    for partition in staying:
        if misfit := misfit_in(partition, new):
            raise Refusal(f"{misfit}, as this run has. Convert its values to the table's type")


def _format_of(path: str) -> str:
    """Return the first extension of a part, which says its format. A second one says its compression."""
    name = posixpath.basename(path)
    return name.split(".")[1] if name.startswith(PART) and "." in name else ""


def _converted(contents: Contents, folder: str, replaced: Collection[str]) -> dict[str, bytes]:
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
