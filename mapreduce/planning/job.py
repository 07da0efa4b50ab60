"""Plans a job of steps from end to end: to nodes, through the rules, and to stages."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from framework.errors import sendable
from mapreduce.config import Step
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.inputs import Inputs
from mapreduce.planning.lowering.tasks import Folders
from mapreduce.planning.lowering.walk import Lowering
from mapreduce.planning.nodes import Graph, NodeId, Write
from mapreduce.planning.origin import origin_of, program_of
from mapreduce.planning.outputs import partition_columns
from mapreduce.planning.rules import optimise
from mapreduce.planning.translation import Translated, Translation, folder_of
from mapreduce.storage.commits import Permit
from mapreduce.storage.folder import Folder
from mapreduce.storage.manifest import Origin
from mapreduce.storage.output import Output

AddStep = Callable[[Any, Translation], NodeId]


def plan_steps(ends: Sequence[Step], add_step: AddStep, builder: PlanBuilder) -> None:
    """Add the stages that run these steps and all that they read, and one commit for all their outputs."""
    graph, written, all_steps = _graph_of(ends, add_step, builder, Inputs(builder))
    # Outputs are opened only once all the input is listed, since they must not touch any of it.
    outputs = {number: _open_output(written[number], write, builder) for number, write in graph.each(Write)}
    steps = list(written.values())
    builder.descriptor.ends = tuple(steps.index(end) for end in ends)
    folders = Folders(outputs, list(_open_bad_records(graph, all_steps, builder)))
    if any(node.step.calls and node.step.calls.memo for node in graph.nodes):
        from mapreduce.planning.memos import open_memos

        folders = folders._replace(memos=open_memos(graph, builder))
    Lowering(graph, builder, folders).run()


def rehearse_steps(ends: Sequence[Step], add_step: AddStep, builder: PlanBuilder, inputs: Inputs) -> Lowering:
    """Plan as `plan_steps` does, but open no output. The stages can be looked at, and never run."""
    graph, written, _ = _graph_of(ends, add_step, builder, inputs)
    # Stages need an output to refer to. Nobody has claimed this one, and nothing can be written under it.
    unopened = Folder(
        name="",
        job=builder.job,
        origin=Origin("", ""),
        permit=Permit(overwrite=False, jobs=()),
        path=Path(os.devnull),
        durable=False,
        made=False,
    )
    builder.descriptor.outputs.append(unopened)
    lowering = Lowering(graph, builder, Folders(dict.fromkeys(written, unopened)))
    lowering.run()
    return lowering


def _graph_of(ends: Sequence[Step], add_step: AddStep, builder: PlanBuilder, inputs: Inputs) -> Translated:
    translated = Translation(ends, builder, inputs).run(add_step)
    return translated._replace(graph=optimise(translated.graph))


def _open_bad_records(
    graph: Graph, steps: list[Step], builder: PlanBuilder
) -> Iterator[tuple[Output, tuple[int, ...]]]:
    """Yield each folder of bad records, with the numbers of the steps that write to it."""
    by_folder = defaultdict[str, list[int]](list)
    for settings in dict.fromkeys(node.step for node in graph.nodes):
        if settings.bad_records:
            by_folder[settings.bad_records].append(settings.number)
    overwrite = any(step.overwrite for step in steps)
    for folder, numbers in by_folder.items():
        first = steps[min(numbers) - 1]
        origin = origin_of(first)
        output = builder.open_output(
            folder, Origin(origin.input, origin.code, program_of(first, folder)), overwrite
        )
        yield output, tuple(numbers)


def _open_output(step: Step, write: Write, builder: PlanBuilder) -> Output:
    """Check and claim a step's output. A trial writes no folder, and only notes which it would have been."""
    if trial := builder.descriptor.trial:
        trial.folders.append(sendable(os.fspath(folder_of(step) or "")))
    config, origin = write.config, origin_of(step)
    if (folder := config.output_folder) is None:
        return builder.open_output(None, origin, overwrite=False)
    origin = Origin(origin.input, origin.code, program_of(step, os.fspath(folder)))
    return builder.open_output(
        folder, origin, config.overwrite or False, partition_columns(write.writer), write.writer.claim
    )
