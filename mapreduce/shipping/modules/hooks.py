"""In a task process: applies each of the program's settings once its module is imported.

A job that does not use NumPy then neither waits for it nor needs it, although the program has it.

A setting is one piece of the program's state, such as its time zone, as a function that restores it in a
module. A hook is a setting as it travels to tasks.
"""

import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.machinery import ModuleSpec
from itertools import accumulate
from types import ModuleType
from typing import Any


@dataclass
class Hook:
    """Holds one `Setting` as it travels, with its function pickled until that is needed."""

    module: str
    pickled: bytes  # the setting's function
    holds_code: bool  # If so, it is not applied while one of the program's imports is being repeated.

    @cached_property
    def apply(self) -> Callable[[ModuleType], object]:
        """The setting's function, which takes the module."""
        function: Callable[[ModuleType], object] = pickle.loads(self.pickled)
        return function


class Hooks:
    """Applies a job's hooks. It is a finder on `sys.meta_path`, which only wraps the others' loaders."""

    def __init__(self, hooks: Sequence[Hook], replaying: Callable[[], bool]) -> None:
        """Take the hooks, and a function that says whether one of the program's imports is being repeated."""
        self._hooks, self._replaying = hooks, replaying
        if any(b"cloudpickle" in hook.pickled for hook in hooks):
            # Otherwise a module that cloudpickle imports could set off a hook that needs cloudpickle.
            import_module("cloudpickle")
        self._modules = {name for hook in hooks for name in _with_packages(hook.module)}
        self._importing: set[str] = set()  # those of these modules whose import has not ended
        self._running: set[int] = set()  # the ids of the hooks that are being applied
        self._loaded = False

    @contextmanager
    def first_load(self) -> Iterator[None]:
        """Apply the hooks before and after the job's code is first loaded.

        The second time is needed because the libraries that the code imports may change settings.
        """
        if not self._loaded:
            self.run()
        yield
        if not self._loaded:
            self.run()
        self._loaded = True

    def run(self, module: str | None = None) -> None:
        """Apply the hooks of one module and its submodules, or of all the modules that are imported."""
        for hook in self._hooks:
            # A package may go on changing its modules until its own import has ended.
            chain = _with_packages(hook.module)
            ready = hook.module in sys.modules and self._importing.isdisjoint(chain)
            due = module in (None, *chain) and not (hook.holds_code and self._replaying())
            # Loading a hook may import a module, and so come back here.
            if ready and due and id(hook) not in self._running:
                self._running.add(id(hook))
                try:
                    hook.apply(sys.modules[hook.module])
                finally:
                    self._running.remove(id(hook))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Return the spec that another finder gives for a module with hooks, with its loader wrapped."""
        if name not in self._modules:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target)
            if spec and spec.loader:
                spec.loader = _Loader(spec.loader, self._execute)  # type: ignore[assignment]
                return spec
        return None

    def _execute(self, loader: Any, module: Any) -> None:
        """Run a module with its real loader, and then apply its hooks."""
        name = module.__name__
        module.__loader__ = module.__spec__.loader = loader
        self._importing.add(name)
        try:
            loader.exec_module(module)
        finally:
            self._importing.discard(name)
        self.run(name)


def _with_packages(module: str) -> list[str]:
    """Return the names of a module's packages and its own, as in `a`, `a.b` and `a.b.c`."""
    return list(accumulate(module.split("."), lambda package, name: f"{package}.{name}"))


class _Loader:
    """Stands for a module's real loader, and hands the running of the module to `execute`."""

    def __init__(self, loader: Any, execute: Callable[[Any, ModuleType], None]) -> None:
        self._loader, self._execute = loader, execute

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._execute(self._loader, module)
