"""In a task process: imports the user's modules from the source that came with the job."""

import io
import linecache
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import field
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, cast

from mapreduce.frozen import frozen
from mapreduce.shipping.generators import STREAMS
from mapreduce.shipping.modules.hooks import Hook, Hooks
from mapreduce.shipping.modules.variables import Captured, VariableName, Variables
from mapreduce.storage.inputs import is_within

if TYPE_CHECKING:
    from importlib.abc import Loader

IMPORTING: list[str] = []  # the user's modules whose top-level code is running in this task process
REPLAYING: set[str] = set()  # those of them that the program has imported too


@frozen
class Module:
    """Holds one of the user's modules as it travels: its source, and the values of its variables."""

    path: str | None  # None for a folder with no __init__.py
    source: str
    is_package: bool
    variables: dict[VariableName, Captured] = field(default_factory=dict)  # as they were at submission
    folders: tuple[str, ...] = ()  # of a package with no __init__.py
    imported: bool = True  # The program had imported it before submission.


def remember_source(path: str, lines: list[str]) -> None:
    """Have tracebacks show these lines for a file, whatever this machine has at its path."""
    linecache.cache[path] = (0, None, lines, path)  # With no time, it is never checked against a file.


class Importer:
    """Finds and loads the modules that came with the job.

    It does without the base classes of finders and loaders, which are slow to import.
    """

    def __init__(
        self, modules: dict[str, Module], copies: dict[str, str], hooks: Sequence[Hook], optimize: int
    ) -> None:
        self.hooks = Hooks(hooks, lambda: bool(REPLAYING))
        self._optimize = optimize
        self._modules = modules
        self._copies = copies  # where this worker has copied packages' folders to, by the submitter's paths
        self._imported: list[ModuleType] = []  # those whose variables are yet to be restored

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Return the spec of a module that came with the job, or None for any other."""
        if not (module := self._modules.get(name)):
            return None
        origin = self._here(module.path) if module.path else None
        spec = ModuleSpec(name, cast("Loader", self), origin=origin)
        spec.has_location = module.path is not None
        if module.is_package:
            spec.submodule_search_locations = self._folders(module)
        return spec

    def _folders(self, module: Module) -> list[str]:
        """Return the folders of a package on this worker."""
        folders = [os.path.dirname(module.path)] if module.path else module.folders
        return [self._here(folder) for folder in folders]

    def _here(self, path: str) -> str:
        """Return where this worker has what the submitter has at `path`."""
        for folder, copy in self._copies.items():
            if is_within(path, folder):
                return copy + path.removeprefix(folder)
        return path

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python to make the usual kind of module."""

    def exec_module(self, target: ModuleType) -> None:
        """Run a module's source, and give its variables the program's values."""
        # An import may make random generators. The outermost one takes charge of those of all within it.
        is_outermost = not IMPORTING
        with STREAMS.get().importing() if is_outermost else nullcontext():
            self._execute(target)
            self._restore(target)

    def _execute(self, target: ModuleType) -> None:
        """Run a module's top level."""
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
        """Give imported modules their variables, unless one of the program's imports is still under way.

        A value may need a class from any module that the program had imported, so this waits for the
        outermost of those imports. Imports that only a task makes then see the restored values.
        """
        self._imported.append(target)
        variables = Variables(lambda name: name in self._modules or name == "__main__")
        while self._imported and not REPLAYING:
            imported = self._imported.pop()
            variables.restore(imported, self._modules[imported.__name__].variables, self._here)
        if self._modules[target.__name__].imported and not REPLAYING:
            self.hooks.run()  # The import may have changed a setting that the program changed later.

    def get_resource_reader(self, name: str) -> object:
        """Return a reader of a package's files, for `importlib.resources`."""
        from importlib.resources.readers import FileReader

        path = os.path.join(self._folders(self._modules[name])[0], "__init__.py")
        return FileReader(SourceFileLoader(name, path))

    def get_data(self, path: str) -> bytes:
        """Return a file's bytes, for `pkgutil.get_data`."""
        return Path(path).read_bytes()
