"""Tells which files of an output folder were written by our jobs. A commit removes no others.

A **partition** here is the path of a Hive folder, or "" for the output folder itself. Its **manifest** lists
the parts that a job wrote there. **Markers** are the files that hold no data, such as `_SUCCESS`.

`Contents` is one listing of the folder. Its `data` has the files that readers would take, by partition, and
its `leaves` are all the files, hidden folders and empty folders.
"""

import posixpath
from collections.abc import Collection, Iterable, Iterator

from mapreduce.storage.commits import Commit, Refusal
from mapreduce.storage.contents import Contents
from mapreduce.storage.manifest import MANIFEST, OUTPUT_MARKERS, PART, STAGING, Manifest
from mapreduce.storage.partitions import columns_of, partition_holding, values_of

_REMEDY = "Choose another folder, or move that away"


def files_of(contents: Contents, partitions: Iterable[str]) -> Iterator[str]:
    """Yield the markers of these partitions, and the parts that their manifests list."""
    for partition in partitions:
        yield from contents.markers_in(partition)
        yield from _listed(partition, contents.manifest_of(partition))


def _listed(partition: str, manifest: Manifest | None) -> list[str]:
    """Return the paths of the parts that a partition's manifest lists."""
    return [posixpath.join(partition, part.name) for part in manifest.parts] if manifest else []


def has_our_markers(contents: Contents, partition: str) -> bool:
    """Return whether a partition has our manifest, or no data and a `_SUCCESS` that only marks a table."""
    if contents.manifest_of(partition):
        return True
    marker = contents.read(posixpath.join(partition, MANIFEST))
    # An empty `_SUCCESS`, or none, is no sign of another program.
    is_ours = not marker or bool(Manifest.decode(marker))
    return is_ours and not (partition and partition in contents.data)


def rewritten_by(commit: Commit, contents: Contents) -> set[str]:
    """Return the folder's partitions that have the same values as one of the commit's."""

    def identity(partition: str, manifest: Manifest | None) -> object:
        long_values = manifest.long_values if manifest else {}
        return columns_of(partition), values_of(partition, commit.manifest.partition_by, long_values)

    def is_rewritten(partition: str) -> bool:
        # Only a name with a `~` can have been cut short, so the others' manifests need not be read.
        manifest = contents.manifest_of(partition) if "~" in partition else None
        return identity(partition, manifest) in new

    new = {identity(partition, commit.manifest) for partition in set(map(partition_holding, commit.paths()))}
    return {partition for partition in contents.partitions() if partition and is_rewritten(partition)}


def check_ours(contents: Contents, partitions: Collection[str]) -> None:
    """Refuse any file in these partitions that no manifest of ours accounts for."""
    check_idle(contents, partitions)
    wanted = set(partitions)
    for path in sorted(contents.leaves):
        folder, name = posixpath.split(path)
        if name in OUTPUT_MARKERS and folder != partition_holding(path) and partition_holding(path) in wanted:
            raise Refusal(f"it holds another job's output in {folder}/. {_REMEDY}")
    manifests = contents.manifests(partitions)
    for partition in partitions:
        listed = _listed(partition, manifests.get(partition))
        if strangers := set(contents.data.get(partition, ())).difference(listed):
            raise stranger(min(strangers))
        if not has_our_markers(contents, partition):
            marker = posixpath.join(partition, MANIFEST)
            raise Refusal(f"it holds {marker}, which is no manifest of ours. {_REMEDY}")


def stranger(path: str) -> Refusal:
    """Return the refusal for a file that no job of ours has written."""
    name = posixpath.basename(path)
    which = f"no {MANIFEST} of ours lists" if name.startswith(PART) or "=" in name else "no job wrote"
    return Refusal(f"it holds {path}, which {which}. {_REMEDY}")


def check_unchanged(contents: Contents, partitions: Iterable[str]) -> None:
    """Refuse these partitions if one of their parts has been changed since it was written."""
    for partition, manifest in contents.manifests(partitions).items():
        present = set(contents.data.get(partition, ()))
        for part in manifest.parts:
            path = posixpath.join(partition, part.name)
            if path in present and not contents.is_unchanged(path, part):
                raise Refusal(f"{path} has been changed since a job wrote it. {_REMEDY}")


def check_idle(contents: Contents, partitions: Iterable[str]) -> None:
    """Refuse these partitions if one is the output folder of a job that has not ended."""
    if busy := sorted(set(contents.busy_partitions()).intersection(partitions)):
        raise Refusal(
            f"another job has begun to write {busy[0]}/ there. "
            f"Wait for it, or if it was killed, remove {busy[0]}/{STAGING}"
        )
