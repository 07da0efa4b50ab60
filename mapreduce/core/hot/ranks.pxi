# Min, Max and Top: the values that rank first. Of values that tie, the earlier comes first.
#
# A key's state is a struct called its cell, which owns a buffer of candidates: the values that may yet rank
# first. From time to time they are cut down to as many as are wanted, and the last of those is then the bar,
# which a newcomer has to beat. The cell's `total` holds a Bar, and its `count` is the number of candidates.

cimport cython
from libc.math cimport fabs
from libc.stdint cimport uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport compare, filled, put, put_sized, release, take, take_sized
from mapreduce.core.native cimport Buffer, Span
from mapreduce.core.native cimport Cell, Fold, Item, empty_cell, real_of, view_item  # in folds.pxi
from mapreduce.core.native cimport check_comparable  # in kinds.pxi


cdef enum:
    HAS_BAR = 1  # a flag of a cell
    CANDIDATE_BYTES = 28  # the most that a candidate takes besides its form and value: a float, two varints


cdef double EXACT_INTEGERS = 2.0 ** 53  # Below this, numbers that are equal as floats are equal.


cdef struct Candidate:
    double rough  # its rank as a float, which rejects most newcomers cheaply, or NaN if that is no number
    Span form  # of its rank
    Span value
    Span whole  # all of its bytes in the buffer, where an earlier candidate has a lower address


cdef struct Bar:
    uint64_t offset  # of the candidate in the buffer
    double rough  # the candidate's


cdef inline Bar bar_of(Cell* cell) noexcept:
    cdef Bar bar
    memcpy(&bar, &cell.total, sizeof(Bar))
    return bar


cdef inline int take_candidate(Span* rest, Candidate* candidate) except -1:
    cdef Span rough, ahead = rest[0]
    take(&ahead, 8, &rough)
    memcpy(&candidate.rough, rough.data, 8)
    take_sized(&ahead, &candidate.form)
    take_sized(&ahead, &candidate.value)
    return take(rest, rest.size - ahead.size, &candidate.whole)


cdef bint is_larger(const Candidate& one, const Candidate& other) noexcept:
    """Return whether `one` ranks first when the largest are wanted."""
    cdef int order = compare(one.form, other.form)
    return order > 0 if order else one.whole.data < other.whole.data


cdef bint is_smaller(const Candidate& one, const Candidate& other) noexcept:
    """Return whether `one` ranks first when the smallest are wanted."""
    cdef int order = compare(one.form, other.form)
    return order < 0 if order else one.whole.data < other.whole.data


@cython.final
cdef class RankFold(Fold):
    """Finds the values that rank first, for Min, Max and Top.

    With a number for `wanted`, it gives a list of whole values. With None, it gives the one field that ranks
    first.
    """

    cdef size_t wanted
    cdef bint is_list
    cdef int sign  # 1 for the largest, -1 for the smallest
    cdef object by  # the user's function that gives a value's rank, or None
    cdef vector[Candidate] candidates
    cdef Buffer scratch

    def __cinit__(self, label, field, int sign, wanted, by):
        self.sign, self.by = sign, by
        self.is_list = wanted is not None
        self.wanted = wanted or 1

    def __dealloc__(self):
        release(&self.scratch)

    cdef bint takes_any_number(self) noexcept:
        return self.by is None

    cdef int add(self, Cell* cell, Item* item, Item* whole, uint32_t count) except -1:
        """Make a value a candidate `count` times, unless it fails to beat the bar.

        `whole` is the value, and `item` is the field of it that gives its rank if there is no `by`.
        """
        cdef bint is_comparable = self.by is None and cell.flags & HAS_BAR
        cdef double rough = self.sign * real_of(item), bar = self.sign * bar_of(cell).rough
        if is_comparable and (rough < bar or (rough == bar and fabs(rough) < EXACT_INTEGERS)):
            return 0
        return self.consider(cell, item, whole, count)

    cdef int consider(self, Cell* cell, Item* item, Item* whole, uint32_t count) except -1:
        """Do the rest of `add`, for the few values that are not plainly behind the bar."""
        cdef Item ranked
        cdef Candidate bar, new
        if self.by is not None:
            rank = self.by(self.object_of(whole))
            view_item(rank, &ranked)
            if self.is_absent(&ranked):  # A value whose rank is missing, such as None, is left out.
                return 0
            item = &ranked
        new.rough = real_of(item)
        cdef bint has_bar = self.find_bar(cell, &bar)
        if has_bar and self.sign * new.rough < self.sign * bar.rough:
            return 0
        self.set_form(item, True)
        new.form = filled(&self.form)
        if has_bar and self.sign * compare(new.form, bar.form) <= 0:
            # It loses, but is an error if only its type has put it behind the bar.
            return check_comparable(new.form, bar.form, self.folding)
        cdef Item* chosen = whole if self.is_list else item
        if chosen.given == NULL:  # It came as bytes, and not as an object.
            new.value = chosen.encoded
        else:
            self.scratch.size = 0
            self.encoder.put(&self.scratch, <object>chosen.given)
            new.value = filled(&self.scratch)
        for _ in range(min(<size_t>count, self.wanted)):
            self.append(cell, &new)
        return self.prune(cell) if cell.count >= 2 * self.wanted else 0

    cdef inline int find_bar(self, Cell* cell, Candidate* bar) except -1:
        """Set `bar` to the candidate that a newcomer has to beat, and return whether there is one."""
        cdef Span before, rest = self.held(cell)
        if not cell.flags & HAS_BAR:
            return False
        take(&rest, bar_of(cell).offset, &before)
        take_candidate(&rest, bar)
        return True

    cdef inline int append(self, Cell* cell, Candidate* candidate) except -1:
        """Add a candidate to the cell's buffer."""
        cdef Buffer* extra = self.extra_of(cell, CANDIDATE_BYTES + candidate.form.size + candidate.value.size)
        put(extra, Span(<const uint8_t*>&candidate.rough, 8))
        put_sized(extra, candidate.form)
        put_sized(extra, candidate.value)
        cell.count += 1
        return 0

    cdef int prune(self, Cell* cell) except -1:
        """Cut the cell's candidates down to those that are wanted, and put them in order."""
        cdef Candidate candidate
        cdef Span rest = self.held(cell)
        cdef size_t index
        cdef Bar bar
        if cell.count < 2:
            return 0
        self.candidates.clear()
        while rest.size:
            take_candidate(&rest, &candidate)
            self.candidates.push_back(candidate)
        if self.sign > 0:
            sort(self.candidates.begin(), self.candidates.end(), is_larger)
        else:
            sort(self.candidates.begin(), self.candidates.end(), is_smaller)
        for index in range(1, self.candidates.size()):
            check_comparable(self.candidates[index - 1].form, self.candidates[index].form, self.folding)
        cell.count, self.scratch.size = min(self.candidates.size(), self.wanted), 0
        for index in range(cell.count):
            bar = Bar(self.scratch.size, self.candidates[index].rough)
            memcpy(&cell.total, &bar, sizeof(Bar))
            put(&self.scratch, self.candidates[index].whole)
        cell.flags = HAS_BAR if cell.count == self.wanted else 0
        cdef Buffer* extra = self.extra_of(cell, 0)
        extra.size = 0
        return put(extra, filled(&self.scratch))

    cdef int put_state(self, Cell* cell, Buffer* out) except -1:
        """Write the best candidates for a reduce task, and empty the cell. Return False: no more follows."""
        self.prune(cell)
        put_sized(out, self.held(cell))
        cell[0] = empty_cell()
        return False

    cdef int merge(self, Cell* cell, Span* rest) except -1:
        """Take the candidates that `put_state` wrote, and add them to the cell's."""
        cdef Candidate candidate
        cdef Span state
        take_sized(rest, &state)
        while state.size:
            take_candidate(&state, &candidate)
            self.append(cell, &candidate)
        return self.prune(cell) if cell.count >= 2 * self.wanted else 0

    cdef object result(self, Cell* cell):
        """Return the list of values for Top. For Min and Max return the one value, or None if none came."""
        cdef Candidate candidate
        self.prune(cell)
        cdef Span rest = self.held(cell)
        values = []
        while rest.size:
            take_candidate(&rest, &candidate)
            values.append(self.decoder.whole(candidate.value))
        if self.is_list:
            return values
        return values[0] if values else None
