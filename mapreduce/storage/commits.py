"""The types that describe a commit: what a job may replace, what it brings, and what must change for that.

A table is an output that is divided into Hive folders, its partitions. A manifest lists an output's parts,
and markers are the files that hold manifests, such as `_SUCCESS`.
"""

from typing import Literal, NamedTuple

from msgspec import Struct

from mapreduce.storage.contents import Contents
from mapreduce.storage.manifest import HIDDEN_MANIFEST, MANIFEST, Manifest

Overwrite = bool | Literal["partitions"]


class Refusal(Exception):
    """Says why a folder may not be written. The text goes on from "Cannot write to out:"."""


class Overtaken(Refusal):
    """Says that another job has committed since this one was submitted. Its text is that job's id."""


class Siblings(Struct, frozen=True):
    """What a table's other partitions are like. New ones must be the same."""

    part: str  # the path of one of their parts
    empty_table: bytes  # if that is Parquet, a file with its columns and no rows
    # If the job's output is one partition folder of the table, the values that its path stands for.
    values: dict[str, str | None] = {}


class Permit(Struct, frozen=True):
    """What one job may replace."""

    overwrite: Overwrite
    jobs: tuple[str, ...]  # the jobs whose output was there at submission
    is_in_doubt: bool = False  # The folder holds partitions, because of which the commit may yet be refused.
    siblings: Siblings | None = None  # if its output is one partition folder of a table

    def overtaken_by(self, contents: Contents) -> str | None:
        """Return a job that has committed meanwhile, and whose output this one must therefore leave."""
        if self.overwrite == "partitions":
            return None
        return min(set(contents.jobs()) - set(self.jobs), default=None)


class Commit(Struct, frozen=True, tag=True):
    """Holds all that a job brings to its output folder."""

    manifest: Manifest
    staged: tuple[str, ...]  # the name of the staged file that holds each part, in the manifest's order
    empty_table: bytes = b""  # if the parts are Parquet, a file with their columns and no rows
    hides_manifest: bool = False  # whether `_SUCCESS` is to be empty, and the manifest a dotfile

    def markers(self) -> dict[str, bytes]:
        """Return the files that hold its manifest, by path."""
        if self.hides_manifest:
            return {HIDDEN_MANIFEST: self.manifest.encode(), MANIFEST: b""}
        return self.manifest.markers(self.empty_table)

    def paths(self) -> list[str]:
        """Return the paths of its parts within the folder."""
        return [part.name for part in self.manifest.parts]


class Changes(Struct, frozen=True):
    """What a commit does besides placing its own parts and markers."""

    obsolete: tuple[str, ...] = ()  # the files of the output that it replaces
    markers: dict[str, bytes] = {}  # new markers for the partitions that stay, by path

    def all_markers(self, commit: Commit) -> dict[str, bytes]:
        """Return every marker to write, in the order of writing. The folder's own `_SUCCESS` is last."""
        markers = commit.markers() | self.markers
        last = markers.pop(MANIFEST)
        return markers | {MANIFEST: last}


class Forecast(NamedTuple):
    """What a commit with `overwrite="partitions"` would find."""

    replaced: int = 0  # how many of the table's partitions it replaces
    kept: int = 0  # how many it leaves as they are
    siblings: Siblings | None = None
