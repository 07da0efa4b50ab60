"""Runs the compiled mappers of fused steps as one program, so that no pair is encoded between them.

A **chain** is a mapper and those that follow it in its task. Its program takes the first one's records, and
adds the last one's pairs to the last one's collector. A record that it cannot finish is **left over**, and
goes through the steps one by one. That keeps the order, since a step goes on only once those after it have
dealt with all that it gave them.

The first step runs the chain. At each of its pauses every later step pauses too, so that the last one's sink
can empty the collector. If the collector raises, the chain keeps that `error` and pauses once more, and the
last step raises it as its own.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple, cast

from framework.errors import TaskError
from framework.executor.context import TaskContext
from mapreduce.compiler.program import Instruction, Refusal
from mapreduce.compiler.translation import Link, translate_chain
from mapreduce.context import use_context
from mapreduce.core.leaves.evaluator import CompiledLoop, ListedRecords, parts_of_origin
from mapreduce.core.native import Collector
from mapreduce.tasks.calling.compiling import Compiling
from mapreduce.tasks.calling.races import Races
from mapreduce.tasks.progress import Pace

# A record that is left over costs a pause in every step, which is worth about so many that are not.
RECORDS_FOR_EACH_LEFT = 200
FEW_LEFT = 16

Pair = tuple[Any, Any]


class LeftOver(NamedTuple):
    """A record that the chain's program has not finished, and its index in its batch."""

    record: Pair
    position: int


class _Unfinished(Exception):
    """Takes a record out of the loop."""

    def __init__(self, record: Pair) -> None:
        self.record = record


class Chain:
    """Runs one program for several mappers, and answers its loop."""

    def __init__(
        self,
        mappers: Sequence[Compiling],
        out: Collector,
        task: TaskContext,
        pace: Pace,
        input_of: Callable[[int], str],
    ) -> None:
        """Make the program. `input_of` says where the record at an index of the batch has come from."""
        self.mappers, self._task, self._input_of = mappers, task, input_of
        self._links = [Link(each.function, each.context, each.may_change) for each in mappers]
        self.error: BaseException | None = None  # what the collector has raised at a pair
        self._is_stopped = False
        self._finished = self._left = 0
        self._reported = [0] * (len(mappers) - 1)  # how many pairs each is known to have given to the next
        races = Races(self._pairs_of, [each.context for each in mappers], task.counters, is_reducer=False)
        self._loop = CompiledLoop(out, _leave, watch=pace)
        try:
            self._loop.use(translate_chain(self._links), mappers[0].record_bytes, self, races)
        except Refusal:  # Each function is written out at every `yield` of the one before, which may be long.
            self._is_stopped = True

    @property
    def records_taken(self) -> int:
        """How many records of the present batch it has come to."""
        return self._loop.index + 1

    def can_take(self, records: object) -> bool:
        """Return whether it is to run on a batch's records. `source_of` must be able to go back to any."""
        pays = self._left <= FEW_LEFT + self._finished // RECORDS_FOR_EACH_LEFT
        return pays and not self._is_stopped and isinstance(records, ListedRecords)

    def pauses(self, records: Iterable[Pair]) -> Iterator[LeftOver | None]:
        """Run the program on a batch. At each pause, yield the record that is left over, if any."""
        self._records = cast(ListedRecords, records)
        self._loop.call_on(records)
        is_paused = True
        while is_paused:
            left = None
            try:
                is_paused = self._loop.run()
            except _Unfinished as unfinished:
                left = LeftOver(unfinished.record, self._loop.index)
            except (Exception, TaskError) as error:
                if not self._loop.is_reading:
                    self.error = error
                    yield None
                raise
            yield left

    def close(self) -> None:
        """Let go of what refers back to the chain, and of the collector."""
        del self._loop, self._input_of

    @staticmethod
    def has_made(origin: int) -> bool:
        """Return whether a pair's origin is a chain's, and not simply the index of a record."""
        return origin < 0

    def input_place(self, origin: int) -> str:
        index, _ = parts_of_origin(origin)
        return self._input_of(index)

    def source_of(self, origin: int) -> Pair:
        """Return the pair from which the last mapper made the one that has this origin, in the present batch.

        The program has not kept it, but the functions have no effect and so can be called again.
        """
        index, number = parts_of_origin(origin)
        *earlier, last = self._links
        for given in _through(earlier, self._records.at(index)):
            number -= len(_through([last], given))
            if number < 0:
                return given
        raise LookupError("the record no longer gives that pair")

    def _pairs_of(self, key: Any, value: Any) -> list[Pair]:
        return _through(self._links, (key, value))

    # The loop calls these.

    def count(self, counts: dict[str, int]) -> None:
        self.mappers[0].count(counts)

    def has_float_counts(self) -> bool:
        return self.mappers[0].has_float_counts()

    def note_compiled(self, records: int) -> None:
        passed = self._loop.passed
        more = [now - before for now, before in zip(passed, self._reported, strict=True)]
        for mapper, its_records in zip(self.mappers, [records, *more], strict=True):
            mapper.note_compiled(its_records)
        self._task.stats["pairs_mapped"] += sum(more)
        self._finished, self._reported = self._finished + records, passed

    def note_fallback(self, instruction: Instruction) -> None:
        self._left += 1

    def why_most_fall_back(self) -> str:
        return ""

    def note_stop(self, reason: str) -> None:
        self._is_stopped = True

    def note_difference(self) -> None:
        self.mappers[0].note_difference()


def _leave(key: Any, value: Any) -> None:
    raise _Unfinished((key, value))


def _through(links: Sequence[Link], record: Pair) -> list[Pair]:
    """Return the pairs that the real functions make of a record. Each gets copies, as from a block."""
    pairs = [record]
    for link in links:
        use_context(link.context)
        given = [(deepcopy(key), deepcopy(value)) for key, value in pairs]
        pairs = [(key, value) for each in given for key, value in link.function(*each) or ()]
    return pairs
