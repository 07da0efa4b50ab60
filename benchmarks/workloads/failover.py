"""What a lost master, a slow worker and short-lived ones cost, and that a busy cluster suspects nobody."""

import signal
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from subprocess import TimeoutExpired

from benchmarks.contenders.cluster import MAPREDUCE, Cluster, running_cluster
from benchmarks.contenders.ours import PROGRAMS
from benchmarks.processes import HUNG_AFTER_S, Child, timed
from benchmarks.workload import CORES, Bench, Contender, Failed, Figures, Target, Workload
from framework.net.client import Client
from framework.protocol.messages import Watch
from framework.protocol.token import Token

LINE_BYTES = 8
TAKEOVER_TASKS, TAKEOVER_TASK_S = 40, 0.1
SPOT_WORKERS, SPOT_TASKS, SPOT_FILES, REPLACE_EVERY_S = 4, 240, 60, 4
STRAGGLER_LINES = 240
SOAK_S = 300


def takeover(bench: Bench) -> list[Contender]:
    source = _lines(bench, TAKEOVER_TASKS)

    def losing_the_master(name: str, fault: signal.Signals | None) -> Contender:
        def run(output: Path) -> Figures:
            with _cluster(bench, workers=2, more=["backup"]) as cluster:
                command = _sleepers(source, output, TAKEOVER_TASK_S, "asleep", LINE_BYTES)
                started_at = time.time()
                with Child(command, cluster.environment) as job:
                    cluster.until(lambda: len(_task_starts(output)) >= TAKEOVER_TASKS // 4, "tasks to start")
                    if fault:
                        cluster.daemons[0].process.send_signal(fault)
                    if job.process.wait(HUNG_AFTER_S):
                        raise job.failure()
                figures = {"seconds": time.time() - started_at}
                if cluster.status()["epoch"] != (2 if fault else 1):
                    raise Failed("there should be one election for one fault")
                cluster.daemons[0].kill()
            starts = _task_starts(output)
            by_slot = [
                sorted(at for at, worker in starts if worker == each) for each in {w for _, w in starts}
            ]
            longest_s = max(later - earlier for times in by_slot for earlier, later in pairwise(times))
            return figures | {
                "idle_s": longest_s - TAKEOVER_TASK_S,
                "tasks_run_again": len(starts) - TAKEOVER_TASKS,
            }

        return Contender(name, run)

    faults = {"undisturbed": None, "killed": signal.SIGKILL, "frozen": signal.SIGSTOP}
    return [losing_the_master(name, fault) for name, fault in faults.items()]


def spot(bench: Bench) -> list[Contender]:
    source, files = _lines(bench, bench.scaled(SPOT_TASKS)), bench.folder()
    for number in range(SPOT_FILES):
        (files / str(number)).write_bytes(b"%02d" % number * 50_000)

    def replacing(name: str, every_s: float) -> Contender:
        def run(output: Path) -> Figures:
            with ExitStack() as stack, _cluster(bench, workers=0, more=[]) as cluster:
                token = cluster.token()

                def machine() -> Child:
                    """Start a worker in a home of its own, so that what it does not hand over is gone."""
                    arguments = [*MAPREDUCE, "worker", "--slots", "1", "--join", token]
                    return stack.enter_context(Child(arguments, bench.environment()))

                workers = deque(machine() for _ in range(SPOT_WORKERS))
                cluster.until(lambda: cluster.count("workers") == SPOT_WORKERS, "the workers to join")
                cluster.command("store", str(files), "/files").check_returncode()
                started_at, replaced = time.monotonic(), 0
                with Child(_sleepers(source, output, 1, "asleep", LINE_BYTES), cluster.environment) as job:
                    while job.process.poll() is None and time.monotonic() - started_at < HUNG_AFTER_S:
                        with suppress(TimeoutExpired):
                            job.process.wait(every_s)
                            break
                        workers.popleft().process.terminate()
                        workers.append(machine())
                        replaced += 1
                    if job.process.poll() != 0:
                        raise job.failure()
                seconds = time.monotonic() - started_at
                lost = sum(
                    cluster.command("cat", f"/files/{path.name}").stdout != path.read_bytes()
                    for path in files.iterdir()
                )
            again = len(_task_starts(output)) - bench.scaled(SPOT_TASKS)
            return {
                "seconds": seconds,
                "workers_replaced": replaced,
                "files_lost": lost,
                "tasks_run_again": again,
            }

        return Contender(name, run, once=True)

    return [replacing("calm", HUNG_AFTER_S), replacing("replaced", REPLACE_EVERY_S)]


def straggler(bench: Bench) -> list[Contender]:
    source = _lines(bench, bench.scaled(STRAGGLER_LINES))

    def beside_two_healthy(name: str, *more: str) -> Contender:
        def run(output: Path) -> Figures:
            with _cluster(bench, workers=2, more=more, SLOWNESS="10") as cluster:
                return timed(_sleepers(source, output, 0.05, "asleep"), cluster.environment)

        return Contender(name, run)

    return [beside_two_healthy("healthy"), beside_two_healthy("with-slow", "worker --slots 1")]


def soak(bench: Bench) -> list[Contender]:
    source = _lines(bench, bench.scaled(SOAK_S) * CORES * 2)

    def run(output: Path) -> Figures:
        # Twice as many busy tasks as cores, so that the daemons must compete for their turns.
        with _cluster(bench, workers=CORES * 2, more=["backup"]) as cluster:
            figures = timed(_sleepers(source, output, 1, "busy"), cluster.environment)
            with closing(Client(Token.parse(cluster.token()))) as client:
                status = client.status()
                update = client.request(Watch(status.jobs[0].id, attempts=True)).update
        assert update
        lost = {attempt.worker for attempt in update.job.attempts if attempt.state == "lost"}
        return figures | {"elections": status.epoch - 1, "lost_workers": len(lost)}

    return [Contender("cluster", run, once=True, read=None)]


@contextmanager
def _cluster(bench: Bench, workers: int, more: Sequence[str], **their_environment: str) -> Iterator[Cluster]:
    with ExitStack() as stack, running_cluster(bench.environment(), workers) as cluster:
        for arguments in more:
            child = Child([*MAPREDUCE, *arguments.split()], cluster.environment | their_environment)
            cluster.daemons.append(stack.enter_context(child))
        nodes = workers + len(more)
        cluster.until(lambda: cluster.count("workers") + cluster.count("backups") == nodes, "nodes to join")
        yield cluster


def _lines(bench: Bench, count: int) -> Path:
    path = bench.folder() / "lines"
    path.write_text("".join(f"{number:0{LINE_BYTES - 1}}\n" for number in range(count)))
    return path


def _sleepers(source: Path, output: Path, *arguments: object) -> list[str | Path]:
    log = output.with_name("starts")
    log.touch()
    return [sys.executable, PROGRAMS / "sleepers.py", source, output, log, *map(str, arguments)]


def _task_starts(output: Path) -> list[tuple[float, str]]:
    """When each task began, and on which worker."""
    lines = output.with_name("starts").read_text().splitlines()
    return [(float(at), worker) for at, worker in map(str.split, lines)]


WORKLOADS = [
    Workload(
        "takeover",
        "the master is killed, or frozen, in the middle of a job",
        takeover,
        [
            Target("seconds that a slot stands idle after SIGKILL", "killed.idle_s", at_most=0.5),
            Target("seconds that a slot stands idle after SIGSTOP", "frozen.idle_s", at_most=10),
            Target("tasks run again after SIGKILL", "killed.tasks_run_again", at_most=0),
            Target("tasks run again after SIGSTOP", "frozen.tasks_run_again", at_most=0),
        ],
    ),
    Workload(
        "spot",
        f"a 60 s job with a reduce, as one of {SPOT_WORKERS} workers is replaced every {REPLACE_EVERY_S} s",
        spot,
        [
            Target("time over the calm run's", "replaced.seconds", "calm.seconds", at_most=1.5),
            Target("stored files lost", "replaced.files_lost", at_most=0),
        ],
    ),
    Workload(
        "straggler",
        "mappers that sleep, with one of three workers ten times slower",
        straggler,
        [Target("time over the two healthy workers'", "with-slow.seconds", "healthy.seconds", at_most=1.3)],
    ),
    Workload(
        "soak",
        f"a master, a backup and workers with every core saturated for {SOAK_S} s",
        soak,
        [
            Target("elections", "cluster.elections", at_most=0),
            Target("lost workers", "cluster.lost_workers", at_most=0),
        ],
        by_default=False,
    ),
]
