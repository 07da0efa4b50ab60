"""Runs a job of `benchmarks.peers` on another tool, on a pool, as a loop, or for its floor."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from benchmarks.memory import MemoryWatch
from benchmarks.processes import HUNG_AFTER_S, Child, timed
from benchmarks.workload import CORES, Bench, Contender, Figures

_SPARK = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}


def spark(bench: Bench, job: str, source: Path) -> Contender:
    """Time the job on a context that has run it before. The cold time includes starting that context."""

    @cache
    def warmed() -> tuple[Child, float]:
        environment = bench.environment() | _SPARK
        started = time.perf_counter()
        driver = bench.stack.enter_context(_start("run_spark", environment, job, source, str(CORES)))
        driver.ask(str(bench.folder() / "output"))
        return driver, time.perf_counter() - started

    def run(output: Path) -> Figures:
        driver, cold_s = warmed()
        return _job(driver, output) | {"cold_seconds": cold_s}

    return Contender("spark", run, peer=True)


def spark_frames(bench: Bench, source: Path) -> Contender:
    """The revenue query on a session that has run it on the first file."""

    def run(output: Path) -> Figures:
        environment = bench.environment() | _SPARK
        with _start("run_spark_frames", environment, source, str(CORES)) as driver:
            driver.ask()
            return _job(driver, output)

    return Contender("spark-frames", run, peer=True, once=True)


def duckdb(bench: Bench, query: str, source: Path) -> Contender:
    """Time one of the queries of `run_duckdb`, as a whole process."""

    def run(output: Path) -> Figures:
        return timed(_command("run_duckdb", query, source, output, str(CORES)), bench.environment())

    return Contender("duckdb", run, peer=True)


def duckdb_for_questions(bench: Bench, folder: Path) -> Callable[[Path], Figures]:
    """Return what times the question that its output is named after, as a whole process."""
    command = partial(_command, "run_questions", "duckdb", folder, str(CORES))
    return lambda output: timed(command(output), bench.environment())


@contextmanager
def spark_for_questions(bench: Bench, folder: Path) -> Iterator[Callable[[Path], Figures]]:
    """Give what times the question that its output is named after, on one session."""
    with _start("run_questions", bench.environment() | _SPARK, "spark", folder, str(CORES)) as driver:
        yield partial(_job, driver)


def polars(bench: Bench, source: Path) -> Contender:
    """Time the revenue query on Polars, as a whole process."""

    def run(output: Path) -> Figures:
        return timed(_command("run_polars", source, output, str(CORES)), bench.environment())

    return Contender("polars", run, peer=True)


def library(bench: Bench, name: str, job: str, source: Path) -> Contender:
    """Time the job on Daft, datatrove or Hugging Face datasets, as a whole process."""

    def run(output: Path) -> Figures:
        return timed(_command("run_library", name, job, source, output, str(CORES)), bench.environment())

    return Contender(name, run, peer=True)


def dask_cluster(bench: Bench, job: str, source: Path) -> Child:
    """Start a child that prints its scheduler's address, then runs the job for each output it is sent."""
    return _start("run_dask", bench.environment(), job, source, str(CORES))


def dask_bag(bench: Bench, job: str, source: Path, *, once: bool = True) -> Contender:
    """Time the job on Dask Bag.

    Each run has a new cluster, because an idle one takes CPU from the other contenders. The cold time runs
    from the start of the process to the answer, and the process time on to its exit.
    """

    def run(output: Path) -> Figures:
        started = time.perf_counter()
        with dask_cluster(bench, job, source) as driver:
            driver.ask()
            figures = _job(driver, output, bench.dask_limit_s)
            figures["cold_seconds"] = time.perf_counter() - started
            driver.finish()
            return figures | {"process_seconds": time.perf_counter() - started}

    return Contender("dask-bag", run, peer=True, once=once)


def dask_bag_on(bench: Bench, driver: Callable[[], Child]) -> Contender:
    return Contender("dask-bag", lambda out: _job(driver(), out, bench.dask_limit_s), peer=True, once=True)


def pool(bench: Bench, job: str, source: Path) -> Contender:
    """Time the job on a `multiprocessing.Pool`, as a whole process, as we are timed."""

    def run(output: Path) -> Figures:
        return timed(_command("run_pool", job, source, output, str(CORES)), bench.environment())

    return Contender("pool", run, peer=True)


def loop(bench: Bench, job: str, source: Path) -> Contender:
    def run(output: Path) -> Figures:
        return timed(_command("run_loop", job, source, output), bench.environment())

    return Contender("loop", run, peer=True, once=True)


def floor(bench: Bench, job: str, source: Path) -> Contender:
    """The time inside the user's own functions, divided by the cores."""

    def run(_: Path) -> Figures:
        with _start("run_floor", bench.environment(), job, source) as child:
            return {"seconds": float(child.ask()) / CORES}

    return Contender("floor", run, peer=True, once=True, read=None)


def all_peers(bench: Bench, job: str, source: Path) -> list[Contender]:
    slow = [replace(peer(bench, job, source), by_default=False) for peer in (dask_bag, floor)]
    return [*(peer(bench, job, source) for peer in (spark, pool, loop)), *slow]


def _command(runner: str, *arguments: str | Path) -> list[str | Path]:
    return [sys.executable, "-m", f"benchmarks.peers.{runner}", *arguments]


def _start(runner: str, environment: dict[str, str], *arguments: str | Path) -> Child:
    return Child(_command(runner, *arguments), environment, stdout=subprocess.PIPE)


def _job(driver: Child, output: Path, limit_s: float = HUNG_AFTER_S) -> Figures:
    with MemoryWatch([driver.pid]) as memory:
        seconds = float(driver.ask(str(output), limit_s))
    return {"seconds": seconds} | memory.figures()
