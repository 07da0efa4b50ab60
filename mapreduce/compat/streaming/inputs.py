"""Lists a Streaming job's input, cuts it into one split per run of the mapper, and groups those in tasks."""

import math
import pickle
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import PurePosixPath

from msgspec.structs import replace
from xxhash import xxh3_128_digest

from framework.plan import Task
from mapreduce.compat.streaming.arguments import path_in
from mapreduce.compat.streaming.globs import alternatives, split_at_commas
from mapreduce.compat.streaming.jobconf import JobConf, refuse
from mapreduce.compat.streaming.tasks import MapArguments
from mapreduce.errors import NoMatch
from mapreduce.formats.streams.compression import compression_of
from mapreduce.formats.streams.source import Split
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.limits import check_splits
from mapreduce.planning.splits import default_split_bytes, divide, to_task
from mapreduce.storage.inputs import InputFile

WHOLE_FILE_BYTES = 16 << 20  # Up to this size, a file has one mapper.
BLOCK_BYTES = 128 << 20  # the size of a block in HDFS, and so of Hadoop's largest split
MOST_SMALL_SPLITS = 256
START_BYTES = 1 << 18  # Starting a mapper takes about as long as mapping this much.
_OTHER_CODECS = re.compile(r"\.(deflate|snappy|lz4|lzo|lzo_deflate)\Z")
_MAX_SIZE, _MAPS = "mapreduce.input.fileinputformat.split.maxsize", "mapreduce.job.maps"


def list_inputs(inputs: Sequence[str], builder: PlanBuilder) -> list[InputFile]:
    """Return the files that the values of -input name. As in Hadoop, a file named twice is read twice."""
    paths = (path_in(path) for text in inputs for path in split_at_commas(text) if path)
    files = [file for path in paths for file in _list_any(alternatives(path), builder)]
    for file in files:
        if codec := _OTHER_CODECS.search(file.name):
            refuse(
                f"Hadoop's {codec[1]} codec, which {file.name} needs,",
                "Decompress the file with `hadoop fs -text`, or use gzip, bzip2 or zstd.",
            )
    return files


def _list_any(patterns: list[str], builder: PlanBuilder) -> list[InputFile]:
    """List the alternatives of one path. A file that several of them match is listed once."""
    files: dict[str, InputFile] = {}
    misses = []
    for pattern in patterns:
        try:
            files |= {file.name: file for file in builder.list_files([pattern]) if _is_data(file, pattern)}
        except NoMatch as miss:
            misses.append(miss)
    # As in Hadoop, it is enough that one alternative matches.
    if len(misses) == len(patterns):
        raise misses[0]
    return list(files.values())


def _is_data(file: InputFile, pattern: str) -> bool:
    """Return whether Hadoop would read a file that this pattern has led to.

    It passes over a match whose name begins with `_`, and over such names inside a match.
    """
    given = PurePosixPath(pattern.removeprefix("file://")).parts
    found = PurePosixPath(file.name.removeprefix("file://")).parts
    is_asked_for = not given or given[-1].startswith("_")
    first_checked = len(given) if is_asked_for else len(given) - 1
    return not any(name.startswith("_") for name in found[first_checked:])


def splits_of(files: list[InputFile], conf: JobConf) -> list[Split]:
    """Cut the files into splits.

    The cuts depend on the input and the job's properties, and never on the number of slots, since they show
    in the result of a mapper such as `wc`.
    """
    input_bytes = max(1, sum(file.size_bytes for file in files))
    least = conf.number("mapreduce.input.fileinputformat.split.minsize", 1)
    most = conf.number(_MAX_SIZE, BLOCK_BYTES, least=1)
    maps = conf.number(_MAPS, 0)
    whole_bytes = 0  # A file of up to this size is not cut.
    if not maps:
        whole_bytes = min(most, WHOLE_FILE_BYTES)
        # If the number of splits is a power of two, most machines have no idle slot in the last round.
        fewest = math.ceil(input_bytes / WHOLE_FILE_BYTES)
        maps = min(MOST_SMALL_SPLITS, 1 << (fewest - 1).bit_length())
    split_bytes = max(least, min(most, math.ceil(input_bytes / maps)))

    def splittable(file: InputFile) -> bool:
        return file.size_bytes > whole_bytes and not compression_of(file.name)

    option = _MAX_SIZE if split_bytes == most else _MAPS
    check_splits(sum(file.size_bytes for file in files if splittable(file)), split_bytes, f"-D {option}")
    return list(chain.from_iterable(divide(files, split_bytes, splittable)))


def share_among_tasks(splits: list[Split], reducers_scripts: dict[str, InputFile], slots: int) -> list[Task]:
    """Return the map tasks. Small splits share a task, but each gets its own run of the mapper."""
    tasks: list[Task] = []
    first = 0
    for share in _shares(splits, slots):
        task = to_task(share, MapArguments(first, share, reducers_scripts))
        # A task is known for reuse by its key. That leaves out the reducer's scripts, so that the task can
        # be reused once the reducer is mended.
        key = task.key or xxh3_128_digest(pickle.dumps((len(tasks), first, share)))
        tasks.append(replace(task, key=key))
        first += len(share)
    return tasks


def _shares(splits: list[Split], slots: int) -> list[list[Split]]:
    """Group neighbouring splits into shares that take about equally long."""
    weights = [split.end - split.start + START_BYTES for split in splits]
    task_bytes = default_split_bytes(sum(weights), slots)
    shares: list[list[Split]] = []
    room_bytes = 0
    for split, weight_bytes in zip(splits, weights, strict=True):
        if room_bytes < weight_bytes / 2:
            shares.append([])
            room_bytes = task_bytes
        shares[-1].append(split)
        room_bytes -= weight_bytes
    return shares
