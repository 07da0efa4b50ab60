"""`skip_bad_records`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from framework.errors import TaskError, sendable
from framework.executor.context import TaskContext
from framework.plan import Metrics
from mapreduce.context import Context, count_into
from mapreduce.core.errors import iterate_pairs
from mapreduce.core.native import PairList
from mapreduce.errors import SKIP_HINT, located

SKIPPED = "skipped_records"
IN_DOUBT = "skips_in_doubt"


@dataclass(frozen=True)
class Allowance:
    """How many bad records one step may pass over, in all its tasks together."""

    limit: int
    step: int

    def spend(
        self,
        task: TaskContext,
        place: str,
        cause: str,
        message: str,
        error: BaseException | None = None,
        *,
        others_are_good: bool,
    ) -> None:
        """Skip a record, or fail the job with the message.

        Skipping is advised only if `others_are_good`, since it is no remedy for an error on every record.
        """
        if task.skipped[self.step] >= self.limit:
            lines = [message]
            if self.limit:
                lines.append(f"That is one more than skip_bad_records={self.limit} allows.")
            elif others_are_good:
                lines.append(SKIP_HINT)
            raise TaskError(located("\n".join(lines), message)) from error
        task.skipped[self.step] += 1
        task.stats[SKIPPED] += 1
        task.notes.append(sendable(f"Skipped {place}: {cause}"))

    def check_total(self, metrics: Metrics) -> None:
        if (skipped := metrics.skipped.get(self.step, 0)) > self.limit:
            heading = f"Job failed: {skipped} bad records are more than skip_bad_records={self.limit} allows."
            raise TaskError("\n".join([heading, *metrics.notes[: min(self.limit + 1, 20)]]))


def doubt(task: TaskContext, mapper: str) -> None:
    """Add to the note on the last skip that it may have cost more than its record."""
    task.stats[IN_DOUBT] += 1
    task.notes[-1] += (
        f" (If {mapper} holds records back for a later call, "
        "the bad one may be among those, and they may all be lost.)"
    )


def all_or_nothing(
    map_: Callable[[Any, Any], Any], context: Context, task: TaskContext
) -> Callable[[Any, Any], Any]:
    """A record that fails leaves neither pairs nor counts behind."""
    counts, held = Counter[str](), PairList(0, 0)

    def call(key: Any, value: Any) -> Any:
        count_into(counts, context)
        try:
            if (pairs := map_(key, value)) is not None and type(pairs) is not list:
                held.add_pairs(iterate_pairs(pairs))
                pairs = held.take()
            for name, count in counts.items():
                task.counters[name] += count
            return pairs
        finally:
            held.take()
            counts.clear()
            count_into(task.counters, context)

    return call
