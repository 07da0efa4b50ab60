"""A task process, as the executor sees it."""

import os
import selectors
import signal
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from framework.errors import BlockLost, TaskError
from framework.executor.channel import Channel
from framework.executor.context import Host, Site, scratch_of
from framework.executor.growth import Growth
from framework.executor.template import Template
from framework.executor.trail import is_overdue, read_trail
from framework.plan import Assignment, Failure, Interruption, TaskResult
from framework.protocol.printed import SEPARATOR

OUTPUT_CHUNK_BYTES = 1 << 16
LONGEST_RECORD_BYTES = 4 << 20
LONGEST_POLL_S = 3600
WATCH_EVERY_S = 0.1

Outcome = TaskResult | Failure | Interruption


class TaskProcess:
    """A process that belongs to one job, and runs its attempts one at a time."""

    def __init__(
        self, template: Template, site: Site, preload: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        self.environment, self._site = environment, site
        self._is_watched = False  # The running attempt has a deadline in its trail.
        self.setups: set[str] = set()  # names what its tasks have left ready in it, such as a loaded model
        self.growth = Growth()  # follows its memory, to tell a leak from a loaded model
        ours, theirs = socket.socketpair()
        self._template, self._channel = template, Channel(ours)
        self._output, output = os.pipe()
        os.set_blocking(self._output, False)
        self._unfinished = b""  # the start of a log record, which no other task's output may divide
        try:
            self._pid = template.fork(preload, [theirs.fileno(), output])
        finally:
            theirs.close()
            os.close(output)
        self._channel.send((site, environment))
        self.alive = True

    def run(self, assignment: Assignment, host: Host, printed: Callable[[bytes], None]) -> Outcome:
        """Run an attempt, serving its requests and passing on what it prints, and return its outcome."""
        setup = assignment.demand.setup if assignment.demand else ""
        if setup and setup not in self.setups:
            self.setups.add(setup)
            self.growth.expect_loading()
        timeout_s = assignment.timeout_s
        deadline = time.monotonic() + timeout_s if timeout_s else None
        scratch, self._is_watched = scratch_of(self._site, assignment.attempt.id), False
        look_at = 0.0
        with selectors.PollSelector() as selector, suppress(EOFError, ConnectionError):
            selector.register(self._channel.socket, selectors.EVENT_READ)
            selector.register(self._output, selectors.EVENT_READ)
            self._channel.send(assignment)
            while deadline is None or time.monotonic() < deadline:
                wait_s = None if deadline is None else min(deadline - time.monotonic(), LONGEST_POLL_S)
                if self._is_watched and time.monotonic() > look_at:
                    look_at = time.monotonic() + WATCH_EVERY_S
                    if is_overdue(scratch):
                        self.close()
                        return Interruption("its process was stuck past its time limit", read_trail(scratch))
                ready = [key.fd for key, _ in selector.select(WATCH_EVERY_S if self._is_watched else wait_s)]
                if self._output in ready and not self._forward(printed):
                    selector.unregister(self._output)
                if self._channel.socket.fileno() in ready and (outcome := self._serve(host)):
                    self._forward(printed, last=True)
                    return outcome
            self.close()
            return Failure(assignment.attempt, "crash", f"it ran past its task_timeout of {timeout_s:g} s")
        # The channel has closed, so the process has died or was interrupted.
        self._forward(printed, last=True)
        return Interruption(_describe_exit(self.close()), read_trail(scratch))

    def _serve(self, host: Host) -> Outcome | None:
        """Act on one message from the process. Return the attempt's outcome if that is what it was."""
        reply: object = None
        match self._channel.receive():
            case "done", TaskResult() | Failure() | Interruption() as outcome, size_bytes:
                self.growth.note(size_bytes)
                return outcome
            case "progress", done_bytes, load:
                host.progress(done_bytes, load)
                return None
            case "pull", sources, start, stop, into:
                reply = _result_or_error(lambda: host.pull(sources, range(start, stop), into))
            case "call", service, payload:
                reply = _result_or_error(lambda: host.call(service, payload))
            case "permits", use:
                reply = host.permits(use)
            case ("watch",):
                self._is_watched = True
        self._channel.send(reply)
        return None

    def _forward(self, printed: Callable[[bytes], None], *, last: bool = False) -> bool:
        """Pass on what the process has printed. Return False once nothing can write to the pipe."""
        chunk = None
        with suppress(BlockingIOError):
            chunk = os.read(self._output, OUTPUT_CHUNK_BYTES)
        output, self._unfinished = self._unfinished + (chunk or b""), b""
        # A log record runs from SEPARATOR to the end of its line. One that is unfinished is held back.
        start = output.find(SEPARATOR, output.rfind(b"\n") + 1)
        if start >= 0 and not last and len(output) < LONGEST_RECORD_BYTES:
            output, self._unfinished = output[:start], output[start:]
        if output:
            printed(output)
        return chunk != b""

    def interrupt(self) -> None:
        """Make `run` return. Any thread may call it."""
        with suppress(OSError):
            self._channel.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> int | None:
        """End the process, and return its exit status if that is known."""
        if not self.alive:
            return None
        self.alive = False
        status = self._template.reap(self._pid)
        self._channel.socket.close()
        os.close(self._output)
        return status


def _result_or_error(request: Callable[[], object]) -> object:
    """Carry out a task's request. An error is returned, for the task's process to raise."""
    try:
        return request()
    except (BlockLost, TaskError, OSError) as error:
        return error


def _describe_exit(status: int | None) -> str:
    if status is None or status >= 0:
        return f"its process exited with status {status}"
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    hint = ", as happens when a machine runs out of memory" if -status == signal.SIGKILL else ""
    return f"its process was killed by {name}{hint}"
