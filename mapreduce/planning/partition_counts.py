"""How many partitions suit an amount of data."""

import math

ONE_PART_BYTES = 4 << 20
PARTITION_BYTES = 2 << 20  # A reducer is much faster while its groups stay near the processor's cache.
MAX_PARTITIONS = 4096


def default_partitions(size_bytes: int) -> int:
    """Return the number of partitions for so much data. It takes no account of the engine or its slots.

    up to       4 MB   8 MB   16 MB   64 MB   128 MB   512 MB   2 GB   8 GB
    partitions  1      4      8       16      32       128      256    512
    """
    if size_bytes <= ONE_PART_BYTES:
        return 1
    wanted = size_bytes / PARTITION_BYTES
    if wanted > 128:  # Larger partitions then cost less than more blocks.
        wanted = math.sqrt(64 * wanted)
    elif wanted > 16:  # Starting a task takes about as long as reducing a megabyte, so they get more.
        wanted = max(16, wanted / 2)
    return int(min(MAX_PARTITIONS, max(4, 2 ** math.ceil(math.log2(wanted)))))


def combined_partitions(size_bytes: int) -> int:
    """Return the number of partitions for data that is combined first, which leaves far less to shuffle."""
    return _fewer_partitions(size_bytes, share=8, down_to=16)


def found_partitions(size_bytes: int) -> int:
    """Return the number of partitions for a graph that an earlier step makes from so much input.

    Such a graph is seldom as large as the files, and each superstep pays for each partition.
    """
    return _fewer_partitions(size_bytes, share=32, down_to=8)


def _fewer_partitions(size_bytes: int, *, share: int, down_to: int) -> int:
    """Return the default for one `share`th of the data, but do not lower the number past `down_to`."""
    return max(min(down_to, default_partitions(size_bytes)), default_partitions(size_bytes // share))
