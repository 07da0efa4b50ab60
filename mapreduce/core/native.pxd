# Declares what `native.pyx` shares with the files of `inline/` and `leaves/`. An edit here rebuilds them all.
#
# Each function and method is documented where it is defined, in the file that its heading names.

cimport cython
from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libcpp.unordered_set cimport unordered_set
from libcpp.vector cimport vector


# hot/buffers.pxi

cdef struct Span:  # bytes that something else owns
    const uint8_t* data
    size_t size


cdef struct Buffer:  # bytes that can grow, and that their owner must release
    uint8_t* data
    size_t size
    size_t capacity


cdef object DamagedFrame  # A .pxd cannot import a Python class, so the inline primitives find it here.

cdef int grow(Buffer* buffer, size_t more) except -1
cdef uint64_t take_long_varint(Span* rest) except? 0xDEAD


# hot/values.pxi

@cython.final
cdef class Encoder:
    cdef unordered_set[size_t] seen  # the addresses of the present value's parts that might come again
    cdef bint may_revisit  # A tuple that is not in `seen` may come again, and all its parts with it.
    cdef dict layouts  # how to take an object apart, by its type

    cdef int put(self, Buffer* out, value) except -1

    # The rest are private.
    cdef int put_tagged(self, Buffer* out, value, int depth) except -1
    cdef int put_other(self, Buffer* out, value, int depth) except -1
    cdef int is_repeated(self, value, int depth) except -1
    cdef int put_tuple(self, Buffer* out, tuple items, int depth) except -1
    cdef int put_list(self, Buffer* out, list items, int depth) except -1
    cdef int put_dict(self, Buffer* out, dict items, int depth) except -1
    cdef int put_object(self, Buffer* out, value, int depth) except -1


@cython.final
cdef class Decoder:
    cdef size_t weight  # It rises by about the memory of each object that is made.
    cdef list names  # recent keys of dicts, since rows repeat them
    cdef dict builders  # the function that rebuilds an object, by its recipe (see `layouts.py`)
    cdef bytes last_recipe
    cdef object last_builder

    cdef object whole(self, Span data)
    cdef object take(self, Span* rest, int depth)

    # The rest are private.
    cdef object take_other(self, int tag, Span* rest, int depth)
    cdef object take_name(self, Span* rest, int depth)
    cdef object builder(self, Span recipe)


# hot/keys.pxi

cdef int put_checked_key(Buffer* out, key) except -1
cdef int put_part(Buffer* out, key, int depth) except -1
cdef int put_real(Buffer* out, double number) except -1


# hot/records.pxi

cdef struct Record:  # a key, with a value that it has `count` times in a row
    Span form  # the key as bytes that compare in key order
    Span original  # the key encoded as a value, or empty if its form gives it back
    Span value
    uint32_t count


cdef object key_of(Record* record, Decoder decoder)


# hot/collectors.pxi

cdef enum KeyEncoding:  # how a collector holds keys
    KEYS_AS_OBJECTS, KEYS_AS_FORMS, KEYS_AS_VALUES


cdef class Collector:
    cdef readonly uint64_t pairs  # ever added
    cdef readonly size_t size_bytes  # held at present
    # The bytes of all pairs ever added, before packing or folding. Only the shuffle's collectors count them.
    cdef readonly uint64_t emitted_bytes
    cdef size_t most_bytes
    cdef Py_ssize_t room  # how many more pairs may come before the next pause
    cdef Py_ssize_t step  # what `room` was after the last pause
    cdef Py_ssize_t most_pairs  # the largest step
    cdef readonly Py_ssize_t origin  # the index of the input record that the pairs come from
    cdef object lent  # the value of that record, if the collector may take it once without a copy
    cdef Encoder encoder
    cdef Decoder decoder
    cdef bint has_called_user  # It has run the user's code, such as a partitioner. Whoever asks clears this.
    cdef KeyEncoding key_encoding
    cdef public object speller  # If there is one, it takes a compiled function's pairs where it can.
    cdef Buffer key, value  # the encoded parts of the pair that is being added

    cdef int add(self, key, value) except -1
    cdef int add_encoded(self) except -1
    cdef int add_counted(self, Span text, int64_t number) except -1
    cdef int add_measured(self, Span text, double number) except -1
    cdef int add_record(self, Record* record) except -1

    @cython.final
    cdef int add_pair(self, item) except -1

    cdef inline bint is_full(self) noexcept:
        """Return whether the caller should pause, so that the owner can take the pairs."""
        return self.room <= 0 or self.size_bytes >= self.most_bytes

    cdef inline void resume(self) noexcept:
        """Make room after a pause: for twice as many pairs as the time before, up to `most_pairs`."""
        if self.room <= 0:
            self.room = self.step = min(2 * self.step, self.most_pairs)


# hot/writer.pxi

cdef enum:
    SLOT_KEY_BYTES = 47
    SLOT_VALUE_BYTES = 8
    QUEUE_RECORDS = 32
    QUEUED_FORM_BYTES = 40


# A slot is an entry of the writer's hash table. It has a key, and counts repeats of that key's latest value.
# It fills one line of the processor's cache.
cdef struct Slot:
    uint64_t value
    uint32_t count
    uint16_t partition
    uint8_t form_size  # 0 while the slot is free
    uint8_t original_size
    uint8_t value_size
    uint8_t key[SLOT_KEY_BYTES]  # the form, then the original


# A small record whose key needs no `original` waits here while its slot is fetched from memory. Its form is
# padded with zeros to whole words, since the processor cannot predict a branch on each key's length.
cdef struct Queued:
    uint64_t digest
    uint64_t value
    uint8_t form[QUEUED_FORM_BYTES + 8]
    uint8_t form_size
    uint8_t value_size


@cython.final
cdef class Writer(Collector):
    cdef vector[Buffer] buffers  # a frame for each partition
    cdef void* memory  # the allocation that `slots` lies in
    cdef Slot* slots
    cdef size_t slot_mask
    cdef vector[uint32_t] used  # the indices of the slots that have a key
    cdef Queued[QUEUE_RECORDS] queue
    cdef size_t queued
    cdef Buffer original  # of the key that is being added
    cdef list bounds  # the sorted forms that divide the partitions, or None
    cdef vector[uint64_t] bound_prefixes
    cdef object route  # a function from a key to its partition, or None
    cdef dict routes  # recent answers of `route`, by form

    # These are for a caller that chooses each record's partition itself.
    cdef int append(self, uint32_t partition, Record* record) except -1
    cdef int add_to_partition(self, uint32_t partition, Record* record, uint64_t digest) except -1
    cdef int add_if_known(self, Record* record, uint64_t digest) except -1

    cdef inline size_t partitions(self) noexcept:
        return self.buffers.size()

    cdef inline Slot* slot_for(self, uint64_t digest) noexcept:
        """Return the one slot that a key with this digest can have. A caller may prefetch it."""
        return &self.slots[digest & self.slot_mask]

    # The rest are private.
    cdef int enqueue(self) except -1
    cdef int settle(self) except -1
    cdef int add_hashed(self, Record* record, uint64_t digest) except -1
    cdef int add_new_key(self, uint32_t partition, Record* record, uint64_t digest) except -1
    cdef int add_to_slot(self, Slot* slot, Record* record) except -1
    cdef int flush_slot(self, Slot* slot) except -1
    cdef int64_t partition_for(self, Record* record, uint64_t digest) except -1
    cdef uint32_t partition_by_bounds(self, Span form) noexcept
    cdef int64_t partition_by_route(self, Record* record) except -1


# hot/streams.pxi

cdef class Stream:
    cdef Record record  # the present one, which lasts until the next `advance`
    cdef bint is_open  # There is a present record.
    cdef bint is_new_key  # Its key is not that of the record before.

    cdef int advance(self) except -1


@cython.final
cdef class FrameStream(Stream):
    cdef object remaining  # an iterator of frames
    cdef bytes frame
    cdef Span rest  # what is left of `frame`


# hot/groups.pxi

cdef class Gatherer:
    cdef int add(self, Span encoded, Decoder decoder) except -1
    cdef int repeat_last(self, size_t count) except -1


@cython.final
cdef class Groups:
    cdef Stream stream
    cdef size_t most_bytes
    cdef object overflow  # a function that takes over a key's values once they outgrow `most_bytes`, or None
    cdef Decoder decoder
    cdef object key  # the present one
    cdef bint is_cut  # The present key has more values than have been given out.
    cdef Collector bypass  # gets each key that has only one value, repeated at most `bypass_up_to` times
    cdef uint32_t bypass_up_to
    cdef readonly uint64_t keys, pairs  # given out so far

    cdef public list noted_keys  # If this is set, each key is appended as it is given out.

    cdef int take_key(self) except -1
    cdef list take_values(self, size_t most_bytes)
    cdef int gather(self, Gatherer values, size_t most_bytes) except -1

    # The rest are private.
    cdef bint is_lone(self) noexcept


# hot/loop.pxi

cdef enum:
    RECORDS_AT_ONCE = 1024  # A loop pauses after so many, even if they have emitted nothing.


cdef class LazyPairs:
    pass


cdef class Peekable:
    pass


cdef class Loop:
    cdef readonly Collector out
    cdef readonly Py_ssize_t index  # of the present record, from 0
    cdef readonly object key  # of the present record
    cdef readonly bint is_reading  # An error at this moment is the reader's, not the function's.
    cdef public object function
    cdef object records, watch
    cdef object pending  # an iterator of pairs that are yet to be added, or None
    cdef Py_ssize_t unwatched  # the records left before `watch` is called, and negative with no `watch`
    cdef int records_at_once
    cdef bint is_reducer  # Unless the function yields, what it returns is the value for the same key.
    # With this, the collector may hold the present record's value without copying it.
    cdef bint lends_values  # The function changes no input value and nothing else holds one.

    cdef int call_next(self) except -1
    cdef int drain(self) except -1

    @cython.final
    cdef int call(self, key, value) except -1

    cdef inline void begin_record(self) noexcept:
        """Count a record that has been read. Any error from here on is the function's."""
        self.is_reading = False
        self.index += 1
        self.out.origin = self.index
