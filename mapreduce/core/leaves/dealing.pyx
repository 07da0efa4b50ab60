"""Deals lines among files, for `fm partition`.

To deal a line is to give it to one of a shuffle writer's partitions. A record has a form, a value and a count
of repeats. On the way in, a line is held in a record's form. Once it is dealt, it is held in the value.
"""

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t

from mapreduce.core.inline.buffers cimport (
    bytes_of, equal, filled, hash_of, put, put_byte, put_encoded, release, span_of,
)
from mapreduce.core.inline.keys cimport partition_by_hash
from mapreduce.core.inline.lines cimport CR, LF, SPACE, TAB, take_line, take_most, take_until
from mapreduce.core.native cimport Buffer, Record, Span, Stream, Writer


@cython.final
cdef class LineStream(Stream):
    """Gives the lines of a text in their order, each as a record's form."""

    cdef bytes text
    cdef Span rest

    def __cinit__(self, bytes text not None):
        self.text, self.rest = text, span_of(text)
        self.record.count, self.is_new_key = 1, True
        self.advance()

    cdef int advance(self) except -1:
        """Make the next line the present `record`, or clear `is_open` at the end."""
        self.is_open = self.rest.size > 0
        self.record.form = take_line(&self.rest)
        return 0

    def count_into(self, Writer writer not None):
        """Add the remaining lines to a writer, which counts those that repeat."""
        while self.is_open:
            writer.add_record(&self.record)
            self.advance()


@cython.final
cdef class Fields:
    """Takes a range of a line's fields, numbered from 1, as its key.

    With no separator, white space parts the fields, and a space joins them in the key.
    """

    cdef size_t first, last
    cdef bytes separator

    def __cinit__(self, size_t first, last, bytes separator):
        self.first = first
        self.last = <size_t>-1 if last is None else last
        self.separator = separator or None

    cdef int put_key(self, Buffer* out, Span rest) except -1:
        """Write the key of a line. A CR at the line's end is no part of it."""
        cdef Span field, joint = span_of(self.separator or b" ")
        cdef size_t number = 1
        if rest.size and rest.data[rest.size - 1] == CR:
            rest.size -= 1
        while number <= self.last:
            if self.separator is not None:
                field = take_before(&rest, joint)
            else:
                take_spaces(&rest, True)
                field = take_spaces(&rest, False)
                if not field.size:
                    break
            if number > self.first:
                put(out, joint)
            if number >= self.first:
                put(out, field)
            if not rest.size:
                break
            take_most(&rest, joint.size)
            number += 1
        return 0


cdef inline bint is_white(uint8_t byte) noexcept:
    return byte == SPACE or TAB <= byte <= CR


cdef inline Span take_spaces(Span* rest, bint are_white) noexcept:
    """Take bytes for as long as they are white space, or with `are_white` false, as they are not."""
    cdef size_t size = 0
    while size < rest.size and is_white(rest.data[size]) == are_white:
        size += 1
    return take_most(rest, size)


cdef inline Span take_before(Span* rest, Span separator) noexcept:
    """Take all before the separator, which must not be empty, or all that is left if it is not there."""
    cdef Span ahead, after = rest[0]
    while True:
        take_until(&after, separator.data[0])
        ahead = after
        if not after.size or equal(take_most(&ahead, separator.size), separator):
            return take_most(rest, rest.size - after.size)
        take_most(&after, 1)


@cython.final
cdef class Dealer:
    """Gives lines to the writer's partitions: by the hash of `key`, or in turn if that is None.

    `key` is Fields or a function of the line. With `keeps_keys`, each record's form is its key.
    """

    cdef Writer writer
    cdef object key
    cdef bint keeps_keys
    cdef uint64_t turn
    cdef Buffer form

    def __cinit__(self, Writer writer not None, key, *, bint keeps_keys):
        if not writer.partitions():
            raise ValueError("the writer has no partitions")
        self.writer, self.key, self.keeps_keys = writer, key, keeps_keys

    def __dealloc__(self):
        release(&self.form)

    def deal(self, Stream lines not None):
        """Add each line of the stream to its partition."""
        cdef Record record = Record(Span(NULL, 0), Span(NULL, 0), Span(NULL, 0), 0)
        cdef uint32_t partition
        while lines.is_open:
            partition = self.partition_for(lines.record.form)
            if not lines.is_open:  # The key's function may itself have read the stream to its end.
                break
            record.value, record.count = lines.record.form, lines.record.count
            if self.keeps_keys:
                record.form = filled(&self.form)
            self.writer.append(partition, &record)  # The writer's table would change the order of the lines.
            lines.advance()

    cdef inline int64_t partition_for(self, Span line) except -1:
        """Return the line's partition, and leave its key in `form`."""
        cdef size_t partitions = self.writer.partitions()
        self.form.size = 0
        if self.key is None:
            self.turn += 1
            return (self.turn - 1) % partitions
        if type(self.key) is Fields:
            (<Fields>self.key).put_key(&self.form, line)
        else:
            put_encoded(&self.form, self.key(bytes_of(line)))
        return partition_by_hash(hash_of(filled(&self.form)), partitions)


def dealt_lines(Stream stream not None, size_t chunk_bytes):
    """Yield each form of the stream with its values as lines, about `chunk_bytes` at a time."""
    cdef Buffer out = Buffer(NULL, 0, 0)
    cdef uint32_t copies = 0
    try:
        while stream.is_open:
            form = bytes_of(stream.record.form)
            while stream.is_open and equal(stream.record.form, span_of(form)):
                put(&out, stream.record.value)
                put_byte(&out, LF)
                copies += 1
                if copies >= stream.record.count:
                    copies = 0
                    stream.advance()
                if out.size >= chunk_bytes:
                    break
            yield form, bytes_of(filled(&out))
            out.size = 0
    finally:
        release(&out)
