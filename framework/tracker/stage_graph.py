"""Which stages a job has, and each one's version and number of tasks.

All of that is derived from the plan and the results alone, so a new master that is given the same results
comes to the same stages.

A stage follows from those that it reads and the one whose task added it, and from all that they follow from.
Those are its ancestors. Its sources are the stages that it reads, and those in its `later_reads`, which the
stages that it adds may read.

A stage's `ancestors` is a bit mask, with a bit for each ancestor's index. Its `after` are the stages that it
follows from directly, its `followers` those that follow from it directly, and its `users` those whose source
it is.
"""

from collections import defaultdict

import msgspec
from xxhash import xxh3_64_intdigest

from framework.plan import Metrics, Plan, Stage
from framework.tracker.stage import TrackedStage
from framework.tracker.tasksets import TaskSet


class BadPlan(Exception):
    """A plan cannot run. The tracker catches this and fails that job, so that the master itself goes on."""


class StageGraph:
    """Holds the stages of a plan, those that its tasks have added, and the results of all their versions."""

    def __init__(self, plan: Plan) -> None:
        self.task_sets: defaultdict[int, TaskSet] = defaultdict(TaskSet)  # by version
        self.by_name: dict[str, TrackedStage] = {}
        self.ordered: list[TrackedStage] = []  # Each comes after all that it follows from.
        self._plan = plan

    def derive(self) -> None:
        """Work out all the stages and their versions afresh, or raise BadPlan."""
        known, self.by_name, self.ordered = self.by_name, {}, []
        pending: list[tuple[Stage, TrackedStage | None]] = [(stage, None) for stage in self._plan.stages]
        for stage, added_by in pending:  # The list grows as complete stages add theirs.
            tracked = self._add(stage, added_by, known.get(stage.name))
            if tracked.complete:
                pending += [(each, tracked) for each in _added_by(tracked)]

    def extend(self) -> list[TrackedStage]:
        """Put the stages that the last one has just added after it, as `derive` would, and return them."""
        last = self.ordered[-1]
        return [self._add(stage, last, None) for stage in _added_by(last)]

    def _add(self, stage: Stage, added_by: TrackedStage | None, tracked: TrackedStage | None) -> TrackedStage:
        """Check a stage, put it last and give it its version. `tracked` is its earlier record, if any."""
        self._check(stage, added_by)
        if tracked is None or tracked.stage is not stage:
            tracked = TrackedStage(stage, _digest((self._plan.generation, stage)))
        self._append(tracked, added_by)
        self._check_sized_by_ancestors(tracked)
        self.assign_version(tracked)
        return tracked

    def _append(self, tracked: TrackedStage, added_by: TrackedStage | None) -> None:
        """Put a stage last, and link it with those that it follows from."""
        tracked.index, tracked.added_by = len(self.ordered), added_by
        tracked.after = [added_by] if added_by else []
        tracked.after += [self.by_name[read.stage] for read in tracked.stage.reads]
        tracked.followers, tracked.ancestors = [], 0
        for other in dict.fromkeys(tracked.after):
            other.followers.append(tracked)
            tracked.ancestors |= other.ancestors | 1 << other.index
        tracked.sources = [self.by_name[name] for name in _names_of_sources(tracked.stage)]
        for source in tracked.sources:
            source.users.append(tracked)
        for name in tracked.stage.later_reads:
            self.by_name[name].is_read_later = True
        tracked.users = []
        tracked.is_read_later = tracked.is_spent = tracked.is_anchor = False
        self.by_name[tracked.stage.name] = tracked
        self.ordered.append(tracked)

    def assign_version(self, tracked: TrackedStage) -> None:
        """Give a stage the version and the tasks that the results before it call for, or raise BadPlan."""
        # It has no version until all the stages directly before it are complete.
        if not all(other.complete for other in reversed(tracked.after)):
            if tracked.version is not None:
                tracked.begin_version(None, TaskSet())
            return
        version = _digest([tracked.digest, *map(self._results_digest, tracked.after)])
        if version != tracked.version:
            sized_by = tracked.stage.sizing.by if tracked.stage.sizing else ()
            emitted_bytes = sum(self.by_name[name].metrics().emitted_bytes for name in sized_by)
            tracked.begin_version(version, self.task_sets[version], emitted_bytes)
            self._check_alignment(tracked)

    def _results_digest(self, tracked: TrackedStage) -> int | None:
        """Return a digest of a complete stage's results, and through them of all that it follows from."""
        # Each result's digest covers its version. A stage with no tasks has no result to pass that on.
        return tracked.task_set.digest if tracked.tasks else tracked.version

    def earlier(self, tracked: TrackedStage) -> Metrics:
        """Return the sum of the metrics of all the stages that this one follows from."""
        if tracked.earlier is None:
            total, start = self._partial_sum(tracked)
            rest = filter(tracked.follows_from, self.ordered[start : tracked.index])
            tracked.earlier = Metrics.sum([total, *(other.task_set.metrics() for other in rest)])
        return tracked.earlier

    def _partial_sum(self, tracked: TrackedStage) -> tuple[Metrics, int]:
        """Return a known sum over a stage's first ancestors, and the index from which to add the others."""
        for index in reversed(range(tracked.ancestors.bit_length())):
            other = self.ordered[index]
            if other.earlier is not None and tracked.follows_from(other):
                # The other's sum serves only if its ancestors are exactly this stage's first ones, since
                # the order in which floats and notes are added affects the total.
                end = other.ancestors.bit_length()
                if tracked.ancestors & ((1 << end) - 1) == other.ancestors:
                    return other.earlier, end
        return self._plan.carried, 0

    def _check(self, stage: Stage, added_by: TrackedStage | None) -> None:
        """Raise BadPlan unless the stage can come next."""
        if stage.name in self.by_name:
            raise BadPlan(f"it has two stages named {stage.name}")
        for name in _names_of_sources(stage):
            source = self.by_name.get(name)
            if source is None:
                raise BadPlan(f"{stage.name} reads {name}, which is not an earlier stage")
            if added_by and not _may_be_read(source, added_by):
                raise BadPlan(
                    f"{stage.name} reads {name}, which is not in {added_by.stage.name}'s later_reads"
                )
        if stage.sizing:
            counts = stage.sizing.counts  # each a least number of emitted bytes, and the tasks for so many
            if not counts or counts[0][0] != 0:
                raise BadPlan(f"{stage.name} has no number of tasks for 0 bytes")
            if not all(0 <= tasks <= len(stage.tasks) for _, tasks in counts):
                raise BadPlan(f"{stage.name} may be sized to tasks that it does not have")

    def _check_sized_by_ancestors(self, tracked: TrackedStage) -> None:
        stage = tracked.stage
        for name in stage.sizing.by if stage.sizing else ():
            if name not in self.by_name or not tracked.follows_from(self.by_name[name]):
                raise BadPlan(f"{stage.name} is sized by {name}, which it does not follow from")

    def _check_alignment(self, tracked: TrackedStage) -> None:
        for read in tracked.stage.reads:
            if read.aligned and tracked.tasks and not self.by_name[read.stage].tasks:
                raise BadPlan(f"{tracked.stage.name} is aligned with {read.stage}, which has no tasks")


def _added_by(tracked: TrackedStage) -> list[Stage]:
    added = tracked.task_set.added
    return [stage for task in sorted(added) for stage in added[task]]


def _names_of_sources(stage: Stage) -> list[str]:
    return list(dict.fromkeys([*(read.stage for read in stage.reads), *stage.later_reads]))


def _may_be_read(source: TrackedStage, added_by: TrackedStage) -> bool:
    """Return whether `source` has been spared from freeing for the stages that `added_by` adds."""
    return source is added_by or source.added_by is added_by or source in added_by.sources


def _digest(value: object) -> int:
    return xxh3_64_intdigest(msgspec.msgpack.encode(value))
