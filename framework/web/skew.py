"""How evenly each stage's input is divided among its tasks, and which keys are to blame."""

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
HOT_SHARE = 0.1  # of a stage's pairs. With many tasks, a key that would fill one is hot too.
# What a task's input is measured by, and how much of it is too little to matter.
_SKEWED_FROM = {"pairs": 100, "input_bytes": 64 << 10}


@dataclass(frozen=True)
class SizeBar:
    tasks: range
    size: int  # of the largest of them, so that one hot partition among thousands still stands out
    outsized: bool


@dataclass(frozen=True)
class Sizes:
    stage: StageView
    measure: str
    columns: list[SizeBar]
    median: int
    largest_task: int
    largest: int

    @property
    def skewed(self) -> bool:
        return any(column.outsized for column in self.columns)


@dataclass(frozen=True)
class KeyShare:
    key: str
    pairs: int
    share: float
    stage: StageView
    task: int


def input_sizes(job: JobView) -> list[Sizes]:
    """Of the stages that have several tasks: the skewed ones first, and otherwise the last."""
    charts = (_chart(*each) for each in _by_stage(job) if each[0].tasks > 1 and not each[0].is_minor)
    chosen = nlargest(MAX_CHARTS, filter(None, charts), key=attrgetter("skewed"))
    return sorted(chosen, key=lambda chart: job.stages.index(chart.stage))


def hot_keys(job: JobView) -> list[KeyShare]:
    found: list[KeyShare] = []
    for stage, attempts in _by_stage(job):
        pairs = max(stage.pairs, sum(attempt.pairs for attempt in attempts))
        found += (
            KeyShare(hot.key, hot.pairs, hot.pairs / pairs, stage, attempt.task)
            for attempt in attempts
            for hot in attempt.hot_keys
            if hot.pairs / pairs >= min(HOT_SHARE, 1 / stage.tasks)
        )
    return nlargest(MAX_HOT_KEYS, found, key=attrgetter("share"))


def _by_stage(job: JobView) -> Iterator[tuple[StageView, list[AttemptView]]]:
    """From the last stage on, with the attempt that knows most of each task."""
    best: defaultdict[str, dict[int, AttemptView]] = defaultdict(dict)
    for attempt in sorted(job.attempts, key=lambda a: (a.state == "finished", a.pairs, a.input_bytes)):
        best[attempt.stage][attempt.task] = attempt
    for stage in reversed(job.stages):
        yield stage, [attempt for task, attempt in best[stage.name].items() if task < stage.tasks]


def _chart(stage: StageView, attempts: list[AttemptView]) -> Sizes | None:
    """In pairs, since repeats of one take few bytes. In bytes if there are none, or only bytes are skewed."""
    charts = (_measured(stage, attempts, measure) for measure in _SKEWED_FROM)
    return max(filter(None, charts), key=attrgetter("skewed"), default=None)


def _measured(stage: StageView, attempts: list[AttemptView], measure: str) -> Sizes | None:
    # A hot partition is the last to finish, or never does, so unfinished tasks are drawn too.
    sizes: dict[int, int] = {attempt.task: getattr(attempt, measure) for attempt in attempts}
    if not any(sizes.values()):
        return None
    finished = [sizes[attempt.task] for attempt in attempts if attempt.state == "finished"]
    # The lower median, or of two tasks neither could ever be far above it.
    median = median_low(finished or filter(None, sizes.values()))
    limit, largest = max(_SKEWED_FROM[measure], OUTLIER_FACTOR * median), max(sizes, key=sizes.__getitem__)
    each = -(-stage.tasks // MAX_COLUMNS)
    columns = []
    for first in range(0, stage.tasks, each):
        group = range(first, min(stage.tasks, first + each))
        size = max(sizes.get(task, 0) for task in group)
        columns.append(SizeBar(group, size, size > limit))
    return Sizes(stage, measure, columns, median, largest, sizes[largest])
