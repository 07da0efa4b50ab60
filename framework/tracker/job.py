"""One job inside the tracker: which of its tasks can run, and how it looks from outside.

A stage is complete once every task has a result, and readable while all their blocks are there too. Its
version is a digest of its definition and of all that it reads, and is None until the stages that it follows
from are complete. Its followers are the stages that read it, or that its tasks have added.
"""

from bisect import insort
from collections import Counter, defaultdict, deque
from collections.abc import Collection
from operator import attrgetter
from typing import NamedTuple

from framework.plan import Attempt, Demand, Evidence, Plan
from framework.protocol.orders import Locate
from framework.release import RELEASE
from framework.tracker.faults import Faults
from framework.tracker.overview import DoneStages, Overview
from framework.tracker.progress import ProgressMeter
from framework.tracker.queue import TaskQueue
from framework.tracker.stage import TrackedStage
from framework.tracker.stage_graph import BadPlan, StageGraph
from framework.tracker.tasksets import Running, TaskSet
from framework.views import AttemptView, Holdup, JobState, JobView

TIMELINE_ATTEMPTS = 10_000


class Ending(NamedTuple):
    """How a job is to end, once its attempts have wound down."""

    state: JobState
    error: str
    evidence: Evidence | None
    deadline: float


class TrackedJob:
    """Holds a running job's stages, the queues of those that can run, and its share of the workers."""

    def __init__(self, plan: Plan) -> None:
        self.timeline: deque[AttemptView] = deque(maxlen=TIMELINE_ATTEMPTS)
        self.takeovers: tuple[float, ...] = ()  # when each new master picked the job up
        # The workers that have been sent the plan's shared part. For each, by stage, this has the last
        # order that told it where that stage's blocks are.
        self.workers: dict[str, dict[str, Locate]] = {}
        self.running: dict[str, Running] = {}  # by the attempt's id, whichever version it is for
        self.slot_seconds = 0.0
        self.starved_s = 0.0  # how long it has held no slot, in all
        self.faults = Faults()
        self.workers_lost = 0  # how many of its workers have gone without leaving cleanly
        # A spare is an attempt that a worker starts only if it loses its master. This has the worker and the
        # attempt of each, by version and task.
        self.spares: dict[tuple[int, int], tuple[str, Attempt]] = {}
        self.warm = Counter[tuple[str, str]]()  # idle task processes, by worker and `Demand.setup`
        self.waiting: tuple[str, ...] = ()  # a line for each need that no worker meets
        self.paused_until: dict[str, float] = {}  # by step: until when its attempts get no permits
        self.holdup: Holdup | None = None
        self.ending: Ending | None = None  # With one, it starts no more attempts.
        self._progress = ProgressMeter()
        self.restart(plan)

    def restart(self, plan: Plan) -> None:
        """Start from a plan with no results: the job's first, or that of a checkpoint."""
        self.plan = plan
        self.graph = StageGraph(plan)
        self.has_needs = False  # whether any stage asks for resources, such as a GPU or several slots
        self.has_permits = False  # whether any stage's attempts share permits
        self.runnable: list[TrackedStage] = []  # the stages that have a queue, in order
        # Each of these may have made blocks needless since the last freeing.
        self.changed_stages: list[TrackedStage] = []
        self._done = DoneStages(plan.carried)  # It outlasts each overview, until all stages are refreshed.
        self._overview: Overview | None = None
        self.faults.forget_tasks()

    @property
    def overview(self) -> Overview:
        if self._overview is None:
            begun = (self.stages.get(running.attempt.stage) for running in self.running.values())
            busy = {tracked for tracked in begun if tracked}
            self._overview = Overview(self.plan, self.graph, self._done, self.timeline, busy)
        return self._overview

    def forget_overview(self) -> None:
        """Note a change in the job's stages, results or attempts. Mere progress is not one."""
        self._overview = None

    @property
    def slots_held(self) -> int:
        return len(self.running)

    @property
    def stages(self) -> dict[str, TrackedStage]:
        return self.graph.by_name

    @property
    def task_sets(self) -> defaultdict[int, TaskSet]:
        return self.graph.task_sets

    def demand_of(self, stage: str) -> Demand | None:
        """Return what the tasks of a stage ask for. An attempt may name a stage that is not there."""
        return self.stages[stage].stage.demand if stage in self.stages else None

    def refresh(self, workers: Collection[str], reported: str | None = None) -> None:
        """Derive the stages and their queues from the results, or raise BadPlan.

        It is called when a stage completes or something is lost. `reported` names a stage if a result of that
        stage is all that is new.
        """
        self.forget_overview()
        if reported and self._try_shortcut(self.stages[reported], workers):
            return
        self._refresh_all(workers)

    def _refresh_all(self, workers: Collection[str]) -> None:
        """Derive every stage and queue from the plan and the results, whatever state they were in."""
        if self.plan.release not in ("", RELEASE):
            raise BadPlan(f"release {self.plan.release} made it. Submit the job again")
        self._done = DoneStages(self.plan.carried)
        self.graph.derive()
        self.changed_stages = self.graph.ordered.copy()
        self.runnable = []
        needed: set[str] = set()  # the stages that a later one has yet to read, hence the reverse order
        for tracked in reversed(self.graph.ordered):
            self._note_needs(tracked)
            tracked.queue = None
            # Blocks that are gone are made again only if a stage that reads them still has to run.
            if tracked.complete and (tracked.readable or tracked.stage.name not in needed):
                continue
            needed.update(read.stage for read in tracked.stage.reads)
            self._queue_if_ready(tracked, workers)

    def _try_shortcut(self, done: TrackedStage, workers: Collection[str]) -> bool:
        """Refresh only what follows a stage that has just completed, so that a long plan stays quick.

        Return False if other stages may have changed too. That can show when the work is half done, with
        queues, versions and stages already changed, so the caller must then call `_refresh_all`.
        """
        if not self._has_first_completed(done):
            return False
        done.queue = None
        self.runnable.remove(done)
        if not done.task_set.added:
            return self._try_queueing_followers(done, workers)
        # Added stages can simply be appended only if the last stage has added them.
        return done is self.graph.ordered[-1] and self._try_queueing_added(done, workers)

    def _has_first_completed(self, tracked: TrackedStage) -> bool:
        """Return whether a stage has run to its end in the ordinary way, with nothing built on it yet."""
        # A result that differs from an earlier one is reported even while other tasks' blocks are missing.
        if not tracked.readable:
            return False
        # With no queue, it may have been waiting for lost input, which now need not be made again.
        if tracked not in self.runnable:
            return False
        # If a follower has a version, or was added by this stage, then this stage has been complete before.
        return not any(other.version is not None or other.added_by is tracked for other in tracked.followers)

    def _try_queueing_followers(self, done: TrackedStage, workers: Collection[str]) -> bool:
        """Give a stage's followers their versions and queues. It may give up half way, with False."""
        completed = [done]
        for tracked in completed:  # The list grows, since a stage with no tasks is complete at once.
            for follower in tracked.followers:
                # Another stage in the list may have led to this follower already.
                if follower.version is not None:
                    continue
                self.graph.assign_version(follower)
                if not follower.complete:
                    self._queue_if_ready(follower, workers)
                elif follower.tasks:
                    # It is back at a version that has run before, so it may have added stages or lost blocks.
                    return False
                else:
                    completed.append(follower)
        self.changed_stages += completed
        return True

    def _try_queueing_added(self, last: TrackedStage, workers: Collection[str]) -> bool:
        """Append and queue the stages that the last one has added. It may give up half way, with False."""
        for tracked in self.graph.extend():
            if tracked.complete:  # It has no tasks or has run before, and may have added stages in turn.
                return False
            reads = (self.stages[read.stage] for read in tracked.stage.reads)
            if any(read.complete and not read.readable for read in reads):
                return False  # It reads blocks that are gone, so an earlier stage must run again.
            self._note_needs(tracked)
            self._queue_if_ready(tracked, workers)
        self.changed_stages.append(last)
        return True

    def _note_needs(self, tracked: TrackedStage) -> None:
        if demand := tracked.stage.demand:
            self.has_needs |= bool(demand.needs)
            self.has_permits |= bool(demand.permits)

    def _queue_if_ready(self, tracked: TrackedStage, workers: Collection[str]) -> None:
        """Queue a stage's tasks if all that it reads is there."""
        reads = (self.stages[read.stage] for read in tracked.stage.reads)
        if tracked.version is None or not all(read.readable for read in reads):
            return
        tracked.queue = TaskQueue()
        for task in range(len(tracked.tasks)):
            self.enqueue(tracked, task, workers)
        insort(self.runnable, tracked, key=attrgetter("index"))

    def enqueue(self, tracked: TrackedStage, task: int, workers: Collection[str]) -> None:
        """Queue a task for the workers that hold its input, unless it runs or its blocks are there."""
        if tracked.queue is None or task in tracked.task_set.holders or task in tracked.task_set.running:
            return
        if self.faults.has_failed((tracked.stage.name, task)):
            tracked.queue.retry(task)
            return
        preferred = [worker for worker in tracked.tasks[task].near if worker in workers]
        aligned = next((read for read in tracked.stage.reads if read.aligned), None)
        if aligned:
            preferred.append(self.stages[aligned.stage].holder_for(task, tracked).worker)
        tracked.queue.add(task, preferred)

    def awaits(self, attempt: Attempt) -> bool:
        """Return whether the attempt's task, at its version, is in a queue."""
        tracked = self.stages.get(attempt.stage)
        if tracked is None or tracked.version != attempt.version or tracked.queue is None:
            return False
        return attempt.task in tracked.queue

    def review(self, slots: int, now: float) -> None:
        """Measure the progress, and look for a task that holds the job up."""
        self._progress.update(self.overview.weights)
        self.holdup = self.overview.holdups.find(slots, now)

    def view(self, state: JobState = "running", *, attempts: bool = False) -> JobView:
        """Return a snapshot of the job. With `attempts`, it has the timeline."""
        return JobView(
            id=self.plan.job,
            name=self.plan.name,
            state=state,
            submitted_at=self.plan.submitted_at,
            stages=self.overview.stage_views(),
            metrics=self.overview.metrics,
            descriptor=self.plan.descriptor,
            attempts=tuple(self.timeline) if attempts else (),
            takeovers=self.takeovers,
            warnings=self.faults.warnings(),
            waiting=self.waiting if state == "running" else (),
            holdup=self.holdup,
            progress=self._progress.fraction,
            is_winding_down=self.ending is not None and state == "running",
        )
