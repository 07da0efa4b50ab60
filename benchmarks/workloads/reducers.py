"""Built-in reducers after a mapper of single records."""

from dataclasses import replace

from benchmarks import datasets
from benchmarks.contenders.ours import embedded
from benchmarks.workload import MB, Bench, Contender, Target, Workload


def words(bench: Bench) -> list[Contender]:
    source, larger = (datasets.text(bench, bench.scaled(size * MB)) for size in (100, 1000))
    return [
        embedded(bench, "wordcount_sum", source),
        replace(embedded(bench, "wordcount", source), name="python-reducer"),
        replace(embedded(bench, "wordcount_sum", larger), name="ten-times", case="1 GB", once=True),
    ]


WORKLOADS = [
    Workload(
        "wordcount-sum",
        "100 MB and 1 GB of text, with the built-in Sum",
        words,
        [
            Target("time over a Python reducer's", "embedded.seconds", "python-reducer.seconds", at_most=1),
            Target(
                "largest process at ten times the size",
                "ten-times.largest_mb",
                "embedded.largest_mb",
                at_most=1.1,
            ),
        ],
    )
]
