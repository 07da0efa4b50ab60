"""Runs a whole job with `compile=False` and with `compile=True`."""

from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from mapreduce import JobFailed, mapreduce
from tests.support.evaluator import records_by_way, shown


class Ran(NamedTuple):
    """What a user sees of a job, and how its functions were run."""

    seen: list
    ways: dict


def ran(step, **options):
    try:
        result = mapreduce(step, cluster="inline", quiet=True, resume=False, **options)
    except JobFailed as error:
        return Ran([str(error)], {})
    output = map(shown, result) if result.has_pairs else (Path(file).read_bytes() for file in result.files)
    counts = {name: result.stats.get(name) for name in ("records_read", "records_skipped", "records_written")}
    return Ran(
        [*output, shown(sorted(result.counters.items())), *result.notes, counts], records_by_way(result)
    )


def both_ways(make_step, **options):
    """Assert that a job gives the same results or the same error both ways. Return the compiled run."""
    expected, found = (ran(make_step(), compile=allowed, **options) for allowed in (False, True))
    assert not expected.ways
    for one, other in zip_longest(expected.seen, found.seen):
        assert one == other, f"\nCPython:  {one!a:.1500}\ncompiled: {other!a:.1500}"
    return found
