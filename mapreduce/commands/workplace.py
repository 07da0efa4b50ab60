"""In a task: the folder that a command runs in.

The files that were sent with the command are lent to each run: it gets copies in its folder, and those that
it leaves unchanged are put aside for the process's next run.
"""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from framework.errors import TaskError, reporting_full_scratch, sendable
from framework.executor.context import TaskContext
from mapreduce.commands.exits import Judge
from mapreduce.commands.locales import with_locale
from mapreduce.commands.overwrites import WriteWatch, paths_in
from mapreduce.commands.reach import SCRIPT_BYTES, script_at
from mapreduce.commands.running import Run
from mapreduce.commands.script import Script
from mapreduce.storage import local
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.side import fetch

# If this machine lacks the submitter's file at an absolute path, the command gets a copy below this folder,
# and the folder is put before that path in its text.
_ELSEWHERE = "../files/"
_UNWRITTEN_NS = 10**18  # A file that came with the command is given this time, so that any use of it shows.


class Workplace(ExitStack):
    """Gives one run of a command a folder of its own, and sees what the run does to files.

    `folder` holds nothing but copies of the files that the command names. It lies below `root`, which is
    removed when the `with` block ends.
    """

    @reporting_full_scratch()
    def __init__(self, script: Script, task: TaskContext) -> None:
        super().__init__()
        self.script, self.task = script, task
        self.root = task.scratch / f"workplace-{os.urandom(6).hex()}"
        self.root.mkdir(mode=0o700)
        # The folder is so deep that a file called `../../x` is still inside `root`, and clear of our files.
        depth = max((Path(name).parts.count("..") for name in script.files.files), default=0)
        self.folder = self.root.joinpath(*["_"] * depth, "work")
        self.folder.mkdir(parents=True)
        (self.root / "tmp").mkdir()
        self.stdout = self.root / "stdout"  # for a run that prints to a file
        self._lent: dict[Path, Path] = {}  # each copy of a sent file, and where it waits between runs
        self._moved: dict[str, Path] = {}  # the copies that stand for absolute paths
        self._uncounted: list[Path] = []  # the copies that `lend_uncounted` has added
        self.callback(self._clear)
        self._text = self._install()

    def environment(self) -> dict[str, str]:
        """Return the variables that every command gets."""
        # A task has one slot, and GNU sort would otherwise start a thread for every core.
        variables = {"OMP_NUM_THREADS": "1", **os.environ, "TMPDIR": str(self.root / "tmp")}
        return with_locale(variables, self.script.locale)

    def lend_uncounted(self, name: str, file: InputFile) -> None:
        """Put a file in the folder that does not count when deciding whether the task can be reused.

        If the run reads the file after all, the task is never reused. Streaming gives a reducer's scripts to
        map tasks in this way, so that mending the reducer does not make the maps run again.
        """
        path = self.folder / name
        self._lend(file, path)
        self._uncounted.append(path)
        path.read_bytes()  # This tests whether the file system records a read.
        if _may_have_been_read(path):
            os.utime(path, ns=(_UNWRITTEN_NS, _UNWRITTEN_NS))
        else:
            self.task.side_effect = sendable(f"the scratch folder does not record whether it has read {name}")

    def start(
        self,
        judge: Judge,
        environment: Mapping[str, str],
        *,
        arguments: Sequence[str] = (),
        prints_to_file: bool = False,
    ) -> Run:
        """Start the command, and watch the files that it and its scripts name."""
        self.script.reach.count(environment, self.task)
        paths = {path for text in self.texts() for path in paths_in(text)}
        run = Run(
            self._text,
            judge,
            self.root,
            arguments=arguments,
            folder=self.folder,
            environment=environment,
            stdout=self.stdout if prints_to_file else None,
            watch=WriteWatch(paths, environment, self.task),
        )
        return self.enter_context(run)

    def check_files(self, run: Run, remedy: str) -> None:
        """After the run, fail the job if something that it wrote outside its folder would be lost."""
        assert run.watch
        command, place = self.script.command, run.judge.place
        run.watch.check(command, place, remedy)
        for name, path in self._moved.items():
            if not self._is_untouched(path):
                raise TaskError(
                    f"Job failed in {place}: `{command}` wrote to {name}, but had only a copy of that file, "
                    f"so what it wrote would be lost.\n{remedy}"
                )
        for path in filter(_may_have_been_read, self._uncounted):
            self.task.side_effect = sendable(f"it reads {path.name}, which may have changed")

    def texts(self) -> Iterator[str]:
        """Yield the command, and each file sent with it that may be a script."""
        yield self.script.text
        for name, file in self.script.files.files.items():
            if file.size_bytes <= SCRIPT_BYTES:
                yield script_at(str(self._moved.get(name) or self.folder / os.path.expanduser(name)))

    def take_written(self) -> dict[str, Path]:
        """After the run, return the files that it wrote in its folder, by name and in no order."""
        self._drop_old_content()
        written = {}
        for folder, _, names in os.walk(self.folder):
            parent, within = Path(folder), f"{folder}/".removeprefix(f"{self.folder}/")
            for name in names:
                path = parent / name
                if path.is_file() and not self._is_untouched(path):
                    written[within + name] = path
        return written

    def _install(self) -> str:
        """Put the command's files where it looks for them, and return its text for this machine."""
        script = self.script
        for name, file in script.files.files.items():
            path = self.folder / name
            if name.startswith(("/", "~/")):
                if isinstance(file.stamp, local.LocalStamp) and local.is_here(file):
                    continue  # This machine sees the submitter's own file at that path.
                path = self._moved[name] = self.folder / (_ELSEWHERE + name)
            self._lend(file, path)
        text = script.text
        # The last comes first, so that an insertion does not shift the positions that are still to come.
        for position, name in reversed(script.absolute):
            if name in self._moved:
                text = text[:position] + _ELSEWHERE + text[position:]
        return text

    def _clear(self) -> None:
        """Put the unchanged copies aside for this process's next run, and remove all else."""
        for path, spare in self._lent.items():
            if self._is_untouched(path):
                path.rename(spare)
        shutil.rmtree(self.root, ignore_errors=True)

    def _is_untouched(self, path: Path) -> bool:
        """Return whether this is the copy of a sent file, and has not been written to."""
        return path in self._lent and path.is_file() and path.stat().st_mtime_ns == _UNWRITTEN_NS

    def _drop_old_content(self) -> None:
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
        """Return whether the copy of a sent file begins as it did before, and is longer."""
        path, file = self.folder / name, self.script.files.files[name]
        if not (path.is_file() and 0 < file.size_bytes < path.stat().st_size):
            return False
        compared_bytes = min(file.size_bytes, SCRIPT_BYTES)
        with path.open("rb") as copy, fetch(file, self.task).open("rb") as original:
            return copy.read(compared_bytes) == original.read(compared_bytes)

    @reporting_full_scratch()
    def _lend(self, file: InputFile, path: Path) -> None:
        """Put a copy of a sent file at `path`. Unless the command writes to it, the next run gets it too."""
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
