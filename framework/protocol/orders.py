"""What passes between the JobsTracker and a worker, whether over a socket or inside one process."""

import zlib
from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec import Struct, msgpack

from framework.plan import Assignment, Attempt, Failure, Load, Location, TaskResult


class Prepare(Struct, frozen=True, tag=True):
    """Gives a worker what all of a job's tasks share. It comes before the job's first attempt there."""

    job: str
    shared: bytes
    preload: tuple[str, ...]


class Locate(Struct, frozen=True, tag=True, dict=True):
    """Says where a stage's blocks are. It is sent once to a worker, so that no Run grows with the stage."""

    job: str
    stage: str
    packed: bytes  # the locations, compressed: on a large cluster they are most of what the master sends

    @staticmethod
    def of(job: str, stage: str, sources: Sequence[Location]) -> "Locate":
        """Return the order for these sources, which are in task order."""
        return Locate(job, stage, zlib.compress(msgpack.encode(sources), zlib.Z_BEST_SPEED))

    @cached_property
    def sources(self) -> tuple[Location, ...]:
        return msgpack.decode(zlib.decompress(self.packed), type=tuple[Location, ...])


class Run(Struct, frozen=True, tag=True):
    """Start an attempt."""

    assignment: Assignment
    located: tuple[str, ...] = ()  # stages whose sources came in a Locate
    spare: bool = False  # The worker holds a spare attempt back, and starts it only while it has no master.


class Adopt(Struct, frozen=True, tag=True):
    """Copy a finished attempt's blocks from another worker, and report `result` for the copy."""

    source: Location
    result: TaskResult


class Allow(Struct, frozen=True, tag=True):
    """Tells a running attempt how many of its step's permits it has, or that it is to wind down."""

    job: str
    attempt: str
    permits: int
    must_stop: bool = False


class Drop(Struct, frozen=True, tag=True):
    """Stop an attempt if it runs, and delete its blocks."""

    job: str
    attempt: str


class Free(Struct, frozen=True, tag=True):
    """Delete the blocks of some attempts, and remember some results for the next master.

    The results are those of the attempts, and of others whose blocks lay on other workers.
    """

    job: str
    attempts: tuple[str, ...]
    results: tuple[TaskResult, ...]


class Release(Struct, frozen=True, tag=True):
    """Free all that a job holds, or only what it made before a checkpoint."""

    job: str
    before_generation: int | None = None
    succeeded: bool = False  # If not, its finished tasks are kept for another run.


class Use(Struct, frozen=True, array_like=True):
    """What an attempt says of its permits."""

    wanted: int = 0
    held: int = 0  # It keeps those that are in use, even once it is allowed fewer.
    pause_s: float = 0  # Each new value asks that no attempt of its step have any for so long.


class Holding(Struct, frozen=True, array_like=True):
    """The permits of an attempt, as its worker knows them."""

    allowed: int = 0
    use: Use = Use()


class Progress(Struct, frozen=True, tag=True):
    """Says how far a running attempt has come."""

    attempt: Attempt
    done_bytes: int = 0
    load: Load = Load()
    seconds: float = 0.0  # how long it has run; given only in a Join, whose master may not have seen it begin
    holding: Holding = Holding()


class Printed(Struct, frozen=True, tag=True):
    """Carries what a job's tasks have printed or logged."""

    job: str
    output: bytes


Serve = Callable[[str, bytes], bytes]  # On the client, it answers a task's request to a named service.
Order = Prepare | Locate | Run | Allow | Adopt | Drop | Free | Release
Report = TaskResult | Failure | Progress | Printed
