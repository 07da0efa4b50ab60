"""All that can happen to the JobsTracker, and all that it can ask for."""

from msgspec import Struct

from framework.orders import Order, Progress
from framework.plan import Attempt, Failure, Plan, Result
from framework.views import JobView

CLIENT = "client"  # in `Failure.lost`: what the task could not reach is the client that serves its files


class JobSubmitted(Struct, frozen=True):
    plan: Plan
    takeovers: tuple[float, ...] = ()  # if it comes from the journal: when each new master began


class JobCancelled(Struct, frozen=True):
    job: str


class WorkerJoined(Struct, frozen=True):
    """Also sent again by a known worker: what it says here replaces what was known of it."""

    worker: str
    address: str
    slots: int
    jobs: tuple[str, ...] = ()
    running: tuple[Attempt, ...] = ()
    finished: tuple[Result, ...] = ()
    draining: bool = False


class WorkerDraining(Struct, frozen=True):
    worker: str


class WorkerLost(Struct, frozen=True):
    worker: str
    left_cleanly: bool = False


class Reported(Struct, frozen=True):
    worker: str
    report: Result | Failure | Progress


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


Event = JobSubmitted | JobCancelled | WorkerJoined | WorkerDraining | WorkerLost | Reported | Tick
Effect = Tell | Checkpointed | JobEnded | Log
