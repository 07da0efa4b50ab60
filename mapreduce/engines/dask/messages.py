"""All that passes through Dask's scheduler. It is small: whatever may be large is named, in the scratch."""

from msgspec import Struct

from framework.plan import Assignment, Failure, Result

PREPARE = "prepare"  # the scratch file with the plan's shared part


class Errand(Struct, frozen=True):
    """The argument of one Dask task."""

    assignment: Assignment
    located: dict[str, str]  # for each stage that it reads whole, the scratch file that lists the sources


class Beat(Struct, frozen=True, tag=True):
    """How an attempt stands."""

    run: str
    worker: str
    seconds: float
    done_bytes: int
    outpost: str
    printed: int  # how many chunks of output that outpost has put in the scratch


class Asked(Struct, frozen=True, tag=True):
    """A task's call to the client is waiting in the scratch."""

    name: str
    service: str
    worker: str


class Outcome(Struct, frozen=True):
    """The result of one Dask task."""

    beat: Beat
    report: Result | Failure


def topic_of(job: str) -> str:
    return f"mapreduce-{job}"


def attempt_of(run: str) -> str:
    """Dask may run an attempt again, even beside itself, so each run adds a suffix to the attempt's id."""
    return run.rpartition(".")[0]
