"""Lines through a shell command, as Hadoop Streaming runs one: data on stdin and stdout, reports on stderr.

One thread both writes and reads, and waits on the two pipes at once, so neither side can block the other.
"""

import fcntl
import os
import re
import select
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from framework.errors import TaskError, WorkerFault, reporting_full_scratch
from mapreduce.commands.exits import STDERR_TAIL_BYTES, failure
from mapreduce.commands.script import Script
from mapreduce.commands.statuses import Recorder
from mapreduce.formats.streams.source import MAX_LINE_CHARS
from mapreduce.storage.side import SideFiles

CHUNK_BYTES = 1 << 16
PIPE_BYTES = 1 << 18  # A larger pipe saves switches between the two processes.
_COUNTER = re.compile(r"reporter:counter:([^,]*),([^,]*),\s*([-+]?[0-9]{1,19})\s*")
_NEVER_FORGIVEN = 126  # From this status on, a command could not be started or was killed.
_STATUS = "reporter:status:"


class Pipe(ExitStack):
    """A running command. Use it in `with`, or close it. Its output comes as whole lines, many at a time.

    `place` is for errors, like "map, at logs/march.txt". `count(group, name, amount)` gets its counters.
    """

    def __init__(
        self,
        command: str | Script,
        place: str,
        count: Callable[[str, str, int], None],
        *,
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
        scratch: Path | None = None,
        may_fail: bool = False,
    ) -> None:
        super().__init__()
        self._script = Script(command, command, SideFiles()) if isinstance(command, str) else command
        self._place, self._count, self._may_fail = place, count, may_fail
        self._status = ""  # the last that it reported, once it has ended
        self._unsent, self._received = memoryview(b""), bytearray()
        with reporting_full_scratch():
            root = Path(self.enter_context(tempfile.TemporaryDirectory(dir=scratch)))
        self._stderr, self._recorder = root / "stderr", Recorder(self._script.text, root / "statuses")
        self._process = self.enter_context(self._start(folder, environment))
        self.callback(self._process.kill)
        self.pid = self._process.pid
        assert self._process.stdin
        assert self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        for end in (self._stdin, self._stdout):
            os.set_blocking(end.fileno(), False)
            if sys.platform == "linux":
                with suppress(OSError):  # Each user has a quota.
                    fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, PIPE_BYTES)

    def run(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Sends as much of the input as the command wants. Fails the task if the command fails."""
        for chunk in chunks:
            self._unsent = memoryview(chunk)
            while self._unsent and not self._stdin.closed:
                yield from self._exchange()
            if self._stdin.closed:
                break
        self._stdin.close()
        while not self._stdout.closed:
            yield from self._exchange()
        self._check(self._process.wait())
        if self._received:
            yield bytes(self._received).removesuffix(b"\n") + b"\n"

    def _start(self, folder: Path | None, environment: Mapping[str, str] | None) -> subprocess.Popen[bytes]:
        try:
            with reporting_full_scratch(), self._stderr.open("wb") as stderr:
                return subprocess.Popen(
                    ["bash", "-c", self._recorder.script],
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=stderr,
                    cwd=folder,
                    env=environment,
                )
        except OSError as error:
            self.close()
            raise WorkerFault(f"Job failed in {self._place}: cannot run bash ({error.strerror}).") from None

    def _exchange(self) -> Iterator[bytes]:
        waiting = select.poll()
        for end, event in ((self._stdin, select.POLLOUT), (self._stdout, select.POLLIN)):
            if not end.closed:
                waiting.register(end, event)
        for descriptor, _ in waiting.poll():
            if not self._stdin.closed and descriptor == self._stdin.fileno():
                self._write()
            elif lines := self._read():
                yield lines

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[self._stdin.write(self._unsent) or 0 :]
        except BrokenPipeError:  # It need not read it all.
            self._stdin.close()

    def _read(self) -> bytes:
        received, data = self._received, os.read(self._stdout.fileno(), CHUNK_BYTES)
        if not data:
            self._stdout.close()
        received += data
        end = received.rfind(b"\n", len(received) - len(data)) + 1
        if len(received) - end > MAX_LINE_CHARS:
            raise TaskError(
                f"Job failed in {self._place}: `{self._script.command}` wrote a line that is longer than the "
                f"limit of {MAX_LINE_CHARS >> 20} MB."
            )
        if end < CHUNK_BYTES:
            return b""
        lines, self._received = bytes(memoryview(received)[:end]), received[end:]
        return lines

    def _check(self, returncode: int) -> None:
        statuses, status, _ = self._recorder.ending(returncode, silent=not self._stderr.stat().st_size)
        if not status or (self._may_fail and max(statuses) < _NEVER_FORGIVEN):
            sys.stderr.writelines(self._read_stderr())
            return
        said = ""
        for text in self._read_stderr():
            said = (said + text)[-STDERR_TAIL_BYTES:]
        if self._status:
            said += f"Its last status was: {self._status}"
        raise failure(self._script.command, status, statuses, said, self._place, self._stderr)

    def _read_stderr(self) -> Iterator[str]:
        """Takes in the reports, and yields the other lines."""
        with self._stderr.open("rb") as stderr:
            while data := stderr.read(CHUNK_BYTES) + stderr.readline(CHUNK_BYTES):
                lines, counted = data.decode(errors="replace").removesuffix("\n").split("\n"), set()
                for line, times in Counter(lines).items():  # A command may count each record.
                    if counter := _COUNTER.fullmatch(line):
                        self._count(counter[1], counter[2], int(counter[3]) * times)
                        counted.add(line)
                if statuses := [line for line in lines if line.startswith(_STATUS)]:
                    self._status = statuses[-1].removeprefix(_STATUS).strip()
                counted.update(statuses)
                yield "".join(f"{line}\n" for line in lines if line not in counted)
