"""In a task: runs a Streaming job's command with the files and variables that Hadoop would give it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.commands.exits import Judge
from mapreduce.commands.lines import Chunks
from mapreduce.commands.locales import is_locale_variable
from mapreduce.commands.script import Script
from mapreduce.commands.workplace import Workplace
from mapreduce.compat.archives import unpacked
from mapreduce.compat.piping import Reporter
from mapreduce.compat.streaming.jobconf import as_variables
from mapreduce.storage.inputs import InputFile
from mapreduce.storage.side import fetch

Properties = Mapping[str, object]
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})", re.ASCII)
_REMEDY = "Print the result, or put $mapreduce_task_id in the file's name."


@dataclass(frozen=True, kw_only=True)
class Command:
    """Holds a mapper, combiner or reducer that needs a process."""

    script: Script
    task_variables: Mapping[str, str]  # from `mapreduce.map.env` and its like, in which `$NAME` is expanded
    job_variables: Mapping[str, str]  # from the job's properties and `-cmdenv`
    archives: Mapping[str, InputFile]  # by the names of their folders
    may_fail: bool  # An exit status that the command itself has chosen does not fail the task.

    def run(
        self,
        chunks: Chunks,
        place: str,
        properties: Properties,
        task: TaskContext,
        uncounted: Mapping[str, InputFile] | None = None,
    ) -> Chunks:
        """Run the command once with `chunks` as its input, and yield the lines that it prints.

        `place` says where in the job this is, for errors. `properties` are Hadoop's properties for this run
        alone. The `uncounted` files are put in the command's folder, but do not count as its code when the
        task is compared for reuse.
        """

        def count(group: str, name: str, amount: int) -> None:
            task.counters[f"{group}.{name}"] += amount

        with Workplace(self.script, task) as workplace:
            for name, archive in self.archives.items():
                link = workplace.folder / name
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(unpacked(fetch(archive, task), task))
            for name, file in (uncounted or {}).items():
                workplace.lend_uncounted(name, file)
            side_output = workplace.root / "output"
            side_output.mkdir()
            properties = {**properties, "mapreduce.task.output.dir": side_output}
            judge = Judge(self.script.command, place, listener=Reporter(count), may_fail=self.may_fail)
            run = workplace.start(judge, self._environment(workplace, properties))
            yield from map(with_line_feeds, run.pipe(chunks))
            workplace.check_files(run, _REMEDY)
            _check_no_side_output(side_output, place)

    def _environment(self, workplace: Workplace, properties: Properties) -> dict[str, str]:
        """Return the worker's variables, overridden by the job's and then by the run's own properties."""
        inherited = workplace.environment() | {"PWD": str(workplace.folder)}

        def expanded(text: str) -> str:
            return _VARIABLE.sub(lambda match: inherited.get(match[1] or match[2], ""), text)

        given = {name: expanded(text) for name, text in self.task_variables.items()}
        given.update(self.job_variables)
        if any(map(is_locale_variable, given)):  # An inherited locale would override the job's.
            inherited = {name: value for name, value in inherited.items() if not is_locale_variable(name)}
        environment = inherited | given | as_variables(properties)
        environment["PATH"] = os.pathsep.join([*os.get_exec_path(environment), str(workplace.folder)])
        return environment


def task_properties(phase: Literal["map", "reduce"], number: int, task: TaskContext) -> Properties:
    """Return the properties by which Hadoop tells a command that it is the task with this number."""
    name = f"local_{task.attempt.job}_{phase[0]}_{number:06}"
    return {
        "mapreduce.job.id": f"job_local_{task.attempt.job}",
        "mapreduce.task.ismap": "true" if phase == "map" else "false",
        "mapreduce.task.partition": number,
        "mapreduce.task.id": f"task_{name}",
        "mapreduce.task.attempt.id": f"attempt_{name}_{task.attempt.id}",
    }


def with_line_feeds(text: bytes) -> bytes:
    """Return a text with LF for each CRLF and lone CR, which also end a line for Hadoop."""
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _check_no_side_output(folder: Path, place: str) -> None:
    """Fail the job if the command wrote in the folder whose files Hadoop would add to the output."""
    if names := os.listdir(folder):
        raise TaskError(
            f"Job failed in {place}: the command wrote {min(names)} in $mapreduce_task_output_dir. "
            "Hadoop would add it to the output, which is not supported. Print its content instead."
        )
