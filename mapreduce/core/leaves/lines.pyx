"""Lines as records whose forms are in the order of `LC_ALL=C sort -kC,C`, and those records as lines again.

A form begins with the key, and no key's bytes begin another's, so a range of forms never divides a key.
The line follows to break ties. It is not stored twice: the value says how to get it back from the form.

  order      form                                      value
  text       key, LF, the line without the key, LF     where the key was taken from
  numeric    number, line, LF                          the size of the number
  unique     key, LF or number                         the line

Text is collated, which puts LF before every other byte. In reverse order, the whole form is inverted.
"""

cimport cython
from libc.stdint cimport uint64_t

from mapreduce.core.inline.buffers cimport (
    bytes_of, filled, invert_from, put, put_byte, put_varint, release, span_of, take, take_varint,
)
from mapreduce.core.inline.lines cimport (
    LF, collate_from, put_number, take_column, take_line, take_most, take_until, uncollate_from,
)
from mapreduce.core.native cimport Buffer, Record, Span, Stream, Writer


@cython.final
cdef class LineCodec:
    """Turns lines into records that sort by one column, and those records back into lines.

    With no separator, a column begins with the blanks before it.
    """

    cdef size_t column  # of the key, from 1
    cdef int separator  # -1 for none
    cdef bint numeric, reverse, unique
    cdef Buffer form, value

    def __cinit__(self, size_t column, bytes separator, *, bint numeric, bint reverse, bint unique):
        self.column, self.separator = column, -1 if separator is None else ord(separator)
        self.numeric, self.reverse, self.unique = numeric, reverse, unique

    def __dealloc__(self):
        release(&self.form)
        release(&self.value)

    def keys(self, bytes text not None, size_t most):
        """Return how the forms of the first `most` lines begin: with their keys alone."""
        cdef Span rest = span_of(text)
        keys = []
        while rest.size and <size_t>len(keys) < most:
            self.form.size = 0
            self.put_key(self.key_in(take_line(&rest)))
            self.finish_form(self.form.size if self.numeric else 0)
            keys.append(bytes_of(filled(&self.form)))
        return keys

    def encode(self, bytes text not None, Writer writer not None):
        """Add a record to the writer for each line of the text."""
        cdef Record record = Record(Span(NULL, 0), Span(NULL, 0), Span(NULL, 0), 1)
        cdef Span rest = span_of(text)
        while rest.size:
            self.fill(&record, take_line(&rest))
            writer.add_record(&record)
            writer.pairs += 1

    def decode(self, Stream stream not None, size_t chunk_bytes):
        """Yield the stream's lines, about `chunk_bytes` at a time, each chunk with its number of lines."""
        cdef Buffer out = Buffer(NULL, 0, 0)
        cdef size_t copies, lines = 0, _copy
        try:
            while stream.is_open:
                copies = stream.record.count
                if self.unique:
                    copies = 1 if stream.is_new_key else 0
                for _copy in range(copies):
                    self.put_line(&out, &stream.record)
                    lines += 1
                    if out.size >= chunk_bytes:
                        yield bytes_of(filled(&out)), lines
                        out.size = lines = 0
                        if not stream.is_open:  # Someone else has read it meanwhile.
                            return
                stream.advance()
            if lines:
                yield bytes_of(filled(&out)), lines
        finally:
            release(&out)

    cdef inline Span key_in(self, Span rest) noexcept:
        """Return the line's key column, which is empty if the line has too few."""
        cdef size_t column = 1
        cdef Span key
        while True:
            key = take_column(&rest) if self.separator < 0 else take_until(&rest, self.separator)
            if column >= self.column:
                return key
            if not rest.size:
                return rest
            if self.separator >= 0:
                take_most(&rest, 1)
            column += 1

    cdef inline int put_key(self, Span key) except -1:
        """Begin the form with the key."""
        if self.numeric:
            return put_number(&self.form, key)
        put(&self.form, key)
        return put_byte(&self.form, LF)

    cdef inline int finish_form(self, size_t text_start) except -1:
        """Collate the form from where its text starts, and invert it all if the order is reversed."""
        collate_from(&self.form, text_start)
        if self.reverse:
            invert_from(&self.form, 0)
        return 0

    cdef inline int fill(self, Record* record, Span line) except -1:
        """Make the line's record. It points into this codec's buffers, and lasts until the next."""
        cdef Span key = self.key_in(line), rest = line
        self.form.size = self.value.size = 0
        self.put_key(key)
        cdef size_t place, text_start = self.form.size if self.numeric else 0
        if not self.unique:
            place = text_start
            if not self.numeric:
                # The key's first byte stays, since it ends the column before and so can break a tie.
                take_most(&key, 1)
                place = key.data - line.data
                put(&self.form, take_most(&rest, place))
                take_most(&rest, key.size)
            put(&self.form, rest)
            put_byte(&self.form, LF)
            put_varint(&self.value, place)
        self.finish_form(text_start)
        record.form, record.value = filled(&self.form), line if self.unique else filled(&self.value)
        return 0

    cdef inline int put_line(self, Buffer* out, Record* record) except -1:
        """Write the line that a record stands for, with its LF."""
        cdef Span key, before, value = record.value, rest = record.form
        if self.unique:
            put(out, value)
            return put_byte(out, LF)
        cdef uint64_t place = take_varint(&value)
        if self.numeric:
            take(&rest, place, &key)
            return self.put_text(out, rest)
        self.form.size = 0
        self.put_text(&self.form, rest)
        rest = filled(&self.form)
        key = take_line(&rest)
        take_most(&key, 1)
        take(&rest, place, &before)
        put(out, before)
        put(out, key)
        return put(out, rest)

    cdef inline int put_text(self, Buffer* out, Span collated) except -1:
        """Write a part of a form as the text that it was made from."""
        cdef size_t start = out.size
        put(out, collated)
        if self.reverse:
            invert_from(out, start)
        return uncollate_from(out, start)
