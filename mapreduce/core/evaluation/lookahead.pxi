# Fetches from memory what the next records will look up in a join's table, so that the waits overlap.
#
# It is only a hint, and changes nothing that a program does.

cimport cython
from libc.stdint cimport uint32_t

from mapreduce.core.inline.buffers cimport filled, hash_of
from mapreduce.core.leaves.datasets cimport JoinTable
from mapreduce.core.leaves.evaluator cimport DICT, NONE, Value
from mapreduce.core.leaves.evaluator cimport put_any_form  # in encoding.pxi
from mapreduce.core.leaves.evaluator cimport borrow  # in objects.pxi
from mapreduce.core.leaves.evaluator cimport ListedRecords  # in records.pxi
from mapreduce.core.leaves.evaluator cimport are_same_texts  # in tables.pxi
from mapreduce.core.leaves.evaluator cimport MAX_ARENA_BYTES, Arena  # in values.pxi


cdef enum:
    RECORDS_AHEAD = 32
    CACHED_TABLE_BYTES = 128 << 10  # A table of fewer records' bytes stays in the processor's cache.


@cython.final
cdef class LookAhead:
    """Knows that a program looks up each record's key in a table, or else one of its fields."""

    cdef JoinTable table
    cdef Value name  # of the field, or NONE
    cdef Arena arena  # for one round of fetching
    cdef Arena lasting  # for the name

    def __cinit__(self):
        self.arena, self.lasting = Arena(MAX_ARENA_BYTES), Arena(MAX_ARENA_BYTES)

    cdef int fetch(self, ListedRecords records) except -1:
        """Fetch for the records from the present one on."""
        cdef uint32_t[RECORDS_AHEAD] digests
        cdef size_t count = 0
        cdef Py_ssize_t index, present = records.taken
        if self.table.frame_bytes < CACHED_TABLE_BYTES:
            return 0
        self.arena.clear()
        try:
            for index in range(present, min(present + RECORDS_AHEAD, records.count + 1)):
                records.taken = index
                if self.set_form(records):
                    digests[count] = hash_of(filled(&self.arena.scratch))
                    count += 1
        finally:
            records.taken = present
        return self.table.fetch_ahead(&digests[0], count)

    cdef inline int set_form(self, ListedRecords records) except -1:
        """Write the form that the present record will look up to the arena's scratch, if that is simple."""
        cdef Value key, value
        cdef size_t index
        records.view(self.arena, &key, &value)
        self.arena.scratch.size = 0
        if self.name.tag == NONE:
            return put_any_form(&self.arena.scratch, &key, 0)
        for index in range(value.to.box.size if value.tag == DICT else 0):
            if are_same_texts(&value.to.box.items[index], &self.name):
                return put_any_form(&self.arena.scratch, &value.to.box.values[index], 0)
        return False


cdef LookAhead look_ahead_for(program):
    """Return the LookAhead of a program's first table, or None if its keys are not simply found."""
    cdef LookAhead ahead = LookAhead()
    table, name = program.first_look_up()
    if type(table) is not JoinTable:
        return None
    ahead.table = table
    borrow(ahead.lasting, name, &ahead.name)
    return ahead
