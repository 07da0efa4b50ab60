"""In a task: one run of a command under bash. No other module starts one.

One thread both writes its stdin and reads its stdout, and waits on both at once, so neither side can block
the other. Its stderr goes to a file, which is read when it has ended.
"""

import errno
import fcntl
import os
import select
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from framework.errors import TaskError, WorkerFault, reporting_full_scratch
from mapreduce.commands.exits import Judge
from mapreduce.commands.lines import Chunks
from mapreduce.commands.overwrites import WriteWatch
from mapreduce.commands.statuses import Ending, Recorder
from mapreduce.formats.streams.source import MAX_LINE_CHARS

CHUNK_BYTES = 1 << 16
PIPE_BYTES = 1 << 18  # A larger pipe saves switches between the two processes.


class TooManyArguments(Exception):
    """The system refuses to start a command with so many arguments."""


class Run(ExitStack):
    """Runs a command, and kills it if it is still running when the `with` block ends.

    If it prints to a file, call `feed` and then `check`. Otherwise take what it prints from `pipe`.
    """

    def __init__(
        self,
        text: str,
        judge: Judge,
        scratch: Path,
        *,
        arguments: Sequence[str] = (),
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
        stdout: Path | None = None,
        watch: WriteWatch | None = None,
    ) -> None:
        """Start the command line `text` in `folder`. `scratch` is a folder for this run's own files.

        `judge` decides whether the run has failed, and `watch` notes the files that it may overwrite.
        """
        super().__init__()
        self.judge, self.watch = judge, watch
        self.stderr = scratch / "stderr"
        self._recorder = Recorder(text, scratch / "statuses")
        self._process = self.enter_context(self._start(arguments, folder, environment, stdout))
        self.callback(self._process.kill)
        assert self._process.stdin
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        for end in filter(None, (self._stdin, self._stdout)):
            os.set_blocking(end.fileno(), False)
            if sys.platform == "linux":
                with suppress(OSError):  # The system limits how much pipe space a user may have.
                    fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    def feed(self, chunks: Iterable[bytes]) -> Ending:
        """Send a command that prints to a file as much of the input as it wants, and wait for its end."""
        for _ in self._exchange(chunks):
            raise AssertionError("the command prints to a pipe")
        return self._wait()

    def check(self, ending: Ending) -> None:
        """Pass the command's stderr on, or fail the task if the command has failed."""
        self.judge.check(ending, self.stderr)

    def pipe(self, chunks: Iterable[bytes]) -> Chunks:
        """Send the command as much of the input as it wants, yield the lines that it prints, and check it."""
        held = bytearray()
        for data in self._exchange(chunks):
            held += data
            end = held.rfind(b"\n", len(held) - len(data)) + 1
            if len(held) - end > MAX_LINE_CHARS:
                raise TaskError(
                    f"Job failed in {self.judge.place}: `{self.judge.command}` wrote a line that is longer "
                    f"than the limit of {MAX_LINE_CHARS >> 20} MB."
                )
            if end >= CHUNK_BYTES:
                lines, held = bytes(memoryview(held)[:end]), held[end:]
                yield lines
        # A command that has failed may have left half a line, which must not cause an error of its own.
        self.check(self._wait())
        if held:
            yield bytes(held).removesuffix(b"\n") + b"\n"

    def _start(
        self,
        arguments: Sequence[str],
        folder: Path | None,
        environment: Mapping[str, str] | None,
        stdout: Path | None,
    ) -> subprocess.Popen[bytes]:
        """Start bash on the command, wrapped in the script that records how it ends."""
        try:
            with reporting_full_scratch(), ExitStack() as files:
                return subprocess.Popen(
                    ["bash", "-c", self._recorder.script, "bash", *arguments],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=files.enter_context(stdout.open("wb")) if stdout else subprocess.PIPE,
                    stderr=files.enter_context(self.stderr.open("wb")),
                    cwd=folder,
                    env=environment,
                )
        except OSError as error:
            if error.errno == errno.E2BIG and arguments:
                raise TooManyArguments from None
            worker = f"worker {self.judge.worker} " if self.judge.worker else ""
            raise WorkerFault(
                f"Job failed in {self.judge.place}: {worker}cannot run bash ({error.strerror})."
            ) from None

    def _exchange(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Write the chunks to stdin and close it. Yield whatever comes from stdout, until that ends too."""
        if self.watch:
            chunks = self.watch.feeding(self._process.pid, chunks)
        for chunk in chunks:
            unsent = memoryview(chunk)
            while unsent and not self._stdin.closed:
                can_write, can_read = self._wait_for_pipes()
                if can_write:
                    unsent = unsent[self._write(unsent) :]
                if can_read:
                    yield self._read()
            if self._stdin.closed:
                break
        self._stdin.close()
        while self._stdout and not self._stdout.closed:
            self._wait_for_pipes()
            yield self._read()

    def _wait_for_pipes(self) -> tuple[bool, bool]:
        """Wait until an open pipe is ready. Return whether stdin is, and whether stdout is."""
        waiting = select.poll()
        stdin = stdout = None
        if not self._stdin.closed:
            stdin = self._stdin.fileno()
            waiting.register(stdin, select.POLLOUT)
        if self._stdout and not self._stdout.closed:
            stdout = self._stdout.fileno()
            waiting.register(stdout, select.POLLIN)
        ready = [descriptor for descriptor, _ in waiting.poll()]
        return stdin in ready, stdout in ready

    def _write(self, data: memoryview) -> int:
        """Write as much to stdin as it takes, and return how much that is. Close it if the command has."""
        try:
            return self._stdin.write(data) or 0
        except BrokenPipeError:  # A command need not read all its input.
            self._stdin.close()
            return 0

    def _read(self) -> bytes:
        """Return what is waiting in stdout. At its end, close it and return nothing."""
        assert self._stdout
        data = os.read(self._stdout.fileno(), CHUNK_BYTES)
        if not data:
            self._stdout.close()
        return data

    def _wait(self) -> Ending:
        returncode = self._process.wait()
        return self._recorder.ending(returncode, silent=not self.stderr.stat().st_size)
