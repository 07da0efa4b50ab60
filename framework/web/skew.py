"""How evenly each stage's input is divided among its tasks."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from statistics import median_low

from framework.views import AttemptView, JobView, StageView

MAX_COLUMNS = 120
MAX_CHARTS = 6
SKEWED_FACTOR = 3
SKEWED_MIN_BYTES = 64 << 10  # below this no task takes long enough for it to matter


@dataclass(frozen=True)
class SizeBar:
    tasks: range
    size_bytes: int  # of the largest of them, so that one hot partition among thousands still stands out
    outsized: bool


@dataclass(frozen=True)
class Sizes:
    stage: str
    columns: list[SizeBar]
    median_bytes: int
    largest_task: int
    largest_bytes: int

    @property
    def skewed(self) -> bool:
        return any(column.outsized for column in self.columns)


def input_sizes(job: JobView) -> list[Sizes]:
    """For the last stages that have several tasks."""
    by_stage = defaultdict(list)
    for attempt in job.attempts:
        by_stage[attempt.stage].append(attempt)
    charts = (_chart(stage, by_stage[stage.name]) for stage in reversed(job.stages) if stage.tasks > 1)
    return list(islice(filter(None, charts), MAX_CHARTS))[::-1]


def _chart(stage: StageView, attempts: list[AttemptView]) -> Sizes | None:
    tasks, attempts = stage.tasks, [attempt for attempt in attempts if attempt.task < stage.tasks]
    whole = {attempt.task: attempt.input_bytes for attempt in attempts if attempt.state == "finished"}
    # A hot partition is the last to finish, or never does, so what it has read so far is drawn too.
    sizes = {attempt.task: attempt.input_bytes for attempt in attempts} | whole
    if not any(whole.values()):
        return None
    # The lower median, or of two tasks neither could ever be far above it.
    median_bytes, largest = median_low(whole.values()), max(sizes, key=sizes.__getitem__)
    limit_bytes = max(SKEWED_MIN_BYTES, SKEWED_FACTOR * median_bytes)
    each = -(-tasks // MAX_COLUMNS)
    columns = []
    for first in range(0, tasks, each):
        group = range(first, min(tasks, first + each))
        size_bytes = max(sizes.get(task, 0) for task in group)
        columns.append(SizeBar(group, size_bytes, size_bytes > limit_bytes))
    return Sizes(stage.name, columns, median_bytes, largest, sizes[largest])
