import gc
import pickle
import subprocess
import sys
import tracemalloc

import pytest

from mapreduce import Items, JobFailed, MapReduce, mapreduce
from tests.support.disks import DAMAGES

PAIRS = 20_000


def large_result(scratch):
    def spread(*_):
        return ((number, f"{number:0500}") for number in range(PAIRS))

    return mapreduce(MapReduce(Items([0]), spread), cluster="inline", scratch=scratch)


def test_a_result_streams_from_disk_any_number_of_times(work):
    result = large_result(work)
    tracemalloc.start()
    try:
        for _ in range(2):
            assert sum(key == int(value) for key, value in result) == PAIRS
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < PAIRS * 500 / 4


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_result_that_is_damaged_on_disk_gives_an_error_and_no_wrong_pair(work, damage):
    result = large_result(work)
    (part,) = work.glob("mapreduce-scratch-*/part-*")
    DAMAGES[damage](part)
    with pytest.raises(JobFailed, match=f"must be run again .* in the scratch folder {work} is"):
        for number, pair in enumerate(result):
            assert pair == (number, f"{number:0500}")


def test_its_scratch_lasts_as_long_as_it_or_an_iterator_and_a_copy_needs_none(work):
    result = large_result(work)
    pairs, copy = iter(result), pickle.loads(pickle.dumps(result))
    del result
    gc.collect()
    assert len(list(work.glob("mapreduce-scratch-*"))) == 1
    assert len(list(pairs)) == PAIRS
    gc.collect()
    assert not list(work.glob("mapreduce-scratch-*"))
    assert len(list(copy)) == PAIRS


def test_its_scratch_goes_when_the_program_ends_and_not_when_a_child_does(work):
    program = """
import os, sys
from mapreduce import Items, MapReduce, mapreduce
result = mapreduce(MapReduce(Items([bytes(1 << 20)])), cluster="inline", scratch=".")
if not os.fork():
    sys.exit()
os.wait()
print(len(dict(result)[1]))
"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"1048576\n"
    assert not list(work.glob("mapreduce-scratch-*"))
