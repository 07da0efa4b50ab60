# Collectors take the pairs that the user's code emits. Each holds a pair as it is at that moment, so that
# later changes to its objects do not reach it.
#
# A pause is a return from the loop that adds pairs, so that the collector's owner can take them. A Record is
# an encoded pair with a count of its repeats. It has its key's form, and its `original`, which is the key
# encoded as a value, unless the form gives the key back. A frame is records end to end.

cimport cython
from cpython.float cimport PyFloat_AS_DOUBLE
from libc.math cimport isnan
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport bytes_of, filled, release, span_of
from mapreduce.core.inline.keys cimport put_small_integer
from mapreduce.core.inline.python cimport (
    PyBytes_GET_SIZE, PyDict_Copy, PyDict_Next, PyObject, PyTuple_GET_ITEM, PyTuple_GET_SIZE,
    PyUnicode_GET_LENGTH, PyUnicode_KIND, Py_REFCNT,
)
from mapreduce.core.inline.records cimport put_record, take_record
from mapreduce.core.inline.values cimport is_atom
from mapreduce.core.native cimport (
    KEYS_AS_FORMS, KEYS_AS_VALUES, Buffer, Decoder, Encoder, Record, Span, key_of, put_checked_key,
)
from mapreduce.core.native cimport OBJECT_BYTES  # in values.pxi

from mapreduce.core import layouts
from mapreduce.core.errors import NotAPair


cdef class Collector:
    """Holds pairs until its owner takes them.

    Whoever adds pairs must pause once the collector `is_full`. That is when it holds `most_bytes`, and at
    least once in every `most_pairs` pairs. native.pxd declares its fields.
    """

    def __cinit__(self):
        self.encoder, self.decoder = Encoder(), Decoder()

    def __init__(self, size_t most_bytes, Py_ssize_t most_pairs):
        self.most_bytes, self.most_pairs = most_bytes, most_pairs
        # The first pauses come soon, so that the pairs of a few slow records can be shared among tasks.
        self.step = self.room = 1

    def __dealloc__(self):
        release(&self.key)
        release(&self.value)

    cdef int add(self, key, value) except -1:
        """Add one pair. The caller counts it in `pairs`."""
        raise NotImplementedError

    cdef int add_encoded(self) except -1:
        """Add the pair that the caller has written to `key`, by `key_encoding`, and to `value`.

        A key that is written as its form must be plain. The caller counts the pair in `pairs`.
        """
        raise NotImplementedError

    cdef int add_counted(self, Span text, int64_t number) except -1:
        """Add the commonest pair, a str and an integer, if that needs no encoding. Return whether it did."""
        return False

    cdef int add_measured(self, Span text, double number) except -1:
        """Do as `add_counted` does, for a str and a float."""
        return False

    cdef int add_record(self, Record* record) except -1:
        """Add the pairs of an encoded record. The caller counts them in `pairs`."""
        for _ in range(record.count):
            self.add(key_of(record, self.decoder), self.decoder.whole(record.value))
        return 0

    @cython.final
    cdef inline int add_pair(self, item) except -1:
        """Add and count something that the user's code emitted, or raise NotAPair."""
        if type(item) is tuple and PyTuple_GET_SIZE(item) == 2:
            self.add(<object>PyTuple_GET_ITEM(item, 0), <object>PyTuple_GET_ITEM(item, 1))
        elif isinstance(item, (tuple, list)) and len(item) == 2:  # A string of two letters would unpack too.
            self.add(item[0], item[1])
        else:
            raise NotAPair(item)
        self.pairs += 1
        self.room -= 1
        return 0

    @property
    def over_budget(self):
        return self.size_bytes >= self.most_bytes

    @property
    def needs_pause(self):
        """Whether the pairs so far have called for this pause. Other pauses follow the input's batches."""
        return self.is_full()

    def fields(self):
        """Return the fields that a built-in reducer will take from each value."""
        return []

    def add_pairs(self, pairs):
        """Add all of these, with no pause."""
        for item in pairs:
            self.add_pair(item)

    def add_frame(self, bytes frame not None):
        """Add all the pairs of a frame, with no pause."""
        cdef Record record
        cdef Span rest = span_of(frame)
        while rest.size:
            take_record(&rest, &record)
            self.add_record(&record)
            self.pairs += record.count


@cython.final
cdef class Relay(Collector):
    """Holds nothing, and calls a function with each key and value as it is emitted."""

    cdef object function

    def __init__(self, function, Py_ssize_t most_pairs):
        super().__init__(1, most_pairs)
        self.function = function

    cdef int add(self, key, value) except -1:
        self.function(key, value)
        return 0


cdef enum:
    MAX_COPY_DEPTH = 8


cdef object NOT_PLAIN = object()  # what `copy_plain` returns for a value that it cannot copy


@cython.final
cdef class PairList(Collector):
    """Holds pairs as objects, for an output's writer or the next step. What could change later is copied.

    With `as_stored`, each pair is what it would be after a trip through a block, or is refused as it would be
    there. Otherwise a pair need not pickle, since a writer alone says what it can write.
    """

    cdef list held
    cdef vector[Py_ssize_t] origins  # for each pair that is held, the index of its input record
    cdef vector[Py_ssize_t] taken_origins  # the same for the pairs that were taken last
    cdef Buffer scratch
    cdef bint as_stored
    cdef Py_ssize_t last_borrowed  # the index of the last pair whose value was not copied, or -1
    cdef object unloadable  # the error of a value that was encoded, and could not be decoded
    cdef object frozen_types  # the further types whose objects cannot change, and so need no copy

    def __cinit__(self):
        self.held, self.frozen_types = [], layouts.FROZEN
        self.last_borrowed = -1

    def __init__(self, size_t most_bytes, Py_ssize_t most_pairs, *, bint as_stored=False):
        super().__init__(most_bytes, most_pairs)
        self.as_stored = as_stored
        if as_stored:
            self.frozen_types = layouts.TIMES

    def __dealloc__(self):
        release(&self.scratch)

    cdef int add(self, key, value) except -1:
        key = self.snapshot(key)
        # The loop lends an input value that the mapper does not change, so one pair may hold it uncopied.
        if self.as_stored and value is self.lent and value is not None:
            self.lent, self.last_borrowed = None, len(self.held)
        else:
            value = self.snapshot(value)
        self.held.append((key, value))
        self.origins.push_back(self.origin)
        return 0

    cdef inline object snapshot(self, value):
        """Return the value if it cannot change, and otherwise a copy."""
        if self.is_leaf(value):
            return value
        copy = self.copy_plain(value, 0, False)
        return self.copy_encoded(value) if copy is NOT_PLAIN else copy

    cdef inline int is_leaf(self, value) except -1:
        """Add the value's size to `size_bytes`, and return whether it has no parts and cannot change."""
        self.size_bytes += OBJECT_BYTES
        if type(value) is str:
            self.size_bytes += PyUnicode_GET_LENGTH(value) * PyUnicode_KIND(value)
        elif type(value) is bytes:
            self.size_bytes += PyBytes_GET_SIZE(value)
        elif type(value) is tuple or type(value) is dict or type(value) is list:
            return False
        elif type(value) is float:
            # A set takes two NaNs for one if they are one object, which they never are after a block.
            return not (self.as_stored and isnan(value))
        elif not is_atom(value):
            return type(value) in self.frozen_types
        return True

    cdef object copy_plain(self, value, int depth, bint may_be_shared):
        """Copy a tree of tuples, lists and dicts, or return NOT_PLAIN.

        A list or dict that may occur twice in the value is not plain, since its copies would be two objects.
        """
        if depth == MAX_COPY_DEPTH:
            return NOT_PLAIN
        if type(value) is tuple:
            return self.copy_tuple(value, depth, may_be_shared)
        if may_be_shared:
            return NOT_PLAIN
        if type(value) is dict:
            return self.copy_dict(value, depth)
        if type(value) is list:
            return self.copy_list(value, depth)
        return NOT_PLAIN

    cdef object copy_tuple(self, tuple items, int depth, bint may_be_shared):
        """Copy a tuple as `copy_plain` does. One with no part that needs a copy is returned as it is."""
        cdef Py_ssize_t index
        cdef list changed = None
        for index in range(PyTuple_GET_SIZE(items)):
            item = <object>PyTuple_GET_ITEM(items, index)
            if self.is_leaf(item):
                continue
            copy = self.copy_plain(item, depth + 1, may_be_shared or has_other_holders(item))
            if copy is NOT_PLAIN:
                return NOT_PLAIN
            if copy is not item:
                if changed is None:
                    changed = list(items)
                changed[index] = copy
        return items if changed is None else tuple(changed)

    cdef object copy_list(self, list items, int depth):
        cdef list copies = []
        for item in items:
            if not self.is_leaf(item):
                item = self.copy_plain(item, depth + 1, has_other_holders(item))
                if item is NOT_PLAIN:
                    return NOT_PLAIN
            copies.append(item)
        return copies

    cdef object copy_dict(self, dict items, int depth):
        cdef dict changed = None
        if self.is_flat(items):
            return PyDict_Copy(items)
        for name, item in items.items():
            if not self.is_leaf(name):
                return NOT_PLAIN
            if self.is_leaf(item):
                continue
            copy = self.copy_plain(item, depth + 1, has_other_holders(item))
            if copy is NOT_PLAIN:
                return NOT_PLAIN
            if changed is None:
                changed = {}
            changed[name] = copy
        copies = PyDict_Copy(items)
        if changed is not None:
            copies.update(changed)
        return copies

    cdef inline bint is_flat(self, dict items) noexcept:
        """Return whether a dict is a row of strings and numbers under names, and if so weigh it."""
        cdef Py_ssize_t position = 0
        cdef size_t size_bytes = 0
        cdef PyObject* name
        cdef PyObject* item
        while PyDict_Next(items, &position, &name, &item):
            if type(<object>name) is not str:
                return False
            if type(<object>item) is str:
                size_bytes += PyUnicode_GET_LENGTH(<object>item) * PyUnicode_KIND(<object>item)
            elif type(<object>item) is float:
                if isnan(PyFloat_AS_DOUBLE(<object>item)):
                    return False
            elif not (type(<object>item) is int or <object>item is None):
                return False
        self.size_bytes += size_bytes + 2 * OBJECT_BYTES * len(items)
        return True

    cdef object copy_encoded(self, value):
        """Copy a value by encoding and decoding it.

        If that fails, the value itself is returned and the collector counts as full. With `as_stored` the
        failure is an error: at once if encoding failed, and in `take` if decoding did.
        """
        self.scratch.size = self.decoder.weight = 0
        try:
            self.encoder.put(&self.scratch, value)
        except Exception:
            if self.as_stored:
                raise
            self.size_bytes += self.most_bytes  # This forces a pause, so it is written before it can change.
            return value
        try:
            value = self.decoder.whole(filled(&self.scratch))
        except Exception as error:
            if self.as_stored:
                self.unloadable = error
            self.size_bytes += self.most_bytes
        self.size_bytes += self.decoder.weight
        return value

    def take(self):
        """Return the pairs that are held, and start again with none."""
        if self.last_borrowed >= 0:  # Its mapper may only have paused, and may look at the value again.
            key, value = self.held[self.last_borrowed]
            self.held[self.last_borrowed] = key, self.snapshot(value)
            self.last_borrowed = -1
        if self.unloadable is not None:  # A block would give this error only to its reader.
            raise self.unloadable
        held, self.held, self.size_bytes = self.held, [], 0
        self.taken_origins.swap(self.origins)
        self.origins.clear()
        return held

    def origin_of(self, size_t index):
        """Return the index of the input record that gave this pair of the list that was taken last."""
        return self.taken_origins.at(index)


cdef inline bint has_other_holders(item) noexcept:
    """Return whether something besides its container and the caller refers to the item.

    Only then can it come again in the same value.
    """
    return Py_REFCNT(item) > 2


@cython.final
cdef class Framer(Collector):
    """Holds pairs as one frame, in their order.

    `keyed` gives each key its form, as a shuffle needs. With `numbered`, a key's form is its pair's number
    instead, so that the key may be any value.
    """

    cdef Buffer frame, original
    cdef bint keyed, numbered
    cdef vector[Py_ssize_t] origins, taken_origins  # as in a PairList

    def __init__(self, size_t most_bytes, Py_ssize_t most_pairs, *, bint keyed=False, bint numbered=False):
        super().__init__(most_bytes, most_pairs)
        self.keyed, self.numbered = keyed, numbered
        if not numbered:
            self.key_encoding = KEYS_AS_FORMS if keyed else KEYS_AS_VALUES

    def __dealloc__(self):
        release(&self.frame)
        release(&self.original)

    cdef int add(self, key, value) except -1:
        self.key.size = self.original.size = self.value.size = 0
        if self.numbered:
            put_small_integer(&self.key, self.pairs)
        cdef bint is_in_form = put_checked_key(&self.key, key) if self.keyed else False
        if not is_in_form:
            self.encoder.put(&self.original, key)
        self.encoder.put(&self.value, value)
        return self.append(filled(&self.key), filled(&self.original))

    cdef int add_encoded(self) except -1:
        if self.keyed:
            return self.append(filled(&self.key), Span(NULL, 0))
        return self.append(Span(NULL, 0), filled(&self.key))

    cdef int add_record(self, Record* record) except -1:
        if self.numbered or record.count != 1 or self.keyed != (record.form.size != 0):
            return Collector.add_record(self, record)
        return self.put(record)

    cdef inline int append(self, Span form, Span original) except -1:
        """Append a record that has this key, and `value`."""
        cdef Record record = Record(form, original, filled(&self.value), 1)
        return self.put(&record)

    cdef inline int put(self, Record* record) except -1:
        put_record(&self.frame, record)
        self.origins.push_back(self.origin)
        self.size_bytes = self.frame.size
        return 0

    def take(self):
        """Return the frame, and start an empty one."""
        frame = bytes_of(filled(&self.frame))
        self.frame.size = self.size_bytes = 0
        self.taken_origins.swap(self.origins)
        self.origins.clear()
        return frame

    def origin_of(self, size_t index):
        """Return the index of the input record that gave this pair of the frame that was taken last."""
        return self.taken_origins.at(index)
