"""Skips the files of which a dataset's filter drops every record, for what their Hive folders say.

A field in a file outranks its folder's. Where a manifest shows that the files have no such field, they are
left out of the plan. Any other is skipped by its task, once its header or footer has shown the same.
"""

import dataclasses
import io
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from msgspec.structs import replace

from mapreduce import formats
from mapreduce.formats.columns.hive import partition_of
from mapreduce.formats.streams.source import Source, Split
from mapreduce.planning.inputs import surveys_of
from mapreduce.planning.nodes import Graph, Input, Map, Materialize, Node, NodeId, Scan
from mapreduce.planning.reuse import by_splits
from mapreduce.planning.rules.interference import effects_in_a_step
from mapreduce.storage.inputs import InputFile
from mapreduce.tasks.arguments import Splits
from mapreduce.tasks.feeds.folders import FolderFilter
from mapreduce.tasks.wrappers.base import fields_read
from mapreduce.tasks.wrappers.records import Filtering, Passing

_WITH_FOLDERS = ("ArrowIpc", "Csv", "Delta", "JsonLines", "Parquet")


def skip_folders(graph: Graph) -> Graph:
    """Give each input that lies in Hive folders the filters that its records meet first."""
    changed: dict[NodeId, Node] = {}
    for number, scan in graph.each(Scan):
        if not scan.step.is_dataset or scan.step.is_cached or not _is_in_folders(scan.input):
            continue
        if predicates := tuple(_first_predicates(graph, number)):
            changed[number] = replace(scan, input=_filtered(scan.input, FolderFilter(predicates)))
    return graph.replacing(changed)


def _is_in_folders(listed: Input) -> bool:
    """Return whether some of the files get fields from their folders, through one of our own readers."""
    kind = type(listed.feed.reader)  # Its name is tried first, so that no other format is imported.
    if kind.__name__ not in _WITH_FOLDERS or kind is not getattr(formats, kind.__name__):
        return False
    files = (split.file for splits in _shares_of(listed) for split in splits)
    return any(file.left_out or partition_of(file.name) for file in files)


def _first_predicates(graph: Graph, number: NodeId) -> Iterator[Callable[[Any], object]]:
    """Yield the predicates of the filters that follow a node, for as long as nothing could notice a skip."""
    sides = {side for node in graph.nodes for side in node.step.sides.values()}
    while len(readers := graph.readers(number)) == 1 and number not in sides:
        (number,) = readers
        match graph[number]:
            case Map(by_file=True):  # Even an empty file has its output.
                return
            case Map(mapper=Filtering(function=predicate)):
                if fields_read(predicate) is None or effects_in_a_step(predicate).why_impure:
                    return
                yield predicate
            case Map(mapper=Passing()) | Materialize():
                pass
            case _:
                return


def _filtered(listed: Input, folder_filter: FolderFilter) -> Input:
    """Return an input whose tasks have the filter, without the files that certainly need not be opened."""
    feed = dataclasses.replace(listed.feed, folder_filter=folder_filter)

    @cache
    def is_skipped(file: InputFile) -> bool:
        unopened = Source(
            Split(file, 0, 0),
            io.BytesIO(),
            feed.encoding,
            feed.errors,
            advance=lambda _: None,
            _reject=lambda *_: None,
            integer_columns=feed.integer_columns,
        )
        fields = folder_filter.dropping_fields(feed.reader, unopened)
        return fields is not None and fields.issubset(file.left_out)

    shares = _shares_of(listed)
    skipped = {split.file for splits in shares for split in splits if is_skipped(split.file)}
    if not skipped:
        return replace(listed, feed=feed)
    kept = [rest for splits in shares if (rest := [split for split in splits if split.file not in skipped])]
    surveys = surveys_of(feed, kept)
    return replace(
        listed, feed=feed, tasks=tuple(by_splits(kept)), surveys=surveys, skipped_files=len(skipped)
    )


def _shares_of(listed: Input) -> list[list[Split]]:
    return [Splits.decode(task.args).splits for task in listed.tasks]
