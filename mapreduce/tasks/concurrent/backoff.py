"""Says how long to wait before a call that has raised is made again."""

import math
import random
import time
from contextlib import suppress
from datetime import timedelta
from email.utils import mktime_tz, parsedate_tz
from typing import Any

FIRST_DELAY_S = 0.5
LONGEST_DELAY_S = 60.0
LONGEST_HOLD_S = 24 * 3600.0
_JITTER = random.SystemRandom()  # The task's own random numbers must not depend on its failures.


def delay_s(failures: int) -> float:
    """Return the pause after so many failures. It is uneven, so that calls that failed together part ways."""
    return min(FIRST_DELAY_S * 2.0 ** min(failures - 1, 30), LONGEST_DELAY_S) * _JITTER.uniform(0.5, 1)


def retry_after_s(error: BaseException) -> float:
    """Return the pause that an error asks for, by itself or by its response's `Retry-After`, or else 0."""
    asked = [getattr(error, "retry_after", None)]
    for holder in (getattr(error, "response", None), error):
        with suppress(AttributeError, TypeError):
            headers = holder.headers.items()  # type: ignore[union-attr]
            asked += [value for name, value in headers if name.lower() == "retry-after"]
    return min(max(map(_seconds_in, asked)), LONGEST_HOLD_S)


def _seconds_in(value: Any) -> float:
    """Return the seconds in a number or a `timedelta`, or those until an HTTP date. All else gives 0."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    with suppress(TypeError, ValueError):
        return 0 if math.isnan(float(value)) else max(0, float(value))
    date = parsedate_tz(value) if isinstance(value, str) else None
    return max(0, mktime_tz(date) - time.time()) if date else 0
