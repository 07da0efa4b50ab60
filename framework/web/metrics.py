"""Turns a view of the cluster into the gauges that Prometheus reads from `/metrics`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from framework.views import ClusterView, JobState

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# For each field of a StageView, the name of its gauge and the help text.
_OF_STAGES = {
    "tasks": ("tasks", "Tasks in a stage of a running job."),
    "finished": ("tasks_finished", "Tasks of the stage that have finished."),
    "running": ("tasks_running", "Tasks of the stage that are running."),
    "total_bytes": ("input_bytes", "The stage's input."),
    "done_bytes": ("done_bytes", "How much of the stage's input is done."),
}


def exposition(cluster: ClusterView) -> bytes:
    """Return the cluster's gauges in Prometheus's text format."""
    return generate_latest(_Snapshot(cluster))


class _Snapshot(Collector):
    """Gives the gauges of one view of the cluster."""

    def __init__(self, cluster: ClusterView) -> None:
        self._cluster = cluster

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._of_cluster()
        yield from self._of_workers()
        yield from self._of_jobs()

    def _of_cluster(self) -> Iterator[GaugeMetricFamily]:
        cluster, workers = self._cluster, self._cluster.workers
        for name, meaning, value in (
            ("epoch", "Rises each time a master takes the lead.", cluster.epoch),
            ("backups", "Backups that follow the master.", len(cluster.backups)),
            ("workers", "Workers that follow the master.", len(workers)),
            ("slots", "Tasks that can run at once.", sum(worker.slots for worker in workers)),
            ("slots_used", "Attempts that are running.", sum(worker.running for worker in workers)),
            *((name, "As the master counts it.", value) for name, value in cluster.master.gauges.items()),
        ):
            yield _gauge(name, meaning, labels=(), samples=[((), value)])

    def _of_workers(self) -> Iterator[GaugeMetricFamily]:
        readings = {
            (worker.id, worker.host): {"slots": worker.slots, "slots_used": worker.running} | worker.gauges
            for worker in self._cluster.workers
        }
        for name in sorted({name for gauges in readings.values() for name in gauges}):
            samples = [(worker, gauges[name]) for worker, gauges in readings.items() if name in gauges]
            yield _gauge(f"worker_{name}", "As the worker last reported it.", ("worker", "host"), samples)

    def _of_jobs(self) -> Iterator[GaugeMetricFamily]:
        jobs = self._cluster.jobs
        states = Counter(job.state for job in jobs)
        counts = [([state], states[state]) for state in get_args(JobState)]
        yield _gauge("jobs", "Running jobs, and those in the history.", ["state"], counts)
        # Ended jobs are left out, since their series would only pile up.
        stages = [(job.id, stage) for job in jobs if job.state == "running" for stage in job.stages]
        for field, (name, meaning) in _OF_STAGES.items():
            samples = [((job, stage.name), getattr(stage, field)) for job, stage in stages]
            # Prometheus reserves the label `job` for the name of the scrape.
            yield _gauge(f"stage_{name}", meaning, ("job_id", "stage"), samples)


def _gauge(
    name: str, meaning: str, labels: Sequence[str], samples: Iterable[tuple[Sequence[str], float]]
) -> GaugeMetricFamily:
    """Return a gauge, from samples that each have the values of its labels and a reading."""
    family = GaugeMetricFamily(f"mapreduce_{name}", meaning, labels=labels)
    for values, value in samples:
        family.add_metric(values, value)
    return family
