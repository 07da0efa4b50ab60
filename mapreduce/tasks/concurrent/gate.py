"""Lets a task's calls begin, in the order of their records, as its share of the step's limits allows.

Each permit allows one call in flight, and an equal share of the rate. That share is earned as **credit**
before a call begins, so a task that has just started or gained permits has no burst.
"""

import asyncio
import heapq
import math
from itertools import count

from framework.protocol.orders import Use
from mapreduce.tasks.concurrent.options import CallOptions

CATCH_UP_S = 0.02  # A timer may be so late without any loss of rate.


class Gate:
    """Holds the calls that wait, and counts those in flight. Only the event loop's thread may use it."""

    def __init__(
        self,
        options: CallOptions,
        most_at_once: int,
        loop: asyncio.AbstractEventLoop,
        *,
        may_begin_at_once: bool,
    ) -> None:
        self.in_flight = 0
        self._credit = 1.0 if may_begin_at_once else 0.0
        self._options, self._most_at_once, self._loop = options, most_at_once, loop
        self._permits = 0
        self._waiting: list[tuple[int, int, asyncio.Future[bool]]] = []  # by record, and then by arrival
        self._arrivals = count()
        self._last_record = math.inf  # No call is let through for any after this one.
        self._earned_at = self._held_until = loop.time()
        self._told_pause_s: float | None = 0  # what was left of the latest pause when `use` first saw it
        self._timer: asyncio.TimerHandle | None = None

    async def enter(self, record: int) -> bool:
        """Wait until a call for the record with this number may begin. Return False if it never may."""
        if record > self._last_record:
            return False
        admitted = self._loop.create_future()
        heapq.heappush(self._waiting, (record, next(self._arrivals), admitted))
        self._admit()
        return await admitted  # type: ignore[no-any-return]

    def leave(self) -> None:
        """Note that a call has ended."""
        self.in_flight -= 1
        self._admit()

    def allow(self, permits: int) -> None:
        """Take in how many permits the task has."""
        self._earn()
        self._permits = permits
        self._admit()

    def hold_back(self, seconds: float) -> None:
        """Let no call begin for this long."""
        if seconds and self._loop.time() + seconds > self._held_until:
            self._held_until, self._told_pause_s = self._loop.time() + seconds, None

    def close_after(self, record: int) -> None:
        """Turn away all calls for later records than this."""
        self._last_record = min(self._last_record, record)
        for later, _, admitted in self._waiting:
            if later > record:
                admitted.set_result(False)
        self._waiting = sorted(each for each in self._waiting if each[0] <= record)

    def use(self) -> Use:
        """Return what the tracker needs to know in order to deal the permits."""
        if self._told_pause_s is None:
            self._told_pause_s = max(0, self._held_until - self._loop.time())
        return Use(
            wanted=self._options.permits if self._waiting else self.in_flight,
            held=max(self._permits, self.in_flight),
            pause_s=self._told_pause_s,
        )

    def _rate_per_s(self) -> float:
        assert self._options.rate_per_s
        return self._options.rate_per_s * self._permits / self._options.permits

    def _earn(self) -> None:
        """Add the credit that has been earned since the last time."""
        now = self._loop.time()
        if self._options.rate_per_s is None:
            self._credit = math.inf
        else:
            rate_per_s = self._rate_per_s()
            earned = rate_per_s * (now - self._earned_at)
            self._credit = min(self._credit + earned, 1 + rate_per_s * CATCH_UP_S)
        self._earned_at = now

    def _admit(self) -> None:
        """Let through all the calls that may begin now, and set a timer if only time holds up the next."""
        if self._timer:
            self._timer.cancel()
        self._earn()
        while self._waiting and self.in_flight < min(self._permits, self._most_at_once):
            wait_s = self._held_until - self._loop.time()
            if self._credit < 1:
                wait_s = max(wait_s, (1 - self._credit) / self._rate_per_s())
            if wait_s > 0:
                self._timer = self._loop.call_later(wait_s, self._admit)
                return
            self._credit -= 1
            self.in_flight += 1
            heapq.heappop(self._waiting)[2].set_result(True)
