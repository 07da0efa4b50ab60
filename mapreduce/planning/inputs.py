"""Lists one input of a step, and divides it among tasks.

A source is what the user gave as an input: paths, `Items`, or the result of a finished job (`Finished`).
A step `is_cached` if it, or a step that follows from it, has `cache=True`.
"""

import math
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby, islice, pairwise
from typing import Any, NamedTuple, TypeGuard, cast

from msgspec.structs import replace

from framework.plan import Task
from mapreduce.config import (
    BatchMapper,
    Finished,
    Items,
    Mapper,
    MapReduce,
    TableMapper,
    are_paths,
    overrides,
)
from mapreduce.core.errors import Unpicklable
from mapreduce.errors import JobFailed
from mapreduce.formats.base.reader import Reader, has_own_read
from mapreduce.formats.columns.hive import integer_columns
from mapreduce.formats.items import ItemReader, write_items
from mapreduce.formats.lines import Lines
from mapreduce.formats.pickles import StoredFrames
from mapreduce.formats.streams.archives import archive_of
from mapreduce.formats.streams.source import Split
from mapreduce.planning import reuse
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.calls import call_options
from mapreduce.planning.demands import tasks_at_once
from mapreduce.planning.limits import check_splits
from mapreduce.planning.nodes import Input
from mapreduce.planning.prefixes import Prefix
from mapreduce.planning.quick_steps import SMALL_FILE_BYTES, is_quick_step
from mapreduce.planning.splits import (
    default_split_bytes,
    divide,
    even_out,
    helped_split_bytes,
    share_out,
    timed_split_bytes,
    to_task,
    weight,
)
from mapreduce.shipping.generators import Repeats
from mapreduce.sizes import count_of, parse_size
from mapreduce.storage import local
from mapreduce.storage.copies import Copy
from mapreduce.storage.inputs import InputFile
from mapreduce.tasks.arguments import Splits
from mapreduce.tasks.calling.bad_records import MOST_FIRST_BAD
from mapreduce.tasks.feeds.files import FileFeed
from mapreduce.tasks.feeds.line_numbers import Surveyed

QUICKLY_COUNTED_BYTES = 2 << 30
SURVEY_BYTES = 8 << 20  # about how much input one task surveys
TRIAL_RECORD_BYTES = 1 << 10  # a guess, which sizes only the tables and partitions of a trial


class Consumer(NamedTuple):
    """What reads an input, as far as that decides how it is divided."""

    config: MapReduce
    mapper: Mapper
    model: Mapper | None = None  # a later one with `needs`, which is likely to run in the same tasks


class Inputs:
    """Divides the inputs of one job."""

    def __init__(self, builder: PlanBuilder) -> None:
        self._builder = builder

    def divide(self, consumer: Consumer, source: Any, prefix: Prefix, *, is_cached: bool) -> Input:
        """List a source that is not a step, and divide it among tasks as suits the mapper that reads it."""
        limit = min(filter(None, [prefix.records, self._builder.options.limit]), default=None)
        if is_in_memory(source):
            listed = self.items(consumer, source, limit)
        else:
            listed = self._files(consumer, source, limit, is_cached=is_cached)
        listed = replace(listed, classes=frozenset(self._builder.classes))
        return _first_tasks(listed, prefix) if prefix.tasks else listed

    def items(self, consumer: Consumer, source: Items | Finished, limit: int | None) -> Input:
        """Write items, or the pairs of a result, to a file that tasks can read, and divide that."""
        builder, (config, mapper, _) = self._builder, consumer
        copy = Copy(builder.storage.scratch.path / f"items-{len(builder.files)}", "the items")
        taken = islice(source.take() if isinstance(source, Items) else source, limit)
        repeats = Repeats()
        try:
            with copy.create() as stream:
                offsets, count = write_items(taken, stream, builder.classes, repeats.reduce)
            repeats.finish()
        except Unpicklable as error:
            raise JobFailed(f"Cannot send the Items to the job's tasks: {error}.") from None
        file = copy.file
        builder.files[file.location] = file
        split_bytes = math.inf
        if may_split(config, mapper) and not limit:
            split_bytes = self._split_bytes(consumer, file.size_bytes, lambda: count)
        # The first frames are small, and so have more bytes for each item. For calls it is items that count.
        by_items = config.split_size is None and (call_options(config) or config.bad_records)

        def task_of(offset: int) -> float:
            return (offsets[offset] * file.size_bytes / count if by_items else offset) // split_bytes

        starts = [next(run) for _, run in groupby(offsets, task_of)]
        splits = [Split(file, start, end) for start, end in pairwise([*starts, file.size_bytes])]
        reader = ItemReader(are_pairs=isinstance(source, Finished))
        feed = FileFeed(reader, config.encoding, config.errors, named=False)
        tasks = tuple(reuse.by_content(splits, numbered=True))
        name = count_of(count, "pair" if reader.are_pairs else "item")
        return Input(name, feed, tasks, file.size_bytes, limit=limit)

    def _files(self, consumer: Consumer, source: Any, limit: int | None, *, is_cached: bool) -> Input:
        """List the files of a source, choose their reader, and divide them among tasks."""
        builder, (config, mapper, _) = self._builder, consumer
        patterns = _patterns_of(source, config)
        reader = _reader(config, source)
        if found := reader.find(list(map(os.fspath, patterns)), builder.storage):
            reader, files = found[0], builder.count_as_input(found[1])
        elif mapper._reads_in_given_order:
            files = [file for pattern in patterns for file in builder.list_files([pattern])]
        else:
            files = builder.list_files(patterns)
        builder.classes |= getattr(reader, "_classes", frozenset())
        most_bytes = limit * TRIAL_RECORD_BYTES if limit else sys.maxsize
        if isinstance(mapper, TableMapper):
            from mapreduce.planning.tables import table_reader

            reader = table_reader(mapper, reader, min(builder.budget_bytes(config.memory), 16 * most_bytes))
        integers = integer_columns(file.name for file in files)
        feed = FileFeed(
            reader,
            config.encoding,
            config.errors,
            named=not isinstance(reader, StoredFrames),
            integer_columns=integers,
            is_trial=bool(limit),
        )
        given = tuple(map(os.fspath, patterns))
        name = f"{count_of(len(files), 'file')} of {', '.join(given):.100}"
        size_bytes = min(weight(files), most_bytes)
        if limit:  # One task reads from the start, so it needs no count of lines to know its keys.
            whole = [Split(file, 0, file.size_bytes) for file in files]
            only = (replace(to_task(whole), size_bytes=0),) if whole else ()  # It may read any amount.
            return Input(name, feed, only, size_bytes, patterns=given, limit=limit)
        shares = self._shares(consumer, files, feed, is_cached=is_cached)
        tasks = reuse.by_content([split for (split,) in shares]) if is_cached else reuse.by_splits(shares)
        is_quick = all(
            file.size_bytes <= QUICKLY_COUNTED_BYTES and not feed.can_share(file) for file in files
        )
        surveys = surveys_of(feed, shares)
        is_local = all(isinstance(file.stamp, local.LocalStamp) for file in files)
        return Input(
            name,
            feed,
            tuple(tasks),
            size_bytes,
            surveys,
            is_quick_to_count=is_quick,
            is_quick_to_reread=is_local
            or (feed.has_whole_files and not any(archive_of(file.name) for file in files)),
            patterns=given,
        )

    def _shares(
        self, consumer: Consumer, files: list[InputFile], feed: FileFeed, *, is_cached: bool
    ) -> list[list[Split]]:
        """Return the splits of each task."""
        config, mapper, _ = consumer
        reader, is_divisible = feed.reader, may_split(config, mapper)
        leaves_small_files = config.split_size is None and is_quick_step(config, mapper, reader)

        def splittable(file: InputFile) -> bool:
            if leaves_small_files and file.size_bytes <= SMALL_FILE_BYTES:
                return False
            if reader.unpack and (archive := archive_of(file.name)):
                return archive == "zip"  # A zip can be cut between its members, and a tar cannot.
            return is_divisible and not has_own_read(reader) and reader.splittable(file, config.encoding)

        def shareable(file: InputFile) -> bool:
            """Return whether several tasks may each decompress this file, and take a share of its lines."""
            on_disk = isinstance(file.stamp, local.LocalStamp)  # Each task would download a remote one again.
            return on_disk and is_divisible and feed.can_share(file)

        def balance(tasks: list[list[Split]]) -> list[list[Split]]:
            """Cut tasks smaller where slots would be idle, unless the user has chosen the size."""
            if config.split_size is not None:
                return tasks
            slots = tasks_at_once(config, self._builder.reuse.slots)
            return share_out(even_out(tasks, slots, splittable), slots // len(config.mappers()), shareable)

        def records() -> float:
            from mapreduce.planning.batches import estimated_records

            return estimated_records(files, reader)

        if is_cached and config.split_size is None:
            split_bytes = reuse.CACHED_SPLIT_BYTES
        else:
            split_bytes = self._split_bytes(consumer, weight(files), records)
        if config.split_size is not None:
            cut = [file for file in files if file.size_bytes > split_bytes and splittable(file)]
            check_splits(
                sum(file.size_bytes for file in cut), split_bytes, f"split_size={config.split_size!r}"
            )
        if is_cached:  # Each split is a task of its own, so that a new file changes no other task.
            return [[split] for splits in divide(files, split_bytes, splittable) for split in splits]
        return self._builder.reuse.divide(
            files, split_bytes, splittable, balance=balance, shareable=shareable, split_size=config.split_size
        )

    def _split_bytes(self, consumer: Consumer, input_bytes: int, records: Callable[[], float]) -> int:
        """Return the size of a split: the user's, or else the default, raised to fill a mapper's batches."""
        config, mapper = consumer.config, consumer.model or consumer.mapper
        if config.split_size is not None:
            return parse_size(config.split_size, "split_size")
        slots = tasks_at_once(config, self._builder.reuse.slots)
        usual_bytes = (helped_split_bytes if consumer.model else default_split_bytes)(input_bytes, slots)
        calls = call_options(config)
        if (
            not (calls or config.bad_records or isinstance(mapper, BatchMapper))
            or (count := records()) == math.inf
        ):
            return usual_bytes
        batches = count / mapper.batch_size if isinstance(mapper, BatchMapper) else count
        if calls and calls.expected_per_s:
            usual_bytes = timed_split_bytes(input_bytes, slots, batches / calls.expected_per_s)
        if config.bad_records:  # The first task must have enough records to tell that all are bad.
            usual_bytes = max(usual_bytes, math.ceil(input_bytes / max(slots, count / (2 * MOST_FIRST_BAD))))
        if not isinstance(mapper, BatchMapper):
            return usual_bytes
        from mapreduce.planning.batches import packed_split_bytes

        return max(usual_bytes, packed_split_bytes(input_bytes, batches, slots))


def is_in_memory(source: object) -> TypeGuard[Items | Finished]:
    """Return whether a source is data that the program holds, and so has no files to read."""
    return isinstance(source, Items) or (isinstance(source, Finished) and source.has_pairs)


def _patterns_of(source: Any, config: MapReduce) -> Sequence[Any]:
    """Return the paths, URLs or patterns that a source stands for."""
    if isinstance(source, Finished):
        if config.reader is None:
            raise JobFailed(
                "That Result's pairs are in files, so give a reader= for them, such as Pairs() for the "
                "default writer's. A job with no output folder gives a Result that needs none."
            )
        return source.files
    patterns = source if isinstance(source, tuple) else [source]
    if not patterns:
        raise JobFailed("The input is an empty list. If a glob made it, check the pattern and the folder.")
    if len(patterns) > 1 and any(isinstance(each, Reader) for each in patterns):
        raise JobFailed("A database cannot stand in a list of inputs. Give {input: mapper, ...} instead.")
    if not are_paths(patterns):
        raise JobFailed(
            f"The input must be paths, URLs, Items(...), a Result or another step, not {source!r:.100}."
        )
    return patterns


def _first_tasks(listed: Input, prefix: Prefix) -> Input:
    """Return an input with only the first of its tasks, and note in the prefix whether it has more."""
    assert prefix.tasks
    prefix.leaves_tasks = len(listed.tasks) > prefix.tasks
    # A split may end where the survey of the next one says.
    shares = [Splits.decode(task.args).splits for task in listed.tasks[: prefix.tasks + 1]]
    return replace(listed, tasks=listed.tasks[: prefix.tasks], surveys=surveys_of(listed.feed, shares))


def surveys_of(feed: FileFeed, tasks: Sequence[Sequence[Split]]) -> tuple[Task, ...]:
    """Return the tasks that must look at the splits of divided files before any is read."""
    pieces = [(index, splits[0]) for index, splits in enumerate(tasks) if feed.needs_survey(splits[0])]
    if not pieces:
        return ()
    # Surveys are quick, so small ones share a task.
    per_task = max(1, SURVEY_BYTES * len(pieces) // sum(split.end - split.start for _, split in pieces))
    groups = [pieces[start : start + per_task] for start in range(0, len(pieces), per_task)]
    return tuple(to_task([split for _, split in group], Surveyed(group)) for group in groups)


def _reader(config: MapReduce, source: Any) -> Reader:
    if isinstance(source, Reader):  # It is a database, which has no files.
        return source
    if not isinstance(config.reader, Mapping):
        return cast(Reader, config.reader or Lines())
    if unknown := [name for name in config.reader if name not in config.mappers()]:
        raise JobFailed(f"reader= names {unknown[0]!r}, which is not one of the job's inputs.")
    return cast(Reader, config.reader.get(source) or Lines())


def may_split(config: MapReduce, mapper: Mapper) -> bool:
    """Return whether several tasks may share one file.

    The records of a mapper's own `parse` may span lines, so its files are cut only if `split_size` is given.
    """
    if mapper._is_undivided:
        return False
    return config.split_size is not None or not overrides(mapper, "parse")
