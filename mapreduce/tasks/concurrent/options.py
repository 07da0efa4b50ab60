"""What a step's `in_flight`, `rate`, `retries` and `memo` ask of its tasks."""

from mapreduce.frozen import frozen

ASYNC_IN_FLIGHT = 64  # for `async def`, unless the step gives a number
# With no limit on calls in flight, permits only share the rate out, and pass on a service's wish for a pause.
UNLIMITED_PERMITS = 1024
# Each running task may begin one call early. So there is at most one for so many calls a second.
CALLS_PER_S_PER_TASK = 20
LEAST_TASKS = 2  # One can then go on while another waits for its last calls.
GUESSED_CALL_S = 1.0
WIND_DOWN_S = 60.0


@frozen
class CallOptions:
    """The limits on one step's calls, in the whole job."""

    in_flight: int | None
    rate_per_s: float | None
    retries: int
    memo: str | None  # its folder, as the user has named it
    has_async: bool  # whether any of the step's mappers is

    @property
    def permits(self) -> int:
        """How many equal shares of the limits there are. Each allows one call in flight."""
        return self.in_flight or (ASYNC_IN_FLIGHT if self.has_async else UNLIMITED_PERMITS)

    @property
    def expected_per_s(self) -> float | None:
        """A guess at how many calls will end in a second, or None if they are made one after another."""
        return self.rate_per_s or (
            self.permits / GUESSED_CALL_S if self.in_flight or self.has_async else None
        )

    @property
    def most_tasks(self) -> int:
        """How many of the step's tasks may run at once."""
        if self.rate_per_s is None:
            return self.permits
        return min(self.permits, max(LEAST_TASKS, int(self.rate_per_s / CALLS_PER_S_PER_TASK)))
