"""The JSON that programs get, the same from the HTTP API and from the command line."""

from msgspec.structs import asdict

from framework.views import ClusterView, JobView, NodeView, Update
from framework.web.skew import hot_keys

Document = dict[str, object]


def nodes(cluster: ClusterView) -> Document:
    """Return the document that lists the master, the backups and the workers."""
    return {
        "master": _node(cluster.master) | {"dashboard": cluster.master.dashboard or None},
        "epoch": cluster.epoch,
        "backups": [_node(backup) for backup in cluster.backups],
        "workers": [_node(worker) for worker in cluster.workers],
        "members_away": cluster.members_away,
        "store_usable": cluster.store_usable,
    }


def job(view: JobView) -> Document:
    """Return a job's short document, as it appears in a list of jobs."""
    fields = _pick(view, "id", "name", "state", "submitted_at", "ended_at", "stages", "error")
    return fields | {"progress": view.fraction_done, "counters": view.metrics.counters}


def job_in_full(update: Update) -> Document:
    """Return a job's short document together with its statistics, attempts and output."""
    view = update.job
    return job(view) | {
        "stats": view.metrics.stats,
        "notes": view.metrics.notes,
        "warnings": view.warnings + view.waiting,
        "expired": view.expired,
        "holdup": view.holdup,
        "hot_keys": [
            _pick(hot, "key", "pairs", "share", "task") | {"stage": hot.stage.name} for hot in hot_keys(view)
        ],
        "profile": view.metrics.profile,
        "takeovers": view.takeovers,
        "attempts": [
            asdict(attempt) | {"hot_keys": [*map(asdict, attempt.hot_keys)]} for attempt in view.attempts
        ],
        "output": output(update),
    }


def output(update: Update) -> str:
    """Return what a job's tasks have printed, as text."""
    return update.output.decode(errors="replace")


def _node(view: NodeView) -> Document:
    fixed = _pick(view, "id", "pid", "host", "address", "slots", "resources")
    return fixed | _pick(view, "running", "gauges", "draining", "fault")


def _pick(view: object, *fields: str) -> Document:
    return {name: getattr(view, name) for name in fields}
