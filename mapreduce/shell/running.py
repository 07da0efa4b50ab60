"""In a task: one run of a command, in a folder of its own."""

import errno
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from xxhash import xxh3_64_hexdigest

from framework.errors import TaskError, WorkerFault
from framework.executor.context import TaskContext
from mapreduce.commands.exits import STDERR_TAIL_BYTES, failure, recorded_statuses, recording_statuses
from mapreduce.commands.script import Script
from mapreduce.storage import local
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.side import fetch

_POINTER_AND_END = 10  # what each argument takes besides its text
_ELSEWHERE = "../files/"  # put before an absolute path that leads to another file on this machine
_UNWRITTEN_NS = 10**18  # the time given to a file that came with the command


@dataclass(frozen=True)
class Exited:
    command: str
    status: int  # 0 for success, which includes a grep with no match
    statuses: tuple[int, ...]  # of each command in its last pipeline
    started_at: float
    ended_at: float
    stderr: Path
    task: TaskContext

    def check(self, place: str) -> None:
        """Pass on its stderr, or fail the job."""
        with self.stderr.open("rb") as stderr:
            if not self.status:
                while lines := stderr.read(1 << 16) + stderr.readline(1 << 16):
                    sys.stderr.write(lines.decode(errors="replace").removesuffix("\n") + "\n")
                return
            stderr.seek(max(0, self.stderr.stat().st_size - STDERR_TAIL_BYTES))
            said = stderr.read().decode(errors="replace").rstrip()
        where = f"{self.task.attempt.stage}, at {place}"
        raise failure(self.command, self.status, self.statuses, said, where, self.task.site.worker)


class Workplace:
    """`folder` holds nothing but copies of the files that the command names."""

    def __init__(self, script: Script, task: TaskContext) -> None:
        self._script, self._task = script, task
        self._root = Path(tempfile.mkdtemp(dir=task.scratch))
        # So deep that a file called `../../x` is still inside, and clear of the files at the top.
        depth = max((Path(name).parts.count("..") for name in script.files.files), default=0)
        self.folder = self._root.joinpath(*["_"] * depth, "work")
        self.stdout, self._stderr, self._statuses = (self._root / n for n in ("stdout", "stderr", "statuses"))
        self.folder.mkdir(parents=True)
        self._lent: dict[Path, Path] = {}  # each copy, and where it waits between this process's runs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for path, spare in self._lent.items():
            if self._is_untouched(path):
                path.rename(spare)
        shutil.rmtree(self._root, ignore_errors=True)

    def run(
        self, arguments: Sequence[str], stdin: Iterable[bytes], variables: Mapping[str, str] | None = None
    ) -> Exited:
        text = recording_statuses(self._install(), self._statuses)
        started_at = time.time()
        with self._start(text, arguments, variables or {}) as process:
            assert process.stdin
            try:
                with suppress(BrokenPipeError), process.stdin:  # it need not read it all
                    process.stdin.writelines(stdin)
            except BaseException:
                process.kill()
                raise
        statuses = recorded_statuses(self._statuses, process.returncode)
        status = self._script.failure(statuses, silent=not self._stderr.stat().st_size)
        times = started_at, time.time()
        return Exited(self._script.command, status, statuses, *times, self._stderr, self._task)

    def written(self) -> Iterator[tuple[str, Path]]:
        """The files that the command wrote, with their names, in no order."""
        for folder, _, names in os.walk(self.folder):
            parent, within = Path(folder), f"{folder}/".removeprefix(f"{self.folder}/")
            for name in names:
                if (path := parent / name).is_file() and not self._is_untouched(path):
                    yield within + name, path

    def _is_untouched(self, path: Path) -> bool:
        return path in self._lent and path.is_file() and path.stat().st_mtime_ns == _UNWRITTEN_NS

    def _install(self) -> str:
        """Put the command's files where it looks for them. Returns its text for this machine."""
        script, moved = self._script, set()
        for name, file in script.files.files.items():
            path = self.folder / name
            if name.startswith(("/", "~/")):
                if isinstance(file.stamp, local.LocalStamp) and local.is_here(file):
                    continue
                moved.add(name)
                path = self.folder / (_ELSEWHERE + name)
            self._lend(file, path)
        text = script.text
        for position, name in reversed(script.absolute):
            if name in moved:
                text = text[:position] + _ELSEWHERE + text[position:]
        return text

    def _lend(self, file: InputFile, path: Path) -> None:
        """A copy, since the command may write to it. If it does not, the next run gets the same one."""
        spare = self._task.site.folder / f"sent-{os.getpid()}-{xxh3_64_hexdigest(os.fsencode(file.location))}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if spare.exists():
            spare.rename(path)
        else:
            shutil.copyfile(fetch(file, self._task), path)
        path.chmod(0o700)
        os.utime(path, ns=(_UNWRITTEN_NS, _UNWRITTEN_NS))
        self._lent[path] = spare

    def _start(
        self, text: str, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> subprocess.Popen[bytes]:
        (temporary := self._root / "tmp").mkdir()
        path = os.pathsep.join([str(_tools(self._task)), *os.get_exec_path()])
        # A task has one slot, and GNU sort would otherwise start a thread for every core.
        environment = {"OMP_NUM_THREADS": "1", **os.environ, **variables}
        environment |= {"LC_ALL": "C", "PATH": path, "TMPDIR": str(temporary)}
        try:
            with self.stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
                return subprocess.Popen(
                    ["bash", "-c", text, "bash", *arguments],
                    stdin=subprocess.PIPE,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=self.folder,
                    env=environment,
                )
        except OSError as error:
            if error.errno == errno.E2BIG:
                reason = f"{len(arguments):,} file names are too many for one command. Use `>-` for `>`"
            elif error.filename == "bash":
                reason = f"worker {self._task.site.worker} cannot run bash ({error.strerror})"
            else:
                raise
            kind = WorkerFault if error.filename == "bash" else TaskError
            raise kind(f"Job failed at `{self._script.command}`: {reason}.") from None


def fit_one_command(arguments: Sequence[str]) -> bool:
    """With room to spare for the command's own arguments."""
    strings = [*map(os.fsencode, arguments), *(name + value for name, value in os.environb.items())]
    return sum(len(string) + _POINTER_AND_END for string in strings) < os.sysconf("SC_ARG_MAX") * 7 // 8


def _tools(task: TaskContext) -> Path:
    """A folder with an `fm` that is this very one, and that starts `fm partition` without the rest."""
    folder = task.site.folder / "tools"
    if not os.access(folder / "fm", os.X_OK):
        python, here = shlex.quote(sys.executable), Path(__file__)
        partition, root = (
            shlex.quote(str(path)) for path in (here.with_name("partition_script.py"), here.parents[2])
        )
        start = "import sys; sys.path.append(sys.argv.pop(1)); from mapreduce.cli.main import main; main()"
        script = (
            "#!/bin/sh\n"
            f'if [ "$1" = partition ]; then shift; exec {python} -I -S {partition} "$@"; fi\n'
            f"exec {python} -P -c '{start}' {root} \"$@\"\n"
        )
        folder.mkdir(exist_ok=True)
        (new := task.scratch / "fm").write_bytes(os.fsencode(script))
        new.chmod(0o700)
        new.replace(folder / "fm")
    return folder
