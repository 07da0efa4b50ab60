# The fold for Distinct and Quantiles, which need every different value of a key. A key's state is a struct
# called its cell, which owns a buffer of its values' forms, each with a count. That buffer is the key's bag.
#
# A map task counts most repeats, through a table of recent values that may forget some. A reduce task sorts
# the forms and walks them once, by way of a sorter if they outgrow memory.

cimport cython
from libc.math cimport isnan
from libc.stdint cimport uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport (
    bytes_of, compare, equal, filled, hash_of, put, put_sized, put_varint, span_of, take, take_sized,
    take_varint, word_at,
)
from mapreduce.core.inline.python cimport swap_bytes
from mapreduce.core.inline.records cimport put_record
from mapreduce.core.inline.values cimport VALUE_FLOAT, VALUE_INT
from mapreduce.core.native cimport Buffer, Record, Span, Stream
from mapreduce.core.native cimport Cell, Fold, Item, real_of  # in folds.pxi

from mapreduce.core.errors import BadValue


cdef enum:
    MAX_RECENT = 1 << 18
    STATE_BYTES = 32 << 10  # A longer bag is sent in pieces, since the sorter never divides a record.
    COUNTED_BYTES = 14  # the most that a value takes besides its form: a varint and a count


cdef struct Recent:  # where a value was last put: the number of a cell's buffer, and the place in it
    uint32_t extra
    uint32_t offset


cdef struct Counted:  # a value, and how many times it came
    uint64_t prefix  # the form's first bytes, to sort by
    Span form
    uint32_t count


cdef inline int take_counted(Span* rest, Counted* counted) except -1:
    cdef Span count
    take_sized(rest, &counted.form)
    take(rest, 4, &count)
    memcpy(&counted.count, count.data, 4)
    return 0


cdef bint sorts_before(const Counted& one, const Counted& other) noexcept:
    if one.prefix != other.prefix:
        return one.prefix < other.prefix
    return compare(one.form, other.form) < 0


@cython.final
cdef class BagFold(Fold):
    """Gathers every different value, for Distinct and Quantiles.

    With `fractions`, it gives those quantiles. With None, it gives the number of distinct values.
    """

    cdef tuple fractions
    cdef vector[Recent] recent  # by the hash of a value and its cell
    cdef size_t entries  # the number of counted values in the buffers of all cells
    cdef size_t most_bytes  # A key's values go to a sorter beyond this.
    cdef object new_sorter, sorter
    cdef vector[Counted] ordered
    cdef uint64_t seen, distinct, durations  # counts of the values that the present walk has passed
    cdef vector[uint64_t] wanted  # the places in the sorted values that the quantiles lie between, last first
    cdef dict found  # the values at those places

    def __cinit__(self, label, field, tuple fractions, size_t most_bytes, new_sorter):
        self.fractions, self.most_bytes, self.new_sorter = fractions, most_bytes, new_sorter

    cdef int add(self, Cell* cell, Item* item, Item* whole, uint32_t count) except -1:
        """Add `item` to the bag `count` times, by raising its count there if it is a recent value."""
        cdef Counted known
        cdef Span before, rest
        if self.fractions is None:
            self.set_form(item, False)
        elif item.tag == VALUE_INT or item.tag == VALUE_FLOAT:
            self.set_real(real_of(item))
        else:
            self.set_sample(self.folding.as_sample(self.object_of(item)))
        cdef Span form = filled(&self.form)
        cdef Buffer* extra = self.extra_of(cell, form.size + COUNTED_BYTES)
        # The table of recent values grows with the entries. It starts empty each time, since it may forget.
        if self.recent.size() <= min(4 * self.entries, <size_t>MAX_RECENT - 1):
            self.extra_bytes -= self.recent.size() * sizeof(Recent)
            self.recent.assign(max(4 * self.recent.size(), <size_t>16), Recent(0, 0))
            self.extra_bytes += self.recent.size() * sizeof(Recent)
        cdef uint64_t digest = hash_of(form) + cell.extra * 0x9E3779B1ULL
        cdef Recent* recent = &self.recent[digest & (self.recent.size() - 1)]
        if recent.extra == cell.extra:
            rest = filled(extra)
            take(&rest, recent.offset, &before)
            take_counted(&rest, &known)
            if equal(known.form, form) and known.count <= 0xFFFFFFFFU - count:
                known.count += count
                memcpy(<void*>(known.form.data + known.form.size), &known.count, 4)
                return 0
        if extra.size <= 0xFFFFFFFFU:
            recent[0] = Recent(cell.extra, extra.size)
        self.entries += 1
        put_sized(extra, form)
        return put(extra, Span(<const uint8_t*>&count, 4))

    cdef int set_sample(self, sample) except -1:
        """Set `form` from a float, or from the form of a duration, which is longer than a float's."""
        if type(sample) is float:
            return self.set_real(sample)
        self.form.size = 0
        return put(&self.form, span_of(<bytes?>sample))

    cdef inline int set_real(self, double real) except -1:
        """Set `form` to eight bytes that sort as the numbers do, with NaN last."""
        cdef uint64_t bits = 0x7FF8000000000000ULL if isnan(real) else 0
        if real < 0 or real > 0:  # Both zeros have one form, and so have all NaNs.
            memcpy(&bits, &real, 8)
        bits = swap_bytes(~bits if bits >> 63 else bits | 1ULL << 63)
        self.form.size = 0
        return put(&self.form, Span(<const uint8_t*>&bits, 8))

    cdef int put_state(self, Cell* cell, Buffer* out) except -1:
        """Write the next piece of the bag for a reduce task, and return whether more is left to write."""
        cdef Counted counted
        cdef Span sent, rest = self.held(cell)
        take(&rest, <uint64_t>cell.total, &sent)  # `total` counts the bag's bytes that are sent already.
        cdef Span ahead = rest
        cdef uint64_t count = 0
        while ahead.size and rest.size - ahead.size < min(<size_t>STATE_BYTES, self.most_bytes):
            take_counted(&ahead, &counted)
            count += counted.count
        take(&rest, rest.size - ahead.size, &sent)
        put_varint(out, count)
        put_sized(out, sent)
        cell.total += sent.size
        return rest.size > 0

    cdef int merge(self, Cell* cell, Span* rest) except -1:
        """Take a piece that `put_state` wrote, and add it to the bag."""
        cdef Span state
        cell.count += take_varint(rest)
        take_sized(rest, &state)
        put(self.extra_of(cell, state.size), state)
        return self.hand_over(cell) if self.held(cell).size > self.most_bytes else 0

    cdef int hand_over(self, Cell* cell) except -1:
        """Move the values in the cell's buffer to the sorter, which can spill them."""
        cdef Counted counted
        cdef Record record = Record(Span(NULL, 0), Span(NULL, 0), Span(NULL, 0), 0)
        cdef Span rest = self.held(cell)
        self.form.size = 0
        while rest.size:
            take_counted(&rest, &counted)
            record.form, record.count = counted.form, counted.count
            put_record(&self.form, &record)
        self.extra_of(cell, 0).size = 0
        if self.sorter is None:
            self.sorter = self.new_sorter()
        self.sorter.add(bytes_of(filled(&self.form)))
        return 0

    cdef object result(self, Cell* cell):
        """Return the number of distinct values, or else the quantiles, which are None with no values."""
        self.seen = self.distinct = self.durations = 0
        if self.fractions is not None:
            if not cell.count:
                return None
            self.found, self.wanted = {}, self.folding.places_of(self.fractions, cell.count)
        if self.sorter is None:
            self.walk_held(cell)
        else:
            self.hand_over(cell)
            self.walk(<Stream?>self.sorter.stream())
            self.sorter = None
        if self.fractions is None:
            return self.distinct
        if 0 < self.durations < self.seen:
            raise BadValue("a number cannot be compared with a duration.")
        return self.folding.quantiles(self.fractions, cell.count, self.found)

    cdef int walk_held(self, Cell* cell) except -1:
        """Sort the values in the cell's buffer, and visit each."""
        cdef Counted counted
        cdef Span rest = self.held(cell)
        cdef size_t index
        self.ordered.clear()
        while rest.size:
            take_counted(&rest, &counted)
            counted.prefix = swap_bytes(word_at(counted.form, 0))
            self.ordered.push_back(counted)
        sort(self.ordered.begin(), self.ordered.end(), sorts_before)
        for index in range(self.ordered.size()):
            if index == 0 or not equal(self.ordered[index - 1].form, self.ordered[index].form):
                self.distinct += 1
            self.visit(self.ordered[index].form, self.ordered[index].count)
        return 0

    cdef int walk(self, Stream stream) except -1:
        """Visit each value of a sorted stream."""
        while stream.is_open:
            if stream.is_new_key:
                self.distinct += 1
            self.visit(stream.record.form, stream.record.count)
            stream.advance()
        return 0

    cdef inline int visit(self, Span form, uint32_t count) except -1:
        """Count the next value in sorted order, and note it in `found` if it is at a wanted place."""
        cdef uint64_t bits
        cdef double real = 0
        self.seen += count
        if form.size > 8:  # Among the samples for quantiles, only a duration's form is this long.
            self.durations += count
        while not self.wanted.empty() and self.wanted.back() < self.seen:
            bits = swap_bytes(word_at(form, 0))  # This and the next line undo `set_real`.
            bits = bits ^ 1ULL << 63 if bits >> 63 else ~bits
            memcpy(&real, &bits, 8)
            self.found[self.wanted.back()] = bytes_of(form) if form.size > 8 else real
            self.wanted.pop_back()
        return 0

    cdef int clear(self) except -1:
        self.recent.clear()
        self.entries = 0
        return Fold.clear(self)
