import subprocess
import sys
import weakref

import pytest
from mapreduce.shuffle.ordering import Ordering
from mapreduce.shuffle.sorter import Sorter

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


class Cyclic:
    def __init__(self):
        self.itself, self.text = self, "x" * 10_000


def test_a_spill_frees_values_that_have_cycles(work):
    sorter = Sorter(Ordering([]), 4 << 20, work)
    sorter.add_pairs([(0, value := Cyclic())])
    first = weakref.ref(value)
    del value
    while not sorter.spills:
        sorter.add_pairs([(1, Cyclic())])
    assert first() is None
    sorter.close()
