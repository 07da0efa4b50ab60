"""Starting the template, and having it fork and reap task processes.

A job waits for its template to load, so the template is started before most else is imported. This module
therefore imports little.
"""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from framework.executor.channel import Channel
from framework.system.groups import kill_group

if TYPE_CHECKING:
    from framework.plan import Demand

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
        if not (demand or gpus):
            return {}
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
