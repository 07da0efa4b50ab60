# Frames whose keys are changed or chosen for the sake of an order: positions, reversal and the first few.

from libc.stdint cimport int64_t, uint64_t

from mapreduce.core.inline.buffers cimport (
    bytes_of, compare, filled, invert_from, put_byte, release, span_of,
)
from mapreduce.core.inline.keys cimport KEY_BYTES, KEY_END, put_string
from mapreduce.core.inline.records cimport put_record, take_record
from mapreduce.core.inline.values cimport put_int_value
from mapreduce.core.native cimport Buffer, Record, Span, Stream


cdef class NewFrame:
    """A frame that is being made, and room for the key of its next record."""

    cdef Buffer frame, key

    def __dealloc__(self):
        release(&self.frame)
        release(&self.key)


def with_positions(bytes frame not None, uint64_t first, seed):
    """Return a frame that has no forms, with each key replaced by its record's position, from `first`.

    With a seed, the key is instead a random number below 2**62, which follows from the position.
    """
    cdef Record record
    cdef Span rest = span_of(frame)
    cdef NewFrame new = NewFrame()
    cdef uint64_t state = seed or 0
    while rest.size:
        take_record(&rest, &record)
        new.key.size = 0
        put_int_value(&new.key, first if seed is None else scrambled(state, first))
        record.original = filled(&new.key)
        put_record(&new.frame, &record)
        first += 1
    return bytes_of(filled(&new.frame))


cdef inline int64_t scrambled(uint64_t seed, uint64_t position) noexcept:
    """Return the top 62 bits of the number that the generator SplitMix64 gives at a position."""
    cdef uint64_t state = seed + (position + 1) * 0x9E3779B97F4A7C15ULL
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9ULL
    state = (state ^ state >> 27) * 0x94D049BB133111EBULL
    return (state ^ state >> 31) >> 2


def in_reverse(bytes frame not None):
    """Return a frame with each key replaced by bytes that sort in the opposite order."""
    cdef Record record
    cdef Span rest = span_of(frame)
    cdef NewFrame new = NewFrame()
    while rest.size:
        take_record(&rest, &record)
        new.key.size = 0
        # With its zeros escaped and two to end it, no form begins with another.
        put_string(&new.key, KEY_BYTES, record.form, 1)
        put_byte(&new.key, KEY_END)
        invert_from(&new.key, 1)
        record.form, record.original = filled(&new.key), Span(NULL, 0)
        put_record(&new.frame, &record)
    return bytes_of(filled(&new.frame))


def before(bytes frame not None, bytes bound not None):
    """Return the records of a frame whose forms sort before the bound."""
    cdef Record record
    cdef Span rest = span_of(frame)
    cdef NewFrame new = NewFrame()
    while rest.size:
        take_record(&rest, &record)
        if compare(record.form, span_of(bound)) < 0:
            put_record(&new.frame, &record)
    return bytes_of(filled(&new.frame))


def head(Stream stream not None, uint64_t pairs):
    """Return a frame with so many of a stream's first pairs, and the last one's form unless it has fewer."""
    cdef NewFrame new = NewFrame()
    cdef Record record
    while stream.is_open:
        record = stream.record
        record.count = min(<uint64_t>record.count, pairs)
        pairs -= record.count
        if record.count:
            put_record(&new.frame, &record)
        if not pairs:
            return bytes_of(filled(&new.frame)), bytes_of(record.form)
        stream.advance()
    return bytes_of(filled(&new.frame)), None
