"""Copying blocks to other workers before they are lost, so that they need not be made again.

That is done for a draining worker, and for all of a job's once it keeps losing workers. Otherwise a job that
outlasts its machines would never have all its blocks at once.
"""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from framework.orders import Adopt, Drop
from framework.plan import Result, Source
from framework.tracker.events import Effect, Tell
from framework.tracker.job import Job
from framework.tracker.rounds import Round
from framework.tracker.slots import Slots, Worker

ADOPTIONS_AT_ONCE = 64  # for each peer


class BlockCopier:
    """A copy gets an attempt id of its own, so that a reader who misses the old one cannot disown the new."""

    def __init__(self, slots: Slots, effects: list[Effect]) -> None:
        self._slots, self._effects = slots, effects

    def order_copies(self, jobs: Collection[Job], now: float) -> None:
        workers = self._slots.workers.values()
        draining = {worker.id for worker in workers if worker.draining}
        for job in jobs:
            keeps_losing = job.workers_lost >= max(2, len(workers) / 4)
            if at_risk := self._slots.workers.keys() if keeps_losing else draining:
                self._copy(job, at_risk, now)

    def _copy(self, job: Job, at_risk: Collection[str], now: float) -> None:
        workers = self._slots.workers
        under_way = {original for worker in workers.values() for original in worker.adopting.values()}
        peers = [workers[id_] for id_ in self._slots.usable(job, now)]
        for round_, task in list(_needed_blocks(job, at_risk)):
            holder, source = round_.holders[task]
            if task in round_.copies and workers[holder].draining:
                round_.fall_back(task)
                workers[holder].handed_over_at = now
            elif task not in round_.copies and source.attempt not in under_way:
                free = (
                    peer for peer in peers if peer.id != holder and len(peer.adopting) < ADOPTIONS_AT_ONCE
                )
                if peer := min(free, key=lambda peer: (len(peer.adopting), -peer.joined_at), default=None):
                    self._order(job, round_.results[task], source, peer)

    def _order(self, job: Job, result: Result, source: Source, peer: Worker) -> None:
        copy = replace(result, attempt=replace(result.attempt, id=self._slots.new_attempt_id()))
        peer.adopting[copy.attempt.id] = source.attempt
        self._slots.prepare(job, peer)
        self._effects.append(Tell(peer.id, Adopt(source, copy)))

    def adopted(self, job: Job, copy: Result, original: str, peer: Worker) -> None:
        attempt, round_ = copy.attempt, job.rounds[copy.attempt.version]
        if attempt.task in round_.holders and round_.holders[attempt.task][1].attempt == original:
            round_.copies[attempt.task] = peer.id, Source(attempt.id, peer.address)
        else:
            self._effects.append(Tell(peer.id, Drop(attempt.job, attempt.id)))

    def is_drained(self, worker: Worker, jobs: Collection[Job]) -> bool:
        """It runs nothing, holds nothing that is needed, and no task can still be reading from it."""
        ours = [job for job in jobs if worker.id in job.workers]
        if worker.running or any(next(_needed_blocks(job, {worker.id}), None) for job in ours):
            return False
        return not any(
            step.stage.reads and running.view.started_at <= worker.handed_over_at
            for job in ours
            for running in job.running()
            if (step := job.steps.get(running.attempt.stage))
        )


def _needed_blocks(job: Job, holders: Collection[str]) -> Iterator[tuple[Round, int]]:
    """Those of the latest stages first, as they have cost most."""
    steps = job.steps.values()
    read = {read.stage for step in steps for read in step.stage.reads}
    unfinished = {read.stage for step in steps if not step.complete for read in step.stage.reads}
    grows = any(step.round.added for step in steps)  # A stage that is yet to be added may read any.
    for step in reversed(steps):
        if grows or step.stage.name in unfinished or step.stage.name not in read:
            yield from ((step.round, task) for task, (w, _) in step.round.holders.items() if w in holders)
