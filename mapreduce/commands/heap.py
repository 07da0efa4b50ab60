"""Has a process hold on to the memory that a task frees, for its next task."""

import sys
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_MAPPED_BYTES = 4 << 20  # A larger buffer grows without a copy, and goes back to the system when it is freed.
_MAX_RETAINED_BYTES = 128 << 20


def retain_freed_memory(size_bytes: int) -> None:
    """Tell the allocator to hold on to about so much freed memory.

    Otherwise each task gives its buffers back to the system, and the next pays a fault for every page.
    """
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):  # Not every Python has ctypes, or glibc.
            import ctypes

            mallopt = ctypes.CDLL(None).mallopt
            mallopt(_M_MMAP_THRESHOLD, _MAPPED_BYTES)
            mallopt(_M_TRIM_THRESHOLD, min(size_bytes, _MAX_RETAINED_BYTES))
