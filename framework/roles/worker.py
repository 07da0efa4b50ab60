"""The state machine of a worker, which obeys the master and reports to it.

It remembers every attempt and result that it holds, and lists them in a Join to each new master, so any
master can take over. A spare is an attempt that it keeps in hand, and starts only while it has no master.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from framework.plan import Assignment, Attempt, Failure, TaskResult
from framework.protocol.messages import Body, Drain, Join
from framework.protocol.orders import (
    Adopt,
    Allow,
    Drop,
    Free,
    Locate,
    Prepare,
    Printed,
    Progress,
    Release,
    Report,
    Run,
)
from framework.roles.effects import Effect, Execute
from framework.roles.election import Election
from framework.roles.node import NodeRole
from framework.tracker.events import Log


@dataclass(slots=True)
class _Running:
    """An attempt that this worker runs, with its latest report of progress."""

    started_at: float
    progress: Progress


@dataclass(slots=True)
class _HeldJob:
    """Holds one job's attempts on this worker. The keys are attempt ids, unless a comment says otherwise."""

    running: dict[str, _Running] = field(default_factory=dict)
    finished: dict[str, TaskResult] = field(default_factory=dict)
    # The results whose blocks have been freed, by version and task. The next master will need them.
    freed: dict[tuple[int, int], TaskResult] = field(default_factory=dict)
    adopting: set[str] = field(default_factory=set)  # the copies of other workers' blocks that are under way
    spares: dict[str, Run] = field(default_factory=dict)
    slots: dict[str, int] = field(default_factory=dict)  # by stage: the slots that a task takes, if several

    def slots_held(self) -> int:
        """Return how many slots the job's running attempts take."""
        return sum(self.slots.get(each.progress.attempt.stage, 1) for each in self.running.values())


class WorkerRole(NodeRole):
    """Passes the master's orders to the executor and its reports back, and remembers both."""

    def __init__(
        self,
        election: Election,
        first_session: int,
        members: tuple[str, ...],
        slots: int,
        resources: dict[str, int] | None = None,
    ) -> None:
        super().__init__(election, first_session, members)
        self.draining = False
        self.jobs: dict[str, _HeldJob] = {}
        self._slots, self._resources = slots, resources or {}
        self._now = 0.0  # the time of the last message or tick

    def drain(self) -> list[Effect]:
        """Begin to hand over this worker's data. It leaves when the master says Stop, or its time is up."""
        self.draining = True
        return [Log("draining: it takes no new task, and hands over its data"), *self._tell_master(Drain())]

    def report(self, report: Report) -> list[Effect]:
        """Note what has happened in a slot, and tell the master. If there is none, the next Join will."""
        if isinstance(report, Printed):
            return self._tell_master(report)
        attempt = report.attempt
        held = self.jobs.get(attempt.job)
        if held is None or not (attempt.id in held.running or attempt.id in held.adopting):
            # The attempt has been dropped meanwhile, or its job released.
            return []
        if isinstance(report, TaskResult) and attempt.id in held.running:
            # Only a task that ran here gets this worker's id. A copy keeps that of the original's worker.
            report = replace(report, worker=self.me.id)
        effects = self._tell_master(report)
        if isinstance(report, Progress):
            if running := held.running.get(attempt.id):
                running.progress = report
            return effects
        held.adopting.discard(attempt.id)
        ran = held.running.pop(attempt.id, None)
        if isinstance(report, Failure):
            effects.append(Log(f"{_name(attempt)} failed: {report.reason}".partition("\n")[0], "WARNING"))
        else:
            held.finished[attempt.id] = report
            if ran:
                effects.append(Log(f"{_name(attempt)} finished in {report.seconds:.2f} s"))
        return effects + self._start_spares()

    def _settle(self, now: float) -> list[Effect]:
        """Follow the election to the present master, and start spares if there is none."""
        self._now = now
        return super()._settle(now) + self._start_spares()

    def _start_spares(self) -> list[Effect]:
        """Start spares in the free slots if there is no master. The next one hears of them in the Join."""
        if self.session or self.draining:
            return []
        free = max(0, self._slots - sum(held.slots_held() for held in self.jobs.values()))
        spares = [run for held in self.jobs.values() for run in held.spares.values()][:free]
        for run in spares:
            del self.jobs[run.assignment.attempt.job].spares[run.assignment.attempt.id]
        return [effect for run in spares for effect in self._obey(replace(run, spare=False))]

    def _opening(self) -> list[Body]:
        """Return the Join that tells a master all that this worker holds. Unstarted spares are dropped."""
        for held in self.jobs.values():
            held.spares.clear()
        running = tuple(
            replace(each.progress, seconds=self._now - each.started_at)
            for held in self.jobs.values()
            for each in held.running.values()
        )
        finished = tuple(result for held in self.jobs.values() for result in held.finished.values())
        freed = tuple(result for held in self.jobs.values() for result in held.freed.values())
        join = Join(
            slots=self._slots,
            jobs=tuple(self.jobs),
            running=running,
            finished=finished,
            freed=freed,
            members=self.members,
            draining=self.draining,
            resources=self._resources,
        )
        return [join]

    def _obey(self, body: Body) -> list[Effect]:
        """Record what an order changes, and pass it to the executor if that has anything to do."""
        match body:
            case Prepare():
                self.jobs.setdefault(body.job, _HeldJob())
            case Run(assignment=Assignment(attempt=attempt), spare=True):
                self.jobs[attempt.job].spares[attempt.id] = body
                return []
            case Run(assignment=Assignment(attempt=attempt, demand=demand)):
                self.jobs[attempt.job].running[attempt.id] = _Running(self._now, Progress(attempt))
                if demand and demand.slots > 1:
                    self.jobs[attempt.job].slots[attempt.stage] = demand.slots
            case Adopt(result=TaskResult(attempt=attempt)):
                self.jobs[attempt.job].adopting.add(attempt.id)
            case Drop() if held := self.jobs.get(body.job):
                held.spares.pop(body.attempt, None)
                held.running.pop(body.attempt, None)
                held.finished.pop(body.attempt, None)
            case Free() if held := self.jobs.get(body.job):
                for attempt_id in body.attempts:
                    held.finished.pop(attempt_id, None)
                for result in body.results:
                    held.freed[result.attempt.version, result.attempt.task] = result
            case Release(before_generation=None):
                self.jobs.pop(body.job, None)
            # A checkpoint has made all earlier results needless. Their blocks are dropped one by one.
            case Release(before_generation=int(generation)) if held := self.jobs.get(body.job):
                held.freed = {
                    key: result
                    for key, result in held.freed.items()
                    if result.attempt.generation >= generation
                }
                old = [id_ for id_, result in held.finished.items() if result.attempt.generation < generation]
                return [effect for id_ in old for effect in self._obey(Drop(body.job, id_))]
            case Locate() | Allow():
                # There is nothing to remember, and only the executor needs these.
                pass
            case _:
                return []
        return [Execute(body)]


def _name(attempt: Attempt) -> str:
    return f"job {attempt.job}: {attempt.stage} task {attempt.task}"
