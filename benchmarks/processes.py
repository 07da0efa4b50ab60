"""Starts, times and ends child processes."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Self

import psutil

from benchmarks.memory import MemoryWatch, tree
from benchmarks.workload import Failed, Figures, OutOfTime

Command = Sequence[str | Path]

HUNG_AFTER_S = 1800
LOG_TAIL_LINES = 12


class Child:
    """A process that, with all it started, does not outlive the `with` block."""

    def __init__(
        self,
        command: Command,
        environment: Mapping[str, str],
        *,
        stdout: IO[bytes] | int | None = None,
        cwd: Path | None = None,
    ) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            command,
            env=environment,
            cwd=cwd or environment["TMPDIR"],
            stdin=subprocess.PIPE,
            stdout=self._log if stdout is None else stdout,
            stderr=self._log,
            start_new_session=True,
        )
        self.pid = self.process.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.process.wait()
        for file in (self.process.stdin, self.process.stdout, self._log):
            if file:
                with suppress(BrokenPipeError):
                    file.close()

    def kill(self) -> None:
        """Kill the process and all that it started."""
        # The tree has descendants that left the group, and the group has those that lost their parent.
        if self.process.returncode is None:
            for process in tree(self.pid):
                with suppress(psutil.Error):
                    process.kill()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    @contextmanager
    def limited_to(self, limit_s: float) -> Iterator[None]:
        """Kill the child and raise OutOfTime if the `with` block takes longer than this.

        It uses a timer, because `wait(timeout)` polls and would round the time up.
        """
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            self.kill()

        timer = threading.Timer(limit_s, expire)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
        if expired.is_set():
            raise OutOfTime(limit_s)

    def ask(self, request: str | None = None, limit_s: float = HUNG_AFTER_S) -> str:
        """Send a line, if one is given, and return the child's next. It must have `stdout=PIPE`."""
        assert self.process.stdin and self.process.stdout
        with self.limited_to(limit_s), suppress(BrokenPipeError):
            if request is not None:
                os.write(self.process.stdin.fileno(), f"{request}\n".encode())
            if line := self.process.stdout.readline():
                return line.decode().strip()
        raise self.failure()

    def finish(self) -> None:
        """Close the child's stdin, and wait for it to exit."""
        assert self.process.stdin
        self.process.stdin.close()
        with self.limited_to(HUNG_AFTER_S):
            self.process.wait()

    def failure(self) -> Failed:
        """Return an error with the child's exit status and the end of its log."""
        self._log.seek(0)
        tail = self._log.read().decode(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        return Failed("\n".join([f"exit status {self.process.poll()}", *tail]))


def timed(
    command: Command,
    environment: Mapping[str, str],
    *,
    stdout: Path | None = None,
    cwd: Path | None = None,
    daemons: Iterable[int] = (),
) -> Figures:
    """Run a command, and return its time and its memory, which includes that of the daemons that serve it."""
    with open(stdout or os.devnull, "wb") as sink:
        started = time.perf_counter()
        with Child(command, environment, stdout=sink, cwd=cwd) as child:
            with MemoryWatch([child.pid, *daemons]) as memory, child.limited_to(HUNG_AFTER_S):
                status = child.process.wait()
                seconds = time.perf_counter() - started
            if status:
                raise child.failure()
    return {"seconds": seconds} | memory.figures()
