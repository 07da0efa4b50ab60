"""Finds the one task, if any, that a job waits for long after the rest of its stage, and says why."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from framework.errors import printable
from framework.plan import Cause, Plan, Task
from framework.tracker.medians import median_low
from framework.tracker.stage import TrackedStage
from framework.views import OUTLIER_FACTOR, AttemptView, Holdup

# A holdup is mentioned only if it lasts so many seconds, and also this share of the job's time.
MIN_S = 2.0
MIN_SHARE = 0.2
MIN_LONE_BYTES = 1 << 20  # A stage's only task is not worth dividing if it has less.


class HoldupFinder:
    """Finds the worst holdup of a job. It is valid until an attempt starts or ends."""

    def __init__(
        self, plan: Plan, timeline: Iterable[AttemptView], stages: Mapping[str, TrackedStage]
    ) -> None:
        self._plan = plan
        self._ongoing: dict[TrackedStage, list[AttemptView]] = {}
        past = []
        for tracked, attempts in _attempts_by_stage(plan, timeline, stages).items():
            if any(attempt.state == "running" for attempt in attempts):
                self._ongoing[tracked] = attempts
            else:
                last_end = max(attempt.ended_at or 0 for attempt in attempts)
                past.append(_in_stage(plan, tracked, attempts, now=last_end))
        self._worst_past = _worst(past)

    def find(self, slots: int, now: float) -> Holdup | None:
        """Return the worst holdup, if it is long enough to mention."""
        elapsed_s = now - self._plan.submitted_at
        if slots < 2 or elapsed_s < MIN_S:  # With one slot, a slow task leaves no other slot idle.
            return None
        ongoing = (_in_stage(self._plan, each, attempts, now) for each, attempts in self._ongoing.items())
        worst = _worst([self._worst_past, *ongoing])
        return worst if worst and worst.seconds >= max(MIN_S, MIN_SHARE * elapsed_s) else None


def _worst(holdups: Iterable[Holdup | None]) -> Holdup | None:
    return max(filter(None, holdups), key=lambda holdup: holdup.seconds, default=None)


def _attempts_by_stage(
    plan: Plan, timeline: Iterable[AttemptView], stages: Mapping[str, TrackedStage]
) -> dict[TrackedStage, list[AttemptView]]:
    """Return an attempt for each task, in the stages that one task could hold up."""
    by_stage: defaultdict[TrackedStage, dict[int, AttemptView]] = defaultdict(dict)
    for attempt in timeline:
        tracked = stages.get(attempt.stage)
        if tracked is None or attempt.generation != plan.generation:
            continue
        # No task holds up a stage that has others yet to start. Stages that are not major only prepare or
        # conclude the work of those that are.
        if tracked.queue or tracked.stage.role != "major":
            continue
        tasks = by_stage[tracked]
        # One attempt stands for each task: a finished one, or else the first that is not failed or lost.
        is_first = attempt.task not in tasks or tasks[attempt.task].state in ("failed", "lost")
        if is_first or attempt.state == "finished":
            tasks[attempt.task] = attempt
    return {tracked: list(tasks.values()) for tracked, tasks in by_stage.items()}


def _in_stage(plan: Plan, tracked: TrackedStage, attempts: list[AttemptView], now: float) -> Holdup | None:
    """Return the holdup that a stage's slowest task causes, if it stands out. Each task has one attempt."""
    stage = tracked.stage
    slowest = max(attempts, key=lambda attempt: attempt.seconds(now))
    others = [attempt for attempt in attempts if attempt is not slowest]
    finished = [attempt for attempt in others if attempt.state == "finished"]
    # The attempt may be from an earlier version of the stage, which had more tasks. And one task of several
    # can be judged only once another has finished.
    if slowest.task >= len(tracked.tasks) or (len(tracked.tasks) > 1 and not finished):
        return None
    limit_s = OUTLIER_FACTOR * median_low([attempt.seconds(now) for attempt in finished] or [0])
    if slowest.seconds(now) <= limit_s:
        return None
    # The wait is counted from the end of the ordinary tasks, so that a second slow task does not hide it.
    ordinary = (attempt for attempt in others if attempt.seconds(now) <= limit_s)
    alone_from = max([slowest.started_at, *(attempt.ended_at or now for attempt in ordinary)])
    seconds = (slowest.ended_at or now) - alone_from
    task = tracked.tasks[slowest.task]
    diagnosis = _diagnose(slowest, task, attempts, finished)
    if diagnosis is None:
        return None
    details, cause = diagnosis
    where = f"{stage.label or stage.name} task {slowest.task}"
    if stage.step:
        where += f' of step "{printable(stage.step)}"'
    return Holdup(seconds, f"{where}, {details}", plan.remedies.get(cause, ""))


def _diagnose(
    slowest: AttemptView, task: Task, attempts: list[AttemptView], finished: list[AttemptView]
) -> tuple[str, Cause] | None:
    """Return what is wrong with the task, in words and as a kind, or None if it is not worth saying."""
    usual_pairs = median_low([attempt.pairs for attempt in finished] or [0])
    usual_bytes = median_low([attempt.input_bytes for attempt in finished] or [0])
    hot = next(iter(slowest.hot_keys), None)
    # A key is to blame if it alone outweighs a usual task, and is most of this one.
    if hot and hot.pairs > max(usual_pairs, slowest.pairs / 2):
        share = hot.pairs / sum(attempt.pairs for attempt in attempts)
        return f"where the key {hot.key} has {100 * share:.3g} % of the stage's pairs", "hot key"
    is_only_task = not finished  # `_in_stage` judges one of several only once another has finished.
    if is_only_task and slowest.input_bytes < MIN_LONE_BYTES:
        return None
    has_much_input = slowest.pairs > 2 * usual_pairs or slowest.input_bytes > 2 * usual_bytes
    reads_files = bool(task.size_bytes)  # Otherwise it reads blocks, whose size was not known to the plan.
    if reads_files:
        return f"which reads {printable(task.label)}", "large file" if has_much_input else "slow"
    if not has_much_input:
        return f"on worker {slowest.worker}", "slow"
    details = "its only one" if is_only_task else "which has far more input than the others"
    return details, "large partition"
