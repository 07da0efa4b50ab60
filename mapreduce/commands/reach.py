"""Finds a command's reach: all that it may read besides its input.

A task is not reused once any of that has changed. We cannot see which files a command opens, so every word of
the command and of its scripts counts as read, if that word is a path, a program or a variable.
"""

import glob
import os
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from framework.errors import sendable
from framework.executor.context import TaskContext
from mapreduce.analysis.words import names_in
from mapreduce.commands.overwrites import expanded, paths_in
from mapreduce.commands.syntax import COMMENT
from mapreduce.shipping.settings.environment import shell_variables
from mapreduce.tasks.reuse.named import entries_of
from mapreduce.tasks.reuse.sight_log import SightLog
from mapreduce.tasks.reuse.watch import SHARED_MEMORY, Watch

SCRIPT_BYTES = 1 << 16  # A larger file is taken for data, unless it says that it is a script.
# Each machine has its own copy of these folders, so their files are neither sent nor followed.
_SYSTEM = ("/bin/", "/sbin/", "/usr/", "/lib/", "/etc/", "/dev/", "/proc/", "/sys/", "/nix/", "/System/")
_READ_BY_MANY = ("TZ", "POSIXLY_CORRECT")  # Programs read these variables without being told to.
_SEARCH_PATHS = ("PYTHONPATH", "PERL5LIB", "RUBYLIB", "AWKPATH")
_MODULE_SUFFIXES = ("", ".py", ".pm", ".rb", ".awk")
# A path is literal only up to the first of these. The rest may be a pattern, a blank to fill in, or code.
_OPEN_END = re.compile(r"[$%{}*?\[\]:\\]")
_USE_OF_A_VARIABLE = re.compile(
    r"""(?:\$\{?|(?i:env|environ|getenv|environ\.get)[\[({]\s*["']?|printenv )(\w+)"""
)
_RECORD_BYTES = 4096


@dataclass(frozen=True)
class Reach:
    """Holds the files and variables that a command may read."""

    paths: tuple[str, ...] = ()  # Each is absolute, once `~` and its variables are expanded.
    variables: tuple[str, ...] = ()  # every variable whose name is a word of the command or its scripts
    # These are the variables that it certainly uses. Each is written `$NAME`, since the job's packing sends
    # the value of a variable that a string mentions in that way.
    expansions: tuple[str, ...] = ()

    def count(self, environment: Mapping[str, str], task: TaskContext) -> None:
        """Note all of it as read by this task. Call it before the command runs."""
        for name in shell_variables(self.expansions):
            os.environ.get(name)  # In a task, reading a variable that was withheld from the job fails it.
        # The log's watch records what this process reads, for a later job that would reuse its tasks.
        log = task.site.memo.find(SightLog)
        if not log:  # The job keeps no tasks.
            return
        for name in self.variables:
            log.watch.read_variable(name)
        for written in self.paths:
            path = expanded(written, environment)
            if os.path.isabs(path):
                _count_path(path, log.watch)


def _count_path(path: str, watch: Watch) -> None:
    """Note a path as read, with all that it may stand for if it is a folder or is not there."""
    watch.read(os.path.normpath(path))
    if os.path.isdir(path):
        watch.may_read(path)
    elif not os.path.exists(path):  # It may be only the beginning of a name.
        start = _OPEN_END.split(path)[0]
        watch.may_read(start)
        folder = os.path.dirname(start)
        if folder != "/":  # Otherwise it may be any `/regex/`.
            watch.may_read(f"{glob.escape(start)}*")
            watch.may_read(f"{glob.escape(start)}*/**")
            if start != path:
                watch.listed(folder)


def reach_of(command: str, sent: Mapping[str, str], runs_in: str = "") -> Reach:
    """Return all that a command may read, following it through its scripts.

    `sent` gives the location of each file that is sent with the command, by name. `runs_in` is the command's
    working folder, if that holds other files than those.
    """
    paths: set[str] = set()
    all_names, used_variables = set(_READ_BY_MANY), set(_READ_BY_MANY)
    libraries = [folder for name in _SEARCH_PATHS for folder in os.environ.get(name, "").split(os.pathsep)]
    programs = {name: folder for folder in reversed(os.get_exec_path()) for name in entries_of(folder)}
    # Each text comes with the folder that it lies in, where it may find more files. A sent script needs none,
    # since its folder will hold only the other sent files.
    unread = [(command, ""), *((script_at(place), "") for place in sent.values())]
    while unread:
        text, folder = unread.pop()
        names = names_in(text)
        found = paths_in(text)
        found.update(os.path.abspath(f"{programs[name]}/{name}") for name in names & programs.keys())
        found.update(_files_called(names, filter(None, [folder, runs_in, *libraries])))
        for path in found - paths:
            place = expanded(path, os.environ)
            if os.path.isabs(place) and not is_system_path(place):
                unread.append((script_at(place), os.path.dirname(os.path.realpath(place))))
        paths |= found
        all_names |= names
        used_variables.update(_USE_OF_A_VARIABLE.findall(COMMENT.sub("", text)))
    variables = {name for name in all_names if name in os.environ and name != "_"}
    return Reach(
        paths=tuple(sorted(paths)),
        variables=tuple(sorted(variables)),
        expansions=tuple(f"${name}" for name in sorted(used_variables & variables)),
    )


class _Reaches(dict[tuple[str, Hashable], Reach]):
    """Holds what `count_reach_here` has found, in a process's memo."""


def count_reach_here(command: str, use: Hashable, task: TaskContext) -> None:
    """Note all that a command may read if it runs in this process's folder and environment.

    The command is followed only once in each process for each `use`, which tells a job's uses of it apart.
    """
    reaches = task.site.memo.get(_Reaches)
    if (command, use) not in reaches:
        reaches[command, use] = reach_of(command, {}, os.getcwd())
    reaches[command, use].count(os.environ, task)


def is_system_path(path: str) -> bool:
    """Return whether an absolute path lies in a folder that each machine has its own copy of."""
    return path.startswith(_SYSTEM) and not path.startswith(SHARED_MEMORY)


def script_at(path: str) -> str:
    """Return the text of a file that may be a script, and otherwise nothing."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                head = file.read(SCRIPT_BYTES + 1)
                says_so = head.startswith(b"#!") or path.endswith((".sh", *_MODULE_SUFFIXES[1:]))
                if b"\0" not in head and (says_so or len(head) <= SCRIPT_BYTES):
                    return os.fsdecode(head + file.read())
    return ""


def check_first_record(head: bytes, task: TaskContext) -> None:
    """Stop a task from being reused if its input begins with the name of a file, as a list of files does."""
    line = head[:_RECORD_BYTES].partition(b"\n")[0]
    for field in (line, *line.split(b"\t"), *re.split(rb"""[\s,"']""", line)):
        if field.startswith(b"/") and os.path.isfile(field):
            task.side_effect = sendable(
                f"its input names files such as {os.fsdecode(field)}, which it may read"
            )
            return


def _files_called(names: set[str], folders: Iterable[str]) -> Iterator[str]:
    """Yield what these folders hold under these names, as a script finds its modules and its tables."""
    for folder in folders:
        for entry in entries_of(folder):
            if any(entry.removesuffix(suffix) in names for suffix in _MODULE_SUFFIXES):
                yield os.path.abspath(os.path.join(folder, entry))
