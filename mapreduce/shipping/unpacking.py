"""In a task process: make the submitter's code and modules appear."""

import functools
import io
import os
import pickle
import sys
from contextlib import nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from framework.executor.context import TaskContext
from framework.plan import Continue, Finish, Tally
from mapreduce.files.output import Committed, Manifest
from mapreduce.shipping.generators import STREAMS, Streams
from mapreduce.shipping.hooks import Hook
from mapreduce.shipping.importer import Importer, Module, remember_source
from mapreduce.shipping.package_data import PackageData
from mapreduce.tasks.blame import blaming

# For the inline engine, whose tasks use the program's own classes and functions instead of copies.
IN_PROCESS: dict[str, list[Any]] = {}


@dataclass(frozen=True)
class Parcel:
    """A plan's shared part."""

    bodies: bytes
    inline: bool = False
    modules: dict[str, Module] = field(default_factory=dict)
    lines: dict[str, dict[int, str]] = field(default_factory=dict)  # of code sent by value, for tracebacks
    folder: tuple[str, int] = ("", 0)  # the submitter's working folder, and its inode
    search_path: tuple[str, ...] = ()  # for task processes that share the submitter's Python
    packages: tuple[PackageData, ...] = ()  # for those that do not
    hooks: tuple[Hook, ...] = ()  # the program's settings
    imports: tuple[str, ...] = ()  # that the program made only for their effects
    optimize: int = 0  # its -O


@dataclass(frozen=True)
class Shipped:
    """A stage's body that stands for one in the parcel. Each task unpickles its own copy."""

    index: int

    def __call__(self, task: TaskContext) -> Continue | Finish | None:
        try:
            sequel: Continue | Finish | None = self._load(task)(task)
        except Committed as committed:
            return finish(committed.manifest)
        return sequel

    def _load(self, task: TaskContext) -> Any:
        parcel = _parcel(task.site.shared)
        if parcel.inline:
            STREAMS.set(Streams())
        STREAMS.get().begin((task.attempt.stage, task.attempt.task))
        with blaming("loading the job's code", str, task):
            hooks = None if parcel.inline else _install(task.site.shared, task.site.folder).hooks
            with STREAMS.get().aside(), hooks.first_load() if hooks else nullcontext():
                _import_for_effect(parcel.imports)
                unpickler = pickle.Unpickler(io.BytesIO(parcel.bodies))
                bodies, named = unpickler.load(), unpickler.load()
        for name, definition in named.items():
            # Now plain pickle can write the objects of the submitter's classes, and read them back.
            setattr(sys.modules["__main__"], name, definition)
        return bodies[self.index]


def finish(manifest: Manifest) -> Finish:
    return Finish(manifest.encode(), Tally(manifest.counters, manifest.stats, manifest.notes))


@functools.lru_cache(maxsize=1)  # a task process belongs to one job
def _parcel(shared: bytes) -> Parcel:
    parcel: Parcel = pickle.loads(shared)
    return parcel


@functools.lru_cache(maxsize=1)
def _install(shared: bytes, job_folder: Path) -> Importer:
    parcel = _parcel(shared)
    folder, inode = parcel.folder
    os.chdir(folder if os.access(folder, os.X_OK) and os.stat(folder).st_ino == inode else job_folder)
    sys.path += [entry for entry in parcel.search_path if entry not in sys.path]
    copies: dict[str, str] = {}
    for package in parcel.packages:
        if (place := package.place(job_folder)) != package.folder:
            copies |= dict.fromkeys(package.spellings, place)
    importer = Importer(parcel.modules, copies, parcel.hooks, parcel.optimize)
    sys.meta_path[:0] = importer.hooks, importer
    for path, lines in parcel.lines.items():
        remember_source(path, [lines.get(number, "\n") for number in range(1, max(lines, default=0) + 1)])
    return importer


def _import_for_effect(names: tuple[str, ...]) -> None:
    for name in names:
        try:
            import_module(name)
        except Exception as error:
            error.add_note(
                f"The program imports {name} and does not use it, so tasks import it too, for what it "
                "registers. If they do not need it, remove that import."
            )
            raise


def in_process(job: str, index: int) -> Any:
    return IN_PROCESS[job][index]


def cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)
