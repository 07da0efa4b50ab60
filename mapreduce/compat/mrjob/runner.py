"""Runs one of a script's jobs, and gives the script its output and counters."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any, ClassVar, cast

from framework.home.folders import Home
from framework.home.scratch import Scratch
from mapreduce.compat.mrjob.definition import JobDefinition, UsageError
from mapreduce.compat.mrjob.formats import InputLines, as_lines
from mapreduce.compat.mrjob.inputs import check_inputs
from mapreduce.compat.mrjob.options import check_configuration
from mapreduce.compat.mrjob.tasks import close_failed_tasks
from mapreduce.compat.mrjob.translation import Translation
from mapreduce.compat.mrjob.values import put_back
from mapreduce.config import MapReduce, Pair
from mapreduce.options import RunOptions
from mapreduce.storage.copies import Copy

CHUNK_PAIRS = 1024
# While this is open, the script's own process has --cmdenv's variables. Starting a job closes it.
SCRIPT_ENVIRONMENT = ExitStack()


class Runner(ExitStack):
    """Runs a job, with the methods of mrjob's runners. `MRJob.make_runner` returns one."""

    # The function `mapreduce()`. It is in a layer above this one, so the command hands it down.
    launch: ClassVar[Callable[..., Any]]

    def __init__(self, job: JobDefinition) -> None:
        super().__init__()
        check_configuration(job.options.conf_paths)
        self._job = job
        self._translation = Translation(job)
        self._result: Any = None

    def run(self) -> None:
        """Run the job to its end, on the inputs that its command line names."""
        options = self._job.options
        names = options.args or ["-"]
        check_inputs(names)
        stdin = self._spool_stdin() if "-" in names else ""
        inputs = [stdin if name == "-" else name for name in names]
        chain = self._translation.chain(inputs, options.output_dir)
        entries = list(sys.path)
        SCRIPT_ENVIRONMENT.close()
        # Closing took --cmdenv's PYTHONPATH off the path, but modules from there must be found to be sent.
        sys.path[:] = entries
        try:
            # Tasks run the job's constructor again, so the variables that it changed are sent as they were.
            with put_back(self._job._mr_overwritten):
                self._result = Runner.launch(chain, quiet=options.quiet or None)
        finally:
            close_failed_tasks()  # They ran in this process if the job was inline.

    def cat_output(self) -> Iterator[bytes]:
        """Return the job's output, as chunks of whole lines."""
        result = self._finished()
        if self._job.options.output_dir is not None and not RunOptions.of().limit:  # A trial has no parts.
            # A second job fetches the lines, since a job can read parts wherever they are stored.
            parts = MapReduce(result.files, reader=InputLines(as_text=False, as_stored=True))
            result = Runner.launch(parts, quiet=True) if result.files else ()
        return _in_chunks(iter(result))

    def counters(self) -> list[dict[str, dict[str, int]]]:
        """Return the counters of each step, by group and name."""
        steps: list[dict[str, dict[str, int]]] = [{} for _ in self._translation.steps]
        for label, amount in self._finished().counters.items():
            step, group, name = label.split(", ")
            steps[int(step.removeprefix("step ")) - 1].setdefault(group, {})[name] = amount
        return steps

    def get_output_dir(self) -> str | None:
        """Return the folder that --output-dir has named, if any."""
        return cast(str | None, self._job.options.output_dir)

    def cleanup(self) -> None:
        """Remove the copy of stdin, as leaving the `with` block does."""
        self.close()

    def _finished(self) -> Any:
        """Return the job's result, or raise UsageError if it has not been run."""
        if self._result is None:
            raise UsageError("Call the runner's run() first.")
        return self._result

    def _spool_stdin(self) -> Copy:
        """Copy stdin to a file that tasks can read, which lasts until the runner is closed."""
        if self._job.stdin.isatty():
            print("Reading the input from stdin.", file=sys.stderr)
        scratch = Scratch(Home().scratch_root())
        self.callback(scratch.remove)
        copy = Copy(scratch.path / "stdin", str(scratch.path / "stdin"))
        copy.save(self._job.stdin)
        return copy


def _in_chunks(pairs: Iterator[Pair]) -> Iterator[bytes]:
    """Yield the lines that these pairs carry, many at a time."""
    while batch := list(islice(pairs, CHUNK_PAIRS)):
        yield as_lines(batch)
