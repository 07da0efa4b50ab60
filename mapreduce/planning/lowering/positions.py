"""The stages that number a dataset's records."""

import sys

from mapreduce.planning.lowering.stages import Stages
from mapreduce.planning.lowering.tasks import Tail, first_numbers, names_of
from mapreduce.planning.nodes import NodeId, Position
from mapreduce.planning.task_counts import ONE_TASK
from mapreduce.tasks.feeds.positions import NumberRecords, PositionFeed
from mapreduce.tasks.sinks.materializing import Materializing


def lower_position(lowering: Stages, number: NodeId, node: Position) -> dict[str, PositionFeed]:
    """Add the stages that store and count the records. Return the feed that reads each of the first."""
    stop = node.stop or sys.maxsize
    sink = Materializing(counts=True, enough=stop)
    stored = lowering.stored[number] = lowering.into(node.source, Tail(sink, number))
    first_blocks = first_numbers({added.name: added.count for added in stored})
    body = NumberRecords(first_blocks)
    numbered = lowering.add(node.step, "number", body, ONE_TASK, reads=names_of(stored), role="minor").name
    return {
        stage: PositionFeed(stage, numbered, first, node.seed, stop) for stage, first in first_blocks.items()
    }
