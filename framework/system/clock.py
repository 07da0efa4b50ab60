"""The time that state machines are given."""

import time

_STARTED_AT = time.time() - time.monotonic()


def now() -> float:
    """Seconds since 1970, but never stepping when the system clock is set."""
    return _STARTED_AT + time.monotonic()
