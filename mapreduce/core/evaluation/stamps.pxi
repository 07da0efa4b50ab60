# Dates and datetimes from text, and as text. Only the spellings that every Python reads alike are known.

from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t

from mapreduce.core.inline.buffers cimport (
    equal, filled, put, put_byte, skip_blanks, span_of, take_byte, take_if,
)
from mapreduce.core.inline.cells cimport POWERS_OF_TEN, take_digits
from mapreduce.core.inline.python cimport PyTuple_GET_ITEM
from mapreduce.core.inline.times cimport SECOND_US
from mapreduce.core.leaves.evaluator cimport ASCII, DATE, DATETIME, Value
from mapreduce.core.native cimport Buffer, Span
from mapreduce.core.leaves.evaluator cimport (  # in calendar.pxi
    CLOCK_FIELDS, DAY, HOUR, MICROSECOND, MINUTE, MONTH, NAIVE, SECOND, UTC_ZONE, YEAR, Clock, blank_clock,
    clock_of, first_of_month, has_day, iso_week_of, offset_s, ordinal_in, set_clock, weekday_of, zone_at,
)
from mapreduce.core.leaves.evaluator cimport define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport Arena, is_text, span_in  # in values.pxi


cdef extern from "locale.h":
    const int LC_TIME
    const char* setlocale(int category, const char* name)


cdef tuple MONTH_NAMES = tuple(
    b"January February March April May June July August September October November December".split()
)
cdef tuple DAY_NAMES = tuple(b"Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split())


cdef inline bint has_english_names() noexcept:
    """Return whether times are in the C locale, as they are until a program sets another."""
    cdef const char* name = setlocale(LC_TIME, NULL)
    return name != NULL and name[0] == c"C" and (name[1] == 0 or name[1] == c".")


cdef inline Span name_at(tuple names, size_t index, bint is_short) noexcept:
    cdef Span name = span_of(<bytes>PyTuple_GET_ITEM(names, index))
    return Span(name.data, 3 if is_short else name.size)


cdef inline int field_for(uint8_t directive) noexcept:
    """Return which of a clock's fields a directive stands for, or CLOCK_FIELDS for any other."""
    if directive in b"Yy":
        return YEAR
    if directive in b"mbB":
        return MONTH
    if directive == c"d":
        return DAY
    if directive == c"H":
        return HOUR
    if directive == c"M":
        return MINUTE
    if directive == c"S":
        return SECOND
    return MICROSECOND if directive == c"f" else CLOCK_FIELDS


# Reading. Each of these takes from the front of a span, and returns whether it could.

cdef inline bint take_padded(Span* rest, size_t width, int64_t* number) noexcept:
    """Take exactly so many digits."""
    cdef uint64_t digits = 0
    cdef Span front = Span(rest.data, width)
    if rest.size < width or take_digits(&front, &digits) != width:
        return False
    rest[0], number[0] = Span(front.data, rest.size - width), digits
    return True


cdef inline bint take_microseconds(Span* rest, int64_t* number) noexcept:
    """Take the digits that follow the point of the seconds."""
    cdef uint64_t digits = 0
    cdef size_t count = take_digits(rest, &digits)
    if not 1 <= count <= 6:
        return False
    number[0] = digits * <uint64_t>POWERS_OF_TEN[6 - count]
    return True


cdef bint take_zone(Span* rest, int* zone) noexcept:
    """Take Z, or an offset of hours and minutes that has no seconds after it."""
    cdef int64_t hours = 0, minutes = 0
    if take_if(rest, c"Z"):
        zone[0] = UTC_ZONE
        return True
    cdef int sign = -1 if take_if(rest, c"-") else take_if(rest, c"+")
    if not (sign and take_padded(rest, 2, &hours)):
        return False
    take_if(rest, c":")
    if not take_padded(rest, 2, &minutes) or minutes > 59 or (rest.size and c"0" <= rest.data[0] <= c":"):
        return False
    zone[0] = zone_at(sign * (3600 * hours + 60 * minutes))
    return True


cdef bint take_month_name(Span* rest, bint is_short, int64_t* month) noexcept:
    cdef Span name
    cdef size_t index
    for index in range(12):
        name = name_at(MONTH_NAMES, index, is_short)
        if name.size <= rest.size and equal(Span(rest.data, name.size), name):
            rest[0], month[0] = Span(rest.data + name.size, rest.size - name.size), index + 1
            return has_english_names()
    return False


cdef inline bint take_iso_day(Span* rest, Clock* clock) noexcept:
    return (
        take_padded(rest, 4, &clock.fields[YEAR])
        and take_if(rest, c"-") and take_padded(rest, 2, &clock.fields[MONTH])
        and take_if(rest, c"-") and take_padded(rest, 2, &clock.fields[DAY])
    )


cdef inline bint take_iso_time(Span* rest, Clock* clock) noexcept:
    if not (take_padded(rest, 2, &clock.fields[HOUR]) and take_if(rest, c":")):
        return False
    if not take_padded(rest, 2, &clock.fields[MINUTE]):
        return False
    if take_if(rest, c":"):
        if not take_padded(rest, 2, &clock.fields[SECOND]):
            return False
        if take_if(rest, c".") or take_if(rest, c","):
            if not take_microseconds(rest, &clock.fields[MICROSECOND]):
                return False
    return not rest.size or take_zone(rest, &clock.zone)


cdef int parse_iso_date(Span rest, Value* out) noexcept:
    cdef Clock clock = blank_clock()
    return take_iso_day(&rest, &clock) and not rest.size and set_clock(out, DATE, &clock)


cdef int op_date_fromisoformat(Arena arena, Value** args, Value* out) except -1:
    return is_text(args[0]) and parse_iso_date(span_in(args[0]), out)


cdef int op_datetime_fromisoformat(Arena arena, Value** args, Value* out) except -1:
    if not is_text(args[0]):
        return 0
    cdef Clock clock = blank_clock()
    cdef Span rest = span_in(args[0])
    if not take_iso_day(&rest, &clock):
        return 0
    if (take_if(&rest, c"T") or take_if(&rest, c" ")) and not take_iso_time(&rest, &clock):
        return 0
    return not rest.size and set_clock(out, DATETIME, &clock)


cdef inline bint take_directive(Span* rest, uint8_t directive, Clock* clock) noexcept:
    """Take what the pattern of `strptime` would try first. A field out of its range is refused later."""
    cdef int field = field_for(directive)
    if field == CLOCK_FIELDS:
        return directive == c"z" and take_zone(rest, &clock.zone)
    cdef int64_t* number = &clock.fields[field]
    if directive == c"Y":
        return take_padded(rest, 4, number)
    if directive == c"f":
        return take_microseconds(rest, number)
    if directive in b"bB":
        return take_month_name(rest, directive == c"b", number)
    if directive != c"y":
        return take_padded(rest, 2, number) or take_padded(rest, 1, number)
    if not take_padded(rest, 2, number):
        return False
    number[0] += 2000 if number[0] < 69 else 1900
    return True


cdef int op_strptime(Arena arena, Value** args, Value* out) except -1:
    """Parse a text by a format that has a year, and no field twice."""
    if not (is_text(args[0]) and is_text(args[1])):
        return 0
    cdef Span rest = span_in(args[0]), format = span_in(args[1])
    cdef Clock clock = blank_clock()
    cdef int byte, seen = 0
    clock.fields[MONTH] = clock.fields[DAY] = 1
    while format.size:
        byte = take_byte(&format)
        if byte == c"%" and format.size:
            byte = take_byte(&format)
            if seen >> field_for(byte) & 1 or not take_directive(&rest, byte, &clock):
                return 0
            seen |= 1 << field_for(byte)
        elif byte == c"%" or not c" " <= byte <= c"~" or not take_if(&rest, byte):
            return 0
        elif byte == c" ":
            skip_blanks(&rest)
    return not rest.size and set_clock(out, DATETIME, &clock)


# Writing

cdef int put_padded(Buffer* out, uint32_t number, size_t width) except -1:
    """Write so many of a number's last digits, up to six, and return 1, for success."""
    cdef uint8_t[6] digits
    cdef size_t index
    for index in reversed(range(width)):
        digits[index], number = c"0" + number % 10, number // 10
    put(out, Span(&digits[0], width))
    return 1


cdef int put_zone(Buffer* out, int zone, bint has_colon) except -1:
    """Write a zone's offset, or nothing for NAIVE. Return 1, for success."""
    cdef int minutes = offset_s(zone) // 60
    if zone == NAIVE:
        return 1
    put_byte(out, c"-" if minutes < 0 else c"+")
    put_padded(out, abs(minutes) // 60, 2)
    if has_colon:
        put_byte(out, c":")
    return put_padded(out, abs(minutes) % 60, 2)


cdef int put_directive(Buffer* out, uint8_t directive, Clock* clock, int64_t ordinal) except -1:
    """Write what a directive of `strftime` stands for. Return 0 if it is not known."""
    cdef int64_t iso_year = 0
    cdef int field = field_for(directive), weekday = weekday_of(ordinal)
    if directive in b"aAbB":
        if field == MONTH:
            put(out, name_at(MONTH_NAMES, clock.fields[MONTH] - 1, directive == c"b"))
        else:
            put(out, name_at(DAY_NAMES, weekday, directive == c"a"))
        return has_english_names()
    if field != CLOCK_FIELDS:
        return put_padded(out, clock.fields[field], 4 if directive == c"Y" else 6 if directive == c"f" else 2)
    if directive == c"z":
        return put_zone(out, clock.zone, False)
    cdef int day = ordinal - first_of_month(clock.fields[YEAR], 1), week = iso_week_of(ordinal, &iso_year)
    if directive == c"j":
        return put_padded(out, day + 1, 3)
    if directive in b"UW":  # Their weeks begin on Sunday and on Monday.
        return put_padded(out, (day + 7 - (weekday + (directive == c"U")) % 7) // 7, 2)
    if directive == c"G":
        return put_padded(out, iso_year, 4)
    return directive == c"V" and put_padded(out, week, 2)


cdef int put_formatted_time(Buffer* out, Value* moment, Span format) except -1:
    """Write a date or datetime as `strftime` does. Return 0 if any of the format is not known."""
    cdef Clock clock = clock_of(moment)
    cdef int byte
    if clock.fields[YEAR] <= 1000:  # Whether a shorter year is padded depends on the platform.
        return 0
    while format.size:
        byte = take_byte(&format)
        if byte == c"%":
            if not (format.size and put_directive(out, take_byte(&format), &clock, ordinal_in(moment))):
                return 0
        elif 0 < byte < 0x80:
            put_byte(out, byte)
        else:
            return 0
    return 1


cdef int op_strftime(Arena arena, Value** args, Value* out) except -1:
    """Do `strftime`, or `format`, which differs only for an empty format."""
    if not (has_day(args[0]) and is_text(args[1]) and args[1].size):
        return 0
    arena.scratch.size = 0
    if not put_formatted_time(&arena.scratch, args[0], span_in(args[1])):
        return 0
    return arena.copy_text(filled(&arena.scratch), ASCII, out)


cdef int set_iso_text(Arena arena, Value* moment, bytes format, Value* out) except -1:
    """Set `out` to a date's ISO text, or to a datetime's, which has this format up to its seconds."""
    cdef Buffer* text = &arena.scratch
    text.size = 0
    if not has_day(moment):
        return 0
    if not put_formatted_time(text, moment, span_of(b"%Y-%m-%d" if moment.tag == DATE else format)):
        return 0
    if moment.tag == DATETIME and moment.to.integer % SECOND_US:
        put_byte(text, c".")
        put_padded(text, moment.to.integer % SECOND_US, 6)
    put_zone(text, moment.size, True)
    return arena.copy_text(filled(text), ASCII, out)


cdef int op_isoformat(Arena arena, Value** args, Value* out) except -1:
    return set_iso_text(arena, args[0], b"%Y-%m-%dT%H:%M:%S", out)


cdef int op_str_of_time(Arena arena, Value** args, Value* out) except -1:
    return set_iso_text(arena, args[0], b"%Y-%m-%d %H:%M:%S", out)


define("date.fromisoformat", op_date_fromisoformat, 1, 1)
define("datetime.fromisoformat", op_datetime_fromisoformat, 1, 1)
define("datetime.strptime", op_strptime, 2, 2)
define("format", op_strftime, 2, 2)
define("str", op_str_of_time, 1, 1)
define(".strftime", op_strftime, 2, 2)
define(".isoformat", op_isoformat, 1, 1)
