"""Target, the interface through which planning asks about the engine that will run a plan."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from framework.plan import Demand
    from framework.views import JobView

# The modules that task processes import in advance, unless a kind of job names its own.
PRELOAD = (
    "mapreduce.tasks.map_task",
    "mapreduce.tasks.reduce_task",
    "mapreduce.tasks.output.commit",
    "mapreduce.tasks.feeds.line_numbers",
    "mapreduce.tasks.debugging.observed",
    "mapreduce.storage.local",
    "mapreduce.shipping.settings.environment",
    "mapreduce.shipping.settings.well_known",
    "mapreduce.formats.lines",
    "mapreduce.formats.text",
    "mapreduce.analysis.fields",
    "mapreduce.compiler.translation",
    "mapreduce.core.leaves.evaluator",
    "cloudpickle",
)
TASK_MEMORY_BYTES = 512 << 20


class Target(ABC):
    """All that planning knows of an engine."""

    name: ClassVar[str]  # as in `result.engine`
    outlives_client: ClassVar[bool] = False  # A job goes on if the program that submitted it ends.
    shares_python: ClassVar[bool] = False  # Tasks have this program's interpreter and disk.
    max_plan_bytes: ClassVar[int | None] = None
    inline = False  # Tasks run in this very process, for debugging.

    @abstractmethod
    def slots(self) -> int:
        """Return how many tasks can run at once, or a guess. At least 1."""

    def slot_bytes(self) -> int | None:
        """Return the memory for each slot of the smallest worker, if that is known."""
        return None

    def task_memory_bytes(self, usual_bytes: int = TASK_MEMORY_BYTES) -> int:
        """Return what a task may hold by default. Half a slot is left to the user's code."""
        return min(usual_bytes, (self.slot_bytes() or 2 * usual_bytes) // 2)

    def check_needs(self, demand: Demand) -> None:
        """Raise JobFailed if no worker can meet these needs, and none will join."""
        return

    def holders(self, demand: Demand) -> int:
        """Return how many tasks with these needs can run at once, or 1 if that is not known."""
        return 1

    def hosts(self) -> dict[str, tuple[str, ...]]:
        """Return the ids of the workers on each machine, if tasks can be steered to them."""
        return {}

    def unfinished_jobs(self) -> Iterable[JobView]:
        """Return the last few jobs that failed or were cancelled, with their attempts, the latest first."""
        return ()

    def store_token(self) -> str | None:
        """Return the token of the store that the job uses, or None for this home's."""
        return None

    @abstractmethod
    def scratch_root(self) -> Path:
        """Return where the client puts a job's Items, and a result that has no folder."""
