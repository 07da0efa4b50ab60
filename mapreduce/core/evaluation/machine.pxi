# The register machine. compiler/program.py describes its instructions.

cimport cython
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset
from libcpp.vector cimport vector

from mapreduce.core.inline.python cimport (
    PyErr_CheckSignals, PyObject, PySequence_Fast_ITEMS, PyTuple_New, PyTuple_SET_ITEM, Py_INCREF, Py_REFCNT,
    sum_overflows,
)
from mapreduce.core.leaves.evaluator cimport DICT, FLOAT, FOREIGN, INT, OBJECT, TEXT, TUPLE, UNSET, Value
from mapreduce.core.leaves.evaluator cimport after_character, part_of  # in characters.pxi
from mapreduce.core.leaves.evaluator cimport Sealing, seal  # in encoding.pxi
from mapreduce.core.leaves.evaluator cimport (  # in objects.pxi
    FOR_A_CALL, MAX_BORROWED_ITEMS, Contents, adopt, borrow, is_users_record, leave_as_object, object_of,
    room_after,
)
from mapreduce.core.leaves.evaluator cimport MAX_OVERLOADS, Operation, find_operations  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport Records  # in records.pxi
from mapreduce.core.leaves.evaluator cimport ABSENT, are_same_texts, position_of  # in tables.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    MAX_ARENA_BYTES, Arena, count_in, freeze_parts, give_up, int_value, is_integer, is_sequence, is_text,
    is_true, items_in, set_int, set_value, span_in,
)

from collections import Counter
from sys import getsizeof

from mapreduce.analysis.pure import is_pure_function


cdef extern from "Python.h":
    object PyObject_Vectorcall(object function, PyObject** arguments, size_t count, PyObject* keywords)
    object PyObject_VectorcallMethod(object name, PyObject** arguments, size_t count, PyObject* keywords)


cdef enum Kind:
    OPERATE, GET_ITEM, MOVE, JUMP, JUMP_IF, JUMP_UNLESS, CURSOR, NEXT, STEP
    UNPACK, CLEAR, CHECK, EMIT, PASS, COUNT, END, GIVE_UP


cdef dict KINDS = {  # for each name: its kind, and its least number of operands
    "move": (MOVE, 1),
    "jump": (JUMP, 0),
    "jump_if": (JUMP_IF, 1),
    "jump_unless": (JUMP_UNLESS, 1),
    "cursor": (CURSOR, 1),
    "next": (NEXT, 2),
    "step": (STEP, 3),
    "unpack": (UNPACK, 1),
    "clear": (CLEAR, 0),
    "check": (CHECK, 1),
    "emit": (EMIT, 2),
    "pass": (PASS, 3),
    "count": (COUNT, 2),
    "end": (END, 0),
    "give_up": (GIVE_UP, 0),
}


cdef enum:
    JUMPS_BETWEEN_LOOKS = 1 << 16  # for Ctrl-C, and for other threads


cdef struct Instruction:
    Kind kind
    uint32_t count  # of the operands
    Operation operations[MAX_OVERLOADS]  # The one that last knew the case comes first. The rest are NULL.
    uint32_t position  # where GET_ITEM has last found its key
    Value** args  # The last is followed by NULL.
    Value* out
    Instruction* destination
    PyObject* definition  # The program's own instruction holds these two.
    PyObject* keywords


cdef struct Pair:
    Value key
    Value value
    bint is_plain


cdef struct Passes:  # how many pairs a function has given to the next
    size_t of_record
    size_t of_finished  # for all the records that were finished


@cython.final
cdef class Machine:
    """Runs a program on one record at a time, and holds what it has emitted and counted."""

    cdef object program
    cdef list sources  # the program's own instructions
    cdef vector[Instruction] code
    cdef vector[Value*] operands
    cdef vector[Value] registers  # The variables come first, and the constants follow.
    cdef size_t variables
    cdef list constants  # as objects
    cdef Contents contents  # of the constants that were copied
    cdef Arena arena  # for one record
    cdef Arena lasting  # for the constants
    cdef vector[Pair] pairs, counts  # A count is a counter's name, and what to add.
    cdef vector[Passes] passes  # for each function but the last, in a program that joins several
    cdef size_t emitted  # how many of `pairs` are the present record's
    cdef bint is_interrupted  # A signal's handler has raised.
    cdef bint counts_anything
    cdef uint32_t pair_number
    cdef Instruction* at  # the instruction that ran last
    cdef size_t jumps  # during the present record

    def __cinit__(self, program, size_t most_bytes):
        self.program, self.sources, self.variables = program, list(program.instructions), program.variables
        self.arena, self.lasting = Arena(most_bytes), Arena(MAX_ARENA_BYTES)
        self.registers.resize(max(self.variables, <size_t>2) + len(program.constants))
        if not self.sources or self.sources[-1].name != "end":
            raise ValueError("a program must end")
        self.passes.resize(program.functions - 1)
        self.code.resize(len(self.sources))
        self.operands.reserve(sum([len(source.operands) + 4 for source in self.sources]))
        for index, source in enumerate(self.sources):
            self.load(source, &self.code[index])
        self.load_constants()

    cdef int load(self, source, Instruction* instruction) except -1:
        instruction.count = len(source.operands)
        instruction.kind, least = KINDS.get(source.name, (OPERATE, 0))
        if instruction.count < least:
            raise ValueError(f"{source.name} lacks an operand")
        if instruction.kind == OPERATE and not source.keywords:
            find_operations(source.name, instruction.count, instruction.operations)
        if source.name in ("getitem", "field") and instruction.count == 2 and source.operands[1] < 0:
            instruction.kind = GET_ITEM
        self.counts_anything |= instruction.kind == COUNT
        instruction.args = self.operands.data() + self.operands.size()
        for register in source.operands:
            self.operands.push_back(self.register(register))
        for _ in range(4):  # An operation may look at an argument past one that is absent.
            self.operands.push_back(NULL)
        definition, keywords = source.definition, <tuple?>source.keywords
        instruction.definition, instruction.keywords = <PyObject*>definition, <PyObject*>keywords
        instruction.out = self.register(source.target)
        instruction.destination = &self.code.at(source.destination)
        return 0

    cdef Value* register(self, Py_ssize_t number) except NULL:
        """Return a register. The constants are numbered from -1 down."""
        return &self.registers.at(number if number >= 0 else self.variables - number - 1)

    cdef int load_constants(self) except -1:
        cdef Value* register
        self.lasting.clear()
        self.constants, self.contents = list(self.program.constants), Contents()
        for index, constant in enumerate(self.constants):
            register = self.register(-index - 1)
            if room_after(constant, MAX_BORROWED_ITEMS) < 0:  # A copy would have to be checked too often.
                leave_as_object(constant, register)
            else:
                borrow(self.lasting, constant, register)
            if register.tag == FOREIGN and is_pure_function(constant):
                register.tag = OBJECT
            elif register.tag == TUPLE:
                trust_types(register)
            self.contents.add(constant, register)
        return 0

    cdef int refresh(self) except -1:
        """Catch up with whatever other code has changed. Return False if the program no longer holds."""
        self.arena.copied += self.contents.size + 16
        self.arena.rounding = 0
        if self.contents.is_current() and self.program.is_current():
            return True
        if not self.program.renew():
            return False
        self.load_constants()
        return True

    cdef inline int run(self, Records records) except -1:
        """Run the program on the present record. Any exception means that the real function must."""
        cdef Instruction* at = self.code.data()
        cdef Arena arena = self.arena
        cdef Value** args
        cdef size_t step
        arena.clear()
        self.emitted = 0
        self.counts.clear()
        for step in range(self.passes.size()):
            self.passes[step].of_record = 0
        self.at, self.jumps = at, 0
        memset(self.registers.data(), 0, self.variables * sizeof(Value))
        records.view(arena, &self.registers[0], &self.registers[1])
        while True:
            self.at, args = at, at.args
            if at.kind == OPERATE:
                self.operate(arena, at)
            elif at.kind == GET_ITEM:
                if not take_field(arena, at):
                    self.operate(arena, at)
            elif at.kind == MOVE:
                at.out[0] = args[0][0]
            elif at.kind == JUMP:
                self.jumps += 1
                if self.jumps % JUMPS_BETWEEN_LOOKS == 0:
                    self.look_up()
                at = at.destination
                continue
            elif at.kind == JUMP_IF:
                if is_true(args[0]):
                    at = at.destination
                    continue
            elif at.kind == JUMP_UNLESS:
                if not is_true(args[0]):
                    at = at.destination
                    continue
            elif at.kind == CURSOR:
                at.out[0] = int_value(0, INT)
                at.out.size = args[0].to.box.changes if args[0].tag == DICT else 0
            elif at.kind == NEXT:
                if not take_next(args[0], args[1], at.out):
                    at = at.destination
                    continue
            elif at.kind == STEP:
                if not take_step(args, at.out):
                    at = at.destination
                    continue
            elif at.kind == UNPACK:
                unpack(args, at.count - 1)
            elif at.kind == CLEAR:
                at.out.tag = UNSET
            elif at.kind == CHECK:
                if args[0].tag == UNSET:
                    give_up()
            elif at.kind == EMIT:
                self.emit(args[0], args[1])
            elif at.kind == PASS:
                self.pass_on(args[0], args[1], args[2])
            elif at.kind == COUNT:
                self.count(args[0], args[1])
            elif at.kind == END:
                return 0
            elif at.kind == GIVE_UP:
                give_up()
            at += 1

    cdef int look_up(self) except -1:
        """Let signals and other threads have their turn during a long loop."""
        with nogil:
            pass
        self.is_interrupted = True
        PyErr_CheckSignals()
        self.is_interrupted = False
        return 0 if self.contents.is_current() and self.program.is_current() else give_up()

    cdef inline int operate(self, Arena arena, Instruction* at) except -1:
        if not (at.operations[0] and at.operations[0](arena, at.args, at.out)):
            self.ask_the_others(at)
        return 0

    cdef int ask_the_others(self, Instruction* at) except -1:
        """Work out an instruction that its first operation does not know."""
        cdef int index
        for index in range(1, MAX_OVERLOADS):
            if at.operations[index] and at.operations[index](self.arena, at.args, at.out):
                at.operations[0], at.operations[index] = at.operations[index], at.operations[0]
                return 0
        return self.ask_python(at)

    cdef int ask_python(self, Instruction* at) except -1:
        """Have CPython work out an instruction, from its definition."""
        cdef size_t index
        cdef Py_ssize_t constant
        definition, keywords = <object>at.definition, <tuple>at.keywords
        if definition is None:
            give_up()
        if type(definition) is str and is_users_record(at.args[0]):
            give_up()  # What looks like a record's method may be a field that holds the user's function.
        arguments = PyTuple_New(at.count)
        for index in range(at.count):
            constant = at.args[index] - self.registers.data() - self.variables
            if constant >= 0 and at.args[index].tag != FOREIGN and at.args[index].tag != FLOAT:
                argument = self.constants[constant]
            else:
                argument = object_of(self.arena, at.args[index], FOR_A_CALL, 0)
            Py_INCREF(argument)
            PyTuple_SET_ITEM(arguments, index, argument)
        cdef size_t positional = at.count - len(keywords)
        cdef PyObject* names = <PyObject*>keywords if keywords else NULL
        cdef PyObject** given = PySequence_Fast_ITEMS(arguments)
        if type(definition) is str:
            result = PyObject_VectorcallMethod(definition, given, positional, names)
        else:
            result = PyObject_Vectorcall(definition, given, positional, names)
        cdef Value value
        if adopt(self.arena, <PyObject*>result, &value, 0):
            # The result may hold a copy of an argument's part, which a change to that part would not reach.
            for index in range(at.count):
                freeze_parts(self.arena, at.args[index], True, 0)
        if value.tag > FLOAT:
            self.arena.own(result)
            self.arena.spend(value.size if value.tag != OBJECT else bytes_of_new(result))
        at.out[0] = value
        return 0

    cdef inline int emit(self, Value* key, Value* value) except -1:
        cdef bint is_plain = True
        if key.tag > TEXT:
            is_plain = self.seal_part(key)
        if value.tag > TEXT:
            is_plain &= self.seal_part(value)
        if self.emitted == self.pairs.size():
            self.make_room_for_pairs()
        cdef Pair* pair = &self.pairs[self.emitted]
        pair.key, pair.value, pair.is_plain = key[0], value[0], is_plain
        self.emitted += 1
        return 0

    cdef inline int pass_on(self, Value* key, Value* value, Value* step) except -1:
        """Count a pair that goes to the next function. Give up unless a block would keep it as it is."""
        cdef Sealing sealing = self.new_sealing()
        # They are sealed as one, since a block would make two objects of any that both hold.
        if key.tag > TEXT:
            seal(self.arena, key, &sealing, 0)
        if value.tag > TEXT:
            seal(self.arena, value, &sealing, 0)
        if sealing.has_nan or not sealing.is_plain:  # After a block, no NaN is the same object as another.
            give_up()
        self.passes.at(step.to.integer).of_record += 1
        return 0

    cdef int make_room_for_pairs(self) except -1:
        self.arena.spend(2 * self.emitted * sizeof(Pair))
        self.pairs.resize(2 * self.emitted + 16)
        return 0

    cdef inline Sealing new_sealing(self) noexcept:
        cdef Sealing sealing
        self.pair_number = max(self.pair_number + 1, <uint32_t>1)  # A new box has 0.
        sealing.pair, sealing.is_plain, sealing.count = self.pair_number, True, 0
        sealing.has_nan = sealing.has_copied = sealing.has_holder = False
        return sealing

    cdef int seal_part(self, Value* part) except -1:
        """Seal a pair's key or value, and return whether it is plain."""
        cdef Sealing sealing = self.new_sealing()
        seal(self.arena, part, &sealing, 0)
        if sealing.has_copied and sealing.has_holder:  # Python's pair may have it twice.
            give_up()
        return sealing.is_plain

    cdef int count(self, Value* name, Value* amount) except -1:
        if not (is_text(name) and is_integer(amount) and -(1 << 30) < amount.to.integer < 1 << 30):
            give_up()
        self.arena.spend(sizeof(Pair))
        self.counts.push_back(Pair(name[0], amount[0], True))
        return 0

    cdef object place(self):
        """Return the program's instruction that ran last."""
        return self.sources[self.at - self.code.data()]


cdef inline Py_ssize_t bytes_of_new(result) except -1:
    """Return about the memory of an object that CPython has just given, unless it is small or was there."""
    kind = type(result)
    if kind is bytes or kind is int or kind is set or kind is frozenset or kind is dict or kind is Counter:
        return getsizeof(result) if Py_REFCNT(result) <= 2 else 0
    return 0


cdef int trust_types(Value* constant) except -1:
    """Let CPython be asked about the classes in a tuple, as `isinstance` takes them."""
    cdef Value* items = constant.to.items
    cdef size_t index
    for index in range(constant.size):
        if items[index].tag == FOREIGN and is_pure_function(<object>items[index].to.object):
            items[index].tag = OBJECT
    return 0


cdef inline int take_field(Arena arena, Instruction* at) except -1:
    """Do `row["name"]`, which most rows have in the same position. Return False for any other case."""
    cdef Value* row = at.args[0]
    cdef Value* name = at.args[1]
    cdef Py_ssize_t position
    if row.tag != DICT or not is_text(name):
        return False
    if at.position >= row.to.box.size or not are_same_texts(&row.to.box.items[at.position], name):
        position = position_of(arena, row.to.box, name)
        if position == ABSENT:
            return False
        at.position = position
    return set_value(at.out, row.to.box.values[at.position])


cdef inline int take_next(Value* iterable, Value* cursor, Value* out) except -1:
    """Set `out` to the item at the cursor, and move that on. Return False at the end."""
    cdef size_t at = cursor.to.integer
    if iterable.tag < TUPLE:
        return take_character(iterable, cursor, out)
    if iterable.tag == DICT and iterable.to.box.changes != cursor.size:
        give_up()
    if at >= count_in(iterable):
        return False
    cursor.to.integer += 1
    return set_value(out, items_in(iterable)[at])


cdef int take_character(Value* text, Value* cursor, Value* out) except -1:
    cdef size_t at = cursor.to.integer
    if not is_text(text):
        give_up()
    if at >= text.size:
        return False
    cursor.to.integer = after_character(span_in(text), at)
    return set_value(out, part_of(text, at, cursor.to.integer))


cdef inline int take_step(Value** args, Value* out) except -1:
    """Set `out` to a range's next number, given it, the stop and the step. Return False at the end."""
    if not (is_integer(args[0]) and is_integer(args[1]) and is_integer(args[2]) and args[2].to.integer):
        give_up()
    cdef int64_t number = args[0].to.integer
    if number >= args[1].to.integer if args[2].to.integer > 0 else number <= args[1].to.integer:
        return False
    if sum_overflows(number, args[2].to.integer, &args[0].to.integer):
        give_up()
    return set_int(out, number)


cdef inline int unpack(Value** args, size_t count) except -1:
    """Set the operands after the first to the items of that one."""
    cdef size_t index
    if not is_sequence(args[0]) or count_in(args[0]) != count:
        give_up()
    cdef Value* items = items_in(args[0])
    for index in range(count):
        args[index + 1][0] = items[index]
    return 0
