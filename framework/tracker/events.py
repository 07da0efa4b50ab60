"""All that can happen to the JobsTracker, and all that it can ask for."""

from typing import Literal

from msgspec import Struct

from framework.plan import Failure, Plan, TaskResult
from framework.protocol.orders import Order, Progress
from framework.views import JobView

CLIENT = "client"  # in `Failure.lost`: what the task could not reach is the client that serves its files


class JobSubmitted(Struct, frozen=True):
    plan: Plan
    takeovers: tuple[float, ...] = ()  # if it comes from the journal: when each new master began


class CancelRequested(Struct, frozen=True):
    job: str
    error: str = ""  # With one, the job has failed for a cause outside its tasks.


class WorkerJoined(Struct, frozen=True):
    """Also sent again by a known worker: what it says here replaces what was known of it."""

    worker: str
    address: str
    slots: int
    jobs: tuple[str, ...] = ()
    running: tuple[Progress, ...] = ()
    finished: tuple[TaskResult, ...] = ()
    draining: bool = False
    resources: dict[str, int] = {}
    freed: tuple[TaskResult, ...] = ()  # results whose blocks it does not have


class SchedulerJoined(Struct, frozen=True):
    """An outside scheduler places the attempts, so it is given each task as soon as that can run.

    Orders go to its name, and reports come from it. It says where attempts run with `Placed`.
    """

    name: str


class Placed(Struct, frozen=True):
    scheduler: str
    attempt: str
    run: str  # A scheduler may run an attempt again by itself, and each run has its own id.
    worker: str
    started_at: float


class GivenUp(Struct, frozen=True):
    """The outside scheduler will not run this attempt again, because its workers kept dying."""

    scheduler: str
    attempt: str
    worker: str  # the last one
    tries: int


class WorkerDraining(Struct, frozen=True):
    worker: str


class WorkerLost(Struct, frozen=True):
    worker: str
    left_cleanly: bool = False


class Reported(Struct, frozen=True):
    worker: str
    report: TaskResult | Failure | Progress


class Tick(Struct, frozen=True):
    maybe_split: bool = False  # another master may be leading, out of reach


class Tell(Struct, frozen=True):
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
    line: str
    level: Literal["INFO", "WARNING"] = "INFO"


WorkerEvent = WorkerJoined | WorkerDraining | WorkerLost
Event = JobSubmitted | CancelRequested | WorkerEvent | SchedulerJoined | Placed | GivenUp | Reported | Tick
TrackerEffect = Tell | Checkpointed | JobEnded | Log
