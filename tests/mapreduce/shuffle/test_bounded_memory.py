import pytest

from tests.support.programs import python, write

PROGRAM = """
    import gzip, resource, sys
    from mapreduce import Items, MapReduce, mapreduce

    def one_record(_, __):
        for n in range(25_000):
            yield "k", f"{n:10000}"

    def rare_and_huge(number, _):
        return [("k", f"{number:1000000}" if number % 200 == 77 else "")]

    def one_line(_, line):
        return [("k", line)]

    source = Items(range(50_000 if sys.argv[1] == "rare_and_huge" else 1))
    if sys.argv[1] == "one_line":
        with open(source := "in.gz", "wb") as file:
            file.write(gzip.compress((b"x" * 10_000 + b"\\n") * 250) * 100)
    job = MapReduce(source, globals()[sys.argv[1]], lambda _, values: sum(map(len, values)), memory="16MB")
    print(dict(mapreduce(job, cluster="inline"))["k"], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.parametrize("mapper", ["one_record", "rare_and_huge", "one_line"])
def test_a_key_with_far_more_values_than_the_budget_takes_flat_memory(work, mapper):
    total, peak = map(int, python(write("job.py", PROGRAM), mapper).stdout.split())
    assert total == 250_000_000
    assert peak / (1 << 20 if peak > 1 << 24 else 1 << 10) < 110  # macOS counts bytes, Linux kilobytes
