"""In a task process: make the submitter's code and modules appear."""

import functools
import io
import linecache
import os
import pickle
import sys
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.plan import Continue, Finish, Tally
from mapreduce.files.inputs import is_within
from mapreduce.files.output import Committed, Manifest
from mapreduce.shipping.package_data import PackageData
from mapreduce.shipping.variables import Name, restore
from mapreduce.tasks.blame import describe

if TYPE_CHECKING:
    from importlib.abc import Loader

# For the inline engine, whose tasks use the program's own classes and functions instead of copies.
IN_PROCESS: dict[str, list[Any]] = {}
IMPORTING: list[str] = []  # the user's modules whose top-level code is running in this task process


@dataclass(frozen=True)
class Module:
    path: str | None  # None for a folder with no __init__.py
    source: str
    is_package: bool
    variables: dict[Name, bytes] = field(default_factory=dict)  # as they were at submission
    folders: tuple[str, ...] = ()  # of a package with no __init__.py
    imported: bool = True  # by the program, before submission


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
        parcel = _install(task.site.shared, task.site.folder)
        unpickler = pickle.Unpickler(io.BytesIO(parcel.bodies))
        try:
            bodies, named = unpickler.load(), unpickler.load()
        except TaskError:
            raise
        except BaseException as error:
            raise TaskError(describe(error, "loading the job's code", "", task)) from None
        for name, definition in named.items():
            # Now plain pickle can write the objects of the submitter's classes, and read them back.
            setattr(sys.modules["__main__"], name, definition)
        return bodies[self.index]


def finish(manifest: Manifest) -> Finish:
    return Finish(manifest.encode(), Tally(manifest.counters, manifest.stats, manifest.notes))


@functools.lru_cache(maxsize=1)  # a task process belongs to one job
def _install(shared: bytes, job_folder: Path) -> Parcel:
    parcel: Parcel = pickle.loads(shared)
    if parcel.inline:
        return parcel
    folder, inode = parcel.folder
    os.chdir(folder if os.access(folder, os.X_OK) and os.stat(folder).st_ino == inode else job_folder)
    sys.path += [entry for entry in parcel.search_path if entry not in sys.path]
    copies: dict[str, str] = {}
    for package in parcel.packages:
        if (place := package.place(job_folder)) != package.folder:
            copies |= dict.fromkeys(package.spellings, place)
    sys.meta_path.insert(0, _Importer(parcel.modules, copies))
    for path, lines in parcel.lines.items():
        _remember_source(path, [lines.get(number, "\n") for number in range(1, max(lines, default=0) + 1)])
    return parcel


def _remember_source(path: str, lines: list[str]) -> None:
    linecache.cache[path] = (0, None, lines, path)  # with no time, it is never checked against a file


class _Importer:
    """A finder and loader. It does without their base classes, which are slow to import."""

    def __init__(self, modules: dict[str, Module], copies: dict[str, str]) -> None:
        self._modules = modules
        self._copies = copies  # of packages' folders, by the submitter's paths
        self._imported: list[ModuleType] = []

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not (module := self._modules.get(name)):
            return None
        spec = ModuleSpec(name, cast("Loader", self), origin=module.path and self._here(module.path))
        spec.has_location = module.path is not None
        if module.is_package:
            spec.submodule_search_locations = self._folders(module)
        return spec

    def _folders(self, module: Module) -> list[str]:
        return list(map(self._here, [os.path.dirname(module.path)] if module.path else module.folders))

    def _here(self, path: str) -> str:
        """Where this worker has what the submitter has at `path`."""
        for folder, copy in self._copies.items():
            if is_within(path, folder):
                return copy + path.removeprefix(folder)
        return path

    def create_module(self, spec: ModuleSpec) -> None:
        """The usual kind."""

    def exec_module(self, target: ModuleType) -> None:
        module = self._modules[target.__name__]
        IMPORTING.append(target.__name__)
        try:
            if module.path:
                _remember_source(module.path, io.StringIO(module.source).readlines())
                exec(compile(module.source, module.path, "exec", dont_inherit=True), vars(target))
        finally:
            IMPORTING.pop()
        # As in the program: after the imports that it made, since a value may need a class that is not there
        # yet, and before the rest of those that only a task makes.
        self._imported.append(target)
        while self._imported and not any(self._modules[name].imported for name in IMPORTING):
            imported = self._imported.pop()
            restore(imported, self._modules[imported.__name__].variables, self._here)

    def get_resource_reader(self, name: str) -> object:
        """For `importlib.resources`."""
        from importlib.resources.readers import FileReader

        path = os.path.join(self._folders(self._modules[name])[0], "__init__.py")
        return FileReader(SourceFileLoader(name, path))

    def get_data(self, path: str) -> bytes:
        """For `pkgutil.get_data`."""
        return Path(path).read_bytes()


def in_process(job: str, index: int) -> Any:
    return IN_PROCESS[job][index]


def cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)
