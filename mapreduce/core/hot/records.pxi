# Decodes records into Python's keys and values. inline/records.pxd reads and writes their bytes.

from libc.stdint cimport uint64_t, uint8_t

from mapreduce.core.inline.buffers cimport hash_of, span_of
from mapreduce.core.inline.records cimport take_record
from mapreduce.core.native cimport Decoder, Record, Span
from mapreduce.core.native cimport plain_key  # in keys.pxi


cdef inline object key_of(Record* record, Decoder decoder):
    """Return the record's key as an object."""
    return decoder.whole(record.original) if record.original.size else plain_key(record.form)


def read_pairs(bytes frame not None):
    """Return the frame's pairs, with a record repeated as often as its count says."""
    cdef Record record
    cdef Span rest = span_of(frame)
    cdef Decoder decoder = Decoder()
    pairs = []
    while rest.size:
        take_record(&rest, &record)
        for _ in range(record.count):
            pairs.append((key_of(&record, decoder), decoder.whole(record.value)))
    return pairs


def sample_keys(bytes frame not None, uint64_t first, uint64_t stride):
    """Return one key of every `stride` records, and the `first` to give with the next frame.

    `first` is how many records came before this frame. The sampled record is at another place in each window
    of `stride` records, since input that repeats with a period could otherwise hide keys from the sample.
    """
    cdef Record record
    cdef Span rest = span_of(frame)
    cdef Decoder decoder = Decoder()
    cdef uint64_t window
    if not stride:
        raise ValueError("the stride must be positive")
    keys = []
    while rest.size:
        take_record(&rest, &record)
        window = first // stride
        if first % stride == hash_of(Span(<const uint8_t*>&window, 8)) % stride:
            keys.append(key_of(&record, decoder))
        first += 1
    return keys, first
