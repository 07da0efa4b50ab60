"""Snapshots of jobs and nodes, for clients, the journal and the dashboard."""

from typing import Literal

from msgspec import Struct, field

from framework.plan import Metrics, Plan

JobState = Literal["running", "failed", "cancelled", "succeeded"]
AttemptState = Literal["running", "finished", "failed", "lost", "dropped"]
LAST_OUTPUT = -1  # as a cursor: only as much of the end as the history keeps


class AttemptView(Struct, array_like=True):
    id: str
    stage: str
    task: int
    worker: str
    started_at: float
    ended_at: float | None = None
    state: AttemptState = "running"
    speculative: bool = False
    input_bytes: int = 0  # so far, while it runs
    reason: str = ""  # why it failed, in a line
    generation: int = 0  # after a checkpoint, a stage may have the name of an earlier one


class StageView(Struct, frozen=True):
    name: str
    tasks: int
    finished: int
    running: int
    total_bytes: int
    done_bytes: int
    step: str = ""

    @property
    def fraction_done(self) -> float:
        if self.total_bytes and self.finished < self.tasks:
            return self.done_bytes / self.total_bytes
        return self.finished / self.tasks if self.tasks else 1.0


class JobView(Struct, frozen=True):
    """The journal and the history store it, so its fields keep the names that they were first stored by."""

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
    waiting: tuple[str, ...] = ()  # for resources that no worker has

    @staticmethod
    def at_start(plan: Plan) -> "JobView":
        return JobView(plan.job, plan.name, "running", plan.submitted_at, descriptor=plan.descriptor)

    @property
    def has_ended(self) -> bool:
        return self.state != "running"

    @property
    def fraction_done(self) -> float:
        """Each stage weighs as much as it has tasks."""
        done = sum(stage.fraction_done * stage.tasks for stage in self.stages)
        return 1.0 if self.state == "succeeded" else done / (sum(stage.tasks for stage in self.stages) or 1)


class NodeView(Struct, frozen=True):
    id: str
    pid: int
    host: str
    address: str
    slots: int = 0
    running: int = 0
    gauges: dict[str, int] = {}
    dashboard: str = ""  # the master's, with its token
    draining: bool = False
    fault: str = ""  # why a worker is benched
    resources: dict[str, int] = {}


class ClusterView(Struct, frozen=True):
    master: NodeView
    epoch: int
    backups: tuple[NodeView, ...]
    workers: tuple[NodeView, ...]
    jobs: tuple[JobView, ...]
    members_away: tuple[str, ...] = ()
    store_warning: str = ""  # what that means for the store


class Update(Struct, frozen=True):
    """What a client that follows a job learns at each step."""

    job: JobView
    output: bytes = b""  # what tasks printed since the last update
    cursor: int = 0
    workers: tuple[str, ...] = ()  # addresses of the workers that have the job
    slots: int = 0  # in the whole cluster
