"""What goes around every task's body, so that its author can find out why it fails or is slow."""

from msgspec.structs import replace

from framework.errors import TaskError
from framework.executor.context import TaskContext
from framework.plan import Continue, Finish
from mapreduce.frozen import frozen
from mapreduce.tasks.calling.compiling import MAY_COMPILE
from mapreduce.tasks.calling.errors import Verdict
from mapreduce.tasks.shipped import StageBody


@frozen
class Observed:
    """Runs a body under the profiler if that is asked for, and gathers evidence of its error."""

    body: StageBody
    profile: bool
    pdb: bool
    may_compile: bool

    def __call__(self, task: TaskContext) -> Continue | Finish | None:
        MAY_COMPILE.set(self.may_compile)
        try:
            continuation = self._profiled(task) if self.profile else self.body(task)
        except TaskError as error:
            from mapreduce.tasks.debugging import evidence, handover

            # In a trial most records are left out, which may itself be the cause of any other error.
            if not isinstance(error.__cause__, Verdict):
                _end_any_trial(task)
            task.evidence = task.evidence or evidence.gather(error, task)
            if self.pdb and handover.has_frames_to_debug(error):
                handover.send_inputs(task)
            raise
        _end_any_trial(task)
        return continuation

    def _profiled(self, task: TaskContext) -> Continue | Finish | None:
        from mapreduce.tasks.debugging.profiling import profiling

        with profiling(task):
            continuation = self.body(task)
        if not isinstance(continuation, Finish):
            return continuation
        # A Finish's metrics become the job's. They come from the output's manifest, which holds no profile.
        return replace(continuation, metrics=replace(continuation.metrics, profile=task.earlier.profile))


def _end_any_trial(task: TaskContext) -> None:
    if task.assignment.interruptions:
        from mapreduce.tasks.calling.guard import Guards

        Guards.of(task).end_any_trial()
