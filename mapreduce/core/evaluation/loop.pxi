# The loop that gives each record to the machine, and to the real function if the machine gives up.

cimport cython
from libc.stdint cimport uint64_t
from libcpp.vector cimport vector

from mapreduce.core.leaves.evaluator cimport DICT, FLOAT, INT, Box, Value
from mapreduce.core.native cimport KEYS_AS_OBJECTS, RECORDS_AT_ONCE, Collector, Groups, Loop
from mapreduce.core.leaves.evaluator cimport RECORDS_AHEAD, LookAhead, look_ahead_for  # in lookahead.pxi
from mapreduce.core.leaves.evaluator cimport Machine, Pair  # in machine.pxi
from mapreduce.core.leaves.evaluator cimport FOR_OUTPUT, object_of  # in objects.pxi
from mapreduce.core.leaves.evaluator cimport (  # in records.pxi
    FrameRecords, GroupRecords, ListedRecords, ObjectRecords, Records,
)
from mapreduce.core.leaves.evaluator cimport RowRecords  # in rows.pxi
from mapreduce.core.leaves.evaluator cimport Speller, add_as_encoded  # in spelling.pxi
from mapreduce.core.leaves.evaluator cimport ABSENT, add_key, position_of  # in tables.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    MAX_ARENA_BYTES, Arena, int_value, is_text, span_in,
)


cdef enum:
    FEW_FALLBACKS = 64  # Up to so many say little about the records to come.
    FALLBACKS_AT_ONCE = 256  # between two pauses
    COMPILED_AT_ONCE = 16 * RECORDS_AT_ONCE
    HEAVY_JUMPS = 30_000  # A record that takes so many is not worth running both ways.


cdef object HANDING_OVER = object()  # stands in `pending` for the machine's pairs


cdef inline Py_ssize_t chained_origin(Py_ssize_t index, size_t number) noexcept:
    """Return the origin of a chain's pair, from its record's index and its number there. It is negative."""
    return ~(index << 32 | number)


def parts_of_origin(origin):
    """Undo `chained_origin`."""
    return divmod(~origin, 1 << 32)


@cython.final
cdef class Tallies:
    """Adds up what records count, until `flush` hands the totals to a function."""

    cdef object take
    cdef Arena arena
    cdef Value totals

    def __cinit__(self, take):
        self.take, self.arena = take, Arena(MAX_ARENA_BYTES)
        self.arena.new_box(DICT, 0, &self.totals)

    cdef int add(self, vector[Pair]& counts) except -1:
        cdef Box* totals = self.totals.to.box
        cdef Pair count
        cdef Py_ssize_t position
        cdef Value name
        for count in counts:
            position = position_of(self.arena, totals, &count.key)
            if position == ABSENT:
                self.arena.copy_text(span_in(&count.key), count.key.tag, &name)
                position = add_key(self.arena, totals, &name, int_value(0, INT))
            totals.values[position].to.integer += count.value.to.integer
        return 0

    cdef int flush(self) except -1:
        if self.totals.to.box.size:
            totals = object_of(self.arena, &self.totals, FOR_OUTPUT, 0)
            self.arena.clear()
            self.arena.new_box(DICT, 0, &self.totals)
            self.take(totals)
        return 0


@cython.final
cdef class CompiledLoop(Loop):
    """A loop that runs a program in place of the function, once it is given one to `use`.

    It does so for as long as most records can be run that way, and that is no slower.
    """

    cdef Machine machine  # None while only the function is called
    cdef Machine used  # the same, even after that
    cdef object supervisor, races  # a Compiling and a Races, of tasks/calling
    cdef Records source
    cdef LookAhead ahead  # None unless the program looks its records up in a join's table
    cdef bint looks_ahead  # The source's records are cheap to view twice.
    cdef bint may_change_constants  # Taking a record from the source may run the user's code.
    cdef bint is_stale  # The user's code has run since the constants were last checked.
    cdef bint is_racing  # Records are being run both ways.
    cdef uint64_t next_race_at  # how many items the machine will have copied by then
    cdef bint is_evaluating, is_handing_over  # where an exception comes from
    cdef size_t handed  # how many of the machine's pairs the collector has
    cdef Tallies tallies
    cdef uint64_t compiled, fallen_back  # the numbers of records
    cdef uint64_t reported  # how many of the compiled ones the supervisor knows of

    def use(self, program, size_t most_bytes, supervisor, races):
        """Run this program from now on. A record may take `most_bytes`."""
        self.machine = self.used = Machine(program, most_bytes)
        self.supervisor, self.ahead = supervisor, look_ahead_for(program)
        self.records_at_once = COMPILED_AT_ONCE
        self.races, self.is_racing, self.next_race_at = races, races.is_on(), races.items_until_next
        self.tallies = Tallies(supervisor.count)

    @property
    def passed(self):
        """For a program that joins functions, how many pairs each but the last has given to the next."""
        return [passes.of_finished for passes in self.used.passes]

    def call_on(self, records):
        self.source = None
        if self.machine is not None:
            self.may_change_constants = not isinstance(records, (Records, Groups, list, zip, enumerate))
            if not isinstance(records, Records):
                records = GroupRecords(records) if type(records) is Groups else ObjectRecords(records)
            self.source = records
            self.looks_ahead = self.ahead is not None and isinstance(records, (FrameRecords, RowRecords))
        Loop.call_on(self, records)

    def run(self):
        if self.machine is None:
            return Loop.run(self)
        self.is_stale, self.machine.is_interrupted = True, False
        try:
            return bool(self.run_with_fallbacks())
        except Exception:
            if self.machine is not None and self.is_handing_over:  # The collector has refused a pair.
                self.key, _ = self.source.objects()
            raise
        finally:
            self.is_evaluating = self.is_handing_over = False
            self.supervisor.note_compiled(self.compiled - self.reported)
            self.reported = self.compiled
            self.tallies.flush()

    cdef int run_with_fallbacks(self) except -1:
        """Run the loop, and call the function wherever the machine raises. A `try` per record is slow."""
        for _ in range(FALLBACKS_AT_ONCE):
            try:
                return Loop.run(self)
            except Exception:
                if not self.is_evaluating or self.machine.is_interrupted:
                    raise
            # The function is called outside the handler, so that an error of its own has no context of ours.
            self.is_evaluating = False
            self.fall_back()
            if (self.pending is not None and self.drain()) or self.out.is_full():
                break
        return True

    cdef int call_next(self) except -1:
        if self.machine is None:
            return Loop.call_next(self)
        if not self.source.advance():
            return False
        self.begin_record()
        if self.looks_ahead and self.index % RECORDS_AHEAD == 0:
            self.ahead.fetch(<ListedRecords>self.source)
        if self.machine.arena.copied >= self.next_race_at:
            self.begin_race()
        if self.is_racing:
            self.races.begin_record()
        if self.is_stale or self.may_change_constants or self.out.has_called_user:
            self.is_stale = self.out.has_called_user = False
            # The order in which numbers are added to a float matters, so none may wait in a tally.
            if self.machine.counts_anything and self.supervisor.has_float_counts():
                return self.stop("a counter holds a float")
            if not self.machine.refresh():
                return self.stop("a function or pattern that it uses has been replaced")
        self.is_evaluating = True
        self.machine.run(self.source)
        self.is_evaluating = False
        return self.finish_race() if self.is_racing else self.commit()

    cdef inline int commit(self) except -1:
        """Take the counts and pairs of a record that the machine has finished. Return True."""
        cdef size_t step
        self.compiled += 1
        for step in range(self.machine.passes.size()):
            self.machine.passes[step].of_finished += self.machine.passes[step].of_record
        if self.machine.counts.size():
            self.tallies.add(self.machine.counts)
        self.handed = 0
        if self.machine.emitted:
            self.hand_over()
        return True

    cdef int drain(self) except -1:
        return self.hand_over() if self.pending is HANDING_OVER else Loop.drain(self)

    cdef inline int hand_over(self) except -1:
        """Add the machine's pairs until the collector is full. Return whether it had to stop for a pause."""
        cdef Collector out = self.out
        cdef Pair* pairs = self.machine.pairs.data()
        cdef size_t count = self.machine.emitted
        self.pending, self.is_handing_over = None, True
        while self.handed < count:
            if self.handed and out.is_full():
                self.pending = HANDING_OVER
                break
            if self.machine.passes.size():  # The pair has come by way of other pairs.
                out.origin = chained_origin(self.index, self.handed)
            self.add(out, &pairs[self.handed])
            self.handed += 1
            out.pairs += 1
            out.room -= 1
        self.is_handing_over = False
        return out.is_full()

    cdef inline int add(self, Collector out, Pair* pair) except -1:
        cdef Value* group
        if pair.value.tag == INT and is_text(&pair.key):
            if out.add_counted(span_in(&pair.key), pair.value.to.integer):
                return 0
        elif pair.value.tag == FLOAT and is_text(&pair.key):
            if out.add_measured(span_in(&pair.key), pair.value.to.real):
                return 0
        if out.speller is not None:
            group = &self.machine.registers[0] if self.is_reducer else &pair.key
            if (<Speller?>out.speller).add(out, self.machine.arena, pair, group):
                return 0
        if pair.is_plain and out.key_encoding != KEYS_AS_OBJECTS:
            if add_as_encoded(out, &pair.key, &pair.value):
                return 0
        return self.add_objects(out, pair)

    cdef int add_objects(self, Collector out, Pair* pair) except -1:
        cdef Arena arena = self.machine.arena
        key = object_of(arena, &pair.key, FOR_OUTPUT, 0)
        return out.add(key, object_of(arena, &pair.value, FOR_OUTPUT, 0))

    cdef int finish_race(self) except -1:
        """Have Python run the finished record too, and stop if that is better. Return True."""
        self.races.end_record()
        if self.machine.jumps > HEAVY_JUMPS or self.machine.emitted > HEAVY_JUMPS:
            self.is_racing = False
            return self.commit()
        pairs = self.objects_of(self.machine.pairs.data(), self.machine.emitted)
        counts = self.objects_of(self.machine.counts.data(), self.machine.counts.size())
        if not self.races.agrees(self.source.present, pairs, counts):
            self.supervisor.note_difference()
            return self.stop("its compiled form gave another result")
        if self.races.is_lost():
            return self.stop("it is quicker that way")
        self.is_racing = self.races.is_on()
        return self.commit()

    cdef int begin_race(self) except -1:
        self.races.begin_another()
        self.is_racing = self.races.is_on()
        self.next_race_at = self.machine.arena.copied + <uint64_t>self.races.items_until_next
        return 0

    cdef list objects_of(self, Pair* pairs, size_t count):
        cdef Arena arena = self.machine.arena
        cdef Pair pair
        return [
            (object_of(arena, &pair.key, FOR_OUTPUT, 0), object_of(arena, &pair.value, FOR_OUTPUT, 0))
            for pair in pairs[:count]
        ]

    cdef int fall_back(self) except -1:
        """Call the function on the present record, and note where the machine gave up. Return True."""
        instruction = self.machine.place()
        if self.is_racing:
            self.races.end_record()
            self.is_racing = self.races.is_on()
        self.fallen_back += 1
        self.supervisor.note_fallback(instruction)
        if self.fallen_back > max(self.compiled, <uint64_t>FEW_FALLBACKS):
            return self.stop(self.supervisor.why_most_fall_back())
        return self.call_function()

    cdef int stop(self, reason) except -1:
        """Call the function on this record and on all later ones. Return True."""
        self.machine, self.records_at_once = None, RECORDS_AT_ONCE
        self.supervisor.note_stop(reason)
        return self.call_function()

    cdef int call_function(self) except -1:
        self.tallies.flush()
        key, value = self.source.objects()
        self.is_stale = True
        self.call(key, value)
        return True
