"""Where every task begins: it loads its stage's body from the job's code bundle, and runs or reuses it."""

from dataclasses import dataclass

from msgspec.structs import replace

from framework.executor.context import TaskContext
from framework.plan import Continue, Finish, Metrics
from mapreduce.shipping.unpacking import bundle_of, unpack
from mapreduce.storage.manifest import Manifest
from mapreduce.storage.output import Committed
from mapreduce.tasks.cache import KEPT, KeptTask, outputs_in
from mapreduce.tasks.user_errors import user_code


@dataclass(frozen=True)
class Shipped:
    index: int  # of the body, in the code bundle

    def __call__(self, task: TaskContext) -> Continue | Finish | None:
        with user_code("loading the job's code", str, task):
            body = unpack(task, self.index)
        bundle, stats = bundle_of(task.site.shared), task.earlier.stats
        # That one is only news if the job fails, so the commit must not record it.
        task.earlier = replace(task.earlier, stats={name: n for name, n in stats.items() if name != KEPT})
        continuation: Continue | Finish | None
        try:
            if bundle.keeping and task.site.cache:
                continuation = KeptTask(task, self.index, body, bundle.keeping).run(seeded=bundle.is_seeded)
            else:
                continuation = body(task)
        except Committed as committed:
            outputs = outputs_in(body)
            if bundle.keeping and outputs and outputs[-1].name != bundle.keeping.last_output:
                return None  # A master died between two commits, and the job has others to make.
            return finish(committed.manifest)
        return continuation


def finish(manifest: Manifest) -> Finish:
    return Finish(manifest.encode(), Metrics(manifest.counters, manifest.stats, manifest.notes))
