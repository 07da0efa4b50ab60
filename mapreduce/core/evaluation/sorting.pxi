# Sorting and extremes. Each gives positions, so that the same code serves with `key=` and without.

from libc.math cimport isnan
from libc.stdint cimport INT64_MIN, UINT64_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from mapreduce.core.inline.buffers cimport equal, word_at
from mapreduce.core.inline.python cimport leading_zeros, swap_bytes
from mapreduce.core.leaves.evaluator cimport BOOL, FLOAT, INT, LIST, Box, Value
from mapreduce.core.native cimport Span
from mapreduce.core.leaves.evaluator cimport are_of_one_clock  # in calendar.pxi
from mapreduce.core.leaves.evaluator cimport (  # in comparing.pxi
    AFTER, BEFORE, UNORDERED, Order, order_of, other_order_of,
)
from mapreduce.core.leaves.evaluator cimport is_any_tuple  # in instances.pxi
from mapreduce.core.leaves.evaluator cimport add_numbers, are_numbers, op_truediv  # in numbers.pxi
from mapreduce.core.leaves.evaluator cimport is_counter  # in objects.pxi
from mapreduce.core.leaves.evaluator cimport ANY, define  # in operations.pxi
from mapreduce.core.leaves.evaluator cimport make_sequence, position_in  # in sequences.pxi
from mapreduce.core.leaves.evaluator cimport (  # in values.pxi
    Arena, count_in, int_value, is_sequence, is_text, items_in, set_float, set_int, set_none, set_value,
    span_in, tuple_value,
)


cdef enum:
    SHORT_RUN = 6  # So few are sorted by insertion.
    LONG_RUN = 48  # So many are first dealt into buckets by their ranks.
    BUCKET_BITS = 8
    BUCKETS = 1 << BUCKET_BITS
    MAX_SHARED_BYTES = 64  # Finding a longer beginning that texts share would be slow.


cdef struct Ranked:
    uint64_t rank  # If two ranks differ, the lower one's key is first in the order that is wanted.
    Value* key


cdef struct Sorting:
    Ranked* spare
    Order wanted
    bint is_rank_enough  # Keys that have the same rank are tied.
    bint has_failed  # Two keys have no order.


cdef inline bint comes_before(Ranked* one, Ranked* other, Sorting* sorting) noexcept:
    if one.rank != other.rank or sorting.is_rank_enough:
        return one.rank < other.rank
    cdef Order order = other_order_of(one.key, other.key, 0)
    sorting.has_failed |= order == UNORDERED
    return order == sorting.wanted


cdef void merge_sort(Ranked* entries, size_t count, Sorting* sorting) noexcept:
    """Sort stably."""
    cdef size_t index, place = 0, half = count // 2, left = 0, right = half
    cdef Ranked entry
    cdef Ranked* spare = sorting.spare
    cdef bint is_right_next
    if count <= SHORT_RUN:
        for index in range(1, count):
            entry, place = entries[index], index
            while place and comes_before(&entry, &entries[place - 1], sorting):
                entries[place] = entries[place - 1]
                place -= 1
            entries[place] = entry
        return
    merge_sort(entries, half, sorting)
    merge_sort(entries + half, count - half, sorting)
    if sorting.has_failed or not comes_before(&entries[half], &entries[half - 1], sorting):
        return
    memcpy(spare, entries, half * sizeof(Ranked))
    while left < half and right < count:
        is_right_next = comes_before(&entries[right], &spare[left], sorting)
        # Choosing between addresses needs no branch, which the processor could not predict.
        entries[left + right - half] = (&entries[right] if is_right_next else &spare[left])[0]
        right += is_right_next
        left += not is_right_next
    memcpy(entries + left + right - half, spare + left, (half - left) * sizeof(Ranked))


cdef void sort_by_buckets(Ranked* entries, size_t count, Sorting* sorting) noexcept:
    """Sort stably. Each bucket has a narrower range of ranks, so this calls itself at most eight deep."""
    cdef uint64_t least = UINT64_MAX, most = 0
    cdef uint32_t[BUCKETS + 1] places
    cdef size_t index, bucket, start = 0
    if count < LONG_RUN:
        merge_sort(entries, count, sorting)
        return
    for index in range(count):
        least, most = min(least, entries[index].rank), max(most, entries[index].rank)
    if least == most:
        merge_sort(entries, count, sorting)
        return
    cdef int shift = max(64 - leading_zeros(most - least) - BUCKET_BITS, 0)
    memset(places, 0, sizeof(places))
    for index in range(count):
        places[((entries[index].rank - least) >> shift) + 1] += 1
    for bucket in range(BUCKETS):
        places[bucket + 1] += places[bucket]
    for index in range(count):
        bucket = (entries[index].rank - least) >> shift
        sorting.spare[places[bucket]] = entries[index]
        places[bucket] += 1
    memcpy(entries, sorting.spare, count * sizeof(Ranked))
    for bucket in range(BUCKETS):  # Each place has moved on to its bucket's end.
        if places[bucket] > start + 1:
            sort_by_buckets(entries + start, places[bucket] - start, sorting)
        start = places[bucket]


cdef inline Value* head_of(Value* key) noexcept:
    """Return the first item of a tuple, and any other key as it is."""
    return key.to.items if is_any_tuple(key) and key.size else key


cdef inline bint is_own_head(Value* key) noexcept:
    return head_of(key) == key


cdef bint set_ranks(Ranked* entries, size_t count) noexcept:
    """Rank keys by their heads, if those are all of one type. Return whether they are."""
    cdef Value* first = head_of(entries[0].key)
    cdef Value* head
    cdef size_t index, shared = first.size  # the bytes with which all the texts begin
    cdef Value real
    for index in range(count):
        head = head_of(entries[index].key)
        if is_own_head(entries[index].key) != is_own_head(entries[0].key):  # A tuple is beside a scalar.
            return False
        if is_text(first) and is_text(head):
            shared = min(shared, <size_t>head.size)
            while shared and not equal(Span(head.to.text, shared), Span(first.to.text, shared)):
                shared = min(shared - 1, <size_t>MAX_SHARED_BYTES)
        elif first.tag == FLOAT and head.tag == FLOAT and not isnan(head.to.real):
            set_float(&real, head.to.real + 0.0)  # The two zeros are then one.
            entries[index].rank = ~real.to.integer if real.to.integer < 0 else real.to.integer ^ INT64_MIN
        elif (first.tag == INT and head.tag == INT) or are_of_one_clock(first, head):
            entries[index].rank = head.to.integer ^ INT64_MIN
        else:
            return False
    if is_text(first):
        for index in range(count):
            entries[index].rank = swap_bytes(word_at(span_in(head_of(entries[index].key)), shared))
    return True


cdef Ranked* sorted_entries(Arena arena, Value* keys, size_t count, Order wanted) except? NULL:
    """Return an entry for each key, such that each is `wanted` or TIED with the next, or else NULL."""
    cdef Ranked* entries = <Ranked*>arena.allocate(2 * count * sizeof(Ranked))
    cdef size_t index
    for index in range(count):
        entries[index].key = &keys[index]
    cdef bint has_ranks = count > 1 and set_ranks(entries, count)
    if not has_ranks or wanted == AFTER:
        for index in range(count):
            entries[index].rank = ~entries[index].rank if has_ranks else 0
    cdef bint is_rank_enough = has_ranks and not (is_text(keys) or is_any_tuple(keys))
    cdef Sorting sorting = Sorting(entries + count, wanted, is_rank_enough, False)
    sort_by_buckets(entries, count, &sorting)
    if sorting.has_failed:
        return NULL
    return entries


cdef int op_ranking(Arena arena, Value** args, Value* out) except -1:
    """Give the positions of a sequence's items in their sorted order, or in reverse if the second is true."""
    if not (is_sequence(args[0]) and args[1].tag == BOOL):
        return 0
    cdef size_t index, count = count_in(args[0])
    cdef Value* keys = items_in(args[0])
    cdef Ranked* entries = sorted_entries(arena, keys, count, AFTER if args[1].to.integer else BEFORE)
    if not entries:
        return 0
    cdef Value* positions = <Value*>(entries + count)  # The spare entries are as large as values.
    for index in range(count):
        positions[index] = int_value(entries[index].key - keys, INT)
    return make_sequence(arena, LIST, positions, count, out)


cdef int op_top_ranking(Arena arena, Value** args, Value* out) except -1:
    """Do as `op_ranking` does, but give at most as many positions as the third argument."""
    cdef int64_t most = args[2].to.integer
    if not (args[2].tag == INT and most >= 0 and op_ranking(arena, args, out)):
        return 0
    out.to.box.size = min(<int64_t>out.to.box.size, most)
    return 1


cdef int op_median(Arena arena, Value** args, Value* out) except -1:
    if not (is_sequence(args[0]) and count_in(args[0])):
        return 0
    cdef size_t count = count_in(args[0])
    cdef Ranked* entries = sorted_entries(arena, items_in(args[0]), count, BEFORE)
    if not entries:
        return 0
    if count % 2:
        return set_value(out, entries[count // 2].key[0])
    cdef Value total, two = int_value(2, INT)
    cdef Value** middle = [entries[count // 2 - 1].key, entries[count // 2].key]
    cdef Value** halved = [&total, &two]
    return are_numbers(middle) and add_numbers(middle, &total) and op_truediv(arena, halved, out)


cdef int op_picked(Arena arena, Value** args, Value* out) except -1:
    """Give a list of a sequence's items at some positions."""
    if not (is_sequence(args[0]) and is_sequence(args[1])):
        return 0
    cdef size_t index, count = count_in(args[1])
    cdef Value* picked = arena.new_items(count)
    cdef Py_ssize_t position
    for index in range(count):
        position = position_in(&items_in(args[1])[index], count_in(args[0]))
        if position < 0:
            return 0
        picked[index] = items_in(args[0])[position]
    return make_sequence(arena, LIST, picked, count, out)


cdef int op_take_over(Arena arena, Value** args, Value* out) except -1:
    """Give a list the items of another, which is not used again. That is how one is sorted in place."""
    if args[0].tag != LIST or args[1].tag != LIST or args[0].to.box.is_frozen:
        return 0
    cdef Box* box = args[0].to.box
    box.items, box.size, box.capacity = args[1].to.box.items, args[1].to.box.size, args[1].to.box.capacity
    return set_none(out)


cdef inline int set_extreme_position(Value* sequence, Order wanted, Value* out) noexcept:
    cdef size_t index, best = 0
    cdef Order order
    if not (is_sequence(sequence) and count_in(sequence)):
        return 0
    cdef Value* items = items_in(sequence)
    for index in range(1, count_in(sequence)):
        order = order_of(&items[index], &items[best], 0)
        if order == UNORDERED:
            return 0
        if order == wanted:
            best = index
    return set_int(out, best)


cdef int op_position_of_min(Arena arena, Value** args, Value* out) except -1:
    return set_extreme_position(args[0], BEFORE, out)


cdef int op_position_of_max(Arena arena, Value** args, Value* out) except -1:
    return set_extreme_position(args[0], AFTER, out)


cdef inline int set_extreme(Value** args, Order wanted, Value* out) noexcept:
    cdef Value* best = args[0]
    cdef size_t index = 1
    cdef Order order
    while args[index]:
        order = order_of(args[index], best, 0)
        if order == UNORDERED:
            return 0
        if order == wanted:
            best = args[index]
        index += 1
    return set_value(out, best[0])


cdef int op_min(Arena arena, Value** args, Value* out) except -1:
    return set_extreme(args, BEFORE, out)


cdef int op_max(Arena arena, Value** args, Value* out) except -1:
    return set_extreme(args, AFTER, out)


cdef int op_most_common(Arena arena, Value** args, Value* out) except -1:
    if not is_counter(args[0]) or (args[1] and args[1].tag != INT):
        return 0
    cdef Box* counts = args[0].to.box
    cdef Value ranking, descending = int_value(1, BOOL), totals = tuple_value(counts.values, counts.size)
    cdef Value** ranked = [&totals, &descending]
    cdef Value* pair
    cdef Value* items
    cdef size_t index, count = min(max(args[1].to.integer, 0), counts.size) if args[1] else counts.size
    if not op_ranking(arena, ranked, &ranking):
        return 0
    items = items_in(&ranking)
    for index in range(count):
        pair = arena.new_items(2)
        pair[0], pair[1] = counts.items[items[index].to.integer], counts.values[items[index].to.integer]
        items[index] = tuple_value(pair, 2)
    return make_sequence(arena, LIST, items, count, out)


define("ranking", op_ranking, 2, 2)
define("top_ranking", op_top_ranking, 3, 3)
define("picked", op_picked, 2, 2)
define("take_over", op_take_over, 2, 2)
define("position_of_min", op_position_of_min, 1, 1)
define("position_of_max", op_position_of_max, 1, 1)
define("min", op_min, 2, ANY)
define("max", op_max, 2, ANY)
define("statistics.median", op_median, 1, 1)
define(".most_common", op_most_common, 1, 2)
