"""Passes permits between the tracker and one running attempt. tracker/permits.py deals them."""

import threading
from collections.abc import Callable

from msgspec.structs import replace

from framework.protocol.orders import Allow, Holding, Use


class Permits:
    """Holds what the tracker allows an attempt, and what that has said of its use. Any thread may call it."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self.holding = Holding()
        self._changed = changed
        self._must_stop = False
        self._lock = threading.Lock()

    def obey(self, order: Allow) -> None:
        with self._lock:
            self._must_stop |= order.must_stop
            self._become(replace(self.holding, allowed=order.permits))

    def exchange(self, use: Use) -> int | None:
        """Take in the attempt's use, and return how many permits it has, or None if it is to wind down."""
        with self._lock:
            # From now on it may use all that it is told of, whatever the tracker orders before it asks again.
            allowed = self.holding.allowed
            self._become(Holding(allowed, replace(use, held=max(use.held, allowed))))
            return None if self._must_stop else allowed

    def _become(self, holding: Holding) -> None:
        if holding != self.holding:
            self.holding = holding
            self._changed()
