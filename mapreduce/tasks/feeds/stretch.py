"""What a feed gives to an operator: stretches, each a run of batches of records."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from framework.executor.context import TaskContext
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.streams.wants import Wants

Reject = Callable[[str, str], None]  # is given the place of a record that cannot be read, and the reason


class Stretch(NamedTuple):
    """The records that one `setup` and `teardown` go around, such as those of one split."""

    path: str | None
    batches: Iterator[Batch]
    is_job_input: bool = False  # Its records count as read, which those from an earlier step do not.
    is_task_input: bool = True  # The task's progress follows it. That is false in a fused step.
    wants: Wants | None = None  # where the operator says what it needs, if the feed heeds that


# A feed that is bound to its task: it is given a `Reject`, and yields the stretches.
Reading = Callable[[Reject], Iterator[Stretch]]


class Feed(Protocol):
    """Where a mapper's records come from."""

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]: ...
