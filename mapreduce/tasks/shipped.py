"""Where every task begins: it loads its stage's body from the job's code bundle, and runs or reuses it."""

from collections.abc import Callable
from typing import cast

from msgspec.structs import replace

from framework.executor.context import Site, TaskContext
from framework.plan import Continue, Finish, Metrics
from mapreduce.context import use_context
from mapreduce.frozen import frozen
from mapreduce.shipping.generators import STREAMS
from mapreduce.shipping.reuse.keeping import Keeping
from mapreduce.shipping.unpacking import bundle_of, unpack
from mapreduce.storage.output import Committed, Output
from mapreduce.tasks.calling.errors import nowhere, user_code
from mapreduce.tasks.calling.garbage import collector_at_pauses
from mapreduce.tasks.reuse.cache import KEPT, KeptTask
from mapreduce.tasks.reuse.calls import watched_by
from mapreduce.tasks.reuse.helping import hand_over_sights
from mapreduce.tasks.reuse.sight_log import SightLog
from mapreduce.tasks.reuse.watch import Watch

StageBody = Callable[[TaskContext], Continue | Finish | None]


@frozen
class Shipped:
    """What the framework has as a stage's body. It loads the real one, and runs it or reuses its result."""

    index: int  # of the body, in the code bundle
    output: Output | None = None  # where its parts go, if it writes any
    others_follow: bool = False  # The job commits other outputs after `output`.
    is_reusable: bool = True  # False for a checkpoint, whose files no other run can find.

    def __call__(self, task: TaskContext) -> Continue | Finish | None:
        # The count of kept tasks is only news if the job fails, so the commit must not record it.
        stats = {name: n for name, n in task.earlier.stats.items() if name != KEPT}
        task.earlier = replace(task.earlier, stats=stats)
        try:
            with collector_at_pauses():
                return self._run_or_reuse(task)
        except Committed as committed:
            # The task has found its output in place already: the job had committed it under an earlier
            # master.
            if self.others_follow:
                return None  # A master died between two commits, and the last stage will make the rest.
            manifest = committed.manifest
            return Finish(manifest.encode(), Metrics(manifest.counters, manifest.stats, manifest.notes))
        finally:
            use_context(None)

    def _run_or_reuse(self, task: TaskContext) -> Continue | Finish | None:
        bundle = bundle_of(task.site.shared)
        if not (self.is_reusable and bundle.keeping and task.site.cache):
            return self._load(task)(task)
        log = _sight_log(task.site, bundle.keeping)
        with watched_by(log.watch):
            body = self._load(task)
            if task.assignment.is_helper:  # It is the task that is kept, and not its helper.
                STREAMS.get().begin((task.attempt.stage, task.attempt.task), watching=True)
                body(task)
                hand_over_sights(log, task)
                return None
            return KeptTask(task, self.index, self.output, bundle.keeping).run(body, log)

    def _load(self, task: TaskContext) -> StageBody:
        with user_code("loading the job's code", nowhere, task):
            return cast(StageBody, unpack(task, self.index))


def _sight_log(site: Site, keeping: Keeping) -> SightLog:
    # The side files in `keeping.contents` are compared by digest, as part of the code, so need no watching.
    ignored = [str(site.folder), *keeping.outputs, *keeping.contents]
    return site.memo.get(SightLog, lambda: SightLog(Watch(keeping.scope, ignored)))
