# Delivers broadcasts, which are what a vertex says to all its neighbours. Each partition gets one copy of the
# message, and has the edges along which to deliver it. This file is part of graph.pyx.
#
# A sender is a vertex that has edges out. A route lists the senders that have an edge into one partition. An
# edge is a record whose key is its target, and whose value is its sender's place in that route.

cimport cython
from libc.stdint cimport int64_t, uint32_t, uint8_t
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport (
    bytes_of, filled, hash_of, put, put_sized, release, span_of, take, take_sized, word_at,
)
from mapreduce.core.inline.keys cimport partition_by_hash
from mapreduce.core.inline.python cimport prefetch
from mapreduce.core.inline.records cimport put_record, take_record
from mapreduce.core.native cimport (
    Buffer, DamagedFrame, Encoder, FrameStream, Record, Span, Stream, Writer, put_checked_key,
)


cdef enum:
    PULLED_AT_ONCE = 64


cdef inline int put_sender(Buffer* out, uint32_t sender) except -1:
    return put(out, Span(<const uint8_t*>&sender, 4))


cdef inline int64_t take_sender(Span* rest) except -1:
    cdef Span data
    take(rest, 4, &data)
    return word_at(data, 0)


@cython.final
cdef class Draft:
    """Holds the parts of a record that is being made."""

    cdef Buffer form, original, value
    cdef Encoder encoder

    def __cinit__(self):
        self.encoder = Encoder()

    def __dealloc__(self):
        release(&self.form)
        release(&self.original)
        release(&self.value)

    cdef inline int set_key(self, key) except -1:
        self.form.size = self.original.size = 0
        if not put_checked_key(&self.form, key):
            self.encoder.put(&self.original, key)
        return 0

    cdef inline Record record(self) noexcept:
        return Record(filled(&self.form), filled(&self.original), filled(&self.value), 1)


def route_edges(list degrees not None, list targets not None, uint32_t partitions):
    """Return (partition, route, frame of edges) for each partition that these edges end in.

    `degrees` has each sender's number of edges, and `targets` has those edges' targets, sender after sender.
    """
    cdef Writer writer = Writer(partitions, 0)
    cdef Draft draft = Draft()
    cdef Record edge
    cdef vector[vector[uint32_t]] routes = vector[vector[uint32_t]](partitions)
    cdef uint32_t sender, partition
    cdef Py_ssize_t index, start = 0, stop = 0
    for sender in range(len(degrees)):
        start, stop = stop, stop + <Py_ssize_t>degrees[sender]
        for index in range(start, stop):
            draft.set_key(targets[index])
            partition = partition_by_hash(hash_of(filled(&draft.form)), partitions)
            if routes[partition].empty() or routes[partition].back() != sender:
                routes[partition].push_back(sender)
            draft.value.size = 0
            put_sender(&draft.value, routes[partition].size() - 1)
            edge = draft.record()
            writer.append(partition, &edge)
    routed = []
    for partition, frame in writer.take():
        route = bytes_of(Span(<const uint8_t*>routes[partition].data(), 4 * routes[partition].size()))
        routed.append((partition, route, frame))
    return routed


def renumber_edges(bytes edges not None, uint32_t first):
    """Return a frame of the same edges, with their senders numbered from `first`."""
    cdef Buffer out = Buffer(NULL, 0, 0)
    cdef Span rest = span_of(edges)
    cdef Record edge
    cdef uint32_t sender
    try:
        while rest.size:
            take_record(&rest, &edge)
            sender = first + take_sender(&edge.value)
            edge.value = Span(<const uint8_t*>&sender, 4)
            put_record(&out, &edge)
        return bytes_of(filled(&out))
    finally:
        release(&out)


@cython.final
cdef class Broadcasts:
    """Holds the encoded message of each sender in turn, which is empty for one that said nothing."""

    cdef Buffer data
    # Where each message begins and ends in `data`. These are read at random, so the smaller the quicker.
    cdef vector[uint32_t] bounds

    def __cinit__(self):
        self.bounds.push_back(0)

    def __dealloc__(self):
        release(&self.data)

    def __len__(self):
        return self.bounds.size() - 1

    @property
    def is_silent(self):
        return not self.data.size

    cdef inline int add(self, Span message) except -1:
        """Add the next sender's message."""
        if self.data.size + message.size > 0xFFFFFFFFU:
            raise MemoryError()
        put(&self.data, message)
        self.bounds.push_back(self.data.size)
        return 0

    cdef inline int find(self, size_t sender, Span* message) except -1:
        """Set `message` to that of the sender with this number."""
        if sender + 1 >= self.bounds.size():
            raise DamagedFrame()
        cdef size_t start = self.bounds[sender]
        message[0] = Span(self.data.data + start, self.bounds[sender + 1] - start)
        return 0

    def pad(self, size_t senders):
        """Add senders that said nothing, until there are so many."""
        self.bounds.resize(max(self.bounds.size(), senders + 1), self.data.size)

    def extend(self, bytes messages not None):
        """Add the messages that `along` returned."""
        cdef Span message, rest = span_of(messages)
        while rest.size:
            take_sized(&rest, &message)
            self.add(message)

    def along(self, bytes route not None):
        """Return the messages of the senders in a route, as bytes for `extend`."""
        cdef Buffer out = Buffer(NULL, 0, 0)
        cdef Span message, rest = span_of(route)
        try:
            while rest.size:
                self.find(take_sender(&rest), &message)
                put_sized(&out, message)
            return bytes_of(filled(&out))
        finally:
            release(&out)

    def push(self, bytes edges not None):
        """Return a frame with a (target, message) record for each of these edges whose sender spoke."""
        cdef Buffer out = Buffer(NULL, 0, 0)
        cdef Span rest = span_of(edges)
        cdef Record edge
        try:
            while rest.size:
                take_record(&rest, &edge)
                self.find(take_sender(&edge.value), &edge.value)
                if edge.value.size:
                    put_record(&out, &edge)
            return bytes_of(filled(&out))
        finally:
            release(&out)


@cython.final
cdef class Pull(Stream):
    """Gives the messages in the order of their targets, with no sorting: each target looks up its senders.

    `index_frames`, from `link_vertices`, has records of a target and the numbers of its senders. This stream
    takes over the content of `broadcasts`.
    """

    cdef Broadcasts broadcasts
    cdef FrameStream index
    cdef Span senders  # of the present target, and not yet looked up
    cdef Span found[PULLED_AT_ONCE]  # messages that have been looked up
    cdef size_t next_found, found_count

    def __cinit__(self, Broadcasts broadcasts not None, index_frames):
        # The present record points into the messages, so nobody else may add to them.
        self.broadcasts = Broadcasts()
        self.broadcasts.bounds.swap(broadcasts.bounds)
        self.broadcasts.data, broadcasts.data = broadcasts.data, self.broadcasts.data
        self.index = FrameStream(index_frames)
        if self.index.is_open:
            self.record, self.senders = self.index.record, self.index.record.value
            self.advance()
        self.is_new_key = True

    cdef int advance(self) except -1:
        """Make the next message the present `record`, or clear `is_open` at the end."""
        self.is_open = self.is_new_key = False
        while self.next_found == self.found_count:  # A look-up finds nothing if its senders were all silent.
            if not self.senders.size:
                self.index.advance()
                if not self.index.is_open:
                    return 0
                self.record, self.senders = self.index.record, self.index.record.value
                self.is_new_key |= self.index.is_new_key
            self.look_up()
        self.record.value, self.record.count, self.is_open = self.found[self.next_found], 1, True
        self.next_found += 1
        return 0

    cdef int look_up(self) except -1:
        """Fill `found` with the messages of the present target's next senders.

        Each is likely to miss the processor's cache, and misses can overlap, so it fetches several at once.
        """
        cdef Span message
        self.next_found = self.found_count = 0
        while self.senders.size and self.found_count < PULLED_AT_ONCE:
            self.broadcasts.find(take_sender(&self.senders), &message)
            prefetch(message.data)
            self.found[self.found_count] = message
            self.found_count += 1 if message.size else 0
        return 0
