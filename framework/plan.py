"""What a job is to the framework: stages of tasks with opaque bodies, and what running one gives."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct, field

MAX_PLAN_BYTES = 64 << 20
MAX_NOTES = 1000
MAX_PROFILED = 100  # functions
CALLS, RETRIES = "calls", "retries"  # the statistics that `Load` shows while an attempt runs
WARNING = "WARNING: "  # Notes that begin so come first, since only the first few are shown.
CPU, GPU = "cpu", "gpu"  # as resources: slots, and devices of which each task process sees only its own
ROUNDING = 1e-9  # how far fractions of a resource may add up to more than there is
PAIR_BYTES = 4  # what a pair weighs besides its bytes, since repeats are packed into almost none

# A minor stage only prepares or concludes the work of others. A loop's is minor too, and adds more stages.
Role = Literal["major", "minor", "loop"]
Cause = Literal["hot key", "large file", "large partition", "slow"]  # why a task holds its job up


class Task(Struct, frozen=True, array_like=True):
    """One unit of a stage's work, as it was planned."""

    args: bytes = b""
    label: str = ""  # names its input in errors
    size_bytes: int = 0  # its weight, for progress and for spotting stragglers
    near: tuple[str, ...] = ()  # workers that hold its input
    key: bytes = b""  # If given, reuse knows the task by this, in place of its arguments and its number.


class Read(Struct, frozen=True):
    """Says that a stage's tasks read the blocks of an earlier stage."""

    stage: str
    # Each task reads one task of that stage, and prefers to run beside it: task i reads task i, or
    # task i // n if this stage has n times as many.
    aligned: bool = False


class Demand(Struct, frozen=True):
    """What each of a stage's tasks asks for besides a slot."""

    step: str  # The stages of a job that have the same `step` share one `concurrency`.
    concurrency: int | None = None  # the most tasks that may run at once
    needs: dict[str, int | float] = {}  # how much of each resource a task takes
    setup: str = ""  # names what a task leaves ready in its process, for the next with the same name
    permits: int = 0  # how many its step's running attempts share
    wind_down_s: float = 0.0  # When the job fails or is cancelled, an attempt has so long to end by itself.

    @property
    def slots(self) -> int:
        return int(self.needs.get(CPU, 1))

    def fits(self, slots: int, resources: Mapping[str, int]) -> bool:
        """Return whether a worker with these slots and resources could run such a task."""
        has = {**resources, CPU: slots}
        return all(amount <= has.get(name, 0) for name, amount in self.needs.items())

    def whole_needs(self) -> dict[str, int]:
        """Return the least that a worker must have of each resource."""
        return {name: math.ceil(amount) for name, amount in self.needs.items()}

    def describe(self) -> str:
        """Return the needs in words, such as "cpu=4 and gpu=1"."""
        return " and ".join(f"{name}={round(amount, 3)}" for name, amount in self.needs.items())


class Sizing(Struct, frozen=True):
    """Makes a stage's number of tasks follow how much some earlier stages have emitted."""

    by: tuple[str, ...]  # the stages whose `emitted_bytes` are added up; the sized one must follow from each
    counts: tuple[tuple[int, int], ...]  # pairs of (least bytes, number of tasks), ascending from 0 bytes

    def tasks_for(self, emitted_bytes: int) -> int:
        """Return how many tasks the stage has once those stages have emitted this much."""
        return next(tasks for least_bytes, tasks in reversed(self.counts) if least_bytes <= emitted_bytes)


class Stage(Struct, frozen=True):
    """A set of tasks that share a body, and that can start once the stages they read are complete."""

    name: str
    body: bytes  # a pickled callable that takes a TaskContext
    tasks: tuple[Task, ...]
    reads: tuple[Read, ...] = ()  # earlier stages only
    timeout_s: float | None = None
    speculate: bool = True  # whether a slow task may get a second attempt beside its first
    demand: Demand | None = None
    step: str = ""  # the name of the part of the job that it belongs to, for people
    label: str = ""  # If given, people see it after the step, in place of a name that had to be unique.
    role: Role = "major"
    sizing: Sizing | None = None  # If given, only so many of the first `tasks` exist, perhaps none.
    kind: str = ""  # what it does, such as "map". Unlike the name, it is never numbered.
    # The stages that its tasks add may read one another, this stage, those that it reads, and these earlier
    # ones. The blocks of any other may have been freed.
    later_reads: tuple[str, ...] = ()


class Rerun(Struct, frozen=True, array_like=True):
    """Why some tasks of a stage were run, when the job had asked to reuse earlier ones."""

    stage: str  # as people see it
    reason: str
    tasks: int = 1


class Calls(Struct, frozen=True, array_like=True):
    """One way in which a function of the user's was run. The words are the job's own."""

    function: str
    how: str
    reason: str = ""


class Metrics(Struct, frozen=True, omit_defaults=True):
    """What tasks report beside their blocks. Each task counts once, however often it ran."""

    counters: dict[str, int | float] = {}  # the user's: part of the result
    stats: dict[str, int | float] = {}  # ours: how the work went
    notes: tuple[str, ...] = ()  # what the user must be told at the end
    profile: dict[str, float] = {}  # if asked for: the seconds spent in each of the user's functions
    # These are findings for later stages, by name. A finding is empty if the tasks disagree on it.
    agreed: dict[str, bytes] = {}
    emitted_bytes: int = 0  # for `Sizing`: part of the result
    skipped: dict[int, int] = {}  # how many bad records each step has passed over
    reruns: tuple[Rerun, ...] = ()
    calls: tuple[tuple[Calls, int], ...] = ()  # each with its number of records

    @staticmethod
    def sum(each_metrics: Iterable["Metrics"]) -> "Metrics":
        """Return the total of some metrics. Their order decides that of notes, and how floats are rounded."""
        counters: Counter[str] = Counter()
        stats: Counter[str] = Counter()
        notes: list[str] = []
        profile: Counter[str] = Counter()
        agreed: dict[str, bytes] = {}
        emitted_bytes = 0
        skipped: Counter[int] = Counter()
        reruns: Counter[tuple[str, str]] = Counter()
        calls: Counter[Calls] = Counter()
        for metrics in each_metrics:
            counters.update(metrics.counters)
            stats.update(metrics.stats)
            emitted_bytes += metrics.emitted_bytes
            if metrics.skipped:
                skipped.update(metrics.skipped)
            for rerun in metrics.reruns:
                reruns[rerun.stage, rerun.reason] += rerun.tasks
            for way, records in metrics.calls:
                calls[way] += records
            if metrics.profile:
                profile.update(metrics.profile)
            if metrics.agreed:
                agree(agreed, metrics.agreed)
            if metrics.notes:
                _add_notes(notes, metrics.notes)
        # A message cannot carry a larger integer.
        totals = {name: n if abs(n) < 1 << 63 else float(n) for name, n in counters.items()}
        return Metrics(
            counters=totals,
            stats=dict(stats),
            notes=tuple(notes),
            profile=dict(profile.most_common(MAX_PROFILED)),
            agreed=agreed,
            emitted_bytes=emitted_bytes,
            skipped=dict(skipped),
            reruns=tuple(Rerun(stage, reason, tasks) for (stage, reason), tasks in reruns.items()),
            calls=tuple(calls.items()),
        )


def _add_notes(notes: list[str], more: Iterable[str]) -> None:
    """Add notes to those so far, up to MAX_NOTES. Warnings come first, and each only once."""
    for note in more:
        if not (note.startswith(WARNING) and note in notes):
            notes.append(note)
    notes.sort(key=lambda note: not note.startswith(WARNING))
    del notes[MAX_NOTES:]


DISAGREED = b""  # what a finding becomes once two tasks have found different things


def agree(agreed: dict[str, bytes], found: dict[str, bytes]) -> None:
    """Add findings to those so far. One that differs from an earlier one becomes empty for good."""
    for name, finding in found.items():
        if agreed.setdefault(name, finding) != finding:
            agreed[name] = DISAGREED


class Plan(Struct, frozen=True):
    """A whole job as it is submitted, or as a checkpoint has left it."""

    job: str
    name: str
    stages: tuple[Stage, ...]
    shared: bytes = b""  # sent once to each worker, for all tasks
    preload: tuple[str, ...] = ()  # modules to import before forking task processes; never the user's
    descriptor: bytes = field(default=b"", name="brief")  # the job descriptor, for any client that attaches
    submitted_at: float = 0.0
    generation: int = 0  # how many checkpoints lie behind these stages
    carried: Metrics = Metrics()  # the metrics of the stages before the checkpoint
    release: str = ""  # If its bodies name our classes, only this release can load them.
    remedies: dict[Cause, str] = {}  # the advice for each cause of a holdup, in the planner's words


class Continue(Struct, frozen=True, tag=True):
    """Returned by a task to add stages to its plan.

    With `checkpoint` they replace the plan in the journal and all its blocks are freed, so they may read only
    one another, and the task's stage must be one task that follows from all the others.
    """

    stages: tuple[Stage, ...]
    checkpoint: bool = False


class Finish(Struct, frozen=True, tag=True):
    """Returned by a task that has made the job's result permanent. The job has then succeeded."""

    outcome: bytes  # what the client is told of the result; opaque to the framework
    metrics: Metrics  # the whole job's, as committed


class Attempt(Struct, frozen=True, array_like=True):
    """One try of one task."""

    id: str
    job: str
    generation: int  # its `Plan.generation`
    stage: str
    version: int  # digest of the stage and of all that it reads: a result counts only while this holds
    task: int
    kind: str = ""  # of its stage


class Location(Struct, frozen=True, array_like=True):
    """Where the blocks of one task are."""

    attempt: str
    address: str
    content: int = 0  # a digest of the blocks, which is the same in any job


class Interruption(Struct, frozen=True):
    """Why one process did not finish an attempt, and the words of the trail that it has left."""

    reason: str
    trail: list[int]


class Assignment(Struct, frozen=True):
    """All that a worker needs in order to run one attempt."""

    attempt: Attempt
    body: bytes
    args: bytes
    sources: dict[str, tuple[Location, ...]]  # for each stage that it reads, in task order
    earlier: Metrics  # of all the stages that this one follows from
    timeout_s: float | None = None
    demand: Demand | None = None
    key: bytes = b""  # its `Task.key`
    tasks: int = 1  # how many tasks its stage has
    ways: int | None = None  # with an aligned read, how many tasks of the stage share one earlier task
    has_crashed: bool = False  # The process of an earlier attempt at this task has died.
    cores: int = 1  # its share of the worker's slots, if tasks like it took all of a resource
    is_helper: bool = False  # It does part of the work for another attempt, whose process has started it.
    # The executor fills in the rest.
    linked_bytes: int = 0  # the size of the job's freed blocks that hard links keep on its disk
    interruptions: tuple[Interruption, ...] = ()  # of this attempt's earlier processes

    @property
    def follows_a_crash(self) -> bool:
        return self.has_crashed or bool(self.interruptions)


class HotKey(Struct, frozen=True, array_like=True):
    """One of the keys that have most of an attempt's pairs."""

    key: str  # short and printable
    pairs: int


class Load(Struct, frozen=True, array_like=True):
    """What an attempt has been given to do, as far as it knows yet."""

    input_bytes: int = 0  # from files, or else from blocks
    pairs: int = 0  # how many pairs it groups by key
    hot_keys: tuple[HotKey, ...] = ()  # the hottest first
    calls: int = 0  # how many limited calls it has begun
    retries: int = 0  # how many of those were repeats

    @property
    def weight(self) -> int:
        return self.input_bytes + PAIR_BYTES * self.pairs


class TaskResult(Struct, frozen=True, tag=True):
    """What an attempt that has succeeded reports. Its blocks stay on its worker."""

    attempt: Attempt
    digest: int  # of its version, blocks, counters and continuation
    metrics: Metrics = Metrics()
    continuation: Continue | Finish | None = None
    started_at: float = 0.0
    seconds: float = 0.0
    content: int = 0  # a digest of its blocks alone
    load: Load = Load()
    worker: str = ""  # on a cluster, the worker that ran it; another may come to report the result


class Evidence(Struct, frozen=True, omit_defaults=True):
    """What a task knows of its error besides the message."""

    attempt: str = ""
    path: bytes | None = None  # of the input file
    line: int | None = None
    objects: bytes = b""  # the pickled record and exception, for the submitter alone to load; never stored


class Failure(Struct, frozen=True, tag=True):
    """What an attempt that has failed reports."""

    attempt: Attempt
    # The kind picks the remedy: fail the job, try again, make the input again, or avoid the worker.
    # "damage" is tried again like a crash, but counts against the worker's disk and not against the task.
    kind: Literal["fatal", "crash", "damage", "input", "worker"]
    reason: str
    lost: tuple[str, ...] = ()  # attempts whose blocks could not be read
    evidence: Evidence | None = None

    @property
    def cause(self) -> str:
        """The reason in one line, which does not say that the job has failed."""
        line = re.sub(r"^Job failed[^:]*: ", "", self.reason.strip().rpartition("\n")[2])
        return re.sub(r"^Worker \S+( on \S+)? (?=lacks )", "it ", line)[:400]
