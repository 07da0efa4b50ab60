"""Runs a script as the main program, and the jobs that it starts."""

from __future__ import annotations

import glob
import os
import runpy
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path, PurePath
from typing import Any, cast

from framework.home.folders import Home
from framework.home.scratch import Scratch
from mapreduce.compat.mrjob import imports, isolation
from mapreduce.compat.mrjob.api.job import MRJob, UsageError
from mapreduce.compat.mrjob.formats import InputLines, as_lines
from mapreduce.compat.mrjob.options import check_configuration, cmdenv_in
from mapreduce.compat.mrjob.tasks import close_failed_tasks
from mapreduce.compat.mrjob.top_level import TOP_LEVEL, put_back
from mapreduce.compat.mrjob.translation import Translation
from mapreduce.config import MapReduce
from mapreduce.errors import JobFailed
from mapreduce.options import RunOptions
from mapreduce.storage.copies import Copy
from mapreduce.storage.disk import DiskTree
from mapreduce.storage.manifest import HIDDEN_MANIFEST, MANIFEST, Manifest
from mapreduce.storage.walk import Walk

CHUNK_PAIRS = 1024
_LAUNCH: list[Callable[..., Any]] = []  # `mapreduce`, which is in a layer above this one
_ENVIRONMENT = ExitStack()  # It holds the environment that the script has until it starts its job.


def run_script(path: str, args: Sequence[str], launch: Callable[..., Any]) -> None:
    """As `python path args` would. It changes this process for good."""
    imports.install()
    _LAUNCH[:] = [launch]
    sys.argv = [path, *args]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    with _ENVIRONMENT, TOP_LEVEL:
        # In mrjob each task runs the top level again, and so with its own variables.
        _ENVIRONMENT.enter_context(isolation.environment(cmdenv_in(args)))
        TOP_LEVEL.begin()
        runpy.run_path(os.path.abspath(path), run_name="__main__")


def _check_named_once(names: Sequence[str]) -> None:
    """Refuse inputs that overlap, since mrjob reads a file once for each name, and we would read it once."""
    paths: Counter[str] = Counter()
    for name in names:
        paths.update([os.path.realpath(match) for match in _matches(name)] or [name.rstrip("/")])
    for path, times in paths.items():
        if times > 1 or any(str(folder) in paths for folder in PurePath(path).parents):
            raise JobFailed(
                f"The inputs name {path} twice, and it would be read only once here. Name it once."
            )


def _check_nothing_hidden(names: Sequence[str]) -> None:
    """Refuse a folder with data that we would pass over, since mrjob's local runners would read it."""
    folders = [path for name in names for path in _matches(name) if os.path.isdir(path)]
    for folder in folders:
        with suppress(OSError):  # The job will report it.
            walk = Walk(DiskTree(), folder)
            for path in (file for skipped in sorted(walk.skipped) for file in _files_in(Path(skipped))):
                if path.stat().st_size and not _is_our_manifest(path):
                    raise JobFailed(
                        f"The input {folder} holds {path}, which mrjob reads on this machine and passes over "
                        "on Hadoop. Remove it, or name the files that you want, as with "
                        f"'{os.path.join(folder, '*')}'."
                    )


def _matches(name: str) -> list[str]:
    return [name] if os.path.exists(name) else glob.glob(name)


def _files_in(path: Path) -> list[Path]:
    return [each for each in (path, *path.rglob("*")) if each.is_file()]


def _is_our_manifest(path: Path) -> bool:
    return path.name in (MANIFEST, HIDDEN_MANIFEST) and Manifest.decode(path.read_bytes()) is not None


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
        _check_nothing_hidden(names)
        stdin = self._spool_stdin() if "-" in names else ""
        inputs = [stdin if name == "-" else name for name in names]
        chain = self._translation.chain(inputs, options.output_dir)
        entries = list(sys.path)
        _ENVIRONMENT.close()
        sys.path[:] = entries  # The modules that it has found there must still be found, to be sent.
        try:
            with put_back(self._job._mr_overwritten):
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
