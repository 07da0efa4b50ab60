"""Keeping freed memory for the next task of the same process."""

from functools import cache

MAX_KEPT_BYTES = 60 << 20  # glibc would take no notice of more


@cache  # A second block would come from the heap, and be cleared.
def keep_freed_memory(size_bytes: int) -> None:
    """Otherwise each task gives its buffers back to the system, and the next pays a fault for every page.

    glibc keeps up to twice the largest block that has been freed. This block's pages are never touched.
    """
    bytes(min(size_bytes, MAX_KEPT_BYTES) // 2)
