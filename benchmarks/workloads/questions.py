"""The group-by and join questions of duckdblabs/db-benchmark, from CSV to CSV, on tables of its shapes."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.contenders import peers
from benchmarks.contenders.ours import run_program
from benchmarks.peers.questions import COLUMNS, QUESTIONS
from benchmarks.workload import Bench, Contender, Figures, Target, Workload

ROWS = 10_000_000
FEW_KEYS = 100
Checksums = dict[str, list[float]]


def tables(bench: Bench, rows: int) -> Path:
    """Return a folder with a folder of CSV for each table."""

    def fill(folder: Path, rng: np.random.Generator) -> None:
        _write(folder, "groups", _group_columns(rng, rows))
        sizes = {"small": max(2, rows // 1_000_000), "medium": max(2, rows // 1000), "big": rows}
        # A tenth of each side's keys are not on the other.
        left = [rng.permutation(np.resize(np.arange(size), rows)) for size in sizes.values()]
        _write(folder, "x", _join_columns(rng, left))
        for count, (table, size) in enumerate(sizes.items(), 1):
            keys = [np.resize(np.arange(each) + each // 10, size) for each in list(sizes.values())[:count]]
            _write(folder, table, _join_columns(rng, list(map(rng.permutation, keys))))

    return datasets.cached(bench, f"questions-{rows}", fill)


def _group_columns(rng: np.random.Generator, rows: int) -> list[datasets.Column]:
    many = max(1, rows // FEW_KEYS)
    first, second, third, *numbers = (rng.integers(1, n + 1, rows) for n in (FEW_KEYS, FEW_KEYS, many) * 2)
    names = [_named(first, 3), _named(second, 3), _named(third, 10)]
    return [*names, *numbers, rng.integers(1, 6, rows), rng.integers(1, 16, rows), _amounts(rng, rows)]


def _join_columns(rng: np.random.Generator, keys: list[datasets.Column]) -> list[datasets.Column]:
    return [*keys, *(_named(each, 1) for each in keys), _amounts(rng, len(keys[0]))]


def _named(numbers: datasets.Column, digits: int) -> datasets.Column:
    return np.char.add(b"id", np.char.zfill(numbers.astype("S10"), digits))


def _amounts(rng: np.random.Generator, rows: int) -> datasets.Column:
    return (rng.random(rows) * 100).round(6)


def _write(folder: Path, table: str, columns: list[datasets.Column]) -> None:
    (folder / table).mkdir()
    with (folder / table / "0.csv").open("wb") as file:
        file.write(",".join(COLUMNS[table]).encode() + b"\n")
        for start in range(0, len(columns[0]), datasets.CHUNK_ROWS):
            cells = [part for each in columns for part in (each[start : start + datasets.CHUNK_ROWS], b",")]
            file.write(datasets.join(*cells[:-1], b"\n"))


def checksums(output: Path) -> Checksums:
    """Return each answer's number of rows, and the sum of each amount, weighted by a hash of its ids."""
    import duckdb

    found = {}
    with duckdb.connect() as connection:
        for name in QUESTIONS:
            rows = connection.read_csv(f"{output}/{name}/part-*", header=True, all_varchar=True)
            weight = f"(1 + hash({', '.join(each for each in rows.columns if each.startswith('id'))}) % 1000)"
            sums = [f'sum({weight} * "{each}"::DOUBLE)' for each in rows.columns if not each.startswith("id")]
            found[name] = list(rows.aggregate(", ".join(["count(*)", *sums])).fetchall()[0])
    return found


def agree(expected: Checksums, found: Checksums) -> bool:
    """Return whether the sums agree but for their last digits, which depend on the order of adding."""
    return all(
        len(sums) == len(found[name]) and all(map(math.isclose, sums, found[name]))
        for name, sums in expected.items()
    )


def _each_question(answer: Callable[[Path], Figures]) -> Callable[[Path], Figures]:
    """Return what times all the questions, given what answers the one that its output is named after."""

    def run(output: Path) -> Figures:
        output.mkdir()
        runs = {name: answer(output / name) for name in QUESTIONS}
        seconds = {name: figures["seconds"] for name, figures in runs.items()}
        largest_mb = max(figures["largest_mb"] for figures in runs.values())
        return seconds | {"seconds": sum(seconds.values()), "largest_mb": largest_mb}

    return run


def contenders(bench: Bench) -> list[Contender]:
    folder = tables(bench, bench.scaled(ROWS))

    def ours(output: Path) -> Figures:
        return run_program("questions", folder / output.name, output, bench.environment())

    def on_spark(output: Path) -> Figures:
        with peers.spark_for_questions(bench, folder) as answer:
            for name in ("g3", "j1"):
                answer(bench.folder() / name)
            return _each_question(answer)(output)

    return [
        Contender("embedded", _each_question(ours), read=checksums),
        Contender(
            "duckdb", _each_question(peers.duckdb_for_questions(bench, folder)), peer=True, read=checksums
        ),
        Contender("spark-frames", on_spark, peer=True, once=True, read=checksums),
    ]


WORKLOADS = [
    Workload(
        "questions",
        "ten group-bys and five joins on 10 M rows of CSV",
        contenders,
        [
            *(
                Target(f"{name}: speed over Spark's", f"spark-frames.{name}", f"embedded.{name}", at_least=2)
                for name in QUESTIONS
            ),
            Target("time in sum over DuckDB's", "embedded.seconds", "duckdb.seconds", at_most=2),
            Target("aim: time in sum over DuckDB's", "embedded.seconds", "duckdb.seconds", at_most=1),
        ],
        agree=agree,
    )
]
