# Python's strings as bytes, and bytes as strings.

from libc.stdint cimport uint8_t

from mapreduce.core.inline.buffers cimport put, word_at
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
