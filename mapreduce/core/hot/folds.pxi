# What all built-in reducers share. A fold holds a running state for each key, in a Cell. A map task adds
# values to it and sends it on as bytes, and a reduce task merges those. No result depends on where a key's
# values were divided among states.
#
# The cells belong to the caller. The fold owns their `extras`, which are buffers for what does not
# fit in a cell. A missing value, which is None or its like in another library, is left out of every fold.

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int16_t, int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport (
    filled, put_varint, release, take, take_byte, take_sized, take_varint,
)
from mapreduce.core.inline.keys cimport KEY_STR, put_small_integer, put_string
from mapreduce.core.inline.python cimport PyLong_AsLongLongAndOverflow, PyObject, PyUnicode_IS_ASCII
from mapreduce.core.inline.strings cimport ascii_span
from mapreduce.core.inline.values cimport (
    VALUE_BYTES, VALUE_DICT, VALUE_FALSE, VALUE_FLOAT, VALUE_INT, VALUE_NONE, VALUE_OBJECT, VALUE_PICKLE,
    VALUE_SMALL_INT, VALUE_STR, VALUE_TRUE, is_atom, take_count, take_zigzag,
)
from mapreduce.core.native cimport Buffer, DamagedFrame, Decoder, Encoder, Span, grow, put_real
from mapreduce.core.native cimport put_key  # in keys.pxi
from mapreduce.core.native cimport MAX_VALUE_DEPTH  # in values.pxi

from datetime import date

from mapreduce.core.errors import BadPair, BadValue, short_repr
from mapreduce.core.missing import is_missing, may_be_missing


cdef extern from *:
    ctypedef long long Wide "__int128"
    bint add_overflows "__builtin_add_overflow"(Wide one, Wide other, Wide* total)


cdef struct Cell:  # one fold's state for one key. Each kind of fold has its own use for the fields.
    Wide total
    uint64_t count
    uint32_t extra  # the number of its buffer among the fold's `extras`, from 1, or 0 if it has none
    int16_t exponent
    uint8_t flags


cdef struct Item:  # a value, or a field of one
    int tag  # VALUE_NONE, VALUE_INT, VALUE_FLOAT, VALUE_STR, or VALUE_OBJECT for all the rest
    int64_t integer
    double real
    Span text
    Span encoded  # the value's bytes, if it came from a record and not as an object
    PyObject* given  # the object, borrowed, or NULL if it came as `encoded`


cdef inline Cell empty_cell() noexcept:
    return Cell(total=0, count=0, extra=0, exponent=0, flags=0)


cdef inline int read_item(Span encoded, Item* item) except -1:
    """Fill the item from an encoded value, without making an object."""
    cdef Span data
    item.encoded = encoded
    item.given = NULL
    item.tag = take_byte(&encoded)
    if item.tag >= VALUE_SMALL_INT:
        item.tag, item.integer = VALUE_INT, item.tag - VALUE_SMALL_INT
    elif item.tag == VALUE_INT:
        item.integer = take_zigzag(&encoded)
    elif item.tag == VALUE_FLOAT:
        take(&encoded, 8, &data)
        memcpy(&item.real, data.data, 8)
    elif item.tag == VALUE_STR:
        take_sized(&encoded, &item.text)
    elif item.tag == VALUE_FALSE or item.tag == VALUE_TRUE:
        item.tag, item.integer = VALUE_INT, item.tag == VALUE_TRUE
    elif item.tag != VALUE_NONE:
        item.tag = VALUE_OBJECT
    return 0


cdef inline int view_item(value, Item* item) except -1:
    """Fill the item from an object, which must outlast it."""
    cdef int overflow
    item.given, item.tag = <PyObject*>value, VALUE_OBJECT
    if type(value) is int or type(value) is bool:
        item.integer = PyLong_AsLongLongAndOverflow(value, &overflow)
        item.tag = VALUE_OBJECT if overflow else VALUE_INT
    elif type(value) is float:
        item.tag, item.real = VALUE_FLOAT, value
    elif value is None:
        item.tag = VALUE_NONE
    elif type(value) is str and PyUnicode_IS_ASCII(value):
        item.tag, item.text = VALUE_STR, ascii_span(value)
    return 0


cdef inline double real_of(Item* item) noexcept:
    """Return the item as a float, or NaN unless it is an integer or a float."""
    if item.tag == VALUE_INT:
        return <double>item.integer
    return item.real if item.tag == VALUE_FLOAT else NAN


cdef inline int take_value(Span* rest, Span* taken, int depth) except -1:
    """Take the bytes of one value, without decoding it."""
    cdef Span data, ahead = rest[0]
    cdef int tag = take_byte(&ahead)
    if tag == VALUE_INT:
        take_varint(&ahead)
    elif tag == VALUE_FLOAT:
        take(&ahead, 8, &data)
    elif tag == VALUE_STR or tag == VALUE_BYTES or tag == VALUE_PICKLE:
        take_sized(&ahead, &data)
    elif VALUE_TRUE < tag < VALUE_SMALL_INT:
        skip_parts(tag, &ahead, depth)
    return take(rest, rest.size - ahead.size, taken)


cdef int skip_parts(int tag, Span* rest, int depth) except -1:
    """Pass over the parts of a tuple, list, dict or object whose tag is taken."""
    cdef Span part
    cdef Py_ssize_t count = 1
    if depth > 2 * MAX_VALUE_DEPTH or tag > VALUE_OBJECT:
        raise DamagedFrame()
    if tag == VALUE_OBJECT:
        take_sized(rest, &part)
    else:
        count = take_count(rest) * (2 if tag == VALUE_DICT else 1)
    for _ in range(count):
        take_value(rest, &part, depth + 1)
    return 0


cdef class Fold:
    """Does the work of one built-in reducer, in cells that its caller holds."""

    cdef str label  # the reducer as the user wrote it, for errors
    cdef object field  # the name or position of the part of each value that is folded, or None
    cdef object folding  # the module core/folding.py, for the values that need Python
    cdef object present_type  # the last type that was found to have no missing values
    cdef vector[Buffer] extras  # a buffer for each cell that needs more room than its own
    cdef size_t extra_bytes  # the memory that the fold uses outside its cells
    cdef Buffer form  # what `set_form` wrote last
    cdef Encoder encoder
    cdef Decoder decoder

    def __cinit__(self, str label not None, field, *options):
        from mapreduce.core import folding  # Only jobs with a built-in reducer need it.

        self.label, self.field, self.folding = label, field, folding
        self.encoder, self.decoder = Encoder(), Decoder()

    def __dealloc__(self):
        cdef size_t index
        for index in range(self.extras.size()):
            release(&self.extras[index])
        release(&self.form)

    cdef int add(self, Cell* cell, Item* item, Item* whole, uint32_t count) except -1:
        """Add `item` to the cell `count` times. It is the field of the value `whole`, and is not missing."""
        raise NotImplementedError

    cdef int put_state(self, Cell* cell, Buffer* out) except -1:
        """Write the cell's state, and return whether there is more, for which the caller must call again."""
        raise NotImplementedError

    cdef int merge(self, Cell* cell, Span* rest) except -1:
        """Take a state that `put_state` wrote, and add it to the cell."""
        raise NotImplementedError

    cdef object result(self, Cell* cell):
        """Return the reducer's result for all that the cell was given."""
        raise NotImplementedError

    cdef bint takes_any_number(self) noexcept:
        """Return whether `add` cannot fail on a finite number, if all values before it were such."""
        return True

    cdef int clear(self) except -1:
        """Free the buffers of all cells. None of those cells may be used after this."""
        cdef size_t index
        for index in range(self.extras.size()):
            release(&self.extras[index])
        self.extras.clear()
        self.extra_bytes = 0
        return 0

    cdef inline int add_field(self, Cell* cell, Item* whole, Span found, uint32_t count) except -1:
        """Add this fold's field of a value to the cell, unless either is missing.

        `found` has the field's bytes, or is empty if the caller has not found them.
        """
        cdef Item item
        if self.is_absent(whole):
            return 0
        if self.field is None:
            return self.add(cell, whole, whole, count)
        if found.size:
            read_item(found, &item)
        else:
            value = self.object_of(whole)
            part = (<dict>value).get(self.field) if type(value) is dict else None
            if part is None:  # Python does any other look-up, and refuses a value that lacks the field.
                part = self.folding.field_of(value, self.field)
            view_item(part, &item)
        return 0 if self.is_absent(&item) else self.add(cell, &item, whole, count)

    cdef inline int is_absent(self, Item* item) except -1:
        """Return whether it is None, or another library's missing value."""
        if item.tag != VALUE_OBJECT:
            return item.tag == VALUE_NONE
        if item.given == NULL:
            # Such values are always encoded as pickles, so nothing else needs to be decoded.
            return item.encoded.data[0] == VALUE_PICKLE and self.is_missing(self.object_of(item))
        return type(<object>item.given) is not dict and self.is_missing(<object>item.given)

    cdef int is_missing(self, value) except -1:
        """Return whether this object is another library's missing value."""
        if type(value) is self.present_type:
            return False
        if may_be_missing(type(value)):
            return is_missing(value)
        self.present_type = type(value)
        return False

    cdef inline object object_of(self, Item* item):
        return self.decoder.whole(item.encoded) if item.given == NULL else <object>item.given

    cdef inline int set_form(self, Item* item, bint for_order) except -1:
        """Set `form` to the item's, since values are equal, and sort, as keys do."""
        self.form.size = 0
        if item.tag == VALUE_INT:
            return put_small_integer(&self.form, item.integer)
        if item.tag == VALUE_FLOAT:
            return put_real(&self.form, item.real)
        if item.tag == VALUE_STR:
            return put_string(&self.form, KEY_STR, item.text, 0)
        value = self.object_of(item)
        return put_key(&self.form, value if is_simple(value) else self.folding.as_key(value, for_order))

    cdef inline Buffer* extra_of(self, Cell* cell, size_t more) except NULL:
        """Return the cell's buffer, with room for `more` bytes."""
        if not cell.extra:
            self.extras.push_back(Buffer(NULL, 0, 0))
            cell.extra = self.extras.size()
            self.extra_bytes += 2 * sizeof(Buffer)
        cdef Buffer* extra = &self.extras[cell.extra - 1]
        if more > extra.capacity - extra.size:
            self.extra_bytes -= extra.capacity
            grow(extra, more)
            self.extra_bytes += extra.capacity
        return extra

    cdef inline Span held(self, Cell* cell) noexcept:
        """Return what the cell's buffer holds."""
        return filled(&self.extras[cell.extra - 1]) if cell.extra else Span(NULL, 0)


cdef list checked_folds(folds):
    """Return the folds as a list, having checked that there are some and that each is a Fold."""
    checked = [<Fold?>fold for fold in folds]
    if not checked or None in checked:
        raise ValueError("expected some folds")
    return checked


cdef object refusal(Fold fold, key, error):
    """Return the error to raise when a fold has failed on a value of this key."""
    if isinstance(error, (MemoryError, DamagedFrame, OSError)):
        return error
    reason = error if isinstance(error, BadPair) else f"{type(error).__name__}: {error}"
    return BadValue(f"{fold.label} cannot take a value of key {short_repr(key)}: {reason}")


cdef bint is_simple(value) noexcept:
    """Return whether the value can be given a form as it is, with no help from Python."""
    if type(value) is not tuple:
        return is_atom(value) or type(value) is date
    for part in <tuple>value:
        if not is_atom(part):
            return False
    return True


@cython.final
cdef class CountFold(Fold):
    """Counts values, for Count."""

    cdef int add(self, Cell* cell, Item* item, Item* whole, uint32_t count) except -1:
        cell.count += count
        return 0

    cdef int put_state(self, Cell* cell, Buffer* out) except -1:
        put_varint(out, cell.count)
        cell.count = 0
        return False

    cdef int merge(self, Cell* cell, Span* rest) except -1:
        cell.count += take_varint(rest)
        return 0

    cdef object result(self, Cell* cell):
        return cell.count
