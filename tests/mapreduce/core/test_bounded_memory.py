import subprocess
import sys

import psutil
import pytest

from framework.executor.spills import Spills
from mapreduce.core import native
from mapreduce.core.leaves.graph import VertexWriter
from mapreduce.core.leaves.lines import LineCodec
from mapreduce.core.sorter import Sorter
from tests.support.programs import python, write

PROGRAM = """
    import gzip, resource, sys
    from mapreduce import Items, MapReduce, mapreduce

    def one_record(_, __):
        for n in range(25_000):
            yield "k", f"{n:10000}"

    def rare_and_huge(number, _):
        return [("k", f"{number:1000000}" if number % 200 == 77 else "")]

    def sudden_jump(number, _):
        return [("k", f"{number:500000}" if number > 49_500 else "")]

    def one_line(_, line):
        return [("k", line)]

    source = Items(range(1 if sys.argv[1] == "one_record" else 50_000))
    if sys.argv[1] == "one_line":
        with open(source := "in.gz", "wb") as file:
            file.write(gzip.compress((b"x" * 10_000 + b"\\n") * 250) * 100)
    job = MapReduce(source, globals()[sys.argv[1]], lambda _, values: sum(map(len, values)), memory="16MB")
    print(dict(mapreduce(job, cluster="inline"))["k"], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.parametrize(
    ("mapper", "most_mb"),
    [("one_record", 110), ("rare_and_huge", 110), ("one_line", 110), ("sudden_jump", 125)],
)
def test_a_key_with_far_more_values_than_the_budget_takes_flat_memory(work, mapper, most_mb):
    # Through a shell that forks, since on Linux a process inherits the peak of the one that started it.
    command = ["sh", "-c", '"$@" && true', "sh", sys.executable, write("job.py", PROGRAM), mapper]
    total, peak = map(int, subprocess.run(command, capture_output=True, check=True).stdout.split())
    assert total == 250_000_000
    assert peak / (1 << 20 if peak > 1 << 24 else 1 << 10) < most_mb  # macOS counts bytes, Linux kilobytes


def test_cycles_that_outlive_a_batch_are_collected(work):
    program = """
        import psutil
        from mapreduce import Items, MapReduce, mapreduce

        def pages(*_):
            for _ in range(600):
                page = [b"x" * (1 << 20)]
                page.append(page)
                yield from [("", 0)] * 2048
            yield "resident", psutil.Process().memory_info().rss >> 20

        job = MapReduce(Items([0]), pages, None, "out", memory="16MB")
        mapreduce(job, cluster="inline")
    """
    python(write("job.py", program))
    assert int((work / "out" / "part-00000").read_text().split()[-1]) < 400


def test_the_sorter_counts_bytes_so_it_spills_as_soon_as_records_grow(work):
    sorter, framer = Sorter(4 << 20, Spills(work)), native.Framer(1 << 20, 1, keyed=True)
    framer.add_pairs((number, "") for number in range(1000))
    sorter.add(framer.take())
    spills = []
    for _ in range(6):
        framer.add_pairs([(0, "x" * 700_000)])
        sorter.add(framer.take())
        spills.append(sorter.spills)
    assert spills == [0, 0, 0, 1, 1, 1]  # The table has half of the budget.


def test_the_buffers_of_the_core_are_freed_even_if_it_is_left_halfway():
    large = b"x" * (1 << 19)

    def resident_bytes_after(rounds):
        for _ in range(rounds):
            pairs, framer = [((1.5, large), large)], native.Framer(1, 1, keyed=True)
            for collector in (framer, native.Writer(1, 1 << 20), native.PairList(1, 1)):
                collector.add_pairs(pairs)
            next(native.Merge([[framer.take()]]).frames(1))
            native.encode_key(large), native.encode_value(large)
            VertexWriter(len, 1).add(large, large, 0)
            codec = LineCodec(1, None, numeric=False, reverse=False, unique=False)
            codec.encode(large, writer := native.Writer(1, 0))
            next(codec.decode(native.FrameStream(frame for _, frame in writer.take()), 1))
        return psutil.Process().memory_info().rss

    before = resident_bytes_after(5)
    assert resident_bytes_after(80) - before < 40 * len(large)
