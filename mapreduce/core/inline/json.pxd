# The JSON scanner. A function that takes or skips text returns 0 for anything that is not plainly right, and
# its caller then leaves the text to Python's parsers.

from libc.stdint cimport uint64_t, uint8_t

from mapreduce.core.inline.buffers cimport (
    bytes_below, equal, find_byte, put, put_byte, skip_blanks, span_of, take, take_byte, take_if, word_at,
)
from mapreduce.core.inline.cells cimport take_digits
from mapreduce.core.inline.lines cimport take_most, take_until
from mapreduce.core.inline.python cimport lowest_bit
from mapreduce.core.inline.strings cimport put_utf8
from mapreduce.core.native cimport Buffer, Span


cdef enum:
    MAX_SKIPPED_DEPTH = 64
    MAX_NUMBER_CHARS = 100


cdef inline bint take_mark(Span* rest, uint8_t mark) noexcept:
    """Take any blanks, and then the mark if it is next. Return whether it was."""
    if take_if(rest, mark):
        return True
    skip_blanks(rest)
    return take_if(rest, mark)


cdef inline bint take_word(Span* rest, bytes word) noexcept:
    """Take the word if it is next, and return whether it was."""
    cdef Span wanted = span_of(word)
    if rest.size < wanted.size or not equal(Span(rest.data, wanted.size), wanted):
        return False
    rest[0] = Span(rest.data + wanted.size, rest.size - wanted.size)
    return True


cdef inline size_t next_json_stop(Span text, size_t at) noexcept:
    """Return where the next quote, backslash or control character is, or else the text's size."""
    cdef uint64_t word, stops
    while True:
        word = word_at(text, at)  # Past the end it has zeros, which stop the search.
        stops = bytes_below(word ^ 0x0202020202020202ULL, 0x21)  # a quote or a control character
        stops |= bytes_below(word ^ 0x5C5C5C5C5C5C5C5CULL, 1)  # a backslash
        if stops:
            return at + (lowest_bit(stops) >> 3)
        at += 8


cdef inline bint take_json_text(Span* rest, Span* text, bint* has_escape) noexcept:
    """Take the rest of a string whose opening quote is taken. `text` gets it with its escapes as they are."""
    cdef size_t at = 0
    cdef uint8_t byte
    has_escape[0] = False
    while True:
        at = next_json_stop(rest[0], at)
        byte = rest.data[at] if at < rest.size else 0
        if byte == c'"':
            text[0] = take_most(rest, at)
            return take_if(rest, c'"')
        if byte != c"\\":
            return 0
        has_escape[0], byte = True, word_at(rest[0], at + 1)
        if byte == c"u":
            if code_at(rest[0], at + 2) < 0:
                return 0
        elif escaped_by(byte) < 0:
            return 0
        at += 2


cdef inline int escaped_by(uint8_t letter) noexcept:
    """Return the byte that a backslash and this letter stand for, or -1."""
    if letter == c"n":  # It is by far the commonest.
        return c"\n"
    cdef Py_ssize_t place = find_byte(span_of(b'"\\/bfnrt'), letter)
    return span_of(b'"\\/\b\f\n\r\t').data[place] if place >= 0 else -1


cdef inline int code_at(Span text, size_t at) noexcept:
    """Return the value of the four hexadecimal digits at that place, or -1."""
    cdef int code = 0, digit, lower, place
    for place in range(4):
        digit = <uint8_t>word_at(text, at + place)
        lower = digit | 0x20
        if c"0" <= digit <= c"9":
            code = code << 4 | digit - c"0"
        elif c"a" <= lower <= c"f":
            code = code << 4 | lower - c"a" + 10
        else:
            return -1
    return code


cdef inline int unescape(Span rest, Buffer* out) except -1:
    """Set `out` to what a text stands for, once `take_json_text` has checked it."""
    cdef Span digits
    cdef int code, low
    out.size = 0
    while rest.size:
        if not take_if(&rest, c"\\"):
            put(out, take_until(&rest, c"\\"))
        elif not take_if(&rest, c"u"):
            put_byte(out, escaped_by(take_byte(&rest)))
        else:
            take(&rest, 4, &digits)
            code = code_at(digits, 0)
            if 0xD800 <= code < 0xDC00 and take_word(&rest, b"\\u"):
                take(&rest, 4, &digits)
                low = code_at(digits, 0)
                if not 0xDC00 <= low < 0xE000:
                    return 0
                code = 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF)
            if not put_utf8(out, code):
                return 0
    return 1


cdef inline bint take_json_number(Span* rest, Span* text) noexcept:
    """Take a number as JSON spells it, into `text`."""
    cdef uint64_t ignored = 0
    text[0] = rest[0]
    take_if(rest, c"-")
    if not (take_if(rest, c"0") or take_digits(rest, &ignored)):
        return False
    if take_if(rest, c".") and not take_digits(rest, &ignored):
        return False
    if take_if(rest, c"e") or take_if(rest, c"E"):
        if not take_if(rest, c"-"):
            take_if(rest, c"+")
        if not take_digits(rest, &ignored):
            return False
    text.size -= rest.size
    return text.size <= MAX_NUMBER_CHARS


cdef inline bint skip_json(Span* rest, int depth) noexcept:
    """Pass over one value of any type, checking it."""
    cdef Span text
    cdef bint has_escape
    if take_mark(rest, c'"'):
        return take_json_text(rest, &text, &has_escape)
    if take_if(rest, c"{"):
        return skip_items(rest, c"}", depth + 1)
    if take_if(rest, c"["):
        return skip_items(rest, c"]", depth + 1)
    if <uint8_t>word_at(rest[0], 0) <= c"9":
        return take_json_number(rest, &text)
    return take_word(rest, b"null") or take_word(rest, b"true") or take_word(rest, b"false")


cdef inline bint skip_items(Span* rest, uint8_t close, int depth) noexcept:
    """Pass over the rest of an object or array, up to and with the mark that closes it."""
    cdef Span name
    cdef bint has_escape
    if take_mark(rest, close):
        return 1
    while depth < MAX_SKIPPED_DEPTH:
        if close == c"}" and not (
            take_mark(rest, c'"') and take_json_text(rest, &name, &has_escape) and take_mark(rest, c":")
        ):
            return 0
        if not skip_json(rest, depth):
            return 0
        if not take_mark(rest, c","):
            return take_mark(rest, close)
    return 0
