"""What the submitting program knows and says of kept work."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter

from framework.home import task_cache as kept
from framework.home.folders import Home
from framework.home.scratch import sweep
from framework.plan import Rerun
from framework.views import JobView
from mapreduce.client import history
from mapreduce.engines import Engine
from mapreduce.planning.descriptor import JobDescriptor
from mapreduce.planning.reuse import EarlierRun
from mapreduce.sizes import count_of
from mapreduce.tasks.reuse.cache import KEPT

MOST_REASONS = 8


def find_earlier(engine: Engine, identity: str) -> EarlierRun:
    """From the job's last run in a history, or else from what a run that was killed has left here."""
    views = engine.unfinished_jobs() if engine.outlives_client else _latest_first()
    earlier, ended_at = EarlierRun(), 0.0
    if last := next((view for view in views if identity.encode() in view.descriptor), None):
        descriptor, ended_at = JobDescriptor.decode(last.descriptor), last.ended_at or 0.0
        finished = (a for a in last.attempts if a.state == "finished" and a.worker in descriptor.hosts)
        if last.state != "succeeded":
            hosts = {(attempt.stage, attempt.task): descriptor.hosts[attempt.worker] for attempt in finished}
            earlier = EarlierRun(descriptor.slots, hosts)
    with suppress(OSError):
        sweep(root := engine.scratch_root())
        for run in kept.runs_in(Home().cache(root)):
            about = kept.about_of(run) if run.name.startswith(identity) else None
            if about and not about.caches and (begun_at := (run / kept.ABOUT).stat().st_mtime) > ended_at:
                earlier, ended_at = EarlierRun(about.slots, earlier.hosts), begun_at
    return earlier


def _latest_first() -> list[JobView]:
    views = (ended.view for ended in history.recall_all())
    return sorted(views, key=attrgetter("submitted_at"), reverse=True)


def how_to_resume(view: JobView) -> str:
    """A last line for its error, if the job has kept something."""
    if not (tasks := int(view.metrics.stats.get(KEPT, 0))):
        return ""
    what = "1 finished task is" if tasks == 1 else f"{tasks:,} finished tasks are"
    return f"\n{what} kept. To reuse what has not changed, run again with resume=True or MAPREDUCE_RESUME=1."


def why_not_reused(reruns: Iterable[Rerun]) -> list[tuple[str, str]]:
    """Rows for the summary."""
    stages: defaultdict[str, list[str]] = defaultdict(list)
    for rerun in reruns:
        stages[rerun.reason].append(f"{rerun.stage} ({count_of(rerun.tasks, 'task')})")
    return [("not reused", f"{_listed(named)}: {reason}") for reason, named in stages.items()][:MOST_REASONS]


def _listed(stages: list[str]) -> str:
    if len(stages) < 6:
        return ", ".join(stages)
    return f"{', '.join(stages[:4])} and {len(stages) - 4} more stages"
