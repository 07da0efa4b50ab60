"""The loops over records that datasets need: to join them, to number them, and to keep or reverse an order.

A record is an encoded pair with a count of its repeats, and a frame is records end to end. A key's form is
bytes that sort as the keys do. docs/reference/encoding.md has the formats.
"""

include "kinds.pxi"
include "joins.pxi"
include "orders.pxi"
