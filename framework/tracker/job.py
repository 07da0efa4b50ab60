"""One job inside the tracker: which stages exist, which version each is at, and which can run."""

from bisect import insort
from collections import Counter, defaultdict, deque
from collections.abc import Collection
from operator import attrgetter

import msgspec
from xxhash import xxh3_64_intdigest

from framework.plan import Attempt, Demand, Metrics, Plan, Stage
from framework.protocol.orders import Locate
from framework.release import RELEASE
from framework.tracker.faults import Faults
from framework.tracker.holdups import find_holdup
from framework.tracker.progress import ProgressMeter
from framework.tracker.queue import TaskQueue
from framework.tracker.stage import TrackedStage
from framework.tracker.tasksets import Running, TaskSet
from framework.views import AttemptView, Holdup, JobState, JobView, StageView

TIMELINE_ATTEMPTS = 10_000


class BadPlan(Exception):
    """It fails its job alone: a plan that raised any other error would end each master that resumed it."""


class TrackedJob:
    def __init__(self, plan: Plan) -> None:
        self.timeline: deque[AttemptView] = deque(maxlen=TIMELINE_ATTEMPTS)
        self.takeovers: tuple[float, ...] = ()
        # Those that were sent the plan's shared part, and where each was last told that a stage's blocks are.
        self.workers: dict[str, dict[str, Locate]] = {}
        self.slots_held = 0
        self.slot_seconds = 0.0
        self.starved_s = 0.0
        self.faults = Faults()
        self.workers_lost = 0  # without warning
        self.spares: dict[tuple[int, int], tuple[str, Attempt]] = {}  # their holders, by version and task
        self.warm = Counter[tuple[str, str]]()  # idle task processes, by worker and `Demand.setup`
        self.waiting: tuple[str, ...] = ()
        self.holdup: Holdup | None = None
        self._progress = ProgressMeter()
        self.restart(plan)

    def restart(self, plan: Plan) -> None:
        self.plan = plan
        self.has_needs = any(stage.demand and stage.demand.needs for stage in plan.stages)
        self.task_sets: defaultdict[int, TaskSet] = defaultdict(TaskSet)
        self.stages: dict[str, TrackedStage] = {}
        self.runnable: list[TrackedStage] = []
        self._ordered: list[TrackedStage] = []
        self._forget_done()
        self.faults.forget_tasks()

    def _forget_done(self) -> None:
        self._done_views: list[StageView] = []
        self._done_metrics = self.plan.carried

    def demand_of(self, stage: str) -> Demand | None:
        return self.stages[stage].stage.demand if stage in self.stages else None

    def running(self) -> list[Running]:
        if not self.slots_held:
            return []
        by_task = (tries for task_set in self.task_sets.values() for tries in task_set.running.values())
        return [running for tries in by_task for running in tries]

    def refresh(self, workers: Collection[str], reported: str | None = None) -> None:
        """Derive the stages from the task sets. Called when a stage completes or something is lost.

        `reported` names a stage if a result of that stage is all that is new.
        """
        if reported and self._advance(self.stages[reported], workers):
            return
        if self.plan.release not in ("", RELEASE):
            raise BadPlan(f"release {self.plan.release} made it. Submit the job again")
        self._assign_versions()
        self._forget_done()
        self.runnable = []
        needed: set[str] = set()
        for tracked in reversed(self.stages.values()):
            tracked.queue = None
            # Lost blocks are made again only if a stage that reads them still has to run.
            if tracked.complete and (tracked.readable or tracked.stage.name not in needed):
                continue
            needed.update(read.stage for read in tracked.stage.reads)
            self._queue_if_ready(tracked, workers)

    def _advance(self, done: TrackedStage, workers: Collection[str]) -> bool:
        """The usual refresh, which touches only a stage's followers. False if more may have changed."""
        has_added = done.task_set.added or len(self.stages) > len(self.plan.stages)
        has_fed = any(follower.version is not None for follower in done.followers)
        if has_added or has_fed or not done.readable or done not in self.runnable:
            return False
        done.queue = None
        self.runnable.remove(done)
        for follower in done.followers:
            self._assign_version(follower)
            if follower.complete:
                return False
            self._queue_if_ready(follower, workers)
        return True

    def _queue_if_ready(self, tracked: TrackedStage, workers: Collection[str]) -> None:
        reads = (self.stages[read.stage] for read in tracked.stage.reads)
        if tracked.version is not None and all(read.readable for read in reads):
            tracked.queue = TaskQueue()
            for task in range(len(tracked.stage.tasks)):
                self.enqueue(tracked, task, workers)
            insort(self.runnable, tracked, key=attrgetter("index"))

    def _assign_versions(self) -> None:
        known, self.stages, self._ordered = self.stages, {}, []
        stages: list[tuple[Stage, list[TrackedStage]]] = [(stage, []) for stage in self.plan.stages]
        for stage, parents in stages:  # grows as completed stages add theirs
            self._check(stage)
            self.has_needs |= bool(stage.demand and stage.demand.needs)
            tracked = known.get(stage.name)
            if tracked is None or tracked.stage is not stage:
                digest = xxh3_64_intdigest(msgspec.msgpack.encode((self.plan.generation, stage)))
                tracked = TrackedStage(stage, digest, sum(task.size_bytes for task in stage.tasks))
            self.stages[stage.name] = tracked
            tracked.after = parents + [self.stages[read.stage] for read in stage.reads]
            tracked.index, tracked.followers, tracked.ancestors = len(self._ordered), [], 0
            self._ordered.append(tracked)
            for other in dict.fromkeys(tracked.after):
                other.followers.append(tracked)
                tracked.ancestors |= other.ancestors | 1 << other.index
            self._assign_version(tracked)
            if tracked.complete:
                added = tracked.task_set.added
                stages += [
                    (continuation, [tracked]) for task in sorted(added) for continuation in added[task]
                ]

    def _assign_version(self, tracked: TrackedStage) -> None:
        version = None
        if all(other.complete for other in tracked.after):
            digests = [tracked.digest, *map(self._results_digest, tracked.after)]
            version = xxh3_64_intdigest(msgspec.msgpack.encode(digests))
        if version != tracked.version:
            tracked.version, tracked.earlier, tracked.counted = version, None, (0, 0)
            tracked.task_set = TaskSet() if version is None else self.task_sets[version]

    def _results_digest(self, tracked: TrackedStage) -> int:
        return tracked.task_set.digest

    def _check(self, stage: Stage) -> None:
        if stage.name in self.stages:
            raise BadPlan(f"it has two stages named {stage.name}")
        for read in stage.reads:
            if read.stage not in self.stages:
                raise BadPlan(f"{stage.name} reads {read.stage}, which is not an earlier stage")
            if read.aligned and stage.tasks and not self.stages[read.stage].stage.tasks:
                raise BadPlan(f"{stage.name} is aligned with {read.stage}, which has no tasks")

    def enqueue(self, tracked: TrackedStage, task: int, workers: Collection[str]) -> None:
        if tracked.queue is None or task in tracked.task_set.holders or task in tracked.task_set.running:
            return
        if self.faults.has_failed((tracked.stage.name, task)):
            tracked.queue.retry(task)
            return
        preferred = [worker for worker in tracked.stage.tasks[task].near if worker in workers]
        if aligned := next((read for read in tracked.stage.reads if read.aligned), None):
            preferred.append(self.stages[aligned.stage].holder_for(task, tracked)[0])
        tracked.queue.add(task, preferred)

    def awaits(self, attempt: Attempt) -> bool:
        """Whether its task, at its version, is in a queue."""
        tracked = self.stages.get(attempt.stage)
        return bool(
            tracked and tracked.version == attempt.version and tracked.queue and attempt.task in tracked.queue
        )

    def earlier(self, tracked: TrackedStage) -> Metrics:
        """The sum over all stages that this one follows from."""
        if tracked.earlier is None:
            total, start = self.plan.carried, 0
            for other in tracked.after:
                # Its sum serves only if it begins this one, since the order of floats and notes counts.
                end = other.ancestors.bit_length()
                if other.earlier and end > start and tracked.ancestors % (1 << end) == other.ancestors:
                    total, start = other.earlier, end
            rest = (o for o in self._ordered[start : tracked.index] if tracked.ancestors >> o.index & 1)
            tracked.earlier = Metrics.sum([total, *(other.task_set.metrics() for other in rest)])
        return tracked.earlier

    def metrics(self) -> Metrics:
        begun = [tracked.metrics() for tracked in self._not_done() if tracked.version is not None]
        return Metrics.sum([self._done_metrics, *begun])

    def _stage_views(self) -> tuple[StageView, ...]:
        rest = [tracked.view() for tracked in self._not_done()]
        return (*self._done_views, *rest)

    def _not_done(self) -> list[TrackedStage]:
        """The stages from the first that is at work. Those before it are summed up only once."""
        for tracked in self._ordered[len(self._done_views) :]:
            if not tracked.readable or tracked.task_set.running:
                break
            self._done_views.append(tracked.view())
            self._done_metrics = Metrics.sum([self._done_metrics, tracked.metrics()])
        return self._ordered[len(self._done_views) :]

    def review(self, slots: int, now: float) -> None:
        """Measure the progress, and look for a task that holds the job up."""
        self._progress.update(self._ordered)
        # None does in a stage that has others yet to start.
        stages = {name: tracked.stage for name, tracked in self.stages.items() if not tracked.queue}
        present = (a for a in self.timeline if a.generation == self.plan.generation and a.stage in stages)
        self.holdup = find_holdup(self.plan, present, stages, slots, now)

    def view(self, state: JobState = "running", *, attempts: bool = False) -> JobView:
        return JobView(
            id=self.plan.job,
            name=self.plan.name,
            state=state,
            submitted_at=self.plan.submitted_at,
            stages=self._stage_views(),
            metrics=self.metrics(),
            descriptor=self.plan.descriptor,
            attempts=tuple(self.timeline) if attempts else (),
            takeovers=self.takeovers,
            warnings=self.faults.warnings(),
            waiting=self.waiting if state == "running" else (),
            holdup=self.holdup,
            progress=self._progress.fraction,
        )
