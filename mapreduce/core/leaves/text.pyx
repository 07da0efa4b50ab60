"""Writes pairs as lines of text, tells which values JSON can hold, and counts the lines of a text."""

cimport cython
from libc.math cimport isfinite

from mapreduce.core.inline.buffers cimport (
    bytes_of, filled, put, put_byte, put_encoded, release, span_of, take,
)
from mapreduce.core.inline.lines cimport put_escaped, take_line
from mapreduce.core.inline.python cimport PyUnicode_IS_ASCII, PyUnicode_KIND
from mapreduce.core.inline.strings cimport ascii_span
from mapreduce.core.inline.values cimport is_atom
from mapreduce.core.native cimport Buffer, Span


cdef enum:
    MAX_JSON_DEPTH = 20


def text_lines(list pairs not None, to_json_lines, encode_other):
    """Return a line for each pair: `key<TAB>value`, or the key alone if the value is None.

    A string is written as it is, with escapes. `to_json_lines(cells)` gives a line for each of the other keys
    and values that JSON has a type for. For the rest, `encode_other(index, is_key)` gets the pair's index,
    and returns the bytes or raises.
    """
    cdef Buffer out = Buffer(NULL, 0, 0)
    cdef Py_ssize_t index
    cdef JsonCells json_cells = JsonCells(pairs, to_json_lines)
    try:
        for index, (key, value) in enumerate(pairs):
            if not (put_text(&out, key) or json_cells.write(&out, key)):
                put_encoded(&out, encode_other(index, True))
            if value is not None:
                put_byte(&out, c"\t")
                if not (put_text(&out, value) or json_cells.write(&out, value)):
                    put_encoded(&out, encode_other(index, False))
            put_byte(&out, c"\n")
        return bytes_of(filled(&out))
    finally:
        release(&out)


@cython.final
cdef class JsonCells:
    """The JSON of those keys and values of some pairs that fit it and are no strings, made in one call."""

    cdef list cells
    cdef bytes lines
    cdef Span rest  # of the lines
    cdef Py_ssize_t written

    def __cinit__(self, list pairs, to_json_lines):
        self.cells = []
        for key, value in pairs:
            if type(key) is not str and is_json(key, 0):
                self.cells.append(key)
            if type(value) is not str and value is not None and is_json(value, 0):
                self.cells.append(value)
        try:
            self.lines = to_json_lines(self.cells)
            self.rest = span_of(self.lines)
        except ValueError:  # such as for a lone surrogate
            self.cells = []

    cdef inline int write(self, Buffer* out, cell) except -1:
        """Write the next cell if it is this one, and return whether it was."""
        if self.written == len(self.cells) or self.cells[self.written] is not cell:
            return False
        self.written += 1
        put(out, take_line(&self.rest))
        return True


cdef inline int put_text(Buffer* out, cell) except -1:
    """Write a key or value that is a string, and return whether it could."""
    if type(cell) is not str:
        return False
    if PyUnicode_IS_ASCII(cell):
        put_escaped(out, ascii_span(cell))
        return True
    try:
        data = str.encode(cell, "utf-8", "surrogateescape")
    except ValueError:
        return False
    put_escaped(out, span_of(data))
    return True


cpdef int is_json(value, int depth=0) except -1:
    """Return whether the value is made only of types that JSON has."""
    if type(value) is float:
        return isfinite(value)
    if is_atom(value):
        return type(value) is not bytes
    if depth == MAX_JSON_DEPTH:  # The limit also stops at a value that contains itself.
        return False
    if type(value) is dict:
        for name, item in (<dict>value).items():
            if type(name) is not str or not is_json(item, depth + 1):
                return False
        return True
    if type(value) is not tuple and type(value) is not list:
        return False
    for item in value:
        if not is_json(item, depth + 1):
            return False
    return True


def count_line_feeds(text):
    """Return how many LFs a str or bytes has, faster than `count`, which takes one character at a time."""
    # Only a str of kind 1 has one byte for each character, and so can be scanned as bytes.
    if type(text) is not bytes and not (type(text) is str and PyUnicode_KIND(text) == 1):
        return text.count("\n")
    cdef Span block, rest = span_of(text) if type(text) is bytes else ascii_span(text)
    cdef size_t index, count = 0
    cdef unsigned char in_block
    while rest.size >= 128:  # The compiler turns a loop of a fixed length into a few vector instructions.
        take(&rest, 128, &block)
        in_block = 0
        for index in range(128):
            in_block += 1 if block.data[index] == 10 else 0
        count += in_block
    for index in range(rest.size):
        count += 1 if rest.data[index] == 10 else 0
    return count
