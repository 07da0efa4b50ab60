"""What a running cluster costs: for a tiny job, after many, and while idle."""

import statistics
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks import answers, datasets
from benchmarks.contenders.cluster import Cluster, running_cluster
from benchmarks.contenders.ours import PROGRAMS
from benchmarks.contenders.peers import loop
from benchmarks.memory import tree
from benchmarks.processes import timed
from benchmarks.workload import MB, Bench, Contender, Figures, Target, Workload

WARM_UP_JOBS = 50
JOBS = 500
SETTLE_S = 2  # for the daemons to clean up after the last job
IDLE_S = 10  # CPU time comes in ticks of 10 ms, so this resolves 0.1 % of a core


def tiny_jobs(bench: Bench) -> list[Contender]:
    source = datasets.text(bench, 2_000, files=1)

    def in_a_row(cluster: Cluster, output: Path, count: int) -> list[float]:
        printed = output.with_name("printed")
        command = [sys.executable, str(PROGRAMS / "tiny_jobs.py"), str(source), str(output), str(count)]
        timed(command, cluster.environment, stdout=printed)
        time.sleep(SETTLE_S)
        return [float(line) for line in printed.read_text().split()]

    def run(output: Path) -> Figures:
        with running_cluster(bench.environment()) as cluster:
            in_a_row(cluster, output, bench.scaled(WARM_UP_JOBS))
            before, disk_before = [_holdings(pid) for pid in cluster.pids], _disk_bytes(cluster)
            latencies_s = in_a_row(cluster, output, bench.scaled(JOBS))
            growth = [_holdings(pid) for pid in cluster.pids]
            for now, then in zip(growth, before, strict=True):
                now.subtract(then)
            return {
                "median_ms": 1000 * statistics.median(latencies_s),
                "slowest_ms": 1000 * max(latencies_s),
                "memory_growth_mb": max(each["bytes"] for each in growth) / MB,
                "descriptor_growth": max(each["descriptors"] for each in growth),
                "disk_growth_mb": (_disk_bytes(cluster) - disk_before) / MB,
            }

    return [
        Contender("cluster", run, once=True, read=answers.escaped_pairs),
        loop(bench, "wordcount", source),
    ]


def idle(bench: Bench) -> list[Contender]:
    def run(_: Path) -> Figures:
        with running_cluster(bench.environment()) as cluster:
            time.sleep(SETTLE_S)
            before = {pid: _cpu_seconds(pid) for pid in cluster.pids}
            time.sleep(IDLE_S)
            cluster.check_alive()
            return {
                "cpu_percent": 100 * max(_cpu_seconds(pid) - then for pid, then in before.items()) / IDLE_S
            }

    return [Contender("cluster", run, once=True, read=None)]


def _holdings(daemon_pid: int) -> Counter[str]:
    held: Counter[str] = Counter()
    for process in tree(daemon_pid):
        with suppress(psutil.NoSuchProcess):
            held.update(bytes=process.memory_info().rss, descriptors=process.num_fds())
    return held


def _cpu_seconds(daemon_pid: int) -> float:
    """User and system time, with that of children that have ended."""
    return sum(sum(process.cpu_times()[:4]) for process in tree(daemon_pid))


def _disk_bytes(cluster: Cluster) -> int:
    folders = [Path(cluster.environment[name]) for name in ("MAPREDUCE_HOME", "TMPDIR")]
    return sum(path.lstat().st_size for folder in folders for path in folder.rglob("*"))


WORKLOADS = [
    Workload(
        "tiny-jobs",
        f"{JOBS} jobs in a row on a warm cluster",
        tiny_jobs,
        [
            Target("median call in ms", "cluster.median_ms", at_most=200),
            # Not zero, because the job history is kept and allocators grow in steps.
            Target("growth of a daemon's memory in MB", "cluster.memory_growth_mb", at_most=5),
            Target("growth of a daemon's descriptors", "cluster.descriptor_growth", at_most=0),
            Target("growth on disk in MB", "cluster.disk_growth_mb", at_most=5),
        ],
    ),
    Workload(
        "idle",
        f"a master and its workers left alone for {IDLE_S} s",
        idle,
        [Target("busiest daemon in % of a core", "cluster.cpu_percent", at_most=1)],
    ),
]
