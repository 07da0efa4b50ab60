"""Turns lines into records that sort as with `LC_ALL=C sort -kC,C` for a column C, and back into lines.

A form begins with the key, and no key's bytes begin another's, so a range of forms never divides a key.
The line follows to break ties. It is not stored twice: the value says how to get it back from the form.

  order      form                                      value
  text       key, LF, the line without the key, LF     where the key was taken from
  numeric    number, line, LF                          the size of the number
  unique     key, LF or number                         the line

Text is collated, which puts LF before every other byte. In reverse order, the whole form is inverted.

`Codec` and `KeyTally` serve Hadoop Streaming's lines as well.
"""

cimport cython
from libc.stdint cimport uint64_t, uint8_t

from mapreduce.core.inline.buffers cimport (
    bytes_of, filled, hash_of, invert_from, put, put_byte, put_varint, release, span_of, take, take_varint,
)
from mapreduce.core.inline.lines cimport (
    LF, collate_from, put_number, take_column, take_line, take_most, take_until, uncollate_from,
)
from mapreduce.core.inline.records cimport take_record
from mapreduce.core.native cimport Buffer, Record, Span, Stream, Writer


cdef class Codec:
    """Turns lines into records that the shuffle can sort, and those records back into lines."""

    def encode(self, bytes text not None, Writer writer not None):
        """Add a record to the writer for each line of the text."""
        raise NotImplementedError

    def decode(self, Stream stream not None, size_t chunk_bytes):
        """Yield the stream's lines, about `chunk_bytes` at a time."""
        cdef Buffer out = Buffer(NULL, 0, 0), repeated = Buffer(NULL, 0, 0)
        cdef size_t copies, _copy
        try:
            while stream.is_open:
                copies = self.copies_of(stream)
                if copies > 1:  # It is quicker to copy a line than to make it again.
                    repeated.size = 0
                    self.put_line(&repeated, &stream.record)
                for _copy in range(copies):
                    if copies > 1:
                        put(&out, filled(&repeated))
                    else:
                        self.put_line(&out, &stream.record)
                    if out.size >= chunk_bytes:
                        yield bytes_of(filled(&out))
                        out.size = 0
                        if not stream.is_open:  # Someone else has read it meanwhile.
                            return
                stream.advance()
            if out.size:
                yield bytes_of(filled(&out))
        finally:
            release(&out)
            release(&repeated)

    cdef size_t copies_of(self, Stream stream) noexcept:
        """Return how many times the line of the stream's present record is given."""
        return stream.record.count

    cdef int put_line(self, Buffer* out, Record* record) except -1:
        """Write the line that a record stands for, with its LF."""
        raise NotImplementedError

    cdef int find_key(self, Record* record, Span* key) except -1:
        """Set `key` to the part of the record's form that all lines with its key share, and no others."""
        raise NotImplementedError

    cdef bytes key_text(self, Record* record):
        """Return the record's key as its line has it."""
        raise NotImplementedError


cdef enum:
    SEATS = 1024
    EXACT_LINES = 1 << 14  # After so many lines, only a sample of the records is looked at.
    LONGEST_GAP = 32  # from one record of the sample to the next
    # A key's text is noted once it has so many lines, and one in so many of all the lines so far.
    NOTED_LINES = 32
    NOTED_ONE_IN = 64
    NOTED_BYTES = 1024


# A place in KeyTally's table. All keys whose digests end alike compete for one seat.
cdef struct Seat:
    uint64_t digest  # of the key that holds it
    uint64_t lines  # that this key has had since it took the seat
    uint64_t lead  # It loses the seat once other keys have had this many more lines.
    bint is_noted  # The key's text is in `KeyTally.texts`.


@cython.final
cdef class KeyTally:
    """Finds the commonest keys among records of lines, in one pass and a fixed amount of memory.

    Each seat is won by majority vote. A key's count lacks the lines that came while another had its seat.
    In a large partition the counts come from a sample, since finding every key would slow a sort down.
    """

    cdef readonly uint64_t lines
    cdef Codec codec
    cdef Seat[SEATS] seats
    cdef dict texts  # of the noted keys, by seat
    # The next sampled record stands for `gap` records, of which `passed` have come so far.
    cdef uint64_t gap, passed

    def __cinit__(self, Codec codec not None):
        self.codec, self.texts, self.gap = codec, {}, 1

    def add(self, bytes frame not None):
        """Count the lines of a frame of the codec's records."""
        cdef Span rest = span_of(frame)
        cdef Record record
        while rest.size:
            take_record(&rest, &record)
            self.lines += record.count
            if self.lines <= EXACT_LINES or record.count >= LONGEST_GAP:
                self.vote(&record, record.count)
                continue
            self.passed += 1
            if self.passed == self.gap:
                self.vote(&record, record.count * self.gap)
                # The gaps are uneven, or input with a period could hide a key from the sample.
                self.gap = 1 + hash_of(Span(<const uint8_t*>&self.lines, 8)) % LONGEST_GAP
                self.passed = 0

    cdef int vote(self, Record* record, uint64_t lines) except -1:
        """Count so many lines for the record's key, or against the other key that has its seat."""
        cdef Span key
        self.codec.find_key(record, &key)
        cdef uint64_t digest = hash_of(key)
        cdef Seat* seat = &self.seats[digest % SEATS]
        if seat.digest == digest:
            seat.lines += lines
            seat.lead += lines
        elif seat.lead >= lines:
            seat.lead -= lines
            return 0
        else:
            seat[0] = Seat(digest=digest, lines=lines, lead=lines - seat.lead, is_noted=False)
        if seat.lines >= NOTED_LINES and seat.lines >= self.lines // NOTED_ONE_IN and not seat.is_noted:
            self.texts[digest % SEATS] = self.codec.key_text(record)[:NOTED_BYTES]
            seat.is_noted = True
        return 0

    def census(self, uint64_t least, uint64_t one_in):
        """Return the number of lines, and (hash, text, lines) for each large key.

        A key is large if it has at least `least` lines, and at least one in `one_in` of them all. This
        answers as `Table.census` does, except that it knows of no key too rare to have been noted.
        """
        cdef Seat seat
        least = max(least, self.lines // max(one_in, <uint64_t>1))
        common = []
        for index, text in self.texts.items():
            seat = self.seats[index]
            if seat.is_noted and seat.lines >= least:
                lines = min(seat.lines, self.lines)  # An estimate may be too high.
                common.append((seat.digest, text.decode("utf-8", "replace"), lines))
        return self.lines, common


@cython.final
cdef class LineCodec(Codec):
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
        """Return the keys of the first `most` lines, each encoded as it is at the start of a form."""
        cdef Span rest = span_of(text)
        keys = []
        while rest.size and <size_t>len(keys) < most:
            self.form.size = 0
            self.put_key(self.key_in(take_line(&rest)))
            self.finish_form(self.form.size if self.numeric else 0)
            keys.append(bytes_of(filled(&self.form)))
        return keys

    def encode(self, bytes text not None, Writer writer not None):
        cdef Record record = Record(Span(NULL, 0), Span(NULL, 0), Span(NULL, 0), 1)
        cdef Span rest = span_of(text)
        while rest.size:
            self.fill(&record, take_line(&rest))
            writer.add_record(&record)
            writer.pairs += 1

    cdef size_t copies_of(self, Stream stream) noexcept:
        if self.unique:  # Only the first line of each key is given.
            return 1 if stream.is_new_key else 0
        return stream.record.count

    cdef int find_key(self, Record* record, Span* key) except -1:
        cdef Span form = record.form, value = record.value
        if self.unique:
            key[0] = form
        elif self.numeric:
            take(&form, take_varint(&value), key)
        else:
            key[0] = take_until(&form, 0xFF if self.reverse else 0)  # That is what its LF has become.
        return 0

    cdef bytes key_text(self, Record* record):
        cdef Buffer line = Buffer(NULL, 0, 0)
        cdef Span rest
        try:
            self.put_line(&line, record)
            rest = filled(&line)
            text = bytes_of(self.key_in(take_line(&rest)))
        finally:
            release(&line)
        return text.lstrip(b" \t") if self.separator < 0 else text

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

    cdef int put_line(self, Buffer* out, Record* record) except -1:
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
