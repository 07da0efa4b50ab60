# A record as bytes. A frame is records end to end, and docs/reference/encoding.md has the format.

from libc.stdint cimport uint64_t

from mapreduce.core.inline.buffers cimport put, put_sized, put_varint, take, take_sized, take_varint
from mapreduce.core.native cimport Buffer, DamagedFrame, Record, Span


cdef inline int put_record(Buffer* out, Record* record) except -1:
    """Write a record. The lowest bit of its first varint says whether an `original` follows the form."""
    cdef uint64_t original_bit = 1 if record.original.size else 0
    put_varint(out, record.form.size << 1 | original_bit)
    put(out, record.form)
    if record.original.size:
        put_sized(out, record.original)
    put_varint(out, record.count)
    return put_sized(out, record.value)


cdef inline int take_record(Span* rest, Record* record) except -1:
    """Take a record. Its spans point into the same bytes as `rest` does."""
    cdef uint64_t header = take_varint(rest)
    take(rest, header >> 1, &record.form)
    record.original = Span(NULL, 0)
    if header & 1:
        take_sized(rest, &record.original)
    cdef uint64_t count = take_varint(rest)
    if not 0 < count <= 0xFFFFFFFFULL:
        raise DamagedFrame()
    record.count = count
    return take_sized(rest, &record.value)
