"""Runs a script as the main program, and the jobs that it starts."""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, chdir
from itertools import islice
from typing import Any, cast

from framework.home import Home
from framework.scratch import Scratch
from mapreduce.compat.mrjob import imports
from mapreduce.compat.mrjob.api.job import MRJob, UsageError
from mapreduce.compat.mrjob.formats import InputLines, as_lines
from mapreduce.compat.mrjob.options import check_configuration
from mapreduce.compat.mrjob.translation import Translation
from mapreduce.config import MapReduce
from mapreduce.options import RunOptions
from mapreduce.storage.copies import Copy

CHUNK_PAIRS = 1024
_LAUNCH: list[Callable[..., Any]] = []  # `mapreduce`, which is in a layer above this one


def run_script(path: str, args: Sequence[str], launch: Callable[..., Any]) -> None:
    """As `python path args` would. It changes this process for good."""
    imports.install()
    _LAUNCH[:] = [launch]
    sys.argv = [path, *args]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    runpy.run_path(os.path.abspath(path), run_name="__main__")


class Runner(ExitStack):
    """What `MRJob.make_runner` gives."""

    def __init__(self, job: MRJob) -> None:
        super().__init__()
        check_configuration(job.options.conf_paths)
        self._job, self._translation = job, Translation(job)
        self._result: Any = None

    def run(self) -> None:
        options = self._job.options
        names = options.args or ["-"]
        stdin = self._spool_stdin() if "-" in names else ""
        inputs = [stdin if name == "-" else name for name in names]
        chain = self._translation.chain(inputs, options.output_dir)
        with chdir(os.getcwd()):  # An inline task that fails is still in its working folder.
            self._result = _LAUNCH[0](chain, quiet=options.quiet or None)

    def cat_output(self) -> Iterator[bytes]:
        result = self._finished()
        if self._job.options.output_dir is not None and not RunOptions.of().limit:  # A trial has no parts.
            # A job can read the parts wherever they are.
            parts = MapReduce(result.files, reader=InputLines(as_text=False, as_stored=True))
            result = _LAUNCH[0](parts, quiet=True) if result.files else ()
        pairs = iter(result)
        return iter(lambda: as_lines(list(islice(pairs, CHUNK_PAIRS))), b"")

    def counters(self) -> list[dict[str, dict[str, int]]]:
        """For each step, by group and name."""
        steps: list[dict[str, dict[str, int]]] = [{} for _ in self._translation.steps]
        for label, amount in self._finished().counters.items():
            step, group, name = label.split(", ")
            steps[int(step.removeprefix("step ")) - 1].setdefault(group, {})[name] = amount
        return steps

    def get_output_dir(self) -> str | None:
        return cast(str | None, self._job.options.output_dir)

    def cleanup(self) -> None:
        self.close()

    def _finished(self) -> Any:
        if self._result is None:
            raise UsageError("Call the runner's run() first.")
        return self._result

    def _spool_stdin(self) -> Copy:
        if self._job.stdin.isatty():
            print("Reading the input from stdin.", file=sys.stderr)
        scratch = Scratch(Home().scratch_root())
        self.callback(scratch.remove)
        copy = Copy(scratch.path / "stdin", str(scratch.path / "stdin"))
        copy.save(self._job.stdin)
        return copy
