# Between values and the bytes that hot/keys.pxi and hot/values.pxi make of objects.
#
# It has three parts. The first **seals** a value that is being emitted: it freezes it, and sees whether its
# bytes can be written here. The second writes forms and values, and the third reads values.
#
# A value is plain if it is made of None, bools, numbers, strings, tuples, lists, dicts and what recipes.pxi
# writes. Any other goes by way of its object.

from libc.math cimport isnan
from libc.stdint cimport uint32_t, uint8_t

from mapreduce.core.inline.buffers cimport (
    filled, put, put_byte, put_sized, put_varint, span_of, take, take_byte, take_if, take_sized, word_at,
)
from mapreduce.core.inline.keys cimport (
    KEY_DATE, KEY_DATETIME, KEY_END, KEY_NONE, KEY_STR, KEY_TUPLE, put_small_integer, put_string,
)
from mapreduce.core.inline.times cimport EPOCH_US
from mapreduce.core.inline.values cimport (
    VALUE_DICT, VALUE_FALSE, VALUE_FLOAT, VALUE_INT, VALUE_LIST, VALUE_NONE, VALUE_OBJECT, VALUE_SMALL_INT,
    VALUE_STR, VALUE_TRUE, VALUE_TUPLE, put_int_value, take_count, take_zigzag,
)
from mapreduce.core.leaves.evaluator cimport (
    ASCII, BOOL, DATE, DATETIME, DECIMAL, DICT, FLOAT, FOREIGN, INT, LIST, MATCH, NONE, OBJECT, SET, TUPLE,
    Value,
)
from mapreduce.core.native cimport Buffer, Collector, Decoder, Record, Span, put_real
from mapreduce.core.leaves.evaluator cimport NAIVE  # in calendar.pxi
from mapreduce.core.leaves.evaluator cimport is_ascii_span  # in characters.pxi
from mapreduce.core.leaves.evaluator cimport (  # in instances.pxi
    Shape, has_fixed_parts, heading_of, is_any_tuple, is_instance, new_instance,
)
from mapreduce.core.leaves.evaluator cimport (  # in objects.pxi
    FOR_OUTPUT, adopt_text, adopt_whole, is_users_record, leave_as_object, object_of,
)
from mapreduce.core.leaves.evaluator cimport (  # in recipes.pxi
    OBJECT_BYTES, begin_parts, has_usual_recipe, is_recipe_of_class, put_scalar, shape_for, take_scalar,
)
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    MAX_ARENA_BYTES, MAX_DEPTH, Arena, count_in, give_up, int_value, is_text, items_in, set_bool, set_int,
    set_none, span_in, text_value, tuple_value,
)


cdef enum:
    # These follow hot/values.pxi, which pickles a value that has a long text or a deep tuple twice.
    LONG_TEXT = 256
    SHALLOW_TUPLE_DEPTH = 2
    MAX_SEALED_PARTS = 8


cdef struct Sealing:  # what has been seen so far of one value that is being emitted
    uint32_t pair  # this pair's number, which is stamped on each container, so that a second visit shows
    bint is_plain
    bint has_nan
    bint has_copied, has_holder  # a container that CPython has copied; an object that could hold the copy
    size_t count
    uint32_t sizes[MAX_SEALED_PARTS]  # of its long texts and deep tuples


cdef inline int seal(Arena arena, Value* value, Sealing* sealing, int depth) except -1:
    """Freeze a value that is being emitted, and note whether it is plain.

    Give up if it may hold one object twice, since Python's pair would then keep them as one.
    """
    if value.tag < ASCII:
        sealing.has_nan |= value.tag == FLOAT and isnan(value.to.real)
        return 0
    if is_text(value):
        return note_size(sealing, value.size) if depth and value.size > LONG_TEXT else 0
    return seal_other(arena, value, sealing, depth)


cdef int seal_other(Arena arena, Value* value, Sealing* sealing, int depth) except -1:
    cdef size_t index
    cdef Value unused
    if value.tag == OBJECT or value.tag == FOREIGN:
        sealing.is_plain = False
        sealing.has_holder |= leave_as_object(<object>value.to.object, &unused)
        return give_up() if arena.has_copied_twice and is_users_record(value) else 0
    if value.tag <= DECIMAL:
        sealing.is_plain &= has_usual_recipe(value)
        return 0
    if depth == MAX_DEPTH or value.tag == MATCH:
        give_up()
    if is_instance(value):
        if heading_of(value).pair == sealing.pair:
            give_up()
        heading_of(value).pair = sealing.pair
        sealing.is_plain &= (<Shape>heading_of(value).shape).has_recipe()
    elif value.tag != TUPLE:
        if value.to.box.pair == sealing.pair:
            give_up()
        sealing.has_copied |= value.to.box.is_copied
        value.to.box.pair, value.to.box.is_frozen = sealing.pair, True
        sealing.is_plain &= value.tag != SET and not value.to.box.default
    elif depth > SHALLOW_TUPLE_DEPTH:
        note_size(sealing, value.size)
    for index in range(count_in(value)):
        seal(arena, &items_in(value)[index], sealing, depth + 1)
        if value.tag == DICT:
            seal(arena, &value.to.box.values[index], sealing, depth + 1)
    return 0


cdef int note_size(Sealing* sealing, uint32_t size) except -1:
    """Give up if a part of this size has come before, since it may be the same object."""
    cdef size_t index
    for index in range(sealing.count):
        if sealing.sizes[index] == size:
            give_up()
    if sealing.count == MAX_SEALED_PARTS:
        give_up()
    sealing.sizes[sealing.count] = size
    sealing.count += 1
    return 0


cdef inline int put_reversible_form(Buffer* out, Value* key, int depth) except -1:
    """Write the form of a key that can be rebuilt from its form alone. Return False for any other key."""
    if is_text(key):
        put_string(out, KEY_STR, span_in(key), depth)
    elif key.tag == INT:
        put_small_integer(out, key.to.integer)
    else:
        return put_other_reversible_form(out, key, depth)
    return True


cdef int put_other_reversible_form(Buffer* out, Value* key, int depth) except -1:
    cdef size_t index
    if key.tag == NONE:
        put_byte(out, KEY_NONE)
        return True
    if key.tag != TUPLE:
        return False
    put_byte(out, KEY_TUPLE)
    for index in range(key.size):
        if not put_reversible_form(out, &key.to.items[index], depth + 1):
            return False
    put_byte(out, KEY_END)
    return True


cdef int add_with_original(Collector out, Value* key, Value* value) except -1:
    """Add a plain pair whose key must travel beside its form. Return False if the form is not known here."""
    out.key.size = out.value.size = 0
    if not put_any_form(&out.key, key, 0):
        return False
    cdef size_t form_size = out.key.size
    put_value(&out.key, key)
    put_value(&out.value, value)
    cdef Record record = Record(Span(NULL, 0), filled(&out.key), filled(&out.value), 1)
    take(&record.original, form_size, &record.form)
    out.add_record(&record)
    return True


cdef int put_any_form(Buffer* out, Value* key, int depth) except -1:
    """Write a key's form, with the parts that core/forms.py gives. Return False if it is not known here."""
    cdef size_t index
    if key.tag == FLOAT:
        put_real(out, key.to.real)
    elif key.tag == BOOL:
        put_small_integer(out, key.to.integer)
    elif is_any_tuple(key):
        put_byte(out, KEY_TUPLE)
        for index in range(key.size):
            if not put_any_form(out, &key.to.items[index], depth + 1):
                return False
        put_byte(out, KEY_END)
    elif key.tag == DATE:
        put_byte(out, KEY_DATE)
        put_small_integer(out, key.to.integer)
        put_byte(out, KEY_END)
    elif key.tag == DATETIME:
        put_byte(out, KEY_DATETIME)
        put_small_integer(out, key.size != NAIVE)
        put_small_integer(out, key.to.integer - EPOCH_US)
        put_small_integer(out, 0)  # the nanoseconds
        put_byte(out, KEY_END)
    else:
        return put_reversible_form(out, key, depth)
    return True


cdef inline int put_value(Buffer* out, Value* value) except -1:
    """Write a plain value."""
    if value.tag == INT:
        return put_int_value(out, value.to.integer)
    if is_text(value):
        put_byte(out, VALUE_STR)
        return put_sized(out, span_in(value))
    if value.tag == FLOAT:
        put_byte(out, VALUE_FLOAT)
        return put(out, Span(<const uint8_t*>&value.to.real, 8))
    return put_other_value(out, value)


cdef int put_other_value(Buffer* out, Value* value) except -1:
    cdef size_t index
    if value.tag == BOOL:
        return put_byte(out, VALUE_TRUE if value.to.integer else VALUE_FALSE)
    if value.tag >= TUPLE:
        put_byte(out, VALUE_TUPLE + value.tag - TUPLE)  # Both kinds of tag go on with the list and the dict.
        put_varint(out, count_in(value))
    elif is_instance(value):
        begin_parts(out, span_of((<Shape>heading_of(value).shape).recipe), value.size)
    else:
        return put_scalar(out, value) if DATE <= value.tag <= DECIMAL else put_byte(out, VALUE_NONE)
    for index in range(count_in(value)):
        put_value(out, &items_in(value)[index])
        if value.tag == DICT:
            put_value(out, &value.to.box.values[index])
    return 0


cdef inline int take_value(Arena arena, Span* rest, Decoder decoder, Value* out, int depth) except -1:
    """Take an encoded value, and add to `decoder.weight` as the decoder would. Texts point into `rest`."""
    cdef Span ahead = rest[0], data
    cdef int tag = take_byte(&ahead)
    if tag >= VALUE_SMALL_INT:
        decoder.weight += 8
        set_int(out, tag - VALUE_SMALL_INT)
    elif tag == VALUE_INT:
        decoder.weight += OBJECT_BYTES
        set_int(out, take_zigzag(&ahead))
    elif tag == VALUE_FLOAT:
        decoder.weight += OBJECT_BYTES
        take(&ahead, 8, &data)
        out[0] = int_value(word_at(data, 0), FLOAT)  # It has the float's bits.
    elif tag == VALUE_STR:
        take_sized(&ahead, &data)
        if data.size > MAX_ARENA_BYTES or not is_ascii_span(data):
            return take_object(arena, rest, decoder, out, depth)
        decoder.weight += OBJECT_BYTES + data.size
        out[0] = text_value(data, ASCII)
    else:
        return take_other_value(arena, rest, decoder, out, depth)
    rest[0] = ahead
    return 0


cdef int take_other_value(Arena arena, Span* rest, Decoder decoder, Value* out, int depth) except -1:
    cdef Span ahead = rest[0]
    cdef int tag = take_byte(&ahead)
    cdef size_t index, count, weight = decoder.weight
    if tag == VALUE_NONE:
        set_none(out)
    elif tag == VALUE_FALSE or tag == VALUE_TRUE:
        set_bool(out, tag == VALUE_TRUE)
    elif VALUE_TUPLE <= tag <= VALUE_DICT and depth < MAX_DEPTH // 2:
        count = take_count(&ahead)
        if tag == VALUE_TUPLE:
            out[0] = tuple_value(arena.new_items(count), count)
        else:
            arena.new_box(LIST if tag == VALUE_LIST else DICT, count, out).size = count
        for index in range(count):
            take_value(arena, &ahead, decoder, &items_in(out)[index], depth + 1)
            if tag == VALUE_DICT:
                take_value(arena, &ahead, decoder, &out.to.box.values[index], depth + 1)
        if tag == VALUE_DICT:
            decoder.weight += 2 * OBJECT_BYTES
            leave_if_keys_are_odd(arena, out)
    elif tag != VALUE_OBJECT or not take_laid_out(arena, &ahead, decoder, out, depth):
        decoder.weight = weight
        return take_object(arena, rest, decoder, out, depth)
    decoder.weight += OBJECT_BYTES
    rest[0] = ahead
    return 0


cdef int take_laid_out(Arena arena, Span* rest, Decoder decoder, Value* out, int depth) except -1:
    """Take a recipe and its parts. Return False, having taken any of that, if no value can hold them."""
    cdef Span recipe
    take_sized(rest, &recipe)
    if depth >= MAX_DEPTH // 2 or not take_if(rest, VALUE_TUPLE):
        return False
    cdef size_t index, count = take_count(rest)
    decoder.weight += 5 * OBJECT_BYTES
    if not is_recipe_of_class(recipe):
        return take_scalar(rest, decoder, recipe, count, out)
    cdef Shape shape = shape_for(arena, decoder, recipe)
    if shape is None or shape.spans.size() != count or shape.has_held_others:
        return False
    cdef Value* fields = new_instance(arena, shape, out)
    for index in range(count):
        take_value(arena, rest, decoder, &fields[index], depth + 2)
    # An instance with a part that can change must be decoded again, as an object. Later ones of its class
    # are likely to be alike, so they are not tried here.
    shape.has_held_others = not has_fixed_parts(out, 0)
    return not shape.has_held_others


cdef int leave_if_keys_are_odd(Arena arena, Value* mapping) except -1:
    """Turn a dict into an object unless its keys are strings and integers, as `adopt` would leave it."""
    cdef size_t index
    for index in range(mapping.to.box.size):
        if not (is_text(&mapping.to.box.items[index]) or mapping.to.box.items[index].tag == INT):
            made = object_of(arena, mapping, FOR_OUTPUT, 0)
            arena.own(made)
            return leave_as_object(made, mapping)
    return 0


cdef int take_object(Arena arena, Span* rest, Decoder decoder, Value* out, int depth) except -1:
    """Take a value by way of its object, which stays one if it is a container."""
    made = decoder.take(rest, depth)
    arena.own(made)
    return adopt_text(arena, made, out) if type(made) is str else adopt_whole(made, out)
