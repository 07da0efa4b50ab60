"""Says what an output folder holds, and which jobs wrote it.

A table is an output that is divided into Hive folders. An old table is one in format 2, where a single
manifest lists the parts of all those folders. In format 3 each has a manifest of its own.

Markers are the files that can hold a manifest. Among Parquet files that is the carrier, `_SUCCESS.parquet`,
which is also an empty table: a file with the parts' columns and no rows.
"""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import Any

from msgspec.structs import replace

from mapreduce.storage.inputs import is_skipped
from mapreduce.storage.layout import folders_above
from mapreduce.storage.manifest import (
    CARRIER,
    HIDDEN_MANIFEST,
    MANIFEST,
    STAGING,
    Manifest,
    Part,
    empty_table_of,
    find_manifest,
)
from mapreduce.storage.partitions import partition_holding, tables_above, values_of

_LOST_COUNTERS = "Some of this job's partitions have been replaced since, and its counters went with them."


class Contents:
    """Holds one listing of a folder. Manifests are read on demand, since a table may have thousands.

    A **partition** here is the path of a partition folder, or "" for the folder itself. `leaves` are the
    relative paths of its files and hidden folders, and of its empty folders with a `/` at the end. `read`
    gives a file's content, or None if it has gone. `is_unchanged` says whether a file is still the part that
    was written. `each` is `map`, or a function like it that makes its calls at once.
    """

    def __init__(
        self,
        leaves: Collection[str],
        read: Callable[[str], bytes | None],
        is_unchanged: Callable[[str, Part], bool],
        each: Callable[[Callable[[str], Any], Iterable[str]], Iterable[Any]] = map,
    ) -> None:
        self.leaves, self.is_unchanged = leaves, is_unchanged
        self.data = defaultdict[str, list[str]](list)  # the files that readers would take, by partition
        self._read, self._each = cache(read), each
        self._names = defaultdict[str, set[str]](set)
        self._manifest_in = cache(self._find_manifest)
        self._old_partitions = cache(self._divide_old_table)
        for path in sorted(leaves):
            for entry in (path, *folders_above(path)):
                folder, _, name = entry.rpartition("/")
                self._names[folder].add(name)
            if not path.endswith("/") and not is_skipped(posixpath.basename(path)):
                self.data[partition_holding(path)].append(path)

    def names(self, folder: str) -> Collection[str]:
        """Return the names in one of its folders, or none if there is no such folder."""
        return self._names.get(folder, ())

    def markers_in(self, folder: str) -> list[str]:
        """Return the paths of the files in a folder that can hold its manifest."""
        markers = (CARRIER, HIDDEN_MANIFEST, MANIFEST)
        return [posixpath.join(folder, name) for name in markers if name in self.names(folder)]

    def partitions(self) -> list[str]:
        """Return the partitions that hold data or a marker, in order."""
        marked = (folder for folder in self._names if self.markers_in(folder))
        return sorted({*self.data, *filter(_is_partition, marked)})

    def manifests(self, partitions: Iterable[str]) -> dict[str, Manifest]:
        """Return the manifest of each of these partitions that has one of ours."""
        partitions = list(partitions)
        found = zip(partitions, self._each(self.manifest_of, partitions), strict=True)
        return {partition: manifest for partition, manifest in found if manifest}

    def manifest_of(self, partition: str) -> Manifest | None:
        """Return a partition's own manifest, or its share of an old table's, or None if it has neither."""
        if (own := self._manifest_in(partition)) and not own.spans_partitions:
            return own
        for table, within in ((partition, ""), *tables_above(partition)):
            if manifest := self._old_partitions(table).get(within):
                return manifest
        return None

    def old_table(self, folder: str) -> Manifest | None:
        """Return the manifest of the old table in this folder, or None if the folder is no old table."""
        manifest = self._manifest_in(folder) if MANIFEST in self.names(folder) or not folder else None
        return manifest if manifest and manifest.is_old_table else None

    def _divide_old_table(self, folder: str) -> dict[str, Manifest]:
        table = self.old_table(folder)
        return table.by_partition() if table else {}

    def _find_manifest(self, folder: str) -> Manifest | None:
        # A `_SUCCESS` that is missing counts as empty, since a late request to a bucket can delete one.
        return Manifest.decode(find_manifest(folder, self.read, self.names) or b"")

    def read(self, path: str) -> bytes:
        """Return a small file's content, which is empty if there is no such file."""
        folder, _, name = path.rpartition("/")
        if name not in self.names(folder):
            return b""
        return self._read(path) or b""

    def empty_table(self, partition: str) -> bytes:
        """Return a file with the columns of a partition's parts and no rows, if they are Parquet."""
        path = posixpath.join(partition, CARRIER)
        # An old table has one carrier for all its partitions, which lies in the first of them.
        for folder in (partition, *(table for table, _ in tables_above(partition))):
            if not self.read(path) and (table := self.old_table(folder)):
                path = posixpath.join(folder, table.old_carrier())
        carrier = self.read(path)
        return empty_table_of(carrier) if carrier else b""

    def busy_partitions(self) -> list[str]:
        """Return the partitions that are the output folder of a job which has not ended, or was killed."""
        staging = (folder for folder, names in self._names.items() if folder and STAGING in names)
        return list(filter(_is_partition, staging))

    def output_of(self, job: str) -> Manifest | None:
        """Return the manifest of what a job has committed here, or None if nothing of its output is here.

        Only ask once its commit, if it began one, has ended.
        """
        found = self.manifests(self.partitions())
        own = {partition: manifest for partition, manifest in found.items() if manifest.job == job}
        if not own:
            return None

        def rank(partition: str) -> list[tuple[bool, str | None]]:
            """Return a key that orders partitions by their values, with None last."""
            return [(text is None, text) for text in values_of(partition, {}, own[partition].long_values)]

        manifest = Manifest.joined({partition: own[partition] for partition in sorted(own, key=rank)})
        # Only one of a job's partitions holds its counters, and a later job may have replaced that one.
        return manifest if manifest.stats else replace(manifest, notes=(_LOST_COUNTERS,))

    def jobs(self) -> list[str]:
        """Return the ids of the jobs whose output is here."""
        return sorted(
            {manifest.job for manifest in self.manifests(self.partitions()).values() if manifest.parts}
        )


def _is_partition(folder: str) -> bool:
    """Return whether a path is made of partition folders alone."""
    return partition_holding(f"{folder}/") == folder
