"""Side files: copied once to each worker that cannot see them."""

import os
import shutil
import threading
from dataclasses import dataclass, field
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from framework.executor.context import TaskContext
from framework.system.locks import lock
from mapreduce.storage import local, place_of
from mapreduce.storage.inputs import InputFile

_COPYING = threading.Lock()  # the user's threads share one scratch file, and one channel to the worker


@dataclass(frozen=True)
class SideFiles:
    files: dict[str, InputFile] = field(default_factory=dict)  # by the name that the submitter gave
    steps: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the stages that have each of `side=`

    def __post_init__(self) -> None:
        """A file also goes by the names of links to it, and by its own if it was given as a pattern."""
        for given, file in list(self.files.items()):
            own = [file.name] if os.path.basename(given) != os.path.basename(file.name) else []
            for name in (*own, *file.aliases):
                self.files.setdefault(name, file)

    def stages(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(stage for stages in self.steps.values() for stage in stages))

    def path(self, name: str, task: TaskContext) -> Path:
        """`name` is as it was given, or its last part if no other file has the same."""
        same = [self.files[name]] if name in self.files else []
        same = same or [file for given, file in self.files.items() if os.path.basename(given) == name]
        if len({file.location for file in same}) != 1:
            problem = "several side files are" if same else "no side file is"
            raise FileNotFoundError(f"{problem} called {name!r}; the job has files={list(self.files)}")
        return fetch(same[0], task)


def fetch(file: InputFile, task: TaskContext) -> Path:
    """A path on this machine with the file's content and base name, for as long as the job lasts."""
    place = place_of(file.location)
    if isinstance(file.stamp, local.LocalStamp) and local.is_here(file) and not local.is_copy(file):
        with local.open_unchanged(file):
            return Path(file.location)
    folder = task.site.folder / f"side-{xxh3_64_hexdigest(os.fsencode(file.location))}"
    path = folder / os.path.basename(file.location)
    with task.spills.remembering_faults(), _COPYING, lock(folder.with_suffix(".lock")):
        folder.mkdir(exist_ok=True)
        if not path.exists():
            with place.open_file(file, task) as source, (task.scratch / "side").open("wb") as copy:
                shutil.copyfileobj(source, copy, 1 << 20)
            (task.scratch / "side").chmod(0o500)  # it may be a script, and it is shared between tasks
            (task.scratch / "side").rename(path)
            task.stats["side_files_copied"] += 1
    return path
