# Built-in reducers in a map task: a hash table that folds pairs into a state for each key.
#
# A key has an Entry in the table, and for each fold a Cell, which holds its state. Its `original` is the key
# encoded as a value, and is empty if the key is plain, which means that its form gives it back. An Item is a
# view of a value, and a Record is an encoded pair with a count of its repeats.
#
# If keys hardly repeat, the table is kept small for a while, and then a large one gets another trial.

cimport cython
from libc.math cimport isfinite
from libc.stdint cimport int64_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport equal, filled, hash_of, put, release, word_at
from mapreduce.core.inline.keys cimport KEY_STR
from mapreduce.core.inline.python cimport PyList_GET_ITEM, PyUnicode_IS_ASCII, prefetch
from mapreduce.core.inline.strings cimport ascii_span
from mapreduce.core.inline.values cimport VALUE_FLOAT, VALUE_INT, VALUE_NONE, int_value_size
from mapreduce.core.native cimport (
    KEYS_AS_FORMS, Buffer, Collector, Record, Span, Writer, key_of, put_checked_key,
)
from mapreduce.core.native cimport FieldFinder  # in fields.pxi
from mapreduce.core.native cimport (  # in folds.pxi
    Cell, CountFold, Fold, Item, checked_folds, empty_cell, read_item, refusal, view_item,
)
from mapreduce.core.native cimport HAS_VALUE, SumFold  # in sums.pxi
from mapreduce.core.native cimport (  # in waiting.pxi
    WAITING_ITEMS, WaitingRows, is_short_row, waiting_rows_for,
)

from mapreduce.core.errors import BadValue


cdef enum:
    FIRST_ENTRIES = 64
    SPARSE_ENTRIES = 4000
    TRIAL_KEYS = 1 << 16  # If so many keys have hardly repeated, a large table costs more than it saves.
    SMALL_TABLE_BYTES = 256 << 10
    SMALL_TABLES_BETWEEN_TRIALS = 1000
    KEY_COST_BYTES = 112  # a key's KeyPlace, and its share of the entries
    SHORT_FORM_BYTES = 16
    FOLDED_VALUE_BYTES = 8  # what a value counts as having, since it need not be encoded


cdef struct Entry:  # a place in the hash table, which fills half a line of the processor's cache
    uint64_t words[2]  # the start of the form, which for most keys is all of it
    uint32_t form_size
    uint32_t key  # the key's number, from 1, and 0 while the entry is free
    int64_t tally  # twice a sum that its cell has yet to get, plus 1 to tell a sum of zero from none


cdef struct Probe:  # what finds a key's entry
    uint64_t words[2]
    uint64_t digest
    size_t form_size
    int64_t number  # what to add to the key's tally, while the probe waits in the queue


cdef struct KeyPlace:  # where a key's form and original lie in `Folder.keys`
    size_t start
    uint32_t form_size
    uint32_t original_size


cdef inline void set_probe(Probe* probe, Span form) noexcept:
    """Make the probe that finds the key of this form."""
    probe.words[0], probe.words[1], probe.form_size = word_at(form, 0), word_at(form, 8), form.size
    probe.digest = short_digest(probe) if form.size <= SHORT_FORM_BYTES else hash_of(form)


cdef inline void set_text_probe(Probe* probe, Span text) noexcept:
    """Make the probe that finds a str whose form fits in the probe's words."""
    probe.words[0], probe.words[1] = KEY_STR | word_at(text, 0) << 8, word_at(text, 7)
    probe.form_size = text.size + 1
    probe.digest = short_digest(probe)


cdef inline uint64_t short_digest(Probe* probe) noexcept:
    """Return a hash of a form that fits in the probe's words.

    Unlike `hash_of`, it has no branch on the length, which the processor could not predict.
    """
    cdef uint64_t state = (probe.words[0] + probe.form_size) * 0x9E3779B97F4A7C15ULL
    state = (state ^ state >> 32 ^ probe.words[1]) * 0xD6E8FEB86659FD93ULL
    state = (state ^ state >> 32) * 0x9E3779B97F4A7C15ULL
    return state >> 32


cdef inline void fill_entry(Entry* entry, Probe* probe, uint32_t key) noexcept:
    entry.words[0], entry.words[1] = probe.words[0], probe.words[1]
    entry.form_size, entry.key = probe.form_size, key


cdef inline bint is_small(int64_t number) noexcept:
    """Return whether a number fits in a tally, times any count and doubled."""
    return -(1 << 29) < number < 1 << 29


@cython.final
cdef class Folder(Collector):
    """Folds each key's values into a state for each of the `folds`.

    Once it is `over_budget`, and at the end, its owner calls `drain` until that returns False.

    With `weighs_values`, `emitted_bytes` is what a Writer would count, so that folding changes no partition.

    A plain Sum of small integers, or a Count, cannot fail. So with a short key its number waits in a queue
    while the entry is fetched from memory, and then goes to the entry's tally without touching the cell.
    A tuple of numbers waits in the same way, while first its entry and then its cells are fetched.
    """

    cdef list folds
    cdef size_t width  # the number of folds
    cdef FieldFinder finder
    cdef bint is_plain_sum, is_plain_count  # The only fold is a Sum, or a Count, with no field.
    cdef bint cannot_fail  # Each fold takes any number as it is, and no other value has come.
    cdef WaitingRows rows  # None unless the folds take positions in tuples, and all so far have had numbers
    cdef size_t present_fold  # the index of the one that was last given a value
    cdef vector[Entry] memory  # the allocation that `entries` lies in
    cdef Entry* entries
    cdef vector[KeyPlace] places  # for each key, in the order of their coming
    cdef vector[Cell] cells  # `width` for each key, in the same order
    cdef Probe[WAITING_ITEMS] queue
    cdef Buffer keys, state
    cdef size_t mask  # one less than the number of entries
    cdef size_t waiting  # how many probes are in the queue
    cdef size_t drained  # how many keys `drain` has passed on
    cdef size_t budget_bytes  # the size of a large table. `most_bytes` is less while keys hardly repeat.
    cdef size_t small_tables_left  # before a large one is tried again
    cdef uint64_t added  # the number of pairs since the table was last empty
    cdef bint has_tallies
    cdef bint weighs_values

    def __cinit__(self, folds, size_t most_bytes, *, bint weighs_values=False):
        self.key_encoding, self.weighs_values = KEYS_AS_FORMS, weighs_values
        self.folds = checked_folds(folds)
        self.width, self.budget_bytes = len(self.folds), most_bytes
        cdef Fold first = self.fold(0)
        self.finder = FieldFinder(self.fields(), first.folding.part_names)
        if self.width == 1 and first.field is None:
            self.is_plain_sum = type(first) is SumFold and not (<SumFold>first).is_mean
            self.is_plain_count = type(first) is CountFold
        if all([(<Fold>fold).takes_any_number() for fold in self.folds]):
            self.cannot_fail = not self.finder.wanted
            self.rows = waiting_rows_for(self.folds)
        self.new_entries(FIRST_ENTRIES)

    def __init__(self, folds, size_t most_bytes, *, bint weighs_values=False):
        super().__init__(most_bytes, 1 << 16)

    def __dealloc__(self):
        release(&self.keys)
        release(&self.state)

    def fields(self):
        """Return the field that each fold takes from a value, which is None where it takes all of it."""
        return [(<Fold>fold).field for fold in self.folds]

    cdef inline Fold fold(self, size_t index):
        return <Fold>PyList_GET_ITEM(self.folds, index)

    cdef int add(self, key, value) except -1:
        cdef Item item
        cdef Probe probe
        view_item(value, &item)
        if item.tag == VALUE_INT and type(value) is int and type(key) is str and PyUnicode_IS_ASCII(key):
            if self.add_counted(ascii_span(key), item.integer):
                return 0
        self.key.size = self.value.size = self.state.size = 0
        cdef bint plain = put_checked_key(&self.key, key)
        cdef Span form = filled(&self.key)
        if self.rows is not None and is_short_row(value):
            return self.add_row(key, value, plain)
        if self.weighs_values:
            self.encoder.put(&self.value, value)
        self.emitted_bytes += form.size + self.weight_of(self.value.size)
        if plain and self.can_wait(form, &item):
            return self.enqueue(form, &item, 1)
        cdef Entry* entry = self.find_now(&probe, form)
        cdef uint32_t number = entry.key
        if not number:
            if not plain:
                self.encoder.put(&self.state, key)
            number = self.insert(entry, &probe, form, filled(&self.state))
        return self.add_to_each(number - 1, &item, 1)

    cdef int add_row(self, key, value, bint is_plain) except -1:
        """Add a pair as a record, given its key's form in `key`."""
        if not is_plain:
            self.encoder.put(&self.state, key)
        self.encoder.put(&self.value, value)
        cdef Record record = Record(filled(&self.key), filled(&self.state), filled(&self.value), 1)
        return self.add_record(&record)

    cdef int add_counted(self, Span text, int64_t number) except -1:
        cdef bint has_tally = self.is_plain_count or (self.is_plain_sum and is_small(number))
        if not has_tally or text.size >= SHORT_FORM_BYTES:
            return False
        cdef Probe* probe = &self.queue[self.waiting]
        set_text_probe(probe, text)
        self.emitted_bytes += probe.form_size + self.weight_of(int_value_size(number))
        self.enqueue_probe(number, 1)
        return True

    cdef int add_measured(self, Span text, double number) except -1:
        cdef Probe probe
        cdef Item item
        cdef uint8_t[9] encoded
        if self.is_plain_count or self.waiting or text.size >= SHORT_FORM_BYTES:
            return False
        set_text_probe(&probe, text)
        cdef uint32_t key = self.find(&probe, Span(<const uint8_t*>probe.words, probe.form_size)).key
        if not key:
            return False
        encoded[0] = VALUE_FLOAT
        memcpy(&encoded[1], &number, 8)
        read_item(Span(&encoded[0], 9), &item)
        self.emitted_bytes += probe.form_size + self.weight_of(9)
        self.add_to_each(key - 1, &item, 1)
        return True

    cdef int add_encoded(self) except -1:
        cdef Record record = Record(filled(&self.key), Span(NULL, 0), filled(&self.value), 1)
        return self.add_record(&record)

    cdef inline int add_record(self, Record* record) except -1:
        cdef Item item
        cdef Probe probe
        self.emitted_bytes += (record.form.size + self.weight_of(record.value.size)) * record.count
        if self.rows is not None and not record.original.size and record.form.size <= SHORT_FORM_BYTES:
            if self.rows.hold(self.waiting, record.value):
                return self.enqueue_row(record.form, record.count)
        read_item(record.value, &item)
        if not record.original.size and self.can_wait(record.form, &item):
            return self.enqueue(record.form, &item, record.count)
        cdef Entry* entry = self.find_now(&probe, record.form)
        cdef uint32_t number = entry.key
        if not number:
            number = self.insert(entry, &probe, record.form, record.original)
        return self.add_to_each(number - 1, &item, record.count)

    cdef inline size_t weight_of(self, size_t value_bytes) noexcept:
        """Return what a value of this size adds to `emitted_bytes`."""
        return value_bytes if self.weighs_values else FOLDED_VALUE_BYTES

    cdef inline int can_wait(self, Span form, Item* item) except -1:
        """Return whether the pair may go by way of the queue and a tally."""
        if form.size > SHORT_FORM_BYTES:
            return False
        if self.is_plain_sum:
            return item.tag == VALUE_INT and is_small(item.integer)
        return self.is_plain_count and not self.fold(0).is_absent(item)

    cdef inline int enqueue(self, Span form, Item* item, uint32_t count) except -1:
        """Queue a number for this key's tally, and start to fetch its entry from memory."""
        set_probe(&self.queue[self.waiting], form)
        return self.enqueue_probe(item.integer, count)

    cdef inline int enqueue_probe(self, int64_t number, uint32_t count) except -1:
        """Do the rest of `enqueue`, once the next probe of the queue has its key."""
        cdef Probe* probe = &self.queue[self.waiting]
        prefetch(&self.entries[probe.digest & self.mask])
        probe.number = (number if self.is_plain_sum else 1) * <int64_t>count
        self.added += count
        self.waiting += 1
        return self.settle() if self.waiting == WAITING_ITEMS else 0

    cdef inline int enqueue_row(self, Span form, uint32_t count) except -1:
        """Queue the key of the row that has just been held."""
        set_probe(&self.queue[self.waiting], form)
        return self.enqueue_probe(1, count)

    cdef inline Entry* entry_for(self, Probe* probe) except NULL:
        """Return the entry of a queued key, which is inserted if it is new."""
        cdef Span form = Span(<const uint8_t*>probe.words, probe.form_size)
        cdef Entry* entry = self.find(probe, form)
        if entry.key:
            return entry
        self.insert(entry, probe, form, Span(NULL, 0))
        return self.find(probe, form)  # The entries may have moved.

    cdef int settle_rows(self, size_t count) except -1:
        """Add so many queued rows to their keys' cells."""
        cdef size_t[WAITING_ITEMS] first_cells
        cdef size_t index, column, before
        cdef Item* item
        cdef Fold fold
        for index in range(count):
            first_cells[index] = (self.entry_for(&self.queue[index]).key - 1) * self.width
            for column in range(self.width):
                prefetch(&self.cells[first_cells[index] + column])
        for column in range(self.width):
            fold = self.fold(column)
            before = fold.extra_bytes
            for index in range(count):
                item = self.rows.field(index, column)
                if item.tag != VALUE_NONE:
                    fold.add(
                        &self.cells[first_cells[index] + column], item, self.rows.whole(index),
                        self.queue[index].number,
                    )
            self.size_bytes += fold.extra_bytes - before
        return 0

    cdef int settle(self) except -1:
        """Add each queued number to its key's tally, or each queued row to its cells."""
        cdef Probe* probe
        cdef Entry* entry
        cdef size_t index, count = self.waiting
        self.waiting = 0
        if self.rows is not None:
            return self.settle_rows(count)
        for index in range(count):
            probe = &self.queue[index]
            entry = self.entry_for(probe)
            if not -(1LL << 62) < entry.tally < 1LL << 62:  # One more number might overflow it.
                self.flush_tally(entry)
            entry.tally = (entry.tally + 2 * probe.number) | 1
            self.has_tallies = True
        return 0

    cdef inline int flush_tally(self, Entry* entry) except -1:
        """Move an entry's tally into its cell."""
        cdef Cell* cell = &self.cells[entry.key - 1]
        if self.is_plain_count:
            cell.count += entry.tally >> 1
        else:
            cell.flags |= HAS_VALUE
            (<SumFold>self.fold(0)).add_term(cell, entry.tally >> 1, 0)
        entry.tally = 0
        return 0

    cdef int flush_tallies(self) except -1:
        cdef size_t place
        if not self.has_tallies:
            return 0
        for place in range(self.mask + 1):
            if self.entries[place].tally:
                self.flush_tally(&self.entries[place])
        self.has_tallies = False
        return 0

    cdef int add_to_each(self, size_t key, Item* item, uint32_t count) except -1:
        """Add a value to the cell of each fold, for the key of this index."""
        cdef Record record
        self.added += count
        if self.rows is not None and not (item.given == NULL and self.rows.hold(0, item.encoded)):
            self.rows = None  # The queue is empty here.
        self.cannot_fail &= item.tag == VALUE_INT or (item.tag == VALUE_FLOAT and isfinite(item.real))
        if self.cannot_fail:  # Entering a `try` takes as long as several folds do.
            return self.fold_value(key, item, count)
        try:
            if self.finder.wanted:
                self.finder.find_in(item)
            return self.fold_value(key, item, count)
        except Exception as error:
            self.put_key_in(key, &record)
            raise refusal(self.fold(self.present_fold), key_of(&record, self.decoder), error)

    cdef inline int fold_value(self, size_t key, Item* item, uint32_t count) except -1:
        cdef Fold fold
        cdef Cell* cells = &self.cells[key * self.width]
        cdef size_t index, before
        for index in range(self.width):
            self.present_fold, fold = index, self.fold(index)
            before = fold.extra_bytes
            if self.cannot_fail:  # The value is a number, and the fold takes all of it.
                fold.add(&cells[index], item, item, count)
            else:
                fold.add_field(&cells[index], item, self.finder.found[index], count)
            self.size_bytes += fold.extra_bytes - before
        return 0

    cdef inline Entry* find_now(self, Probe* probe, Span form) except NULL:
        """Settle the queue, set the probe, and `find` the key's entry."""
        if self.waiting:  # Of equal keys, such as 1 and 1.0, the first must stand for all.
            self.settle()
        set_probe(probe, form)
        return self.find(probe, form)

    cdef inline Entry* find(self, Probe* probe, Span form) noexcept:
        """Return the key's entry, or the free one where it belongs."""
        cdef size_t place = probe.digest & self.mask
        cdef Entry* entry = &self.entries[place]
        cdef uint64_t differing
        while entry.key:
            # These bits make one branch of three comparisons.
            differing = (entry.words[0] ^ probe.words[0]) | (entry.words[1] ^ probe.words[1])
            differing |= entry.form_size ^ form.size
            if not differing:
                if form.size <= SHORT_FORM_BYTES or equal(self.form_of(entry.key - 1), form):
                    break
            place = (place + 1) & self.mask
            entry = &self.entries[place]
        return entry

    cdef inline Span form_of(self, size_t key) noexcept:
        return Span(self.keys.data + self.places[key].start, self.places[key].form_size)

    cdef inline void put_key_in(self, size_t key, Record* record) noexcept:
        """Set the record's form and original to those of the key of this index."""
        record.form = self.form_of(key)
        record.original = Span(record.form.data + record.form.size, self.places[key].original_size)

    cdef uint32_t insert(self, Entry* entry, Probe* probe, Span form, Span original) except 0:
        """Give a new key this free entry and empty cells, and return its number. The entries may move."""
        if max(form.size, original.size, self.places.size() + 1) > 0xFFFFFFFFU:
            raise MemoryError()
        self.places.push_back(KeyPlace(self.keys.size, form.size, original.size))
        put(&self.keys, form)
        put(&self.keys, original)
        for _ in range(self.width):
            self.cells.push_back(empty_cell())
        cdef uint32_t number = self.places.size()
        fill_entry(entry, probe, number)
        self.size_bytes += KEY_COST_BYTES + form.size + original.size + self.width * sizeof(Cell)
        # Nearly every pair so far has had a new key, so the table is kept small for a while.
        if number == TRIAL_KEYS and self.added < TRIAL_KEYS + TRIAL_KEYS // 16:
            self.most_bytes = min(self.budget_bytes, <size_t>SMALL_TABLE_BYTES)
            self.small_tables_left = SMALL_TABLES_BETWEEN_TRIALS
        # A collision costs a mispredicted branch, so a table that stays in the cache anyway is kept sparse.
        if (8 if self.mask < SPARSE_ENTRIES else 2) * <size_t>number > self.mask:
            self.spread()
        return number

    cdef int spread(self) except -1:
        """Double the number of entries.

        The keys go back in the order of their coming, so that the commonest are found at the first try.
        """
        cdef Probe probe
        cdef size_t key
        self.flush_tallies()
        self.new_entries(2 * (self.mask + 1))
        for key in range(self.places.size()):
            set_probe(&probe, self.form_of(key))
            fill_entry(self.find(&probe, self.form_of(key)), &probe, key + 1)
        return 0

    cdef int new_entries(self, size_t count) except -1:
        """Replace the entries with so many free ones."""
        self.memory.clear()
        self.memory.resize(count + 1)
        # The entries are aligned, so that none spans two lines of the processor's cache.
        self.entries = <Entry*>((<size_t>self.memory.data() | sizeof(Entry) - 1) + 1)
        self.mask, self.has_tallies = count - 1, False
        return 0

    def drain(self, Writer out not None):
        """Move the states to `out`. Return True if `out` became full first, and False once all are moved."""
        cdef Record record
        cdef size_t index
        cdef bint has_more
        cdef Cell* cell
        self.settle()
        self.flush_tallies()
        while self.drained < self.places.size():
            self.state.size, has_more = 0, False
            self.put_key_in(self.drained, &record)
            for index in range(self.width):
                cell = &self.cells[self.drained * self.width + index]
                try:
                    has_more |= self.fold(index).put_state(cell, &self.state)
                except BadValue as error:
                    raise refusal(self.fold(index), key_of(&record, self.decoder), error)
            record.value, record.count = filled(&self.state), 1
            out.append(out.partition_for(&record, hash_of(record.form)), &record)
            out.pairs += 1
            if not has_more:  # A long state goes in several records, so the key may need another turn.
                self.drained += 1
            if out.size_bytes >= out.most_bytes:
                return True
        self.reset()
        return False

    cdef int reset(self) except -1:
        """Forget all keys, and choose the size of the next table."""
        cdef size_t index
        for index in range(self.width):
            self.fold(index).clear()
        if self.small_tables_left:
            self.small_tables_left -= 1
            self.mask = min(self.mask, <size_t>SMALL_TABLE_BYTES // 64 - 1)
        else:
            self.most_bytes = self.budget_bytes
        self.new_entries(self.mask + 1)
        self.places.clear()
        self.cells.clear()
        self.keys.size = self.size_bytes = self.waiting = self.drained = self.added = 0
        return 0


@cython.final
cdef class Checker(Collector):
    """Passes pairs on to `out`, once `trial` has shown that they can be folded.

    The trial's states are thrown away. It serves to raise the error for a bad value in the task that made it,
    which knows the record that it came from.
    """

    cdef Folder trial
    cdef Collector out

    def __cinit__(self, Folder trial not None, Collector out not None):
        self.trial, self.out = trial, out

    def __init__(self, Folder trial, Collector out):
        super().__init__(out.most_bytes, out.most_pairs)

    def fields(self):
        return self.trial.fields()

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
        """Take on the size of `out`, and empty the trial if it is full. Call it after taking from `out`."""
        self.size_bytes = self.out.size_bytes
        return self.trial.reset() if self.trial.size_bytes >= self.trial.most_bytes else 0
