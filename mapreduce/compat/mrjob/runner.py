"""Runs a script as the main program, and the jobs that it starts."""

from __future__ import annotations

import glob
import os
import runpy
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import PurePath
from typing import Any, cast

from framework.home import Home
from framework.scratch import Scratch
from mapreduce.compat.mrjob import imports, isolation
from mapreduce.compat.mrjob.api.job import MRJob, UsageError
from mapreduce.compat.mrjob.formats import InputLines, as_lines
from mapreduce.compat.mrjob.options import check_configuration, cmdenv_in
from mapreduce.compat.mrjob.tasks import close_failed_tasks
from mapreduce.compat.mrjob.translation import Translation
from mapreduce.config import MapReduce
from mapreduce.errors import JobFailed
from mapreduce.options import RunOptions
from mapreduce.storage.copies import Copy

CHUNK_PAIRS = 1024
_LAUNCH: list[Callable[..., Any]] = []  # `mapreduce`, which is in a layer above this one
_TOP_LEVEL = ExitStack()  # It holds the environment that the script has until it starts its job.


def run_script(path: str, args: Sequence[str], launch: Callable[..., Any]) -> None:
    """As `python path args` would. It changes this process for good."""
    imports.install()
    _LAUNCH[:] = [launch]
    sys.argv = [path, *args]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    with _TOP_LEVEL:
        # In mrjob each task runs the top level again, and so with its own variables.
        _TOP_LEVEL.enter_context(isolation.environment(cmdenv_in(args)))
        runpy.run_path(os.path.abspath(path), run_name="__main__")


def _check_named_once(names: Sequence[str]) -> None:
    """Refuse inputs that overlap, since mrjob reads a file once for each name, and we would read it once."""
    paths: Counter[str] = Counter()
    for name in names:
        matches = [name] if os.path.exists(name) else glob.glob(name)
        paths.update([os.path.realpath(match) for match in matches] or [name.rstrip("/")])
    for path, times in paths.items():
        if times > 1 or any(str(folder) in paths for folder in PurePath(path).parents):
            raise JobFailed(
                f"The inputs name {path} twice, and it would be read only once here. Name it once."
            )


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
        _check_named_once(names)
        stdin = self._spool_stdin() if "-" in names else ""
        inputs = [stdin if name == "-" else name for name in names]
        chain = self._translation.chain(inputs, options.output_dir)
        entries = list(sys.path)
        _TOP_LEVEL.close()
        sys.path[:] = entries  # The modules that it has found there must still be found, to be sent.
        try:
            self._result = _LAUNCH[0](chain, quiet=options.quiet or None)
        finally:
            close_failed_tasks()  # They ran in this process if the job was inline.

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
