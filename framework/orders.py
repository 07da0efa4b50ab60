"""What passes between the JobsTracker and a worker, whether over a socket or inside one process."""

from msgspec import Struct

from framework.plan import Assignment, Attempt, Failure, Result, Source


class Prepare(Struct, frozen=True, tag=True):
    """Comes before a worker's first attempt for a job."""

    job: str
    shared: bytes
    preload: tuple[str, ...]


class Locate(Struct, frozen=True, tag=True):
    """Where a stage's blocks are. Sent once for each worker, so that no order grows with the stage."""

    job: str
    stage: str
    sources: tuple[Source, ...]


class Run(Struct, frozen=True, tag=True):
    assignment: Assignment
    located: tuple[str, ...] = ()  # stages whose sources came in a Locate


class Drop(Struct, frozen=True, tag=True):
    """Stop an attempt if it runs, and delete its blocks."""

    job: str
    attempt: str


class Release(Struct, frozen=True, tag=True):
    """Free all that a job holds, or only what it made before a checkpoint."""

    job: str
    before_generation: int | None = None


class Progress(Struct, frozen=True, tag=True):
    attempt: Attempt
    done_bytes: int


class Printed(Struct, frozen=True, tag=True):
    job: str
    output: bytes


Order = Prepare | Locate | Run | Drop | Release
Report = Result | Failure | Progress | Printed
