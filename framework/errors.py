"""Errors whose text is written for the user, and shown without a traceback."""

import errno
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
START_A_MASTER = "Start one with `make master` or `mapreduce master`."
START_A_WORKER = "Start one with `make worker` or `mapreduce worker`."


class ClusterError(Exception):
    """A node cannot start, or a cluster cannot be used."""


class TaskError(BaseException):
    """A task cannot succeed on any try, so its job fails at once with this message.

    It may pass through the user's code, where `except Exception` must not swallow it.
    """


class TaskKilled(BaseException):
    """A process of the task was killed from outside. The task is tried again, which uses up a try."""


class Restart(BaseException):
    """The task asks to be started again in a new process, which is told of its trail and this message."""


class WorkerFault(BaseException):
    """This worker cannot run the task, and another may. If none can, the job fails with this message."""


class ScratchFull(WorkerFault):
    """The scratch has no room for what a task writes. Its cause is the OSError."""


class ScratchDamaged(WorkerFault):
    """A file that a task reads back does not hold what was written. The task is run again."""


class BlockLost(BaseException):
    """Blocks that a task reads are missing, damaged or out of reach. They are made again."""

    def __init__(self, reason: str, attempts: tuple[str, ...]) -> None:
        super().__init__(reason, attempts)
        self.reason = reason
        self.attempts = attempts

    @staticmethod
    def of_all(losses: Sequence["BlockLost"]) -> "BlockLost":
        """Return one error that has the first one's reason, and names each lost attempt once."""
        attempts = dict.fromkeys(attempt for lost in losses for attempt in lost.attempts)
        return BlockLost(losses[0].reason, tuple(attempts))


def with_step(error: str, step: str) -> str:
    """Put a step's name in the heading of a job's error, unless it has one already."""
    if not step:
        return error
    heading = re.compile(r'^Job failed(?! in step ")( ?)')
    return heading.sub(lambda old: f'Job failed in step "{step}"' + (", " if old[1] else ""), error)


@contextmanager
def reporting_full_scratch() -> Iterator[None]:
    """Raise ScratchFull for a full disk. An OSError would be blamed on the user's code, or on the output."""
    try:
        yield
    except OSError as error:
        if error.errno in DISK_FULL:
            raise ScratchFull(error.strerror) from error
        raise


def sendable(text: str) -> str:
    """Return the text with escapes for what is not Unicode. File names need not be, and messages must."""
    return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Return the text with escapes for all that could act on a terminal, or would not show."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
