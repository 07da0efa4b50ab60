"""Plain Python functions, which we compile, beside a pool, a database and the libraries for corpora."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import answers, datasets
from benchmarks.contenders.ours import baseline, embedded, interpreted
from benchmarks.contenders.peers import duckdb, library, pool, spark
from benchmarks.workload import MB, Bench, Contender, Target, Workload, aim, faster_than, near_baseline

LIBRARIES = ("daft", "datatrove", "datasets")


def ours(bench: Bench, program: str, source: Path) -> list[Contender]:
    optional = replace(interpreted(bench, program, source), by_default=False)
    return [embedded(bench, program, source), optional, *baseline(bench, program, source)]


def beside_pool(bench: Bench, job: str, source: Path) -> list[Contender]:
    return [*ours(bench, job, source), pool(bench, job, source)]


def books(bench: Bench, size_bytes: int) -> Path:
    if not bench.text:
        print("  The words are generated. The targets are for real books: give a folder of them to --text.")
    return datasets.text(bench, bench.scaled(size_bytes))


def words(bench: Bench) -> list[Contender]:
    source = books(bench, 1000 * MB)
    return [*beside_pool(bench, "wordcount", source), duckdb(bench, "words", source)]


def loops(bench: Bench) -> list[Contender]:
    source = books(bench, 100 * MB)
    combined = spark(bench, "wordcount_loops_combiner", source)
    grouped = replace(spark(bench, "wordcount_loops", source), name="spark-grouped", by_default=False)
    return [
        *(replace(each, read=answers.escaped_counts) for each in ours(bench, "wordcount_loops", source)),
        *(replace(each, read=answers.counts) for each in (combined, grouped)),
    ]


def pattern(bench: Bench) -> list[Contender]:
    return beside_pool(bench, "wordcount_pattern", books(bench, 1000 * MB))


def group_by(job: str, suffix: str, bench: Bench) -> list[Contender]:
    source = datasets.large_sales(bench, bench.scaled(1000 * MB), suffix)
    return [*beside_pool(bench, job, source), duckdb(bench, "revenue", source)]


def sessions(bench: Bench) -> list[Contender]:
    return beside_pool(bench, "sessions", datasets.events(bench, bench.scaled(3_000_000)))


def join(bench: Bench) -> list[Contender]:
    return beside_pool(bench, "join", datasets.shop(bench, bench.scaled(2_000_000), bench.scaled(200_000)))


def stations(bench: Bench) -> list[Contender]:
    source = datasets.temperatures(bench, bench.scaled(100_000_000))
    everyone = [*beside_pool(bench, "stations", source), duckdb(bench, "stations", source)]
    return [replace(contender, read=answers.statistics) for contender in everyone]


def documents(bench: Bench) -> list[Contender]:
    source = datasets.web_pages(bench, bench.scaled(360 * MB))
    everyone = beside_pool(bench, "filter_documents", source)
    everyone += [library(bench, name, "filter_documents", source) for name in LIBRARIES]
    return [replace(contender, read=answers.documents) for contender in everyone]


def refused(bench: Bench) -> list[Contender]:
    source = datasets.large_sales(bench, bench.scaled(1000 * MB), ".csv")
    return beside_pool(bench, "groupby_stateful", source)


def fields(bench: Bench) -> list[Contender]:
    source = datasets.wide_sales(bench, bench.scaled(5_000_000))
    program = "groupby_stateful"
    return [
        embedded(bench, program, source),
        interpreted(bench, program, source),
        *baseline(bench, program, source),
    ]


def speed(peer: str, must: float, hoped: float) -> list[Target]:
    return [faster_than(peer, must), aim(peer, hoped)]


def towards_duckdb(must_over_pool: float) -> list[Target]:
    return [faster_than("pool", must_over_pool), aim("duckdb", 1)]


WORKLOADS = [
    Workload("compiled-words", "word count of 1 GB of books", words, towards_duckdb(3)),
    Workload(
        "compiled-loops",
        'word count of 100 MB, with split(" ") and loops that append and add',
        loops,
        speed("spark", 8, 12),
    ),
    Workload(
        "compiled-pattern", r"word count of 1 GB, by \w+ on lower-cased lines", pattern, speed("pool", 2, 3)
    ),
    Workload(
        "compiled-csv",
        "group-by over 1 GB of CSV",
        partial(group_by, "groupby_csv", ".csv"),
        towards_duckdb(3),
    ),
    Workload(
        "compiled-json",
        "group-by over 1 GB of JSON Lines",
        partial(group_by, "groupby_json", ".jsonl"),
        towards_duckdb(2),
    ),
    Workload("compiled-sessions", "3 M events of 600 k users, tuple values", sessions, speed("pool", 2, 3)),
    Workload("compiled-join", "2 M orders with 200 k customers", join, speed("pool", 2, 3)),
    Workload(
        "compiled-stations",
        "the One Billion Row Challenge's task, on 100 M rows",
        stations,
        towards_duckdb(3),
        answers.statistics_agree,
    ),
    Workload(
        "compiled-documents",
        "360 MB of JSON Lines, filtered by a field and a word count",
        documents,
        # To be so much faster than the best of the libraries is to be so for each of them.
        [*speed("pool", 1.3, 2), *(target for name in LIBRARIES for target in speed(name, 5, 7))],
    ),
    Workload(
        "compiled-refused",
        "group-by over 1 GB of CSV, with a mapper that cannot be compiled",
        refused,
        [*speed("pool", 1, 1.25), near_baseline(1.02)],
    ),
    Workload(
        "compiled-fields",
        "that mapper on 5 M rows of Parquet, reading 3 columns of 24",
        fields,
        [aim("interpreted", 2.7)],
    ),
]
