# Records grouped by key in memory. The table points into the frames that it was given, and copies nothing.
#
# A record is an encoded pair with a count of its repeats, and a frame is records end to end. Each key has a
# Group, and its values are Runs. To sort, the table orders Places, which stand for the groups.

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from mapreduce.core.inline.buffers cimport equal, hash_of, span_of, take, word_at
from mapreduce.core.inline.keys cimport PREFIX_BYTES, prefix_at
from mapreduce.core.inline.python cimport PyErr_CheckSignals, leading_zeros, prefetch
from mapreduce.core.inline.records cimport take_record
from mapreduce.core.native cimport SLOT_VALUE_BYTES, Decoder, Record, Span, Stream, key_of


cdef enum:
    SMALL_BUCKETS = 1 << 16  # A smaller array grows fourfold, which is cheap and saves rehashing.
    MIN_RADIX_PLACES = 48  # Fewer places are sorted faster by comparing them.
    LOOKAHEAD = 16  # Buckets and groups lie scattered in memory, so they are fetched so many turns ahead.


cdef struct Group:  # a key, and where its values are
    Span form
    Span original  # the key encoded as a value, or empty if its form gives it back
    uint32_t last_run  # the index of its latest Run
    uint32_t run_count


cdef struct Run:  # a value that a key has some number of times in a row
    Span value
    uint32_t count
    uint32_t group


cdef struct Bucket:  # a place in the hash table that finds a key's group, and not a bucket of the shuffle
    uint32_t digest
    uint32_t group  # from 1, and 0 while it is free


ctypedef pair[uint64_t, uint32_t] Place  # a prefix of a group's form to sort by, and the group's index


cdef struct Stretch:  # a range of places whose forms are alike in their first `depth` bytes
    size_t start
    size_t stop
    size_t depth


@cython.final
cdef class Table:
    """Groups the records of frames by key, and gives them as a stream. A key's values stay in order."""

    cdef list frames  # They own the bytes that the groups and runs point into.
    cdef vector[Bucket] buckets
    cdef vector[Group] groups
    cdef vector[Run] runs
    cdef size_t frame_bytes
    cdef readonly size_t key_bytes

    def __cinit__(self):
        self.frames = []
        self.buckets.resize(256)

    def __len__(self):
        return self.groups.size()

    @property
    def run_count(self):
        return self.runs.size()

    @property
    def size_bytes(self):
        return self.size()

    cdef inline size_t size(self) noexcept:
        """Return the bytes that the table takes, with those that sorting it will need."""
        cdef size_t place_bytes = 2 * self.groups.size() * sizeof(Place)  # Sorting takes a spare for each.
        cdef size_t group_bytes = self.groups.capacity() * sizeof(Group) + place_bytes
        cdef size_t run_bytes = self.runs.capacity() * sizeof(Run) + self.runs.size() * sizeof(uint32_t)
        return self.frame_bytes + group_bytes + run_bytes + self.buckets.size() * sizeof(Bucket)

    def add(self, bytes frame not None, size_t start=0, size_t most_bytes=<size_t>-1):
        """Add records from byte `start` until the table outgrows `most_bytes`. Return where it stopped."""
        cdef Record[LOOKAHEAD] records
        cdef uint32_t[LOOKAHEAD] digests
        cdef Bucket bucket
        cdef Span skipped, rest = span_of(frame)
        cdef size_t index, count, added = 0
        take(&rest, start, &skipped)
        self.frames.append(frame)
        self.frame_bytes += rest.size
        while rest.size:
            # A batch is gone over three times, so that what each pass needs is fetched during the one before.
            count = 0
            while rest.size and count < LOOKAHEAD:
                take_record(&rest, &records[count])
                digests[count] = <uint32_t>hash_of(records[count].form)
                prefetch(&self.buckets[digests[count] & (self.buckets.size() - 1)])
                count += 1
            for index in range(count):
                bucket = self.buckets[digests[index] & (self.buckets.size() - 1)]
                if bucket.group and bucket.digest == digests[index]:
                    prefetch(self.groups[bucket.group - 1].form.data)
                    if may_repeat(&records[index]):
                        prefetch(&self.runs[self.groups[bucket.group - 1].last_run])
            for index in range(count):
                self.add_record(&records[index], digests[index])
            added += count
            if added % 1024 == 0 and self.size() - rest.size > most_bytes:
                break
        return len(frame) - rest.size

    cdef inline int add_record(self, Record* record, uint32_t digest) except -1:
        """Add a record to its key's group, as a new run or as a repeat of the last."""
        cdef uint32_t run = self.runs.size()
        cdef size_t mask = self.buckets.size() - 1, place = digest & mask
        cdef Group* group
        cdef Run* last
        if run == 0xFFFFFFFFU:
            raise MemoryError()
        while self.buckets[place].group:
            group = &self.groups[self.buckets[place].group - 1]
            if self.buckets[place].digest == digest and equal(group.form, record.form):
                last = &self.runs[group.last_run]
                if is_repeat(last, record):
                    last.count += record.count
                    return 0
                self.runs.push_back(Run(record.value, record.count, self.buckets[place].group - 1))
                group.last_run = run
                group.run_count += 1
                return 0
            place = (place + 1) & mask
        self.runs.push_back(Run(record.value, record.count, self.groups.size()))
        self.groups.push_back(Group(record.form, record.original, run, 1))
        self.buckets[place] = Bucket(digest, self.groups.size())
        self.key_bytes += record.form.size + record.original.size
        return self.spread() if 2 * self.groups.size() > mask else 0

    cdef int spread(self) except -1:
        """Move to a larger array of buckets."""
        cdef vector[Bucket] wider
        cdef Bucket bucket
        cdef size_t growth = 4 if self.buckets.size() < SMALL_BUCKETS else 2
        cdef size_t place, mask = growth * self.buckets.size() - 1
        wider.resize(mask + 1)
        for bucket in self.buckets:
            if bucket.group:
                place = bucket.digest & mask
                while wider[place].group:
                    place = (place + 1) & mask
                wider[place] = bucket
        self.buckets.swap(wider)
        return 0

    def census(self, uint64_t least, uint64_t one_in):
        """Return the number of pairs, and (hash, key, pairs) for each large key.

        A key is large if it has at least `least` pairs, and at least one in `one_in` of them all.
        """
        cdef vector[uint64_t] repeats
        cdef uint64_t pairs, total = self.runs.size()
        cdef size_t index
        cdef Record record
        repeats.resize(self.groups.size())
        for index in range(self.runs.size()):
            if self.runs[index].count > 1:  # Every run is counted once already. This saves a scattered write.
                repeats[self.runs[index].group] += self.runs[index].count - 1
                total += self.runs[index].count - 1
        least = max(least, total // max(one_in, <uint64_t>1))
        common = []
        for index in range(self.groups.size()):
            pairs = self.groups[index].run_count + repeats[index]
            if pairs >= least:
                record.form, record.original = self.groups[index].form, self.groups[index].original
                common.append((hash_of(record.form), key_of(&record, Decoder()), pairs))
        return total, common

    def as_added(self):
        """Return a stream with the keys in the order in which they first came."""
        cdef TableStream stream = TableStream(self)
        return stream.start()

    def in_order(self, reorder=None):
        """Return a stream in key order.

        `reorder` is given the keys in that order, and returns their indices in the order that is wanted
        instead.
        """
        cdef TableStream stream = TableStream(self)
        cdef vector[Place] ordered
        cdef Record record
        cdef Place place
        cdef Decoder decoder = Decoder()
        self.sort_places(stream.places)
        if reorder is not None:
            keys = []
            for place in stream.places:
                record.form = self.groups[place.second].form
                record.original = self.groups[place.second].original
                keys.append(key_of(&record, decoder))
            indices = list(reorder(keys))
            if sorted(indices) != list(range(len(keys))):
                raise ValueError("an order has each key once")
            for index in indices:
                ordered.push_back(stream.places.at(index))
            stream.places.swap(ordered)
        return stream.start()

    cdef int sort_places(self, vector[Place]& places) except -1:
        """Sort the places by their groups' forms.

        It goes by a few bytes of each form at a time, so that most comparisons are of two integers.
        """
        cdef vector[Stretch] unsorted
        cdef vector[Place] spare
        cdef Stretch stretch
        cdef size_t index, start
        unsorted.push_back(Stretch(0, places.size(), 0))
        while not unsorted.empty():
            PyErr_CheckSignals()
            stretch = unsorted.back()
            unsorted.pop_back()
            for index in range(stretch.start, stretch.stop):
                places[index].first = prefix_at(self.groups[places[index].second].form, stretch.depth)
            radix_sort(places, spare, stretch.start, stretch.stop)
            start = stretch.start
            for index in range(stretch.start + 1, stretch.stop + 1):
                if index == stretch.stop or places[index].first != places[start].first:
                    if index - start > 1:  # These tie so far, so their next bytes must decide.
                        unsorted.push_back(Stretch(start, index, stretch.depth + PREFIX_BYTES))
                    start = index
        return 0


cdef inline bint may_repeat(Record* record) noexcept:
    """Return whether the record is likely to repeat its key's last value.

    A look at that value waits for memory, so it is taken only where it is likely to pay.
    """
    return record.value.size <= 2 or record.count > 1


cdef inline bint is_repeat(Run* last, Record* record) noexcept:
    """Return whether the record can be counted into this run."""
    return (
        may_repeat(record)
        and SLOT_VALUE_BYTES >= record.value.size == last.value.size
        and last.count <= 0xFFFFFFFFU - record.count
        and word_at(last.value, 0) == word_at(record.value, 0)
    )


cdef int radix_sort(vector[Place]& places, vector[Place]& spare, size_t start, size_t stop) except -1:
    """Sort a range of places by their prefixes.

    It divides them by the first eight bits in which they differ, and then sorts each share.
    """
    cdef uint32_t[257] edges  # where each digit's share begins, once they are divided
    cdef uint64_t differing = 0
    cdef size_t index, digit
    if stop - start < MIN_RADIX_PLACES:
        sort(places.begin() + start, places.begin() + stop)
        return 0
    for index in range(start, stop):
        differing |= places[index].first ^ places[start].first
    if not differing:
        return 0
    cdef int shift = max(0, 56 - leading_zeros(differing))
    for digit in range(257):
        edges[digit] = 0
    for index in range(start, stop):
        edges[places[index].first >> shift & 0xFF] += 1
    for digit in range(256):
        edges[digit + 1] += edges[digit]
    spare.assign(places.begin() + start, places.begin() + stop)
    for index in range(stop - start):
        digit = spare[index].first >> shift & 0xFF
        edges[digit] -= 1
        places[start + edges[digit]] = spare[index]
    for digit in range(256):
        if edges[digit + 1] - edges[digit] > 1:
            radix_sort(places, spare, start + edges[digit], start + edges[digit + 1])
    return 0


@cython.final
cdef class TableStream(Stream):
    """Gives a table's records, group by group."""

    cdef Table table
    cdef vector[Place] places  # the groups in the order that is wanted, until `start`
    cdef vector[uint32_t] order  # the indices of the runs, group after group
    cdef size_t position  # in `order`
    cdef uint32_t group  # of the present record

    def __cinit__(self, Table table not None):
        cdef size_t group
        self.table = table
        self.places.reserve(table.groups.size())
        for group in range(table.groups.size()):
            self.places.push_back(Place(0, group))

    cdef TableStream start(self):
        """List the runs in the order of `places`, move to the first, and return this stream.

        Unlike a chain of links, a list can be fetched ahead.
        """
        cdef vector[uint32_t] starts
        cdef Place place
        cdef uint32_t run, total = 0
        self.order.resize(self.table.runs.size())
        if self.order.size() == self.table.groups.size():  # Then each run has its group's number.
            for run in range(self.order.size()):
                self.order[run] = self.places.at(run).second
        else:
            starts.resize(self.table.groups.size())
            for place in self.places:
                starts[place.second] = total
                total += self.table.groups[place.second].run_count
            for run in range(self.order.size()):
                self.order[starts[self.table.runs[run].group]] = run
                starts[self.table.runs[run].group] += 1
        self.places.clear()
        self.places.shrink_to_fit()
        self.advance()
        return self

    cdef inline Run* run_at(self, size_t position) noexcept:
        return &self.table.runs[self.order[position]]

    cdef int advance(self) except -1:
        """Make the next run the present `record`, or clear `is_open` at the end."""
        cdef Group* group
        cdef Run* run
        self.is_open = self.position < self.order.size()
        if not self.is_open:
            return 0
        # These stay here, since GCC would drop a call to a function that does nothing but prefetch.
        if self.position + 3 * LOOKAHEAD < self.order.size():
            prefetch(self.run_at(self.position + 3 * LOOKAHEAD))
            run = self.run_at(self.position + 2 * LOOKAHEAD)
            prefetch(run.value.data)
            prefetch(&self.table.groups[run.group].form)
            prefetch(&self.table.groups[run.group].original.size)
            group = &self.table.groups[self.run_at(self.position + LOOKAHEAD).group]
            prefetch(group.form.data)
            prefetch(group.form.data + group.form.size // 2)
        run = self.run_at(self.position)
        self.is_new_key = self.position == 0 or run.group != self.group
        if self.is_new_key:
            group = &self.table.groups[run.group]
            self.record.form, self.record.original, self.group = group.form, group.original, run.group
        self.record.value, self.record.count = run.value, run.count
        self.position += 1
        return 0

    cdef inline bint is_only_run(self) noexcept:
        """Return whether the present record is all that its key has."""
        return self.table.groups[self.group].run_count == 1
