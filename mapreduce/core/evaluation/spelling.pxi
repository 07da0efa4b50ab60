# Spells a compiled function's pairs as the lines of an output, so that no objects are made of them.
#
# The writers in `formats/` are the definition. Only the common cases are known here, and a function returns
# False for any other. That pair then goes to the writer as objects, as do the rest up to the next pause.

cimport cython
from libc.math cimport isfinite, isnan
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport (
    bytes_of, equal, filled, put, put_byte, release, span_of, take_byte, take_if, word_at,
)
from mapreduce.core.inline.json cimport next_json_stop
from mapreduce.core.inline.lines cimport put_escaped, take_most, take_until
from mapreduce.core.leaves.evaluator cimport (
    BOOL, DATACLASS, DATE, DECIMAL, DICT, FLOAT, INT, NONE, OBJECT, TEXT, TUPLE, Value,
)
from mapreduce.core.native cimport KEYS_AS_FORMS, KEYS_AS_VALUES, Buffer, Collector, Span
from mapreduce.core.leaves.evaluator cimport (  # in decimals.pxi
    NUMERAL_BYTES, DecimalText, decimal_span, magnitude_of, numeral_of,
)
from mapreduce.core.leaves.evaluator cimport (  # in encoding.pxi
    add_with_original, put_reversible_form, put_value,
)
from mapreduce.core.leaves.evaluator cimport show_float  # in formatting.pxi
from mapreduce.core.leaves.evaluator cimport Shape, heading_of, is_instance  # in instances.pxi
from mapreduce.core.leaves.evaluator cimport Pair  # in machine.pxi
from mapreduce.core.leaves.evaluator cimport FOR_OUTPUT, borrow, object_of  # in objects.pxi
from mapreduce.core.leaves.evaluator cimport op_isoformat  # in stamps.pxi
from mapreduce.core.leaves.evaluator cimport are_same_texts  # in tables.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    MAX_ARENA_BYTES, OWNED_BYTES, Arena, count_in, int_value, is_text, items_in, span_in, tuple_value,
)

from collections import namedtuple
from datetime import date, datetime
from decimal import Decimal

import msgspec


cdef enum Style:
    TEXT_STYLE, JSON_STYLE, CSV_STYLE


cdef enum:
    WHOLE = -1  # as a width: the key or value is one cell
    LINES_FOR_A_PAUSE = 32  # Spelling so many saves about what a pause and one more batch cost.
    FOLDER_BYTES = 512  # about what the Lines of a folder take, besides their text and the pair's cells


# What a Lines held when it was taken. Only a folder's has a first pair.
TakenLines = namedtuple("TakenLines", ["text", "records", "first_pair", "first_bytes"])


@cython.final
cdef class Lines:
    """Holds the lines of a part, or those of one partition folder with the pair of the first."""

    cdef Buffer text
    cdef size_t count
    cdef tuple first_pair
    cdef size_t first_bytes  # the size of that pair's line

    def __dealloc__(self):
        release(&self.text)


@cython.final
cdef class Speller:
    """Holds the lines of those pairs that have a certain shape.

    A key or value is spread over `key_width` or `value_width` cells, or is one cell if that is None. With
    `names`, a value has just those fields. `order` has the number of the cell that each column gets, or None
    for a column that stays empty. One of the `gaps` stands before each column, and the last after them all.
    With `folder_cells`, the lines are kept apart by the values of those cells.

    `to_json` spells a date or the like, and `fields_of` gives the fields that are written of a named tuple or
    dataclass. For CSV, `treatments` is from `treatment_table`. A text's key that has no value gets no
    escapes if it `copies_lines`.
    """

    cdef Collector copy
    cdef Style style
    cdef Py_ssize_t key_width, value_width
    cdef tuple field_names
    cdef Value names  # the same as a tuple, or NONE
    cdef vector[size_t] order, folder_cells
    cdef list gaps
    cdef list mistakable  # the lines that must not be written as they are
    cdef object to_json, fields_of
    cdef bytes treatments
    cdef bint copies_lines
    cdef dict shapes  # whether the writer sees each shape's instances as just their fields
    cdef Arena arena  # for the names
    cdef Arena scratch  # for the text of one cell
    cdef vector[Value] cells  # those of the present pair, and then a None for the empty columns
    cdef Buffer text  # its line
    cdef Buffer folder  # its folder's values, encoded
    cdef Lines lines
    cdef dict by_folder  # the Lines for each of those
    cdef readonly size_t size_bytes  # of all that is held
    cdef size_t count  # of all those lines
    cdef uint64_t next_pair  # the collector's number for the pair that may follow the lines

    def __cinit__(
        self, str style not None, list gaps not None, to_json, fields_of, *, order, key_width=None,
        value_width=None, tuple names=None, folder_cells=(), mistakable=(), bytes treatments=None,
        bint copies_lines=False,
    ):
        self.style = <Style>("text", "json", "csv").index(style)
        self.gaps, self.mistakable = [<bytes?>gap for gap in gaps], [<bytes?>line for line in mistakable]
        self.to_json, self.fields_of, self.treatments = to_json, fields_of, treatments
        self.copies_lines = copies_lines
        self.arena, self.scratch = Arena(MAX_ARENA_BYTES), Arena(MAX_ARENA_BYTES)
        self.shapes, self.lines, self.by_folder = {}, Lines(), {}
        self.key_width = width_of(key_width)
        self.value_width = width_of(value_width)
        self.field_names = names
        borrow(self.arena, names, &self.names)
        cdef size_t cells = abs(self.key_width) + abs(self.value_width)
        self.cells.resize(cells + 1, int_value(0, NONE))
        for cell in order:
            self.order.push_back(cells if cell is None else checked_cell(cell, cells))
        for cell in folder_cells:
            self.folder_cells.push_back(checked_cell(cell, cells))
        if len(gaps) != self.order.size() + 1 or None in self.gaps + self.mistakable:
            raise ValueError("expected a gap before each column, and one after them")
        if names is not None and not (self.names.tag == TUPLE and self.names.size == self.value_width):
            raise ValueError("expected a name for each of the value's cells")
        if copies_lines and cells != 2:
            raise ValueError("expected a cell for the key and one for the value")
        if self.style == CSV_STYLE and len(treatments) != 512:
            raise ValueError("expected two treatments for each byte")

    def __dealloc__(self):
        release(&self.text)
        release(&self.folder)

    def resume(self, Collector out not None, Collector copy):
        """Go on with the next pair of a collector that is empty.

        If there is a `copy`, it gets each spelled pair: as it is, or under its group's key if it is keyed.
        """
        self.next_pair, self.copy = out.pairs, copy

    def take(self):
        """Return the TakenLines of each folder, or of the part if it has any, and start again with none."""
        cdef Lines lines
        taken = [
            TakenLines(bytes_of(filled(&lines.text)), lines.count, lines.first_pair, lines.first_bytes)
            for lines in [self.lines, *self.by_folder.values()] if lines.count
        ]
        self.by_folder = {}
        self.lines.text.size = self.lines.count = self.size_bytes = self.count = 0
        return taken

    cdef int add(self, Collector out, Arena arena, Pair* pair, Value* group) except -1:
        """Add a pair's line if that can be done, and return whether it was. `group` is its group's key."""
        cdef size_t before = self.size_bytes
        if out.pairs != self.next_pair:  # An earlier pair waits in the collector.
            return False
        if self.add_line(arena, pair, group):
            out.size_bytes += self.size_bytes - before
            self.next_pair += 1
            return True
        # If such pairs seem to be rare, a pause just after this one lets the next be spelled again.
        if self.count >= LINES_FOR_A_PAUSE * max(len(self.by_folder), 1):
            out.room = 1
        return False

    cdef inline int add_line(self, Arena arena, Pair* pair, Value* group) except -1:
        cdef Lines lines = self.lines
        if not (self.find_cells(arena, pair) and self.set_line(arena)) or self.is_mistakable():
            return False
        if self.folder_cells.size() and not self.set_folder(pair):
            return False
        if self.copy is not None and not self.add_to_copy(pair, group):
            return False
        if self.folder_cells.size():
            lines = self.lines_of_folder(arena, pair)
        put(&lines.text, filled(&self.text))
        lines.count += 1
        self.count += 1
        self.size_bytes += self.text.size
        return True

    cdef int set_folder(self, Pair* pair) except -1:
        """Set `folder` for the present cells. Return False if the writer might refuse the pair."""
        cdef Value* cell
        cdef size_t index
        self.folder.size = 0
        for index in self.folder_cells:
            cell = &self.cells[index]
            if cell.tag > DATE or has_surrogate(cell):
                return False
            if cell.tag == FLOAT and isnan(cell.to.real):  # NaNs have many forms, and one folder.
                return False
            put_value(&self.folder, cell)
        return pair.is_plain

    cdef Lines lines_of_folder(self, Arena arena, Pair* pair):
        """Return the lines of `folder`, which begin with the present pair if it has none."""
        folder = bytes_of(filled(&self.folder))
        cdef Lines lines = <Lines>self.by_folder.get(folder)
        if lines is None:
            lines = self.by_folder[folder] = Lines()
            key = object_of(arena, &pair.key, FOR_OUTPUT, 0)
            lines.first_pair = key, object_of(arena, &pair.value, FOR_OUTPUT, 0)
            lines.first_bytes = self.text.size
            self.size_bytes += FOLDER_BYTES + OWNED_BYTES * self.cells.size() + self.text.size
        return lines

    cdef int add_to_copy(self, Pair* pair, Value* group) except -1:
        """Add a pair to the copy if it is plain, and return whether it was."""
        cdef Value[2] parts = [pair.key, pair.value]
        cdef Value both = tuple_value(parts, 2)
        if not pair.is_plain:
            return False
        if self.copy.key_encoding == KEYS_AS_FORMS:
            return add_as_encoded(self.copy, group, &both)
        return add_as_encoded(self.copy, &pair.key, &pair.value)

    cdef inline int find_cells(self, Arena arena, Pair* pair) except -1:
        """Set `cells` to the parts of a pair. Return False unless it has the shape."""
        cdef Value* cells = self.cells.data()
        if self.key_width and not self.spread(&pair.key, self.key_width, cells):
            return False
        cells += 1 if self.key_width == WHOLE else self.key_width
        if self.names.tag == TUPLE:
            return self.find_fields(arena, &pair.value, cells)
        return self.spread(&pair.value, self.value_width, cells)

    cdef inline bint spread(self, Value* part, Py_ssize_t width, Value* cells) noexcept:
        """Set so many cells to a key or value, or to its items."""
        if width == WHOLE:  # A table's writer would give fields a column each.
            cells[0] = part[0]
            return self.style == TEXT_STYLE or not (part.tag == DICT or is_instance(part))
        if part.tag != TUPLE or part.size != width:
            return False
        memcpy(cells, part.to.items, part.size * sizeof(Value))
        return True

    cdef int find_fields(self, Arena arena, Value* row, Value* cells) except -1:
        """Set cells to the fields of a dict or an instance that has the names, in their order."""
        cdef size_t index
        if is_instance(row):
            if (<Shape>heading_of(row).shape).names != self.field_names or not self.is_its_fields(arena, row):
                return False
            memcpy(cells, row.to.items, self.names.size * sizeof(Value))
            return True
        if row.tag != DICT or row.to.box.size != self.names.size:
            return False
        for index in range(self.names.size):
            if not are_same_texts(&row.to.box.items[index], &self.names.to.items[index]):
                return False
            cells[index] = row.to.box.values[index]
        return True

    cdef int is_its_fields(self, Arena arena, Value* instance) except -1:
        """Return whether a writer sees in an instance just the fields that are held of it."""
        cdef Shape shape = <Shape>heading_of(instance).shape
        answer = self.shapes.get(shape)
        if answer is None:
            answer = self.fields_of(object_of(arena, instance, FOR_OUTPUT, 0)) == shape.names
            self.shapes[shape] = answer
        return answer is True

    cdef inline int set_line(self, Arena arena) except -1:
        """Set `text` to the line of the present cells."""
        cdef size_t column
        cdef Value* cell
        self.text.size = 0
        for column in range(self.order.size()):
            cell = &self.cells[self.order[column]]
            if self.style == TEXT_STYLE and column and cell.tag == NONE:  # The key stands alone.
                break
            put(&self.text, span_of(<bytes>self.gaps[column]))
            if not self.put_cell(arena, cell):
                return False
        put(&self.text, span_of(<bytes>self.gaps[self.order.size()]))
        return True

    cdef inline int is_mistakable(self) except -1:
        for line in self.mistakable:
            if equal(span_of(<bytes>line), filled(&self.text)):
                return True
        return False

    cdef inline int put_cell(self, Arena arena, Value* cell) except -1:
        if self.style == CSV_STYLE:
            return self.put_csv(arena, cell)
        if self.style == TEXT_STYLE and is_text(cell):
            if has_surrogate(cell):
                return False
            if self.copies_lines and self.cells[1].tag == NONE:
                put(&self.text, span_in(cell))
            else:
                put_escaped(&self.text, span_in(cell))
            return True
        return self.put_json(arena, cell)

    cdef int put_csv(self, Arena arena, Value* cell) except -1:
        cdef Span text
        if is_text(cell):
            return not has_surrogate(cell) and self.put_csv_string(span_in(cell))
        if cell.tag == NONE:
            return True
        if cell.tag <= FLOAT or cell.tag == DECIMAL:
            return self.put_json(arena, cell)
        if self.show(cell, &text):
            put(&self.text, text)
            return True
        form = self.scalar_json(arena, cell)
        if form is None:
            return False
        text = span_of(form)
        if text.data[0] == c'"':
            return self.put_csv_string(Span(text.data + 1, text.size - 2))
        put(&self.text, text)
        return True

    cdef int put_csv_string(self, Span rest) except -1:
        """Write a string, in quotes if it needs them. Return False if it may be a formula, or is indented."""
        cdef const uint8_t* treatments = span_of(self.treatments).data
        cdef size_t index
        cdef bint needs_quotes = not rest.size
        if rest.size and treatments[256 + rest.data[0]]:
            return False
        for index in range(rest.size):
            needs_quotes |= treatments[rest.data[index]]
        if not needs_quotes:
            put(&self.text, rest)
            return True
        put_byte(&self.text, c'"')
        while rest.size:
            put(&self.text, take_until(&rest, c'"'))
            if take_if(&rest, c'"'):
                put(&self.text, span_of(b'""'))
        put_byte(&self.text, c'"')
        return True

    cdef int put_json(self, Arena arena, Value* value) except -1:
        cdef DecimalText room
        cdef Span text
        if is_text(value):
            if has_surrogate(value):
                return False
            put_json_string(&self.text, span_in(value))
            return True
        if value.tag == INT:
            put_digits(&self.text, value.to.integer)
        elif value.tag == NONE:
            put(&self.text, span_of(b"null"))
        elif value.tag == BOOL:
            put(&self.text, span_of(b"true" if value.to.integer else b"false"))
        elif TUPLE <= value.tag <= DICT:
            return self.put_json_items(arena, value)
        elif is_instance(value):
            return self.is_its_fields(arena, value) and self.put_json_items(arena, value)
        elif value.tag == DECIMAL:
            put(&self.text, decimal_span(value, &room))
        elif self.show(value, &text):
            if value.tag == FLOAT:
                put(&self.text, text)
            else:
                put_json_string(&self.text, text)
        else:
            form = self.scalar_json(arena, value)
            if form is None:
                return False
            put(&self.text, span_of(form))
        return True

    cdef int put_json_items(self, Arena arena, Value* container) except -1:
        """Write an array or an object. It has been sealed, and so is not deep."""
        cdef Value* items = items_in(container)
        cdef Value* values = container.to.box.values if container.tag == DICT else items
        cdef bint is_object = container.tag == DICT or container.tag == DATACLASS
        cdef size_t index
        cdef Span name
        put_byte(&self.text, c"{" if is_object else c"[")
        for index in range(count_in(container)):
            if index:
                put_byte(&self.text, c",")
            if container.tag == DATACLASS:
                name = (<Shape>heading_of(container).shape).spans[index]
                if not name.size:  # It is not ASCII.
                    return False
                put_json_string(&self.text, name)
            elif is_object and not (is_text(&items[index]) and self.put_json(arena, &items[index])):
                return False
            if is_object:
                put_byte(&self.text, c":")
            if not self.put_json(arena, &values[index]):
                return False
        put_byte(&self.text, c"}" if is_object else c"]")
        return True

    cdef int show(self, Value* value, Span* text) except -1:
        """Set `text`, until the next call, to that of a short float or a usual date or datetime.

        Return False for any other value.
        """
        cdef Value shown
        self.scratch.clear()
        if value.tag == FLOAT:
            if not show_float(self.scratch, value.to.real, &shown):
                return False
        elif not op_isoformat(self.scratch, &value, &shown):
            return False
        text[0] = span_in(&shown)
        return True

    cdef bytes scalar_json(self, Arena arena, Value* value):
        """Return the JSON of a float, a date or the like, or None unless that is a plain number or string."""
        if value.tag == FLOAT:
            return <bytes?>native_to_json(value.to.real) if isfinite(value.to.real) else None
        if value.tag > OBJECT:
            return None
        made = object_of(arena, value, FOR_OUTPUT, 0)
        return <bytes?>self.to_json(made) if type(made) in SCALARS else None


cdef object native_to_json = msgspec.json.Encoder().encode
cdef tuple SCALARS = (date, datetime, Decimal)  # The JSON of each is a number, or a string with no escape.


cdef inline int add_as_encoded(Collector out, Value* key, Value* value) except -1:
    """Add a plain pair to a collector that takes bytes. Return False if the key needs its object for that."""
    out.key.size = out.value.size = 0
    if out.key_encoding == KEYS_AS_VALUES:
        put_value(&out.key, key)
    elif not put_reversible_form(&out.key, key, 0):
        return add_with_original(out, key, value)
    put_value(&out.value, value)
    out.add_encoded()
    return True


cdef Py_ssize_t width_of(cells) except -2:
    if cells is None:
        return WHOLE
    return <uint32_t>cells


cdef size_t checked_cell(size_t cell, size_t cells) except? 0:
    if cell >= cells:
        raise ValueError("expected the number of one of a pair's cells")
    return cell


cdef inline bint has_surrogate(Value* value) noexcept:
    """Return whether a text has a lone surrogate, which is not UTF-8."""
    cdef Span rest = span_in(value)
    while value.tag == TEXT and rest.size:
        take_until(&rest, 0xED)
        if take_if(&rest, 0xED) and <uint8_t>word_at(rest, 0) >= 0xA0:
            return True
    return False


cdef inline int put_digits(Buffer* out, int64_t number) except -1:
    cdef uint8_t[NUMERAL_BYTES] room
    return put(out, numeral_of(magnitude_of(number), 0, False, c"-" if number < 0 else 0, room))


cdef int put_json_string(Buffer* out, Span rest) except -1:
    put_byte(out, c'"')
    while True:
        put(out, take_most(&rest, next_json_stop(rest, 0)))
        if not rest.size:
            return put_byte(out, c'"')
        put(out, span_of(<bytes>JSON_ESCAPES[take_byte(&rest)]))


cdef list JSON_ESCAPES = [native_to_json(chr(code))[1:-1] for code in range(128)]
