"""Stages that wait for a loop of unknown length, such as a graph job's. Its last task adds them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from framework.plan import Stage


@dataclass
class Segment:
    """What follows one loop, up to the start of the next. It is complete only when the whole plan is."""

    loop_reads: tuple[str, ...] = ()  # the earlier stages that the loop's own stages read
    loop_ends_in: tuple[str, int] = ("", 0)  # the name of its last stage, and that one's number of tasks
    stages: list[Stage] = field(default_factory=list)
    # Stages from before the loop that are read during or after it, with their numbers of tasks. A
    # checkpoint frees all blocks, so it must save theirs.
    carried: dict[str, int] = field(default_factory=dict)


def put_off(stages: list[Stage], start: str) -> list[Stage]:
    """Remove and return the stages that `start` does not follow from, so that no checkpoint carries them."""
    needed = {start}
    for stage in reversed(stages):
        if stage.name in needed:
            needed.update(read.stage for read in stage.reads)
    others = [stage for stage in stages if stage.name not in needed]
    stages[:] = [stage for stage in stages if stage.name in needed]
    return others


def find_carried(first: list[Stage], segments: Sequence[Segment]) -> None:
    """Tell each segment which stages from before its loop are read during or after it."""
    before = {stage.name: len(stage.tasks) for stage in first}
    for index, segment in enumerate(segments):
        read = {name for later in segments[index:] for name in later.loop_reads}
        read |= {read.stage for later in segments[index:] for stage in later.stages for read in stage.reads}
        segment.carried = {name: tasks for name, tasks in before.items() if name in read}
        leading = segments[index - 1].stages if index else first  # The last of them starts the loop.
        leading[-1] = replace(leading[-1], later_reads=tuple(segment.carried))
        before |= dict([segment.loop_ends_in]) | {stage.name: len(stage.tasks) for stage in segment.stages}
