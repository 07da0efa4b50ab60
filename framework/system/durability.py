"""Getting bytes onto the drive itself."""

import fcntl
import os


def flush_to_drive(descriptor: int) -> None:
    """On macOS, fsync leaves the data in the drive's cache."""
    try:
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # type: ignore[attr-defined, unused-ignore]
    except (AttributeError, OSError):  # another system, or a file system that lacks it
        os.fsync(descriptor)


def flush_path(path: str | os.PathLike[str]) -> None:
    """A file, or the names in a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush_to_drive(descriptor)
    finally:
        os.close(descriptor)
