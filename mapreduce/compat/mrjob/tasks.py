"""Runs one phase of an mrjob script in a task, with its own job object, settings and working folder.

A phase is the mapper, combiner or reducer of one of the script's steps. Its `_init` and `_final` are the
script's functions that run before and after it, such as `mapper_init`.
"""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, chdir, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from framework.errors import TaskError, reporting_full_scratch
from mapreduce.compat.mrjob import isolation
from mapreduce.compat.mrjob.api.compat import translate_jobconf_for_all_versions
from mapreduce.compat.mrjob.api.parse import is_uri
from mapreduce.compat.mrjob.definition import JobDefinition
from mapreduce.compat.mrjob.formats import EMPTY_SPLITS
from mapreduce.compat.mrjob.phases import Phase
from mapreduce.compat.mrjob.uploads import Uploads
from mapreduce.compat.mrjob.wires import Wire
from mapreduce.config import Pair
from mapreduce.context import Context, task_of
from mapreduce.tasks.calling.errors import user_code

EARLY_PAIRS = 1024  # the most pairs of an `_init` that are held until the first record comes
# Each task has its own value for these.
TASK_SETTINGS = (
    *("mapreduce.job.id", "mapreduce.job.local.dir", "mapreduce.map.input.file", "mapreduce.task.attempt.id"),
    *("mapreduce.task.id", "mapreduce.task.ismap", "mapreduce.task.partition"),
)
# The tasks that have begun and not ended. There can be two, since a combiner runs within its mapper.
_OPEN: list["Task"] = []


@dataclass(frozen=True)
class Recipe:
    """Holds all that a task needs in order to run a phase."""

    job_class: type[JobDefinition]
    args: list[str]  # the script's command line
    phase: Phase
    # A wire is the encoding that pairs have between two phases.
    incoming: Wire | None  # None if the reader gives what the script's function takes
    outgoing: Wire
    jobconf: dict[str, str]
    variables: dict[str, str]  # from --cmdenv
    uploads: Uploads
    may_keep_state: bool
    is_undivided: bool  # If true, a mapper gets each file, or each part of the step before, whole.


class Task(ExitStack):
    """Runs one phase as mrjob's task would, from `_init` to `_final`.

    It has a job object, variables and a working folder of its own. Closing it puts the process back as it
    was.
    """

    def __init__(self, recipe: Recipe, context: Context) -> None:
        super().__init__()
        self._recipe, self._context, self._phase = recipe, context, recipe.phase
        self._attempt = task_of(context)
        self.args, self.scratch = recipe.args, self._attempt.scratch
        self.spills = self._attempt.spills
        # A combiner runs within its mapper's task. For any other phase, a task that is still open has failed.
        if self._phase.role != "combiner":
            close_failed_tasks()
        _OPEN.append(self)
        self.callback(_OPEN.remove, self)
        self._enter_folder()
        self.enter_context(isolation.environment(self._variables()))
        if not self._phase.command:
            with self.blamed("__init__"):
                self._make_job(self._job_class())

    def _job_class(self) -> type[JobDefinition]:
        """Return the job's class, or a fresh copy if this task could affect another through the original."""
        # The user's modules may read --cmdenv's variables as they are imported.
        if not (self._recipe.may_keep_state or self._recipe.variables):
            return self._recipe.job_class
        from mapreduce.compat.mrjob.copying import fresh_copy

        return self.enter_context(fresh_copy(self._recipe.job_class, self._attempt.attempt.job))

    def _make_job(self, job_class: type[JobDefinition]) -> None:
        """Make the script's job object, and take this phase's function and protocols from it."""
        number, role = self._phase.step, self._phase.role
        job = object.__new__(job_class)
        job._mr_task = self
        type(job).__init__(job)  # mrjob's tasks give it no arguments either.
        self._step = job.steps()[number]
        self.read, write = job.pick_protocols(number, role)
        self.outgoing = self._recipe.outgoing.open(self.read, write)
        self.incoming = self._recipe.incoming.open(self.read, write) if self._recipe.incoming else None
        own = self._step[role] or self._step[f"{role}_raw"]
        passing_on = _same_pair if role == "mapper" else _each_pair
        self.function: Callable[[Any, Any], Iterable[Pair] | None] = own or passing_on
        self.enter_context(isolation.refusing_prints(role, self.scratch))

    def _enter_folder(self) -> None:
        """Move to a folder that has the job's files.

        A job with no files stays in the folder that it was started from, if this machine has that.
        """
        uploads, folder = self._recipe.uploads, self.scratch / "working"
        if uploads.sources() or uploads.folders:
            if not folder.exists():
                with reporting_full_scratch():
                    uploads.lay_out(folder, self._context.file, self._attempt)
            self.enter_context(chdir(folder))
            entries = [folder, *(folder / name for name in uploads.importable)]
            self.enter_context(isolation.import_path([str(entry) for entry in entries]))

    def _variables(self) -> dict[str, str]:
        """Return the task's environment variables: Hadoop's settings, and those of --cmdenv."""
        attempt, path = self._attempt.attempt, self._context.path
        self._attempt.depends_on_number = True  # The script may read its partition.
        settings = self._recipe.jobconf | {
            "mapreduce.job.id": attempt.job,
            "mapreduce.job.local.dir": str(Path.cwd()),
            "mapreduce.task.attempt.id": attempt.id,
            "mapreduce.task.id": f"{attempt.job}_{self._phase.step}_{self._phase.role}_{attempt.task:05}",
            "mapreduce.task.ismap": "false" if self._phase.role == "reducer" else "true",
            "mapreduce.task.partition": str(attempt.task),
        }
        if path:
            settings["mapreduce.map.input.file"] = path if is_uri(path) else f"file://{path}"
        return as_variables(settings) | self._recipe.variables

    def adjust(self, options: Namespace, file_options: list[str]) -> None:
        """Change the script's options to what they are in a task, where a file has its uploaded name."""
        vars(options).update({"step_num": self._phase.step, f"run_{self._phase.role}": True})
        names = self._recipe.uploads.arguments
        for dest in file_options:
            if isinstance(given := getattr(options, dest), list):
                setattr(options, dest, [names.get(path, path) for path in given])
            else:
                setattr(options, dest, names.get(given, given))

    def count(self, group: object, name: object, amount: int) -> None:
        """Add to one of the step's counters.

        As in mrjob, commas become semicolons. So `Runner.counters` can cut the label into its three parts.
        """
        group, name = str(group).replace(",", ";"), str(name).replace(",", ";")
        self._context.count(f"step {self._phase.step + 1}, {group}, {name}", amount)

    def blamed(self, name: str, place: Callable[[], str] = str) -> Any:
        """Return a context in which an error is reported as that of the script's function of this name."""
        return user_code(name, lambda: f"{self._context.path or ''} {place()}".strip(), self._attempt)

    def has_init(self) -> bool:
        """Return whether the phase has an `_init` function."""
        return bool(self._step[f"{self._phase.role}_init"])

    def pairs_of(self, form: str) -> Iterator[Pair]:
        """Run the phase's `_init` or `_final`, as the suffix `form` says, and yield its encoded pairs."""
        name = self._phase.role + form
        if function := self._step[name]:
            with self.blamed(name):
                yield from self.outgoing.send(function() or ())

    def start(self) -> Iterator[Pair]:
        """Run `_init`, and return its pairs.

        If it yields very many, the rest of it runs as they are taken.
        """
        pairs = self.pairs_of("_init")
        return chain(list(islice(pairs, EARLY_PAIRS)), pairs)

    def is_spare(self) -> bool:
        """Return whether a task that got no records exists only because of how we divided the input.

        mrjob has no such mappers, so a script's `_final` may count on having seen a record.
        """
        if self._phase.step > 0:
            return self._phase.role == "mapper" and self._attempt.attempt.task > 0
        return bool(self._attempt.stats[EMPTY_SPLITS])

    def piped(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield the lines that the phase's command or filter makes of these bytes, without their ends."""
        from mapreduce.commands.reach import count_reach_here
        from mapreduce.compat.piping import pipe_here

        phase, path = self._phase, self._context.path
        command = phase.command or phase.pre_filter or ""
        keyword = f"{phase.role}_cmd" if phase.command else f"{phase.role}_pre_filter"
        place = f"{keyword}, at {path}" if path else keyword
        # The command runs in this folder, which is the user's own if the job has no files.
        count_reach_here(command, phase, self._attempt)
        for lines in pipe_here(command, chunks, place, self.count, self.scratch):
            yield from lines.split(b"\n")[:-1]


def as_variables(settings: dict[str, str]) -> dict[str, str]:
    """Return settings as a task finds them in its environment, under their old names too."""
    return {
        spelling.replace(".", "_"): value
        for name, value in settings.items()
        for spelling in translate_jobconf_for_all_versions(name)
    }


def close_failed_tasks() -> None:
    """Undo what tasks have changed in this process, if an error has kept them from reaching their end."""
    for task in reversed(_OPEN.copy()):
        with suppress(TaskError):  # It has failed for another reason already.
            task.close()


def _same_pair(key: Any, value: Any) -> list[Pair]:
    """Pass a pair on, as the mapper of a step that defines none."""
    return [(key, value)]


def _each_pair(key: Any, values: Iterator[Any]) -> Iterator[Pair]:
    """Pass a key's values on, as the combiner or reducer of a step that has only `_init` or `_final`."""
    return ((key, value) for value in values)
