"""Runs a mapper whose calls wait for a service, and emits their results in the order of the records.

The task's own thread reads records and emits pairs. The event loop has a `Caller` make the calls, and
meanwhile keeps house: it asks for permits, and saves the memo.
"""

import asyncio
import math
import queue
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, NoReturn, cast

from framework.errors import TaskError
from framework.executor.context import PROGRESS_EVERY_S
from framework.plan import CALLS, RETRIES
from framework.protocol.orders import Use
from framework.system.limits import raise_descriptor_limit
from mapreduce.config import BatchMapper
from mapreduce.context import (
    LOST_PATHS,
    PRESENT_CALL,
    SEVERAL_PATHS,
    CountsOfCalls,
    Withheld,
    count_into,
    use_context,
)
from mapreduce.core.native import Collector, Loop
from mapreduce.tasks.calling.errors import is_signal, nowhere, user_code
from mapreduce.tasks.calling.guard import Guard
from mapreduce.tasks.calling.holding import HeldRecords
from mapreduce.tasks.concurrent import threads
from mapreduce.tasks.concurrent.caller import Caller, Group, Piece, TurnedAway
from mapreduce.tasks.concurrent.gate import Gate
from mapreduce.tasks.concurrent.memo import OpenMemo
from mapreduce.tasks.concurrent.options import WIND_DOWN_S, CallOptions
from mapreduce.tasks.operators.base import MapOperator
from mapreduce.tasks.reuse.replaying import Mark, Outcome

ASK_EVERY_S = 0.02
SAVE_EVERY_S = 0.4
GROUP_BYTES = 2000  # about what a group takes besides its records and results
SPARE_GROUPS = 8  # So many are read ahead, besides one for each call in flight.
RECALLED = "recalled"  # the statistic for the results that came from a memo


class _Pending(NamedTuple):
    """A group whose results have yet to be emitted."""

    group: Group
    pieces: Future[list[Piece]]
    mark: Mark | None = None  # by which a savepoint is to know its result


class ConcurrentOperator(MapOperator):
    """Calls `map` or `map_batch` many times at once. `setup` and `teardown` go around the task."""

    _guard: Guard
    _is_reading = False
    _place: Callable[[], str] = staticmethod(nowhere)  # of the records whose pairs are being emitted

    def fill(self, out: Collector) -> Iterator[None]:
        """Map all the records into `out`, and pause after the pairs of each call."""
        raise_descriptor_limit()  # Each call may have a socket.
        count_into(CountsOfCalls(self._task.counters), self._context)
        self._context._find_by("path", self._present_path)
        self._context._find_by("paths", self._present_paths)
        self._setup()
        self._start()
        self._is_reading = True
        for group, rows in self._groups():
            self._take_up(group, rows)
            yield from self._emit_until(self._has_room, out)
        yield from self._emit_until(lambda: not self._pending, out)
        self._stop()
        self._place, self._is_reading = nowhere, False
        yield from self._teardown(self._mapper, out, nowhere, self._task, self._settings.call)
        self._task.stats["pairs_mapped"] += out.pairs

    def place(self, key: Any, origin: int) -> str:
        return self._place()

    def _present_path(self) -> str | None:
        if PRESENT_CALL.get() and isinstance(self._mapper, BatchMapper):
            raise Withheld(SEVERAL_PATHS)
        return self._present_paths()[0]

    def _present_paths(self) -> list[str | None]:
        """Return the files of the present call's records, or outside any call the one that is being read."""
        call = PRESENT_CALL.get()
        if not (call or self._is_reading):
            raise Withheld(
                "with concurrent calls, setup() and teardown() go around a task, and so know no file"
            )
        paths = call.paths if call else [self._stretch.path]
        if self._settings.is_dataset and None in paths:
            raise Withheld(LOST_PATHS)
        return paths

    def _show_path(self) -> None:
        """Leave the context as it is, since each call has its own record's file."""

    # The task's own thread

    def _start(self) -> None:
        """Make all that the calls need, and have the event loop begin to keep house."""
        settings, task, options = self._settings, self._task, cast(CallOptions, self._settings.calls)
        is_serial = not (settings.is_async or options.in_flight)
        self._at_once = 1 if is_serial or self._guard.is_on_trial else options.permits
        self._pending = deque[_Pending]()
        self._unfinished = self._pending_bytes = 0
        self._inbox = queue.SimpleQueue[threads.Work]()  # what the event loop asks of this thread
        self._threads = threads.Threads()
        self._memo = OpenMemo(settings.memo, task) if settings.memo else None
        has_jobs_first_call = task.attempt.task == 0 and self._guard.records == 0
        self._gate = Gate(options, self._at_once, threads.event_loop(), may_begin_at_once=has_jobs_first_call)
        submit: Callable[[threads.Work], None] | None = None
        if is_serial:  # A plain function that is given no `in_flight` need not be safe for threads.
            submit = self._inbox.put
        elif not settings.is_async:
            submit = self._threads.submit
        self._caller = Caller(
            self._mapper,
            self._gate,
            self._guard,
            self._memo,
            submit,
            retries=options.retries,
            may_skip=self._bad.may_skip,
            is_in_tasks_thread=is_serial,
        )
        self._earlier_stats = task.stats.copy()
        self._is_stopped = False
        self._ending = asyncio.Event()
        chores = [self._ask_for_permits()]
        if self._memo:
            chores.append(self._save(self._memo))
        if self._guard.timeout_s and not is_serial:
            chores.append(self._show_life(self._guard.timeout_s))
        self._chores = [threads.start(self._reporting(chore)) for chore in chores]
        task.cleanup.callback(self._stop)

    def _groups(self) -> Iterator[tuple[Group, Sequence[int]]]:
        """Yield each group, with the rows that a call is to get."""
        size = self._batch_size() if isinstance(self._mapper, BatchMapper) else 1
        records, memo = self._held_records(), self._settings.memo
        while batch := list(islice(records, size)):
            with user_code(self.phase, batch[0].__str__, self._task):
                digests = [memo.digest_of(each.key, each.value, each.path) for each in batch] if memo else ()
            group = Group(HeldRecords(batch), self._guard.number(len(batch)), digests)
            for rows, verdict in self._guard.runs(group.first, len(batch), group.held.original):
                if verdict:
                    self._add_done(group, Piece(rows, error=verdict))
                else:
                    yield group, rows
            self._task.reach(self._fraction_of(batch[-1].number + 1))

    def _take_up(self, group: Group, rows: Sequence[int]) -> None:
        """Take a group's results from a savepoint, or else submit it."""
        mark = None
        if not self._memo and (replay := self._replay_if_begun()):
            records = [(record.key, record.value) for record in group.held.records]
            mark = replay.mark(group.first, len(rows), records)
            if mark and (outcome := replay.earlier(mark)):
                self._add_done(group, Piece(rows, *outcome), mark)
                return
        self._submit(group, rows, mark)

    def _add_done(self, group: Group, piece: Piece, mark: Mark | None = None) -> None:
        pieces = Future[list[Piece]]()
        pieces.set_result([piece])
        self._pending.append(_Pending(group, pieces, mark))
        self._pending_bytes += GROUP_BYTES + group.held.size_bytes

    def _submit(self, group: Group, rows: Sequence[int], mark: Mark | None) -> None:
        """Have the event loop get a group's results, and tell this thread when it has."""

        def finished() -> None:
            self._unfinished -= 1
            self._pending_bytes += sum(piece.size_bytes for piece in pieces.result())

        use_context(self._context)
        pieces = threads.start(self._caller.pieces_of(group, rows))
        pieces.add_done_callback(lambda _: self._inbox.put(finished))
        self._pending.append(_Pending(group, pieces, mark))
        self._unfinished += 1
        self._pending_bytes += GROUP_BYTES + group.held.size_bytes

    def _has_room(self) -> bool:
        """Return whether to read another group. Results that wait behind a slow call take memory."""
        has_memory = self._pending_bytes < self.budget_bytes // 2 or not self._pending
        return has_memory and self._unfinished < 2 * self._at_once + SPARE_GROUPS

    def _emit_until(self, is_enough: Callable[[], bool], out: Collector) -> Iterator[None]:
        """Emit the results that are next in order, and wait for more until there is no need to."""
        while True:
            while not self._inbox.empty():
                self._inbox.get()()
            while self._pending and self._pending[0].pieces.done():
                yield from self._emit(self._pending.popleft(), out)
            self._report()
            if is_enough():
                return
            with suppress(queue.Empty):
                self._inbox.get(timeout=PROGRESS_EVERY_S)()

    def _emit(self, pending: _Pending, out: Collector) -> Iterator[None]:
        held = pending.group.held
        self._pending_bytes -= GROUP_BYTES + held.size_bytes
        for piece in pending.pieces.result():
            self._pending_bytes -= piece.size_bytes
            self._place = partial(held.place_of, piece.rows)
            if piece.error is not None:
                self._judge(pending.group, piece.rows, piece.error)
            else:
                if self._replay and pending.mark and len(piece.rows) == pending.mark.records:
                    # A paid call is worth saving however quick it was.
                    self._replay.save(pending.mark, Outcome(piece.pairs, piece.counts), call_s=math.inf)
                self._task.counters.update(piece.counts)
                self._bad.any_mapped = True
                loop = Loop(out)
                loop.emit(piece.pairs)
                yield from self._pauses(loop, self.phase, self._place, self._task)
            self._count_read(len(piece.rows))

    def _judge(self, group: Group, rows: Sequence[int], error: BaseException) -> None:
        """Skip the record whose calls have failed, or end the task."""
        if isinstance(error, TurnedAway):
            _end_as_told()
        if is_signal(error):
            raise error
        if len(rows) > 1:
            raise TaskError(self._bad.described(self._place(), error)) from error
        self._bad.failed(self._place(), error, group.held.original(rows[0]), index=0)

    def _report(self) -> None:
        counted = {CALLS: self._caller.calls, RETRIES: self._caller.retries}
        if self._memo:
            counted[RECALLED] = self._caller.recalled
        for name, count in counted.items():
            self._task.stats[name] = self._earlier_stats[name] + count
        self._task.advance(0)

    def _stop(self) -> None:
        """Begin no more calls. With a memo, wait for those in flight, and save all results."""
        if self._is_stopped:
            return
        self._is_stopped = True
        threads.call_on_loop(partial(self._gate.close_after, -1))
        deadline = time.monotonic() + WIND_DOWN_S
        while self._memo and self._gate.in_flight and time.monotonic() < deadline:
            with suppress(queue.Empty, TaskError):  # The task has its error already.
                self._inbox.get(timeout=ASK_EVERY_S)()
        for pending in self._pending:
            pending.pieces.cancel()
        threads.call_on_loop(self._ending.set)
        for chore in self._chores:
            chore.result()
        self._threads.close()
        self._guard.expect_nothing()
        self._task.permits(Use(pause_s=threads.call_on_loop(self._gate.use).pause_s))
        if self._memo:
            self._memo.save()

    # The event loop

    async def _reporting(self, chore: Any) -> None:
        """Do a chore, and have the task's thread raise any error of that."""
        outcome = await threads.awaited(chore)
        self._inbox.put(outcome.get)

    async def _ask_for_permits(self) -> None:
        """Keep the gate's permits up to date. End the task once it is told to wind down."""
        while not self._ending.is_set():
            permits = (await threads.run_by(self._threads.submit, self._task.permits, self._gate.use())).get()
            if permits is None:
                self._gate.close_after(-1)
                _end_as_told()
            self._gate.allow(permits)
            await self._pause(ASK_EVERY_S)

    async def _save(self, memo: OpenMemo) -> None:
        while not self._ending.is_set():
            await self._pause(SAVE_EVERY_S)
            (await threads.run_by(self._threads.submit, memo.save)).get()

    async def _show_life(self, timeout_s: float) -> None:
        """Keep putting the deadline off. A call that blocks the event loop then has the process ended."""
        while not self._ending.is_set():
            self._guard.expect_within(timeout_s)
            await self._pause(PROGRESS_EVERY_S)

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ending.wait(), seconds)


def _end_as_told() -> NoReturn:
    """End a task whose job has failed or is cancelled. Nobody sees the message."""
    raise TaskError("The attempt was stopped.")
