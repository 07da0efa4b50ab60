# A join's right side: what is known of it, the table in which left records find their matches, and how a
# task asks for just the records that it needs.
#
# A right record's value is a dict, or None where only its key matters. An ask is a record whose value is a
# number, which stands for the task that has the key on its left side.

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport (
    bytes_of, equal, filled, hash_of, put, release, span_of, take, take_byte, take_if, take_sized,
    take_varint, word_at,
)
from mapreduce.core.inline.python cimport PyErr_CheckSignals, prefetch
from mapreduce.core.inline.records cimport take_record
from mapreduce.core.inline.values cimport (
    VALUE_BYTES, VALUE_DICT, VALUE_FLOAT, VALUE_INT, VALUE_LIST, VALUE_NONE, VALUE_OBJECT, VALUE_SMALL_INT,
    VALUE_STR, VALUE_TUPLE, take_count,
)
from mapreduce.core.leaves.datasets cimport KeyCheck, Match
from mapreduce.core.leaves.datasets cimport set_kinds  # in kinds.pxi
from mapreduce.core.native cimport Buffer, DamagedFrame, Decoder, Record, Span, Stream, Writer, key_of


cdef enum:
    PLACES_PER_RECORD = 2
    LOOKAHEAD = 16  # Places lie scattered in memory, so they are fetched so many turns ahead.
    MAX_LAYOUTS = 1000  # A census remembers so many lists of names.
    MAX_VALUE_DEPTH = 100


@cython.final
cdef class Census:
    """Finds the kinds of some records' keys, and the names in their values."""

    cdef readonly dict keys  # one key for each of the kinds
    cdef readonly dict places  # the earliest position at which a value has each name
    cdef Buffer kinds, layout  # those of the present record. A layout is a dict's encoded names.
    cdef bytes last_kinds, last_layout
    cdef set layouts
    cdef Decoder decoder

    def __cinit__(self):
        self.keys, self.places, self.layouts = {}, {}, set()
        self.last_kinds = self.last_layout = b""
        self.decoder = Decoder()

    def __dealloc__(self):
        release(&self.kinds)
        release(&self.layout)

    def add(self, bytes frame not None):
        cdef Record record
        cdef Span rest = span_of(frame)
        while rest.size:
            take_record(&rest, &record)
            self.add_key(&record)
            self.add_value(record.value)

    cdef inline int add_key(self, Record* record) except -1:
        if set_kinds(&self.kinds, record.form) and not equal(filled(&self.kinds), span_of(self.last_kinds)):
            self.last_kinds = bytes_of(filled(&self.kinds))
            if self.last_kinds not in self.keys:
                self.keys[self.last_kinds] = key_of(record, self.decoder)
        return 0

    cdef inline int add_value(self, Span value) except -1:
        cdef Span rest = value
        if take_if(&rest, VALUE_NONE):
            return 0
        if not take_if(&rest, VALUE_DICT):  # It is a pickle.
            return self.add_names(value)
        self.take_layout(&rest)
        if equal(filled(&self.layout), span_of(self.last_layout)):
            return 0
        self.last_layout = bytes_of(filled(&self.layout))
        if self.last_layout in self.layouts:
            return 0
        if len(self.layouts) < MAX_LAYOUTS:
            self.layouts.add(self.last_layout)
        return self.add_names(value)

    cdef inline int take_layout(self, Span* rest) except -1:
        """Take a dict whose tag is taken, and set `layout` for it."""
        cdef Span start
        self.layout.size = 0
        for _ in range(take_count(rest)):
            start = rest[0]
            skip_value(rest, 0)
            put(&self.layout, Span(start.data, start.size - rest.size))
            skip_value(rest, 0)
        return 0

    cdef int add_names(self, Span value) except -1:
        for place, name in enumerate(self.decoder.whole(value)):
            self.places[name] = min(place, self.places.get(name, place))
        return 0


cdef int skip_value(Span* rest, int depth) except -1:
    cdef Span skipped
    cdef int tag = take_byte(rest)
    if tag == VALUE_STR or tag == VALUE_BYTES:
        return take_sized(rest, &skipped)
    if tag == VALUE_FLOAT:
        return take(rest, 8, &skipped)
    if depth > MAX_VALUE_DEPTH:
        raise DamagedFrame()
    if tag == VALUE_INT:
        take_varint(rest)
    elif tag == VALUE_OBJECT:
        take_sized(rest, &skipped)
        skip_value(rest, depth + 1)
    elif tag == VALUE_TUPLE or tag == VALUE_LIST or tag == VALUE_DICT:
        for _ in range(take_count(rest) * (2 if tag == VALUE_DICT else 1)):
            skip_value(rest, depth + 1)
    return 0


@cython.final
cdef class JoinTable:
    """Finds the records that have a key, in the order that they were added. It points into their frames.

    If they are too many, it holds none, and `on_disk` has an object whose `matches` finds them.
    """

    def __cinit__(self, KeyCheck check not None):
        self.check, self.decoder = check, Decoder()
        self.clear()

    def clear(self):
        """Forget all records, so that others can be added."""
        self.firsts.assign(1, Match(Span(NULL, 0), 0, 0))
        self.later.clear()
        self.frames, self.on_disk = [], None
        self.frame_bytes = self.count = 0

    @property
    def size_bytes(self):
        """About the memory that it takes once it is sealed."""
        return self.frame_bytes + PLACES_PER_RECORD * self.count * sizeof(Match)

    def add(self, bytes frame not None):
        self.count += count_records(frame)
        self.frame_bytes += len(frame)
        self.frames.append(frame)

    def seal(self):
        """Make the hash table. Call it once, when all the frames have been added."""
        if self.firsts.size() > 1 or self.count >= 1 << 30:
            raise ValueError("a table is sealed once, with fewer than 2**30 records")
        self.firsts.resize(PLACES_PER_RECORD * self.count + 2)
        # The last goes in first, since each goes in front of its key's others.
        for frame in reversed(self.frames):
            self.put_in(frame)

    cdef int put_in(self, bytes frame) except -1:
        cdef vector[Match] added
        cdef Record record
        cdef Span start, rest = span_of(frame)
        cdef Match* place
        while rest.size:
            start = rest
            take_record(&rest, &record)
            added.push_back(Match(Span(start.data, start.size - rest.size), hash_of(record.form), 0))
        cdef size_t index = added.size()
        while index:
            index -= 1
            if index >= LOOKAHEAD:
                prefetch(&self.firsts[home_of(added[index - LOOKAHEAD].digest, self.firsts.size())])
            place = self.place_for(form_in(added[index].record), added[index].digest)
            if place.record.size:
                self.later.push_back(place[0])
                added[index].next = self.later.size()
            place[0] = added[index]
        return 0

    def matches(self, bytes form not None):
        """Yield the value of each record whose key has this form."""
        cdef Match match
        cdef Record record
        if not self.find(span_of(form), &match) and self.on_disk is not None and self.check.allows(form):
            yield from self.on_disk.matches(form)
        while self.take_match(&match, &record):
            for _ in range(record.count):
                yield self.decoder.whole(record.value)

    cdef int fetch_ahead(self, uint32_t* digests, size_t count) except -1:
        """Have the processor fetch the places of the keys that have these hashes, and then their records."""
        cdef size_t index, place, places = self.firsts.size()
        for index in range(count):
            prefetch(&self.firsts[home_of(digests[index], places)])
        for index in range(count):
            place = home_of(digests[index], places)
            while place + 1 < places and self.firsts[place].record.size:
                if self.firsts[place].digest == digests[index]:
                    prefetch(self.firsts[place].record.data)
                    prefetch(self.firsts[place].record.data + self.firsts[place].record.size - 1)
                    break
                place += 1
        return 0

    cdef int find(self, Span form, Match* match) except -1:
        """Set `match` to the first record whose key has this form, and return whether there is one."""
        match.record.size = 0
        if self.check.may_match(form):
            match[0] = self.place_for(form, hash_of(form))[0]
        return match.record.size != 0

    cdef int take_match(self, Match* match, Record* record) except -1:
        """Take the record of a match, and move that on to the next. Return False if there was none."""
        if not match.record.size:
            return False
        take_record(&match.record, record)
        if match.next:
            match[0] = self.later[match.next - 1]
        return True

    cdef inline Match* place_for(self, Span form, uint32_t digest) except NULL:
        """Return the place of a key's first record, or the free one where that belongs."""
        cdef size_t index = home_of(digest, self.firsts.size())
        cdef Match* place = &self.firsts[index]
        while place.record.size and not (place.digest == digest and equal(form_in(place.record), form)):
            index = index + 1 if index + 1 < self.firsts.size() else 0
            place = &self.firsts[index]
        return place


cdef inline size_t home_of(uint32_t digest, uint64_t places) noexcept:
    """Return the first place that a key may have."""
    return digest * places >> 32


cdef inline Span form_in(Span record) except *:
    cdef Span form
    cdef uint64_t header = take_varint(&record)
    take(&record, header >> 1, &form)
    return form


def ask(bytes frame not None, asker, Writer out not None):
    """Add an ask for the key of each pair in a frame that has no forms."""
    cdef Record record
    cdef Span rest = span_of(frame)
    while rest.size:
        take_record(&rest, &record)
        out.add(out.decoder.whole(record.original), asker)


def answer(Stream stream not None, Writer out not None):
    """Write each right record to the partition of every task that asks for it. Pause when `out` is full.

    The stream has each key's asks before its right records, and those of one asker together.
    """
    cdef vector[uint32_t] askers
    cdef Buffer kinds = Buffer(NULL, 0, 0)
    cdef uint64_t tag, asker
    cdef size_t index
    try:
        while stream.is_open:
            if stream.is_new_key:
                askers.clear()
            tag = word_at(stream.record.value, 0) & 0xFF
            if tag == VALUE_INT or tag >= VALUE_SMALL_INT:
                asker = out.decoder.whole(stream.record.value)
                if asker >= out.partitions():
                    raise IndexError("the writer has no such partition")
                if (askers.empty() or askers.back() != asker) and set_kinds(&kinds, stream.record.form):
                    askers.push_back(asker)
            else:
                for index in range(askers.size()):
                    out.append(askers[index], &stream.record)
                    if out.size_bytes >= out.most_bytes:
                        PyErr_CheckSignals()
                        yield
            stream.advance()
    finally:
        release(&kinds)


def count_records(bytes frame not None):
    cdef Record record
    cdef Span rest = span_of(frame)
    cdef size_t count = 0
    while rest.size:
        take_record(&rest, &record)
        count += 1
    return count


def first_records(bytes frame not None, size_t most_records, size_t enough_bytes):
    """Return the number and size of a frame's first records: at most so many, or just enough bytes."""
    cdef Record record
    cdef Span rest = span_of(frame)
    cdef size_t count = 0, size = rest.size
    while rest.size and count < most_records and size - rest.size < enough_bytes:
        take_record(&rest, &record)
        count += 1
    return count, size - rest.size


def first_form(bytes frame not None):
    """Return the form of the first key in a frame."""
    cdef Record record
    cdef Span rest = span_of(frame)
    take_record(&rest, &record)
    return bytes_of(record.form)


def values_of(bytes frame not None, bytes form not None):
    """Yield the value of each record in a frame whose key has this form."""
    cdef Record record
    cdef Span rest = span_of(frame)
    while rest.size:
        take_record(&rest, &record)
        if equal(record.form, span_of(form)):
            for _ in range(record.count):
                yield shared_decoder.whole(record.value)


cdef Decoder shared_decoder = Decoder()  # Making one takes longer than searching a frame.
