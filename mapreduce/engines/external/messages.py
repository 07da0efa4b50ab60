"""The messages that pass through an outside scheduler.

They are small. Whatever may be large goes into a file of the shared scratch, which the message names.
"""

from msgspec import Struct

from framework.plan import Assignment, Failure, Load, TaskResult
from framework.protocol.orders import Holding

SUCCEEDED = "succeeded"  # a file in the scratch, which tells workers to keep nothing for a resume
PREPARE = "prepare"  # the scratch file with what all of the job's tasks share


class TaskSpec(Struct, frozen=True):
    """The argument of one of the scheduler's tasks."""

    assignment: Assignment
    located: dict[str, str]  # for each stage that it reads whole, the scratch file that lists the sources


class Beat(Struct, frozen=True, tag=True):
    """A heartbeat, which tells the client where an attempt is running and how far it has come."""

    run: str  # the attempt's id, with a suffix for this run of it
    worker: str
    seconds: float
    done_bytes: int
    load: Load
    executor: str  # the id of the RemoteExecutor
    printed: int  # how many chunks of output that executor has put in the scratch
    holding: Holding = Holding()


class WaitingRequest(Struct, frozen=True, tag="Asked"):
    """A task's request to the client is waiting in the scratch."""

    name: str
    service: str
    worker: str


class Completed(Struct, frozen=True):
    """The result of one of the scheduler's tasks."""

    beat: Beat
    report: TaskResult | Failure


class Killed(Struct, frozen=True):
    """The scheduler has given an attempt up, because its workers kept dying."""

    attempt: str
    tries: int
    worker: str


def topic_of(job: str) -> str:
    """Return the name under which a job's workers publish their events."""
    return f"mapreduce-{job}"


def permits_of(attempt: str) -> str:
    """Return the name of the scratch file that has the latest `Allow` for an attempt."""
    return f"permits-{attempt}"


def attempt_of(run: str) -> str:
    """Return the id of a run's attempt. A scheduler may repeat an attempt, so each run adds a suffix."""
    return run.rpartition(".")[0]
