# Built-in reducers at both ends of the shuffle: pairs into states for each key, and states into results.

cdef enum:
    FIRST_ENTRIES = 64
    TRIAL_KEYS = 1 << 16  # If so many have hardly repeated, a large table costs more than it saves.
    SMALL_TABLE_BYTES = 256 << 10
    SMALL_TABLES_BETWEEN_TRIALS = 1000
    KEY_COST_BYTES = 64  # its place, and its share of the entries


cdef struct Entry:
    uint64_t word  # the start of the form, which is all of most
    uint32_t form_size
    uint32_t key  # from 1, and 0 while it is free


cdef struct KeyPlace:
    uint64_t digest
    size_t start
    uint32_t form_size
    uint32_t original_size


cdef list checked_folds(folds):
    checked = [<Fold?>fold for fold in folds]
    if not checked or None in checked:
        raise ValueError("expected some folds")
    return checked


cdef object refusal(Fold fold, key, error):
    if isinstance(error, (MemoryError, DamagedFrame, OSError)):
        return error
    reason = error if isinstance(error, BadPair) else f"{type(error).__name__}: {error}"
    return BadValue(f"{fold.label} cannot take a value of key {short_repr(key)}: {reason}")


@cython.final
cdef class Folder(Collector):
    """Once it is `over_budget`, and at the end, its owner calls `drain` until that returns False."""

    cdef list folds
    cdef size_t width
    cdef bint is_plain_sum  # Word counts are common enough to have a path of their own.
    cdef vector[Entry] entries
    cdef vector[KeyPlace] places
    cdef vector[Cell] cells
    cdef Buffer keys, form, state
    cdef size_t mask, drained, budget_bytes, small_tables_left
    cdef uint64_t added  # since it was last empty

    def __cinit__(self, folds, size_t most_bytes):
        self.folds = checked_folds(folds)
        self.width, self.budget_bytes = len(self.folds), most_bytes
        self.is_plain_sum = self.width == 1 and type(self.folds[0]) is SumFold and self.fold(0).field is None
        self.entries.resize(FIRST_ENTRIES)
        self.mask = FIRST_ENTRIES - 1

    def __init__(self, folds, size_t most_bytes):
        super().__init__(most_bytes, 4096)

    def __dealloc__(self):
        release(&self.keys)
        release(&self.form)
        release(&self.state)

    cdef inline Fold fold(self, size_t index):
        return <Fold>PyList_GET_ITEM(self.folds, index)

    cdef int add(self, key, value) except -1:
        cdef Item item
        self.form.size = self.state.size = 0
        cdef bint plain = put_checked_key(&self.form, key)
        cdef Span form = filled(&self.form)
        cdef uint64_t digest = hash_of(form)
        cdef Entry* entry = self.find(form, digest)
        cdef uint32_t number = entry.key
        if not number:
            if not plain:
                self.encoder.put(&self.state, key)
            number = self.insert(entry, form, filled(&self.state), digest)
        view_item(value, &item)
        return self.add_item(number - 1, &item, 1)

    cdef int add_record(self, Record* record) except -1:
        cdef Item item
        cdef uint64_t digest = hash_of(record.form)
        cdef Entry* entry = self.find(record.form, digest)
        cdef uint32_t number = entry.key or self.insert(entry, record.form, record.original, digest)
        read_item(record.value, &item)
        return self.add_item(number - 1, &item, record.count)

    cdef inline int add_item(self, size_t key, Item* item, uint32_t count) except -1:
        cdef Cell* cell = &self.cells[key * self.width]
        cdef Wide total = 0
        self.added += count
        if self.is_plain_sum and item.tag == VALUE_INT and not cell.exponent:
            if not add_overflows(cell.total, <Wide>item.integer * count, &total):
                cell.total, cell.count, cell.flags = total, cell.count + count, cell.flags | HAS_VALUE
                return 0
        return self.add_to_each(key, item, count)

    cdef int add_to_each(self, size_t key, Item* item, uint32_t count) except -1:
        cdef Record record
        cdef Fold fold = None
        cdef size_t index, before
        try:
            for index in range(self.width):
                fold = self.fold(index)
                before = fold.extra_bytes
                fold.add_field(&self.cells[key * self.width + index], item, count)
                self.size_bytes += fold.extra_bytes - before
        except Exception as error:
            self.name_key(key, &record)
            raise refusal(fold, key_of(&record, self.decoder), error)
        return 0

    cdef inline Entry* find(self, Span form, uint64_t digest) noexcept:
        """The key's entry, or the free one where it belongs."""
        cdef uint64_t word = word_at(form, 0)
        cdef size_t place = digest & self.mask
        cdef Entry* entry = &self.entries[place]
        while entry.key:
            if entry.word == word and entry.form_size == form.size:
                if form.size <= 8 or equal(self.form_of(entry.key - 1), form):
                    break
            place = (place + 1) & self.mask
            entry = &self.entries[place]
        return entry

    cdef inline Span form_of(self, size_t key) noexcept:
        return Span(self.keys.data + self.places[key].start, self.places[key].form_size)

    cdef inline void name_key(self, size_t key, Record* record) noexcept:
        record.form = self.form_of(key)
        record.original = Span(record.form.data + record.form.size, self.places[key].original_size)

    cdef uint32_t insert(self, Entry* entry, Span form, Span original, uint64_t digest) except 0:
        if (form.size | original.size | self.places.size() + 1) >> 32:
            raise MemoryError()
        self.places.push_back(KeyPlace(digest, self.keys.size, form.size, original.size))
        put(&self.keys, form)
        put(&self.keys, original)
        for _ in range(self.width):
            self.cells.push_back(Cell(0, 0, 0, 0, 0))
        cdef uint32_t number = self.places.size()
        entry[0] = Entry(word_at(form, 0), form.size, number)
        self.size_bytes += KEY_COST_BYTES + form.size + original.size + self.width * sizeof(Cell)
        if number == TRIAL_KEYS and self.added < TRIAL_KEYS + TRIAL_KEYS // 16:
            self.most_bytes = min(self.budget_bytes, <size_t>SMALL_TABLE_BYTES)
            self.small_tables_left = SMALL_TABLES_BETWEEN_TRIALS
        if 2 * <size_t>number > self.mask:
            self.spread()
        return number

    cdef int spread(self) except -1:
        cdef size_t key, place
        self.entries.assign(2 * (self.mask + 1), Entry(0, 0, 0))
        self.mask = self.entries.size() - 1
        for key in range(self.places.size()):
            place = self.places[key].digest & self.mask
            while self.entries[place].key:
                place = (place + 1) & self.mask
            self.entries[place] = Entry(word_at(self.form_of(key), 0), self.places[key].form_size, key + 1)
        return 0

    def drain(self, Writer out not None):
        """Moves states to `out`. Returns True if that has become full first."""
        cdef Record record
        cdef size_t index
        cdef bint has_more
        cdef Cell* cell
        while self.drained < self.places.size():
            self.state.size, has_more = 0, False
            for index in range(self.width):
                cell = &self.cells[self.drained * self.width + index]
                has_more |= self.fold(index).put_state(cell, &self.state)
            self.name_key(self.drained, &record)
            record.value, record.count = filled(&self.state), 1
            out.append(out.partition_for(&record, self.places[self.drained].digest), &record)
            out.pairs += 1
            self.drained += not has_more
            if out.size_bytes >= out.most_bytes:
                return True
        self.empty()
        return False

    cdef int empty(self) except -1:
        cdef size_t index
        for index in range(self.width):
            self.fold(index).clear()
        if self.small_tables_left:
            self.small_tables_left -= 1
            self.mask = min(self.mask, <size_t>SMALL_TABLE_BYTES // 32 - 1)
        else:
            self.most_bytes = self.budget_bytes
        self.entries.assign(self.mask + 1, Entry(0, 0, 0))
        self.places.clear()
        self.cells.clear()
        self.keys.size = self.size_bytes = self.drained = self.added = 0
        return 0


@cython.final
cdef class Checker(Collector):
    """Passes pairs on to `out`, once `trial` has shown that they can be folded."""

    cdef Folder trial
    cdef Collector out

    def __cinit__(self, Folder trial not None, Collector out not None):
        self.trial, self.out = trial, out

    def __init__(self, Folder trial, Collector out):
        super().__init__(out.most_bytes, out.most_pairs)

    cdef int add(self, key, value) except -1:
        self.trial.add(key, value)
        self.out.add(key, value)
        self.out.pairs += 1
        return self.catch_up()

    cdef int add_record(self, Record* record) except -1:
        self.trial.add_record(record)
        self.out.add_record(record)
        self.out.pairs += record.count
        return self.catch_up()

    cpdef int catch_up(self) except -1:
        """Call it when pairs have been taken from `out`."""
        self.size_bytes = self.out.size_bytes
        return self.trial.empty() if self.trial.size_bytes >= self.trial.most_bytes else 0


@cython.final
cdef class Results:
    """Yields each key of a stream of states, with its result: a dict if the folds have `names`."""

    cdef Stream stream
    cdef list folds
    cdef tuple names
    cdef vector[Cell] cells
    cdef Decoder decoder
    cdef readonly uint64_t keys

    def __cinit__(self, Stream stream not None, folds, tuple names):
        self.stream, self.folds, self.names, self.decoder = stream, checked_folds(folds), names, Decoder()
        self.cells.resize(len(self.folds))

    def __iter__(self):
        return self

    def __next__(self):
        cdef Stream stream = self.stream
        cdef Fold fold = None
        cdef Span rest
        cdef size_t index
        if not stream.is_open:
            raise StopIteration
        key = key_of(&stream.record, self.decoder)
        self.keys += 1
        result = None if self.names is None else {}
        try:
            while True:
                for _ in range(stream.record.count):
                    rest = stream.record.value
                    for index in range(self.cells.size()):
                        fold = <Fold>PyList_GET_ITEM(self.folds, index)
                        fold.merge(&self.cells[index], &rest)
                    if rest.size:
                        raise DamagedFrame()
                stream.advance()
                if not stream.is_open or stream.is_new_key:
                    break
            for index in range(self.cells.size()):
                fold = <Fold>PyList_GET_ITEM(self.folds, index)
                if self.names is None:
                    result = fold.result(&self.cells[index])
                else:
                    result[self.names[index]] = fold.result(&self.cells[index])
                if self.cells[index].extra:
                    fold.clear()
                self.cells[index] = Cell(0, 0, 0, 0, 0)
        except (BadValue, OverflowError) as error:
            raise refusal(fold, key, error)
        return key, result
