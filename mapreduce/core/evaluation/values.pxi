# Values, and the arena in which their parts live until a record is done. evaluator.pxd has the structs.

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport filled, put, release
from mapreduce.core.inline.python cimport PyObject
from mapreduce.core.leaves.evaluator cimport (
    ASCII, BOOL, DATE, DECIMAL, DICT, FLOAT, INT, LIST, MATCH, NONE, OBJECT, TEXT, TIMEDELTA, TUPLE, Box,
    Value,
)
from mapreduce.core.native cimport Buffer, Span


cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #define ARENA_CHUNK_BYTES 0  /* Each allocation is then apart, so that the sanitizer knows its ends. */
    #else
    #define ARENA_CHUNK_BYTES (64 << 10)
    #endif
    """
    const size_t ARENA_CHUNK_BYTES


cdef enum:
    MAX_DEPTH = 24  # of nested containers. The limit also stops at one that contains itself.
    MAX_ARENA_BYTES = 1 << 30  # So no size overflows a Value's.
    OWNED_BYTES = 96  # about what a Python object takes


class GiveUp(Exception):
    """The evaluator cannot be sure of Python's result, so the real function must be called."""


cdef int give_up() except -1:
    raise GiveUp


@cython.final
cdef class Arena:
    """Hands out memory that is freed all at once. It gives up if more than `most_bytes` is asked for."""

    cdef uint8_t* next
    cdef size_t room  # the bytes that are free from `next` on
    cdef vector[void*] chunks  # The first outlasts `clear`.
    cdef list owned  # the Python objects that values point to, or into
    cdef size_t spent_bytes, most_bytes
    cdef uint64_t copied  # about how many items were ever copied to or from objects, or checked against them
    cdef bint has_copied_twice  # Objects of CPython's may hold two copies of one container.
    cdef Buffer scratch  # where a text is built
    cdef dict shapes  # of the instances that were decoded, by their builders. It outlasts `clear`.
    cdef int rounding  # of the decimal context. Whoever lets the user's code run sets it to 0, for unknown.
    cdef bint has_set_rounded, has_set_inexact  # that context's flags

    def __cinit__(self, size_t most_bytes):
        self.most_bytes, self.owned = min(most_bytes, <size_t>MAX_ARENA_BYTES), []
        self.shapes = {}
        self.chunks.push_back(malloc(ARENA_CHUNK_BYTES + 1))
        if self.chunks[0] == NULL:
            raise MemoryError()
        self.clear()

    def __dealloc__(self):
        for chunk in self.chunks:
            free(chunk)
        release(&self.scratch)

    cdef inline int clear(self) except -1:
        """Free everything."""
        if self.spent_bytes:
            self.free_the_rest()
        self.next, self.room = <uint8_t*>self.chunks[0], ARENA_CHUNK_BYTES
        self.has_copied_twice = False
        return 0

    cdef int free_the_rest(self) except -1:
        while self.chunks.size() > 1:
            free(self.chunks.back())
            self.chunks.pop_back()
        if self.scratch.capacity > ARENA_CHUNK_BYTES:
            release(&self.scratch)
        del self.owned[:]
        self.spent_bytes = 0
        return 0

    cdef inline void* allocate(self, size_t size) except NULL:
        size = (size + 7) & ~<size_t>7
        if size > self.room:
            self.add_chunk(size)
        self.room -= size
        self.next += size
        return self.next - size

    cdef int add_chunk(self, size_t size) except -1:
        size = max(size, ARENA_CHUNK_BYTES)
        self.spend(size)
        self.chunks.push_back(malloc(size))
        if self.chunks.back() == NULL:
            raise MemoryError()
        self.next, self.room = <uint8_t*>self.chunks.back(), size
        return 0

    cdef inline int spend(self, size_t size) except -1:
        """Count memory, or work that stands for it."""
        self.spent_bytes += size
        return give_up() if self.spent_bytes > self.most_bytes else 0

    cdef inline int own(self, obj) except -1:
        """Hold an object for as long as the values last."""
        self.owned.append(obj)
        return self.spend(OWNED_BYTES)

    cdef inline int hold(self, obj) except -1:
        """Do as `own` does, but never give up, since the record may be done already."""
        self.spent_bytes += OWNED_BYTES
        self.owned.append(obj)
        return 0

    cdef inline Value* new_items(self, size_t count) except NULL:
        return <Value*>self.allocate(count * sizeof(Value))

    cdef inline Box* new_box(self, int tag, size_t capacity, Value* out) except NULL:
        """Set `out` to an empty list, dict or set, and return its box."""
        cdef Box* box = <Box*>self.allocate(sizeof(Box))
        memset(box, 0, sizeof(Box))
        box.arena, box.items, box.capacity = <PyObject*>self, self.new_items(capacity), capacity
        if tag == DICT:
            box.values = self.new_items(capacity)
        out.tag, out.size, out.to.box = tag, 0, box
        return box

    cdef inline int copy_text(self, Span text, int tag, Value* out) except -1:
        """Set `out` to a copy of the text, and return 1, for success."""
        cdef Buffer copy = Buffer(<uint8_t*>self.allocate(text.size), 0, text.size)
        put(&copy, text)
        out[0] = text_value(filled(&copy), tag)
        return 1

    cdef inline int make_room(self, Box* box, size_t more) except -1:
        """Prepare a container for a change that adds at most so many items."""
        if box.is_frozen:
            give_up()
        return self.enlarge(box, more) if box.size + more > box.capacity else 0

    cdef int enlarge(self, Box* box, size_t more) except -1:
        cdef size_t capacity = max(box.size + more, 2 * <size_t>box.capacity, <size_t>8)
        box.items = self.copy_items(box.items, box.size, capacity)
        if box.values:
            box.values = self.copy_items(box.values, box.size, capacity)
        box.capacity = capacity
        return 0

    cdef inline Value* copy_items(self, Value* items, size_t count, size_t capacity) except NULL:
        cdef Value* copies = self.new_items(capacity)
        if count:
            memcpy(copies, items, count * sizeof(Value))
        return copies

    cdef inline int append(self, Box* box, Value item) except -1:
        self.make_room(box, 1)
        box.items[box.size] = item
        box.size += 1
        return 0


cdef inline void set_head(Value* value, uint32_t tag, uint32_t size) noexcept:
    """Set a value's tag and size as one word. A copy reads them so, and would have to wait for two writes."""
    cdef uint64_t head = tag | <uint64_t>size << 32
    memcpy(value, &head, 8)


cdef inline Value int_value(int64_t number, int tag) noexcept:
    cdef Value value
    value.tag, value.size, value.to.integer = tag, 0, number
    return value


cdef inline Value text_value(Span text, int tag) noexcept:
    cdef Value value
    set_head(&value, tag, text.size)
    value.to.text = text.data
    return value


cdef inline Value tuple_value(Value* items, size_t count) noexcept:
    cdef Value value
    set_head(&value, TUPLE, count)
    value.to.items = items
    return value


# Each of these sets an operation's result and returns 1, for success.

cdef inline int set_none(Value* out) noexcept:
    out[0] = int_value(0, NONE)
    return 1


cdef inline int set_bool(Value* out, bint is_true) noexcept:
    out[0] = int_value(is_true != 0, BOOL)
    return 1


cdef inline int set_int(Value* out, int64_t number) noexcept:
    out[0] = int_value(number, INT)
    return 1


cdef inline int set_float(Value* out, double number) noexcept:
    out.tag, out.size, out.to.real = FLOAT, 0, number
    return 1


cdef inline int set_value(Value* out, Value value) noexcept:
    out[0] = value
    return 1


cdef inline bint is_integer(Value* value) noexcept:
    return BOOL <= value.tag <= INT


cdef inline bint is_number(Value* value) noexcept:
    return BOOL <= value.tag <= FLOAT


cdef inline bint is_text(Value* value) noexcept:
    return ASCII <= value.tag <= TEXT


cdef inline bint is_sequence(Value* value) noexcept:
    return TUPLE <= value.tag <= LIST


cdef inline Span span_in(Value* text) noexcept:
    return Span(text.to.text, text.size)


cdef inline Value* items_in(Value* container) noexcept:
    """Return the items of a container, or the fields of an instance."""
    return container.to.items if container.tag <= TUPLE else container.to.box.items


cdef inline size_t count_in(Value* container) noexcept:
    return container.size if container.tag <= TUPLE else container.to.box.size


cdef inline int is_true(Value* value) except -1:
    """Return what `bool` would."""
    if NONE <= value.tag <= INT:
        return value.to.integer != 0
    if is_text(value):
        return value.size != 0
    if value.tag >= TUPLE:
        return count_in(value) != 0
    if value.tag == FLOAT:
        return value.to.real != 0
    if value.tag == TIMEDELTA or value.tag == DECIMAL:
        return value.to.integer != 0
    if DATE <= value.tag <= MATCH:  # Every instance has a field.
        return True
    return bool(<object>value.to.object) if value.tag == OBJECT else give_up()


cdef inline int freeze(Arena arena, Value* value) except -1:
    """Freeze every container in a value."""
    return freeze_parts(arena, value, False, 0)


cdef int freeze_parts(Arena arena, Value* value, bint is_copied, int depth) except -1:
    cdef size_t index
    if value.tag < TUPLE:
        return 0
    if depth == MAX_DEPTH:
        give_up()
    if value.tag != TUPLE:
        value.to.box.is_frozen = True
        arena.has_copied_twice |= is_copied and value.to.box.is_copied
        value.to.box.is_copied |= is_copied and not value.to.box.original
    arena.spend(count_in(value))
    for index in range(count_in(value)):
        freeze_parts(arena, &items_in(value)[index], is_copied, depth + 1)
        if value.tag == DICT:
            freeze_parts(arena, &value.to.box.values[index], is_copied, depth + 1)
    return 0
