"""The feed that gives a helper only its own turns of a task's records."""

from collections import Counter
from collections.abc import Iterator
from copy import copy
from itertools import count, islice

from framework.executor.context import TaskContext
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.streams.wants import Wants
from mapreduce.frozen import frozen
from mapreduce.shipping.generators import STREAMS
from mapreduce.tasks.calling.bad_records import POSITION
from mapreduce.tasks.feeds.stretch import Feed, Reject, Stretch
from mapreduce.tasks.overlap.pipes import HELPER


@frozen
class Dealt:
    """Passes on the records of a helper's turns. A task with no helpers has every turn itself."""

    feed: Feed
    turn_records: int
    has_whole_files: bool  # Each file is one record, so a helper need not open those of the others.

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        POSITION.set(-1)
        return self._own_files(task, reject) if self.has_whole_files else self._own_records(task, reject)

    def _own_files(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        for number, stretch in enumerate(self.feed.stretches(task, reject)):
            turn, place = divmod(number, self.turn_records)
            if not _is_own(turn):
                continue
            if place == 0:
                _begin(turn, task)
            yield stretch
            if place + 1 == self.turn_records:
                _end_turn()

    def _own_records(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        """Yield every stretch. All helpers read them, so only the first counts and judges what it reads."""
        helper, turns = HELPER.get(), count()
        if helper and helper.number > 0:
            stretches = self.feed.stretches(_uncounted(task), lambda place, reason: None)
        else:
            stretches = self.feed.stretches(task, reject)
        for stretch in stretches:
            wants = Wants()
            yield stretch._replace(batches=self._own_batches(stretch, wants, turns, task), wants=wants)

    def _own_batches(
        self, stretch: Stretch, wants: Wants, turns: Iterator[int], task: TaskContext
    ) -> Iterator[Batch]:
        if stretch.wants:  # The reader must make objects, and the same batches in every helper.
            stretch.wants.fields, stretch.wants.keeps_types = wants.fields, wants.keeps_types
        for batch in stretch.batches:
            remaining, first = iter(batch.records), 0
            while records := list(islice(remaining, self.turn_records)):
                if _is_own(turn := next(turns)):
                    _begin(turn, task)
                    yield batch.part(first, records)._replace(table=batch.table)
                    _end_turn()
                POSITION.set(2 * turn + 1)  # What the reader rejects next comes between two turns.
                first += len(records)


def _uncounted(task: TaskContext) -> TaskContext:
    """Return a task for a reader, whose statistics and progress go nowhere."""
    task = copy(task)
    task.stats = Counter()
    task.advance = lambda size_bytes: None  # type: ignore[method-assign]
    return task


def _is_own(turn: int) -> bool:
    helper = HELPER.get()
    return helper is None or turn % helper.helpers == helper.number


def _begin(turn: int, task: TaskContext) -> None:
    """Give a turn random numbers of its own, which do not depend on the helper that has it."""
    STREAMS.get().branch_off((task.attempt.stage, task.attempt.task, turn))
    POSITION.set(2 * turn)


def _end_turn() -> None:
    if helper := HELPER.get():
        helper.outbox.end_turn()
