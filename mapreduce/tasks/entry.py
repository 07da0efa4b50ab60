"""Where every task begins: it loads its stage's body from the job's code bundle, and runs or reuses it."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import cast

from msgspec.structs import replace

from framework.executor.context import TaskContext
from framework.plan import Continue, Finish, Metrics
from mapreduce.shipping.unpacking import bundle_of, unpack
from mapreduce.storage.output import Committed, Output
from mapreduce.tasks.garbage import collector_at_pauses
from mapreduce.tasks.reuse.cache import KEPT, KeptTask
from mapreduce.tasks.reuse.opened import Stamps, watching
from mapreduce.tasks.user_errors import user_code

StageBody = Callable[[TaskContext], Continue | Finish | None]


@dataclass(frozen=True)
class Shipped:
    index: int  # of the body, in the code bundle
    output: Output | None = None  # where its parts go, if it writes any
    others_follow: bool = False  # The job commits other outputs after that one.
    is_reusable: bool = True

    def __call__(self, task: TaskContext) -> Continue | Finish | None:
        # The count of kept tasks is only news if the job fails, so the commit must not record it.
        stats = {name: n for name, n in task.earlier.stats.items() if name != KEPT}
        task.earlier = replace(task.earlier, stats=stats)
        try:
            with collector_at_pauses():
                return self._run_or_reuse(task)
        except Committed as committed:
            if self.others_follow:
                return None  # A master died between two commits, and the last stage will make the rest.
            manifest = committed.manifest
            return Finish(manifest.encode(), Metrics(manifest.counters, manifest.stats, manifest.notes))

    def _run_or_reuse(self, task: TaskContext) -> Continue | Finish | None:
        bundle = bundle_of(task.site.shared)
        if not (self.is_reusable and bundle.keeping and task.site.cache):
            return self._load(task)(task)
        # Watching slows some calls that have nothing to do with files, such as id().
        with watching(task.site) if bundle.may_open_files else nullcontext(Stamps()) as opened:
            body = self._load(task)
            kept = KeptTask(task, self.index, self.output, bundle.keeping)
            return kept.run(body, opened, seeded=bundle.is_seeded)

    def _load(self, task: TaskContext) -> StageBody:
        with user_code("loading the job's code", str, task):
            return cast(StageBody, unpack(task, self.index))
