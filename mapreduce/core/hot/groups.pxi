# From a stream of records to what a reducer gets: each key, and a list of its values.
#
# A record is an encoded pair with a count of its repeats. A stream gives those of one key together, and
# `is_open` while it has a present one. native.pxd declares the fields of Groups.

cimport cython
from libc.stdint cimport uint32_t

from mapreduce.core.inline.values cimport is_atom
from mapreduce.core.native cimport Collector, Decoder, Span, Stream, key_of
from mapreduce.core.native cimport TableStream  # in table.pxi


cdef class Gatherer:
    """Decodes and holds the values of one key."""

    cdef int add(self, Span encoded, Decoder decoder) except -1:
        """Add a value, and its memory to `decoder.weight`. Return whether repeats can share it."""
        raise NotImplementedError

    cdef int repeat_last(self, size_t count) except -1:
        """Add the last value so many more times."""
        raise NotImplementedError


@cython.final
@cython.no_gc
cdef class ListGatherer(Gatherer):
    cdef list values

    cdef int add(self, Span encoded, Decoder decoder) except -1:
        value = decoder.whole(encoded)
        self.values.append(value)
        return is_atom(value)

    cdef int repeat_last(self, size_t count) except -1:
        if len(self.values) == 1:
            self.values *= count + 1
        else:
            self.values += self.values[-1:] * count
        return 0


@cython.final
cdef class Groups:
    """Yields each key of a stream with a list of its values.

    If a key's values outgrow `most_bytes`, `overflow(first, more)` is called with those read so far and the
    method `more`, and its result is yielded in place of the list. With no `overflow`, the key is yielded
    again with the next of its values.
    """

    def __cinit__(self, Stream stream not None, size_t most_bytes, overflow=None):
        self.stream, self.most_bytes, self.overflow = stream, most_bytes, overflow
        self.decoder = Decoder()

    def pass_over(self, uint32_t count, Collector bypass not None):
        """Have rare keys sent straight to `bypass`, and not yielded.

        A key is rare if it has only one value, repeated at most `count` times. The stream must be a table's.
        """
        if not isinstance(self.stream, TableStream):
            raise TypeError("only the keys of a table's stream can be passed over")
        self.bypass, self.bypass_up_to = bypass, count

    def __iter__(self):
        return self

    def __next__(self):
        if not self.take_key():
            raise StopIteration
        values = self.take_values(self.most_bytes)
        if self.is_cut and self.overflow is not None:
            return self.key, self.overflow(values, self.more)
        return self.key, values

    cdef int take_key(self) except -1:
        """Set `key` to the next that is to be given out. Return False at the end."""
        while self.bypass is not None and self.stream.is_open and self.is_lone():
            self.bypass.add_record(&self.stream.record)
            self.bypass.pairs += self.stream.record.count
            self.stream.advance()
        if not self.stream.is_open:
            return False
        self.key = key_of(&self.stream.record, self.decoder)
        self.keys += 1
        if self.noted_keys is not None:
            self.noted_keys.append(self.key)
        return True

    def more(self, size_t most_bytes):
        """Return the next list of the present key's values, or None if it has no more."""
        return self.take_values(most_bytes) if self.is_cut and self.stream.is_open else None

    cdef inline bint is_lone(self) noexcept:
        """Return whether the present record is all that its key has, and is one for `bypass`."""
        cdef bint is_only_run = (<TableStream>self.stream).is_only_run()
        return is_only_run and not self.is_cut and self.stream.record.count <= self.bypass_up_to

    cdef list take_values(self, size_t most_bytes):
        """Return the present key's next values, as `gather` finds them."""
        cdef ListGatherer gatherer = ListGatherer.__new__(ListGatherer)
        gatherer.values = []
        self.gather(gatherer, most_bytes)
        return gatherer.values

    cdef inline int gather(self, Gatherer values, size_t most_bytes) except -1:
        """Add the present key's next values, up to about `most_bytes`. Set `is_cut` if it has more."""
        cdef Stream stream = self.stream
        cdef Decoder decoder = self.decoder
        cdef size_t count
        decoder.weight = 0
        while True:
            count = 1
            if values.add(stream.record.value, decoder) and stream.record.count > 1:
                # Repeats can share this object, so each takes only a pointer.
                count = (most_bytes - min(most_bytes, decoder.weight)) // 8 + 1
                count = min(count, <size_t>stream.record.count)
                decoder.weight += 8 * count
                values.repeat_last(count - 1)
            self.pairs += count
            stream.record.count -= count
            if not stream.record.count:
                stream.advance()
                if not stream.is_open or stream.is_new_key:
                    self.is_cut = False
                    return 0
            if decoder.weight > most_bytes:
                self.is_cut = True
                return 0
