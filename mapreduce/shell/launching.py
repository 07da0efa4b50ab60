"""In a task: starts a command as `br` and `fm map` do, with `fm` on its PATH and a file for its stdout."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from framework.executor.context import TaskContext
from mapreduce.commands.exits import Judge
from mapreduce.commands.running import Run
from mapreduce.commands.workplace import Workplace

_POINTER_AND_END = 10  # the bytes that each argument takes besides its text
_START_FM = "import sys; sys.path.append(sys.argv.pop(1)); from mapreduce.cli.main import main; main()"


def launch(
    workplace: Workplace, place: str, variables: Mapping[str, str], arguments: Sequence[str] = ()
) -> Run:
    """Start the workplace's command, which prints to `workplace.stdout`. `place` is like "partition 3"."""
    task = workplace.task
    judge = Judge(workplace.script.command, f"{task.attempt.stage}, at {place}", worker=task.site.worker)
    path = os.pathsep.join([str(_tools(task)), *os.get_exec_path()])
    environment = {**workplace.environment(), "PATH": path, **variables}
    return workplace.start(judge, environment, arguments=arguments, prints_to_file=True)


def fit_one_command(arguments: Sequence[str]) -> bool:
    """Return whether the system would take these arguments, with room to spare for the command's own."""
    strings = [*map(os.fsencode, arguments), *(name + value for name, value in os.environb.items())]
    return sum(len(string) + _POINTER_AND_END for string in strings) < os.sysconf("SC_ARG_MAX") * 7 // 8


def _tools(task: TaskContext) -> Path:
    """Return a folder with an `fm` script that runs this very installation.

    The script starts `fm partition` without importing the rest of the package.
    """
    folder = task.site.folder / "tools"
    if not os.access(folder / "fm", os.X_OK):
        python = shlex.quote(sys.executable)
        partition = shlex.quote(str(Path(__file__).with_name("partition_script.py")))
        root = shlex.quote(str(Path(__file__).parents[2]))
        script = (
            "#!/bin/sh\n"
            f'if [ "$1" = partition ]; then shift; exec {python} -I -S {partition} "$@"; fi\n'
            f"exec {python} -P -c '{_START_FM}' {root} \"$@\"\n"
        )
        folder.mkdir(exist_ok=True)
        new = task.scratch / "fm"  # Other tasks must never see half of it.
        new.write_bytes(os.fsencode(script))
        new.chmod(0o700)
        new.replace(folder / "fm")
    return folder
