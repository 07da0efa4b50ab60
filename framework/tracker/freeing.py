"""Frees a stage's blocks once nothing can need them.

- A stage's **users** are those that read it, and those that name it in `later_reads`.
- A stage is **spent** once it is complete and no user can have to run again. Its blocks are then freed.
- A user runs again if its own blocks are lost while they are needed. With one worker nothing would survive
  that loss anyway, so it is enough that the user is complete. With several, the user must be spent itself or
  have a second copy of each block. So the loss of one worker never calls for blocks that were freed.
- The stages that get such copies are **anchors**. A stage is one only if its copy frees more than it takes.
- A freed task's result stays with two workers, its **witnesses**, so that a new master can derive the
  versions of later stages even if one of them has gone with the old master.

Freed blocks that are needed after all are made again, exactly as lost ones are.
"""

from collections import defaultdict
from itertools import cycle

from framework.plan import TaskResult
from framework.protocol.orders import Free
from framework.tracker.events import Tell, TrackerEffect
from framework.tracker.job import TrackedJob
from framework.tracker.slots import Slots
from framework.tracker.stage import TrackedStage
from framework.tracker.tasksets import TaskSet

WITNESSES = 2
# An anchor frees at least so many times its own size. Of equally large stages, every second is then one.
ANCHOR_GAIN = 1.5
LEAST_ANCHOR_GAIN_BYTES = 16 << 20


class Freeing:
    """Finds the stages that are spent, and orders their blocks freed."""

    def __init__(self, slots: Slots, effects: list[TrackerEffect]) -> None:
        self._slots, self._effects = slots, effects

    def free_spent(self, job: TrackedJob, now: float, *, needs_copies: bool) -> None:
        """Free what the job's changed stages have made needless.

        `needs_copies` says that the job could outlive the loss of a worker.
        """
        changed, job.changed_stages = job.changed_stages, []
        for tracked in changed:
            _decide_on_anchor(job, tracked)
        candidates = self._witness_candidates(job)
        pending = [source for tracked in changed for source in tracked.sources] + changed
        while pending:
            tracked = pending.pop()
            if tracked.is_spent or not tracked.complete:
                continue
            if all(_cannot_run_again(user, needs_copies) for user in reversed(tracked.users)):
                tracked.is_spent = True
                self._stop_reruns(tracked.task_set, now)
                self._free(job, tracked.task_set, candidates)
                pending += tracked.sources

    def _witness_candidates(self, job: TrackedJob) -> list[str]:
        """Return the workers that are not draining, or only those of them that have the job, if enough do."""
        staying = [worker.id for worker in self._slots.workers.values() if not worker.draining]
        prepared = [worker for worker in staying if worker in job.workers]
        return prepared if len(prepared) >= WITNESSES else staying

    def _stop_reruns(self, task_set: TaskSet, now: float) -> None:
        """Drop the attempts that make a spent stage's blocks again. Their input is about to be freed."""
        for running in [running for tries in task_set.running.values() for running in tries]:
            self._slots.drop(running, now)

    def _free(self, job: TrackedJob, task_set: TaskSet, candidates: list[str]) -> None:
        """Have any blocks that are left deleted, and see that each result has enough witnesses."""
        wanted = min(WITNESSES, len(candidates))
        if not task_set.holders and task_set.least_witnesses >= wanted:
            return
        attempts: defaultdict[str, list[str]] = defaultdict(list)
        results: defaultdict[str, list[TaskResult]] = defaultdict(list)
        in_turn = cycle(candidates)
        for task, result in task_set.results.items():
            known = task_set.witnesses.get(task, ())
            witnesses = dict.fromkeys(known)
            for holder in task_set.free(task):
                attempts[holder.worker].append(holder.location.attempt)
                witnesses[holder.worker] = None
            while len(witnesses) < wanted:
                witnesses[next(in_turn)] = None
            for worker in witnesses:
                if worker not in known:
                    results[worker].append(result)
            task_set.witnesses[task] = tuple(witnesses)
        task_set.least_witnesses = wanted
        for worker in dict.fromkeys([*attempts, *results]):
            self._slots.prepare(job, self._slots.workers[worker])
            order = Free(job.plan.job, tuple(attempts[worker]), tuple(results[worker]))
            self._effects.append(Tell(worker, order))


def _cannot_run_again(user: TrackedStage, needs_copies: bool) -> bool:
    """Return whether a stage has done with its input, even if one worker should be lost."""
    return user.is_spent or (user.readable and (user.is_copied or not needs_copies))


def _decide_on_anchor(job: TrackedJob, tracked: TrackedStage) -> None:
    """Work out whether a complete stage is an anchor. Those that it reads must have been decided on."""
    if not tracked.complete:
        return
    reads = dict.fromkeys(job.stages[read.stage] for read in tracked.stage.reads)
    # What a loop reads in every round stays in any case.
    gain_bytes = sum(source.unanchored_bytes for source in reads if not source.is_read_later)
    own_bytes = int(tracked.metrics().stats.get("block_bytes", 0))
    least_bytes = max(LEAST_ANCHOR_GAIN_BYTES, ANCHOR_GAIN * own_bytes)
    tracked.is_anchor = bool(tracked.tasks) and gain_bytes >= least_bytes
    tracked.unanchored_bytes = own_bytes if tracked.is_anchor else own_bytes + gain_bytes
