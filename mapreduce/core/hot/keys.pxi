# Keys as bytes. Equal keys have one form, and forms compare in key order.
# docs/reference/encoding.md has the format.
#
# A key is plain if its form gives it back: None, an int, a str, bytes, or a tuple of those. Any other key
# travels beside its form, as a value.

from libc.math cimport fabs, floor, isfinite, isnan, ldexp
from libc.stdint cimport int64_t, uint32_t, uint64_t

from mapreduce.core.inline.buffers cimport (
    bytes_of, filled, find_byte, hash_of, invert_from, put, put_big_endian, put_byte, release, span_of, take,
    take_byte, word_at,
)
from mapreduce.core.inline.keys cimport (
    KEY_BYTES, KEY_DATE, KEY_DATETIME, KEY_END, KEY_INFINITY, KEY_MINUS_INFINITY, KEY_MORE, KEY_NAN, KEY_NONE,
    KEY_SET, KEY_STR, KEY_TUPLE, KEY_ZERO, partition_by_hash, put_small_integer, put_string,
)
from mapreduce.core.inline.python cimport PyLong_AsLongLongAndOverflow, PyUnicode_IS_ASCII
from mapreduce.core.inline.strings cimport ascii_span, text_of, utf8_of
from mapreduce.core.inline.times cimport clock_microseconds, offset_microseconds, time_zone_of
from mapreduce.core.native cimport Buffer, DamagedFrame, Span
from mapreduce.core.native cimport is_zone_info  # in values.pxi

from datetime import date, datetime, timezone
from decimal import Decimal

from mapreduce.core import forms
from mapreduce.core.errors import BadKey


cdef extern from *:
    ctypedef unsigned long long DoubleWord "unsigned __int128"


cdef enum:
    LONG_INTEGER = 9  # An integer of this many bytes or more has its length after its tag.
    MAX_KEY_DEPTH = 100
    SHORT_DECIMAL_DIGITS = 18  # So many always fit in a signed 64-bit integer.


cdef inline int put_key(Buffer* out, key) except -1:
    """Write the key's form, and return whether the key is plain.

    A string that is the whole key needs no zero byte to end it, so its own zero bytes need no escapes.
    """
    if type(key) is str and PyUnicode_IS_ASCII(key):
        put_byte(out, KEY_STR)
        put(out, ascii_span(key))
        return True
    return put_part(out, key, 0)


cdef inline int put_checked_key(Buffer* out, key) except -1:
    """Do as `put_key` does, but name the whole key in the error if a part of it cannot be a key."""
    if type(key) is str or type(key) is int:
        return put_key(out, key)
    try:
        return put_key(out, key)
    except BadKey as error:
        raise error.within(key) from None


cdef int put_part(Buffer* out, key, int depth) except -1:
    """Write the form of a key, or at a depth above 0 of a part of one. Return whether it is plain."""
    cdef int plain = True
    if type(key) is str and PyUnicode_IS_ASCII(key):
        put_string(out, KEY_STR, ascii_span(key), depth)
    elif type(key) is int:
        put_integer(out, key)
    elif type(key) is str or type(key) is bytes:
        data = utf8_of(key) if type(key) is str else key
        put_string(out, KEY_STR if type(key) is str else KEY_BYTES, span_of(data), depth)
    elif key is None:
        put_byte(out, KEY_NONE)
    elif type(key) is tuple:
        plain = put_parts(out, KEY_TUPLE, key, depth)
    else:
        put_unusual(out, key, depth)
        plain = False
    return plain


cdef int put_unusual(Buffer* out, key, int depth) except -1:
    """Write the form of a key whose type is not plain. Python takes the rarer types apart."""
    if type(key) is float:
        return put_real(out, key)
    if type(key) is bool:
        return put_small_integer(out, key is True)
    if type(key) is date:
        return put_parts(out, KEY_DATE, (key.toordinal(),), depth)
    if type(key) is datetime:
        return put_datetime(out, key, depth)
    if type(key) is Decimal and put_short_decimal(out, key):
        return 0
    kind, content = forms.decompose(key)
    if kind is forms.Kind.SAME:
        return put_part(out, content, depth)
    if kind is forms.Kind.RATIO:
        return put_ratio(out, content[0], content[1])
    if kind == KEY_SET:
        return put_members(out, content, depth)
    return put_parts(out, kind, tuple(content), depth)


cdef int put_datetime(Buffer* out, moment, int depth) except -1:
    """Write a datetime's form, with the parts that `forms.decompose` gives for one of a subclass."""
    check_key_depth(depth)
    cdef int64_t microseconds = clock_microseconds(moment)
    zone = time_zone_of(moment)
    if zone is None:
        offset = None
    elif type(zone) is timezone or is_zone_info(zone):
        offset = zone.utcoffset(moment)  # This is quicker, but only the datetime would check the answer.
    else:
        offset = moment.utcoffset()
    if offset is not None:
        microseconds -= offset_microseconds(offset)
    put_byte(out, KEY_DATETIME)
    put_small_integer(out, offset is not None)
    put_small_integer(out, microseconds)
    put_small_integer(out, 0)  # the nanoseconds
    return put_byte(out, KEY_END)


cdef int put_short_decimal(Buffer* out, number) except -1:
    """Write a Decimal's form if its text is only a few digits, a sign and a point. Return whether it is."""
    cdef int64_t numerator = 0, denominator = 1
    cdef int character, digits = 0, sign = 1
    cdef bint is_past_point = False
    text = str(number)
    cdef Span rest = ascii_span(text)
    while rest.size:
        character = take_byte(&rest)
        if character == ord("-"):
            sign = -1
        elif character == ord("."):
            is_past_point = True
        elif ord("0") <= character <= ord("9") and digits < SHORT_DECIMAL_DIGITS:
            digits += 1
            numerator = 10 * numerator + (character - ord("0"))
            if is_past_point:
                denominator *= 10
        else:
            return False
    put_small_ratio(out, sign * numerator, denominator)
    return True


cdef int put_members(Buffer* out, members, int depth) except -1:
    """Write the form of a frozenset, with its members in key order.

    Each is encoded only once, or the time would double with each level of nesting.
    """
    check_key_depth(depth)
    put_byte(out, KEY_SET)
    cdef size_t start = out.size
    encoded = []
    for member in members:
        put_part(out, member, depth + 1)
        encoded.append(bytes_of(Span(out.data + start, out.size - start)))
        out.size = start
    for form in sorted(encoded):
        put(out, span_of(form))
    return put_byte(out, KEY_END)


cdef inline int check_key_depth(int depth) except -1:
    if depth == MAX_KEY_DEPTH:
        raise BadKey(f"a key cannot be nested more than {MAX_KEY_DEPTH} deep")
    return 0


cdef int put_parts(Buffer* out, int tag, tuple parts, int depth) except -1:
    """Write a tag, the form of each part and an end. Return whether all the parts are plain."""
    cdef int plain = True
    check_key_depth(depth)
    put_byte(out, tag)
    for part in parts:
        plain &= put_part(out, part, depth + 1)
    put_byte(out, KEY_END)
    return plain


cdef int put_integer(Buffer* out, number) except -1:
    """Write the form of an int of any size."""
    cdef int sign
    cdef int64_t small = PyLong_AsLongLongAndOverflow(number, &sign)
    if not sign:
        return put_small_integer(out, small)
    cdef size_t size = (number.bit_length() + 7) // 8
    put_byte(out, KEY_ZERO + sign * <int>min(size, <size_t>LONG_INTEGER))
    cdef size_t start = out.size
    if size >= LONG_INTEGER:
        put_big_endian(out, size, 8)
    data = abs(number).to_bytes(size, "big")
    put(out, span_of(data))
    if sign < 0:
        invert_from(out, start)
    return 0


cdef int put_real(Buffer* out, double number) except -1:
    """Write a float's form, as `put_ratio` would, but without Python's integers where it can."""
    if isnan(number):
        return put_byte(out, KEY_NAN)
    if not isfinite(number):
        return put_byte(out, KEY_INFINITY if number > 0 else KEY_MINUS_INFINITY)
    cdef double fraction = ldexp(fabs(number) - floor(fabs(number)), 64)
    # The whole part is too large for C's integers, or the fraction needs more than 64 binary places.
    if fabs(number) >= ldexp(1, 62) or fraction != floor(fraction):
        numerator, denominator = float(number).as_integer_ratio()
        return put_ratio(out, numerator, denominator)
    put_small_integer(out, <int64_t>floor(number))
    if fraction:
        put_byte(out, KEY_MORE)
        put_big_endian(out, <uint64_t>fraction if number > 0 else 0 - <uint64_t>fraction, 8)
    return 0


cdef int put_ratio(Buffer* out, numerator, denominator) except -1:
    """Write the form of an exact fraction.

    That is its floor, then 64 binary places, then what is left as a continued fraction, which always ends.
    """
    cdef size_t start
    cdef bint descending = True  # A larger term in an odd place makes the number smaller.
    whole, numerator = divmod(numerator, denominator)
    put_integer(out, whole)
    if not numerator:
        return 0
    places, numerator = divmod(numerator << 64, denominator)
    put_byte(out, KEY_MORE)
    put_big_endian(out, places, 8)
    if not numerator:
        return 0
    put_byte(out, KEY_MORE)
    while denominator:
        start = out.size
        if numerator:
            term, rest = divmod(denominator, numerator)
            put_integer(out, term)
        else:
            put_byte(out, KEY_INFINITY)
            rest = 0
        if descending:
            invert_from(out, start)
        numerator, denominator, descending = rest, numerator, not descending
    return 0


cdef int put_small_ratio(Buffer* out, int64_t numerator, int64_t denominator) except -1:
    """Do as `put_ratio` does, without Python's integers."""
    cdef size_t start
    cdef bint descending = True
    cdef int64_t whole = numerator // denominator, rest = numerator % denominator
    if rest < 0:  # C's division rounds towards zero.
        whole, rest = whole - 1, rest + denominator
    put_small_integer(out, whole)
    if not rest:
        return 0
    cdef DoubleWord shifted = <DoubleWord>rest << 64
    cdef uint64_t places = shifted // <DoubleWord>denominator
    put_byte(out, KEY_MORE)
    put_big_endian(out, places, 8)
    numerator = shifted - <DoubleWord>places * <DoubleWord>denominator
    if not numerator:
        return 0
    put_byte(out, KEY_MORE)
    while denominator:
        start = out.size
        if numerator:
            put_small_integer(out, denominator // numerator)
            rest = denominator % numerator
        else:
            put_byte(out, KEY_INFINITY)
            rest = 0
        if descending:
            invert_from(out, start)
        numerator, denominator, descending = rest, numerator, not descending
    return 0


cdef inline object plain_key(Span form):
    """Return the plain key that has this form."""
    cdef Span rest = form
    cdef int tag = take_byte(&rest)
    if tag == KEY_STR:
        return text_of(rest)
    if tag == KEY_BYTES:
        return bytes_of(rest)
    key = take_part(tag, &rest, 0)
    if rest.size:
        raise DamagedFrame()
    return key


cdef object take_part(int tag, Span* rest, int depth):
    """Take the rest of a plain key's part, whose tag is taken already."""
    if tag == KEY_STR or tag == KEY_BYTES:
        return take_string(tag, rest)
    if KEY_ZERO - LONG_INTEGER <= tag <= KEY_ZERO + LONG_INTEGER:
        return take_integer(rest, abs(tag - KEY_ZERO), tag < KEY_ZERO)
    if tag == KEY_NONE:
        return None
    if tag != KEY_TUPLE or depth == MAX_KEY_DEPTH:
        raise DamagedFrame()
    parts = []
    tag = take_byte(rest)
    while tag != KEY_END:
        parts.append(take_part(tag, rest, depth + 1))
        tag = take_byte(rest)
    return tuple(parts)


cdef object take_string(int tag, Span* rest):
    """Take a str or bytes that is inside another key, and undo its escapes."""
    cdef Span piece
    cdef list pieces = None
    while True:
        take(rest, <uint64_t>find_byte(rest[0], 0), &piece)
        take_byte(rest)
        if word_at(rest[0], 0) & 0xFF != KEY_MORE:  # A zero byte ends the string unless KEY_MORE follows it.
            break
        take_byte(rest)
        pieces = pieces or []
        pieces.append(bytes_of(piece))
    if pieces:
        data = b"\0".join([*pieces, bytes_of(piece)])
        piece = span_of(data)
    return text_of(piece) if tag == KEY_STR else bytes_of(piece)


cdef uint64_t take_big_endian(Span* rest, int size, bint inverted) except? 0xDEAD:
    """Take a number of `size` bytes, highest first, with their bits flipped if `inverted`."""
    cdef uint64_t number = 0
    for _ in range(size):
        number = number << 8 | (take_byte(rest) ^ (0xFF if inverted else 0))
    return number


cdef object take_integer(Span* rest, int size, bint negative):
    """Take an integer, given the size and sign that its tag had."""
    cdef Span data
    if size < LONG_INTEGER:
        magnitude = <object>take_big_endian(rest, size, negative)
        return -magnitude if negative else magnitude
    take(rest, take_big_endian(rest, 8, negative), &data)
    number = int.from_bytes(bytes_of(data), "big")
    return number + 1 - (<object>1 << (8 * data.size)) if negative else number


def encode_key(key):
    """Return the key's form, or raise BadKey."""
    cdef Buffer out = Buffer(NULL, 0, 0)
    try:
        put_key(&out, key)
        return bytes_of(filled(&out))
    finally:
        release(&out)


def decode_key(bytes form not None):
    """Return the plain key that has this form."""
    return plain_key(span_of(form))


def hash_form(bytes form not None):
    """Return the hash of a form, from which its partition follows."""
    return hash_of(span_of(form))


def partition_of(key, uint32_t partitions):
    """Return the partition that a Writer gives this key when it partitions by hash."""
    return partition_by_hash(hash_form(encode_key(key)), partitions)
