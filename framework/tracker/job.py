"""One job inside the tracker: which stages exist, which version each is at, and which can run."""

from collections import defaultdict, deque
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice

import msgspec
from xxhash import xxh3_64_intdigest

from framework.orders import Locate
from framework.plan import Attempt, Plan, Source, Stage, Tally
from framework.tracker.faults import Faults
from framework.tracker.queue import TaskQueue
from framework.tracker.rounds import Round, Running
from framework.views import AttemptView, JobState, JobView, StageView

TIMELINE_ATTEMPTS = 10_000


class BadPlan(Exception):
    """It fails its job alone: a plan that raised any other error would end each master that resumed it."""


@dataclass(eq=False, slots=True)
class Step:
    """A stage, and where it stands."""

    stage: Stage
    digest: int
    total_bytes: int
    after: list["Step"] = field(default_factory=list)  # the stages it reads, and the one that added it
    version: int | None = None  # known once all of those are complete
    round: Round = field(default_factory=Round)
    queue: TaskQueue | None = None  # there while it can run
    earlier: Tally | None = None
    counted: tuple[int, int] = (0, 0)  # how many of the round's results have been weighed, and their bytes

    @property
    def complete(self) -> bool:
        return self.version is not None and len(self.round.results) == len(self.stage.tasks)

    @property
    def readable(self) -> bool:
        return self.version is not None and len(self.round.holders) == len(self.stage.tasks)

    def holder_for(self, task: int, reader: "Step") -> tuple[str, Source]:
        """Where the blocks are that a task of an aligned stage reads."""
        return self.round.holders[task * len(self.stage.tasks) // len(reader.stage.tasks)]

    def tally(self) -> Tally:
        return self.round.tally() if self.complete else self.round.tally_so_far()

    def view(self) -> StageView:
        tasks, results, running = self.stage.tasks, self.round.results, self.round.running
        total_bytes = done_bytes = self.total_bytes
        begun = sum(tries[0].done_bytes for task, tries in running.items() if task not in results)
        if not total_bytes and self.version is not None:
            # Its input is blocks, whose size was not known when it was planned.
            total_bytes = sum(int(other.round.tally().stats.get("block_bytes", 0)) for other in self.after)
            done_bytes = total_bytes * len(results) // max(1, len(tasks)) + begun
        elif not self.complete:
            done_bytes = self._finished_bytes() + begun
        done_bytes = min(done_bytes, total_bytes)
        return StageView(self.stage.name, len(tasks), len(results), len(running), total_bytes, done_bytes)

    def _finished_bytes(self) -> int:
        results, (count, size_bytes) = self.round.results, self.counted
        newest = islice(reversed(results), len(results) - count)
        self.counted = len(results), size_bytes + sum(self.stage.tasks[task].size_bytes for task in newest)
        return self.counted[1]


class Job:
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
        self.spares: dict[
            tuple[int, int], tuple[str, Attempt]
        ] = {}  # by version and task: who has it in hand
        self.restart(plan)

    def restart(self, plan: Plan) -> None:
        self.plan = plan
        self.rounds: defaultdict[int, Round] = defaultdict(Round)
        self.steps: dict[str, Step] = {}
        self.runnable: list[Step] = []
        self.faults.forget_tasks()

    def running(self) -> list[Running]:
        return [
            each for round_ in self.rounds.values() for tries in round_.running.values() for each in tries
        ]

    def refresh(self, workers: Collection[str]) -> None:
        """Derive the steps from the rounds. Called when a stage completes or something is lost."""
        self._assign_versions()
        self.runnable = []
        needed: set[str] = set()
        for step in reversed(self.steps.values()):
            step.queue = None
            # Lost blocks are made again only if a stage that reads them still has to run.
            if step.complete and (step.readable or step.stage.name not in needed):
                continue
            reads = [read.stage for read in step.stage.reads]
            needed.update(reads)
            if step.version is not None and all(self.steps[name].readable for name in reads):
                step.queue = TaskQueue()
                for task in range(len(step.stage.tasks)):
                    self.enqueue(step, task, workers)
                self.runnable.insert(0, step)

    def _assign_versions(self) -> None:
        known, self.steps = self.steps, {}
        stages: list[tuple[Stage, list[Step]]] = [(stage, []) for stage in self.plan.stages]
        for stage, parents in stages:  # grows as completed stages add theirs
            self._check(stage)
            step = known.get(stage.name)
            if step is None or step.stage is not stage:
                digest = xxh3_64_intdigest(msgspec.msgpack.encode((self.plan.generation, stage)))
                step = Step(stage, digest, sum(task.size_bytes for task in stage.tasks))
            self.steps[stage.name] = step
            step.after = parents + [self.steps[read.stage] for read in stage.reads]
            version = None
            if all(other.complete for other in step.after):
                digests = [step.digest, *(other.round.digest for other in step.after)]
                version = xxh3_64_intdigest(msgspec.msgpack.encode(digests))
            if version != step.version:
                step.version, step.earlier, step.counted = version, None, (0, 0)
                step.round = Round() if version is None else self.rounds[version]
            if step.complete:
                added = step.round.added
                stages += [(sequel, [step]) for task in sorted(added) for sequel in added[task]]

    def _check(self, stage: Stage) -> None:
        if stage.name in self.steps:
            raise BadPlan(f"it has two stages named {stage.name}")
        for read in stage.reads:
            if read.stage not in self.steps:
                raise BadPlan(f"{stage.name} reads {read.stage}, which is not an earlier stage")
            if read.aligned and stage.tasks and not self.steps[read.stage].stage.tasks:
                raise BadPlan(f"{stage.name} is aligned with {read.stage}, which has no tasks")

    def enqueue(self, step: Step, task: int, workers: Collection[str]) -> None:
        if step.queue is None or task in step.round.holders or task in step.round.running:
            return
        if self.faults.has_failed((step.stage.name, task)):
            step.queue.retry(task)
            return
        preferred = [worker for worker in step.stage.tasks[task].near if worker in workers]
        if aligned := next((read for read in step.stage.reads if read.aligned), None):
            preferred.append(self.steps[aligned.stage].holder_for(task, step)[0])
        step.queue.add(task, preferred)

    def awaits(self, attempt: Attempt) -> bool:
        """Whether its task, at its version, is in a queue."""
        step = self.steps.get(attempt.stage)
        return bool(step and step.version == attempt.version and step.queue and attempt.task in step.queue)

    def earlier(self, step: Step) -> Tally:
        """The sum over all stages that this one follows from."""
        if step.earlier is None:
            before = set(step.after)
            for other in reversed(self.steps.values()):
                if other in before:
                    before.update(other.after)
            tallies = [other.round.tally() for other in self.steps.values() if other in before]
            step.earlier = Tally.sum([self.plan.carried, *tallies])
        return step.earlier

    def tally(self) -> Tally:
        return Tally.sum([self.plan.carried, *(step.tally() for step in self.steps.values())])

    def view(self, state: JobState = "running", *, attempts: bool = False) -> JobView:
        return JobView(
            id=self.plan.job,
            name=self.plan.name,
            state=state,
            submitted_at=self.plan.submitted_at,
            stages=tuple(step.view() for step in self.steps.values()),
            tally=self.tally(),
            brief=self.plan.brief,
            attempts=tuple(self.timeline) if attempts else (),
            takeovers=self.takeovers,
            warnings=self.faults.warnings(),
        )
