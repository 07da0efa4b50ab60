# Dates, datetimes and timedeltas as values: their fields, their limits, and their objects.
#
# A DATE is its ordinal. A DATETIME is the microseconds since the start of the ordinal 0, in UTC if it has a
# zone. A TIMEDELTA is its microseconds. A datetime stays an object if its fold is set, or if its zone has a
# name, has rules, or is not a whole number of quarter hours from UTC.

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memset

from mapreduce.core.inline.times cimport (
    DAY_US, SECOND_US, PyDateTime_DATE_GET_FOLD, PyDateTime_DATE_GET_HOUR, PyDateTime_DATE_GET_MICROSECOND,
    PyDateTime_DATE_GET_MINUTE, PyDateTime_DATE_GET_SECOND, PyDateTime_DELTA_GET_DAYS,
    PyDateTime_DELTA_GET_MICROSECONDS, PyDateTime_DELTA_GET_SECONDS, PyDateTime_GET_DAY, PyDateTime_GET_MONTH,
    PyDateTime_GET_YEAR, offset_microseconds, time_zone_of,
)
from mapreduce.core.leaves.evaluator cimport DATE, DATETIME, TIMEDELTA, Value
from mapreduce.core.leaves.evaluator cimport int_value, set_value  # in values.pxi

from datetime import date, datetime, timedelta, timezone


cdef extern from "datetime.h":
    """
    #define import_datetime_api() ((PyDateTime_IMPORT) ? 0 : -1)
    #define new_datetime(fields, zone) PyDateTimeAPI->DateTime_FromDateAndTime( \
        fields[0], fields[1], fields[2], fields[3], fields[4], fields[5], fields[6], zone, \
        PyDateTimeAPI->DateTimeType)
    """
    int import_datetime_api() except -1
    object new_datetime(int64_t* fields, object zone)
    object PyDate_FromDate(int year, int month, int day)
    object PyDelta_FromDSU(int days, int seconds, int microseconds)


cdef enum:
    YEAR, MONTH, DAY, HOUR, MINUTE, SECOND, MICROSECOND, CLOCK_FIELDS


cdef enum:
    LAST_ORDINAL = 3_652_059
    QUARTER_HOUR_S = 900
    # A zone is a number: one of these, or UTC_ZONE plus its offset in quarter hours.
    ODD_ZONE = -2
    NAIVE = 0
    UTC_ZONE = 96


cdef struct Clock:  # what a date or datetime reads
    int64_t fields[CLOCK_FIELDS]
    int zone


import_datetime_api()
cdef dict TIMEZONES = {NAIVE: None}  # the object of each zone that has been needed
cdef tuple last_timezone = (None, NAIVE)  # an object and its zone, since most data has only one


cdef inline bint is_time(Value* value) noexcept:
    return DATE <= value.tag <= TIMEDELTA


cdef inline bint has_day(Value* value) noexcept:
    return DATE <= value.tag <= DATETIME


cdef inline bint are_of_one_clock(Value* one, Value* other) noexcept:
    """Return whether two values are times that can be compared and subtracted."""
    return is_time(one) and one.tag == other.tag and (one.size == NAIVE) == (other.size == NAIVE)


cdef inline int64_t floor_quotient(int64_t number, int64_t positive) noexcept:
    return number // positive - (number % positive < 0)  # C rounds towards zero.


cdef inline int64_t offset_s(int zone) noexcept:
    return 0 if zone == NAIVE else (zone - UTC_ZONE) * QUARTER_HOUR_S


cdef inline int zone_at(int64_t seconds) noexcept:
    """Return the zone that has this offset, or ODD_ZONE."""
    if seconds % QUARTER_HOUR_S or not -86400 < seconds < 86400:
        return ODD_ZONE
    return UTC_ZONE + seconds // QUARTER_HOUR_S


cdef int zone_of(tzinfo) except -1:
    """Return the zone that a `tzinfo` or None stands for, or ODD_ZONE."""
    global last_timezone
    if tzinfo is None:
        return NAIVE
    if type(tzinfo) is not timezone:
        return ODD_ZONE
    if tzinfo is not last_timezone[0]:
        arguments = tzinfo.__getinitargs__()
        is_plain = len(arguments) == 1 and type(arguments[0]) is timedelta and not arguments[0].microseconds
        zone = zone_at(offset_microseconds(arguments[0]) // SECOND_US) if is_plain else ODD_ZONE
        last_timezone = tzinfo, zone
    return last_timezone[1]


cdef inline int64_t first_of_month(int64_t year, int64_t month) noexcept:
    """Return the ordinal of a month's first day. The month 13 is the next January."""
    if month < 3:  # Years are counted from March, so that a leap day comes last.
        year, month = year - 1, month + 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * (month - 3) + 2) // 5 - 305


cdef inline int64_t ordinal_in(Value* moment) noexcept:
    if moment.tag == DATE:
        return moment.to.integer
    return (moment.to.integer + offset_s(moment.size) * SECOND_US) // DAY_US


cdef Clock clock_of(Value* moment) noexcept:
    """Return the fields of a date or datetime."""
    cdef Clock clock
    cdef uint32_t days = ordinal_in(moment) + 305, day = days % 146097  # So many are in 400 years.
    cdef uint32_t year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    cdef uint32_t month = (5 * day + 2) // 153  # from March. Every five months have 153 days.
    clock.fields[YEAR] = 400 * (days // 146097) + year + (month >= 10)
    clock.fields[MONTH] = (month + 2) % 12 + 1
    clock.fields[DAY] = day - (153 * month + 2) // 5 + 1
    cdef int64_t time_us = 0
    if moment.tag == DATETIME:
        time_us = (moment.to.integer + offset_s(moment.size) * SECOND_US) % DAY_US
    cdef uint32_t seconds = time_us // SECOND_US
    clock.fields[HOUR], clock.fields[MINUTE] = seconds // 3600, seconds // 60 % 60
    clock.fields[SECOND], clock.fields[MICROSECOND] = seconds % 60, time_us % SECOND_US
    clock.zone = moment.size
    return clock


cdef inline Clock blank_clock() noexcept:
    """Return a naive clock whose fields are all 0."""
    cdef Clock clock
    memset(&clock, 0, sizeof(Clock))
    return clock


# Each of these sets a result and returns 1, or returns 0 if there is no such value.

cdef inline int set_date(Value* out, int64_t ordinal) noexcept:
    return 1 <= ordinal <= LAST_ORDINAL and set_value(out, int_value(ordinal, DATE))


cdef inline int set_datetime(Value* out, int64_t instant_us, int zone) noexcept:
    cdef int64_t local_us = instant_us + offset_s(zone) * SECOND_US
    if zone == ODD_ZONE or not DAY_US <= local_us < (LAST_ORDINAL + 1) * DAY_US:
        return 0
    out.tag, out.size, out.to.integer = DATETIME, zone, instant_us
    return 1


cdef inline int set_timedelta(Value* out, int64_t span_us) noexcept:
    """The limit lets any two times be added with no overflow."""
    return -(1LL << 61) < span_us < 1LL << 61 and set_value(out, int_value(span_us, TIMEDELTA))


cdef int set_clock(Value* out, int tag, Clock* clock) noexcept:
    """Set `out` to a DATE or a DATETIME."""
    cdef int64_t year = clock.fields[YEAR], month = clock.fields[MONTH], day = clock.fields[DAY]
    if not (1 <= year <= 9999 and 1 <= month <= 12 and 1 <= day <= 31):
        return 0
    cdef int64_t ordinal = first_of_month(year, month) + day - 1
    if day > 28 and ordinal >= first_of_month(year, month + 1):
        return 0
    if tag == DATE:
        return set_date(out, ordinal)
    cdef uint64_t hour = clock.fields[HOUR], minute = clock.fields[MINUTE], second = clock.fields[SECOND]
    if hour > 23 or minute > 59 or second > 59 or not 0 <= clock.fields[MICROSECOND] < SECOND_US:
        return 0
    cdef int64_t seconds = <int64_t>(3600 * hour + 60 * minute + second) - offset_s(clock.zone)
    return set_datetime(out, ordinal * DAY_US + seconds * SECOND_US + clock.fields[MICROSECOND], clock.zone)


cdef inline int set_timedelta_of(Value* out, int64_t days, int64_t seconds, int64_t microseconds) noexcept:
    """Set `out` to the timedelta that has these as its fields."""
    if not (-100_000_000 < days < 100_000_000 and 0 <= seconds < 86400 and 0 <= microseconds < SECOND_US):
        return 0
    return set_timedelta(out, days * DAY_US + seconds * SECOND_US + microseconds)


cdef int adopt_time(given, Value* out) except -1:
    """Set `out` to a date, datetime or timedelta. Return False for any other object."""
    cdef Clock clock
    if type(given) is timedelta:
        days, seconds = PyDateTime_DELTA_GET_DAYS(given), PyDateTime_DELTA_GET_SECONDS(given)
        return set_timedelta_of(out, days, seconds, PyDateTime_DELTA_GET_MICROSECONDS(given))
    cdef bint is_date = type(given) is date
    if not (is_date or type(given) is datetime):
        return False
    clock.fields[YEAR], clock.fields[MONTH] = PyDateTime_GET_YEAR(given), PyDateTime_GET_MONTH(given)
    clock.fields[DAY] = PyDateTime_GET_DAY(given)
    if is_date:
        return set_clock(out, DATE, &clock)
    clock.fields[HOUR] = PyDateTime_DATE_GET_HOUR(given)
    clock.fields[MINUTE] = PyDateTime_DATE_GET_MINUTE(given)
    clock.fields[SECOND] = PyDateTime_DATE_GET_SECOND(given)
    clock.fields[MICROSECOND] = PyDateTime_DATE_GET_MICROSECOND(given)
    clock.zone = zone_of(time_zone_of(given))
    return not PyDateTime_DATE_GET_FOLD(given) and set_clock(out, DATETIME, &clock)


cdef object time_object(Value* value):
    """Return the object of a date, datetime or timedelta."""
    cdef int64_t number = value.to.integer
    if value.tag == TIMEDELTA:
        return PyDelta_FromDSU(number // DAY_US, number % DAY_US // SECOND_US, number % SECOND_US)
    cdef Clock clock = clock_of(value)
    if value.tag == DATE:
        return PyDate_FromDate(clock.fields[YEAR], clock.fields[MONTH], clock.fields[DAY])
    zone = clock.zone
    if zone not in TIMEZONES:
        TIMEZONES[zone] = timezone(PyDelta_FromDSU(0, offset_s(clock.zone), 0))
    return new_datetime(clock.fields, TIMEZONES[zone])


cdef inline int weekday_of(int64_t ordinal) noexcept:
    """Return 0 for a Monday, and so on."""
    return (ordinal + 6) % 7


cdef int iso_week_of(int64_t ordinal, int64_t* year) noexcept:
    """Return a day's ISO week, and set the year that the week belongs to, which is its Thursday's."""
    cdef Value thursday = int_value(ordinal - weekday_of(ordinal) + 3, DATE)
    year[0] = clock_of(&thursday).fields[YEAR]
    return (thursday.to.integer - first_of_month(year[0], 1)) // 7 + 1
