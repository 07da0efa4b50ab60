# Reads the fields of datetimes and timedeltas in place. The caller must have checked the object's type.

from libc.stdint cimport int64_t

from mapreduce.core.inline.buffers cimport put_big_endian
from mapreduce.core.native cimport Buffer


cdef extern from "datetime.h":
    """
    /* The header defines this variable for its functions. Only its macros are used, which do without. */
    static inline void use_datetime_api(void) { (void)PyDateTimeAPI; }
    #define time_zone_of(moment) Py_NewRef(PyDateTime_DATE_GET_TZINFO(moment))
    """
    object time_zone_of(object moment)

    int PyDateTime_GET_YEAR(object moment)
    int PyDateTime_GET_MONTH(object moment)
    int PyDateTime_GET_DAY(object moment)
    int PyDateTime_DATE_GET_HOUR(object moment)
    int PyDateTime_DATE_GET_MINUTE(object moment)
    int PyDateTime_DATE_GET_SECOND(object moment)
    int PyDateTime_DATE_GET_MICROSECOND(object moment)
    int PyDateTime_DATE_GET_FOLD(object moment)

    int PyDateTime_DELTA_GET_DAYS(object duration)
    int PyDateTime_DELTA_GET_SECONDS(object duration)
    int PyDateTime_DELTA_GET_MICROSECONDS(object duration)


cdef extern from *:
    """
    /* The epoch is the start of 1970, counted from that of the ordinal 0. */
    static const int64_t SECOND_US = 1000000, DAY_US = 86400 * SECOND_US, EPOCH_US = 719163 * DAY_US;
    """
    const int64_t SECOND_US
    const int64_t DAY_US
    const int64_t EPOCH_US


cdef enum:
    CLOCK_STATE_BYTES = 10  # what `put_clock_state` writes
    EPOCH_DAYS = 719468  # from the first of March in the year 0 to 1970


cdef inline int put_clock_state(Buffer* out, moment) except -1:
    """Write the bytes that pickle has for a datetime's fields, from which `datetime` builds it again."""
    cdef int64_t fields = PyDateTime_GET_YEAR(moment)
    fields = fields << 8 | PyDateTime_DATE_GET_FOLD(moment) << 7 | PyDateTime_GET_MONTH(moment)
    fields = fields << 8 | PyDateTime_GET_DAY(moment)
    fields = fields << 8 | PyDateTime_DATE_GET_HOUR(moment)
    fields = fields << 8 | PyDateTime_DATE_GET_MINUTE(moment)
    fields = fields << 8 | PyDateTime_DATE_GET_SECOND(moment)
    put_big_endian(out, fields, 7)
    return put_big_endian(out, PyDateTime_DATE_GET_MICROSECOND(moment), 3)


cdef inline int64_t clock_microseconds(moment) noexcept:
    """Return the microseconds from the start of 1970 to what a datetime reads, whatever its zone."""
    cdef int64_t year = PyDateTime_GET_YEAR(moment), month = PyDateTime_GET_MONTH(moment) - 3
    if month < 0:  # Years are counted from March, so that a leap day comes last.
        year, month = year - 1, month + 12
    cdef int64_t days = 365 * year + year // 4 - year // 100 + year // 400 - EPOCH_DAYS
    days += (153 * month + 2) // 5 + PyDateTime_GET_DAY(moment) - 1  # Every five months have 153 days.
    cdef int64_t minutes = (24 * days + PyDateTime_DATE_GET_HOUR(moment)) * 60
    minutes += PyDateTime_DATE_GET_MINUTE(moment)
    cdef int64_t seconds = 60 * minutes + PyDateTime_DATE_GET_SECOND(moment)
    return 1000000 * seconds + PyDateTime_DATE_GET_MICROSECOND(moment)


cdef inline int64_t offset_microseconds(offset) noexcept:
    """Return the microseconds in a zone's offset, which is a timedelta of less than a day."""
    cdef int64_t seconds = 86400 * PyDateTime_DELTA_GET_DAYS(offset) + PyDateTime_DELTA_GET_SECONDS(offset)
    return 1000000 * seconds + PyDateTime_DELTA_GET_MICROSECONDS(offset)
