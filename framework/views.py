"""Snapshots of jobs and nodes, for clients, the journal and the dashboard."""

import re
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import force_setattr, replace

from framework.plan import Attempt, Evidence, HotKey, Load, Metrics, Plan

JobState = Literal["running", "failed", "cancelled", "succeeded"]
AttemptState = Literal["running", "finished", "failed", "lost", "dropped"]
# As a cursor into what tasks have printed, this asks for only as much of the end as the history keeps.
LAST_OUTPUT = -1
OUTLIER_FACTOR = 3  # A task stands out with so many times its stage's median, in time or input.


def _kind_in(name: str) -> str:
    """Return a stage's name up to its number. That is its kind where none is given, as in an old history."""
    return re.sub(r" \d.*", "", name)


class AttemptView(Struct, array_like=True):
    """One attempt on a job's timeline. The tracker updates it while the attempt runs."""

    id: str
    stage: str
    task: int
    worker: str
    started_at: float
    ended_at: float | None = None
    state: AttemptState = "running"
    speculative: bool = False
    input_bytes: int = 0  # as far as is known, while it runs
    reason: str = ""  # why it failed, in a line
    generation: int = 0  # how many checkpoints came before it. Stages on either side of one may share a name.
    pairs: int = 0  # how many pairs it groups by key
    hot_keys: tuple[HotKey, ...] = ()
    kind: str = ""  # of its stage

    def __post_init__(self) -> None:
        self.kind = self.kind or _kind_in(self.stage)

    @staticmethod
    def of(attempt: Attempt, worker: str, started_at: float) -> "AttemptView":
        """Return the view of an attempt that is running."""
        return AttemptView(
            attempt.id,
            attempt.stage,
            attempt.task,
            worker,
            started_at,
            generation=attempt.generation,
            kind=attempt.kind,
        )

    def seconds(self, now: float) -> float:
        """Return how long it ran, or has run so far."""
        return max(0, (self.ended_at or now) - self.started_at)

    def note(self, load: Load) -> None:
        """Take in what the attempt has reported of its load."""
        self.input_bytes = max(self.input_bytes, load.input_bytes)
        self.pairs, self.hot_keys = load.pairs, load.hot_keys


class StageView(Struct, frozen=True):
    """How far one stage has come."""

    name: str
    tasks: int
    finished: int
    running: int
    total_bytes: int
    done_bytes: int
    step: str = ""
    pairs: int = 0  # how many pairs were shuffled to it
    is_minor: bool = False  # whether it only prepares or concludes the work of other stages
    label: str = ""  # If given, people see it after the step, in place of the name.
    kind: str = ""  # such as "map"
    calls: int = 0  # how many limited calls its tasks have begun
    retries: int = 0  # how many of those were repeats

    def __post_init__(self) -> None:
        if not self.kind:
            force_setattr(self, "kind", _kind_in(self.name))

    @property
    def title(self) -> str:
        return f"{self.step}: {self.label or self.name}" if self.step else self.name

    @property
    def fraction_done(self) -> float:
        """How much is done: by bytes where those are known, and otherwise by tasks."""
        if self.total_bytes and self.finished < self.tasks:
            return self.done_bytes / self.total_bytes
        return self.finished / self.tasks if self.tasks else 1.0


class Holdup(Struct, frozen=True):
    """One task that a job has had to wait for."""

    seconds: float  # since the other tasks of its stage finished
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"Held up for {self.seconds:,.0f} s by {self.cause}."


class JobView(Struct, frozen=True):
    """A job's state, stages and outcome at one moment.

    The journal and the history store it, so its fields keep the names that they were first stored by.
    """

    id: str
    name: str
    state: JobState
    submitted_at: float
    ended_at: float | None = None
    stages: tuple[StageView, ...] = ()
    metrics: Metrics = field(default=Metrics(), name="tally")
    error: str = ""
    outcome: bytes = b""
    descriptor: bytes = field(default=b"", name="brief")
    attempts: tuple[AttemptView, ...] = ()  # only when asked for
    takeovers: tuple[float, ...] = ()  # when a new master picked the job up
    warnings: tuple[str, ...] = ()  # about the cluster, such as a worker that could not run its tasks
    waiting: tuple[str, ...] = ()  # a line for each need of resources that no worker meets
    holdup: Holdup | None = None
    expired: bool = False  # It has left the history, and only its id and state are known.
    evidence: Evidence | None = None  # from the task that failed it
    progress: float = 0.0
    is_winding_down: bool = False  # It has failed or is cancelled, and waits for attempts to save their work.

    @staticmethod
    def at_start(plan: Plan) -> "JobView":
        """Return the view of a job that no tracker has reported on yet. It has no stages."""
        return JobView(plan.job, plan.name, "running", plan.submitted_at, descriptor=plan.descriptor)

    def as_stored(self) -> "JobView":
        """Return the view without the user's objects, which no later program could be sure to load."""
        if self.evidence is None:
            return self
        return replace(self, evidence=replace(self.evidence, objects=b""))

    @property
    def has_ended(self) -> bool:
        return self.state != "running"

    @property
    def fraction_done(self) -> float:
        return 1.0 if self.state == "succeeded" else self.progress


class NodeView(Struct, frozen=True):
    """One master, backup or worker, as the master sees it."""

    id: str
    pid: int
    host: str
    address: str
    slots: int = 0
    running: int = 0
    gauges: dict[str, int] = {}
    dashboard: str = ""  # the address of the master's dashboard, with its token
    draining: bool = False
    fault: str = ""  # why a worker is benched, which keeps a job's tasks from it for a time
    resources: dict[str, int] = {}


class ClusterView(Struct, frozen=True):
    """A cluster's nodes and jobs at one moment."""

    master: NodeView
    epoch: int
    backups: tuple[NodeView, ...]
    workers: tuple[NodeView, ...]
    jobs: tuple[JobView, ...]
    members_away: tuple[str, ...] = ()  # the members that are not following the master's journal
    store_warning: str = ""  # what their absence means for the store
    store_usable: bool = True  # False while the store needs a majority of the members, and lacks it


class Update(Struct, frozen=True):
    """What a client that follows a job learns at each step."""

    job: JobView
    output: bytes = b""  # what tasks printed since the last update
    cursor: int = 0  # where `output` ends in all that was printed, for the next request to go on from
    workers: tuple[str, ...] = ()  # addresses of the workers that have the job
    slots: int = 0  # in the whole cluster
