"""The hot path: what runs for each record of any job.

Its parts are the files of `hot/`. They make one module so that the compiler can inline across them, and each
names what it uses of the others. `native.pxd` declares what the leaves may use.
"""

from mapreduce.core.errors import DamagedFrame  # no-cython-lint: This sets the variable in native.pxd.

include "hot/buffers.pxi"
include "hot/values.pxi"
include "hot/keys.pxi"
include "hot/records.pxi"
include "hot/collectors.pxi"
include "hot/writer.pxi"
include "hot/streams.pxi"
include "hot/table.pxi"
include "hot/groups.pxi"
include "hot/folds.pxi"
include "hot/sums.pxi"
include "hot/kinds.pxi"
include "hot/ranks.pxi"
include "hot/bags.pxi"
include "hot/fields.pxi"
include "hot/waiting.pxi"
include "hot/fold_table.pxi"
include "hot/loop.pxi"
include "hot/results.pxi"
