"""Plans what a program passes to `mapreduce` or `submit`, and hands the plan to an engine."""

from __future__ import annotations

import os
import sys
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from mapreduce.client.interrupts import CtrlC
from mapreduce.config import MapReduce, Step
from mapreduce.engines import Engine, choose_engine
from mapreduce.errors import JobFailed
from mapreduce.options import RunOptions
from mapreduce.planning.target import PRELOAD

if TYPE_CHECKING:
    from framework.views import JobView
    from mapreduce.client.debugger import Debugger
    from mapreduce.client.progress import Display
    from mapreduce.planning.builder import PlanBuilder
    from mapreduce.planning.nodes import NodeId
    from mapreduce.planning.translation import Translation


class Submission(NamedTuple):
    """A job that an engine has accepted, with all that is needed to follow it."""

    view: JobView
    engine: Engine
    display: Display
    builder: PlanBuilder
    debugger: Debugger | None


def start(
    config: Any,
    cluster: object,
    ctrl_c: CtrlC,
    *,
    foreground: bool,
    is_question: bool = False,
    scratch: Any = None,
    **keywords: Any,
) -> Submission:
    """Plan the job and hand it to an engine. After an error or Ctrl-C, all of that is undone."""
    options = RunOptions.of(**keywords)
    _check(config, options)
    preload = getattr(config, "preload", PRELOAD) if hasattr(config, "plan") else PRELOAD
    with ExitStack() as undo:
        with ctrl_c.let_through():
            engine = choose_engine(cluster, scratch, options.slots, preload)
            undo.callback(engine.close)
        # Imported only now, so that the engine's own processes start meanwhile.
        from framework.views import JobView
        from mapreduce.client.notebook import choose_display
        from mapreduce.client.resuming import find_earlier
        from mapreduce.planning.builder import PlanBuilder
        from mapreduce.storage.server import FileServer

        builder = PlanBuilder(os.urandom(6).hex(), engine, options)
        builder.preload = list(preload)
        builder.reuse.find_earlier = partial(find_earlier, engine)
        builder.uninterrupted = ctrl_c.held
        undo.callback(builder.discard)
        undo.callback(lambda: [output.abandon() for output in builder.descriptor.outputs])
        display = choose_display(live=foreground, quiet=options.quiet, errors=not foreground, logs=True)
        if is_question:
            display.keep_quiet_unless_slow()
        display.say(f"Job {builder.job} runs {engine.describe()}")
        if options.slots and engine.name != "local":
            display.say("slots= limits only the embedded engine. To limit a step here, give it concurrency=.")
        with ctrl_c.let_through():
            _plan(config, builder)
            plan = builder.finish()
        for warning in builder.storage.warnings:
            display.say(warning)
        outputs, in_memory = builder.descriptor.outputs, builder.descriptor.in_memory
        is_only_for_this_program = bool(in_memory) and len(in_memory) == len(outputs)
        # The job may go on after this program has ended, so the scratch folder must outlast the program too.
        if engine.outlives_client and not is_only_for_this_program:
            builder.storage.keep_scratch()
        serve = FileServer(builder.files, builder.descriptor.outputs, builder.storage.services)
        debugger = None
        if options.pdb:
            from mapreduce.client.debugger import Debugger

            debugger = Debugger(builder, serve)
        undo.callback(engine.withdraw)
        with ctrl_c.let_through():
            engine.start(plan, serve)
        undo.pop_all()
    return Submission(JobView.at_start(plan), engine, display, builder, debugger)


def _check(config: Any, options: RunOptions) -> None:
    """Refuse a job that cannot be run, before anything is started for it."""
    if hasattr(config, "plan"):  # It is a `Plannable`: a job of shell commands, which adds its own stages.
        if options.limit:
            raise JobFailed(
                "limit= and MAPREDUCE_LIMIT are for Python steps, and this job runs commands. "
                "Unset it, and try the job on a smaller input, such as one that `head` has made."
            )
    else:
        ends_of(config)
    if importing := getattr(sys.modules.get("mapreduce.shipping.modules.importer"), "IMPORTING", None):
        raise JobFailed(  # Otherwise each job's tasks would start another job, without end.
            f"The module {importing[-1]} starts a job when it is imported, and tasks import it for its code. "
            'Move that call into a function, or under `if __name__ == "__main__":`.'
        )


def _plan(config: Any, builder: PlanBuilder) -> None:
    if hasattr(config, "plan"):
        config.plan(builder)
        return
    from mapreduce.planning.job import plan_steps

    builder.descriptor.is_list = not isinstance(config, Step)
    plan_steps(ends_of(config), add_step, builder)


def ends_of(config: Any) -> list[Step]:
    """Return the last steps of a job, or raise TypeError if it is not made of steps."""
    ends = list(config) if isinstance(config, list | tuple) else [config]
    if not ends or not all(isinstance(end, Step) for end in ends):
        wanted = "a job, such as MapReduce(input, mapper, reducer), or a list of them"
        raise TypeError(f"expected {wanted}, not {config!r:.100}")
    return ends


def add_step(step: Any, translation: Translation) -> NodeId:
    """Add the nodes of a step of any kind. Only a job that has one of a kind imports the code for it."""
    if not step.has_keys:
        from mapreduce.steps.datasets import add_operation

        return add_operation(step, translation)
    if isinstance(step, MapReduce):
        from mapreduce.steps.planning import add_map_reduce

        return add_map_reduce(step, translation)
    from mapreduce.graph.planning import add_graph_job

    return add_graph_job(step, translation)
