"""Reads dates and times as databases and spreadsheets write them, with no guess at day and month."""

import re
from datetime import UTC, date, datetime, timedelta, timezone

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAYS = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<first>\d\d?)([-/.])(?P<second>\d\d?)\2(?P<year>\d{4})",
        r"(?P<day>\d\d?)([- ])(?P<name>[a-z]{3,9})\2(?P<year>\d{4})",
        r"(?P<name>[a-z]{3,9}) (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
# Digits past the microsecond must be zeros, since a datetime would lose them.
_TIME = re.compile(
    r"(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,6})0*)?)?"
    r"(?:[ \u202f]?(?P<half>[AP])M)? ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?[0-5]\d(?::[0-5]\d)?)?)?",
    re.ASCII | re.IGNORECASE,
)
_USUAL = re.compile(
    r"\d{4}-\d\d-\d\d[ T][0-2]\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[-+]\d\d(?::[0-5]\d)?)?", re.ASCII
)
_CLOCK = re.compile("%[HIMSfpXcz]")


class Ambiguous(ValueError):
    """Says that a date's day and month could be swapped."""


def date_in(text: str) -> date | None:
    """Return the date that a text names, or None if it names none or has a time of day but midnight."""
    moment = datetime_in(text)
    return moment.date() if moment and moment == datetime(moment.year, moment.month, moment.day) else None


def datetime_in(text: str) -> datetime | None:
    """Return the time that a text names, or None if it names none. It has a zone if the text has."""
    try:
        if _USUAL.fullmatch(text):
            return datetime.fromisoformat(text)
        day = next(filter(None, (pattern.match(text) for pattern in _DAYS)), None)
        if not day:
            return None
        if day.end() == len(text):
            return _midnight(day.groupdict())
        time = _TIME.fullmatch(text, day.end())
        return _on(_midnight(day.groupdict()), time.groupdict()) if time else None
    except Ambiguous:
        raise
    except ValueError:
        return None


def _midnight(parts: dict[str, str]) -> datetime:
    if "name" in parts:
        month = [name.startswith(parts["name"].lower()) for name in _MONTHS].index(True) + 1
        day = int(parts["day"])
    elif "month" in parts:
        month, day = int(parts["month"]), int(parts["day"])
    else:
        # One that is over 12 must be the day.
        month, day = sorted([int(parts["first"]), int(parts["second"])])
        if 0 < month < day <= 12:
            raise Ambiguous
    return datetime(int(parts["year"]), month, day)


def _on(midnight: datetime, time: dict[str, str]) -> datetime:
    hour = int(time["hour"])
    if time["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + 12 * (time["half"].upper() == "P")
    seconds, microseconds = int(time["second"] or 0), int((time["fraction"] or "").ljust(6, "0"))
    return midnight.replace(
        hour=hour,
        minute=int(time["minute"]),
        second=seconds,
        microsecond=microseconds,
        tzinfo=_zone(time["zone"]),
    )


def _zone(text: str | None) -> timezone | None:
    if not text or text.isalpha():
        return UTC if text else None
    digits = text[1:].replace(":", "").ljust(6, "0")
    offset = timedelta(hours=int(digits[:2]), minutes=int(digits[2:4]), seconds=int(digits[4:]))
    return timezone(-offset if text[0] == "-" else offset)


def is_format(kind: object) -> bool:
    """Return whether a column's type is given as a format of `strptime`."""
    if not (isinstance(kind, str) and re.search("%[Yyxc]", kind)):
        return False
    try:
        datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(kind), kind)
    except (ValueError, re.error):  # It has a directive that Python lacks, or one twice.
        return False
    return True


def type_of_format(form: str) -> type:
    return datetime if _CLOCK.search(form) else date


def by_format(text: str, form: str) -> date | None:
    """Return the date or time that a text names in this format, or None if it names none."""
    try:
        moment = datetime.strptime(text, form)
    except ValueError:
        return None
    return moment if type_of_format(form) is datetime else moment.date()
