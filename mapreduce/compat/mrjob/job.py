"""`mrjob.job`: the class that a script derives its job from."""

from __future__ import annotations

# A script may take any of these names from here, as it can from mrjob's module.
import os  # noqa: F401
import sys  # noqa: F401
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import TYPE_CHECKING, Any, BinaryIO

from mapreduce.compat.mrjob.api.protocol import JSONProtocol, RawValueProtocol  # noqa: F401
from mapreduce.compat.mrjob.api.step import MRStep, SparkStep  # noqa: F401
from mapreduce.compat.mrjob.api.util import log_to_stream, to_lines
from mapreduce.compat.mrjob.definition import JobDefinition, UsageError  # noqa: F401
from mapreduce.compat.mrjob.values import changed_since, snapshot

if TYPE_CHECKING:
    from mapreduce.compat.mrjob.runner import Runner


class MRJob(JobDefinition):
    """Adds to a job's definition the methods by which a script runs it and reads its output."""

    @classmethod
    def run(cls) -> None:
        """Make the job from the command line, and run it."""
        before = snapshot(cls) if cls._mr_has_own_constructor() else {}
        job = cls()
        job._mr_overwritten = changed_since(before)
        job.execute()

    def execute(self) -> None:
        """Run the job. mrjob also starts each task through this method, and we do not."""
        self.run_job()

    def run_job(self) -> None:
        """Run the job, and print its output unless the options send that elsewhere."""
        with self.make_runner() as runner:
            runner.run()
            wanted = self.options.cat_output
            if wanted or (wanted is None and not self.options.output_dir):
                self.stdout.writelines(runner.cat_output())
                self.stdout.flush()

    def make_runner(self) -> Runner:
        """Return a runner for this job, or raise JobFailed if it cannot be run here."""
        from mapreduce.compat.mrjob.runner import Runner  # Tasks start faster without it.

        return Runner(self)

    def parse_output(self, chunks: Iterable[bytes]) -> Iterator[tuple[Any, Any]]:
        """Yield the pairs in the bytes that a runner's `cat_output` gives."""
        read = self.output_protocol().read
        return (read(line.rstrip(b"\r\n")) for line in to_lines(chunks))

    def sandbox(
        self, stdin: BinaryIO | None = None, stdout: BinaryIO | None = None, stderr: object = None
    ) -> MRJob:
        """Give the job other streams for its input and output, as a test does, and return it."""
        self._mr_stdin, self._mr_stdout = stdin or BytesIO(), stdout or BytesIO()
        return self

    @classmethod
    def set_up_logging(cls, quiet: bool = False, verbose: bool = False, stream: Any = None) -> None:
        """Send the script's own log to a stream, which is stderr by default."""
        if not quiet:
            log_to_stream("__main__", stream, debug=verbose)
