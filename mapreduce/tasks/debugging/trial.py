"""`limit=`: a map task that stops after the first records of its input, and opens no more of it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from mapreduce.errors import facts_of
from mapreduce.formats.base.reader import Batch
from mapreduce.tasks.feeds.stretch import Reading, Reject, Stretch

MOST_HELD_REJECTS = 100_000
STOPPED_EARLY = "stopped_early"  # the statistic for the tasks that came to their limit


class FirstRecords:
    """Gives only the first records of what is being read."""

    def __init__(self, limit: int, reading: Reading, stats: Counter[str]) -> None:
        self._left, self._reading, self._stats = limit, reading, stats

    def stretches(self, reject: Reject) -> Iterator[Stretch]:
        """Yield the stretches up to the limit. `reject` is told of each record that cannot be read."""
        for stretch in self._reading(reject):
            yield stretch._replace(batches=self._batches(stretch.batches))
            if not self._left:
                self._stats[STOPPED_EARLY] += 1
                return

    def _batches(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            yield self._cut(batch)
            if not self._left:
                return

    def _cut(self, batch: Batch) -> Batch:
        """Return as much of a batch as the limit allows, and count its records."""
        if isinstance(batch.records, list):
            self._left -= len(records := batch.records[: self._left])
            return batch._replace(records=records)
        return batch._replace(records=self._counted(batch.records))

    def _counted(self, records: Iterable[Any]) -> Iterator[Any]:
        for record in records:
            self._left -= 1
            yield record
            if not self._left:
                return


class FirstRows(FirstRecords):
    """Gives only the first rows of tables.

    The readers of tables meet bad rows ahead of what they hand over, and perhaps past the limit. So a
    rejection is held back until it is known to count.
    """

    _reject: Reject

    def stretches(self, reject: Reject) -> Iterator[Stretch]:
        self._reject = reject
        self._held: list[tuple[str, str]] = []
        return super().stretches(self._hold)

    def _hold(self, place: str, reason: str) -> None:
        """Hold back a rejection. Once too many are held, all are passed on, to bound the memory."""
        self._held.append((place, reason))
        if len(self._held) > MOST_HELD_REJECTS:
            self._reject_before(math.inf)

    def _batches(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        yield from super()._batches(batches)
        self._reject_before(math.inf)

    def _cut(self, batch: Batch) -> Batch:
        """Cut a batch's one table at the limit, and pass on the rejections of rows before the cut."""
        ((path, table),) = batch.records
        table = table.slice(0, self._left)
        self._left -= table.num_rows
        self._reject_before(math.inf if self._left else _line_of(batch.place(table.num_rows - 1)))
        return batch._replace(records=[(path, table)])

    def _reject_before(self, line: float) -> None:
        """Pass on the held rejections up to this line, and drop the later ones."""
        held, self._held = self._held, []
        for place, reason in held:
            if _line_of(place) <= line:
                self._reject(place, reason)


def _line_of(place: str) -> int:
    return facts_of(place).get("line") or 0
