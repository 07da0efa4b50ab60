"""How long two draining workers take to hand over many small files, beside the time to store them."""

import random
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.contenders.cluster import MAPREDUCE, Cluster, running_cluster
from benchmarks.processes import HUNG_AFTER_S, Child
from benchmarks.workload import Bench, Contender, Figures, Target, Workload

FILES, FILE_BYTES = 10_001, 1000


def drain(bench: Bench) -> list[Contender]:
    files, noise = bench.folder(), random.Random(bench.seed)
    for number in range(bench.scaled(FILES)):
        (files / str(number)).write_bytes(noise.randbytes(FILE_BYTES))

    def run(_output: Path) -> Figures:
        with running_cluster(bench.environment(), workers=0) as cluster, _two_more(bench, cluster) as holders:
            started_at = time.perf_counter()
            cluster.command("store", str(files), "/files", limit_s=HUNG_AFTER_S).check_returncode()
            store_s = time.perf_counter() - started_at

            with _two_more(bench, cluster):
                started_at = time.perf_counter()
                for holder in holders:
                    holder.process.terminate()
                for holder in holders:
                    holder.process.wait(HUNG_AFTER_S)
                drain_s = time.perf_counter() - started_at
                copies = _copies_of_each_file(cluster)
        return {
            "seconds": drain_s,
            "store_s": store_s,
            "files_lost": copies.count(0),
            "files_short": copies.count(1),
        }

    return [Contender("drained", run, read=None)]


@contextmanager
def _two_more(bench: Bench, cluster: Cluster) -> Iterator[list[Child]]:
    """Start two workers. Each has a home of its own, so what it does not hand over is gone."""
    wanted = cluster.count("workers") + 2
    command = [*MAPREDUCE, "worker", "--slots", "1", "--join", cluster.token()]
    with ExitStack() as stack:
        workers = [stack.enter_context(Child(command, bench.environment())) for _ in range(2)]
        cluster.until(lambda: cluster.count("workers") == wanted, "the workers to join")
        # The master answers this only once the new workers have said what they hold.
        cluster.command("df").check_returncode()
        yield workers


def _copies_of_each_file(cluster: Cluster) -> list[int]:
    listing = cluster.command("ls", "-l", "/files")
    listing.check_returncode()
    holders = [line.split()[2] for line in listing.stdout.decode().splitlines()]
    return [0 if names == "lost" else len(names.split(",")) for names in holders]


WORKLOADS = [
    Workload(
        "drain",
        f"both holders of {FILES:,} files of {FILE_BYTES:,} bytes get SIGTERM, beside two empty workers",
        drain,
        [
            Target("time over that of `fm store`", "drained.seconds", "drained.store_s", at_most=1),
            Target("stored files lost", "drained.files_lost", at_most=0),
            Target("stored files left with one copy", "drained.files_short", at_most=0),
        ],
    )
]
