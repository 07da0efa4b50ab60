"""How evenly each stage's input is divided among its tasks."""

from dataclasses import dataclass
from statistics import median_low

from framework.views import JobView

MAX_COLUMNS = 120
MAX_CHARTS = 6
SKEWED_FACTOR = 3
SKEWED_MIN_BYTES = 64 << 10  # below this no task takes long enough for it to matter


@dataclass(frozen=True)
class Column:
    tasks: range
    size_bytes: int  # of the largest of them, so that one hot partition among thousands still stands out
    outsized: bool


@dataclass(frozen=True)
class Sizes:
    stage: str
    columns: list[Column]
    median_bytes: int
    largest_task: int
    largest_bytes: int

    @property
    def skewed(self) -> bool:
        return any(column.outsized for column in self.columns)


def input_sizes(job: JobView) -> list[Sizes]:
    """For the last stages that have several tasks."""
    stages = {stage.name: stage.tasks for stage in job.stages if stage.tasks > 1}
    known: dict[str, dict[int, int]] = {name: {} for name in stages}
    for attempt in job.attempts:
        if attempt.task < stages.get(attempt.stage, 0):
            sizes = known[attempt.stage]
            if attempt.state == "finished":
                sizes[attempt.task] = attempt.input_bytes
            elif attempt.input_bytes:
                sizes[attempt.task] = max(attempt.input_bytes, sizes.get(attempt.task, 0))
    shown = [name for name in stages if any(known[name].values())][-MAX_CHARTS:]
    return [_chart(name, stages[name], known[name]) for name in shown]


def _chart(stage: str, tasks: int, sizes: dict[int, int]) -> Sizes:
    # The lower median, or of two tasks neither could ever be far above it.
    median_bytes, largest = median_low(sizes.values()), max(sizes, key=sizes.__getitem__)
    limit_bytes = max(SKEWED_MIN_BYTES, SKEWED_FACTOR * median_bytes)
    each = -(-tasks // MAX_COLUMNS)
    columns = []
    for first in range(0, tasks, each):
        group = range(first, min(tasks, first + each))
        size_bytes = max(sizes.get(task, 0) for task in group)
        columns.append(Column(group, size_bytes, size_bytes > limit_bytes))
    return Sizes(stage, columns, median_bytes, largest, sizes[largest])
