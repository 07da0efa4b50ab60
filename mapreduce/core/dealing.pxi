# Dealing lines among files, for `fm partition`. A line comes as a record's form, and leaves as its value.

cdef enum:
    CR = 13


@cython.final
cdef class LineStream(Stream):
    """The lines of a text, in its order."""

    cdef bytes text
    cdef Span rest

    def __cinit__(self, bytes text not None):
        self.text, self.rest, self.record.count, self.is_new_key = text, span_of(text), 1, True
        self.advance()

    cdef int advance(self) except -1:
        self.is_open = self.rest.size > 0
        self.record.form = take_line(&self.rest)
        return 0

    def count_into(self, Writer writer not None):
        while self.is_open:
            writer.add_record(&self.record)
            self.advance()


@cython.final
cdef class Fields:
    """A range of fields, from 1, as a key. By default white space parts them, and a space joins them."""

    cdef size_t first, last
    cdef bytes separator

    def __cinit__(self, size_t first, last, bytes separator):
        self.first, self.last, self.separator = first, <size_t>-1 if last is None else last, separator or None

    cdef int put_key(self, Buffer* out, Span rest) except -1:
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


cdef inline Span take_spaces(Span* rest, bint are_white) noexcept:
    cdef size_t size = 0
    while size < rest.size and (rest.data[size] == SPACE or TAB <= rest.data[size] <= CR) == are_white:
        size += 1
    return take_most(rest, size)


cdef inline Span take_before(Span* rest, Span separator) noexcept:
    """All that is left, if the separator is not there. It must not be empty."""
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
        if writer.buffers.empty():
            raise ValueError("the writer has no partitions")
        self.writer, self.key, self.keeps_keys = writer, key, keeps_keys

    def __dealloc__(self):
        release(&self.form)

    def deal(self, Stream lines not None):
        cdef Record record = Record(Span(NULL, 0), Span(NULL, 0), Span(NULL, 0), 0)
        cdef uint32_t partition
        while lines.is_open:
            partition = self.partition_for(lines.record.form)
            if not lines.is_open:  # The key's function has read the stream.
                break
            record.value, record.count = lines.record.form, lines.record.count
            if self.keeps_keys:
                record.form = filled(&self.form)
            self.writer.append(partition, &record)  # The writer's table would change the order of the lines.
            lines.advance()

    cdef inline int64_t partition_for(self, Span line) except -1:
        cdef size_t partitions = self.writer.buffers.size()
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
    """Yields each form with its values as lines, about so many bytes at a time."""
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
