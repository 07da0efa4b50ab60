"""Getting bytes onto the drive itself."""

import fcntl
import os


def flush_to_drive(descriptor: int) -> None:
    """Make an open file's data survive a power cut. On macOS, fsync alone leaves it in the drive's cache."""
    try:
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # type: ignore[attr-defined, unused-ignore]
    except (AttributeError, OSError):  # Only macOS has it, and not on every file system.
        os.fsync(descriptor)


def flush_path(path: str | os.PathLike[str]) -> None:
    """Make a file's data, or the names in a folder, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush_to_drive(descriptor)
    finally:
        os.close(descriptor)
