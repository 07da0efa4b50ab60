"""Makes the digests by which the cache tells one task from another."""

import msgspec
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from framework.executor.context import TaskContext
from mapreduce.shipping.reuse.keeping import Keeping
from mapreduce.storage.output import Output


class Candidate:
    """Holds an attempt that may be kept or reused, and the two digests under which it is filed.

    `inputs` stands for all that the task is given: its arguments, and the blocks and counters that it can
    read. `place` stands for its job, stage and number, and only serves to say why nothing was found.
    """

    def __init__(self, task: TaskContext, index: int, output: Output | None, keeping: Keeping) -> None:
        self.task = task
        self.index = index  # of its body in the code bundle
        self.output = output  # where its parts go, if it writes any
        self.keeping = keeping
        self.lineage = keeping.bodies[index]  # the body's step and kind, and the bodies that it reads
        self.is_cached = self.lineage.is_cached
        self.is_asked_for = self.is_cached or keeping.resumes  # This run wants to reuse it.
        attempt = task.attempt
        sources = [
            (stage, [source.content for source in sources])
            for stage, sources in task.sources.items()
            if stage not in keeping.surveys
        ]
        # A task's share depends on how many divide the input: for an aligned read, those that read the same
        # task, and otherwise all of the stage's.
        sharers = task.assignment.ways or task.stage_tasks
        own = task.key or (attempt.stage, attempt.task, sharers, task.args)
        counters = sorted(task.earlier.counters.items())
        self.inputs = xxh3_128_hexdigest(msgspec.msgpack.encode((own, sorted(sources), counters)))
        self.place = xxh3_64_hexdigest(f"{keeping.identity} {attempt.stage} {attempt.task}".encode())
