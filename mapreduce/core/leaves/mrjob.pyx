"""Does to a pair what mrjob's JSONProtocol would between two phases, without writing and reading a line."""

cimport cython

from mapreduce.core.inline.buffers cimport filled, put, put_byte, put_encoded, release
from mapreduce.core.inline.python cimport PyUnicode_IS_ASCII
from mapreduce.core.inline.strings cimport ascii_span, ascii_text, utf8_of
from mapreduce.core.native cimport Buffer, LazyPairs, Span


cdef enum:
    MAX_TRIP_DEPTH = 20  # Anything deeper is left to Python, which also notices a list that holds itself.


@cython.final
cdef class JsonTrip:
    """Carries pairs from one phase of an mrjob script to the next, such as from its mapper to its reducer.

    A key travels as its JSON. So does a value if `as_text`. Otherwise a value travels as the object that
    reading its JSON would give.

    `dumps` and `loads` convert whatever this code cannot. `quick_loads` is tried before `loads`, and may
    refuse a text, but not misread it. `refused(error, pairs)` is told of a pair that cannot travel, before
    the error is raised.
    """

    cdef object dumps, loads, quick_loads, refused
    cdef bint as_text
    cdef Buffer out

    def __init__(self, dumps, loads, quick_loads, refused, *, bint as_text):
        self.dumps, self.loads, self.quick_loads = dumps, loads, quick_loads
        self.refused, self.as_text = refused, as_text

    def __dealloc__(self):
        release(&self.out)

    cpdef object send(self, pairs):
        """Return an iterator of the script's pairs as they travel."""
        cdef JsonPairs sent = JsonPairs.__new__(JsonPairs)
        sent.trip, sent.pairs = self, iter(pairs)
        return sent

    def receive(self, key, value):
        """Return a pair that has travelled as the script's mapper gets it."""
        return self.value_of(key), (self.value_of(value) if self.as_text else value)

    def receive_group(self, key, values):
        """Return a key and an iterator of its values, as the script's reducer gets them."""
        return self.value_of(key), (map(self.value_of, values) if self.as_text else iter(values))

    cpdef object value_of(self, text):
        """Return the value that a JSON text stands for."""
        try:
            return self.quick_loads(text)
        except Exception:
            pass
        return self.loads(text)

    cdef object text_of(self, value):
        """Return the value's JSON, as `dumps` would write it."""
        self.out.size = 0
        self.put_json(value, 0)
        return ascii_text(filled(&self.out))

    cdef int put_json(self, value, int depth) except -1:
        """Write the value's JSON to `out`."""
        cdef bint is_first = True
        if type(value) is str and is_plain_json(value):
            put_byte(&self.out, c'"')
            put(&self.out, ascii_span(value))
            return put_byte(&self.out, c'"')
        if (type(value) is tuple or type(value) is list) and depth < MAX_TRIP_DEPTH:
            put_byte(&self.out, c'[')
            for item in value:
                if not is_first:
                    put_byte(&self.out, c',')
                    put_byte(&self.out, c' ')
                is_first = False
                self.put_json(item, depth + 1)
            return put_byte(&self.out, c']')
        if value is None:
            text = "null"
        elif type(value) is int:
            text = repr(value)
        else:
            text = self.dumps(value)
        return put_encoded(&self.out, utf8_of(text))

    cdef object read_back(self, value, int depth):
        """Return what the value would be after being written as JSON and read again."""
        if type(value) is int or type(value) is float or type(value) is bool or value is None:
            return value
        # In a string that is not ASCII, two surrogates would come back as one character.
        if type(value) is str and PyUnicode_IS_ASCII(value):
            return value
        if (type(value) is tuple or type(value) is list) and depth < MAX_TRIP_DEPTH:
            return [self.read_back(item, depth + 1) for item in value]
        if type(value) is dict and depth < MAX_TRIP_DEPTH and has_ascii_names(value):
            return {name: self.read_back(item, depth + 1) for name, item in (<dict>value).items()}
        return self.value_of(self.dumps(value))


@cython.final
@cython.internal
cdef class JsonPairs(LazyPairs):
    """Yields a script's pairs as they travel."""

    cdef JsonTrip trip
    cdef object pairs

    def __iter__(self):
        return self

    def __next__(self):
        cdef JsonTrip trip = self.trip
        item = next(self.pairs, self)  # Any other default could be something that the script yields.
        if item is self:
            raise StopIteration
        try:
            key, value = item
            return trip.text_of(key), (trip.text_of(value) if trip.as_text else trip.read_back(value, 0))
        except Exception as error:
            trip.refused(error, self.pairs)
            raise


@cython.final
cdef class JsonReducer:
    """Calls a script's reducer on groups from one JsonTrip, and sends its pairs on by another.

    With many small groups, a method in Python for this would cost as much as the reducer.
    """

    cdef JsonTrip incoming, outgoing
    cdef object function

    def __cinit__(self, JsonTrip incoming not None, function, JsonTrip outgoing not None):
        self.incoming, self.function, self.outgoing = incoming, function, outgoing

    def reduce(self, key, values):
        """Call the reducer on a group that has travelled, and return its pairs as they travel on."""
        values = map(self.incoming.value_of, values) if self.incoming.as_text else iter(values)
        pairs = self.function(self.incoming.value_of(key), values)
        return self.outgoing.send(pairs) if pairs else None


cdef inline bint is_plain_json(text) noexcept:
    """Return whether JSON writes this str as it is, between quotes."""
    if not PyUnicode_IS_ASCII(text):
        return False
    cdef Span span = ascii_span(text)
    cdef size_t at
    for at in range(span.size):
        if not c' ' <= span.data[at] <= c'~' or span.data[at] == c'"' or span.data[at] == c'\\':
            return False
    return True


cdef inline bint has_ascii_names(dict members) except -1:
    for name in members:
        if not (type(name) is str and PyUnicode_IS_ASCII(name)):
            return False
    return True
