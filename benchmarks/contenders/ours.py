"""Runs `programs/NAME.py INPUT OUTPUT` on each engine. The time is that of the whole process."""

import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from benchmarks import answers
from benchmarks.contenders.cluster import Cluster, running_cluster
from benchmarks.processes import timed
from benchmarks.workload import CHECKOUT, Bench, Contender, Failed, Figures

PROGRAMS = CHECKOUT / "benchmarks" / "programs"


def run_program(
    program: str,
    source: Path,
    output: Path,
    environment: dict[str, str],
    engine: str = "local",
    daemons: Iterable[int] = (),
) -> Figures:
    """Time one of our programs on an engine.

    A program prints `result.engine`, so that a fallback cannot pass for a cluster's time.
    """
    printed = output.with_name("printed")
    command: list[str | Path] = [sys.executable, PROGRAMS / f"{program}.py", source, output]
    figures = timed(command, environment, stdout=printed, daemons=daemons)
    if (used := printed.read_text().strip()) != engine:
        raise Failed(f"{program}.py should print its result.engine, {engine!r}, but printed {used!r}")
    return figures


def embedded(bench: Bench, program: str, source: Path) -> Contender:
    def run(output: Path) -> Figures:
        return run_program(program, source, output, bench.environment())

    return Contender("embedded", run, read=answers.escaped_pairs)


def interpreted(bench: Bench, program: str, source: Path) -> Contender:
    """The same program with `compile=False`."""

    def run(output: Path) -> Figures:
        return run_program(program, source, output, bench.environment() | {"MAPREDUCE_COMPILE": "0"})

    return Contender("interpreted", run, read=answers.escaped_pairs)


def baseline(bench: Bench, program: str, source: Path) -> list[Contender]:
    """The same program on the package of another checkout, if one was given."""

    def run(output: Path) -> Figures:
        return run_program(program, source, output, bench.environment() | {"PYTHONPATH": str(bench.baseline)})

    return [Contender("baseline", run, read=answers.escaped_pairs)] if bench.baseline else []


def on_cluster(bench: Bench, program: str, source: Path) -> Contender:
    @cache
    def cluster() -> Cluster:
        return bench.stack.enter_context(running_cluster(bench.environment()))

    def run(output: Path) -> Figures:
        return run_program(program, source, output, cluster().environment, "cluster", cluster().pids)

    return Contender("cluster", run, read=answers.escaped_pairs)
