# What takes the pairs that the user's code emits. Each keeps a pair as it is at that moment.

cdef class Collector:
    """Whoever adds pairs pauses once it is `full`, so that its owner can take them."""

    cdef readonly uint64_t pairs  # ever added
    cdef readonly size_t size_bytes  # held now
    cdef size_t most_bytes
    cdef Py_ssize_t room, step, most_pairs
    cdef Py_ssize_t origin  # the index of the record that the pairs now come from
    cdef Encoder encoder
    cdef Decoder decoder

    def __cinit__(self):
        self.encoder, self.decoder = Encoder(), Decoder()

    def __init__(self, size_t most_bytes, Py_ssize_t most_pairs):
        # The first pauses come soon, so that the pairs of a few slow records can be shared among tasks.
        self.most_bytes, self.most_pairs, self.step, self.room = most_bytes, most_pairs, 1, 1

    cdef int add(self, key, value) except -1:
        raise NotImplementedError

    cdef int add_record(self, Record* record) except -1:
        for _ in range(record.count):
            self.add(key_of(record, self.decoder), self.decoder.whole(record.value))
        return 0

    cdef inline int add_pair(self, item) except -1:
        if type(item) is tuple and PyTuple_GET_SIZE(item) == 2:
            self.add(<object>PyTuple_GET_ITEM(item, 0), <object>PyTuple_GET_ITEM(item, 1))
        elif isinstance(item, (tuple, list)) and len(item) == 2:  # A string of two letters would unpack too.
            self.add(item[0], item[1])
        else:
            raise NotAPair(item)
        self.pairs += 1
        self.room -= 1
        return 0

    cdef inline bint is_full(self) noexcept:
        return self.room <= 0 or self.size_bytes >= self.most_bytes

    cdef inline void resume(self) noexcept:
        if self.room <= 0:
            self.room = self.step = min(2 * self.step, self.most_pairs)

    @property
    def over_budget(self):
        return self.size_bytes >= self.most_bytes

    def fields(self):
        """Return the fields that a built-in reducer will take from each value."""
        return []

    def add_pairs(self, pairs):
        for item in pairs:
            self.add_pair(item)

    def add_frame(self, bytes frame not None):
        cdef Record record
        cdef Span rest = span_of(frame)
        while rest.size:
            take_record(&rest, &record)
            self.add_record(&record)
            self.pairs += record.count


@cython.final
cdef class PairList(Collector):
    """Keeps pairs as objects, for a writer. What could change afterwards is copied."""

    cdef list held
    cdef vector[Py_ssize_t] origins, taken_origins
    cdef Buffer scratch

    def __cinit__(self):
        self.held = []

    def __dealloc__(self):
        release(&self.scratch)

    cdef int add(self, key, value) except -1:
        self.held.append((self.snapshot(key), self.snapshot(value)))
        self.origins.push_back(self.origin)
        return 0

    cdef inline object snapshot(self, value):
        if self.is_frozen(value, 0):
            return value
        if type(value) is dict and self.all_frozen((<dict>value).values()) and self.all_frozen(value):
            return PyDict_Copy(value)
        if type(value) is list and self.all_frozen(value):
            return (<list>value)[:]
        self.scratch.size = self.decoder.weight = 0
        try:
            self.encoder.put(&self.scratch, value)
            value = self.decoder.whole(filled(&self.scratch))
        except Exception:  # It need not pickle, since the writer alone says what it can write.
            self.size_bytes += self.most_bytes  # So it is written before it can change.
        self.size_bytes += self.decoder.weight
        return value

    cdef int all_frozen(self, items) except -1:
        for item in items:
            if not self.is_frozen(item, 1):
                return False
        return True

    cdef int is_frozen(self, value, int depth) except -1:
        self.size_bytes += OBJECT_BYTES
        if type(value) is str:
            self.size_bytes += PyUnicode_GET_LENGTH(value) * PyUnicode_KIND(value)
        elif type(value) is bytes:
            self.size_bytes += PyBytes_GET_SIZE(value)
        elif type(value) is tuple and depth < 3:
            for item in <tuple>value:
                if not self.is_frozen(item, depth + 1):
                    return False
        elif not is_atom(value):
            return type(value) in layouts.FROZEN
        return True

    def take(self):
        held, self.held, self.size_bytes = self.held, [], 0
        self.taken_origins.swap(self.origins)
        self.origins.clear()
        return held

    def origin_of(self, size_t index):
        """Of a pair in the list that was taken last."""
        return self.taken_origins.at(index)


@cython.final
cdef class Framer(Collector):
    """Keeps pairs as a frame, in their order. `keyed` gives each key its form, as a shuffle needs.

    With `numbered`, a key's form is its pair's number instead, so that it may be any value.
    """

    cdef Buffer frame, form, original, value
    cdef bint keyed, numbered

    def __init__(self, size_t most_bytes, Py_ssize_t most_pairs, *, bint keyed=False, bint numbered=False):
        super().__init__(most_bytes, most_pairs)
        self.keyed, self.numbered = keyed, numbered

    def __dealloc__(self):
        release(&self.frame)
        release(&self.form)
        release(&self.original)
        release(&self.value)

    cdef int add(self, key, value) except -1:
        self.form.size = self.original.size = self.value.size = 0
        if self.numbered:
            put_small_integer(&self.form, self.pairs)
        if not (self.keyed and put_checked_key(&self.form, key)):
            self.encoder.put(&self.original, key)
        self.encoder.put(&self.value, value)
        cdef Record record = Record(filled(&self.form), filled(&self.original), filled(&self.value), 1)
        put_record(&self.frame, &record)
        self.size_bytes = self.frame.size
        return 0

    def take(self):
        frame = bytes_of(filled(&self.frame))
        self.frame.size = self.size_bytes = 0
        return frame


cdef inline int put_checked_key(Buffer* out, key) except -1:
    if type(key) is str or type(key) is int:
        return put_key(out, key)
    try:
        return put_key(out, key)
    except BadKey as error:
        raise error.within(key) from None
