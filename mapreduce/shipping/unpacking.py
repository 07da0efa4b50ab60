"""In a task process: opens the code bundle, so that the submitter's code, modules and settings appear."""

import functools
import io
import marshal
import os
import pickle
import sys
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

from framework.executor.context import TaskContext
from mapreduce.analysis.syntax import remember_definition
from mapreduce.shipping.bundle import CodeBundle
from mapreduce.shipping.generators import STREAMS, Streams
from mapreduce.shipping.modules.importer import Importer, remember_source


def unpack(task: TaskContext, index: int) -> Any:
    """Return a fresh copy of the body of one of the job's stages, and start the task's random streams."""
    bundle = bundle_of(task.site.shared)
    # Bodies are pickled several to a page, each page followed by the main program's definitions.
    page, place = divmod(index, bundle.bodies_a_page)
    if bundle.inline:
        STREAMS.set(Streams())
    STREAMS.get().begin((task.attempt.stage, task.attempt.task))
    applying_settings: AbstractContextManager[None] = nullcontext()
    if not bundle.inline:  # An inline task runs in the program, which has its modules and settings already.
        applying_settings = _install(task.site.shared, task.site.folder).hooks.first_load()
    # Random numbers that imports draw must not change those of the task.
    with STREAMS.get().aside(), applying_settings:
        _import_for_effect(bundle.imports)
        unpickler = pickle.Unpickler(io.BytesIO(bundle.pages[page]))
        bodies: list[Any] = unpickler.load()
        named = unpickler.load()
    for name, definition in named.items():
        # This lets plain pickle write the objects of the submitter's classes, and read them back.
        setattr(sys.modules["__main__"], name, definition)
    return bodies[place]


@functools.lru_cache(maxsize=1)  # A task process belongs to one job.
def bundle_of(shared: bytes) -> CodeBundle:
    """Return the code bundle, given the shared part of the job's plan."""
    bundle: CodeBundle = pickle.loads(shared)
    return bundle


@functools.lru_cache(maxsize=1)
def _install(shared: bytes, job_folder: Path) -> Importer:
    """Give this process the submitter's folder, search path, modules and settings. It is done once."""
    bundle = bundle_of(shared)
    folder, inode = bundle.folder
    has_submitters_folder = os.access(folder, os.X_OK) and os.stat(folder).st_ino == inode
    os.chdir(folder if has_submitters_folder else job_folder)
    sys.path += [entry for entry in bundle.search_path if entry not in sys.path]
    copies: dict[str, str] = {}
    for package in bundle.packages:
        place = package.place(job_folder)
        if place != package.folder:
            copies |= dict.fromkeys(package.spellings, place)
    importer = Importer(bundle.modules, copies, bundle.hooks, bundle.optimize)
    sys.meta_path[:0] = importer.hooks, importer
    for path, lines in bundle.lines.items():
        remember_source(path, [lines.get(number, "\n") for number in range(1, max(lines, default=0) + 1)])
    for code, definition in bundle.definitions:
        remember_definition(marshal.loads(code), definition)
    return importer


def _import_for_effect(names: tuple[str, ...]) -> None:
    """Import the modules that the program has imported and never uses."""
    for name in names:
        try:
            import_module(name)
        except Exception as error:
            error.add_note(
                f"The program imports {name} and does not use it, so tasks import it too, for what it "
                "registers. If they do not need it, remove that import."
            )
            raise
