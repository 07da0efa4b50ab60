"""The sort and map commands beside the Unix tools, and incremental reruns."""

import math
import shutil
from pathlib import Path

from benchmarks import answers, datasets
from benchmarks.contenders.cluster import MAPREDUCE
from benchmarks.contenders.growth import FLAT_MEMORY, tenfold, time_growth
from benchmarks.contenders.ours import run_program
from benchmarks.contenders.peers import loop
from benchmarks.processes import timed
from benchmarks.workload import CORES, MB, Bench, Contender, Figures, Target, Workload, aim, faster_than

SORT_LINES = 5_000_000
OUR_PIPELINE = "egrep -o '[A-Za-z]+' | fm partition -Z -f 1 -n 9 <> sort | uniq -c"
PLAIN_PIPELINE = "egrep -oh '[A-Za-z]+' ./* | sort --parallel=1 | uniq -c"


def c_locale(bench: Bench) -> dict[str, str]:
    """Return an environment in which the Unix tools work on bytes, where they are at their quickest."""
    return bench.environment() | {"LC_ALL": "C"}


def sort(bench: Bench, times: int = 1, column: int = 1) -> list[Contender]:
    return sorts(bench, datasets.records(bench, times * bench.scaled(SORT_LINES)), column)


def numeric_sort(bench: Bench) -> list[Contender]:
    return sorts(bench, datasets.numbered_records(bench, bench.scaled(SORT_LINES)), 1, "-n")


def base64_sort(bench: Bench) -> list[Contender]:
    return sorts(bench, datasets.base64_records(bench, bench.scaled(SORT_LINES)), None)


def sorts(bench: Bench, folder: Path, column: int | None, *flags: str) -> list[Contender]:
    """Sort by a column, or with None as each tool does by default. GNU sort then spends nothing on keys."""
    (source,) = folder.iterdir()
    shared: list[str | Path] = [*flags, "-S", "256M", source]

    def ours(output: Path) -> Figures:
        here = bench.environment() | {"MAPREDUCE_CLUSTER": "local"}  # whatever /etc/br.hosts says
        key = ["-c", str(column)] if column else []
        return timed([*MAPREDUCE, "sort", *key, "-o", output, *shared], here)

    def gnu(output: Path) -> Figures:
        key = [f"-k{column},{column}"] if column else []
        return timed(["sort", *key, f"--parallel={CORES}", "-o", output, *shared], c_locale(bench))

    return [
        Contender("embedded", ours, read=answers.exact_bytes),
        Contender("gnu-sort", gnu, peer=True, read=answers.exact_bytes),
    ]


def pipeline(bench: Bench) -> list[Contender]:
    source = datasets.text(bench, bench.scaled(100 * MB))

    def ours(output: Path) -> Figures:
        command = [*MAPREDUCE, "map", "-i", f"./{source.name}/*", OUR_PIPELINE]
        return timed(command, c_locale(bench), stdout=output, cwd=source.parent)

    def plain(output: Path) -> Figures:
        return timed(
            ["bash", "-o", "pipefail", "-c", PLAIN_PIPELINE], c_locale(bench), stdout=output, cwd=source
        )

    return [
        Contender("embedded", ours, read=answers.fields),
        Contender("shell", plain, peer=True, read=answers.fields),
    ]


def cached_rerun(bench: Bench) -> list[Contender]:
    source = datasets.text(bench, bench.scaled(101 * MB), files=101)
    *earlier, added = sorted(source.iterdir())

    def ours(output: Path) -> Figures:
        environment = bench.environment()
        growing = output.with_name("input")
        growing.mkdir()
        for path in earlier:
            shutil.copy2(path, growing)
        first = run_program("wordcount_cached", growing, output, environment)
        shutil.copy2(added, growing)
        return run_program("wordcount_cached", growing, output, environment) | {
            "first_seconds": first["seconds"]
        }

    return [Contender("embedded", ours, read=answers.escaped_pairs), loop(bench, "wordcount", source)]


WORKLOADS = [
    Workload(
        "sort",
        "500 MB of 100-byte lines, in 256 MB of memory",
        sort,
        [
            faster_than("gnu-sort", 2.3),
            aim("gnu-sort", 3),
            Target("total memory over gnu-sort's", "embedded.total_mb", "gnu-sort.total_mb", at_most=1),
        ],
    ),
    Workload(
        "sort-column",
        "the same, by the second column",
        lambda bench: sort(bench, column=2),
        [faster_than("gnu-sort", 1.5), aim("gnu-sort", 2.5)],
    ),
    Workload(
        "sort-base64",
        "500 MB of 100-byte lines with base64 keys of 10 characters, and no -k for GNU sort",
        base64_sort,
        [faster_than("gnu-sort", 2.3)],
    ),
    Workload(
        "sort-numeric",
        "500 MB of 100-byte lines, by the number that begins each",
        numeric_sort,
        [faster_than("gnu-sort", 1.5), aim("gnu-sort", 2.5)],
    ),
    Workload(
        "sort-large",
        "500 MB and 5 GB of 100-byte lines",
        lambda bench: tenfold(lambda times: sort(bench, times)),
        [time_growth(10 * math.log(10 * SORT_LINES) / math.log(SORT_LINES)), FLAT_MEMORY],
        by_default=False,
    ),
    Workload(
        "pipeline", "word count of 100 MB with egrep, sort and uniq", pipeline, [faster_than("shell", 1.3)]
    ),
    Workload(
        "cached",
        "word count again after adding 1 file to 100",
        cached_rerun,
        [Target("time over the first run's", "embedded.seconds", "embedded.first_seconds", at_most=0.2)],
    ),
]
