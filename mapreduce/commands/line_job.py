"""On the client: plans a line job, which maps, sorts and reduces lines for `br` and Hadoop Streaming."""

from collections.abc import Sequence
from dataclasses import dataclass

from framework.plan import Cause, Task
from mapreduce.commands.line_tasks import (
    MapLines,
    Mapper,
    Order,
    Partitioning,
    PartWriter,
    ReduceLines,
    Reducer,
)
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.remedies import REMEDIES
from mapreduce.storage.output import Output
from mapreduce.tasks.output.commit import CommitParts, Destination


@dataclass(frozen=True, kw_only=True)
class LineJob:
    """Maps lines, sorts them by key within partitions, and writes what a reducer makes of each."""

    map_tasks: Sequence[Task]
    map_reads: Sequence[str] = ()  # the stages whose blocks the map tasks need
    mapper: Mapper
    order: Order
    partitioning: Partitioning
    reducer: Reducer
    parts: PartWriter
    budget_bytes: int
    speculates_maps: bool = True
    speculates_reduces: bool = True

    def add_stages(self, builder: PlanBuilder) -> str:
        """Add the map and reduce stages to a plan, and return the name of the latter."""
        map_body = MapLines(self.mapper, self.order, self.partitioning, self.budget_bytes)
        mapped = builder.add("map", map_body, self.map_tasks, self.map_reads, speculate=self.speculates_maps)
        reduce_body = ReduceLines(mapped, self.order, self.reducer, self.parts, self.budget_bytes)
        tasks = [Task(label=f"partition {number}") for number in range(self.partitioning.partitions)]
        return builder.add("reduce", reduce_body, tasks, [mapped], speculate=self.speculates_reduces)


def add_commit(builder: PlanBuilder, stage: str, output: Output, *, hides_manifest: bool = False) -> None:
    """Add the last stage of a plan, which commits the parts that `stage` has written.

    With `hides_manifest`, `_SUCCESS` is empty, as Hadoop's is, and the list of parts goes in a dotfile.
    """
    destination = Destination(output, (stage,), hides_manifest=hides_manifest)
    builder.add("commit", CommitParts((destination,)), 1, [stage], role="minor")


def remedies(*, hot_key: str = "", large_partition: str) -> dict[Cause, str]:
    """Return the remedy for each cause of a holdup, for a job that has a command line and no Python."""
    return {
        "hot key": hot_key,
        "large file": REMEDIES["large file"],
        "large partition": large_partition,
        "slow": "Its input is no larger than usual, so its lines or its machine are slow.",
    }
