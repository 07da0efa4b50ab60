"""The vertices of a graph, and the loop that calls `compute` on each vertex with its messages.

A vertex is stored as a record whose key is its id. Its value begins with a varint of twice its degree, plus
one if it is awake. Its degree is its number of edges out, and it is awake until it votes to halt. A sender is
a vertex that has edges out, and a broadcast is its message to all its neighbours. A Draft holds the parts of
a record that is being made.
"""

cimport cython
from libc.stdint cimport uint64_t

from mapreduce.core.inline.buffers cimport (
    bytes_of, compare, filled, put, put_varint, release, span_of, take_varint,
)
from mapreduce.core.inline.python cimport PyErr_CheckSignals
from mapreduce.core.inline.records cimport put_record, take_record
from mapreduce.core.native cimport (
    RECORDS_AT_ONCE, Buffer, Collector, Decoder, FrameStream, Groups, Record, Span, Stream, key_of,
)

include "broadcasts.pxi"

cdef enum:
    # Many senders' broadcasts are in memory at once, so a larger message is sent along each edge instead.
    MAX_BROADCAST_BYTES = 512


@cython.final
cdef class VertexWriter:
    """Counts the vertices that it is given, and passes them to `append` in frames."""

    cdef readonly uint64_t vertices, edges, awake
    cdef object append
    cdef size_t frame_bytes
    cdef Buffer frame
    cdef Draft draft

    def __cinit__(self, append, size_t frame_bytes):
        self.append, self.frame_bytes, self.draft = append, frame_bytes, Draft()

    def __dealloc__(self):
        release(&self.frame)

    def add(self, vertex_id, value, uint64_t degree):
        """Add a vertex that is awake."""
        self.draft.set_key(vertex_id)
        self.put_new(value, degree, True)

    def flush(self):
        """Pass on the frame so far, unless it is empty."""
        if self.frame.size:
            frame, self.frame.size = bytes_of(filled(&self.frame)), 0
            self.append(frame)

    cdef inline int set_id(self, Record* record) except -1:
        """Copy the record's key, as the id for the next `put_new`."""
        self.draft.form.size = self.draft.original.size = 0
        put(&self.draft.form, record.form)
        return put(&self.draft.original, record.original)

    cdef inline int put_new(self, value, uint64_t degree, bint is_awake) except -1:
        """Add a vertex under the id that was set last."""
        self.draft.value.size = 0
        put_varint(&self.draft.value, degree << 1 | (1 if is_awake else 0))
        self.draft.encoder.put(&self.draft.value, value)
        cdef Record record = self.draft.record()
        return self.put_stored(&record)

    cdef inline int put_stored(self, Record* record) except -1:
        """Add a vertex that is a record already."""
        cdef Span value = record.value
        cdef uint64_t state = take_varint(&value)
        self.vertices += 1
        self.edges += state >> 1
        self.awake += state & 1
        put_record(&self.frame, record)
        if self.frame.size >= self.frame_bytes:
            self.flush()
        return 0


def read_vertices(bytes frame not None):
    """Return the id and value of each vertex in a frame."""
    cdef Record record
    cdef Span rest = span_of(frame)
    cdef Decoder decoder = Decoder()
    pairs = []
    while rest.size:
        take_record(&rest, &record)
        take_varint(&record.value)
        pairs.append((key_of(&record, decoder), decoder.whole(record.value)))
    return pairs


cdef inline int compare_next(Stream one, Stream other) noexcept:
    """Compare two streams by their present keys. A stream that has ended comes last."""
    if one.is_open and other.is_open:
        return compare(one.record.form, other.record.form)
    return -1 if one.is_open else 1


def link_vertices(vertex_frames, Stream edges not None, VertexWriter out not None):
    """Copy the vertices to `out`, adding one for each edge's target that is not among them.

    It yields the frames of an index that lists the senders of each target, which `Pull` reads. The edges must
    be in the order of their targets.
    """
    cdef FrameStream vertices = FrameStream(vertex_frames)
    cdef Buffer senders = Buffer(NULL, 0, 0), frame = Buffer(NULL, 0, 0)
    cdef Record entry
    cdef int order
    cdef bint has_edges_in
    try:
        while vertices.is_open or edges.is_open:
            order = compare_next(vertices, edges)
            out.set_id(&edges.record if order > 0 else &vertices.record)
            if order > 0:  # This target is not among the vertices.
                out.put_new(None, 0, True)
            else:
                out.put_stored(&vertices.record)
                vertices.advance()
            has_edges_in = order >= 0
            while has_edges_in:
                put(&senders, edges.record.value)
                edges.record.count -= 1
                if not edges.record.count:
                    edges.advance()
                    has_edges_in = edges.is_open and not edges.is_new_key
                if not has_edges_in or senders.size >= out.frame_bytes:
                    entry = Record(filled(&out.draft.form), Span(NULL, 0), filled(&senders), 1)
                    put_record(&frame, &entry)
                    senders.size = 0
                if frame.size >= out.frame_bytes:
                    yield bytes_of(filled(&frame))
                    frame.size = 0
        yield bytes_of(filled(&frame))
    finally:
        release(&senders)
        release(&frame)


@cython.final
cdef class Vertex:
    """One vertex in one superstep. It is valid only during the call, and only `value` is for changing."""

    cdef public object value
    cdef readonly object id, superstep, total_vertices
    cdef readonly uint64_t degree
    cdef uint64_t sender  # how many vertices before this one have edges
    cdef bint is_awake
    cdef Buffer broadcast  # its message to all its neighbours, encoded, or empty
    cdef Draft draft
    cdef Collector collector
    cdef object outbox, edge_reader, aggregates

    def __cinit__(self, superstep, total_vertices, edge_reader, outbox, aggregates):
        self.superstep, self.total_vertices, self.draft = superstep, total_vertices, Draft()
        self.edge_reader, self.outbox, self.aggregates = edge_reader, outbox, aggregates
        self.collector = <Collector?>outbox.collector

    def __dealloc__(self):
        release(&self.broadcast)

    def __repr__(self):
        return f"<Vertex {self.id!r} in superstep {self.superstep}: {self.value!r}>"

    @property
    def edges(self):
        """The id that each edge out leads to, in input order."""
        return self.edge_reader.of(self.sender, self.degree)[0] if self.degree else ()

    @property
    def weights(self):
        """The weight of each of `edges`: 1 where none was given."""
        return self.edge_reader.of(self.sender, self.degree)[1] if self.degree else ()

    def send(self, to, message):
        """Send a message to a vertex. It arrives in the next superstep, and wakes or creates that vertex."""
        if type(to) is not str and type(to) is not int:
            self.outbox.check_id(to)
        self.collector.add(to, message)
        self.count_sent()

    def send_to_neighbours(self, message):
        """Send a message along every edge out. This is much faster than a `send` for each."""
        cdef Record record
        self.draft.value.size = 0
        self.draft.encoder.put(&self.draft.value, message)
        # A vertex has one broadcast in a superstep. A second message, or a large one, goes along each edge.
        if not self.broadcast.size and self.draft.value.size <= MAX_BROADCAST_BYTES:
            put(&self.broadcast, filled(&self.draft.value))
            return
        for neighbour in self.edges:
            self.draft.set_key(neighbour)
            record = self.draft.record()
            self.collector.add_record(&record)
            self.count_sent()

    cdef inline int count_sent(self) except -1:
        """Count a message, and flush the outbox if it is full."""
        self.collector.pairs += 1
        if self.collector.size_bytes >= self.collector.most_bytes:
            self.outbox.flush()
        return 0

    def vote_to_halt(self):
        """Do not run again until a message comes."""
        self.is_awake = False

    def aggregate(self, name, value):
        """Contribute to one of the program's `aggregates`."""
        self.aggregates.add(name, value)

    def aggregated(self, name, default=None):
        """Return the fold of all that was contributed in the superstep before, or `default` if none was."""
        return self.aggregates.last(name, default)


@cython.final
cdef class Sweep:
    """Calls `compute` for each vertex that is awake or has messages. The others are copied as bytes."""

    cdef readonly uint64_t active  # the vertices that have been computed
    cdef readonly uint64_t senders  # the vertices with edges that have been passed
    cdef readonly uint64_t messages_broadcast
    cdef FrameStream vertices
    cdef Groups inbox
    cdef VertexWriter out
    cdef Vertex vertex
    cdef object compute, combine
    cdef Decoder decoder

    def __cinit__(
        self, vertex_frames, Groups inbox not None, VertexWriter out not None, Vertex vertex not None,
        compute, combine,
    ):
        self.vertices = FrameStream(vertex_frames)
        self.inbox, self.out, self.vertex = inbox, out, vertex
        self.compute, self.combine, self.decoder = compute, combine, Decoder()

    def run(self, Broadcasts broadcasts not None, uint64_t until=<uint64_t>-1):
        """Go on until a pause and return True. Return False at the end, or after `until` senders.

        Each sender that is passed adds its broadcast, which may be empty, to `broadcasts`.
        """
        PyErr_CheckSignals()
        for _ in range(RECORDS_AT_ONCE):
            if self.senders >= until or not (self.vertices.is_open or self.inbox.stream.is_open):
                return False
            self.step(broadcasts)
        return True

    cdef inline int step(self, Broadcasts broadcasts) except -1:
        """Compute or copy the next vertex in the order of ids."""
        cdef Vertex vertex = self.vertex
        cdef int order = compare_next(self.vertices, self.inbox.stream)
        cdef bint is_new = order > 0  # There are messages for a vertex that does not exist yet.
        cdef bint has_messages = order >= 0
        cdef Record* record = &self.inbox.stream.record if is_new else &self.vertices.record
        cdef Span value = record.value
        cdef uint64_t state = 0 if is_new else take_varint(&value)
        vertex.degree, vertex.sender = state >> 1, self.senders
        vertex.broadcast.size = 0
        if has_messages or state & 1:
            self.out.set_id(record)
            vertex.id = key_of(record, self.decoder)
            vertex.value = None if is_new else self.decoder.whole(value)
            vertex.is_awake = True
            if self.compute(vertex, self.take_messages() if has_messages else []) is not None:
                raise TypeError("compute() must return nothing: set vertex.value instead")
            self.out.put_new(vertex.value, vertex.degree, vertex.is_awake)
            self.active += 1
        else:
            self.out.put_stored(record)
        if vertex.degree:
            broadcasts.add(filled(&vertex.broadcast))
            self.senders += 1
            if vertex.broadcast.size:
                self.messages_broadcast += vertex.degree
        return 0 if is_new else self.vertices.advance()

    cdef inline object take_messages(self):
        """Return the present vertex's messages, combined into one if the program can do that."""
        cdef object messages
        cdef Groups inbox = self.inbox
        messages = inbox.take_values(inbox.most_bytes)
        if inbox.is_cut:  # They have outgrown their share of memory, so `overflow` takes them over.
            messages = inbox.overflow(messages, inbox.more)
        if self.combine is None:
            return messages
        remaining = iter(messages)
        combined = next(remaining)
        for message in remaining:
            combined = self.combine(combined, message)
        return [combined]
