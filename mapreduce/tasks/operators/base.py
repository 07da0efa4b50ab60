"""What the operators for rows, batches and tables have in common."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from framework.executor.context import TaskContext
from mapreduce.config import BatchMapper, Mapper
from mapreduce.context import LOST_PATHS, Context, count_into, counts_of, use_context
from mapreduce.errors import in_file
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.columns.origins import Origins
from mapreduce.frozen import frozen
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.calling.bad_records import AllOrNothing, Allowance, RecordJudge
from mapreduce.tasks.calling.errors import nowhere, user_code
from mapreduce.tasks.calling.holding import HeldRecord
from mapreduce.tasks.calling.lifecycle import Invoke, attach_context, run_setup
from mapreduce.tasks.concurrent.options import CallOptions
from mapreduce.tasks.feeds.stretch import Reading, Stretch
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.reuse.savepoints import SAVEPOINT
from mapreduce.tasks.wrappers.base import remembers_records, runs_users_code

if TYPE_CHECKING:
    from mapreduce.storage.memos import Memo
    from mapreduce.tasks.reuse.replaying import Replay


@frozen
class MapSettings:
    """The options of the step that a mapper belongs to."""

    budget_bytes: int
    side_files: SideFiles
    allowance: Allowance
    phase: str = "map"  # as errors call it
    origins_label: int | None = None  # under which to note its columns, if a table will need their types
    column_origins: dict[str, bytes] | None = None  # what the job that persisted its input has noted of those
    is_dataset: bool = False  # The step is an operation on a dataset.
    fields: frozenset[str] | None = None  # the only fields that its records need, if the plan knows them
    is_fused: bool = False  # The mapper runs in the task of an earlier step.
    lends_values: bool = False  # A value that the mapper only passes on needs no copy.
    may_be_cut: bool = False  # Its input could be divided among tasks anywhere.
    calls: CallOptions | None = None  # With these, the mapper is called concurrently.
    is_async: bool = False
    memo: "Memo | None" = None

    @property
    def call(self) -> Invoke:
        """What calls the mapper's `setup` and the like. An async one may need its event loop there."""
        if not self.is_async:
            return operator.call
        from mapreduce.tasks.concurrent.threads import call_on_loop

        return call_on_loop

    def origins(self, task: TaskContext) -> Origins | None:
        """Return where to note the columns that the mapper's pairs are made from.

        Returns None if no table writer will ask for them.
        """
        if self.origins_label is None:
            return None
        origins = Origins(self.origins_label, task.agreed)
        origins.add_exported(self.column_origins or {})
        return origins


class MapOperator(Producer):
    """Calls one kind of mapper on stretches of records, wherever those come from."""

    _context: Context

    def __init__(self, mapper: Mapper, reading: Reading, settings: MapSettings, task: TaskContext) -> None:
        super().__init__(settings.phase, settings.budget_bytes)
        self._mapper, self._reading, self._settings, self._task = mapper, reading, settings, task
        self._context = attach_context(mapper, task, settings.side_files, is_fused=settings.is_fused)
        self._bad = RecordJudge(settings.allowance, mapper, settings.phase, task)
        self._all_or_nothing = AllOrNothing(self._context, task)
        lanes = settings.calls.permits if settings.calls else 0
        self._guard = (
            settings.allowance.guard(task, lanes=lanes) if lanes or runs_users_code(mapper) else None
        )
        self._stretch = Stretch(None, iter(()))
        self._batch: Batch | None = None
        self._records_done = 0
        self._savepoint = SAVEPOINT.get() if settings.may_be_cut and runs_users_code(mapper) else None
        self._replay: Replay | None = None

    def path(self) -> str:
        """Return the file that is being read, as a place for an error."""
        return in_file(self._stretch.path, "")

    def _stretches(self) -> Iterator[Stretch]:
        for stretch in self._reading(self._bad.unreadable):
            self._stretch, self._batch = stretch, None
            self._show_path()
            yield stretch

    def _show_path(self) -> None:
        """Give the context the file that is being read."""
        if self._has_lost_paths:
            self._context._withhold("path", LOST_PATHS)
        else:
            self._context.path = self._stretch.path

    @property
    def _has_lost_paths(self) -> bool:
        """Whether its records are a dataset's, and do not come straight from files."""
        return self._settings.is_dataset and self._stretch.path is None

    def _setup(self) -> None:
        use_context(self._context)
        with user_code("setup", self.path, self._task):
            # The random numbers of a fused step's task are those of its first step.
            run_setup(self._mapper, aside=self._settings.is_fused, call=self._settings.call)

    def _replay_if_begun(self) -> "Replay | None":
        """Return what saves and replays the mapper's calls, once the task has run for long enough."""
        if self._savepoint and self._savepoint.has_begun:
            from mapreduce.tasks.reuse.replaying import Replay

            if not remembers_records(self._mapper):
                self._replay = Replay(self._savepoint, self._settings.allowance.step, self._task)
            self._savepoint = None
        return self._replay

    def _replayed(self, function: Callable[..., Any], first: int, records: int, *arguments: Any) -> Any:
        """Call the mapper on some records, by way of any savepoint. `first` is their number in the task."""
        if not (replay := self._replay_if_begun()):
            return function(*arguments)
        mark = replay.mark(first, records, arguments)
        return replay.pairs_of(mark, partial(function, *arguments), self._context, self._setup_again)

    def _setup_again(self) -> None:
        """Call `setup` within a split, and leave its counts and random numbers as they are."""
        counts = counts_of(self._context)
        count_into(Counter(), self._context)
        with user_code("setup", self.path, self._task):
            run_setup(self._mapper, aside=True)
        count_into(counts, self._context)

    def _batch_size(self) -> int:
        """Return a BatchMapper's `batch_size`, which its setup may have changed."""
        size = cast(BatchMapper, self._mapper).batch_size
        with user_code("setup", nowhere, self._task):
            if type(size) is not int or size < 1:
                raise ValueError(f"batch_size must be a whole number from 1, not {size!r}")
        return size

    def _held_records(self) -> Iterator[HeldRecord]:
        """Yield the records of all the task's files."""
        for stretch in self._stretches():
            for batch in stretch.batches:
                self._batch = batch
                with user_code("the reader", self.path, self._task):
                    for number, (key, value) in enumerate(batch.records):
                        self._bad.any_read = True
                        yield HeldRecord(key, value, stretch.path, batch.place, number, batch.again)

    def _count_read(self, records: int) -> None:
        self._bad.note_records(records)
        self._records_done += records
        if self._stretch.is_job_input:
            self._task.stats["records_read"] += records

    def _fraction_of(self, records: int) -> float:
        """Return the share of the present batch that so many records are, or 0 if it shows no progress."""
        if not (self._batch and self._stretch.is_task_input):
            return 0
        length = self._batch.length or operator.length_hint(self._batch.records)
        return records / length if length else 0
