"""In a task: the folder that a command runs in."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from xxhash import xxh3_64_hexdigest

from framework.errors import TaskError, reporting_full_scratch, sendable
from framework.executor.context import TaskContext
from mapreduce.commands.locales import with_locale
from mapreduce.commands.overwrites import Watch, paths_in
from mapreduce.commands.reach import SCRIPT_BYTES, script_at
from mapreduce.commands.script import Script
from mapreduce.storage import local
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.side import fetch

_ELSEWHERE = "../files/"  # put before an absolute path that leads to another file on this machine
_UNWRITTEN_NS = 10**18  # the time given to a file that came with the command


class Workplace:
    """`folder` holds nothing but copies of the files that the command names. It lies below `root`."""

    @reporting_full_scratch()
    def __init__(self, script: Script, task: TaskContext) -> None:
        self.script, self.task = script, task
        self.root = Path(tempfile.mkdtemp(dir=task.scratch))
        # So deep that a file called `../../x` is still inside, and clear of the files at the top.
        depth = max((Path(name).parts.count("..") for name in script.files.files), default=0)
        self.folder = self.root.joinpath(*["_"] * depth, "work")
        self.folder.mkdir(parents=True)
        (self.root / "tmp").mkdir()
        self._lent: dict[Path, Path] = {}  # each copy, and where it waits between this process's runs
        self._moved: dict[str, Path] = {}  # the copies that stand for absolute paths
        self._uncounted: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for path, spare in self._lent.items():
            if self._is_untouched(path):
                path.rename(spare)
        shutil.rmtree(self.root, ignore_errors=True)

    def environment(self) -> dict[str, str]:
        # A task has one slot, and GNU sort would otherwise start a thread for every core.
        variables = {"OMP_NUM_THREADS": "1", **os.environ, "TMPDIR": str(self.root / "tmp")}
        return with_locale(variables, self.script.locale)

    def written(self) -> Iterator[tuple[str, Path]]:
        """The files that the command wrote, with their names, in no order."""
        for folder, _, names in os.walk(self.folder):
            parent, within = Path(folder), f"{folder}/".removeprefix(f"{self.folder}/")
            for name in names:
                if (path := parent / name).is_file() and not self._is_untouched(path):
                    yield within + name, path

    def _is_untouched(self, path: Path) -> bool:
        return path in self._lent and path.is_file() and path.stat().st_mtime_ns == _UNWRITTEN_NS

    def install(self) -> str:
        """Put the command's files where it looks for them. Returns its text for this machine."""
        script = self.script
        for name, file in script.files.files.items():
            path = self.folder / name
            if name.startswith(("/", "~/")):
                if isinstance(file.stamp, local.LocalStamp) and local.is_here(file):
                    continue
                path = self._moved[name] = self.folder / (_ELSEWHERE + name)
            self._lend(file, path)
        text = script.text
        for position, name in reversed(script.absolute):
            if name in self._moved:
                text = text[:position] + _ELSEWHERE + text[position:]
        return text

    def lend_uncounted(self, name: str, file: InputFile) -> None:
        """Add a file that is not compared when the task is reused. Call `check_uncounted` after the run."""
        self._lend(file, path := self.folder / name)
        self._uncounted.append(path)
        path.read_bytes()
        if _may_have_been_read(path):
            os.utime(path, ns=(_UNWRITTEN_NS, _UNWRITTEN_NS))
        else:
            self.task.side_effect = sendable(f"the scratch folder does not record whether it has read {name}")

    def check_uncounted(self) -> None:
        """Keep the task from being reused if the command has read one of those files."""
        for path in filter(_may_have_been_read, self._uncounted):
            self.task.side_effect = sendable(f"it reads {path.name}, which may have changed")

    def texts(self) -> Iterator[str]:
        """Yield the command, and each file sent with it that may be a script. Call it after `install`."""
        yield self.script.text
        for name, file in self.script.files.files.items():
            if file.size_bytes <= SCRIPT_BYTES:
                yield script_at(str(self._moved.get(name) or self.folder / os.path.expanduser(name)))

    def watch(self, environment: Mapping[str, str]) -> Watch:
        """Begin to watch the files that the command and its scripts name. Call it after `install`."""
        self.script.reach.count(environment, self.task)
        names = {name for text in self.texts() for name in paths_in(text)}
        return Watch(names, environment, self.task)

    def check_writes(self, watch: Watch, place: str, remedy: str) -> None:
        """Fail the job if something that the run wrote to a file outside its folder would be lost."""
        watch.check(self.script.command, place, remedy)
        for name, path in self._moved.items():
            if not self._is_untouched(path):
                raise TaskError(
                    f"Job failed in {place}: `{self.script.command}` wrote to {name}, but had only a copy of "
                    f"that file, so what it wrote would be lost.\n{remedy}"
                )

    def drop_old_content(self) -> None:
        """Leave only what the run has appended in each file that came along because its code names it.

        Such a file is a log or an output that was left from a trial, and every run would repeat its content.
        """
        for name in filter(self._has_grown, self.script.inferred):
            path = self.folder / name
            with path.open("rb") as grown, (self.root / "appended").open("wb") as appended:
                grown.seek(self.script.files.files[name].size_bytes)
                shutil.copyfileobj(grown, appended)
            (self.root / "appended").replace(path)

    def _has_grown(self, name: str) -> bool:
        """Whether the copy of a sent file begins as it did before, and is longer."""
        path, file = self.folder / name, self.script.files.files[name]
        if not (path.is_file() and 0 < file.size_bytes < path.stat().st_size):
            return False
        with path.open("rb") as copy, fetch(file, self.task).open("rb") as original:
            return copy.read(size_bytes := min(file.size_bytes, SCRIPT_BYTES)) == original.read(size_bytes)

    @reporting_full_scratch()
    def _lend(self, file: InputFile, path: Path) -> None:
        """A copy, since the command may write to it. If it does not, the next run gets the same one."""
        spare = self.task.site.folder / f"sent-{os.getpid()}-{xxh3_64_hexdigest(os.fsencode(file.location))}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if spare.exists():
            spare.rename(path)
        else:
            shutil.copyfile(fetch(file, self.task), path)
        path.chmod(0o700)
        os.utime(path, ns=(_UNWRITTEN_NS, _UNWRITTEN_NS))
        self._lent[path] = spare


def _may_have_been_read(copy: Path) -> bool:
    return not copy.exists() or copy.stat().st_atime_ns != _UNWRITTEN_NS
