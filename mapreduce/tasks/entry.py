"""Where every task begins: it loads its stage's body from the job's code bundle, and runs it."""

from dataclasses import dataclass

from framework.executor.context import TaskContext
from framework.plan import Continue, Finish, Metrics
from mapreduce.shipping.unpacking import unpack
from mapreduce.storage.manifest import Manifest
from mapreduce.storage.output import Committed
from mapreduce.tasks.user_errors import user_code


@dataclass(frozen=True)
class Shipped:
    index: int  # of the body, in the code bundle

    def __call__(self, task: TaskContext) -> Continue | Finish | None:
        with user_code("loading the job's code", str, task):
            body = unpack(task, self.index)
        try:
            continuation: Continue | Finish | None = body(task)
        except Committed as committed:
            return finish(committed.manifest)
        return continuation


def finish(manifest: Manifest) -> Finish:
    return Finish(manifest.encode(), Metrics(manifest.counters, manifest.stats, manifest.notes))
