# Values as bytes: a tag for each built-in type, a layout for simple objects, and pickle for all the rest.
# docs/reference/encoding.md has the format.
#
# A layout (core/layouts.py) takes an object apart into a tuple. Its recipe is bytes that say how to build the
# object again.

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from mapreduce.core.inline.buffers cimport (
    bytes_of, equal, filled, hash_of, put, put_byte, put_sized, put_varint, release, span_of, take, take_byte,
    take_sized,
)
from mapreduce.core.inline.python cimport (
    PyLong_AsLongLongAndOverflow, PyObject, PyTuple_GET_SIZE, PyTuple_New, PyTuple_SET_ITEM,
    PyUnicode_GET_LENGTH, PyUnicode_IS_ASCII, PyUnicode_KIND, Py_INCREF, Py_REFCNT,
)
from mapreduce.core.inline.strings cimport ascii_span, text_of, utf8_of
from mapreduce.core.inline.times cimport CLOCK_STATE_BYTES, put_clock_state, time_zone_of
from mapreduce.core.inline.values cimport (
    VALUE_BYTES, VALUE_DICT, VALUE_FALSE, VALUE_FLOAT, VALUE_INT, VALUE_LIST, VALUE_NONE, VALUE_OBJECT,
    VALUE_PICKLE, VALUE_SMALL_INT, VALUE_STR, VALUE_TRUE, VALUE_TUPLE, put_int_value, take_count, take_zigzag,
)
from mapreduce.core.native cimport Buffer, DamagedFrame, Span

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from sys import modules

from mapreduce.core import layouts, pickling


cdef enum:
    MAX_VALUE_DEPTH = 40
    LONG_TEXT = 256  # A longer string that a value holds twice is stored once, by pickle.
    OBJECT_BYTES = 64  # about what Python takes for a small object and the pointer to it
    NAME_SLOTS = 256  # how many recent keys of dicts a decoder remembers
    MAX_BUILDERS = 4096  # Each zone has a recipe of its own, so the data decides how many there are.


cdef object UNKNOWN = object()  # None would not do, since that is the layout of a type that has none.
cdef tuple last_zoned = (None, None)  # a zone and its recipe, since most data has only one
cdef tuple last_dtype = (None, None)  # the type of an array and its name, for the same reason


@cython.final
cdef class Encoder:
    """Writes values as bytes. It has a memo of how the objects of each type are laid out."""

    def __cinit__(self):
        self.layouts = {}

    cdef inline int put(self, Buffer* out, value) except -1:
        """Write the value with tags, or if that cannot be done, all of it as a pickle."""
        cdef size_t start = out.size
        self.may_revisit = False
        if not self.seen.empty():
            self.seen.clear()
        if not self.put_tagged(out, value, 0):
            out.size = start
            pickled = pickling.dumps(value)
            put_byte(out, VALUE_PICKLE)
            put_sized(out, span_of(pickled))
        return 0

    cdef inline int put_tagged(self, Buffer* out, value, int depth) except -1:
        """Write a value or a part of one. Return 0 if only pickle can preserve it, as when parts are shared.

        Only the commonest types are written here, so that the compiler can inline it.
        """
        cdef int overflow
        cdef int64_t number
        if type(value) is int:
            number = PyLong_AsLongLongAndOverflow(value, &overflow)
            if overflow:
                return 0
            put_int_value(out, number)
            return 1
        if type(value) is str and PyUnicode_IS_ASCII(value) and PyUnicode_GET_LENGTH(value) <= LONG_TEXT:
            put_byte(out, VALUE_STR)
            put_sized(out, ascii_span(value))
            return 1
        return self.put_other(out, value, depth)

    cdef int put_other(self, Buffer* out, value, int depth) except -1:
        """Do the rest of `put_tagged`."""
        cdef double real
        if value is None:
            put_byte(out, VALUE_NONE)
        elif type(value) is bool:
            put_byte(out, VALUE_TRUE if value is True else VALUE_FALSE)
        elif type(value) is float:
            real = value
            put_byte(out, VALUE_FLOAT)
            put(out, Span(<const uint8_t*>&real, 8))
        elif type(value) is str or type(value) is bytes:
            if len(value) > LONG_TEXT and self.is_repeated(value, depth):
                return 0
            put_byte(out, VALUE_STR if type(value) is str else VALUE_BYTES)
            if type(value) is str and PyUnicode_IS_ASCII(value):
                put_sized(out, ascii_span(value))
            else:
                data = utf8_of(value) if type(value) is str else value
                put_sized(out, span_of(data))
        elif depth == MAX_VALUE_DEPTH:  # What is nested this deep is left to pickle.
            return 0
        elif type(value) is tuple:
            if depth > 2:
                return not self.is_repeated(value, depth) and self.put_tuple(out, value, depth)
            # Near the top, writing a shared tuple twice is quicker than looking out for it.
            if depth and Py_REFCNT(value) > 2:
                self.may_revisit = True
            return self.put_tuple(out, value, depth)
        elif type(value) is list:
            return not self.is_repeated(value, depth) and self.put_list(out, value, depth)
        elif type(value) is dict:
            return not self.is_repeated(value, depth) and self.put_dict(out, value, depth)
        elif type(value) is datetime or type(value) is Decimal or is_day_or_span(value):
            # These are small and cannot change, so one that comes twice is written twice.
            return self.put_object(out, value, depth)
        else:
            return not self.is_repeated(value, depth) and self.put_object(out, value, depth)
        return 1

    cdef inline int is_repeated(self, value, int depth) except -1:
        """Return whether this very object has come before in the present value, and note that it has come."""
        # One reference is its container's and one the caller's, so only with more can it come again.
        if not depth or (Py_REFCNT(value) <= 2 and not self.may_revisit):
            return False
        return not self.seen.insert(<size_t><PyObject*>value).second

    cdef int put_tuple(self, Buffer* out, tuple items, int depth) except -1:
        put_byte(out, VALUE_TUPLE)
        put_varint(out, PyTuple_GET_SIZE(items))
        for item in items:
            if not self.put_tagged(out, item, depth + 1):
                return 0
        return 1

    cdef int put_list(self, Buffer* out, list items, int depth) except -1:
        cdef Py_ssize_t left = len(items)
        put_byte(out, VALUE_LIST)
        put_varint(out, left)
        for item in items:
            left -= 1
            if not self.put_tagged(out, item, depth + 1):
                return 0
        return left == 0  # Another thread may have changed it.

    cdef int put_dict(self, Buffer* out, dict items, int depth) except -1:
        put_byte(out, VALUE_DICT)
        put_varint(out, len(items))
        for name, item in items.items():
            if not (self.put_tagged(out, name, depth + 1) and self.put_tagged(out, item, depth + 1)):
                return 0
        return 1

    cdef int put_object(self, Buffer* out, value, int depth) except -1:
        """Write an object as its layout's recipe and a tuple of its parts. Return 0 if it has no layout."""
        layout = self.layouts.get(type(value), UNKNOWN)
        if layout is UNKNOWN:
            layout = self.layouts[type(value)] = layouts.layout_of(value)
        if layout is None:
            return 0
        recipe, split = layout
        if type(value) is datetime:
            return put_datetime_value(out, value, recipe)
        if type(value) is Decimal:
            return put_decimal_value(out, value, recipe)
        if split is None:
            return put_array_value(out, value, recipe)
        state = split(value)
        if state is None:  # This object does not fit its type's layout.
            return 0
        put_byte(out, VALUE_OBJECT)
        put_sized(out, span_of(<bytes?>recipe))
        return self.put_tuple(out, <tuple?>state, depth)


cdef inline bint is_day_or_span(value) except -1:
    return type(value) is date or type(value) is timedelta


cdef int put_datetime_value(Buffer* out, moment, bytes naive_recipe) except -1:
    """Write a datetime as an object whose recipe has its zone. Return 0 if the zone needs pickle."""
    zone = time_zone_of(moment)
    cdef bytes recipe = naive_recipe if zone is None else recipe_for_zone(zone)
    if recipe is None:
        return 0
    begin_object(out, recipe, 1)
    put_byte(out, VALUE_BYTES)
    put_varint(out, CLOCK_STATE_BYTES)
    put_clock_state(out, moment)
    return 1


cdef bytes recipe_for_zone(zone):
    """Return the recipe for datetimes in this zone, or None if it has none."""
    global last_zoned
    known_zone, recipe = last_zoned
    if zone is known_zone:
        return recipe
    if type(zone) is timezone:
        # The zone itself cannot be the memo's key, since its `==` ignores its name.
        recipe = layouts.offset_recipe(*zone.__getinitargs__())
    elif is_zone_info(zone):
        recipe = layouts.region_recipe(zone)
    else:
        return None
    last_zoned = zone, recipe
    return recipe


cdef inline bint is_zone_info(zone) except -1:
    """Return whether the zone's type is `ZoneInfo`, without importing that."""
    module = (<dict>modules).get("zoneinfo")
    return module is not None and type(zone) is getattr(module, "ZoneInfo", None)


cdef int put_decimal_value(Buffer* out, number, bytes recipe) except -1:
    """Write a Decimal as an object made from its text. Return 0 if it is long, as pickle stores it once."""
    text = str(number)
    if PyUnicode_GET_LENGTH(text) > LONG_TEXT:
        return 0
    begin_object(out, recipe, 1)
    put_byte(out, VALUE_STR)
    put_sized(out, ascii_span(text))
    return 1


cdef int put_array_value(Buffer* out, array, bytes recipe) except -1:
    """Write a NumPy array as its type, shape and bytes. Return 0 unless it is one plain run of numbers."""
    global last_dtype
    cdef Py_buffer view
    cdef int axis
    dtype = array.dtype
    if dtype is not last_dtype[0]:
        last_dtype = dtype, layouts.name_of_dtype(dtype)
    cdef bytes name = last_dtype[1]
    if name is None:
        return 0
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    try:
        if not PyBuffer_IsContiguous(&view, c"C"):
            return 0
        begin_object(out, recipe, 3)
        put_byte(out, VALUE_STR)
        put_sized(out, span_of(name))
        put_byte(out, VALUE_TUPLE)
        put_varint(out, view.ndim)
        for axis in range(view.ndim):
            put_int_value(out, view.shape[axis])
        put_byte(out, VALUE_BYTES)
        put_sized(out, Span(<const uint8_t*>view.buf, view.len))
        return 1
    finally:
        PyBuffer_Release(&view)


cdef inline int begin_object(Buffer* out, bytes recipe, int parts) except -1:
    """Write all that comes before the parts of an object."""
    put_byte(out, VALUE_OBJECT)
    put_sized(out, span_of(recipe))
    put_byte(out, VALUE_TUPLE)
    return put_varint(out, parts)


@cython.final
cdef class Decoder:
    """Makes values from the bytes that an Encoder wrote, and adds about the memory of each to `weight`."""

    def __cinit__(self):
        self.names = [""] * NAME_SLOTS
        self.builders = {}
        self.last_recipe = b""

    cdef inline object whole(self, Span data):
        """Return the one value that fills the span."""
        value = self.take(&data, 0)
        if data.size:
            raise DamagedFrame()
        return value

    cdef inline object take(self, Span* rest, int depth):
        """Take a value. Only the commonest types are read here, so that the compiler can inline it."""
        cdef Span data
        cdef double real = 0
        cdef int tag = take_byte(rest)
        if tag >= VALUE_SMALL_INT:
            self.weight += 8
            return tag - VALUE_SMALL_INT
        self.weight += OBJECT_BYTES
        if tag == VALUE_INT:
            return take_zigzag(rest)
        if tag == VALUE_FLOAT:
            take(rest, 8, &data)
            memcpy(&real, data.data, 8)
            return real
        if tag == VALUE_STR:
            take_sized(rest, &data)
            text = text_of(data)
            self.weight += PyUnicode_GET_LENGTH(text) * PyUnicode_KIND(text)
            return text
        return self.take_other(tag, rest, depth)

    cdef object take_other(self, int tag, Span* rest, int depth):
        """Do the rest of `take`, once the tag is taken."""
        cdef Span data
        cdef Py_ssize_t index, count
        if tag <= VALUE_TRUE:
            return None if tag == VALUE_NONE else tag == VALUE_TRUE
        if tag == VALUE_BYTES:
            take_sized(rest, &data)
            self.weight += data.size
            return bytes_of(data)
        if tag == VALUE_PICKLE:
            take_sized(rest, &data)
            self.weight += 8 * data.size
            return pickling.loads(bytes_of(data))
        if depth > 2 * MAX_VALUE_DEPTH or tag > VALUE_OBJECT:
            raise DamagedFrame()
        if tag == VALUE_OBJECT:
            take_sized(rest, &data)
            self.weight += 4 * OBJECT_BYTES
            return self.builder(data)(self.take(rest, depth + 1))
        count = take_count(rest)
        if tag == VALUE_TUPLE:
            items = PyTuple_New(count)
            for index in range(count):
                item = self.take(rest, depth + 1)
                Py_INCREF(item)
                PyTuple_SET_ITEM(items, index, item)
            return items
        if tag == VALUE_LIST:
            return [self.take(rest, depth + 1) for _ in range(count)]
        self.weight += 2 * OBJECT_BYTES
        named = {}
        for index in range(count):
            name = self.take_name(rest, depth + 1)
            named[name] = self.take(rest, depth + 1)
        return named

    cdef object take_name(self, Span* rest, int depth):
        """Take a key of a dict, reusing the str of a recent one that is equal."""
        cdef Span data, ahead = rest[0]
        if take_byte(&ahead) != VALUE_STR:
            return self.take(rest, depth)
        take_sized(&ahead, &data)
        cdef size_t slot = hash_of(data) % NAME_SLOTS
        name = self.names[slot]
        if PyUnicode_IS_ASCII(name) and equal(ascii_span(name), data):
            rest[0] = ahead
            self.weight += OBJECT_BYTES
            return name
        name = self.take(rest, depth)
        if data.size <= LONG_TEXT:
            self.names[slot] = name
        return name

    cdef object builder(self, Span recipe):
        """Return the function that makes an object of this recipe from the tuple of its parts."""
        if self.last_builder is None or not equal(span_of(self.last_recipe), recipe):
            data = bytes_of(recipe)
            if data not in self.builders:
                if len(self.builders) == MAX_BUILDERS:
                    self.builders.clear()
                self.builders[data] = layouts.builder_of(data)
            self.last_recipe, self.last_builder = data, self.builders[data]
        return self.last_builder


def encode_value(value):
    """Return the bytes of one value."""
    cdef Buffer out = Buffer(NULL, 0, 0)
    try:
        Encoder().put(&out, value)
        return bytes_of(filled(&out))
    finally:
        release(&out)


def decode_value(bytes data not None):
    """Return the value that `encode_value` made these bytes from."""
    return Decoder().whole(span_of(data))
