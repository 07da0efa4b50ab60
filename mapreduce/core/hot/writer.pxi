# The shuffle's writer. It puts records into a buffer for each partition, behind a table that counts repeats.
#
# A record is an encoded pair with a count of its repeats. Each place in the table is a Slot, which holds one
# key, its latest value and a count. A key's values stay in order, since its slot is flushed to the buffer
# before it takes another value. Small pairs first wait in a queue while their slots are fetched from memory,
# and that is settled before any other pair is added. native.pxd declares the structs and the Writer's fields.
#
# A key is plain if its form gives it back. Any other also travels encoded as a value, which is its
# `original`.

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport (
    bytes_of, compare, equal, filled, hash_of, hash_words, put, release, span_of, word_at,
)
from mapreduce.core.inline.keys cimport partition_by_hash, prefix_at
from mapreduce.core.inline.python cimport PyList_GET_ITEM, prefetch
from mapreduce.core.inline.records cimport put_record
from mapreduce.core.native cimport (
    KEYS_AS_FORMS, QUEUED_FORM_BYTES, QUEUE_RECORDS, SLOT_KEY_BYTES, SLOT_VALUE_BYTES, Buffer, Collector,
    Queued, Record, Slot, Span, key_of, put_checked_key,
)
from mapreduce.core.native cimport LONG_TEXT  # in values.pxi


cdef enum:
    MAX_SLOTS = 1 << 16
    MAX_ROUTES = 1 << 14  # how many answers of `route` are remembered


@cython.final
cdef class Writer(Collector):
    """Holds pairs as a frame for each partition.

    A key's partition follows from its hash, or from the sorted forms in `bounds`, or is the number that
    `route(key)` returns. Compiled code may instead give each record's partition itself.
    """

    def __init__(self, uint32_t partitions, size_t most_bytes, *, bounds=None, route=None):
        if self.slots or not 0 < partitions <= 1 << 16 or len(bounds or ()) >= partitions:
            raise ValueError("a writer is made once, with 1 to 65,536 partitions and fewer bounds")
        super().__init__(most_bytes, 4096)
        self.bounds = None if bounds is None else [<bytes?>bound for bound in bounds]
        for bound in self.bounds or ():
            self.bound_prefixes.push_back(prefix_at(span_of(bound), 0))
        self.route, self.routes = route, {}
        self.key_encoding = KEYS_AS_FORMS
        self.buffers.resize(partitions, Buffer(NULL, 0, 0))
        cdef size_t count = 16
        while count < MAX_SLOTS and count * sizeof(Slot) < most_bytes:
            count *= 2
        self.memory, self.slot_mask = calloc(count + 1, sizeof(Slot)), count - 1
        if self.memory == NULL:
            raise MemoryError()
        # The slots are aligned, so that none spans two lines of the processor's cache.
        self.slots = <Slot*>((<size_t>self.memory | sizeof(Slot) - 1) + 1)

    def __dealloc__(self):
        cdef size_t partition
        for partition in range(self.buffers.size()):
            release(&self.buffers[partition])
        release(&self.original)
        free(self.memory)

    cdef int add(self, key, value) except -1:
        """Encode a pair, and add it."""
        self.key.size = self.value.size = 0
        cdef bint plain = put_checked_key(&self.key, key)
        self.encoder.put(&self.value, value)
        if plain:
            return self.add_encoded()
        self.emitted_bytes += self.key.size + self.value.size
        self.settle()
        cdef Record record = Record(filled(&self.key), Span(NULL, 0), filled(&self.value), 1)
        cdef uint64_t digest = hash_of(record.form)
        if not holds(self.slot_for(digest), record.form):  # A slot has its key's original.
            self.original.size = 0
            self.encoder.put(&self.original, key)
            record.original = filled(&self.original)
        return self.add_hashed(&record, digest)

    cdef inline int add_encoded(self) except -1:
        """Add a pair with a plain key to the queue, to its key's slot or straight to its partition."""
        self.emitted_bytes += self.key.size + self.value.size
        cdef bint is_small = self.key.size <= QUEUED_FORM_BYTES and self.value.size <= SLOT_VALUE_BYTES
        # With `route` nothing is queued, since an error from it must come while its record is being mapped.
        if is_small and self.route is None:
            return self.enqueue()
        if self.queued:
            self.settle()
        cdef Record record = Record(filled(&self.key), Span(NULL, 0), filled(&self.value), 1)
        cdef uint64_t digest = hash_of(record.form)
        if record.value.size > SLOT_VALUE_BYTES and self.used.empty():
            # No slot can hold this value, and none holds an earlier one, so the table need not be read.
            return self.append(self.partition_for(&record, digest), &record)
        return self.add_hashed(&record, digest)

    cdef int add_record(self, Record* record) except -1:
        """Add a record that is encoded already."""
        self.emitted_bytes += (record.form.size + record.value.size) * record.count
        if self.queued:
            self.settle()
        if record.form.size > SLOT_KEY_BYTES and self.bounds is not None and self.route is None:
            # No slot could hold this key and the bounds place it, so hashing it would be a waste.
            return self.append(self.partition_by_bounds(record.form), record)
        return self.add_hashed(record, hash_of(record.form))

    cdef int add_to_partition(self, uint32_t partition, Record* record, uint64_t digest) except -1:
        """Add a record to the given partition, counting repeats as `add_record` does.

        The digest only finds the key's slot, so any hash of the key will do. A key must come with the same
        digest and partition each time.
        """
        if partition >= self.partitions():
            raise IndexError("the writer has no such partition")
        if self.add_if_known(record, digest):
            return 0
        return self.add_new_key(partition, record, digest)

    cdef int add_if_known(self, Record* record, uint64_t digest) except -1:
        """Add a record if its key has a slot, and return whether it had.

        A slot knows its key's partition. Where that is slow to work out, try this before `add_to_partition`.
        """
        cdef Slot* slot = self.slot_for(digest)
        if self.queued:
            self.settle()
        if not holds(slot, record.form):
            return False
        self.add_to_slot(slot, record)
        return True

    cdef inline int enqueue(self) except -1:
        """Queue the pair in `key` and `value`, and start to fetch its slot from memory."""
        cdef Queued* last = &self.queue[self.queued]
        memcpy(last.form, self.key.data, QUEUED_FORM_BYTES)  # Even the smallest buffer has this much room.
        memset(&last.form[self.key.size], 0, 8)
        last.form_size, last.value_size = self.key.size, self.value.size
        last.value = word_at(filled(&self.value), 0)
        last.digest = hash_words(padded(last.form, last.form_size), last.form_size)
        prefetch(self.slot_for(last.digest))
        self.queued += 1
        return self.settle() if self.queued == QUEUE_RECORDS else 0

    cdef int settle(self) except -1:
        """Add the queued records, whose slots should be in the processor's cache by this time."""
        cdef Record record
        cdef Queued* each
        cdef Slot* slot
        cdef size_t index, count = self.queued
        self.queued = 0
        for index in range(count):
            each = &self.queue[index]
            slot = self.slot_for(each.digest)
            if is_one_more(slot, each):
                slot.count += 1
                continue
            record.form, record.original = Span(&each.form[0], each.form_size), Span(NULL, 0)
            record.value, record.count = Span(<const uint8_t*>&each.value, each.value_size), 1
            self.add_hashed(&record, each.digest)
        return 0

    cdef inline int add_hashed(self, Record* record, uint64_t digest) except -1:
        """Add a record, given the hash of its form."""
        cdef Slot* slot = self.slot_for(digest)
        if holds(slot, record.form):
            return self.add_to_slot(slot, record)
        return self.add_new_key(self.partition_for(record, digest), record, digest)

    cdef int add_new_key(self, uint32_t partition, Record* record, uint64_t digest) except -1:
        """Add a record whose key has no slot. If it is worth one, it displaces the key that is there."""
        cdef Slot* slot = self.slot_for(digest)
        cdef size_t key_size = record.form.size + record.original.size
        # A key with an original is worth a slot even if its values are not, as that saves encoding it again.
        cdef bint is_worth_it = record.value.size <= SLOT_VALUE_BYTES or record.original.size
        if not (is_worth_it and record.form.size and key_size <= SLOT_KEY_BYTES):
            return self.append(partition, record)
        if slot.form_size:
            self.flush_slot(slot)
        else:
            self.used.push_back(digest & self.slot_mask)
        cdef Buffer key = Buffer(&slot.key[0], 0, SLOT_KEY_BYTES)
        memset(slot.key, 0, SLOT_KEY_BYTES)
        put(&key, record.form)
        put(&key, record.original)
        slot.form_size, slot.original_size = record.form.size, record.original.size
        slot.partition = partition
        return self.add_to_slot(slot, record)

    cdef inline int add_to_slot(self, Slot* slot, Record* record) except -1:
        """Add a record whose key has this slot: count it if its value repeats, or else replace the value."""
        cdef uint64_t value = word_at(record.value, 0)
        cdef bint repeats = slot.value == value and slot.value_size == record.value.size
        if repeats and slot.count <= 0xFFFFFFFFU - record.count:
            slot.count += record.count
            return 0
        self.flush_slot(slot)
        if record.value.size > SLOT_VALUE_BYTES:
            record.original = Span(&slot.key[0] + slot.form_size, slot.original_size)
            return self.append(slot.partition, record)
        slot.value, slot.value_size, slot.count = value, record.value.size, record.count
        return 0

    cdef inline int flush_slot(self, Slot* slot) except -1:
        """Append the slot's pending record to its partition. The slot still has its key."""
        cdef Record record
        if slot.count:
            record.form = Span(&slot.key[0], slot.form_size)
            record.original = Span(&slot.key[0] + slot.form_size, slot.original_size)
            record.value, record.count = Span(<const uint8_t*>&slot.value, slot.value_size), slot.count
            self.append(slot.partition, &record)
            slot.count = 0
        return 0

    cdef inline int append(self, uint32_t partition, Record* record) except -1:
        """Write a record straight to a partition, which must exist.

        This passes the table by, so it would overtake values of the same key that are waiting there.
        """
        cdef Buffer* buffer = &self.buffers[partition]
        cdef size_t before = buffer.size
        put_record(buffer, record)
        self.size_bytes += buffer.size - before
        return 0

    cdef inline int64_t partition_for(self, Record* record, uint64_t digest) except -1:
        """Return the record's partition, given the hash of its form."""
        if self.route is not None:
            return self.partition_by_route(record)
        if self.bounds is not None:
            return self.partition_by_bounds(record.form)
        return partition_by_hash(digest, self.partitions())

    cdef uint32_t partition_by_bounds(self, Span form) noexcept:
        """Return how many of the bounds sort before the form or equal it."""
        # Only the bounds that begin as the form does need to be compared with it in full.
        cdef uint64_t prefix = prefix_at(form, 0)
        cdef size_t middle, low = count_below(self.bound_prefixes, prefix), high = low
        if low < self.bound_prefixes.size() and self.bound_prefixes[low] == prefix:
            high = count_below(self.bound_prefixes, prefix + 1)
        while low < high:
            middle = (low + high) // 2
            if compare(form, span_of(<bytes>PyList_GET_ITEM(self.bounds, middle))) < 0:
                high = middle
            else:
                low = middle + 1
        return low

    cdef int64_t partition_by_route(self, Record* record) except -1:
        """Return what `route` says of the record's key, asking only if the answer is not in the memo."""
        form = bytes_of(record.form)
        partition = self.routes.get(form)
        if partition is None:
            self.has_called_user = True
            partition = self.route(key_of(record, self.decoder))
            if not 0 <= partition < self.partitions():
                raise IndexError("the writer has no such partition")
            if len(self.routes) == MAX_ROUTES:
                self.routes.clear()
            if record.form.size <= LONG_TEXT:
                self.routes[form] = partition
        return partition

    def take(self, *, bint everything=False):
        """Yield the number and frame of each partition that has records.

        Unless `everything` is asked for, what the slots hold stays there, so that its repeats are still
        counted.
        """
        cdef size_t index
        self.settle()
        if everything:
            for index in range(self.used.size()):
                self.flush_slot(&self.slots[self.used[index]])
        for index in range(self.buffers.size()):
            if self.buffers[index].size:
                frame = bytes_of(filled(&self.buffers[index]))
                self.size_bytes -= self.buffers[index].size
                release(&self.buffers[index])
                yield index, frame


cdef inline size_t count_below(vector[uint64_t]& ascending, uint64_t number) noexcept:
    """Return how many of the `ascending` numbers are less than `number`.

    The search has no branch on the data, which the processor could not predict.
    """
    cdef size_t half, start = 0, size = ascending.size()
    while size > 1:
        half = size // 2
        start += half if ascending[start + half - 1] < number else 0
        size -= half
    return start + 1 if size and ascending[start] < number else start


cdef inline bint holds(Slot* slot, Span form) noexcept:
    """Return whether the slot has the key of this form."""
    return form.size and equal(Span(&slot.key[0], slot.form_size), form)


cdef inline bint is_one_more(Slot* slot, Queued* each) noexcept:
    """Return whether the queued record repeats the slot's key and value, and the count has room for it."""
    return (
        slot.form_size == each.form_size and slot.value_size == each.value_size and slot.value == each.value
        and slot.count < 0xFFFFFFFFU
        and equal(padded(slot.key, each.form_size), padded(each.form, each.form_size))
    )


cdef inline Span padded(const uint8_t* data, size_t size) noexcept:
    """Return a span that is rounded up to whole words. The bytes that this adds must be zeros."""
    return Span(data, (size + 7) & ~<size_t>7)
