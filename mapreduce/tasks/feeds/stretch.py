"""What a feed gives to an operator: stretches, each a run of batches of records."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from framework.executor.context import TaskContext
from mapreduce.formats.base.reader import Batch
from mapreduce.formats.streams.wants import Wants
from mapreduce.tasks.producer import Producer

Reject = Callable[[str, str], None]  # is given the place of a record that cannot be read, and the reason
# In a chain, the first step adds pairs straight to the last one's collector. The steps after it then get this
# empty batch, so that they pause and the collector is emptied.
PAUSE = Batch((), place=lambda _: "")


class Stretch(NamedTuple):
    """The records that one `setup` and `teardown` go around, such as those of one split."""

    path: str | None
    batches: Iterator[Batch]
    is_job_input: bool = False  # Its records count in the summary as read, unlike an earlier step's.
    is_task_input: bool = True  # The task's progress follows it. That is false in a fused step.
    wants: Wants | None = None  # The operator fills this in. It is None if the feed would not look at it.
    earlier: Producer | None = None  # the operator that makes its records, if that runs in the same task


# A feed that is bound to its task: it is given a `Reject`, and yields the stretches.
Reading = Callable[[Reject], Iterator[Stretch]]


class Feed(Protocol):
    """Where a mapper's records come from."""

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        """Yield the task's stretches, and call `reject` for each record that cannot be read."""


class FeedByFile(Feed, Protocol):
    """A feed that can keep the records of each input file apart."""

    def by_file(self, task: TaskContext) -> Iterator[tuple[str, Feed]]:
        """Yield the name of each of the task's files, with a feed of its records alone."""
