"""All that passes through the scheduler. It is small: whatever may be large is named, in the scratch."""

from msgspec import Struct

from framework.plan import Assignment, Failure, Load, TaskResult

SUCCEEDED = "succeeded"  # a file in the scratch, which tells workers to keep nothing for a resume
PREPARE = "prepare"  # the scratch file with the plan's shared part


class TaskSpec(Struct, frozen=True):
    """The argument of one of the scheduler's tasks."""

    assignment: Assignment
    located: dict[str, str]  # for each stage that it reads whole, the scratch file that lists the sources


class Beat(Struct, frozen=True, tag=True):
    """How an attempt stands."""

    run: str
    worker: str
    seconds: float
    done_bytes: int
    load: Load
    executor: str
    printed: int  # how many chunks of output that executor has put in the scratch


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


def attempt_of(run: str) -> str:
    """Return the id of a run's attempt. A scheduler may repeat an attempt, so each run adds a suffix."""
    return run.rpartition(".")[0]
