# cython: language_level=3, auto_pickle=False, binding=False, cdivision=True
# distutils: language=c++
"""All that runs for each record. It is one module, so that the compiler can inline across its files."""

include "python.pxi"
include "buffers.pxi"
include "values.pxi"
include "keys.pxi"
include "records.pxi"
include "collectors.pxi"
include "writer.pxi"
include "streams.pxi"
include "table.pxi"
include "groups.pxi"
include "loop.pxi"
include "csv.pxi"
include "text.pxi"
include "lines.pxi"
include "dealing.pxi"
