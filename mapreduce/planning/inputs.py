"""One input of a step, with its mapper, divided into tasks."""

import dataclasses
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby, islice, pairwise
from typing import Any, cast

from msgspec.structs import replace

from framework.plan import Read, Task
from mapreduce.config import BatchMapper, Items, Mapper, MapReduce, TableMapper, are_paths, overrides
from mapreduce.core.errors import Unpicklable
from mapreduce.errors import JobFailed
from mapreduce.formats.base.reader import Reader, has_own_read
from mapreduce.formats.columns.hive import integer_columns
from mapreduce.formats.items import ItemReader, write_items
from mapreduce.formats.lines import Lines
from mapreduce.formats.streams.archives import archive_of
from mapreduce.formats.streams.source import Split
from mapreduce.planning import reuse
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.demands import tasks_at_once
from mapreduce.planning.limits import check_splits
from mapreduce.planning.splits import (
    TASKS_PER_SLOT,
    default_split_bytes,
    divide,
    even_out,
    share_out,
    to_task,
    weight,
)
from mapreduce.shipping.generators import Repeats
from mapreduce.sizes import parse_size
from mapreduce.storage import local
from mapreduce.storage.copies import Copy
from mapreduce.storage.inputs import InputFile
from mapreduce.tasks.feeds.files import Feed, FileFeed, StepFeed
from mapreduce.tasks.feeds.line_numbers import CountLines, NumberLines, Surveyed

TRIAL_RECORD_BYTES = 1 << 10  # a guess, which sizes only the tables and partitions of a trial


@dataclasses.dataclass(frozen=True)
class Divided:
    mapper: Mapper
    feed: Feed
    tasks: list[Task]
    reads: tuple[Read, ...]
    input_bytes: int


def divide_files(config: MapReduce, source: Any, mapper: Mapper, builder: PlanBuilder) -> Divided:
    patterns = source if isinstance(source, tuple) else [source]
    if not patterns:
        raise JobFailed("The input is an empty list. If a glob made it, check the pattern and the folder.")
    if not are_paths(patterns):
        raise JobFailed(
            f"The input must be paths, URLs, Items(...) or another MapReduce, not {source!r:.100}."
        )
    if getattr(mapper, "_reads_in_given_order", False):  # An mrjob script's mapper does.
        files = [file for pattern in patterns for file in builder.list_files([pattern])]
    else:
        files = builder.list_files(patterns)
    reader, limit = _reader(config, source), builder.options.limit
    most_bytes = limit * TRIAL_RECORD_BYTES if limit else sys.maxsize
    if isinstance(mapper, TableMapper):
        from mapreduce.planning.tables import table_reader

        reader = table_reader(mapper, reader, min(builder.budget_bytes(config.memory), 16 * most_bytes))
    input_bytes = min(weight(files), most_bytes)
    integers = integer_columns(file.name for file in files)
    feed = FileFeed(reader, config.encoding, config.errors, integer_columns=integers, limit=limit)
    if limit:  # One task reads from the start, so it needs no count of lines to know its keys.
        whole = [Split(file, 0, file.size_bytes) for file in files]
        only = [replace(to_task(whole), size_bytes=0)] if whole else []  # How much it will read is unknown.
        return Divided(mapper, feed, only, (), input_bytes)

    def splittable(file: InputFile) -> bool:
        if reader.unpack and (archive := archive_of(file.name)):
            return archive == "zip"  # between its members
        may_split = _may_split(config, mapper) and not has_own_read(reader)
        return may_split and reader.splittable(file, config.encoding)

    def shareable(file: InputFile) -> bool:
        on_disk = isinstance(file.stamp, local.LocalStamp)  # Each task would download any other again.
        return on_disk and _may_split(config, mapper) and feed.can_share(file)

    def balance(tasks: list[list[Split]]) -> list[list[Split]]:
        if config.split_size is not None:
            return tasks
        slots = tasks_at_once(config, builder.reuse.slots)
        return share_out(even_out(tasks, slots, splittable), slots // len(config.mappers()), shareable)

    def records() -> float:
        from mapreduce.planning.batches import estimated_records

        return estimated_records(files, reader)

    if builder.reuse.is_caching and config.split_size is None:
        split_bytes = reuse.SPLIT_BYTES
    else:
        split_bytes = _split_bytes(config, mapper, input_bytes, records, builder)
    if config.split_size is not None:
        cut_bytes = sum(
            file.size_bytes for file in files if file.size_bytes > split_bytes and splittable(file)
        )
        check_splits(cut_bytes, split_bytes, f"split_size={config.split_size!r}")
    if builder.reuse.is_caching:
        tasks = [[split] for splits in divide(files, split_bytes, splittable) for split in splits]
    else:
        tasks = builder.reuse.divide(
            files, split_bytes, splittable, balance=balance, shareable=shareable, split_size=config.split_size
        )
    feed = _number_lines(feed, tasks, builder)
    reads = (Read(feed.settled),) if feed.settled else ()
    if builder.reuse.is_caching:
        return Divided(mapper, feed, reuse.by_content([split for (split,) in tasks]), reads, input_bytes)
    return Divided(mapper, feed, reuse.by_splits(tasks), reads, input_bytes)


def divide_items(config: MapReduce, items: Items, mapper: Mapper, builder: PlanBuilder) -> Divided:
    copy = Copy(builder.storage.scratch.path / f"items-{len(builder.files)}", "the items")
    try:
        taken = islice(items.take(), builder.options.limit)
        with copy.create() as stream:
            offsets, count = write_items(taken, stream, builder.classes, (repeats := Repeats()).reduce)
        repeats.finish()
    except Unpicklable as error:
        raise JobFailed(f"Cannot send the Items to the job's tasks: {error}.") from None
    file = copy.file
    builder.files[file.location] = file
    split_bytes = math.inf
    if _may_split(config, mapper):
        split_bytes = _split_bytes(config, mapper, file.size_bytes, lambda: count, builder)
    starts = [next(run) for _, run in groupby(offsets, lambda offset: offset // split_bytes)]
    splits = [Split(file, start, end) for start, end in pairwise([*starts, file.size_bytes])]
    feed = FileFeed(ItemReader(), config.encoding, config.errors, named=False)
    return Divided(mapper, feed, reuse.by_content(splits, numbered=True), (), file.size_bytes)


def divide_step(
    config: MapReduce, stage: str, tasks: int, input_bytes: int, mapper: Mapper, builder: PlanBuilder
) -> Divided:
    wanted = tasks_at_once(config, builder.reuse.slots) * TASKS_PER_SLOT // 2
    ways = math.ceil(wanted / tasks) if tasks and _may_split(config, mapper) else 1
    reads = (Read(stage, aligned=True),)
    return Divided(mapper, StepFeed(stage, ways), [Task()] * (tasks * ways), reads, input_bytes)


def _number_lines(feed: FileFeed, tasks: Sequence[Sequence[Split]], builder: PlanBuilder) -> FileFeed:
    """Adds two stages if a divided file needs a survey. The map stage must then read `feed.settled`."""
    pieces = [(index, splits[0]) for index, splits in enumerate(tasks) if feed.needs_survey(splits[0])]
    if not pieces:
        return feed
    # Surveys are quick, so small ones share a task.
    per_task = max(1, (8 << 20) * len(pieces) // sum(split.end - split.start for _, split in pieces))
    groups = [pieces[start : start + per_task] for start in range(0, len(pieces), per_task)]
    surveys = [to_task([split for _, split in group], Surveyed(group)) for group in groups]
    surveyed = builder.add("count lines", CountLines(feed), surveys, role="minor")
    settled = builder.add("number lines", NumberLines(feed, surveyed), 1, [surveyed], role="minor")
    builder.reuse.keeping.surveys.add(settled)
    return dataclasses.replace(feed, settled=settled)


def _reader(config: MapReduce, source: Any) -> Reader:
    if not isinstance(config.reader, Mapping):
        return cast(Reader, config.reader or Lines())
    if unknown := [name for name in config.reader if name not in config.mappers()]:
        raise JobFailed(f"reader= names {unknown[0]!r}, which is not one of the job's inputs.")
    return cast(Reader, config.reader.get(source) or Lines())


def _may_split(config: MapReduce, mapper: Mapper) -> bool:
    """The records of a mapper's own `parse` may span lines."""
    if getattr(mapper, "_is_undivided", False):  # An mrjob script's mapper may keep state.
        return False
    return config.split_size is not None or not overrides(mapper, "parse")


def _split_bytes(
    config: MapReduce, mapper: Mapper, input_bytes: int, records: Callable[[], float], builder: PlanBuilder
) -> int:
    if config.split_size is not None:
        return parse_size(config.split_size, "split_size")
    slots = tasks_at_once(config, builder.reuse.slots)
    usual_bytes = default_split_bytes(input_bytes, slots)
    if not isinstance(mapper, BatchMapper) or (count := records()) == math.inf:
        return usual_bytes
    from mapreduce.planning.batches import packed_split_bytes

    return max(usual_bytes, packed_split_bytes(input_bytes, count / mapper.batch_size, slots))
