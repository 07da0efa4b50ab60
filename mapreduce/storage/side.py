"""Gives tasks the side files of `files=`, which are copied once to each worker that cannot see them."""

import os
import shutil
import threading
from dataclasses import field
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from framework.executor.context import TaskContext
from framework.system.locks import lock
from mapreduce.frozen import frozen
from mapreduce.storage import local, place_of
from mapreduce.storage.inputs import InputFile

_COPYING = threading.Lock()  # The user's threads share one scratch file, and one channel to the worker.


@frozen
class SideFiles:
    """Holds what a step may open besides its input: the files of `files=`, and the steps of `side=`."""

    files: dict[str, InputFile] = field(default_factory=dict)  # by the name that the submitter gave
    steps: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the stages that have each of `side=`

    def __post_init__(self) -> None:
        """Add each file's other names: those of links to it, and its own if it was given as a pattern."""
        for given, file in list(self.files.items()):
            own = [file.name] if os.path.basename(given) != os.path.basename(file.name) else []
            for name in (*own, *file.aliases):
                self.files.setdefault(name, file)

    def stages(self) -> tuple[str, ...]:
        """Return the stages whose blocks are side inputs, each once."""
        return tuple(dict.fromkeys(stage for stages in self.steps.values() for stage in stages))

    def path(self, name: str, task: TaskContext) -> Path:
        """Return a path on this machine for a side file.

        `name` is as it was given, or its last part if no other file has the same.
        """
        if name in self.files:
            return fetch(self.files[name], task)
        same = [file for given, file in self.files.items() if os.path.basename(given) == name]
        if len({file.location for file in same}) != 1:
            problem = "several side files are" if same else "no side file is"
            raise FileNotFoundError(f"{problem} called {name!r}; the job has files={list(self.files)}")
        return fetch(same[0], task)


def fetch(file: InputFile, task: TaskContext) -> Path:
    """Return a path on this machine with the file's content and base name, for as long as the job lasts."""
    place = place_of(file.location)
    if isinstance(file.stamp, local.LocalStamp) and local.is_here(file) and not local.is_copy(file):
        # The file is opened only to check that it has not changed since it was listed.
        with local.open_unchanged(file):
            return Path(file.location)
    folder = task.site.folder / f"side-{xxh3_64_hexdigest(os.fsencode(file.location))}"
    path = folder / os.path.basename(file.location)
    with task.spills.remembering_faults(), _COPYING, lock(folder.with_suffix(".lock")):
        folder.mkdir(exist_ok=True)
        if not path.exists():
            with place.open_file(file, task) as source, (task.scratch / "side").open("wb") as copy:
                shutil.copyfileobj(source, copy, 1 << 20)
            (task.scratch / "side").chmod(0o500)  # It may be a script, and tasks share it.
            (task.scratch / "side").rename(path)
            task.stats["side_files_copied"] += 1
    return path
