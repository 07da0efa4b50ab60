# Python's strings as bytes, and bytes as strings.

from libc.stdint cimport uint32_t, uint8_t

from mapreduce.core.inline.buffers cimport put, put_byte, word_at
from mapreduce.core.inline.python cimport (
    PyUnicode_DATA, PyUnicode_DecodeUTF8, PyUnicode_GET_LENGTH, PyUnicode_New,
)
from mapreduce.core.native cimport Buffer, Span


cdef inline Span ascii_span(text) noexcept:
    """Return a view of the characters of a str that has one byte for each."""
    return Span(<const uint8_t*>PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))


cdef inline bytes utf8_of(text):
    """Return the text as UTF-8, in which a lone surrogate takes three bytes."""
    return str.encode(text, "utf-8", "surrogatepass")


cdef inline object ascii_text(Span span):
    """Return a str of bytes that the caller knows to be ASCII."""
    if span.size < 2:  # Python shares one object for each such string.
        return PyUnicode_DecodeUTF8(<const char*>span.data, span.size, NULL)
    text = PyUnicode_New(span.size, 127)
    cdef Buffer content = Buffer(<uint8_t*>PyUnicode_DATA(text), 0, span.size)
    put(&content, span)
    return text


cdef inline object text_of(Span span):
    """Return the str that `utf8_of` made these bytes from."""
    if span.size <= 16 and not (word_at(span, 0) | word_at(span, 8)) & 0x8080808080808080ULL:
        return ascii_text(span)
    return PyUnicode_DecodeUTF8(<const char*>span.data, span.size, "surrogatepass")


cdef inline int put_utf8(Buffer* out, uint32_t code) except -1:
    """Write a character as UTF-8. Return 0 for half of a surrogate pair, which has none."""
    cdef inline int more = 3  # the bytes after the first
    if code < 0x80:
        put_byte(out, code)
        return 1
    if code < 0x10000:
        more = 1 if code < 0x800 else 2
    if 0xD800 <= code < 0xE000:
        return 0
    put_byte(out, (0xFF80 >> more) & 0xFF | code >> (6 * more))
    while more:
        more -= 1
        put_byte(out, 0x80 | (code >> (6 * more)) & 0x3F)
    return 1
