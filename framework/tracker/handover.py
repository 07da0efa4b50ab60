"""Moving a draining worker's blocks to its peers, so that they need not be made again."""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from framework.orders import Adopt, Drop
from framework.plan import Result
from framework.tracker.events import Effect, Tell
from framework.tracker.job import Job
from framework.tracker.rounds import Round
from framework.tracker.slots import Slots, Worker

ADOPTIONS_AT_ONCE = 64  # for each peer


class Handover:
    """A copy gets an attempt id of its own, so that a reader who misses the old one cannot disown the new."""

    def __init__(self, slots: Slots, effects: list[Effect]) -> None:
        self._slots, self._effects = slots, effects

    def order_copies(self, jobs: Collection[Job], now: float) -> None:
        workers = self._slots.workers.values()
        if not (draining := {worker.id for worker in workers if worker.draining}):
            return
        under_way = {original for worker in workers for original in worker.adopting.values()}
        for job in jobs:
            peers = [self._slots.workers[id_] for id_ in self._slots.usable(job, now)]
            for round_, task in _needed_blocks(job, draining) if peers else ():
                if (source := round_.holders[task][1]).attempt in under_way:
                    continue
                peer = min(peers, key=lambda peer: len(peer.adopting))
                if len(peer.adopting) >= ADOPTIONS_AT_ONCE:
                    break
                result = round_.results[task]
                copy = replace(result, attempt=replace(result.attempt, id=self._slots.new_attempt_id()))
                peer.adopting[copy.attempt.id] = source.attempt
                self._slots.prepare(job, peer)
                self._effects.append(Tell(peer.id, Adopt(source, copy)))

    def adopted(self, job: Job, copy: Result, original: str, peer: Worker, now: float) -> None:
        attempt = copy.attempt
        round_ = job.rounds[attempt.version]
        holder, source = round_.holders.get(attempt.task, ("", None))
        if source and source.attempt == original:
            round_.accept(copy, peer.id, peer.address)
            self._slots.workers[holder].handed_over_at = now
        else:
            self._effects.append(Tell(peer.id, Drop(attempt.job, attempt.id)))

    def is_done(self, worker: Worker, jobs: Collection[Job]) -> bool:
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
