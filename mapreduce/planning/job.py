"""Plans a job of steps from end to end: to nodes, through the rules, and to stages."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from framework.errors import sendable
from mapreduce.config import Step
from mapreduce.planning.builder import PlanBuilder
from mapreduce.planning.inputs import Inputs
from mapreduce.planning.lowering.walk import Lowering
from mapreduce.planning.nodes import NodeId, Write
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
    graph, written = _graph_of(ends, add_step, builder, Inputs(builder))
    # Outputs are opened only once all the input is listed, since they must not touch any of it.
    outputs = {number: _open_output(written[number], write, builder) for number, write in graph.each(Write)}
    steps = list(written.values())
    builder.descriptor.ends = tuple(steps.index(end) for end in ends)
    Lowering(graph, builder, outputs).run()


def rehearse_steps(ends: Sequence[Step], add_step: AddStep, builder: PlanBuilder, inputs: Inputs) -> Lowering:
    """Plan as `plan_steps` does, but open no output. The stages can be looked at, and never run."""
    graph, written = _graph_of(ends, add_step, builder, inputs)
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
    lowering = Lowering(graph, builder, dict.fromkeys(written, unopened))
    lowering.run()
    return lowering


def _graph_of(ends: Sequence[Step], add_step: AddStep, builder: PlanBuilder, inputs: Inputs) -> Translated:
    graph, written = Translation(ends, builder, inputs).run(add_step)
    return Translated(optimise(graph), written)


def _open_output(step: Step, write: Write, builder: PlanBuilder) -> Output:
    """Check and claim a step's output. A trial writes no folder, and only notes which it would have been."""
    if trial := builder.descriptor.trial:
        trial.folders.append(sendable(os.fspath(folder_of(step) or "")))
    config, origin = write.config, origin_of(step)
    if (folder := config.output_folder) is None:
        return builder.open_output(None, origin, overwrite=False)
    origin = Origin(origin.input, origin.code, program_of(step, os.fspath(folder)))
    return builder.open_output(folder, origin, config.overwrite or False, partition_columns(config))
