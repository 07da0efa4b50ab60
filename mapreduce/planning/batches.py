"""How much input a BatchMapper's task takes, so that few of its batches are short."""

import math
from collections.abc import Sequence
from contextlib import suppress

from framework.errors import TaskError
from mapreduce.formats.base.reader import LineReader, Reader
from mapreduce.formats.documents import Html, WholeFile
from mapreduce.formats.streams.archives import archive_of
from mapreduce.planning.splits import weight
from mapreduce.storage import local
from mapreduce.storage.inputs import InputFile

BATCHES_PER_TASK = 4  # Only a task's last batch is short.
SAMPLED_FILES = 16
SAMPLE_BYTES = 1 << 16
GUESSED_LINE_BYTES = 100


def packed_split_bytes(input_bytes: int, batches: float, slots: int) -> int:
    """Return the least split size that gives tasks full batches, for an input of so many `batches`.

    Every slot gets work, as long as there is a full batch for each.
    """
    rounds = max(1, int(batches / (slots * BATCHES_PER_TASK)))
    return math.ceil(input_bytes / max(1, min(slots * rounds, int(batches))))


def estimated_records(files: Sequence[InputFile], reader: Reader) -> float:
    """Guess how many records these files have.

    Where nothing is known that is infinity, which leaves the tasks as they would be for any mapper.
    """
    # The length of a line is sampled from local files that are neither compressed nor archives.
    plain = [file for file in files if weight([file]) == file.size_bytes and not archive_of(file.name)]
    if isinstance(reader, WholeFile | Html):
        return math.inf if reader.unpack and any(archive_of(file.name) for file in files) else len(files)
    if not isinstance(reader, LineReader):
        return math.inf
    lines = size_bytes = 0
    for file in plain[:: math.ceil(len(plain) / SAMPLED_FILES) or 1]:
        if isinstance(file.stamp, local.LocalStamp):
            # If a file cannot be read, the task that reads it will say why.
            with suppress(TaskError, OSError), local.open_unchanged(file) as stream:
                head = stream.read(min(SAMPLE_BYTES, file.size_bytes))
                lines, size_bytes = lines + len(head.splitlines()), size_bytes + len(head)
    return weight(files) * (lines / size_bytes if lines else 1 / GUESSED_LINE_BYTES)
