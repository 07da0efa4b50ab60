"""Notes what the user's code has read, listed or run. A task is not reused once any of that has changed.

`calls.py` tells of what goes through Python. What compiled code opens cannot be seen, so any file that the
job's strings name is taken to have been read (`named.py`).

A task may use whatever an earlier one of its process has loaded. So a process has one list of what it has
seen, and each task depends on all of that list so far.

Each such thing is a `Sight`, and its state at the time is a `Stamp` (`stamps.py`). To **count** a file is to
add it to that list.

The job's `Scope` has the files of its code, the strings that its code and data hold, and whether it uses
compiled code that may open files unseen.
"""

import os
import re
import shutil
import sys
import time
from collections.abc import Collection, Iterator, Sequence
from importlib.machinery import ExtensionFileLoader, SourceFileLoader, SourcelessFileLoader
from itertools import islice
from pathlib import PurePath
from typing import Literal

from framework.errors import sendable
from mapreduce.shipping.reuse.fingerprint import MOST_PATHS, Scope
from mapreduce.shipping.settings.environment import named_variables, shell_variables
from mapreduce.storage.inputs import is_within
from mapreduce.tasks.calling.errors import is_library, is_our_file
from mapreduce.tasks.reuse import calls, named
from mapreduce.tasks.reuse.stamps import UNKNOWN, Sight, Stamp, changed_at, may_matter

MOST_CONFIGURATIONS = 32  # Past this many, the small files that a process reads are its data.
_ANY_PROCESS = Sight("process", b"")
SHARED_MEMORY = "/dev/shm/"  # It holds the user's ordinary files, although it lies among the devices.
_NOT_DATA = ("/proc/", "/sys/", "/dev/")
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_FROM_FILES = (SourceFileLoader, SourcelessFileLoader, ExtensionFileLoader)
# An interpreter or a script imports files that no command names.
_INTERPRETER = re.compile(r"(python[\d.]*|node|perl|ruby|php|java|Rscript|julia)|.*\.(py|js|pl|rb|php|R|jl)")


class Watch:
    """Collects what the tasks of one job have seen in this process. It is a `calls.Watcher`."""

    def __init__(self, scope: Scope, ignored: Collection[str]) -> None:
        """`ignored` are files and folders that do not count."""
        self.seen: dict[Sight, Stamp] = {}  # in order, each as it was when it was first seen
        self.scope = scope
        self._ignored = tuple(os.path.join(folder, "") for folder in ignored)
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._made: set[str] = set()  # those of the written files that hold only what tasks wrote
        self._named: list[str] = []  # strings that may stand for files which compiled code has read
        self._configurations = 0  # how many small files have been looked through for paths
        self._in_records: list[str] = []  # the strings of this task's first record
        self._modules: set[str] = set()  # those whose files have been counted
        self._variables: set[str] = set()
        self._settled = 0  # how many of the sights belong to tasks that have ended
        self._is_first_task = True
        self._began_at_ns = time.time_ns()

    def settle(self) -> list[tuple[Sight, Stamp]]:
        """Return what has been seen since the last call. Call it when a task has ended."""
        with calls.unseen():
            for sight in list(islice(self.seen, self._settled, None)):
                if sight.kind != "file":
                    continue
                # A task may make or fetch a file that it found missing, or remove its own temporary one.
                now = sight.stamp()
                if bool(now) != bool(self.seen[sight]):
                    self.seen[sight] = now
            if self._is_first_task:
                self._see_held()
            self._see_named()
            self._see_configurations()
            self._see_modules()
            self._see_records()
        new = list(islice(self.seen.items(), self._settled, None))
        self._settled += len(new)
        self._is_first_task = False
        return new

    def read(self, path: str) -> None:
        """Count a file that is read, unless a task has made it, or it is compared as the job's code."""
        if path not in self._read and path not in self._made and path not in self.scope.code_files:
            self._read.add(path)
            self._see("file", path)

    def wrote(self, path: str, *, is_fresh: bool) -> None:
        """Note a file that is opened for writing. If it `is_fresh`, none of its old content is left."""
        self._written.add(path)
        if is_fresh:
            self._made.add(path)

    def listed(self, path: str) -> None:
        self._see("listing", path)

    def may_read(self, path: str) -> None:
        """Note a path, URL or pattern that compiled code is given, to be counted when the task ends."""
        self._named.append(path)

    def read_variable(self, name: str) -> None:
        if name not in self._variables and may_matter(name):
            self._note(Sight("variable", os.fsencode(name)))
        self._variables.add(name)

    def listed_variables(self) -> None:
        self._note(Sight("variables", b""))

    def connected(self) -> None:
        self._note(Sight("connection", b""))

    def ran(self, words: Sequence[str], folder: str) -> None:
        """Count the programs that a command may run, and the files and variables that it names."""
        self._note(_ANY_PROCESS)
        pieces = [piece for word in words for piece in named.words_of(word)]
        for interpreter in filter(_INTERPRETER.fullmatch, map(os.path.basename, pieces)):
            self.seen.setdefault(Sight("process", os.fsencode(interpreter)), UNKNOWN)
        # An option may have its file right after it, as in `grep -fwords.txt`.
        glued = [piece[2:] for piece in pieces if piece.startswith("-")]
        self._named += (os.path.join(folder, path) for path in filter(None, (*words, *pieces, *glued)))
        self._named += filter(None, map(shutil.which, filter(str.isidentifier, pieces)))
        for name in shell_variables(words) | set(os.environ).intersection(pieces):
            self.read_variable(name)

    def sample(self, record: object) -> None:
        """Note the strings in one of the task's records, to see later whether records name files."""
        if isinstance(record, dict):
            record = list(record.values())
        fields = record[:100] if isinstance(record, list | tuple) else [record]
        for field in fields:
            if isinstance(field, str | PurePath):
                self._in_records.append(str(field))

    def _see(self, kind: Literal["file", "listing"], path: str) -> None:
        """Note a file or a folder's listing, unless it is ignored or part of Python."""
        if not self._ignores(path) and not _is_standard(path):
            self._note(Sight(kind, os.fsencode(path)))

    def _ignores(self, path: str) -> bool:
        """Return whether a path is among the ignored ones, or belongs to the kernel."""
        folder = f"{path}/"
        is_kernels = folder.startswith(_NOT_DATA) and not folder.startswith(SHARED_MEMORY)
        return is_kernels or folder.startswith(self._ignored)

    def _note(self, sight: Sight) -> None:
        """Stamp a sight now, unless it has been seen before."""
        if sight not in self.seen:
            self.seen[sight] = sight.stamp()

    def _see_modules(self) -> None:
        """Count the files of installed packages, and of any other module that did not come with the job."""
        modules = sys.modules.copy()
        for name in sorted(modules.keys() - self._modules):
            spec = getattr(modules[name], "__dict__", {}).get("__spec__")
            if spec and isinstance(spec.loader, _FROM_FILES) and spec.origin and not is_our_file(spec.origin):
                self.read(spec.origin)
        self._modules.update(modules)

    def _see_held(self) -> None:
        """Count the variables that the job's strings name, and the files if compiled code may open any."""
        strings = self.scope.strings
        variables = named_variables(list(os.environ), frozenset(strings)) | shell_variables(strings)
        for name in variables:
            self.read_variable(name)
        if self.scope.may_read_unseen:
            self._see_held_files(variables)

    def _see_held_files(self, variables: set[str]) -> None:
        """Count the files that the job's strings name, whole or in part, or the values of these variables."""
        strings = self.scope.strings
        found = list(named.named_by(strings, self._folders()))
        for name in filter(may_matter, variables):
            in_its_value = named.named_by([os.environ.get(name, "")], self._folders())
            text = name if name in strings else ""  # With no string, a sight counts for every stage.
            found += ((text, sight) for _, sight in in_its_value)
        # Any other string may be part of a file's name, in the usual folders or in one that was just found.
        folders = {*self._folders(), *(os.fsdecode(sight.name) for _, sight in found if sight.kind == "tree")}
        whole = {text for text, sight in found if sight.kind == "file"}
        if len(whole) >= MOST_PATHS:
            self._note(Sight("paths", b""))
        for text, sight in named.partly_named_by(set(strings) - whole, folders):
            if os.fsdecode(sight.name) not in self.scope.inputs:  # A task depends only on its share of those.
                found.append((text, sight))
        self._count(sight._replace(string=sendable(text)) for text, sight in found)

    def _see_named(self) -> None:
        """Count the files that the strings given to commands and to compiled code may stand for."""
        given = dict.fromkeys(self._named)
        self._named = []
        if given:
            self._count(sight for _, sight in named.named_by(given, self._folders()))

    def _see_configurations(self) -> None:
        """Count the paths in the small files that the task has read, since it may have handed those on."""
        if not (self.scope.may_read_unseen or _ANY_PROCESS in self.seen):
            return
        files = [sight for sight in islice(self.seen, self._settled, None) if sight.kind == "file"]
        for path in (os.fsdecode(sight.name) for sight in files):
            if self._configurations == MOST_CONFIGURATIONS:
                break
            if not is_library(path) and named.is_configuration(path):
                self._configurations += 1
                self._named += named.paths_in(path)
        self._see_named()

    def _folders(self) -> set[str]:
        """Return the folders that a relative path may start from."""
        return {os.getcwd(), *map(os.path.dirname, self.scope.code_files)}

    def _count(self, sights: Iterator[Sight]) -> None:
        """Count what compiled code may have read at any time since this watch began."""
        for sight in sights:
            if sight not in self.seen and self._may_be_data(sight):
                stamp = sight.stamp()
                # If it has changed since then, the task may have read either state. UNKNOWN forbids its
                # reuse.
                self.seen[sight] = UNKNOWN if changed_at(stamp) > self._began_at_ns else stamp

    def _may_be_data(self, sight: Sight) -> bool:
        """Return whether it is not the job's source, its output, or a folder around either."""
        path = os.fsdecode(sight.name)
        if self._ignores(path):
            return False
        if sight.kind != "tree":
            return path not in self._written and path not in self.scope.code_files
        project = os.path.commonpath(list(self.scope.code_files) or [os.getcwd()])
        installations = (sys.prefix, sys.base_prefix, *map(os.path.dirname, os.get_exec_path()))
        around = (os.getcwd(), project, *installations, *self._written, *self._ignored, *_NOT_DATA)
        return not any(is_within(inner, path) for inner in around)

    def _see_records(self) -> None:
        """Forbid reuse if a record names a file that was not seen to be opened, as others may name more."""
        strings, self._in_records = self._in_records, []
        if not strings:
            return
        for _, sight in named.named_by(strings, [os.getcwd()]):
            if sight.kind == "file" and sight not in self.seen and sight.stamp():
                self.seen[sight] = UNKNOWN


def sampling_watches() -> list[Watch]:
    """Return the running task's watches, if its compiled code may read files that its records name."""
    return [each for each in calls.watchers if isinstance(each, Watch) and each.scope.may_read_unseen]


def _is_standard(path: str) -> bool:
    """Return whether a file is part of Python, whose version is compared instead."""
    return path.startswith(_STANDARD_LIBRARY) and "-packages/" not in path
