"""How evenly each stage's input is divided among its tasks, and which keys are to blame."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import nlargest
from operator import attrgetter
from statistics import median_low

from framework.views import OUTLIER_FACTOR, AttemptView, JobView, StageView

MAX_COLUMNS = 120
MAX_CHARTS = 6
MAX_HOT_KEYS = 10
# A key is hot if it has this share of its stage's pairs, or as many as an average task has, if that is less.
HOT_SHARE = 0.1
# What a task's input is measured by, and how much of it is too little to matter.
_SKEWED_FROM = {"pairs": 100, "input_bytes": 64 << 10}


@dataclass(frozen=True)
class SizeBar:
    """One column of a chart, for one task or for several neighbours."""

    tasks: range
    size: int  # the largest input of these tasks, so that one hot partition among thousands still stands out
    outsized: bool  # whether that is far above the stage's median


@dataclass(frozen=True)
class Sizes:
    """The chart of how much input each task of one stage has."""

    stage: StageView
    measure: str  # a key of _SKEWED_FROM
    columns: list[SizeBar]
    median: int
    largest_task: int
    largest: int

    @property
    def skewed(self) -> bool:
        return any(column.outsized for column in self.columns)


@dataclass(frozen=True)
class KeyShare:
    """A hot key, with its share of its stage's pairs and the task that got it."""

    key: str
    pairs: int
    share: float
    stage: StageView
    task: int


def input_sizes(job: JobView) -> list[Sizes]:
    """Return charts of the stages that have several tasks, in the job's order.

    If there are too many, the skewed ones are preferred, and then the last.
    """
    charts = (
        _chart(stage, attempts)
        for stage, attempts in _by_stage(job)
        if stage.tasks > 1 and not stage.is_minor
    )
    chosen = nlargest(MAX_CHARTS, filter(None, charts), key=attrgetter("skewed"))
    return sorted(chosen, key=lambda chart: job.stages.index(chart.stage))


def hot_keys(job: JobView) -> list[KeyShare]:
    """Return the keys that have the largest shares of their stages' pairs, the hottest first."""
    found: list[KeyShare] = []
    for stage, attempts in _by_stage(job):
        pairs = max(stage.pairs, sum(attempt.pairs for attempt in attempts))
        for attempt in attempts:
            for hot in attempt.hot_keys:
                share = hot.pairs / pairs
                if share >= min(HOT_SHARE, 1 / stage.tasks):
                    found.append(KeyShare(hot.key, hot.pairs, share, stage, attempt.task))
    return nlargest(MAX_HOT_KEYS, found, key=attrgetter("share"))


def _by_stage(job: JobView) -> Iterator[tuple[StageView, list[AttemptView]]]:
    """Yield the stages, the last one first, each with one attempt for each of its tasks that has any.

    That is a finished attempt if there is one, and otherwise the one that has reported the most input.
    """
    best: defaultdict[str, dict[int, AttemptView]] = defaultdict(dict)
    for attempt in sorted(job.attempts, key=lambda a: (a.state == "finished", a.pairs, a.input_bytes)):
        best[attempt.stage][attempt.task] = attempt
    for stage in reversed(job.stages):
        yield stage, [attempt for task, attempt in best[stage.name].items() if task < stage.tasks]


def _chart(stage: StageView, attempts: list[AttemptView]) -> Sizes | None:
    """Return a stage's chart, or None if nothing is known of its input.

    It counts pairs, since the repeats of one pair take few bytes. It counts bytes if there are no pairs, or
    if only the bytes are skewed.
    """
    charts = (_measured(stage, attempts, measure) for measure in _SKEWED_FROM)
    return max(filter(None, charts), key=attrgetter("skewed"), default=None)


def _measured(stage: StageView, attempts: list[AttemptView], measure: str) -> Sizes | None:
    """Return a stage's chart of one field of its attempts, or None if that is zero for all of them."""
    # A hot partition is the last to finish, or never does, so unfinished tasks are drawn too.
    sizes: dict[int, int] = {attempt.task: getattr(attempt, measure) for attempt in attempts}
    if not any(sizes.values()):
        return None
    finished = [sizes[attempt.task] for attempt in attempts if attempt.state == "finished"]
    # The lower median is taken, since neither of two tasks could be far above their mean.
    median = median_low(finished or filter(None, sizes.values()))
    limit = max(_SKEWED_FROM[measure], OUTLIER_FACTOR * median)
    largest_task = max(sizes, key=lambda task: sizes[task])
    tasks_per_column = math.ceil(stage.tasks / MAX_COLUMNS)
    columns = []
    for first in range(0, stage.tasks, tasks_per_column):
        group = range(first, min(stage.tasks, first + tasks_per_column))
        size = max(sizes.get(task, 0) for task in group)
        columns.append(SizeBar(group, size, outsized=size > limit))
    return Sizes(stage, measure, columns, median, largest_task, largest=sizes[largest_task])
