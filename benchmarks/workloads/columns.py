"""Group-bys with a TableMapper, beside the query engines."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import answers, datasets
from benchmarks.contenders.ours import embedded
from benchmarks.contenders.peers import duckdb, polars, spark_frames
from benchmarks.workload import MB, Bench, Contender, Target, Workload, aim, faster_than


def contenders(bench: Bench, source: Path, *, with_spark: bool = True) -> list[Contender]:
    engines = [duckdb(bench, "revenue", source), polars(bench, source)]
    spark = replace(spark_frames(bench, source), by_default=with_spark)
    everyone = [embedded(bench, "revenue_table", source), *engines, spark]
    return [replace(contender, read=answers.many_pairs) for contender in everyone]


def group_by(suffix: str, bench: Bench) -> list[Contender]:
    return contenders(bench, datasets.large_sales(bench, bench.scaled(1000 * MB), suffix))


def many_keys(bench: Bench) -> list[Contender]:
    return contenders(bench, datasets.many_products(bench, bench.scaled(5_000_000)), with_spark=False)


def near_duckdb(times: float) -> Target:
    return Target("embedded time over DuckDB's", "embedded.seconds", "duckdb.seconds", at_most=times)


def speed(times: float) -> list[Target]:
    return [near_duckdb(times), faster_than("spark-frames", 1), aim("duckdb", 1)]


WORKLOADS = [
    Workload("table-csv", "group-by over 1 GB of CSV", partial(group_by, ".csv"), speed(1.4)),
    Workload("table-json", "group-by over 1 GB of JSON Lines", partial(group_by, ".jsonl"), speed(2)),
    Workload(
        "table-parquet",
        "group-by over the rows of that CSV, as Parquet",
        partial(group_by, ".parquet"),
        speed(2),
    ),
    Workload("table-keys", "group-by of 10 M rows with 5 M distinct keys", many_keys, [near_duckdb(2.5)]),
]
