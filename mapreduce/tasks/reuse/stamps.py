"""What a task has seen of its machine, in a form that a later run can compare with what is there then.

A **sight** is one thing that it has looked at, such as a file or a variable. A **stamp** is the state of that
thing at one time.
"""

import glob
import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Literal, NamedTuple

from xxhash import xxh3_64_intdigest

from mapreduce.tasks.calling.errors import is_library, shortened

MOST_IN_A_FOLDER = 2000  # files, past which a folder that compiled code may read is not looked through
# The variables that only describe the user's terminal, and our own settings.
_INCIDENTAL = re.compile(
    r"_|MAPREDUCE_|SSH_|TMUX|XDG_SESSION|DBUS_|(OLDPWD|SHLVL|STY|WINDOWID|TERM_SESSION_ID)$"
)

# The state of one thing. That of a file or a tree ends with the time of its last change.
Stamp = tuple[int, ...]
# A "listing" is a folder's names, and a "tree" all the files under it. "variables" are the names of all that
# the environment has. "paths" says that the job's data names too many files to look at.
Kind = Literal[
    "file", "listing", "tree", "pattern", "variable", "variables", "connection", "process", "paths"
]
# These kinds have no state to compare. A resumed task may have seen them, but a cached one may not.
UNCOMPARED = ("connection", "process", "paths")
UNKNOWN: Stamp = (-1,)  # A task that has seen anything with this stamp is never reused.
_NOUNS = {"file": "the file", "variable": "the variable", "pattern": "the files"}


class Sight(NamedTuple):
    """Names one thing on the machine that a task's result may depend on."""

    kind: Kind
    name: bytes  # an absolute path, or the name of a variable or a program
    string: str = ""  # If it counts only for being named by one of the job's strings, that string.

    def stamp(self) -> Stamp:
        """Return what stands for its present state. That is empty if there is no such thing."""
        with suppress(OSError, ValueError):
            match self.kind:
                case "file":
                    return _file_stamp(self.name)
                case "listing":
                    return _digest_of_names(name for name in os.listdir(self.name) if name != b"__pycache__")
                case "tree":
                    return _stamp_of_all(glob.iglob(glob.escape(self.name) + b"/**", recursive=True))
                case "pattern":
                    return _stamp_of_all(glob.iglob(self.name, recursive=True))
                case "variable" if self.name in os.environb:
                    return (xxh3_64_intdigest(os.environb[self.name]),)
                case "variables":
                    return _digest_of_names(name for name in os.environb if may_matter(os.fsdecode(name)))
        return ()

    def reason_to_rerun(self, then: Stamp) -> str:
        """Say why a task that saw it with this stamp must be run again."""
        name = shortened(os.fsdecode(self.name))
        if self.kind == "connection":
            return "it may use the network, so what it read may have changed"
        if self.kind == "process":
            return f"it runs {name or 'another program'}, and it is not known what that reads"
        if self.kind == "paths":
            return "its data names too many files to compare, which compiled code may read"
        if self.kind == "variables":
            return "it lists the environment's variables, and there are others now"
        if then == UNKNOWN:
            return f"compiled code may have read {name}, and it is not known what was there"
        what = _NOUNS.get(self.kind, "the folder")
        return f"{what} {name} changed"


def may_matter(variable: str) -> bool:
    """Return whether a variable is more than a detail of the user's terminal, or a setting of ours."""
    return not _INCIDENTAL.match(variable)


def _digest_of_names(names: Iterable[bytes]) -> Stamp:
    return (xxh3_64_intdigest(b"\0".join(sorted(names))),)


def _file_stamp(path: bytes) -> Stamp:
    """Return the stamp of one path. That of a link covers where it points, and what is there."""
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        target = Sight("file", os.path.realpath(path)).stamp() if os.path.exists(path) else (0,)
        return xxh3_64_intdigest(os.readlink(path)), *target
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
    stamps = [(path, Sight("file", path).stamp()) for path in sorted(found) if not _is_code(path)]
    latest_ns = max((changed_at(stamp) for _, stamp in stamps), default=0)
    return xxh3_64_intdigest(repr(stamps).encode()), latest_ns


def _is_code(path: bytes) -> bool:
    return b"__pycache__" in path or path.endswith(b".py")


def changed_at(stamp: Stamp) -> int:
    """Return when a file or a tree last changed, in nanoseconds."""
    return stamp[-1] if len(stamp) > 1 else 0
