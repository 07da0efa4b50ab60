"""What a task has seen of its machine, in a form that a later run can compare with what is there then."""

import glob
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Literal, NamedTuple

from xxhash import xxh3_64_intdigest

from mapreduce.tasks.user_errors import is_library, shortened

MOST_IN_A_FOLDER = 2000  # files, past which a folder that compiled code may read is not looked through

Stamp = tuple[int, ...]
UNKNOWN: Stamp = (-1,)  # It is never found again.


class Sight(NamedTuple):
    """One thing that a task's result may depend on."""

    kind: Literal["file", "listing", "tree", "pattern", "variable", "connection"]
    name: bytes  # an absolute path, or the name of a variable
    string: str = ""  # If it counts only for being named by one of the job's strings, that string.

    def stamp(self) -> Stamp:
        """Return what stands for its present state. That is empty if there is no such thing."""
        with suppress(OSError, ValueError):
            match self.kind:
                case "file":
                    return _file_stamp(self.name)
                case "listing":
                    return (xxh3_64_intdigest(b"\0".join(sorted(os.listdir(self.name)))),)
                case "tree":
                    return _stamp_of_all(
                        glob.iglob(glob.escape(self.name) + b"/**", recursive=True, include_hidden=True)
                    )
                case "pattern":
                    return _stamp_of_all(glob.iglob(self.name, recursive=True))
                case "variable" if self.name in os.environb:
                    return (xxh3_64_intdigest(os.environb[self.name]),)
        return ()

    def objection(self, then: Stamp) -> str:
        """Say why a task that saw it with this stamp must be run again."""
        name = shortened(os.fsdecode(self.name))
        if self.kind == "connection":
            return "it may use the network, so what it read may have changed"
        if then == UNKNOWN:
            return f"compiled code may have read {name}, and it is not known what was there"
        what = {"file": "the file", "variable": "the variable", "pattern": "the files"}.get(
            self.kind, "the folder"
        )
        return f"{what} {name} changed"


def _file_stamp(path: bytes) -> Stamp:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        return (stat.S_IFMT(status.st_mode),)
    if is_library(os.fsdecode(path)):  # A container has other inodes each time that it starts.
        return status.st_size, status.st_mtime_ns
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def _stamp_of_all(paths: Iterable[bytes]) -> Stamp:
    """Return one digest of these files' stamps, and when the last of them changed."""
    found = list(islice(paths, MOST_IN_A_FOLDER + 1))
    if len(found) > MOST_IN_A_FOLDER:
        return UNKNOWN
    stamps = [(path, Sight("file", path).stamp()) for path in sorted(found) if b"__pycache__" not in path]
    return xxh3_64_intdigest(repr(stamps).encode()), max(
        (changed_at(stamp) for _, stamp in stamps), default=0
    )


def changed_at(stamp: Stamp) -> int:
    """Return when a file or a tree last changed, in nanoseconds."""
    return stamp[-1] if len(stamp) > 1 else 0
