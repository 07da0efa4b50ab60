"""What a feed gives to an operator: stretches, each a run of batches of records."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from framework.executor.context import TaskContext
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.streams.wants import Wants
from mapreduce.tasks.producer import Producer

Reject = Callable[[str, str], None]  # is given the place of a record that cannot be read, and the reason
# A fused step gets this where the step before has given it nothing, but may have filled its collector for it.
PAUSE = Batch((), str)


class Stretch(NamedTuple):
    """The records that one `setup` and `teardown` go around, such as those of one split."""

    path: str | None
    batches: Iterator[Batch]
    is_job_input: bool = False  # Its records count as read, which those from an earlier step do not.
    is_task_input: bool = True  # The task's progress follows it. That is false in a fused step.
    wants: Wants | None = None  # where the operator says what it needs, if the feed heeds that
    earlier: Producer | None = None  # the step whose pairs it is, if that runs in the same task


# A feed that is bound to its task: it is given a `Reject`, and yields the stretches.
Reading = Callable[[Reject], Iterator[Stretch]]


class Feed(Protocol):
    """Where a mapper's records come from."""

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]: ...
