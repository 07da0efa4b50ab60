"""`like_input=True`: the outputs' paths are worked out and checked before any work."""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, takewhile

from framework.errors import sendable
from framework.plan import Task
from mapreduce.config import MapReduce
from mapreduce.errors import JobFailed
from mapreduce.formats.arrow import Tables
from mapreduce.formats.base.reader import LineReader
from mapreduce.formats.base.writer import Writer
from mapreduce.formats.lines import Lines
from mapreduce.formats.streams.archives import archive_of
from mapreduce.formats.streams.source import Split
from mapreduce.formats.text import Text
from mapreduce.planning.inputs import Divided
from mapreduce.storage.layout import folders_of
from mapreduce.tasks.arguments import Splits
from mapreduce.tasks.feeds.files import FileFeed
from mapreduce.tasks.output.like_input import DividedFile, JoinPieces, LikeInput, Mirror, segments
from mapreduce.tasks.output.naming import MAX_NAME_BYTES
from mapreduce.tasks.output.parts import Parts


def sinks_like_input(config: MapReduce, inputs: Sequence[Divided], parts: Parts) -> list[LikeInput]:
    """One for each input."""
    splits = [list(_splits(divided)) for divided in inputs]
    names = [list(dict.fromkeys(split.file.name for split in own)) for own in splits]
    base, writer = _base(config, list(chain.from_iterable(names))), parts.writer
    compression = writer.compression, writer.keeps_compression
    mirrors = [
        Mirror(base, os.getcwd(), _extension(writer, divided, own), *compression)
        for divided, own in zip(inputs, names, strict=True)
    ]
    sinks = []
    for each, mirror, own in zip(inputs, _distinct(mirrors, names), splits, strict=True):
        divided = dict.fromkeys(split.file.name for split in own if not split.whole)
        blocks = {name: block for block, name in enumerate(divided, 1)}
        sinks.append(LikeInput(_parts_for(each, parts), mirror, blocks))
    return sinks


def joins(
    stages: Sequence[str], sinks: Sequence[LikeInput], budget_bytes: int
) -> Iterator[tuple[JoinPieces, list[Task], list[str]]]:
    """The body, tasks and reads of a stage, for each of those that left pieces of divided files."""
    for stage, sink in zip(stages, sinks, strict=True):
        if tasks := [Task(DividedFile(name).encode(), sendable(name)) for name in sink.blocks]:
            yield JoinPieces(stage, sink, budget_bytes), tasks, [stage]


def _parts_for(divided: Divided, parts: Parts) -> Parts:
    reader = divided.feed.reader if isinstance(divided.feed, FileFeed) else None
    if isinstance(reader, Tables):
        reader = reader.rows
    if isinstance(reader, Lines) and isinstance(parts.writer, Text):
        return replace(parts, writer=parts.writer.copying_lines())
    return parts


def _splits(divided: Divided) -> Iterator[Split]:
    return (split for task in divided.tasks for split in Splits.decode(task.args).splits)


def _base(config: MapReduce, names: list[str]) -> tuple[str, ...]:
    """The folder that the job names, so that a file's path does not depend on which others there are."""
    files = [segments(name) for name in names]
    real = {*chain.from_iterable(files), *segments(".")}  # `a[1]` is a name before it is a pattern.
    patterns = [
        list(takewhile(lambda name: name in real or not glob.has_magic(name), segments(pattern)))
        for source in config.mappers()
        for pattern in map(os.fspath, source if isinstance(source, tuple) else [source])
    ]
    levels = zip(*patterns, *(file[:-1] for file in files), strict=False)
    return tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))


def _extension(writer: Writer, divided: Divided, names: list[str]) -> str:
    of_lines = isinstance(divided.feed, FileFeed) and isinstance(divided.feed.reader, LineReader)
    return writer.extension_like(of_lines=of_lines and not any(map(archive_of, names)))


def _distinct(mirrors: list[Mirror], names: list[list[str]]) -> list[Mirror]:
    def paths() -> list[tuple[str, str]]:
        return [(m.path_for(name), name) for m, own in zip(mirrors, names, strict=True) for name in own]

    def clashing() -> list[tuple[str, str]]:
        uses = Counter(path for path, _ in found)
        folders = folders_of(uses)
        return [(path, name) for path, name in found if uses[path] > 1 or path in folders]

    found = paths()
    if unabridged := frozenset(name for _, name in clashing()):
        mirrors = [replace(mirror, unabridged=unabridged) for mirror in mirrors]
        found = paths()
    refusal = "With like_input=True, the output for"
    for path, name in clashing():
        raise JobFailed(f"{refusal} {name} would be {path}, which another input needs too. Rename one.")
    for path, name in found:
        if any(len(each.encode()) > MAX_NAME_BYTES for each in path.split("/")):
            raise JobFailed(f"{refusal} {name} would have a name of over {MAX_NAME_BYTES} bytes. Rename it.")
    return mirrors
