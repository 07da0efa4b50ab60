"""File locks. The kernel frees one when its holder dies, which is how we know that it has."""

import fcntl
from pathlib import Path
from typing import BinaryIO


def try_lock(path: Path) -> BinaryIO | None:
    """Lock a file, or return None if it is locked already. Closing the returned file frees the lock."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def lock(path: Path) -> BinaryIO:
    """Lock a file, and wait for that if need be. Closing the returned file frees the lock."""
    file = path.open("ab")
    fcntl.flock(file, fcntl.LOCK_EX)
    return file
