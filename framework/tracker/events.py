"""The events that the JobsTracker takes in, and the effects that it asks its caller to carry out."""

from typing import Literal

from msgspec import Struct

from framework.plan import Failure, Plan, TaskResult
from framework.protocol.orders import Order, Progress
from framework.views import JobView

CLIENT = "client"  # in `Failure.lost`: what the task could not reach is the client that serves its files


class JobSubmitted(Struct, frozen=True):
    """A plan has come, from a client or from the journal."""

    plan: Plan
    takeovers: tuple[float, ...] = ()  # if it comes from the journal: when each new master began


class CancelRequested(Struct, frozen=True):
    """A job is to end."""

    job: str
    error: str = ""  # If this is given, the job has failed for a cause outside its tasks.
    at_once: bool = False  # No attempt is given time to wind down.


class WorkerJoined(Struct, frozen=True):
    """A worker is there, with all that it holds.

    A known worker may send it again, and what it then says replaces what was known of it.
    """

    worker: str
    address: str
    slots: int
    jobs: tuple[str, ...] = ()
    running: tuple[Progress, ...] = ()
    finished: tuple[TaskResult, ...] = ()
    draining: bool = False
    resources: dict[str, int] = {}
    freed: tuple[TaskResult, ...] = ()  # results that it remembers, though their blocks have been freed


class SchedulerJoined(Struct, frozen=True):
    """An outside scheduler places the attempts, so it is given each task as soon as that can run.

    Orders go to its name, and reports come from it. It says where attempts run with `Placed`.
    """

    name: str


class Placed(Struct, frozen=True):
    """An outside scheduler has started an attempt on one of its workers."""

    scheduler: str
    attempt: str
    run: str  # A scheduler may run an attempt again by itself, and each run has its own id.
    worker: str
    started_at: float


class GivenUp(Struct, frozen=True):
    """The outside scheduler will not run this attempt again, because its workers kept dying."""

    scheduler: str
    attempt: str
    worker: str  # the last worker that it ran on
    tries: int


class WorkerDraining(Struct, frozen=True):
    """A worker must go soon, and takes no new task."""

    worker: str


class WorkerLost(Struct, frozen=True):
    """A worker is gone, with its attempts and blocks."""

    worker: str
    left_cleanly: bool = False


class Reported(Struct, frozen=True):
    """A worker has news of an attempt."""

    worker: str
    report: TaskResult | Failure | Progress


class Tick(Struct, frozen=True):
    """Time has passed. It comes several times a second."""

    network_may_be_split: bool = False  # another master may be leading, out of reach


class Tell(Struct, frozen=True):
    """Send an order to a worker."""

    worker: str
    order: Order


class Checkpointed(Struct, frozen=True):
    """Store the plan, and only then send the orders that free what it replaces."""

    plan: Plan
    releases: tuple[Tell, ...]


class JobEnded(Struct, frozen=True):
    """Store the outcome, and only then send the orders that free the job's blocks."""

    view: JobView
    releases: tuple[Tell, ...]


class Log(Struct, frozen=True):
    """Write a line to the node's log."""

    line: str
    level: Literal["INFO", "WARNING"] = "INFO"


WorkerEvent = WorkerJoined | WorkerDraining | WorkerLost
Event = JobSubmitted | CancelRequested | WorkerEvent | SchedulerJoined | Placed | GivenUp | Reported | Tick
TrackerEffect = Tell | Checkpointed | JobEnded | Log
