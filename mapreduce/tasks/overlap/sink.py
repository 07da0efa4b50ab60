"""Stands between the maps that helpers run and the step whose task they feed."""

from collections.abc import Iterator
from functools import partial

from framework.executor.context import TaskContext
from mapreduce.core.native import Relay
from mapreduce.formats.base.reader import Batch
from mapreduce.frozen import frozen
from mapreduce.shipping.generators import STREAMS
from mapreduce.tasks.calling.errors import naming_step, user_code
from mapreduce.tasks.feeds.steps import FusedFeed, batch_of_pairs
from mapreduce.tasks.feeds.stretch import Feed, Reject, Stretch
from mapreduce.tasks.overlap.helpers import Helpers
from mapreduce.tasks.overlap.pipes import HELPER
from mapreduce.tasks.producer import Producer
from mapreduce.tasks.sinks.fused import Fused

PAIRS_AT_ONCE = 1024


@frozen
class Overlapped(Fused):
    """In a helper, sends the pairs to the task. In the task, maps the helpers' pairs in place of its own.

    After a crash the task runs all the steps itself, where each record can be guarded. So it does in a
    debugger.
    """

    def consume(self, producer: Producer, task: TaskContext) -> None:
        if helper := HELPER.get():
            for _ in producer.fill(Relay(helper.outbox.add, PAIRS_AT_ONCE)):
                pass
            helper.outbox.finish()
            return
        feed: Feed
        if task.assignment.follows_a_crash or not task.site.may_crash:
            feed = _WithoutHelpers(FusedFeed(producer, self.earlier_name))
        else:
            feed = _FromHelpers(Helpers(task, self.mapping.settings.budget_bytes))
        with naming_step(self.step_name):
            self.sink.consume(self.mapping.over(feed, task), task)


@frozen
class _WithoutHelpers:
    """The feed of the pairs that the task makes itself, with the random numbers that helpers would have."""

    feed: FusedFeed

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        for stretch in self.feed.stretches(task, reject):
            yield stretch._replace(batches=STREAMS.get().apart(stretch.batches), earlier=None)


@frozen
class _FromHelpers:
    """The feed of the pairs that a task's helpers make."""

    helpers: Helpers

    def stretches(self, task: TaskContext, reject: Reject) -> Iterator[Stretch]:
        yield Stretch(None, self._batches(task), is_task_input=False)

    def _batches(self, task: TaskContext) -> Iterator[Batch]:
        for parcel in self.helpers.parcels():
            with user_code("map", partial(str, "unpickling the previous step's output"), task):
                pairs = parcel.pairs()
            yield batch_of_pairs(pairs)._replace(again=parcel.pair)
