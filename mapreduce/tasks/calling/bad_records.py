"""`skip_bad_records` and `bad_records`: whether a record that fails ends the job, or is passed over.

A **place** is the text that says where a record is, such as its file and line. It may carry facts, such as
the record itself, which `facts_of` reads and `located` hands on to a message.
"""

from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from framework.blocks import ASIDE
from framework.errors import TaskError, sendable, with_step
from framework.executor.context import TaskContext
from framework.plan import GPU, MAX_NOTES, Metrics
from mapreduce.config import Code, Pair, overrides
from mapreduce.context import Context, count_into
from mapreduce.core.errors import iterate_pairs
from mapreduce.core.native import PairList
from mapreduce.core.pickling import dumps
from mapreduce.errors import SKIP_HINT, facts_of, located
from mapreduce.frozen import frozen
from mapreduce.tasks.calling.errors import (
    NOT_A_RECORDS_FAULT,
    cause,
    describe,
    end_if_spoilt,
    place_of_record,
)
from mapreduce.tasks.wrappers.base import Wrapper
from mapreduce.tasks.wrappers.composed import Composed

if TYPE_CHECKING:
    from mapreduce.tasks.calling.guard import Guard

MOST_FIRST_BAD = 100  # With `bad_records=`, a job fails if so many records are bad before any is good.
SKIPPED = "skipped_records"
_ALL_BAD = "all its records were bad"
KEPT_ERROR_CHARS = 2000
# In a helper: how far the task's input has come, by which the bad records of all helpers are put in order.
POSITION = ContextVar("position", default=0)
IN_DOUBT = "skips_in_doubt"  # the statistic for skips that may have lost other records too


@frozen
class Allowance:
    """How many bad records one step may pass over, in all its tasks together."""

    limit: int
    step: int
    covers_reading: bool = True  # Otherwise a record that cannot be read always fails the job.
    are_kept: bool = False  # They go to a folder, as `bad_records=` asks.
    timeout_s: float | None = None  # A call that takes longer makes its record a bad one.

    def check_total(self, metrics: Metrics) -> None:
        """Fail the job if the step's tasks have together skipped too many."""
        if (skipped := metrics.skipped.get(self.step, 0)) > self.limit:
            heading = f"Job failed: {skipped} bad records are more than skip_bad_records={self.limit} allows."
            raise TaskError("\n".join([heading, *metrics.notes[: min(self.limit + 1, 20)]]))
        if self.are_kept and skipped >= MOST_FIRST_BAD and self.any_good not in metrics.agreed:
            raise TaskError("\n".join([f"Job failed: all {skipped:,} records are bad.", *metrics.notes[:3]]))

    @property
    def any_good(self) -> str:
        """The name of the finding that some record of the step was good."""
        return f"{self.step} any good"

    def guard(self, task: TaskContext, *, is_reducer: bool = False, lanes: int = 0) -> "Guard | None":
        """Return the guard of the step's mapper or reducer, or None if this task needs none."""
        has_gpu = task.demand and GPU in task.demand.needs
        if not (lanes or self.timeout_s or has_gpu or task.assignment.has_crashed):
            return None
        from mapreduce.tasks.calling.guard import guard_of

        return guard_of(task, self.step, self.timeout_s, is_reducer=is_reducer, lanes=lanes)


class RecordJudge:
    """Judges the records that one operator cannot read or map. Each is skipped, or fails the job.

    An error advises skipping only once some record was good, since it is no remedy for an error on all.
    """

    def __init__(self, allowance: Allowance, mapper: Code, phase: str, task: TaskContext) -> None:
        self.may_skip = allowance.limit > 0
        # The operator sets these two, once a record has been read or mapped without error.
        self.any_read = False
        self.any_mapped = False
        self._allowance, self._mapper, self._phase, self._task = allowance, mapper, phase, task
        self._records = 0  # how many the mapper has been given
        self._failures = 0  # on how many of those it has failed

    def note_records(self, records: int) -> None:
        """Note that the mapper has been given so many more records, and that all have been judged."""
        self._records += records
        if not self._allowance.are_kept:
            return
        if self._records > self._failures:
            self._task.agreed[self._allowance.any_good] = b"yes"
        # A service may have been down, so a resume must not take such a task for finished.
        if self._task.side_effect in ("", _ALL_BAD):
            self._task.side_effect = _ALL_BAD if self._records == self._failures > 0 else ""

    @property
    def skipped(self) -> int:
        return self._task.skipped[self._allowance.step]

    def unreadable(self, place: str, reason: str) -> None:
        """Judge a record that the reader has rejected."""
        message = located(f"Job failed reading {place}\n{reason}", place)
        if not self._allowance.covers_reading and self.may_skip:
            raise TaskError(message)
        any_good = self.any_mapped or self.any_read or facts_of(place).get("follows_good", False)
        self._spend(place, reason, message, None, advises_skipping=any_good)
        if self._allowance.are_kept:
            facts = facts_of(place)
            self._keep(
                "read",
                place,
                reason,
                (None, facts["read_record"]() if "read_record" in facts else facts.get("record")),
            )
            if not any_good:
                self._check_start(message, None)

    def failed(
        self, place: str, error: BaseException, pair: Pair = (None, None), index: int | None = None
    ) -> None:
        """Judge a record on which the mapper has raised.

        If bad records are kept, it needs the record as it was read, and its `index` since `note_records`.
        """
        end_if_spoilt(error, self._task)
        message = self.described(place, error)
        if isinstance(error, NOT_A_RECORDS_FAULT):
            raise TaskError(message) from error
        is_a_slip = isinstance(error, NameError)  # That is a mistake in the code, so skipping is no remedy.
        self._spend(place, cause(error), message, error, advises_skipping=self.any_mapped and not is_a_slip)
        if self._allowance.are_kept:
            self._keep(
                "reduce" if self._phase == "reduce" else "map", place, cause(error, KEPT_ERROR_CHARS), pair
            )
            if index is not None and self._records + index == self._failures:
                self._check_start(message, error)
        self._failures += 1
        if overrides(self._mapper, "teardown"):  # A mapper that buffers records emits the last of them there.
            self._task.stats[IN_DOUBT] += 1
            if len(self._task.notes) < MAX_NOTES:
                self._task.notes[-1] += (
                    f" (If {type(self._mapper).__name__} holds records back for a later call, "
                    "the bad one may be among those, and they may all be lost.)"
                )

    def _keep(self, phase: str, place: str, reason: str, pair: Pair) -> None:
        """Put a bad record's line aside, for the task that writes the folder."""
        from mapreduce.formats.bad_records import line_of

        facts = facts_of(place)
        about = {"place": str(place), "path": facts.get("path"), "line": facts.get("line"), "phase": phase}
        line = line_of(about | {"error": reason}, *pair)
        self._task.blocks.append(ASIDE, dumps((POSITION.get(), self._allowance.step, line)))

    def _check_start(self, message: str, error: BaseException | None) -> None:
        """Fail the job if it has begun with too many bad records, given that none was good so far."""
        sees_the_start = self._task.attempt.task == 0 and not self._task.assignment.is_helper
        if sees_the_start and self.skipped >= MOST_FIRST_BAD:
            why = f"The first {MOST_FIRST_BAD} records are all bad, so the fault is probably not theirs."
            raise TaskError(located(f"{message}\n{why}", message)) from error

    def described(self, place: str, error: BaseException) -> str:
        """Return the message for an error of the mapper."""
        mapper = self._mapper
        if not isinstance(mapper, Composed):
            caller = mapper.label.caller if isinstance(mapper, Wrapper) else ""
            return describe(error, self._phase, place, self._task, caller)
        label = mapper.parts[-1].label  # If no part has raised the error, the last one's pair was refused.
        if mapper.failure and mapper.failure.error is error:
            label = mapper.parts[mapper.failure.part].label
            if mapper.failure.part:
                place = place_of_record(mapper.failure.record, facts_of(place).get("source", place))
        message = describe(error, self._phase, place, self._task, label.caller)
        return located(with_step(message, label.shown), message)

    def _spend(
        self, place: str, reason: str, message: str, error: BaseException | None, *, advises_skipping: bool
    ) -> None:
        """Skip the record and note `reason`, or fail the job with `message` if the allowance is used up."""
        task, allowance = self._task, self._allowance
        if self.skipped >= allowance.limit:
            lines = [message]
            if allowance.limit:
                lines.append(f"That is one more than skip_bad_records={allowance.limit} allows.")
            elif advises_skipping:
                lines.append(SKIP_HINT)
            raise TaskError(located("\n".join(lines), message)) from error
        task.skipped[allowance.step] += 1
        task.stats[SKIPPED] += 1
        if len(task.notes) < MAX_NOTES:
            task.notes.append(sendable(f"Skipped {place}: {reason}"))


class AllOrNothing:
    """Calls the user's code so that a call that fails leaves no counts behind."""

    def __init__(self, context: Context, task: TaskContext) -> None:
        self._context, self._task = context, task
        self._counts = Counter[str]()
        self._held = PairList(0, 0)

    def result_of(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return what the function returns, and only then add what it has counted to the task's counters."""
        count_into(self._counts, self._context)
        try:
            result = function(*arguments)
            for name, count in self._counts.items():
                self._task.counters[name] += count
            return result
        finally:
            self._counts.clear()
            count_into(self._task.counters, self._context)

    def listed(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return all the function's pairs as a list, so that a call that fails midway has emitted none."""
        pairs = function(*arguments)
        if pairs is None or type(pairs) is list:
            return pairs
        try:
            self._held.add_pairs(iterate_pairs(pairs))
        finally:
            pairs = self._held.take()
        return pairs
