# The operations that make, read and add dates, datetimes and timedeltas. stamps.pxi has those on their texts.

from libc.math cimport floor, nearbyint
from libc.stdint cimport int64_t

from mapreduce.core.inline.cells cimport is_word
from mapreduce.core.inline.python cimport product_overflows, sum_overflows
from mapreduce.core.inline.times cimport DAY_US, EPOCH_US, SECOND_US
from mapreduce.core.leaves.evaluator cimport DATE, DATETIME, INT, NONE, OBJECT, TIMEDELTA, Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport (  # in calendar.pxi
    CLOCK_FIELDS, DAY, HOUR, NAIVE, ODD_ZONE, UTC_ZONE, Clock, are_of_one_clock, blank_clock, clock_of,
    floor_quotient, has_day, is_time, iso_week_of, ordinal_in, set_clock, set_date, set_datetime,
    set_timedelta, weekday_of, zone_of,
)
from mapreduce.core.leaves.evaluator cimport fits_a_float, real_in  # in comparing.pxi
from mapreduce.core.leaves.evaluator cimport Shape, new_instance  # in instances.pxi
from mapreduce.core.leaves.evaluator cimport ANY, count_of, define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, int_value, is_number, is_text, set_float, set_int, span_in,
)

from mapreduce.core.shapes import ISO_CALENDAR_FIELDS, iso_calendar_date


cdef Shape ISO_CALENDAR = Shape(ISO_CALENDAR_FIELDS, iso_calendar_date, True, None)


cdef inline int zone_in(Value* tzinfo) except -1:
    if tzinfo.tag == NONE:
        return NAIVE
    return zone_of(<object>tzinfo.to.object) if tzinfo.tag == OBJECT else ODD_ZONE


cdef int change_clock(Clock* clock, int64_t position, Value* argument) except -1:
    """Set what `datetime` takes at this position. Return False if the argument is of another type."""
    if position == CLOCK_FIELDS:
        clock.zone = zone_in(argument)
        return True
    if not (0 <= position < CLOCK_FIELDS and argument.tag == INT):
        return False
    clock.fields[position] = argument.to.integer
    return True


cdef int op_new_datetime(Arena arena, Value** args, Value* out) except -1:
    cdef Clock clock = blank_clock()
    cdef size_t position
    for position in range(count_of(args)):
        if not change_clock(&clock, position, args[position]):
            return 0
    return set_clock(out, DATETIME, &clock)


cdef int op_new_date(Arena arena, Value** args, Value* out) except -1:
    return op_new_datetime(arena, args, out) and set_date(out, ordinal_in(out))


cdef int op_replace_fields(Arena arena, Value** args, Value* out) except -1:
    """Do `replace`. The moment is followed by each field's position and its new value, in turn."""
    if not has_day(args[0]):
        return 0
    cdef Clock clock = clock_of(args[0])
    cdef size_t index
    for index in range(1, count_of(args) - 1, 2):
        if args[0].tag == DATE and args[index].to.integer > DAY:
            return 0
        if not change_clock(&clock, args[index].to.integer, args[index + 1]):
            return 0
    return set_clock(out, args[0].tag, &clock)


cdef int op_new_timedelta(Arena arena, Value** args, Value* out) except -1:
    cdef int64_t[7] units_us = [DAY_US, SECOND_US, 1, 1000, 60 * SECOND_US, 3600 * SECOND_US, 7 * DAY_US]
    cdef int64_t term = 0, total = 0
    cdef size_t index
    for index in range(count_of(args)):
        if args[index].tag != INT or product_overflows(args[index].to.integer, units_us[index], &term):
            return 0
        if sum_overflows(total, term, &total):
            return 0
    return set_timedelta(out, total)


cdef inline int set_in_zone(Value* out, int64_t instant_us, Value* tzinfo) except -1:
    """Set `out` to an instant in a zone. Python goes by way of UTC, so it must be a datetime there too."""
    cdef Value in_utc
    cdef int zone = zone_in(tzinfo)
    if zone == NAIVE or not set_datetime(&in_utc, instant_us, UTC_ZONE):
        return 0
    return set_datetime(out, instant_us, zone)


cdef int op_fromtimestamp(Arena arena, Value** args, Value* out) except -1:
    if not (is_number(args[0]) and 0 <= real_in(args[0]) < 1e11):
        return 0
    cdef double whole = floor(real_in(args[0])), fraction = real_in(args[0]) - whole
    cdef int64_t since_us = <int64_t>whole * SECOND_US + <int64_t>nearbyint(fraction * 1e6)
    return set_in_zone(out, EPOCH_US + since_us, args[1])


cdef inline bint is_aware(Value* moment) noexcept:
    return moment.tag == DATETIME and moment.size != NAIVE


cdef int op_astimezone(Arena arena, Value** args, Value* out) except -1:
    return is_aware(args[0]) and set_in_zone(out, args[0].to.integer, args[1])


cdef inline int set_ratio(Value* out, int64_t dividend, int64_t divisor) noexcept:
    """Divide two integers as `/` does, if both are floats exactly."""
    cdef Value one = int_value(dividend, INT), other = int_value(divisor, INT)
    if not (divisor and fits_a_float(&one) and fits_a_float(&other)):
        return 0
    return set_float(out, <double>dividend / <double>divisor)


cdef int op_timestamp(Arena arena, Value** args, Value* out) except -1:
    return is_aware(args[0]) and set_ratio(out, args[0].to.integer - EPOCH_US, SECOND_US)


cdef int op_total_seconds(Arena arena, Value** args, Value* out) except -1:
    return args[0].tag == TIMEDELTA and set_ratio(out, args[0].to.integer, SECOND_US)


cdef tuple CLOCK_NAMES = (b"year", b"month", b"day", b"hour", b"minute", b"second", b"microsecond")


cdef int op_field_of_time(Arena arena, Value** args, Value* out) except -1:
    if not (is_time(args[0]) and is_text(args[1])):
        return 0
    cdef Span name = span_in(args[1])
    cdef int position
    if args[0].tag != TIMEDELTA:
        for position in range(HOUR if args[0].tag == DATE else CLOCK_FIELDS):
            if is_word(name, <bytes>CLOCK_NAMES[position]):
                return set_int(out, clock_of(args[0]).fields[position])
        return 0
    cdef int64_t days = floor_quotient(args[0].to.integer, DAY_US)
    cdef int64_t rest_us = args[0].to.integer - days * DAY_US
    if is_word(name, b"days"):
        return set_int(out, days)
    if is_word(name, b"seconds"):
        return set_int(out, rest_us // SECOND_US)
    return is_word(name, b"microseconds") and set_int(out, rest_us % SECOND_US)


cdef int op_date_of(Arena arena, Value** args, Value* out) except -1:
    return args[0].tag == DATETIME and set_date(out, ordinal_in(args[0]))


cdef int op_toordinal(Arena arena, Value** args, Value* out) except -1:
    return has_day(args[0]) and set_int(out, ordinal_in(args[0]))


cdef int op_weekday(Arena arena, Value** args, Value* out) except -1:
    return has_day(args[0]) and set_int(out, weekday_of(ordinal_in(args[0])))


cdef int op_isoweekday(Arena arena, Value** args, Value* out) except -1:
    return has_day(args[0]) and set_int(out, weekday_of(ordinal_in(args[0])) + 1)


cdef int op_isocalendar(Arena arena, Value** args, Value* out) except -1:
    if not has_day(args[0]):
        return 0
    cdef int64_t year = 0, ordinal = ordinal_in(args[0])
    cdef Value* fields = new_instance(arena, ISO_CALENDAR, out)
    set_int(&fields[1], iso_week_of(ordinal, &year))
    set_int(&fields[0], year)
    return set_int(&fields[2], weekday_of(ordinal) + 1)


cdef inline int set_shifted(Value* out, Value* time, Value* span, int sign) noexcept:
    """Set `out` to a time plus or minus a timedelta. A date takes only the timedelta's `days`."""
    if not (is_time(time) and span.tag == TIMEDELTA):
        return 0
    if time.tag == DATE:
        return set_date(out, time.to.integer + sign * floor_quotient(span.to.integer, DAY_US))
    if time.tag == DATETIME:
        return set_datetime(out, time.to.integer + sign * span.to.integer, time.size)
    return set_timedelta(out, time.to.integer + sign * span.to.integer)


cdef int op_add_times(Arena arena, Value** args, Value* out) except -1:
    return set_shifted(out, args[0], args[1], 1) or set_shifted(out, args[1], args[0], 1)


cdef int op_subtract_times(Arena arena, Value** args, Value* out) except -1:
    if not are_of_one_clock(args[0], args[1]):
        return set_shifted(out, args[0], args[1], -1)
    cdef int64_t difference = args[0].to.integer - args[1].to.integer
    return set_timedelta(out, difference * DAY_US if args[0].tag == DATE else difference)


cdef int op_divide_times(Arena arena, Value** args, Value* out) except -1:
    if not (args[0].tag == TIMEDELTA and args[1].tag == TIMEDELTA):
        return 0
    return set_ratio(out, args[0].to.integer, args[1].to.integer)


define("date", op_new_date, 3, 3)
define("datetime", op_new_datetime, 3, 8)
define("timedelta", op_new_timedelta, 0, 7)
define("replace_fields", op_replace_fields, 1, ANY)
define("datetime.fromtimestamp", op_fromtimestamp, 2, 2)
define("getattr", op_field_of_time, 2, 2)
define("add", op_add_times, 2, 2)
define("iadd", op_add_times, 2, 2)
define("sub", op_subtract_times, 2, 2)
define("truediv", op_divide_times, 2, 2)
define(".astimezone", op_astimezone, 2, 2)
define(".timestamp", op_timestamp, 1, 1)
define(".total_seconds", op_total_seconds, 1, 1)
define(".date", op_date_of, 1, 1)
define(".toordinal", op_toordinal, 1, 1)
define(".weekday", op_weekday, 1, 1)
define(".isoweekday", op_isoweekday, 1, 1)
define(".isocalendar", op_isocalendar, 1, 1)
