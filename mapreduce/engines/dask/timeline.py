"""Where and when Dask really ran the attempts. The tracker knows only when it handed them over."""

from collections import Counter, deque

from msgspec.structs import replace

from framework.plan import Attempt, Failure, Result
from framework.tracker.job import TIMELINE_ATTEMPTS
from framework.views import AttemptState, AttemptView, JobView
from mapreduce.engines.dask.messages import Beat


class Timeline:
    def __init__(self) -> None:
        self._views: deque[AttemptView] = deque(maxlen=TIMELINE_ATTEMPTS)
        self._running: dict[str, AttemptView] = {}

    def beat(self, attempt: Attempt, beat: Beat, now: float) -> AttemptView:
        view = self._running.get(attempt.id)
        if view is None or view.id != beat.run:
            self.stop(attempt.id, "lost", now)  # Dask runs an attempt again only if it has lost the worker
            view = AttemptView(beat.run, attempt.stage, attempt.task, beat.worker, now - beat.seconds)
            view.generation = attempt.generation
            self._running[attempt.id] = view
            self._views.append(view)
        view.input_bytes = beat.done_bytes
        return view

    def end(self, attempt: Attempt, beat: Beat, report: Result | Failure, now: float) -> None:
        view = self.beat(attempt, beat, now)
        if isinstance(report, Result):
            view.input_bytes = report.input_bytes
        else:
            view.reason = report.reason.partition("\n")[0][:200]
        state: AttemptState = "finished" if isinstance(report, Result) else "failed"
        self.stop(attempt.id, state, min(now, view.started_at + beat.seconds))

    def stop(self, attempt: str, state: AttemptState, now: float) -> None:
        if view := self._running.pop(attempt, None):
            view.state, view.ended_at = state, now

    def correct(self, job: JobView) -> JobView:
        running = Counter(view.stage for view in self._running.values())
        stages = tuple(replace(stage, running=running[stage.name]) for stage in job.stages)
        return replace(job, stages=stages, attempts=() if job.state == "running" else tuple(self._views))
