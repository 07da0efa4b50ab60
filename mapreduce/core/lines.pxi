# Lines as records whose forms are in the order of `LC_ALL=C sort -kC,C`, and those records as lines again.
#
# A form begins with the key, and no key's bytes begin another's, so a range of forms never divides a key.
# The line follows to break ties. It is not stored twice: the value says how to get it back from the form.
#
#   order      form                                      value
#   text       key, LF, the line without the key, LF     where the key was taken from
#   numeric    number, line, LF                          the size of the number
#   unique     key, LF or number                         the line
#
# Text is collated, which puts LF before every other byte. In reverse order, the whole form is inverted.

cdef enum:
    TAB = 9
    LF = 10
    SPACE = 32
    LANES = 16  # The compiler turns a loop over so many bytes into a few vector instructions.
    NUMBER_ZERO = 0x80  # A positive number's tag is above this by one more than its count of whole digits.
    NUMBER_LONG = 0xFF  # That count follows.


cdef inline Span take_until(Span* rest, uint8_t byte) noexcept:
    """All that is left, if the byte is not there."""
    return take_most(rest, <size_t>find_byte(rest[0], byte))


cdef inline Span take_most(Span* rest, size_t size) noexcept:
    cdef Span taken = Span(rest.data, min(size, rest.size))
    rest[0] = Span(rest.data + taken.size, rest.size - taken.size)
    return taken


cdef inline Span take_line(Span* rest) noexcept:
    cdef Span line = take_until(rest, LF)
    take_most(rest, 1)
    return line


cdef inline Span take_among(Span* rest, uint8_t least, uint8_t most) noexcept:
    cdef size_t size = 0
    while size < rest.size and least <= rest.data[size] <= most:
        size += 1
    return take_most(rest, size)


cdef inline Span take_column(Span* rest) noexcept:
    """Blanks, and then all up to the next blank."""
    cdef Span after = rest[0]
    skip_blanks(&after)
    cdef size_t blanks = rest.size - after.size
    cdef Span word = take_until(&after, SPACE)
    return take_most(rest, blanks + take_until(&word, TAB).size)


cdef inline int rotate_from(Buffer* buffer, size_t start, uint8_t last, uint8_t first) except -1:
    """Collates, with LF and 0: LF becomes 0, and the bytes below it move up. With 0 and LF, undoes that."""
    cdef uint8_t byte, step = 1 if last == LF else 0xFF
    cdef uint8_t* lanes
    cdef size_t lane
    if buffer.capacity - buffer.size < LANES:
        grow(buffer, LANES)
    while start < buffer.size:
        lanes = buffer.data + start
        for lane in range(LANES):
            byte = lanes[lane]
            lanes[lane] = first if byte == last else <uint8_t>(byte + (step if byte <= LF else 0))
        start += LANES
    return 0


cdef int put_number(Buffer* out, Span rest) except -1:
    """The number that begins the text, or zero: a tag, then half a byte for each digit and the end."""
    cdef Span fraction = Span(NULL, 0)
    cdef size_t index, start = out.size
    skip_blanks(&rest)
    cdef bint negative = take_if(&rest, c"-")
    take_among(&rest, c"0", c"0")
    cdef Span whole = take_among(&rest, c"0", c"9")
    if take_if(&rest, c"."):
        fraction = take_among(&rest, c"0", c"9")
    while fraction.size and fraction.data[fraction.size - 1] == c"0":
        fraction.size -= 1
    if not whole.size and not fraction.size:
        return put_byte(out, NUMBER_ZERO)
    if NUMBER_ZERO + 1 + whole.size < NUMBER_LONG:
        put_byte(out, NUMBER_ZERO + 1 + whole.size)
    else:
        put_byte(out, NUMBER_LONG)
        put_big_endian(out, whole.size, 8)
    for index in range(0, whole.size + fraction.size + 1, 2):
        put_byte(out, digit_at(whole, fraction, index) << 4 | digit_at(whole, fraction, index + 1))
    if negative:
        invert_from(out, start)
    return 0


cdef inline uint8_t digit_at(Span whole, Span fraction, size_t index) noexcept:
    """From 1 to 10, and 0 past the end."""
    if index < whole.size:
        return whole.data[index] - c"0" + 1
    return fraction.data[index - whole.size] - c"0" + 1 if index - whole.size < fraction.size else 0


@cython.final
cdef class LineCodec:
    """With no separator, a column begins with the blanks before it."""

    cdef size_t column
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
        """How the forms of the first few lines begin."""
        cdef Span rest = span_of(text)
        keys = []
        while rest.size and <size_t>len(keys) < most:
            self.form.size = 0
            self.put_key(self.key_in(take_line(&rest)))
            self.finish_form(self.form.size if self.numeric else 0)
            keys.append(bytes_of(filled(&self.form)))
        return keys

    def encode(self, bytes text not None, Writer writer not None):
        """Adds a record for each line."""
        cdef Record record = Record(Span(NULL, 0), Span(NULL, 0), Span(NULL, 0), 1)
        cdef Span rest = span_of(text)
        while rest.size:
            self.fill(&record, take_line(&rest))
            if record.form.size > SLOT_KEY_BYTES and writer.bounds is not None:
                # The writer could not count it, and needs no hash to place it.
                writer.append(writer.partition_for(&record, 0), &record)
            else:
                writer.add_record(&record)
            writer.pairs += 1

    def decode(self, Stream stream not None, size_t chunk_bytes):
        """Yields the stream's lines, about so many bytes at a time, with how many they are."""
        cdef Buffer out = Buffer(NULL, 0, 0)
        cdef size_t lines = 0, _copy
        try:
            while stream.is_open:
                for _copy in range(stream.is_new_key if self.unique else stream.record.count):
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
        cdef size_t column = 1
        cdef Span key
        while True:
            key = take_column(&rest) if self.separator < 0 else take_until(&rest, self.separator)
            if column >= self.column:
                return key
            if not rest.size:
                return rest
            take_most(&rest, self.separator >= 0)
            column += 1

    cdef inline int put_key(self, Span key) except -1:
        if self.numeric:
            return put_number(&self.form, key)
        put(&self.form, key)
        return put_byte(&self.form, LF)

    cdef inline int finish_form(self, size_t text_start) except -1:
        rotate_from(&self.form, text_start, LF, 0)
        if self.reverse:
            invert_from(&self.form, 0)
        return 0

    cdef inline int fill(self, Record* record, Span line) except -1:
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
        cdef size_t start = out.size
        put(out, collated)
        if self.reverse:
            invert_from(out, start)
        return rotate_from(out, start, 0, LF)
