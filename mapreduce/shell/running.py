"""In a task: one run of a command, whose output goes to files."""

import errno
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from framework.errors import TaskError, WorkerFault
from framework.executor.context import TaskContext
from mapreduce.commands.exits import STDERR_TAIL_BYTES, failure
from mapreduce.commands.overwrites import Watch
from mapreduce.commands.statuses import Recorder
from mapreduce.commands.workplace import Workplace

_POINTER_AND_END = 10  # what each argument takes besides its text


@dataclass(frozen=True)
class Exited:
    command: str
    status: int  # 0 for success, which includes a grep with no match
    statuses: tuple[int, ...]  # of each command in its last pipeline
    written_bytes: int | None  # to files and pipes, if the system tells
    started_at: float
    ended_at: float
    stdout: Path
    stderr: Path
    watch: Watch  # of the files that it may have written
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
        raise failure(
            self.command, self.status, self.statuses, said, where, self.stderr, self.task.site.worker
        )


def run(
    workplace: Workplace,
    arguments: Sequence[str],
    stdin: Iterable[bytes],
    variables: Mapping[str, str] | None = None,
) -> Exited:
    script, task = workplace.script, workplace.task
    stdout, stderr, recorded = (workplace.root / name for name in ("stdout", "stderr", "statuses"))
    path = os.pathsep.join([str(_tools(task)), *os.get_exec_path()])
    recorder = Recorder(workplace.install(), recorded)
    command = ["bash", "-c", recorder.script, "bash", *arguments]
    environment = {**workplace.environment(), "PATH": path, **(variables or {})}
    watch, started_at = workplace.watch(environment), time.time()
    try:
        with stdout.open("wb") as out, stderr.open("wb") as err:
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=out, stderr=err, cwd=workplace.folder, env=environment
            )
    except OSError as error:
        if error.errno == errno.E2BIG:
            reason = f"{len(arguments):,} file names are too many for one command. Use `>-` for `>`"
        elif error.filename == "bash":
            reason = f"worker {task.site.worker} cannot run bash ({error.strerror})"
        else:
            raise
        kind = WorkerFault if error.filename == "bash" else TaskError
        raise kind(f"Job failed at `{script.command}`: {reason}.") from None
    returncode = _feed(process, watch.feeding(process.pid, stdin))
    workplace.drop_old_content()
    statuses, status, written_bytes = recorder.ending(returncode, silent=not stderr.stat().st_size)
    return Exited(
        script.command, status, statuses, written_bytes, started_at, time.time(), stdout, stderr, watch, task
    )


def _feed(process: subprocess.Popen[bytes], stdin: Iterable[bytes]) -> int:
    with process:
        assert process.stdin
        try:
            with suppress(BrokenPipeError), process.stdin:  # It need not read it all.
                process.stdin.writelines(stdin)
        except BaseException:
            process.kill()
            raise
    return process.returncode


def fit_one_command(arguments: Sequence[str]) -> bool:
    """With room to spare for the command's own arguments."""
    strings = [*map(os.fsencode, arguments), *(name + value for name, value in os.environb.items())]
    return sum(len(string) + _POINTER_AND_END for string in strings) < os.sysconf("SC_ARG_MAX") * 7 // 8


def _tools(task: TaskContext) -> Path:
    """A folder with an `fm` that is this very one, and that starts `fm partition` without the rest."""
    folder = task.site.folder / "tools"
    if not os.access(folder / "fm", os.X_OK):
        here = Path(__file__)
        paths = sys.executable, here.with_name("partition_script.py"), here.parents[2]
        python, partition, root = (shlex.quote(str(path)) for path in paths)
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
