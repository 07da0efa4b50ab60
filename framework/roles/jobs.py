"""The part of a master that runs jobs. It acts on each of the tracker's effects once the journal allows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from framework.journal.records import JOB, Ended, Journal, Record, plan_record
from framework.roles.effects import Effect
from framework.roles.followers import Followers
from framework.roles.replication import Replication
from framework.roles.status import StatusService
from framework.tracker import events
from framework.tracker.events import Log
from framework.tracker.tracker import JobsTracker


@dataclass
class JobService:
    """Passes events to the tracker, and turns its effects into messages and writes to the journal."""

    tracker: JobsTracker
    journal: Journal
    replication: Replication
    followers: Followers
    status: StatusService
    takeovers: list[float]  # when each of the last few masters began

    def track_journal(self, records: Iterable[Record], now: float) -> list[Effect]:
        """Tell the tracker of jobs that began or ended under another master."""
        effects: list[Effect] = []
        for job in (record.key.removeprefix(JOB) for record in records if record.key.startswith(JOB)):
            if plan := self.journal.plan(job):
                takeovers = tuple(at for at in self.takeovers if at > plan.submitted_at)
                effects += self.track(events.JobSubmitted(plan, takeovers or (now,)), now)
            # The record has no plan, so another master has ended a job that still runs here.
            elif job in self.tracker.jobs:
                effects += self.track(events.CancelRequested(job, at_once=True), now)
        return effects

    def track(self, event: events.Event, now: float) -> list[Effect]:
        """Give the tracker an event, and return what the node must do about it."""
        effects: list[Effect] = []
        for effect in self.tracker.handle(event, now):
            match effect:
                case events.Tell():
                    effects += self._tell([effect])
                case events.Checkpointed():
                    effects += self.replication.write(
                        [plan_record(effect.plan)], partial(self._tell, effect.releases)
                    )
                case events.JobEnded():
                    effects += self._job_ended(effect, now)
                case Log():
                    effects.append(effect)
        return effects

    def _job_ended(self, effect: events.JobEnded, now: float) -> list[Effect]:
        """Write a job's outcome to the journal, and once that is safe tell workers and clients."""
        view = effect.view
        ended = Ended(view.as_stored(), self.status.job_ending(view, now))
        # If another master's journal has ended the job already, that outcome stands.
        records = self.journal.ending(ended) if self.journal.state(view.id) == "running" else []
        return self.replication.write(
            records, lambda: [*self._tell(effect.releases), *self.status.job_ended(view.id)]
        )

    def _tell(self, orders: Iterable[events.Tell]) -> list[Effect]:
        """Address the orders to those of their workers that are still there."""
        workers = self.followers.workers
        return [workers[tell.worker].session.send(tell.order) for tell in orders if tell.worker in workers]
