"""Refuses options that would give a job more tasks or blocks than it can handle.

The defaults never meet these limits, however large the input is.
"""

import math
from collections.abc import Iterable

from mapreduce.errors import JobFailed
from mapreduce.planning.splits import MAX_SPLIT_BYTES, weight
from mapreduce.sizes import format_size
from mapreduce.storage.inputs import InputFile

MAX_SPLITS = 250_000  # Each takes a few kB in the client and in the master.
MAX_BLOCKS = 100_000_000  # Each is looked up by its reader, even if it is empty.
MIN_BLOCK_BYTES = 1000  # More than MAX_BLOCKS are allowed if each has this much input on average.


def check_splits(input_bytes: int, split_bytes: int, option: str) -> None:
    """Raise JobFailed if `option` would cut so much input into too many splits. Call it before cutting."""
    least_bytes = min(math.ceil(input_bytes / MAX_SPLITS), MAX_SPLIT_BYTES // 2)
    if split_bytes < least_bytes:
        raise JobFailed(
            f"{option} would cut {format_size(input_bytes)} of input into "
            f"{math.ceil(input_bytes / split_bytes):,} splits, and the limit is {MAX_SPLITS:,}. "
            f"Leave it out, or let each split have at least {least_bytes:,} bytes."
        )


def check_blocks(writers: int, readers: int, files: Iterable[InputFile]) -> None:
    """Raise JobFailed if there are too many blocks when each of the readers reads from each writer."""
    blocks = writers * readers
    if blocks > MAX_BLOCKS and weight(files) < blocks * MIN_BLOCK_BYTES:
        raise JobFailed(
            f"{writers:,} tasks with {readers:,} partitions each would make {blocks:,} blocks, "
            f"and the limit is {MAX_BLOCKS:,}. Ask for fewer partitions, or for a larger split size."
        )
