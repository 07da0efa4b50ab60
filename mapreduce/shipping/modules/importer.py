"""In a task process: imports the user's modules from the source that came with the job."""

import io
import linecache
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, cast

from mapreduce.shipping.generators import STREAMS
from mapreduce.shipping.modules.hooks import Hook, Hooks
from mapreduce.shipping.modules.variables import Captured, VariableName, Variables
from mapreduce.storage.inputs import is_within

if TYPE_CHECKING:
    from importlib.abc import Loader

IMPORTING: list[str] = []  # the user's modules whose top-level code is running in this task process
REPLAYING: set[str] = set()  # those of them that the program has imported too


@dataclass(frozen=True)
class Module:
    path: str | None  # None for a folder with no __init__.py
    source: str
    is_package: bool
    variables: dict[VariableName, Captured] = field(default_factory=dict)  # as they were at submission
    folders: tuple[str, ...] = ()  # of a package with no __init__.py
    imported: bool = True  # by the program, before submission


def remember_source(path: str, lines: list[str]) -> None:
    linecache.cache[path] = (0, None, lines, path)  # with no time, it is never checked against a file


class Importer:
    """A finder and loader. It does without their base classes, which are slow to import."""

    def __init__(
        self, modules: dict[str, Module], copies: dict[str, str], hooks: Sequence[Hook], optimize: int
    ) -> None:
        self.hooks = Hooks(hooks, lambda: bool(REPLAYING))
        self._optimize = optimize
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
        with nullcontext() if IMPORTING else STREAMS.get().importing():
            self._execute(target)
            self._restore(target)

    def _execute(self, target: ModuleType) -> None:
        module = self._modules[target.__name__]
        IMPORTING.append(target.__name__)
        if module.imported:
            REPLAYING.add(target.__name__)
        try:
            if module.path:
                remember_source(module.path, io.StringIO(module.source).readlines())
                code = compile(module.source, module.path, "exec", dont_inherit=True, optimize=self._optimize)
                exec(code, vars(target))
        finally:
            REPLAYING.discard(IMPORTING.pop())

    def _restore(self, target: ModuleType) -> None:
        # Variables are restored once the program's own imports have been repeated, since a value may need a
        # class from any of them. Imports that only a task makes then see the restored values.
        self._imported.append(target)
        variables = Variables(lambda name: name in self._modules or name == "__main__")
        while self._imported and not REPLAYING:
            imported = self._imported.pop()
            variables.restore(imported, self._modules[imported.__name__].variables, self._here)
        if self._modules[target.__name__].imported and not REPLAYING:
            self.hooks.run()  # the import may have changed a setting that the program changed later

    def get_resource_reader(self, name: str) -> object:
        """For `importlib.resources`."""
        from importlib.resources.readers import FileReader

        path = os.path.join(self._folders(self._modules[name])[0], "__init__.py")
        return FileReader(SourceFileLoader(name, path))

    def get_data(self, path: str) -> bytes:
        """For `pkgutil.get_data`."""
        return Path(path).read_bytes()
