"""The client's part in resuming: it finds a job's earlier run, and says what was kept or not reused."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter

from framework.home import task_cache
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
    """Return the slots and hosts of the run that a job would resume, so that it can be planned alike.

    `identity` is the same for each run of the job. The answer comes from its last run in the history, or from
    what a later run that was killed has left in this machine's task cache.
    """
    earlier, ended_at = _last_in_history(engine, identity)
    with suppress(OSError):
        root = engine.scratch_root()
        # This moves the finished tasks of killed runs from their scratch folders into the cache.
        sweep(root)
        for run in task_cache.runs_in(Home().cache(root)):
            about = task_cache.about_of(run) if run.name.startswith(identity) else None
            # A run that caches leaves tasks here even if it succeeds, so it is no sign of a killed run.
            if not about or about.caches:
                continue
            begun_at = (run / task_cache.ABOUT).stat().st_mtime
            if begun_at > ended_at:
                earlier, ended_at = EarlierRun(about.slots, earlier.hosts), begun_at
    return earlier


def _last_in_history(engine: Engine, identity: str) -> tuple[EarlierRun, float]:
    """Return what there is to resume of the job's last run in a history, and when that run ended.

    The EarlierRun is empty if there was no such run, or if it succeeded.
    """
    views = engine.unfinished_jobs() if engine.outlives_client else _latest_first()
    # The identity is a long digest, so finding its text spares decoding each descriptor.
    last = next((view for view in views if identity.encode() in view.descriptor), None)
    if not last:
        return EarlierRun(), 0.0
    ended_at = last.ended_at or 0.0
    if last.state == "succeeded":
        return EarlierRun(), ended_at
    descriptor = JobDescriptor.decode(last.descriptor)
    hosts = {
        (attempt.stage, attempt.task): descriptor.hosts[attempt.worker]
        for attempt in last.attempts
        if attempt.state == "finished" and attempt.worker in descriptor.hosts
    }
    return EarlierRun(descriptor.slots, hosts), ended_at


def _latest_first() -> list[JobView]:
    views = (ended.view for ended in history.recall_all())
    return sorted(views, key=attrgetter("submitted_at"), reverse=True)


def how_to_resume(view: JobView) -> str:
    """Return a last line for a job's error if it has kept any tasks, and otherwise an empty string."""
    tasks = int(view.metrics.stats.get(KEPT, 0))
    if not tasks:
        return ""
    what = "1 finished task is" if tasks == 1 else f"{tasks:,} finished tasks are"
    return f"\n{what} kept. To reuse what has not changed, run again with resume=True or MAPREDUCE_RESUME=1."


def why_not_reused(reruns: Iterable[Rerun]) -> list[tuple[str, str]]:
    """Return the summary's rows on the tasks that had to run again, one for each reason."""
    stages: defaultdict[str, list[str]] = defaultdict(list)
    for rerun in reruns:
        stages[rerun.reason].append(f"{rerun.stage} ({count_of(rerun.tasks, 'task')})")
    return [("not reused", f"{_listed(named)}: {reason}") for reason, named in stages.items()][:MOST_REASONS]


def _listed(stages: list[str]) -> str:
    if len(stages) < 6:
        return ", ".join(stages)
    return f"{', '.join(stages[:4])} and {len(stages) - 4} more stages"
