"""Copying blocks to other workers before they are lost, so that they need not be made again.

That is done for a draining worker, which is about to leave, and for all of a job's blocks once it keeps
losing workers. Otherwise a job that outlasts its machines would never have all its blocks at once. It is also
done for anchors: stages that get a copy so that the blocks of the stages before them can be freed. The worker
that takes a copy is called a peer, and adopts it.
"""

from collections import deque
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
    """Orders copies of blocks, and records those that are made.

    A copy gets an attempt id of its own, so that a report of the original's loss does not affect it.
    """

    def __init__(self, slots: Slots, effects: list[TrackerEffect]) -> None:
        self._slots, self._effects = slots, effects

    def order_copies(self, jobs: Collection[TrackedJob], now: float) -> None:
        """Order as many of the copies that are due as the other workers have room for."""
        workers = self._slots.workers
        draining = {worker.id for worker in workers.values() if worker.draining}
        for job in jobs:
            keeps_losing = job.workers_lost >= max(2, len(workers) / 4)
            at_risk = workers.keys() if keeps_losing else draining
            due = list(_needed_blocks(job, at_risk)) if at_risk else []
            if len(workers) > 1:
                due += _uncopied_blocks_of_anchors(job)
            if due:
                self._copy(job, due, now)

    def _copy(self, job: TrackedJob, due: list[tuple[TaskSet, int]], now: float) -> None:
        """Order copies of these tasks' blocks.

        If a draining worker's blocks have a copy already, readers are sent to that copy instead.
        """
        workers = self._slots.workers
        under_way = {original for worker in workers.values() for original in worker.adopting.values()}
        usable = (workers[id_] for id_ in self._slots.usable(job, now))
        with_room = [peer for peer in usable if len(peer.adopting) < ADOPTIONS_AT_ONCE]
        # The newest come first, since they are the least likely to leave soon.
        peers = deque(sorted(with_room, key=lambda peer: (len(peer.adopting), -peer.joined_at)))
        for task_set, task in due:
            holder, source = task_set.holders[task]
            if task in task_set.copies:
                if workers[holder].draining:
                    task_set.fall_back(task)
                    workers[holder].handed_over_at = now
            elif source.attempt not in under_way and (peer := _take_peer(peers, holder)):
                self._order(job, task_set.results[task], source, peer)
                under_way.add(source.attempt)
                if len(peer.adopting) < ADOPTIONS_AT_ONCE:
                    peers.append(peer)

    def _order(self, job: TrackedJob, result: TaskResult, source: Location, peer: Worker) -> None:
        copy = replace(result, attempt=replace(result.attempt, id=self._slots.new_attempt_id()))
        peer.adopting[copy.attempt.id] = source.attempt
        self._slots.prepare(job, peer)
        self._effects.append(Tell(peer.id, Adopt(source, copy)))

    def adopted(self, job: TrackedJob, copy: TaskResult, original: str, peer: Worker) -> None:
        """Record a copy that a peer has made, or drop it if it is of no use any more."""
        attempt, task_set = copy.attempt, job.task_sets[copy.attempt.version]
        holder = task_set.holders.get(attempt.task)
        # The original has been freed, lost or replaced meanwhile, or it has got another copy.
        if holder is None or holder.location.attempt != original or attempt.task in task_set.copies:
            self._effects.append(Tell(peer.id, Drop(attempt.job, attempt.id)))
            return
        task_set.copies[attempt.task] = Holder(peer.id, Location(attempt.id, peer.address, copy.content))
        tracked = job.stages.get(attempt.stage)
        if tracked and tracked.is_copied:
            job.changed_stages.append(tracked)

    def is_drained(self, worker: Worker, jobs: Collection[TrackedJob]) -> bool:
        """Return whether a worker runs nothing, holds nothing that is needed, and is not being read from."""
        ours = [job for job in jobs if worker.id in job.workers]
        if worker.running or any(next(_needed_blocks(job, {worker.id}), None) for job in ours):
            return False
        for job in ours:
            for running in job.running.values():
                tracked = job.stages.get(running.attempt.stage)
                # A task that began before the last handover may have been told of the blocks' old place.
                if tracked and tracked.stage.reads and running.view.started_at <= worker.handed_over_at:
                    return False
        return True


def _take_peer(peers: deque[Worker], holder: str) -> Worker | None:
    """Remove and return the first peer that is not the holder, if there is one."""
    for index, peer in enumerate(peers):
        if peer.id != holder:
            del peers[index]
            return peer
    return None


def _needed_blocks(job: TrackedJob, holders: Collection[str]) -> Iterator[tuple[TaskSet, int]]:
    """Yield the tasks whose blocks lie on these workers and have yet to be read.

    Those of the latest stages come first, as they have cost most.
    """
    for tracked in job.overview.unread:
        for task, holder in tracked.task_set.holders.items():
            if holder.worker in holders:
                yield tracked.task_set, task


def _uncopied_blocks_of_anchors(job: TrackedJob) -> Iterator[tuple[TaskSet, int]]:
    """Yield the tasks of anchors whose blocks have no copy, the earliest first so that some get done."""
    if all(tracked.stage.role == "minor" for tracked in job.runnable):
        return  # The job may be about to end.
    for tracked in job.overview.anchors:
        if tracked.readable and not tracked.is_copied:
            task_set = tracked.task_set
            yield from ((task_set, task) for task in task_set.holders if task not in task_set.copies)
