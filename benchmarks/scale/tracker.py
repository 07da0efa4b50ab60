"""The real JobsTracker on a fake clock, with more workers and tasks than one machine could run."""

import heapq
import random
import time
import tracemalloc
from pathlib import Path

from msgspec.msgpack import encode

from benchmarks.workload import MB, Bench, Contender, Failed, Figures, Target, Workload
from framework.plan import Attempt, Metrics, Plan, Read, Stage, Task, TaskResult
from framework.protocol.orders import Run
from framework.tracker import events
from framework.tracker.tracker import JobsTracker
from framework.views import JobView

WORKERS, MAPS, REDUCES = 1_000, 100_000, 5_000
TICK_S = 0.1
LOST_WORKERS = 5


class Simulation:
    """One job, watched by a client, on one-slot workers of which a few are lost while it reduces."""

    def __init__(self, workers: int, maps: int, reduces: int, seed: int) -> None:
        self.tracker = JobsTracker("1.a1b2c3", 0)
        self.events = self.orders = self.order_bytes = 0
        self.cpu_s = self.longest_s = self.now = 0.0
        self.ended: JobView | None = None
        self._workers, self._maps, self._reduces = workers, maps, reduces
        self._random = random.Random(seed)
        self._running: list[tuple[float, str, Attempt]] = []

    def run(self) -> None:
        for number in range(self._workers):
            self._handle(events.WorkerJoined(f"{number:06x}", f"10.0.{number >> 8}.{number & 255}:40000", 1))
        stages = (
            Stage("map", b"", (Task(size_bytes=64 << 20),) * self._maps),
            Stage("reduce", b"", (Task(),) * self._reduces, (Read("map"),)),
        )
        self._handle(events.JobSubmitted(Plan("job", "job", stages)))
        doomed = list(self.tracker.workers)[: min(LOST_WORKERS, self._workers - 1)]
        while not self.ended:
            self.now += TICK_S
            self._handle(events.Tick())
            while self._running and self._running[0][0] < self.now:
                _, worker, attempt = heapq.heappop(self._running)
                if doomed and attempt.stage == "reduce":
                    self._handle(events.WorkerLost(doomed.pop()))
                metrics = Metrics({"tasks": 1}, {"block_bytes": 1 << 20})
                digest = hash((attempt.version, attempt.task)) % 2**63
                self._handle(events.Reported(worker, TaskResult(attempt, digest, metrics, seconds=1.0)))
        if self.ended.metrics.counters != {"tasks": self._maps + self._reduces}:
            raise Failed(f"the job {self.ended.state} with counters {self.ended.metrics.counters}")

    def _handle(self, event: events.Event) -> None:
        started_s = time.process_time()
        effects = self.tracker.handle(event, self.now)
        for job in self.tracker.jobs.values() if isinstance(event, events.Tick) else ():
            job.view()
        took_s = time.process_time() - started_s
        self.events += 1
        self.cpu_s += took_s
        self.longest_s = max(self.longest_s, took_s)
        for effect in effects:
            if isinstance(effect, events.JobEnded):
                self.ended = effect.view
            elif isinstance(effect, events.Tell):
                self._carry_out(effect)

    def _carry_out(self, tell: events.Tell) -> None:
        self.orders += 1
        self.order_bytes += len(encode(tell.order))
        if isinstance(tell.order, Run):
            ends_at = self.now + self._random.uniform(0.7, 1.3)
            heapq.heappush(self._running, (ends_at, tell.worker, tell.order.assignment.attempt))


def contenders(bench: Bench) -> list[Contender]:
    def simulated(name: str, share: float) -> Contender:
        sizes = bench.scaled(WORKERS), bench.scaled(MAPS * share), bench.scaled(REDUCES * share)

        def run(_: Path) -> Figures:
            timed = Simulation(*sizes, bench.seed)
            timed.run()
            tracemalloc.start()  # in a run of its own, since it slows everything down
            try:
                Simulation(*sizes, bench.seed).run()
                _, peak_bytes = tracemalloc.get_traced_memory()
            finally:
                tracemalloc.stop()
            return {
                "seconds": timed.cpu_s,
                "events_per_second": timed.events / timed.cpu_s,
                "longest_event_ms": 1000 * timed.longest_s,
                "memory_mb": peak_bytes / MB,
                "orders": timed.orders,
                "orders_mb": timed.order_bytes / MB,
            }

        return Contender(name, run, once=True, read=None)

    return [simulated("tracker", 1), simulated("tracker@half", 0.5)]


WORKLOADS = [
    Workload(
        "tracker",
        f"the scheduler's CPU time for {WORKERS:,} workers, {MAPS:,} maps and {REDUCES:,} reduces",
        contenders,
        [
            Target("events a second", "tracker.events_per_second", at_least=10_000),
            # With twice the maps and twice the reduces, what grows with their product is four times as large.
            *(
                Target(f"{what}, for twice the tasks", f"tracker.{name}", f"tracker@half.{name}", at_most=2.5)
                for what, name in (("memory", "memory_mb"), ("orders", "orders"), ("bytes sent", "orders_mb"))
            ),
        ],
    )
]
