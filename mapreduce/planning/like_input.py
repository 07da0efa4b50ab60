"""Plans `like_input=True`, which writes one output for each input file.

The outputs' paths are worked out and checked before any work. A `Mirror` turns an input's name into its path.

A divided file is one that several tasks read. Each leaves its piece of the output in a block, and a later
task joins the pieces.
"""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, takewhile

from framework.errors import sendable
from framework.plan import Task
from mapreduce.errors import JobFailed
from mapreduce.formats.arrow import Tables
from mapreduce.formats.base.reader import LineReader
from mapreduce.formats.base.writer import Writer
from mapreduce.formats.lines import Lines
from mapreduce.formats.streams.archives import archive_of
from mapreduce.formats.streams.source import Split
from mapreduce.formats.text import Text
from mapreduce.planning.nodes import Input
from mapreduce.storage.layout import folders_of
from mapreduce.tasks.arguments import Splits
from mapreduce.tasks.output.like_input import DividedFile, LikeInput, Mirror, segments
from mapreduce.tasks.output.naming import MAX_NAME_BYTES
from mapreduce.tasks.output.parts import Parts


def sinks_like_input(inputs: Sequence[Input], parts: Parts) -> list[LikeInput]:
    """Return a sink for each input, or raise JobFailed if two files would have one output."""
    splits = [list(_splits(listed)) for listed in inputs]
    names = [list(dict.fromkeys(split.file.name for split in own)) for own in splits]
    base, writer = _base(inputs, list(chain.from_iterable(names))), parts.writer
    mirrors = [
        Mirror(
            base, os.getcwd(), _extension(writer, listed, own), writer.compression, writer.keeps_compression
        )
        for listed, own in zip(inputs, names, strict=True)
    ]
    sinks = []
    for each, mirror, own in zip(inputs, _distinct(mirrors, names), splits, strict=True):
        divided = dict.fromkeys(split.file.name for split in own if not split.whole)
        blocks = {name: block for block, name in enumerate(divided, 1)}
        sinks.append(LikeInput(_parts_for(each, parts), mirror, blocks))
    return sinks


def pieces_to_join(sink: LikeInput) -> list[Task]:
    """Return a task for each divided file, whose pieces this sink leaves in blocks."""
    return [Task(DividedFile(name).encode(), sendable(name)) for name in sink.blocks]


def _parts_for(listed: Input, parts: Parts) -> Parts:
    """Return the sink for one input. Lines that go to a text file are written with no escapes."""
    reader = listed.feed.reader
    if isinstance(reader, Tables):
        reader = reader.rows
    if isinstance(reader, Lines) and isinstance(parts.writer, Text):
        return replace(parts, writer=parts.writer.copying_lines())
    return parts


def _splits(listed: Input) -> Iterator[Split]:
    return (split for task in listed.tasks for split in Splits.decode(task.args).splits)


def _base(inputs: Sequence[Input], names: list[str]) -> tuple[str, ...]:
    """Return the segments of the folder that all the inputs lie in, which their outputs' paths leave out.

    It is no deeper than the job's patterns name, so that no file's path depends on which others there are.
    """
    files = [segments(name) for name in names]
    real = {*chain.from_iterable(files), *segments(".")}  # `a[1]` is a name before it is a pattern.
    patterns = [
        list(takewhile(lambda name: name in real or not glob.has_magic(name), segments(pattern)))
        for listed in inputs
        for pattern in listed.patterns
    ]
    levels = zip(*patterns, *(file[:-1] for file in files), strict=False)
    return tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))


def _extension(writer: Writer, listed: Input, names: list[str]) -> str:
    of_lines = isinstance(listed.feed.reader, LineReader)
    return writer.extension_like(of_lines=of_lines and not any(map(archive_of, names)))


def _distinct(mirrors: list[Mirror], names: list[list[str]]) -> list[Mirror]:
    """Return mirrors that give each file a path of its own, by keeping extensions where two would clash."""

    def paths() -> list[tuple[str, str]]:
        return [(m.path_for(name), name) for m, own in zip(mirrors, names, strict=True) for name in own]

    def clashing() -> list[tuple[str, str]]:
        """Return the (path, input's name) of each output whose path is another's too, or its folder."""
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
