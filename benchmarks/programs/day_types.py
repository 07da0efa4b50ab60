"""Turns a day into an object of the type that `DAY_TYPE` names, for typed_keys.py and typed_values.py."""

import os
from datetime import datetime
from decimal import Decimal
from functools import cache
from zoneinfo import ZoneInfo

Day = datetime | Decimal


@cache  # Otherwise the types' own parsers would be compared, and not their way through the shuffle.
def typed(day: str) -> Day:
    match os.environ["DAY_TYPE"]:
        case "naive":
            return datetime.fromisoformat(day)
        case "offset":
            return datetime.fromisoformat(f"{day}T00:00+02:00")
        case "zoneinfo":
            return datetime.fromisoformat(day).replace(tzinfo=ZoneInfo("Europe/Paris"))
        case _:
            return Decimal(day.replace("-", "")).scaleb(-2)


def as_text(day: Day) -> str:
    """Return the day as YYYYMMDD, whatever its type."""
    return f"{day:%Y%m%d}" if isinstance(day, datetime) else str(day).replace(".", "")
