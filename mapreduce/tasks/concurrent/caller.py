"""Gets the results of some records: from the memo, or by as many tries as are allowed.

All of it runs on the event loop. A **group** is the records of one call: a batch, or a single record. `rows`
are positions in a group. A call that fails for good is made again on halves of its rows, to find the bad one.
"""

import asyncio
import inspect
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from framework.errors import Restart
from mapreduce.config import BatchMapper, Mapper, Pair
from mapreduce.context import PRESENT_CALL, Call
from mapreduce.core.errors import BadPair, iterate_pairs
from mapreduce.core.native import PairList
from mapreduce.core.pickling import dumps, loads
from mapreduce.tasks.calling.errors import NOT_A_RECORDS_FAULT, cause, is_signal
from mapreduce.tasks.calling.gpu_errors import spoils_gpu
from mapreduce.tasks.calling.guard import Guard
from mapreduce.tasks.calling.holding import HeldRecords
from mapreduce.tasks.concurrent import backoff
from mapreduce.tasks.concurrent.gate import Gate
from mapreduce.tasks.concurrent.memo import OpenMemo
from mapreduce.tasks.concurrent.threads import Ended, Work, awaited, ended, run_by
from mapreduce.tasks.wrappers.base import Wrapper


class Group(NamedTuple):
    """The records of one call."""

    held: HeldRecords
    first: int  # the number of the first among the task's records
    digests: Sequence[bytes]  # by which the memo knows each, if there is one


class Piece(NamedTuple):
    """What some of a group's rows have given, or the error that they have ended in."""

    rows: Sequence[int]
    pairs: Sequence[Pair] = ()
    counts: dict[str, Any] = {}  # noqa: RUF012
    error: BaseException | None = None
    size_bytes: int = 0

    @property
    def has_failed(self) -> bool:
        return self.error is not None  # An exception may count as false.

    @property
    def may_blame_records(self) -> bool:
        """Whether its error may come from a record or the service, so that another try may help."""
        return self.error is not None and not (
            is_signal(self.error) or isinstance(self.error, NOT_A_RECORDS_FAULT)
        )


class TurnedAway(BaseException):
    """A call was never made, since the task is ending."""


class Caller:
    """Makes one operator's calls, and counts them."""

    def __init__(
        self,
        mapper: Mapper,
        gate: Gate,
        guard: Guard,
        memo: OpenMemo | None,
        submit: Callable[[Work], None] | None,
        *,
        retries: int,
        may_skip: bool,
        is_in_tasks_thread: bool,
    ) -> None:
        """`submit` hands a call to the thread that is to make it. With none, it is made on the loop."""
        self.calls = self.retries = self.recalled = 0
        self._mapper, self._gate, self._guard, self._memo, self._submit = mapper, gate, guard, memo, submit
        self._most_retries, self._may_skip, self._is_in_tasks_thread = retries, may_skip, is_in_tasks_thread
        self._asked: dict[bytes, asyncio.Event] = {}  # by digest, the records whose calls are under way

    async def pieces_of(self, group: Group, rows: Sequence[int]) -> list[Piece]:
        """Return what these rows give, in order."""
        outcome = await awaited(
            self._memoised(group, rows, self._memo) if self._memo else self._search(group, rows)
        )
        pieces: list[Piece] = outcome.result or [Piece(rows, error=outcome.error)]
        if any(piece.has_failed and not (self._may_skip and piece.may_blame_records) for piece in pieces):
            self._gate.close_after(group.first)  # The job will fail, so later calls would be paid in vain.
        return pieces

    async def _memoised(self, group: Group, rows: Sequence[int], memo: OpenMemo) -> list[Piece]:
        """Call the mapper on the rows that the memo lacks, and then take each row's result from there."""
        await self._wait_for_equal_records([group.digests[row] for row in rows])
        missing = [row for row in rows if memo.get(group.digests[row]) is None]
        self.recalled += len(rows) - len(missing)
        with self._claiming({group.digests[row] for row in missing}):
            called = await self._search(group, missing) if missing else []
        failures = [piece for piece in called if piece.has_failed]
        failed = {row for piece in failures for row in piece.rows}
        kept = {row: memo.get(group.digests[row]) for row in rows if row not in failed}
        # A row has no result if the search has stopped before it, at an error that will end the job.
        pieces = [_recalled(row, result) for row, result in kept.items() if result]
        return sorted([*pieces, *failures], key=lambda piece: piece.rows[0])

    async def _wait_for_equal_records(self, digests: list[bytes]) -> None:
        while under_way := next((self._asked[each] for each in digests if each in self._asked), None):
            await under_way.wait()

    @contextmanager
    def _claiming(self, digests: set[bytes]) -> Iterator[None]:
        """Have equal records wait for as long as the block lasts."""
        done = asyncio.Event()
        self._asked |= dict.fromkeys(digests, done)
        try:
            yield
        finally:
            for digest in digests:
                del self._asked[digest]
            done.set()

    async def _search(self, group: Group, rows: Sequence[int]) -> list[Piece]:
        """Call the mapper on these rows, and if that fails for good, on each half of them."""
        piece = await self._retried(group, rows)
        if not piece.may_blame_records or len(rows) == 1 or group.held.are_lost:
            return [piece]
        pieces = await self._search(group, rows[: len(rows) // 2])
        if self._may_skip or not any(each.has_failed for each in pieces):
            pieces += await self._search(group, rows[len(rows) // 2 :])
        return pieces

    async def _retried(self, group: Group, rows: Sequence[int]) -> Piece:
        """Call the mapper until it succeeds or has had all its tries."""
        tries = 0
        while await self._gate.enter(group.first):
            tries += 1
            self.calls += 1
            self.retries += tries > 1
            try:
                piece = await self._tried(group, rows)
                pause_s = 0 if piece.error is None else backoff.retry_after_s(piece.error)
                self._gate.hold_back(pause_s)
                if self._memo and not piece.has_failed:
                    self._keep(group, piece, self._memo)
            finally:
                self._gate.leave()
            if not piece.may_blame_records or tries > self._most_retries or group.held.are_lost:
                return piece
            if not pause_s:
                await asyncio.sleep(backoff.delay_s(tries))
        return Piece(rows, error=TurnedAway())

    def _keep(self, group: Group, piece: Piece, memo: OpenMemo) -> None:
        """Add a call's result to the memo, for each of its records."""
        if not isinstance(self._mapper, BatchMapper):
            memo.add(group.digests[piece.rows[0]], dumps((piece.pairs, piece.counts)))
            return
        if len(piece.pairs) != len(piece.rows):
            raise BadPair(
                "with memo=, a batch must give one result for each record, in their order, "
                f"but {len(piece.rows)} gave {len(piece.pairs)}"
            )
        if piece.counts:
            raise BadPair(
                f"with memo=, a batch cannot count {min(piece.counts)!r}, since each of its records is "
                "kept by itself. Put the numbers in the results, and count them in the next step."
            )
        for row, pair in zip(piece.rows, piece.pairs, strict=True):
            memo.add(group.digests[row], dumps(([pair], {})))

    async def _tried(self, group: Group, rows: Sequence[int]) -> Piece:
        """Make one call."""
        call = Call(Counter(), [group.held.records[row].path for row in rows])
        PRESENT_CALL.set(call)
        keys, values = group.held.copies_of(rows)
        held = PairList(0, 0)
        lane = self._guard.begin(group.first + rows[0], rows[-1] - rows[0] + 1)
        outcome = await self._in_its_thread(self._call, keys, values, held)
        if outcome.result is not None:
            outcome = await self._within_time(awaited(self._finish(values, outcome.result, held)))
        if outcome.error is not None and spoils_gpu(outcome.error) and self._guard.may_restart:
            return Piece(rows, error=Restart(cause(outcome.error)))  # The lane stays marked.
        self._guard.end(lane)
        if outcome.error is not None:
            return Piece(rows, error=outcome.error)
        size_bytes = held.size_bytes
        return Piece(rows, held.take(), dict(call.counts), size_bytes=size_bytes)

    async def _in_its_thread(self, function: Callable[..., Any], *arguments: Any) -> Ended:
        if self._submit is None:
            return ended(function, *arguments)
        if self._is_in_tasks_thread:
            return await run_by(self._submit, self._guard.timed, function, *arguments)
        return await self._within_time(run_by(self._submit, function, *arguments))

    async def _within_time(self, coroutine: Coroutine[Any, Any, Ended]) -> Ended:
        """Wait for a call until its time is up. It is then cancelled, and not waited for."""
        if self._guard.timeout_s is None:
            return await coroutine
        running = asyncio.create_task(coroutine)
        try:
            done, _ = await asyncio.wait([running], timeout=self._guard.timeout_s)
        finally:
            running.cancel()
        return running.result() if done else Ended(error=self._guard.timeout_error())

    def _call(self, keys: list[Any], values: list[Any], held: PairList) -> Any:
        """Call the user's function. Add its pairs, or return its result if that has yet to be awaited."""
        mapper = self._mapper
        if isinstance(mapper, Wrapper):
            result = mapper.function(values if isinstance(mapper, BatchMapper) else values[0])
        elif isinstance(mapper, BatchMapper):
            result = mapper.map_batch(keys, values)
        else:
            result = mapper.map(keys[0], values[0])
        if inspect.isawaitable(result) or isinstance(result, AsyncIterator):
            return result
        self._add(values, result, held)
        return None

    async def _finish(self, values: list[Any], result: Any, held: PairList) -> None:
        """Await a result, and add its pairs."""
        if self._guard.timeout_s and not self._is_in_tasks_thread:
            # Calls that block the loop one after another are each in time, and yet hold up all else.
            self._guard.expect_within(self._guard.timeout_s)
        if inspect.isawaitable(result):
            result = await result
        if not isinstance(result, AsyncIterator):
            self._add(values, result, held)
        elif isinstance(self._mapper, Wrapper) and not self._mapper.gives_several:
            raise BadPair("a function that yields gives several records, so it needs flat_map()")
        else:
            async for item in result:
                self._add(values, [item], held)

    def _add(self, values: list[Any], result: Any, held: PairList) -> None:
        if isinstance(self._mapper, Wrapper):
            result = cast(Any, self._mapper).pairs_of(values[0], result)
        if result is not None:
            held.add_pairs(iterate_pairs(result))


def _recalled(row: int, result: bytes) -> Piece:
    pairs, counts = loads(result)
    return Piece([row], pairs, counts, size_bytes=len(result))
