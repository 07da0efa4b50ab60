"""A file whose large reads are copied from a mapping of the page cache.

A kernel's own copy to a process can take several times as long as `memcpy`, as Linux's does on ARM.

If the file is cut short in the midst of a copy, the process dies of SIGBUS. So this is only for a process
whose work is then tried again.
"""

import io
import mmap
import os
import sys
from typing import Any

LEAST_MAPPED_BYTES = 1 << 16
# Linux's MADV_POPULATE_READ. It gives an error for a page that would otherwise raise SIGBUS when touched.
_POPULATE = 22
_CAN_MAP = sys.platform == "linux" and hasattr(os, "RWF_NOWAIT")  # A Python built for old systems lacks it.


class MappedFile(io.FileIO):
    """Reads a file as `FileIO` does. Each mapping lasts for one read, so it adds nothing to the memory."""

    def readinto(self, buffer: Any) -> int:
        if _CAN_MAP and len(buffer) >= LEAST_MAPPED_BYTES and self._copy_cached(buffer):
            return len(buffer)
        return super().readinto(buffer)

    def _copy_cached(self, buffer: Any) -> bool:
        """Fill the whole buffer if the cache has those bytes, and return whether it had.

        Others are best left to `read`, which reads ahead and can say what is wrong with a disk.
        """
        start, descriptor = self.tell(), self.fileno()
        skipped, end = start % mmap.ALLOCATIONGRANULARITY, start + len(buffer)
        try:
            if not os.preadv(descriptor, [bytearray(1)], end - 1, os.RWF_NOWAIT):
                return False
            size = skipped + len(buffer)
            with mmap.mmap(descriptor, size, prot=mmap.PROT_READ, offset=start - skipped) as mapping:
                mapping.madvise(_POPULATE)
                with memoryview(mapping) as mapped:
                    buffer[:] = mapped[skipped:]
        except (OSError, ValueError):
            return False
        self.seek(end)
        return True
