# Times, decimals and instances as the bytes that hot/values.pxi makes of their objects: a recipe, and a tuple
# of parts. core/layouts.py has the recipes.

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uint8_t

from mapreduce.core.inline.buffers cimport (
    bytes_of, put_byte, put_sized, put_varint, take_byte, take_if, take_sized, word_at,
)
from mapreduce.core.inline.python cimport swap_bytes
from mapreduce.core.inline.times cimport CLOCK_STATE_BYTES, DAY_US, SECOND_US
from mapreduce.core.inline.values cimport (
    VALUE_BYTES, VALUE_INT, VALUE_OBJECT, VALUE_SMALL_INT, VALUE_STR, VALUE_TUPLE, put_int_value, take_zigzag,
)
from mapreduce.core.leaves.evaluator cimport DATE, DATETIME, DECIMAL, Value
from mapreduce.core.native cimport Buffer, Decoder, Span
from mapreduce.core.leaves.evaluator cimport (  # in calendar.pxi
    DAY, HOUR, MICROSECOND, MINUTE, MONTH, NAIVE, SECOND, YEAR, Clock, clock_of, floor_quotient, has_day,
    offset_s, set_clock, set_timedelta_of, zone_at,
)
from mapreduce.core.leaves.evaluator cimport TYPES  # in comparing.pxi
from mapreduce.core.leaves.evaluator cimport DecimalText, decimal_span, parse_decimal  # in decimals.pxi
from mapreduce.core.leaves.evaluator cimport Shape  # in instances.pxi
from mapreduce.core.leaves.evaluator cimport Arena  # in values.pxi

from copyreg import dispatch_table

from mapreduce.core.shapes import describe_recipe


cdef enum:
    # a recipe's first byte
    RECIPE_DATE = 0
    RECIPE_DATETIME = 1
    RECIPE_TIMEDELTA = 3
    RECIPE_DECIMAL = 4
    RECIPE_NAMED_TUPLE = 9
    RECIPE_SLOTS = 11
    RECIPE_AT_OFFSET = 12
    OFFSET_RECIPE_BYTES = 6  # That byte, four of seconds, and a zero since the zone has no name.
    DATE_STATE_BYTES = 4
    OBJECT_BYTES = 64  # what hot/values.pxi takes a small object to weigh


cdef inline int has_usual_recipe(Value* scalar) except -1:
    """Return whether a time or a decimal is laid out, as it is unless the user has said how to pickle it."""
    return TYPES[scalar.tag] not in <dict>dispatch_table


cdef inline int begin_parts(Buffer* out, Span recipe, size_t count) except -1:
    put_byte(out, VALUE_OBJECT)
    put_sized(out, recipe)
    put_byte(out, VALUE_TUPLE)
    return put_varint(out, count)


cdef int put_scalar(Buffer* out, Value* value) except -1:
    """Write a time or a decimal."""
    cdef DecimalText room
    cdef uint8_t how = RECIPE_DECIMAL if value.tag == DECIMAL else RECIPE_TIMEDELTA
    cdef int64_t days
    if has_day(value):
        return put_moment(out, value)
    begin_parts(out, Span(&how, 1), 1 if value.tag == DECIMAL else 3)
    if value.tag == DECIMAL:
        put_byte(out, VALUE_STR)
        return put_sized(out, decimal_span(value, &room))
    days = floor_quotient(value.to.integer, DAY_US)
    put_int_value(out, days)
    put_int_value(out, (value.to.integer - days * DAY_US) // SECOND_US)
    return put_int_value(out, (value.to.integer - days * DAY_US) % SECOND_US)


cdef int put_moment(Buffer* out, Value* moment) except -1:
    """Write a date or datetime. Its one part is the bytes that pickle has for its fields."""
    cdef Clock clock = clock_of(moment)
    cdef int64_t* fields = clock.fields
    cdef uint8_t[CLOCK_STATE_BYTES] state = [
        fields[YEAR] >> 8, fields[YEAR], fields[MONTH], fields[DAY], fields[HOUR], fields[MINUTE],
        fields[SECOND], fields[MICROSECOND] >> 16, fields[MICROSECOND] >> 8, fields[MICROSECOND],
    ]
    cdef uint64_t recipe = RECIPE_DATE if moment.tag == DATE else RECIPE_DATETIME
    if clock.zone != NAIVE:
        recipe = RECIPE_AT_OFFSET | <uint64_t><uint32_t>offset_s(clock.zone) << 8
    begin_parts(out, Span(<const uint8_t*>&recipe, 1 if clock.zone == NAIVE else OFFSET_RECIPE_BYTES), 1)
    put_byte(out, VALUE_BYTES)
    return put_sized(out, Span(&state[0], DATE_STATE_BYTES if moment.tag == DATE else CLOCK_STATE_BYTES))


cdef int take_scalar(Span* rest, Decoder decoder, Span recipe, size_t count, Value* out) except -1:
    """Take the parts of a time or a decimal. Return False, having taken any, if no value can hold it."""
    cdef Span data
    cdef uint64_t word = word_at(recipe, 0)
    cdef int zone = NAIVE
    if recipe.size == OFFSET_RECIPE_BYTES and word & 0xFF == RECIPE_AT_OFFSET and not word >> 40:
        zone, word = zone_at(<int32_t>(word >> 8)), RECIPE_DATETIME
    elif recipe.size != 1:
        return False
    if word == RECIPE_TIMEDELTA:
        return count == 3 and take_timedelta(rest, decoder, out)
    if count != 1 or not take_if(rest, VALUE_STR if word == RECIPE_DECIMAL else VALUE_BYTES):
        return False
    take_sized(rest, &data)
    decoder.weight += OBJECT_BYTES + data.size
    if word == RECIPE_DECIMAL:
        return parse_decimal(data, out)
    if word == RECIPE_DATE:
        return data.size == DATE_STATE_BYTES and set_from_state(out, DATE, data, NAIVE)
    if word != RECIPE_DATETIME:
        return False
    return data.size == CLOCK_STATE_BYTES and set_from_state(out, DATETIME, data, zone)


cdef inline int set_from_state(Value* out, int tag, Span state, int zone) noexcept:
    """Set `out` to a date or datetime. A fold is a bit of the month, so one that has it is refused."""
    cdef Clock clock
    cdef uint64_t word = swap_bytes(word_at(state, 0))
    cdef int field
    clock.zone, clock.fields[YEAR] = zone, word >> 48
    for field in range(MONTH, MICROSECOND):
        clock.fields[field] = word >> (48 - 8 * field) & 0xFF
    clock.fields[MICROSECOND] = swap_bytes(word_at(state, 7)) >> 40
    return set_clock(out, tag, &clock)


cdef int take_timedelta(Span* rest, Decoder decoder, Value* out) except -1:
    cdef int64_t[3] parts
    cdef int index, tag
    for index in range(3):
        tag = take_byte(rest)
        if tag != VALUE_INT and tag < VALUE_SMALL_INT:
            return False
        parts[index] = take_zigzag(rest) if tag == VALUE_INT else tag - VALUE_SMALL_INT
        decoder.weight += OBJECT_BYTES if tag == VALUE_INT else 8
    return set_timedelta_of(out, parts[0], parts[1], parts[2])


cdef inline bint is_recipe_of_class(Span recipe) noexcept:
    return RECIPE_NAMED_TUPLE <= word_at(recipe, 0) & 0xFF <= RECIPE_SLOTS


cdef Shape shape_for(Arena arena, Decoder decoder, Span recipe):
    """Return the shape of the objects that the recipe of a class builds, or None if they have none."""
    build = decoder.builder(recipe)
    shape = arena.shapes.get(build, False)
    if shape is False:
        description = describe_recipe(bytes_of(recipe), build)
        shape = arena.shapes[build] = Shape(*description) if description else None
    return <Shape>shape
