"""Starting and ending task processes."""

import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from framework.errors import BlockLost, TaskError
from framework.executor.channel import Channel
from framework.executor.child import kill_group
from framework.executor.context import Host, Site
from framework.executor.growth import Growth
from framework.plan import Assignment, Demand, Failure, TaskResult
from framework.protocol.printed import SEPARATOR

OUTPUT_CHUNK_BYTES = 1 << 16
LONGEST_RECORD_BYTES = 4 << 20
LONGEST_POLL_S = 3600
# These variables hold libraries to one thread for each of a task's slots. OpenBLAS, MKL, Arrow and PyTorch
# follow the first unless their own is set.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS")
_ROOT = str(Path(__file__).parents[2])
_START = f"""
import gc, sys
gc.disable()
if {_ROOT!r} not in sys.path:
    sys.path.insert(0, {_ROOT!r})
from framework.executor.child import serve_template
serve_template(int(sys.argv[1]), sys.argv[2:])
"""


class Template:
    """A clean interpreter to fork from: no threads, none of the user's code, a fixed hash seed."""

    def __init__(self, preload: Sequence[str] = (), without: Collection[str] = ()) -> None:
        """Start the template. `without` names variables of this process that tasks do not inherit."""
        self._preload, self._without = preload, without
        self._lock = threading.Lock()
        self._start()

    def environment_for(self, demand: Demand | None, gpus: Sequence[str]) -> dict[str, str]:
        """Return the environment variables that a task's process must set, for its GPUs and threads.

        Libraries read them only once, so the process then serves only tasks that need the same values.
        """
        inherited, environment = self._inherited(), {}
        if gpus:
            environment = dict.fromkeys(("CUDA_VISIBLE_DEVICES", "MAPREDUCE_GPUS"), ",".join(gpus))
            if "CUDA_VISIBLE_DEVICES" not in inherited:  # The numbers are nvidia-smi's, which has this order.
                environment["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        if demand and demand.slots > 1 and "OMP_NUM_THREADS" not in inherited:
            environment |= {name: str(demand.slots) for name in _THREAD_LIMITS if name not in inherited}
        return environment

    def _inherited(self) -> set[str]:
        """Return the names of the variables that task processes get from this one."""
        return set(os.environ).difference(self._without)

    def _start(self) -> None:
        """Launch the template's interpreter, and open the channel to it."""
        ours, theirs = socket.socketpair()
        inherited = {name: os.environ[name] for name in sorted(self._inherited())}
        threads = dict.fromkeys(_THREAD_LIMITS, "1") if "OMP_NUM_THREADS" not in inherited else {}
        environment = threads | inherited | {"PYTHONHASHSEED": "0"}
        environment.pop("MAPREDUCE_TOKEN", None)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno()), *self._preload],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=environment,
                start_new_session=True,  # Ctrl-C is the parent's to handle.
            )
        self._channel = Channel(ours)

    def fork(self, preload: Sequence[str], descriptors: Sequence[int]) -> int:
        """Start a task process that has these modules and file descriptors, and return its pid."""
        with self._lock:
            # A template that has died is started again, unless it was closed on purpose.
            if self._process.poll() is not None and self._channel.socket.fileno() >= 0:
                self._channel.socket.close()
                self._start()
            self._channel.send(("fork", preload))
            socket.send_fds(self._channel.socket, [b"!"], descriptors)
            return int(self._channel.receive())

    def reap(self, pid: int) -> int | None:
        """End a task process and all that it started. Returns its exit status if that is known."""
        kill_group(pid)
        with self._lock, suppress(EOFError, OSError):
            self._channel.send(("reap", pid))
            return int(self._channel.receive())
        return None

    def close(self) -> None:
        """End the template, and with it every task process."""
        with self._lock:
            self._channel.socket.close()
        self._process.wait()


class TaskProcess:
    """A process that belongs to one job, and runs its attempts one at a time."""

    def __init__(
        self, template: Template, site: Site, preload: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        self.environment = environment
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

    def run(
        self, assignment: Assignment, host: Host, printed: Callable[[bytes], None]
    ) -> TaskResult | Failure:
        """Run an attempt, serving its requests and passing on what it prints, and return its outcome."""
        setup = assignment.demand.setup if assignment.demand else ""
        if setup and setup not in self.setups:
            self.setups.add(setup)
            self.growth.expect_loading()
        timeout_s = assignment.timeout_s
        deadline = time.monotonic() + timeout_s if timeout_s else None
        with selectors.PollSelector() as selector, suppress(EOFError, ConnectionError):
            selector.register(self._channel.socket, selectors.EVENT_READ)
            selector.register(self._output, selectors.EVENT_READ)
            self._channel.send(assignment)
            while deadline is None or time.monotonic() < deadline:
                wait_s = None if deadline is None else min(deadline - time.monotonic(), LONGEST_POLL_S)
                ready = [key.fd for key, _ in selector.select(wait_s)]
                if self._output in ready and not self._forward(printed):
                    selector.unregister(self._output)
                if self._channel.socket.fileno() in ready and (outcome := self._serve(host)):
                    self._forward(printed, last=True)
                    return outcome
            self.close()
            return Failure(assignment.attempt, "crash", f"it ran past its task_timeout of {timeout_s:g} s")
        # The channel has closed, so the process has died or was interrupted.
        self._forward(printed, last=True)
        return Failure(assignment.attempt, "crash", _describe_exit(self.close()))

    def _serve(self, host: Host) -> TaskResult | Failure | None:
        """Act on one message from the process. Return the attempt's outcome if that is what it was."""
        reply: object = None
        match self._channel.receive():
            case "done", TaskResult() | Failure() as outcome, size_bytes:
                self.growth.note(size_bytes)
                return outcome
            case "progress", done_bytes, load:
                host.progress(done_bytes, load)
                return None
            case "pull", sources, start, stop, into:
                reply = _result_or_error(lambda: host.pull(sources, range(start, stop), into))
            case "call", service, payload:
                reply = _result_or_error(lambda: host.call(service, payload))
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
