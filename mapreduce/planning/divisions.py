"""How a run divided its input files among tasks, so that a resumed run can divide them the same way.

Otherwise one file more or less would move every later file to another task, and none could be reused.
The client keeps the division in its home, for the latest run of each job that has not succeeded.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, pairwise

import msgspec
from xxhash import xxh3_64_intdigest

from framework.blocks import framed, unframed
from framework.errors import ClusterError
from framework.home.folders import Home, write_atomically
from framework.home.task_cache import KEEP_S
from mapreduce.formats.streams.source import Split
from mapreduce.storage.inputs import InputFile

_FOLDER = "divisions"

Tasks = list[list[Split]]  # the splits of each task


class Group(msgspec.Struct, frozen=True, array_like=True):
    """The whole files of one task, or one file that is cut into several tasks."""

    files: list[int]  # digests of their names and sizes
    starts: list[int]  # where each task begins in the first file
    first_task: int  # the number of the group's first task


Division = list[Group]  # of one input


def division_of(tasks: Tasks) -> Division:
    """Return what must be stored in order to make these tasks again."""
    division, number = [], 0
    for _, grouped in groupby(tasks, lambda splits: splits[0].file):
        own = list(grouped)
        files = [_digest(split.file) for split in own[0]]
        division.append(Group(files, [splits[0].start for splits in own], number))
        number += len(own)
    return division


def divide_as_before(
    files: Sequence[InputFile],
    earlier: Division,
    divide: Callable[[list[InputFile]], Tasks],
    may_cut: Callable[[InputFile], bool],
) -> tuple[Tasks, dict[int, int]]:
    """Repeat each earlier group whose files are still together, and `divide` the files between them.

    Returns the tasks, and the number that each repeated task had before, by its new number.
    """
    digests = [_digest(file) for file in files]
    groups = {group.files[0]: group for group in earlier}
    tasks: Tasks = []
    earlier_numbers: dict[int, int] = {}
    others: list[InputFile] = []
    position = 0
    while position < len(files):
        file, group = files[position], groups.get(digests[position])
        is_together = group is not None and group.files == digests[position : position + len(group.files)]
        # A file is divided anew if it begins no intact group, or was cut and may not be cut this time.
        if not (group and is_together and (len(group.starts) == 1 or may_cut(file))):
            others.append(file)
            position += 1
            continue
        tasks += divide(others)
        others = []
        repeated = _tasks_of(group, files[position : position + len(group.files)])
        for number, splits in enumerate(repeated, group.first_task):
            earlier_numbers[len(tasks)] = number
            tasks.append(splits)
        position += len(group.files)
    return tasks + divide(others), earlier_numbers


def _tasks_of(group: Group, files: Sequence[InputFile]) -> Tasks:
    if len(group.starts) == 1:
        return [[Split(file, 0, file.size_bytes) for file in files]]
    (file,) = files
    return [[Split(file, start, end)] for start, end in pairwise([*group.starts, file.size_bytes])]


def _digest(file: InputFile) -> int:
    return xxh3_64_intdigest(ascii((file.name, file.size_bytes)).encode())


def save(identity: str, divisions: Mapping[str, Division]) -> None:
    """Keep a job's divisions, and remove those whose tasks have expired. A failure only costs reuse."""
    content = msgspec.msgpack.encode(divisions)
    with suppress(OSError, ClusterError):
        folder = Home().folder(_FOLDER)
        write_atomically(folder / identity, framed(content), durable=False)
        for path in folder.iterdir():
            if time.time() - path.stat().st_mtime > KEEP_S:
                path.unlink()


def load(identity: str) -> dict[str, Division]:
    """Return the divisions of the job's latest run, or none if they are missing or damaged."""
    with suppress(OSError, ValueError):
        stored = (Home().path / _FOLDER / identity).read_bytes()
        return msgspec.msgpack.decode(unframed(stored), type=dict[str, Division])
    return {}


def forget(identity: str) -> None:
    """Remove a job's stored divisions, if it has any."""
    with suppress(OSError):
        (Home().path / _FOLDER / identity).unlink()
