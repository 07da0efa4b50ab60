# Where the evaluator's records come from: lines, JSON Lines, frames, a reducer's groups, or any objects.
#
# Each source gives its present record both as values and as objects, so the real function can take over.

cimport cython
from libc.stdint cimport SIZE_MAX
from libc.string cimport memcmp
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport filled, put, put_byte, span_of
from mapreduce.core.inline.records cimport take_record
from mapreduce.core.inline.values cimport VALUE_FLOAT, is_atom
from mapreduce.core.leaves.evaluator cimport (
    ASCII, FLOAT, INT, LIST, NONE, OBJECT, TEXT, TUPLE, UNSET, Box, Value,
)
from mapreduce.core.native cimport Buffer, DamagedFrame, Decoder, Gatherer, Groups, Peekable, Record, Span
from mapreduce.core.leaves.evaluator cimport take_value  # in encoding.pxi
from mapreduce.core.leaves.evaluator cimport LineParser  # in json.pxi
from mapreduce.core.leaves.evaluator cimport cut_lines  # in lines.pxi
from mapreduce.core.leaves.evaluator cimport (  # in objects.pxi
    FOR_OUTPUT, borrow, leave_as_object, object_of, text_object,
)
from mapreduce.core.leaves.evaluator cimport op_match  # in patterns.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    MAX_ARENA_BYTES, Arena, GiveUp, freeze, give_up, int_value, is_true, set_bool, span_in,
)


cdef class Records(Peekable):
    """Gives records one at a time. To Python it is an ordinary iterator of (key, value)."""

    cdef Arena arena  # It holds what lasts longer than a record.

    def __cinit__(self, *args, **keywords):
        self.arena = Arena(MAX_ARENA_BYTES)

    cdef int advance(self) except -1:
        """Move to the next record. Return False at the end."""
        raise NotImplementedError

    cdef int view(self, Arena arena, Value* key, Value* value) except -1:
        """Set the present record's values. The arena lasts as long as the record."""
        raise NotImplementedError

    cdef tuple objects(self):
        """Return the present record as it was before any change to its values."""
        raise NotImplementedError

    def present(self):
        return self.objects()

    def __iter__(self):
        return self

    def __next__(self):
        if not self.advance():
            raise StopIteration
        return self.objects()


cdef class ListedRecords(Records):
    """Records that are all at hand."""

    cdef Py_ssize_t count
    cdef Py_ssize_t taken  # The present record is the last of these.

    cdef int advance(self) except -1:
        if self.taken == self.count:
            return False
        self.taken += 1
        return True

    def __len__(self):
        return self.count

    def first(self):
        return self.at(0) if self.count else None

    def at(self, Py_ssize_t index):
        """Return the record at an index, and stay at the present one."""
        if not 0 <= index < self.count:
            raise IndexError("there is no such record")
        taken, self.taken = self.taken, index + 1
        try:
            return self.objects()
        finally:
            self.taken = taken


@cython.final
cdef class LineRecords(ListedRecords):
    """Some lines. A key is the line's number, or else None. `line_records` makes it."""

    cdef vector[Value] lines
    cdef vector[size_t] starts  # for `joined` records, the index of each one's first line
    cdef Value first_key

    cdef int view(self, Arena arena, Value* key, Value* value) except -1:
        key[0], value[0] = self.first_key, self.lines[self.taken - 1]
        if key.tag == INT:
            key.to.integer += self.starts[self.taken - 1] if self.starts.size() else self.taken - 1
        return 0

    cdef tuple objects(self):
        cdef Value key, line
        self.view(self.arena, &key, &line)
        return object_of(self.arena, &key, FOR_OUTPUT, 0), text_object(&line)

    def line(self, size_t index):
        return text_object(&self.lines.at(index))

    def matching(self, pattern):
        """Return the index of each line at whose start a pattern matches."""
        cdef Value given, match
        cdef Value* operands[2]
        cdef size_t index
        cdef Arena arena = Arena(MAX_ARENA_BYTES)
        cdef list found = []
        leave_as_object(pattern, &given)
        for index in range(self.lines.size()):
            arena.clear()
            operands[0], operands[1] = &given, &self.lines[index]
            if not op_match(arena, operands, &match):
                set_bool(&match, pattern.match(self.line(index)) is not None)
            if is_true(&match):
                found.append(index)
        return found

    def joined(self, list starts not None):
        """Return the records that have the lines from each of these indices to the next, with LFs between."""
        cdef LineRecords records = LineRecords()
        cdef size_t number, start, index
        cdef Buffer* text = &records.arena.scratch
        cdef Value record
        cdef int tag
        records.first_key = self.first_key
        for number in range(1, len(starts)):
            start, text.size, tag = starts[number - 1], 0, ASCII
            for index in range(start, <size_t>starts[number]):
                if index > start:
                    put_byte(text, c"\n")
                put(text, span_in(&self.lines.at(index)))
                tag = max(tag, <int>self.lines[index].tag)
            records.arena.copy_text(filled(text), tag, &record)
            records.lines.push_back(record)
            records.starts.push_back(start)
        records.count = records.lines.size()
        return records


def line_records(bytes data not None, first):
    """Return the lines of some bytes, or None if those are not UTF-8. `first` is a number or None."""
    cdef LineRecords records = LineRecords()
    records.arena.own(data)
    records.first_key = int_value(0, NONE) if first is None else int_value(first, INT)
    records.lines.reserve(min(len(data) // 16, 1 << 16))
    if len(data) > MAX_ARENA_BYTES or not cut_lines(span_of(data), records.lines):
        return None
    records.count = records.lines.size()
    return records


@cython.final
cdef class JsonRecords(ListedRecords):
    """The values of some lines of JSON, each with the same key. `json_records` makes it."""

    cdef LineRecords lines
    cdef vector[Value] values
    cdef object key, parse
    cdef Value key_value
    cdef size_t start  # the index of the first one's line
    cdef Py_ssize_t viewed  # how many were taken when one was last viewed

    cdef int view(self, Arena arena, Value* key, Value* value) except -1:
        key[0], value[0], self.viewed = self.key_value, self.values[self.taken - 1], self.taken
        return 0

    cdef tuple objects(self):
        if self.taken <= self.viewed:  # The program may have changed its values, so parse the line again.
            return self.key, self.parse(self.lines.line(self.start + self.taken - 1))
        return self.key, object_of(self.arena, &self.values[self.taken - 1], FOR_OUTPUT, 0)


def json_records(LineRecords lines not None, str key not None, fields, parse, size_t start=0):
    """Return a record for each line from the index `start` on, up to any that is not plainly one JSON value.

    With `fields`, an object need have no others. `parse` makes a line's object again.
    """
    cdef JsonRecords records = JsonRecords()
    cdef LineParser parser = LineParser(records.arena, fields)
    cdef Value value
    cdef size_t index
    records.lines, records.start, records.key, records.parse = lines, start, key, parse
    borrow(records.arena, key, &records.key_value)
    records.arena.most_bytes = MAX_VIEWED_BYTES
    try:
        for index in range(start, lines.lines.size()):
            if not parser.parse(&lines.lines[index], &value):
                break
            records.values.push_back(value)
    except GiveUp:
        pass
    records.count = records.values.size()
    return records


cdef enum:
    MAX_VIEWED_BYTES = 64 << 20  # A batch whose values take more is left to Python.


@cython.final
cdef class FrameRecords(ListedRecords):
    """The pairs of a frame that a Framer has made with no forms. `frame_records` makes it."""

    cdef vector[Record] records
    cdef vector[Value] values  # a key and a value for each
    cdef Decoder decoder

    cdef int view(self, Arena arena, Value* key, Value* value) except -1:
        key[0], value[0] = self.values[2 * self.taken - 2], self.values[2 * self.taken - 1]
        return 0

    cdef tuple objects(self):
        cdef Record* record = &self.records[self.taken - 1]
        return self.decoder.whole(record.original), self.decoder.whole(record.value)


def frame_records(bytes frame not None):
    """Return the pairs of a frame, or None if they are left to `read_pairs`."""
    cdef FrameRecords records = FrameRecords()
    cdef Span rest = span_of(frame)
    cdef Record record
    cdef Value key, value
    records.decoder = Decoder()
    records.arena.own(frame)
    records.arena.most_bytes = MAX_VIEWED_BYTES
    try:
        while rest.size:
            take_record(&rest, &record)
            if record.count > 1 or not record.original.size:
                return None
            records.records.push_back(record)
            take_whole(records.arena, record.original, records.decoder, &key)
            take_whole(records.arena, record.value, records.decoder, &value)
            records.values.push_back(key)
            records.values.push_back(value)
    except GiveUp:
        return None
    records.count = records.records.size()
    return records


cdef inline int take_whole(Arena arena, Span encoded, Decoder decoder, Value* out) except -1:
    """Set `out` to the one value that fills the span."""
    take_value(arena, &encoded, decoder, out, 0)
    if encoded.size:
        raise DamagedFrame()
    return 0


@cython.final
cdef class ValueGatherer(Gatherer):
    """Holds the values of one key. Each is frozen, so that its object can be made later."""

    cdef Arena arena
    cdef vector[Value] values

    cdef int add(self, Span encoded, Decoder decoder) except -1:
        """Add a value. Return whether it is one that cannot change, so that its repeats can share it."""
        cdef Value copy, value
        # A stream's bytes last only until its next record. A number has no need of them.
        if encoded.size > 1 and encoded.data[0] > VALUE_FLOAT:
            self.arena.copy_text(encoded, TEXT, &copy)
            encoded = span_in(&copy)
        take_whole(self.arena, encoded, decoder, &value)
        if value.tag >= TUPLE:
            freeze(self.arena, &value)
        self.values.push_back(value)
        return value.tag <= TEXT or (value.tag == OBJECT and is_atom(<object>value.to.object))

    cdef int repeat_last(self, size_t count) except -1:
        cdef Value last = self.values.back()
        self.values.resize(self.values.size() + count, last)
        return 0


cdef enum:
    BYTES_PER_OBJECT_BYTE = 3  # at the most, since a value takes up to twice the memory of its object
    LEAST_ROOM_SHARE = 8  # With less room than one such share of the budget, another round is not worth it.
    MAX_GATHERED_BYTES = MAX_ARENA_BYTES // 4


@cython.final
cdef class GroupRecords(Records):
    """Each key of some groups, with its values."""

    cdef Groups groups
    cdef ValueGatherer gatherer
    cdef object all_values  # those of a key that has too many to be held as values, or None

    def __init__(self, Groups groups not None):
        self.groups, self.gatherer = groups, ValueGatherer()
        self.gatherer.arena = self.arena
        self.arena.most_bytes = SIZE_MAX  # The groups set the limit.

    cdef int advance(self) except -1:
        cdef Groups groups = self.groups
        self.arena.clear()
        self.gatherer.values.clear()
        self.all_values = None
        if not groups.take_key():
            return False
        if groups.overflow is None:  # There is nowhere else to keep values, so they are all held.
            groups.gather(self.gatherer, groups.most_bytes)
        else:
            self.gather_within_budget()
        return True

    cdef int gather_within_budget(self) except -1:
        """Gather the key's values in rounds. If the budget is nearly spent first, go on with objects.

        The budget must hold both the values and their objects, which are made if the real function has to
        take over. The decoder's `weight` is its estimate of those objects' memory.
        """
        cdef Groups groups = self.groups
        cdef size_t object_bytes = 0, value_bytes, room = groups.most_bytes
        while True:
            groups.gather(self.gatherer, min(room // BYTES_PER_OBJECT_BYTE, <size_t>MAX_GATHERED_BYTES))
            if not groups.is_cut:  # The key has no more values.
                return 0
            object_bytes += groups.decoder.weight
            # A vector may have room for twice its items.
            value_bytes = self.arena.spent_bytes + 2 * self.gatherer.values.size() * sizeof(Value)
            room = groups.most_bytes - min(groups.most_bytes, object_bytes + value_bytes)
            if room <= groups.most_bytes // LEAST_ROOM_SHARE or value_bytes > MAX_GATHERED_BYTES:
                return self.take_the_rest(groups.most_bytes - min(groups.most_bytes, object_bytes))

    cdef int take_the_rest(self, size_t most_bytes) except -1:
        """Go on with a large group as objects, as the interpreter would get it."""
        cdef list values = self.value_objects()
        self.gatherer.values.clear()
        self.gatherer.values.shrink_to_fit()
        self.arena.clear()
        values += self.groups.take_values(most_bytes)
        self.all_values = self.groups.overflow(values, self.groups.more) if self.groups.is_cut else values
        return 0

    cdef int view(self, Arena arena, Value* key, Value* value) except -1:
        if self.all_values is not None:
            give_up()
        borrow(arena, self.groups.key, key)
        cdef Box* box = arena.new_box(LIST, 0, value)
        box.items, box.size = self.gatherer.values.data(), self.gatherer.values.size()
        return 0

    cdef tuple objects(self):
        return self.groups.key, self.value_objects() if self.all_values is None else self.all_values

    cdef list value_objects(self):
        cdef Value value, last = int_value(0, UNSET)
        cdef list objects = []
        for value in self.gatherer.values:
            # Repeats share one object, but floats do not, since that would show with NaNs in a set.
            if value.tag > TEXT or value.tag == FLOAT or memcmp(&value, &last, sizeof(Value)):
                made = object_of(self.arena, &value, FOR_OUTPUT, 0)
            objects.append(made)
            last = value
        return objects


@cython.final
cdef class ObjectRecords(Records):
    """Records that are Python's objects already."""

    cdef object remaining, key, value

    def __init__(self, records):
        self.remaining = iter(records)

    cdef int advance(self) except -1:
        self.key = self.value = None  # A key's values may fill the budget.
        record = next(self.remaining, None)
        if record is not None:
            self.key, self.value = record
        return record is not None

    cdef int view(self, Arena arena, Value* key, Value* value) except -1:
        borrow(arena, self.key, key)
        return borrow(arena, self.value, value)

    cdef tuple objects(self):
        return self.key, self.value
