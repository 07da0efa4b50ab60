# The fold for Sum and Mean. An exact sum is a few terms, each a 128-bit integer times a power of two. It is
# rounded once, at the end.
#
# A key's state is a struct called its cell. It holds one term in its `total` and `exponent`, and any others
# in a buffer that it owns. Exponents are multiples of 32, so numbers of like size share a term, and most sums
# need only the cell's own.
#
# Decimals are added as integers too, until a cell gets one that does not fit. Python then adds the rest.

cimport cython
from libc.math cimport INFINITY, isfinite, isnan, ldexp
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport (
    put, put_byte, put_varint, take, take_byte, take_if, take_sized, take_varint, word_at,
)
from mapreduce.core.inline.cells cimport POWERS_OF_TEN, take_digits
from mapreduce.core.inline.strings cimport ascii_span
from mapreduce.core.inline.values cimport (
    VALUE_FLOAT, VALUE_INT, VALUE_OBJECT, VALUE_STR, VALUE_TUPLE, take_count,
)
from mapreduce.core.native cimport Buffer, Span
from mapreduce.core.native cimport (  # in folds.pxi
    Cell, Fold, Item, Wide, add_overflows, empty_cell, read_item, take_value, view_item,
)

from decimal import Decimal


cdef enum:  # the flags of a cell
    HAS_VALUE = 1
    HAS_FLOAT = 2
    HAS_PLUS_INFINITY = 4
    HAS_MINUS_INFINITY = 8  # NaN counts as both.
    HAS_TERMS = 16  # The cell's buffer has further terms.
    HAS_OTHERS = 32  # The sum has numbers other than integers and floats, such as decimals.

cdef enum:
    MOST_EXPONENT = 1088  # It is added to an exponent in a state, so that none is negative.
    OTHERS_BYTES = 256  # about what a sum in Python takes
    COEFFICIENT_DIGITS = 18  # the most that a decimal may have if it is to be added here
    DECIMAL_PLACES = 15
    IN_PYTHON = -1  # as the places of a cell's decimals
    DECIMAL_RECIPE = 4  # from core/layouts.py


cdef struct Fixed:  # a decimal, or a sum of them
    Wide coefficient
    int places


cdef struct Term:
    Wide total
    int exponent


@cython.final
cdef class SumFold(Fold):
    """Adds numbers exactly, for Sum and Mean."""

    cdef bint is_mean
    cdef dict others  # the sums that Python adds, by the number of the cell's buffer
    cdef vector[Fixed] decimals  # the sums that it has not been given yet, by the same number

    def __cinit__(self, label, field, bint is_mean):
        self.is_mean, self.others = is_mean, {}

    cdef int add(self, Cell* cell, Item* item, Item* whole, uint32_t count) except -1:
        """Add the number `item` to the sum `count` times. Python converts any but a small int or a float."""
        cdef Item plain
        if item.tag != VALUE_INT and item.tag != VALUE_FLOAT:
            if count == 1 and self.add_decimal(cell, item):
                cell.count += 1
                return 0
            number = self.folding.as_summand(self.object_of(item))
            view_item(number, &plain)
            item = &plain
        cell.count += count
        cell.flags |= HAS_VALUE
        if item.tag == VALUE_INT:
            return self.add_term(cell, <Wide>item.integer * count, 0)
        if item.tag == VALUE_FLOAT:
            return self.add_real(cell, item.real, count)
        return self.add_other(cell, self.object_of(item), count)

    cdef inline int add_real(self, Cell* cell, double real, uint32_t count) except -1:
        """Add a float as the term that equals it."""
        cdef uint64_t bits = 0
        cell.flags |= HAS_FLOAT
        if not isfinite(real):
            if real > 0 or isnan(real):
                cell.flags |= HAS_PLUS_INFINITY
            if real < 0 or isnan(real):
                cell.flags |= HAS_MINUS_INFINITY
            return 0
        memcpy(&bits, &real, 8)
        cdef int biased = bits >> 52 & 0x7FF
        cdef int exponent = max(biased, 1) - 1075
        cdef uint64_t leading_one = 1ULL << 52 if biased else 0  # All but the tiniest floats imply it.
        cdef Wide term = bits & 0xFFFFFFFFFFFFFULL | leading_one
        term = (term << (exponent & 31)) * count
        if not term:
            return 0
        return self.add_term(cell, -term if real < 0 else term, exponent & ~31)

    cdef inline int add_term(self, Cell* cell, Wide term, int exponent) except -1:
        """Add `term` times two to the `exponent`, to the cell's own term if it can."""
        cdef Wide total = 0
        if cell.exponent == exponent and not add_overflows(cell.total, term, &total):
            cell.total = total
        elif not cell.total:
            cell.total, cell.exponent = term, exponent
        else:
            self.add_further(cell, term, exponent)
        return 0

    cdef int add_further(self, Cell* cell, Wide term, int exponent) except -1:
        """Add a term to one in the cell's buffer that has its exponent and room for it, or as a new one."""
        cdef Term known = Term(term, exponent)
        cdef Wide total = 0
        cdef Span place, rest = self.held(cell)
        while rest.size:
            take(&rest, sizeof(Term), &place)
            memcpy(&known, place.data, sizeof(Term))
            if known.exponent == exponent and not add_overflows(known.total, term, &total):
                memcpy(<void*>place.data, &total, sizeof(Wide))
                return 0
        known = Term(term, exponent)
        cell.flags |= HAS_TERMS
        return put(self.extra_of(cell, sizeof(Term)), Span(<const uint8_t*>&known, sizeof(Term)))

    cdef int add_decimal(self, Cell* cell, Item* item) except -1:
        """Add the item if it is a short Decimal and the cell has had only such. Return whether it did."""
        cdef Fixed number
        cdef Wide total = 0
        if (cell.flags & HAS_OTHERS and not self.has_decimals(cell)) or not read_decimal(item, &number):
            return False
        if not cell.flags & HAS_OTHERS:
            self.extra_of(cell, 0)
            self.extra_bytes += OTHERS_BYTES
            self.decimals.resize(self.extras.size() + 1, Fixed(0, IN_PYTHON))
            self.decimals[cell.extra] = number
            cell.flags |= HAS_VALUE | HAS_OTHERS
            return True
        cdef Fixed* held = &self.decimals[cell.extra]
        if not (give_places(held, number.places) and give_places(&number, held.places)):
            return False
        if add_overflows(held.coefficient, number.coefficient, &total):
            return False
        held.coefficient = total
        return True

    cdef inline bint has_decimals(self, Cell* cell) noexcept:
        return cell.extra < self.decimals.size() and self.decimals[cell.extra].places != IN_PYTHON

    cdef object others_of(self, Cell* cell):
        """Return the sum of a cell's numbers that are neither integers nor floats, or None if it has none."""
        if not self.has_decimals(cell):
            return self.others.get(cell.extra)
        cdef Fixed* held = &self.decimals[cell.extra]
        return Decimal(f"{integer_of(held.coefficient)}E-{held.places}")

    cdef int add_other(self, Cell* cell, number, uint32_t count) except -1:
        """Add a number that only Python can add."""
        self.extra_of(cell, 0)  # This gives the cell a buffer, whose number is its key in `others`.
        if not cell.flags & HAS_OTHERS:
            self.extra_bytes += OTHERS_BYTES
        self.others[cell.extra] = self.folding.add_exactly(self.others_of(cell), number, count)
        if self.has_decimals(cell):
            self.decimals[cell.extra].places = IN_PYTHON
        cell.flags |= HAS_OTHERS
        return 0

    cdef int put_state(self, Cell* cell, Buffer* out) except -1:
        """Write the sum for a reduce task, and empty the cell. Return False: no more follows."""
        cdef Span rest = self.held(cell)
        cdef Term term = Term(cell.total, cell.exponent)
        put_byte(out, cell.flags)
        if self.is_mean:
            put_varint(out, cell.count)
        put_term(out, &term, cell.flags)
        if cell.flags & HAS_TERMS:
            put_varint(out, rest.size // sizeof(Term))
            while rest.size:
                take_held_term(&rest, &term)
                put_term(out, &term, cell.flags)
        if cell.flags & HAS_OTHERS:
            self.encoder.put(out, self.others_of(cell))
        cell[0] = empty_cell()
        return False

    cdef int merge(self, Cell* cell, Span* rest) except -1:
        """Take a sum that `put_state` wrote, and add it to the cell's."""
        cdef int flags = take_byte(rest)
        cdef Span encoded
        cdef Item others
        if self.is_mean:
            cell.count += take_varint(rest)
        self.merge_term(cell, rest, flags)
        if flags & HAS_TERMS:
            for _ in range(take_count(rest)):
                self.merge_term(cell, rest, flags)
        if flags & HAS_OTHERS:
            take_value(rest, &encoded, 0)
            read_item(encoded, &others)
            if not self.add_decimal(cell, &others):
                self.add_other(cell, self.object_of(&others), 1)
        cell.flags |= flags & ~HAS_TERMS
        return 0

    cdef inline int merge_term(self, Cell* cell, Span* rest, int flags) except -1:
        """Take a term that `put_term` wrote, and add it."""
        cdef int exponent = 32 * take_byte(rest) - MOST_EXPONENT if flags & HAS_FLOAT else 0
        cdef uint64_t low = take_varint(rest), high = take_varint(rest)
        cdef Wide term = <Wide>(high >> 1) << 64 | low
        return self.add_term(cell, ~term if high & 1 else term, exponent)

    cdef object result(self, Cell* cell):
        """Return the sum or the mean, or None if no value came."""
        cdef Span rest = self.held(cell)
        cdef Term term
        if not cell.flags:
            return None
        if cell.flags == HAS_VALUE:  # There were only integers, and the cell's own term has them all.
            return integer_of(cell.total) / cell.count if self.is_mean else integer_of(cell.total)
        if cell.flags == HAS_VALUE | HAS_FLOAT and not self.is_mean:
            return ldexp(<double>cell.total, cell.exponent)  # Only the cast rounds.
        lowest = cell.exponent if cell.exponent < 0 else 0
        total = integer_of(cell.total) << (<object>cell.exponent - lowest)
        while rest.size:
            take_held_term(&rest, &term)
            if term.exponent < lowest:
                total, lowest = total << <object>(lowest - term.exponent), term.exponent
            total += integer_of(term.total) << <object>(term.exponent - lowest)
        return self.folding.finish_sum(
            whole=total,
            scale=<object>1 << <object>-lowest,
            others=self.others_of(cell),
            infinite=sum_of_infinities(cell.flags) if cell.flags & HAS_FLOAT else None,
            count=cell.count if self.is_mean else None,
        )

    cdef int clear(self) except -1:
        self.others.clear()
        self.decimals.clear()
        return Fold.clear(self)


cdef int read_decimal(Item* item, Fixed* number) except -1:
    """Set `number` to the item, if that is a Decimal whose text is short and has no exponent."""
    cdef Span text, rest
    cdef uint8_t[6] head = [VALUE_OBJECT, 1, DECIMAL_RECIPE, VALUE_TUPLE, 1, VALUE_STR]
    cdef uint64_t digits = 0
    if item.given == NULL:
        rest = item.encoded
        if rest.size < 6 or word_at(Span(rest.data, 6), 0) != word_at(Span(&head[0], 6), 0):
            return False
        take(&rest, 6, &text)
        take_sized(&rest, &text)
    elif type(<object>item.given) is Decimal:
        shown = str(<object>item.given)
        text = ascii_span(shown)
    else:
        return False
    cdef bint is_negative = take_if(&text, c"-")
    cdef size_t whole = take_digits(&text, &digits)
    cdef size_t places = take_digits(&text, &digits) if take_if(&text, c".") else 0
    if text.size or not 0 < whole + places <= COEFFICIENT_DIGITS or places > DECIMAL_PLACES:
        return False
    # A zero loses its sign, as it does when `finish_sum` adds the cell's integers to it.
    number[0] = Fixed(-<Wide>digits if is_negative else <Wide>digits, places)
    return True


cdef inline bint give_places(Fixed* number, int places) noexcept:
    """Give a decimal at least so many places. Return False, with no change, if it might overflow."""
    if number.places >= places:
        return True
    if number.coefficient != <Wide><int64_t>number.coefficient:
        return False
    number.coefficient *= <int64_t>POWERS_OF_TEN[places - number.places]
    number.places = places
    return True


cdef double sum_of_infinities(int flags) noexcept:
    """Return the sum of a cell's floats that are not finite: 0 if it has none, and NaN if both signs."""
    cdef double total = 0
    if flags & HAS_PLUS_INFINITY:
        total += INFINITY
    if flags & HAS_MINUS_INFINITY:
        total -= INFINITY
    return total


cdef inline int put_term(Buffer* out, Term* term, int flags) except -1:
    """Write a term of a state. Its exponent is left out if the cell has had only integers."""
    cdef Wide magnitude = ~term.total if term.total < 0 else term.total
    if flags & HAS_FLOAT:
        put_byte(out, (term.exponent + MOST_EXPONENT) // 32)
    put_varint(out, <uint64_t>magnitude)
    cdef uint64_t sign_bit = 1 if term.total < 0 else 0
    return put_varint(out, <uint64_t>(magnitude >> 64) << 1 | sign_bit)


cdef inline int take_held_term(Span* rest, Term* term) except -1:
    """Take a term from a cell's buffer."""
    cdef Span place
    take(rest, sizeof(Term), &place)
    memcpy(term, place.data, sizeof(Term))
    return 0


cdef inline object integer_of(Wide number):
    """Return a 128-bit integer as Python's."""
    if number == <Wide><int64_t>number:
        return <int64_t>number
    return (<object><int64_t>(number >> 64) << 64) + <object><uint64_t>number
