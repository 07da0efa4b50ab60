"""Turns Hadoop Streaming's lines into records, and those records back into lines.

A record has these two parts:

  form    each field that the keys are sorted by, then the key and LF
  value   where the key begins in the form, then the rest of the line with the separator that a reducer sees

Text is collated, which puts LF before every other byte, and numbers are written so that they sort by value.
inline/lines.pxd does both.
"""

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport (
    bytes_of, equal, filled, hash_of, invert_from, put, put_byte, put_varint, release, span_of, take,
    take_varint,
)
from mapreduce.core.inline.lines cimport (
    LF, collate_from, put_number, take_line, take_most, take_until, uncollate_from,
)
from mapreduce.core.inline.python cimport prefetch
from mapreduce.core.leaves.lines cimport Codec
from mapreduce.core.native cimport Buffer, Record, Span, Writer


# A part of a key, as `sort -k` names it. Fields and characters count from 1, and a `last_field` or
# `last_char` of 0 means up to the end.
cdef struct KeyPart:
    size_t first_field
    size_t first_char
    size_t last_field
    size_t last_char
    bint numeric
    bint reverse


cdef enum:
    QUEUE_LINES = 32


# A line that waits while its key's slot in the writer's table is fetched from memory.
cdef struct CutLine:
    Span line
    Span key
    uint64_t digest  # of the key


cdef inline bint take_field(Span* rest, Span separator, Span* field) noexcept:
    """Take a field and the separator after it. If there is none, take all as the field, and return False."""
    cdef Span after = rest[0]
    while True:
        take_until(&after, separator.data[0])
        if after.size < separator.size:
            field[0] = take_most(rest, rest.size)
            return False
        if separator.size == 1 or equal(Span(after.data, separator.size), separator):
            field[0] = take_most(rest, rest.size - after.size)
            take_most(rest, separator.size)
            return True
        take_most(&after, 1)


cdef inline bint skip_fields(Span* rest, Span separator, size_t fields) noexcept:
    """Pass over so many fields with their separators, and return whether there were that many."""
    cdef Span field
    while fields and take_field(rest, separator, &field):
        fields -= 1
    return not fields


cdef inline bint find_part(Span key, Span separator, KeyPart* part, Span* found) noexcept:
    """Set `found` to this part of the key. Return False if the key ends before the part begins."""
    cdef Span field, rest = key
    if not skip_fields(&rest, separator, part.first_field - 1) or rest.size < part.first_char:
        return False
    cdef size_t end = key.size, start = key.size - rest.size + part.first_char - 1
    rest = key
    if part.last_field and skip_fields(&rest, separator, part.last_field - 1):
        end = key.size - rest.size
        take_field(&rest, separator, &field)
        end = min(key.size, end + (part.last_char or field.size))
    found[0] = Span(key.data + start, max(start, end) - start)
    return True


cdef inline uint32_t java_hash(uint32_t state, Span text) noexcept:
    """Continue a hash over the text's bytes, as Hadoop does."""
    cdef size_t index
    for index in range(text.size):
        state = 31 * state + <signed char>text.data[index]
    return state


cdef uint32_t java_string_hash(Span text) except? 0:
    """Return the hash of the text as a Java string, which is over its UTF-16 code units."""
    cdef uint32_t state = 0, code
    cdef Py_UCS4 character
    for character in bytes_of(text).decode("utf-8", "replace"):
        code = character
        if code > 0xFFFF:
            state = 31 * state + 0xD800 + ((code - 0x10000) >> 10)
            code = 0xDC00 + (code & 0x3FF)
        state = 31 * state + code
    return state


cdef vector[KeyPart] key_parts(given) except *:
    """Return the parts that tuples from Python describe."""
    cdef vector[KeyPart] parts
    for first_field, first_char, last_field, last_char, numeric, reverse in given:
        if min(first_field, first_char) < 1:
            raise ValueError("fields and characters count from 1")
        parts.push_back(KeyPart(first_field, first_char, last_field, last_char, numeric, reverse))
    return parts


@cython.final
cdef class KeyCutter:
    """Cuts a line into its key, which is its first so many fields, and its value.

    `joiner` takes the place of the separator between the two.
    """

    cdef bytes separator, joiner
    cdef size_t fields

    def __cinit__(self, bytes separator not None, size_t fields, bytes joiner not None):
        if not separator or not fields:
            raise ValueError("a key has a separator and at least one field")
        self.separator, self.fields, self.joiner = separator, fields, joiner

    def rejoin(self, bytes text not None):
        """Return the lines with `joiner` between each one's key and value."""
        cdef Buffer out = Buffer(NULL, 0, 0)
        cdef Span line, rest = span_of(text)
        try:
            while rest.size:
                line = take_line(&rest)
                put(&out, self.key_in(line))
                self.put_value(&out, line, self.key_in(line))
                put_byte(&out, LF)
            return bytes_of(filled(&out))
        finally:
            release(&out)

    cdef inline Span key_in(self, Span line) noexcept:
        """Return the line's key, which is all of a line that has too few separators."""
        cdef Span rest = line, separator = span_of(self.separator)
        if skip_fields(&rest, separator, self.fields):
            line.size -= separator.size + rest.size
        return line

    cdef inline int put_value(self, Buffer* out, Span line, Span key) except -1:
        """Write the joiner, and then what follows the line's key and separator."""
        take_most(&line, key.size + len(self.separator))
        put(out, span_of(self.joiner))  # As in Hadoop, it also follows a key that has no value.
        put(out, line)
        return 0


@cython.final
cdef class StreamingCodec(Codec):
    """Turns lines into records that are sorted and partitioned as Hadoop would, and back into lines.

    `sorted_by` and `partitioned_by` name parts of the key, whose fields `separator` divides. Where either is
    empty, the whole key is used.
    """

    cdef KeyCutter cutter
    cdef bytes separator
    cdef vector[KeyPart] sorted_by, partitioned_by
    cdef bint hashes_strings  # Partition by the hash of the whole key as a Java string, not as bytes.
    cdef Buffer form, value

    def __cinit__(
        self, KeyCutter cutter not None, bytes separator not None, sorted_by, partitioned_by,
        bint hashes_strings=False,
    ):
        if not separator:
            raise ValueError("the separator is empty")
        self.cutter, self.separator, self.hashes_strings = cutter, separator, hashes_strings
        self.sorted_by, self.partitioned_by = key_parts(sorted_by), key_parts(partitioned_by)

    def __dealloc__(self):
        release(&self.form)
        release(&self.value)

    def encode(self, bytes text not None, Writer writer not None):
        """Add a record for each line of the text to the shuffle's writer."""
        cdef Span rest = span_of(text)
        cdef CutLine[QUEUE_LINES] queue
        cdef CutLine* last
        cdef size_t index, queued
        if not writer.partitions():
            raise ValueError("the writer has no partitions")
        while rest.size:
            queued = 0
            while rest.size and queued < QUEUE_LINES:
                last = &queue[queued]
                last.line = take_line(&rest)
                last.key = self.cutter.key_in(last.line)
                last.digest = hash_of(last.key)
                prefetch(writer.slot_for(last.digest))
                queued += 1
            for index in range(queued):
                self.add(&queue[index], writer)
            writer.pairs += queued

    cdef int put_line(self, Buffer* out, Record* record) except -1:
        """Write the line that a record stands for, with its LF."""
        cdef Span value = record.value
        take_varint(&value)
        restore_key(out, record)
        put(out, value)
        return put_byte(out, LF)

    cdef int find_key(self, Record* record, Span* key) except -1:
        """Set `key` to the bytes that tell this key from others, for counting the commonest keys."""
        key[0] = record.form
        return 0

    cdef bytes key_text(self, Record* record):
        """Return the record's key as its line has it, for the report of the commonest keys."""
        cdef Buffer key = Buffer(NULL, 0, 0)
        try:
            restore_key(&key, record)
            return bytes_of(filled(&key))
        finally:
            release(&key)

    cdef inline int add(self, CutLine* cut, Writer writer) except -1:
        """Add the line's record. Hadoop's hash is slow, so it is skipped for a key that the writer knows."""
        self.fill(cut.line, cut.key)
        cdef Record record = Record(filled(&self.form), Span(NULL, 0), filled(&self.value), 1)
        if writer.add_if_known(&record, cut.digest):
            return 0
        return writer.add_to_partition(self.partition_for(cut.key, writer.partitions()), &record, cut.digest)

    cdef inline int fill(self, Span line, Span key) except -1:
        """Set `form` and `value` to those of the line's record."""
        cdef size_t index
        self.form.size = self.value.size = 0
        for index in range(self.sorted_by.size()):
            self.put_part(key, &self.sorted_by[index])
        put_varint(&self.value, self.form.size)
        put_collated(&self.form, key)
        return self.cutter.put_value(&self.value, line, key)

    cdef int put_part(self, Span key, KeyPart* part) except -1:
        """Add one part of the key to the form. A key that lacks the part sorts first."""
        cdef Span found
        cdef size_t start = self.form.size
        if not find_part(key, span_of(self.separator), part, &found):
            put_byte(&self.form, 0)
        elif part.numeric:
            put_byte(&self.form, 1)
            put_number(&self.form, found)
        else:
            put_byte(&self.form, 1)
            put_collated(&self.form, found)
        if part.reverse:
            invert_from(&self.form, start)
        return 0

    cdef inline int64_t partition_for(self, Span key, uint32_t partitions) except -1:
        """Return the partition that Hadoop would give the key."""
        cdef Span found
        cdef size_t index
        # Hadoop starts the hash of a whole key at 1, and that of a key's parts at 0.
        cdef uint32_t state = java_hash(1, key) if self.partitioned_by.empty() else 0
        if self.hashes_strings:
            state = java_string_hash(key)
        for index in range(self.partitioned_by.size()):
            if find_part(key, span_of(self.separator), &self.partitioned_by[index], &found):
                state = java_hash(state, found)
        return (state & 0x7FFFFFFF) % partitions


cdef inline int put_collated(Buffer* out, Span text) except -1:
    """Write the text and an LF, collated."""
    cdef size_t start = out.size
    put(out, text)
    put_byte(out, LF)
    return collate_from(out, start)


cdef inline int restore_key(Buffer* out, Record* record) except -1:
    """Write a record's key as its line had it."""
    cdef Span skipped, key = record.form, value = record.value
    cdef size_t start = out.size
    take(&key, take_varint(&value), &skipped)
    put(out, take_until(&key, 0))
    return uncollate_from(out, start)
