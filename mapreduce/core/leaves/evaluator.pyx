"""Runs the programs that `mapreduce.compiler` makes of the user's functions, without Python's objects.

Python is the definition. Each operation here knows only its common case, and asks CPython about any other.
Where even that might not be exact, or on any exception, the evaluator gives up: it drops what it has made of
the record, and the real function is called. That is safe, since a program has no effect until its record is
done.

Its parts are the files of `evaluation/`. They make one module, so that the compiler can inline across them.
"""

include "../evaluation/values.pxi"
include "../evaluation/operations.pxi"
include "../evaluation/calendar.pxi"
include "../evaluation/decimals.pxi"
include "../evaluation/instances.pxi"
include "../evaluation/objects.pxi"
include "../evaluation/comparing.pxi"
include "../evaluation/tables.pxi"
include "../evaluation/times.pxi"
include "../evaluation/numbers.pxi"
include "../evaluation/characters.pxi"
include "../evaluation/classes.pxi"
include "../evaluation/strings.pxi"
include "../evaluation/letters.pxi"
include "../evaluation/formatting.pxi"
include "../evaluation/matcher.pxi"
include "../evaluation/patterns.pxi"
include "../evaluation/splitting.pxi"
include "../evaluation/sequences.pxi"
include "../evaluation/sorting.pxi"
include "../evaluation/averages.pxi"
include "../evaluation/stamps.pxi"
include "../evaluation/recipes.pxi"
include "../evaluation/encoding.pxi"
include "../evaluation/json.pxi"
include "../evaluation/lines.pxi"
include "../evaluation/records.pxi"
include "../evaluation/rows.pxi"
include "../evaluation/primitives.pxi"
include "../evaluation/lookahead.pxi"
include "../evaluation/machine.pxi"
include "../evaluation/spelling.pxi"
include "../evaluation/loop.pxi"
