"""Ending a group of processes."""

import os
import signal
from contextlib import suppress


def kill_group(pid: int) -> None:
    """Kill a task process and all that it has started, if they are still there."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
