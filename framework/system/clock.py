"""The time that state machines are given."""

import time

_STARTED_AT = time.time() - time.monotonic()


def now() -> float:
    """Return the seconds since 1970, which do not jump when the system clock is set."""
    return _STARTED_AT + time.monotonic()
