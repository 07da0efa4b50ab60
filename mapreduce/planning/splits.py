"""How input is divided among tasks.

Tasks are thought of as running in rounds, with one task for each slot in a round.
"""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from framework.errors import sendable
from framework.plan import Task
from mapreduce.formats.streams.archives import archive_of
from mapreduce.formats.streams.compression import compression_of
from mapreduce.formats.streams.source import Split
from mapreduce.storage.inputs import InputFile
from mapreduce.tasks.arguments import Arguments, Splits

TASKS_PER_SLOT = 4
MAX_SPLIT_BYTES = 64 << 20
HELPED_TASKS_PER_SLOT, MAX_HELPED_SPLIT_BYTES = 2, 256 << 20
TIMED_TASK_S, MAX_ROUNDS = 120, 200
SLACK = 0.1  # how near to a whole number of splits or slots counts as that number
MIN_EVENED_BYTES = 1 << 18  # the smallest piece that a task is cut into for the sake of idle slots
MAX_FILES_PER_TASK = 2000
COMPRESSION_RATIO = 4  # a guess, which only has to be of the right order


def weight(files: Iterable[InputFile]) -> int:
    """Return the size of these files, with a guess at what compressed ones hold."""
    return sum(file.size_bytes * (COMPRESSION_RATIO if _is_compressed(file) else 1) for file in files)


def _is_compressed(file: InputFile) -> bool:
    return bool(compression_of(file.name)) or archive_of(file.name) == "zip"


def default_split_bytes(input_bytes: int, slots: int) -> int:
    """Return a size that gives each slot several tasks however small the input, as the mapper may be slow."""
    return _split_bytes(input_bytes, slots, TASKS_PER_SLOT, MAX_SPLIT_BYTES)


def timed_split_bytes(input_bytes: int, slots: int, seconds: float) -> int:
    """Return a size for a step whose calls will take about so long in all.

    Each task ends by waiting for its last calls, and one that is lost with its worker is paid for again.
    """
    return _split_bytes(
        input_bytes, slots, min(math.ceil(seconds / TIMED_TASK_S), MAX_ROUNDS), MAX_SPLIT_BYTES
    )


def helped_split_bytes(input_bytes: int, slots: int) -> int:
    """Return a size for tasks that helpers feed. They are few, as a model waits at the start of each."""
    return _split_bytes(input_bytes, slots, HELPED_TASKS_PER_SLOT, MAX_HELPED_SPLIT_BYTES)


def _split_bytes(input_bytes: int, slots: int, least_rounds: int, most_bytes: int) -> int:
    """Return the size at which every slot gets the same number of tasks."""
    rounds = max(1, least_rounds, math.ceil(input_bytes / (slots * most_bytes)))
    return max(1, math.ceil(input_bytes / (slots * rounds)))


def divide(
    files: Iterable[InputFile], split_bytes: int, splittable: Callable[[InputFile], bool]
) -> list[list[Split]]:
    """Return each task's splits, in order. Small files share a task; a piece of a large one has its own."""
    tasks: list[list[Split]] = []
    room = 0
    for file in files:
        if file.size_bytes > split_bytes and splittable(file):
            # With a little slack, or a file just over two splits' worth would become three.
            tasks += _cut(Split(file, 0, file.size_bytes), math.ceil(file.size_bytes / split_bytes - SLACK))
            room = 0
            continue
        size_bytes = max(1, weight([file]))
        # A file joins the last task if at least half of it fits there.
        if room < size_bytes / 2 or len(tasks[-1]) == MAX_FILES_PER_TASK:
            tasks.append([])
            room = split_bytes
        tasks[-1].append(Split(file, 0, file.size_bytes))
        room -= size_bytes
    return tasks


def even_out(
    tasks: list[list[Split]], slots: int, splittable: Callable[[InputFile], bool]
) -> list[list[Split]]:
    """Cut the tasks of an incomplete last round smaller, so that no slot idles while they run."""
    if not (last := len(tasks) % slots):
        return tasks
    smaller = [task for splits in tasks[-last:] for task in _spread(splits, slots // last, splittable)]
    return tasks[:-last] + smaller


def share_out(
    tasks: list[list[Split]], slots: int, shareable: Callable[[InputFile], bool]
) -> list[list[Split]]:
    """Give a compressed file its share of the slots, and no more, since each task reads it from the start."""
    input_bytes = weight({split.file.location: split.file for splits in tasks for split in splits}.values())
    shared = []
    for splits in tasks:
        its_slots = int(slots * weight([splits[0].file]) / max(1, input_bytes) + SLACK)
        shared += _spread(splits, its_slots, shareable)
    return shared


def _spread(splits: list[Split], slots: int, divisible: Callable[[InputFile], bool]) -> list[list[Split]]:
    """Cut one task into several, for up to so many slots, if it can be cut and is large enough."""
    first = splits[0]
    pieces = min(slots, (first.end - first.start) // MIN_EVENED_BYTES)
    return _cut(first, pieces) if len(splits) == 1 and pieces > 1 and divisible(first.file) else [splits]


def _cut(split: Split, pieces: int) -> list[list[Split]]:
    edges = [split.start + (split.end - split.start) * piece // pieces for piece in range(pieces + 1)]
    return [[Split(split.file, start, end)] for start, end in pairwise(edges)]


def to_task(splits: Sequence[Split], arguments: Arguments | None = None) -> Task:
    """Return the task that reads these splits. Its arguments are the splits, unless others are given."""
    label = f"{splits[0]} and {len(splits) - 1} more files" if len(splits) > 1 else str(splits[0])
    size_bytes = sum(split.end - split.start for split in splits)
    # If a file could change unnoticed, a random key keeps the task from being taken for an earlier run's.
    key = b"" if all(split.file.stamp.is_exact for split in splits) else os.urandom(16)
    return Task(
        (arguments or Splits(list(splits))).encode(), sendable(label), size_bytes, _holders(splits), key
    )


def _holders(splits: Sequence[Split]) -> tuple[str, ...]:
    """Return the workers that hold the most of these bytes."""
    held: Counter[str] = Counter()
    for split in splits:
        held.update(dict.fromkeys(split.file.near, split.end - split.start))
    most = max(held.values(), default=0)
    return tuple(worker for worker, size_bytes in held.items() if size_bytes == most)
