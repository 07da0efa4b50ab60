"""Copying blocks to other workers before they are lost, so that they need not be made again.

That is done for a draining worker, and for all of a job's once it keeps losing workers. Otherwise a job that
outlasts its machines would never have all its blocks at once.
"""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from framework.plan import Location, TaskResult
from framework.protocol.orders import Adopt, Drop
from framework.tracker.events import Tell, TrackerEffect
from framework.tracker.job import TrackedJob
from framework.tracker.slots import Slots, Worker
from framework.tracker.tasksets import Holder, TaskSet

ADOPTIONS_AT_ONCE = 64  # for each peer


class BlockCopier:
    """A copy gets an attempt id of its own, so that a report of the original's loss does not affect it."""

    def __init__(self, slots: Slots, effects: list[TrackerEffect]) -> None:
        self._slots, self._effects = slots, effects

    def order_copies(self, jobs: Collection[TrackedJob], now: float) -> None:
        workers = self._slots.workers.values()
        draining = {worker.id for worker in workers if worker.draining}
        for job in jobs:
            keeps_losing = job.workers_lost >= max(2, len(workers) / 4)
            if at_risk := self._slots.workers.keys() if keeps_losing else draining:
                self._copy(job, at_risk, now)

    def _copy(self, job: TrackedJob, at_risk: Collection[str], now: float) -> None:
        workers = self._slots.workers
        under_way = {original for worker in workers.values() for original in worker.adopting.values()}
        peers = [workers[id_] for id_ in self._slots.usable(job, now)]
        for task_set, task in list(_needed_blocks(job, at_risk)):
            holder, source = task_set.holders[task]
            if task in task_set.copies and workers[holder].draining:
                task_set.fall_back(task)
                workers[holder].handed_over_at = now
            elif task not in task_set.copies and source.attempt not in under_way:
                free = (
                    peer for peer in peers if peer.id != holder and len(peer.adopting) < ADOPTIONS_AT_ONCE
                )
                if peer := min(free, key=lambda peer: (len(peer.adopting), -peer.joined_at), default=None):
                    self._order(job, task_set.results[task], source, peer)

    def _order(self, job: TrackedJob, result: TaskResult, source: Location, peer: Worker) -> None:
        copy = replace(result, attempt=replace(result.attempt, id=self._slots.new_attempt_id()))
        peer.adopting[copy.attempt.id] = source.attempt
        self._slots.prepare(job, peer)
        self._effects.append(Tell(peer.id, Adopt(source, copy)))

    def adopted(self, job: TrackedJob, copy: TaskResult, original: str, peer: Worker) -> None:
        attempt, task_set = copy.attempt, job.task_sets[copy.attempt.version]
        if attempt.task in task_set.holders and task_set.holders[attempt.task][1].attempt == original:
            task_set.copies[attempt.task] = Holder(peer.id, Location(attempt.id, peer.address, copy.content))
        else:
            self._effects.append(Tell(peer.id, Drop(attempt.job, attempt.id)))

    def is_drained(self, worker: Worker, jobs: Collection[TrackedJob]) -> bool:
        """It runs nothing, holds nothing that is needed, and no task can still be reading from it."""
        ours = [job for job in jobs if worker.id in job.workers]
        if worker.running or any(next(_needed_blocks(job, {worker.id}), None) for job in ours):
            return False
        return not any(
            tracked.stage.reads and running.view.started_at <= worker.handed_over_at
            for job in ours
            for running in job.running()
            if (tracked := job.stages.get(running.attempt.stage))
        )


def _needed_blocks(job: TrackedJob, holders: Collection[str]) -> Iterator[tuple[TaskSet, int]]:
    """Those of the latest stages first, as they have cost most."""
    stages = job.stages.values()
    read = {read.stage for tracked in stages for read in tracked.stage.reads}
    unfinished = {read.stage for tracked in stages if not tracked.complete for read in tracked.stage.reads}
    grows = any(tracked.task_set.added for tracked in stages)  # A stage that is yet to be added may read any.
    for tracked in reversed(stages):
        if grows or tracked.stage.name in unfinished or tracked.stage.name not in read:
            yield from (
                (tracked.task_set, task) for task, (w, _) in tracked.task_set.holders.items() if w in holders
            )
