"""Calls to a mock service: at a rate, with none, and through an interruption."""

import json
import math
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks import answers
from benchmarks.contenders.cluster import MAPREDUCE, running_cluster
from benchmarks.contenders.ours import PROGRAMS
from benchmarks.processes import HUNG_AFTER_S, Child, timed
from benchmarks.service import Service, running
from benchmarks.workload import Bench, Contender, Failed, Figures, Target, Workload
from framework.system.limits import raise_descriptor_limit

RECORDS, RATE_PER_S, SERVICES_LIMIT_PER_S = 5000, 100, 110
MANY_RECORDS, MANY_IN_FLIGHT = 40_000, 2000
INTERRUPTED_RECORDS = 3000


class Job:
    """The program's input, its service and its command."""

    def __init__(self, source: Path, output: Path, service: Service, options: dict[str, Any]) -> None:
        self.service = service
        self.command = [sys.executable, str(PROGRAMS / "calls.py"), str(source), str(output), service.url]
        self.command.append(json.dumps(options))

    def until_paid(self, records: int, child: Child) -> None:
        while len(self.service.paid) < records:
            if child.process.poll() is not None:
                raise child.failure()
            time.sleep(0.01)

    def paid_twice(self) -> int:
        return self.service.paid.total() - len(self.service.paid)


@contextmanager
def _job(bench: Bench, output: Path, records: int, limit_per_s: float, **options: Any) -> Iterator[Job]:
    """Start a service for a job on so many records, and check the job's output afterwards."""
    raise_descriptor_limit()
    lines = [f"record {number}" for number in range(records)]
    source = output.with_name("input.txt")
    source.write_text("".join(f"{line}\n" for line in lines))
    # If the record that hangs were a task's last, the job's time would only show `record_timeout`.
    with running(Service(limit_per_s, hangs_on=lines[records // 5], seed=bench.seed)) as service:
        yield Job(source, output, service, options)
    if list(answers.lines(output)) != [f"{line.upper()}\n".encode() for line in lines]:
        raise Failed("the answers are not those of the records")


def at_a_rate(bench: Bench) -> list[Contender]:
    records = bench.scaled(RECORDS)

    def on(name: str, workers: int) -> Contender:
        def run(output: Path) -> Figures:
            environment = bench.environment()
            with (
                _job(bench, output, records, SERVICES_LIMIT_PER_S, rate=f"{RATE_PER_S}/s") as job,
                ExitStack() as stack,
            ):
                if workers:
                    stack.enter_context(running_cluster(environment, workers))
                figures = timed(job.command, environment)
            return figures | {
                "share_of_rate": records / figures["seconds"] / RATE_PER_S,
                "busiest_second": job.service.busiest_second() / RATE_PER_S,
                "refused": job.service.refused,
            }

        return Contender(name, run, once=True, read=None)

    return [on("embedded", 0), on("cluster", 3)]


def with_no_rate(bench: Bench) -> list[Contender]:
    records = bench.scaled(MANY_RECORDS)

    def run(output: Path) -> Figures:
        with _job(bench, output, records, math.inf, in_flight=MANY_IN_FLIGHT) as job:
            figures = timed(job.command, bench.environment())
        return figures | {
            "in_flight": job.service.most_in_flight,
            "busiest_second": job.service.busiest_second(),
        }

    return [Contender("embedded", run, read=None)]


def interrupted(bench: Bench) -> list[Contender]:
    records = bench.scaled(INTERRUPTED_RECORDS)

    def ctrl_c(job: Job) -> None:
        with Child(job.command, bench.environment()) as child:
            job.until_paid(records // 2, child)
            child.process.send_signal(signal.SIGINT)
            child.process.wait(HUNG_AFTER_S)
        timed(job.command, bench.environment())

    def masters_death(job: Job) -> None:
        with (
            running_cluster(bench.environment(), workers=3) as cluster,
            Child([*MAPREDUCE, "backup"], cluster.environment),
        ):
            cluster.until(lambda: cluster.count("backups") == 1, "the backup to join")
            with Child(job.command, cluster.environment) as child:
                job.until_paid(records // 2, child)
                cluster.daemons[0].kill()
                if child.process.wait(HUNG_AFTER_S):
                    raise child.failure()

    def through(name: str, fault: Callable[[Job], None]) -> Contender:
        def run(output: Path) -> Figures:
            with _job(
                bench, output, records, math.inf, in_flight=64, memo=str(output.with_name("memo"))
            ) as job:
                fault(job)
            return {"paid_twice": job.paid_twice()}

        return Contender(name, run, once=True, read=None)

    return [through("ctrl-c", ctrl_c), through("takeover", masters_death)]


WORKLOADS = [
    Workload(
        "calls-rate",
        f'{RECORDS:,} calls of 200 ms at rate="{RATE_PER_S}/s", on one machine and on three workers',
        at_a_rate,
        [
            target
            for name in ("embedded", "cluster")
            for target in (
                Target(f"{name} records a second over the rate", f"{name}.share_of_rate", at_least=0.95),
                Target(f"{name} busiest second over the rate", f"{name}.busiest_second", at_most=1.1),
            )
        ],
    ),
    Workload(
        "calls-many",
        f"{MANY_RECORDS:,} calls with in_flight={MANY_IN_FLIGHT}",
        with_no_rate,
        [Target("calls that the service has at once", "embedded.in_flight", at_least=MANY_IN_FLIGHT)],
    ),
    Workload(
        "calls-once",
        "calls with a memo, through Ctrl-C and a rerun, and through the master's death",
        interrupted,
        [
            Target(f"paid twice through {name}", f"{name}.paid_twice", at_most=0)
            for name in ("ctrl-c", "takeover")
        ],
    ),
]
