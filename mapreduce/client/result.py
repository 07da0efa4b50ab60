"""What a program gets back from a job."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from framework.views import JobView, StageView


@dataclass(frozen=True)
class Result:
    id: str
    engine: str
    files: list[str]  # the parts, in order
    counters: Counter[str]
    stats: dict[str, Any]
    notes: tuple[str, ...] = ()  # such as the records that were skipped
    _pairs: Iterable[tuple[Any, Any]] | None = field(default=None, repr=False)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        if self._pairs is None:
            raise TypeError(
                "only the program that submits a job with no output folder can iterate over its result; "
                "this job's pairs are in result.files"
            )
        return iter(self._pairs)


class Status(str):
    """ "running", "succeeded", "failed" or "cancelled", with the job's progress as attributes."""

    state: str
    stages: tuple[StageView, ...]
    counters: Counter[str]
    error: str

    @staticmethod
    def of(view: JobView) -> "Status":
        status = Status(view.state)
        status.state, status.stages, status.error = view.state, view.stages, view.error
        status.counters = Counter(view.metrics.counters)
        return status


def title_of(stage: StageView) -> str:
    return f"{stage.step}: {stage.name}" if stage.step else stage.name
