"""A worker's side of the conversation. It knows all that it holds, so any master can take over from it."""

from dataclasses import dataclass, field

from framework.election import Election
from framework.messages import Body, Join
from framework.orders import Drop, Locate, Prepare, Printed, Release, Report, Run
from framework.plan import Attempt, Failure, Result
from framework.roles.effects import Effect, Execute
from framework.roles.member import Member
from framework.tracker import Log


@dataclass(slots=True)
class _Held:
    running: dict[str, Attempt] = field(default_factory=dict)
    finished: dict[str, Result] = field(default_factory=dict)


class WorkerRole(Member):
    def __init__(self, election: Election, first_session: int, slots: int) -> None:
        super().__init__(election, first_session)
        self.jobs: dict[str, _Held] = {}
        self._slots = slots

    def report(self, report: Report) -> list[Effect]:
        """Something happened in a slot. With no master it goes unsaid until the next Join."""
        if isinstance(report, Printed):
            return self._tell_master(report)
        attempt = report.attempt
        held = self.jobs.get(attempt.job)
        if held is None or attempt.id not in held.running:
            return []
        effects = self._tell_master(report)
        if isinstance(report, Result):
            del held.running[attempt.id]
            held.finished[attempt.id] = report
            effects.append(Log(f"{_name(attempt)} finished in {report.seconds:.2f} s"))
        elif isinstance(report, Failure):
            del held.running[attempt.id]
            effects.append(Log(f"{_name(attempt)} failed: {report.reason}".partition("\n")[0]))
        return effects

    def _opening(self) -> list[Body]:
        running = tuple(attempt for held in self.jobs.values() for attempt in held.running.values())
        finished = tuple(result for held in self.jobs.values() for result in held.finished.values())
        return [Join(self._slots, tuple(self.jobs), running, finished)]

    def _obey(self, body: Body) -> list[Effect]:
        match body:
            case Prepare():
                self.jobs.setdefault(body.job, _Held())
            case Run():
                attempt = body.assignment.attempt
                self.jobs[attempt.job].running[attempt.id] = attempt
            case Drop() if held := self.jobs.get(body.job):
                held.running.pop(body.attempt, None)
                held.finished.pop(body.attempt, None)
            case Release(before_generation=None):
                self.jobs.pop(body.job, None)
            case Release(before_generation=int(generation)) if held := self.jobs.get(body.job):
                old = [id_ for id_, result in held.finished.items() if result.attempt.generation < generation]
                return [effect for id_ in old for effect in self._obey(Drop(body.job, id_))]
            case Locate():
                pass
            case _:
                return []
        return [Execute(body)]


def _name(attempt: Attempt) -> str:
    return f"job {attempt.job}: {attempt.stage} task {attempt.task}"
