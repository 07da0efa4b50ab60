"""Listing and reading a job's input in the store."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, BinaryIO

from framework.executor.context import TaskContext
from framework.store.client import Store
from framework.store.messages import SERVICE, Entry, Holder
from framework.store.names import has_wildcard, parts_of
from mapreduce.errors import JobFailed, NoMatch
from mapreduce.files.inputs import InputFile, Listing, is_hidden_match, is_skipped, unmatched
from mapreduce.files.output import MANIFEST
from mapreduce.files.store.access import in_task, on_client, path_in, service_for, url_of
from mapreduce.files.store.output import look

if TYPE_CHECKING:
    from mapreduce.planning.draft import Draft


@dataclass(frozen=True, slots=True)
class Stamp:
    """Its repr is the content's alone, so that a cached result outlasts repairs and restarts."""

    xxh3: str
    entry: Entry = field(repr=False)
    holders: tuple[Holder, ...] = field(repr=False)
    service: str = field(repr=False)


def list_files(pattern: str, draft: "Draft") -> Listing:
    with on_client(draft) as store:
        return list_in(store, pattern, service_for(draft))


def list_in(store: Store, pattern: str, service: str = SERVICE) -> Listing:
    path, listing = path_in(pattern), Listing()
    files = store.find(path, "deep")
    for folder in {
        posixpath.dirname(f.path) for f in files if posixpath.basename(f.path).startswith("part-")
    }:
        _refuse_mixture(store, folder)
    named = parts_of(path)
    for file in files:
        parts, matched = parts_of(file.path), file.path[: file.top].count("/")
        hidden = [is_hidden_match([part], named) for part in parts[:matched]]
        hidden += map(is_skipped, parts[matched:])
        if any(hidden):
            listing.skipped += hidden.index(True) == len(parts) - 1
            continue
        if len(parts) == matched:
            listing.roots.append(url_of(file.path))
        if not file.entry.is_folder:
            stamp = Stamp(
                file.entry.xxh3, file.entry, tuple(map(store.holders.__getitem__, file.holders)), service
            )
            listing.files.append(
                InputFile(url_of(file.path), url_of(file.path), file.entry.size_bytes, stamp, file.holders)
            )
    if not files or (has_wildcard(path) and not (listing.roots or listing.files)):
        problem = unmatched(len(files)) if has_wildcard(path) else "there is no such file or folder"
        raise NoMatch(f"Cannot read the input {pattern}: {problem} in the store.")
    return listing


def _refuse_mixture(store: Store, folder: str) -> None:
    """Names merge one by one, so jobs that committed on either side of a split can both leave parts."""
    entries, manifest = look(store, folder)
    listed = {part.name for part in manifest.parts} if manifest else entries.keys()
    if stray := sorted(name for name in entries if name.startswith("part-") and name not in listed):
        raise JobFailed(
            f"Cannot read {url_of(folder)}: {stray[0]} is not part of the output that its {MANIFEST} lists. "
            f"Remove that file, or remove {MANIFEST} to read all that is there."
        )


@contextmanager
def open_file(file: InputFile, task: TaskContext) -> Iterator[BinaryIO]:
    with (
        in_task(file.stamp.service, task) as store,
        store.open(file.name, file.stamp.entry, file.stamp.holders) as stream,
    ):
        yield stream
