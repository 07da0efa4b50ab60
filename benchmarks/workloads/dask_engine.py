"""Our job on a Dask cluster, beside Dask Bag on that same cluster."""

from functools import cache
from pathlib import Path

from benchmarks import answers, datasets
from benchmarks.contenders.ours import embedded, run_program
from benchmarks.contenders.peers import dask_bag_on, dask_cluster
from benchmarks.processes import Child
from benchmarks.workload import MB, Bench, Contender, Figures, Workload, near_embedded


def contenders(bench: Bench) -> list[Contender]:
    source = datasets.text(bench, bench.scaled(100 * MB))

    @cache
    def cluster() -> tuple[Child, str]:
        # Bag gets its quickest word count, `frequencies`, since its `groupby` takes minutes.
        driver = bench.stack.enter_context(dask_cluster(bench, "wordcount_combiner", source))
        return driver, driver.ask().replace("tcp://", "dask://")

    def on_dask(output: Path) -> Figures:
        driver, address = cluster()
        environment = bench.environment() | {"MAPREDUCE_CLUSTER": address}
        return run_program("wordcount", source, output, environment, "dask", [driver.pid])

    return [
        embedded(bench, "wordcount", source),
        Contender("dask-engine", on_dask, read=answers.escaped_pairs),
        dask_bag_on(bench, lambda: cluster()[0]),
    ]


WORKLOADS = [
    Workload("dask-engine", "word count of 100 MB on Dask", contenders, [near_embedded("dask-engine", 1.4)])
]
