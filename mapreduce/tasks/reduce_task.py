"""The reduce task: it groups one partition's pairs by key, and reduces them into a sink."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, cast

from framework.executor.context import TaskContext
from mapreduce.config import Reducer
from mapreduce.core.errors import short_repr
from mapreduce.core.native import Groups
from mapreduce.core.ordering import By, Ordering
from mapreduce.core.sorter import Sorter
from mapreduce.frozen import frozen
from mapreduce.reducers import BuiltIn
from mapreduce.storage.side import SideFiles
from mapreduce.tasks.calling.bad_records import Allowance
from mapreduce.tasks.calling.compiling import ValueOrder
from mapreduce.tasks.calling.errors import user_code, user_function
from mapreduce.tasks.calling.lifecycle import attach_context
from mapreduce.tasks.calling.process_setup import set_up
from mapreduce.tasks.operators.folding import Folded, results_of
from mapreduce.tasks.operators.reducing import KeyGroups, Reduced, Summarised
from mapreduce.tasks.progress import KeyCensus, Pace
from mapreduce.tasks.sinks.blocks import checked_namer
from mapreduce.tasks.sinks.sink import Sink

if TYPE_CHECKING:
    from mapreduce.tasks.operators.summaries import Summary


@frozen
class ReduceTask:
    """Sorts its share of a shuffle, and calls the reducer for each key."""

    reducer: Reducer
    stages: tuple[str, ...]  # the stages that wrote the shuffle
    buckets: int | None  # how many buckets they wrote, or None if they wrote one block for each reduce task
    sink: Sink
    budget_bytes: int
    side_files: SideFiles
    allowance: Allowance
    name_of: Callable[[Any], Any] | None = None  # the user's partitioner, which names each key's part
    sort_key: By | None = None
    sort_values: bool | By = False
    folded: BuiltIn | None = None  # what map tasks have folded the values with

    def __call__(self, task: TaskContext) -> None:
        """Sort the pairs, and reduce them into the sink: once, or once for each name of the partitioner's."""
        reducer = set_up(self.reducer, "reducer", task, self.side_files)
        attach_context(reducer, task, self.side_files)
        name_of = checked_namer(self.name_of, task) if self.name_of else None
        sort_key = user_function(self.sort_key, "sort_key", task) if self.sort_key else None
        # Keys are sorted by their part's name first, so that those of one part come together.
        ordering = Ordering([function for function in (name_of, sort_key) if function])
        census = KeyCensus(task)
        sorter = Sorter(self.budget_bytes, task.spills, ordering, census.add)
        folded = self.folded  # With one, map tasks sent states, and the core makes its results from them.
        with user_code("reduce", lambda: "grouping and sorting the keys", task):
            self._read_into(sorter, task)
            groups = results_of(sorter, folded, task, self.budget_bytes) if folded else sorter.groups()
        pace = None
        if isinstance(groups, Groups):
            pace = Pace(task.reach, lambda _: groups.pairs / (census.pairs or 1))
        in_order: KeyGroups = groups
        operator = Folded if folded else Reduced
        if folded and folded._is_summary:
            in_order, operator = cast("Summary", folded).groups(groups), Summarised
        value_order = None
        if self.sort_values and not folded:
            value_order = ValueOrder(self.sort_values, partial(self._sorted_values, sorter, task))
        named = groupby(in_order, lambda group: name_of(group[0])) if name_of else [(None, in_order)]
        for name, its_groups in named:
            producer = operator(
                reducer, task, self.budget_bytes, "reduce", its_groups, pace, value_order, self.allowance
            )
            producer.name = name
            self.sink.consume(producer, task)
        task.stats.update(keys=groups.keys, spills=sorter.spills)

    def _read_into(self, sorter: Sorter, task: TaskContext) -> None:
        """Add this task's run of buckets, from every map task, to the sorter."""
        share = (self.buckets or task.stage_tasks) // task.stage_tasks
        own = range(task.attempt.task * share, (task.attempt.task + 1) * share)
        for stage in self.stages:
            for frame in task.frames(stage, own):
                sorter.add(frame)
                task.advance(len(frame) // 2)  # The other half of the work is still to come.
        task.begin(task.stats["fetched_bytes"] // 2)

    def _sorted_values(
        self, sorter: Sorter, task: TaskContext, key: Any, values: Sequence[Any]
    ) -> Sequence[Any]:
        by = self.sort_values if callable(self.sort_values) else None
        with user_code("sort_values", lambda: f"key {short_repr(key)}", task):
            return sorter.sorted_values(values, by)
