# A record is a key with a value that it has some number of times in a row. A frame is a run of records.

cdef struct Record:
    Span form
    Span original  # the key as a value, or empty if its form gives it back
    Span value
    uint32_t count


cdef inline int put_record(Buffer* out, Record* record) except -1:
    put_varint(out, record.form.size << 1 | (record.original.size > 0))
    put(out, record.form)
    if record.original.size:
        put_sized(out, record.original)
    put_varint(out, record.count)
    return put_sized(out, record.value)


cdef inline int take_record(Span* rest, Record* record) except -1:
    cdef uint64_t header = take_varint(rest)
    take(rest, header >> 1, &record.form)
    record.original = Span(NULL, 0)
    if header & 1:
        take_sized(rest, &record.original)
    cdef uint64_t count = take_varint(rest)
    if not 0 < count <= 0xFFFFFFFFULL:
        raise DamagedFrame()
    record.count = count
    return take_sized(rest, &record.value)


cdef inline object key_of(Record* record, Decoder decoder):
    return decoder.whole(record.original) if record.original.size else plain_key(record.form)


def read_pairs(bytes frame not None):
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
    """One key of every `stride` records, where `first` records came before this frame. Also their new number.

    It is at another place in each window, or input with a period could hide keys from the sample.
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
