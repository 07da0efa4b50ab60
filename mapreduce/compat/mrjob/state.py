"""Says whether a script's mapper, combiner or reducer may keep state between records or keys."""

from mapreduce.analysis.effects import effects_of
from mapreduce.compat.mrjob.api import protocol
from mapreduce.compat.mrjob.definition import JobDefinition
from mapreduce.compat.mrjob.phases import Phase

# Counters add up to the same totals however the work is divided.
_HARMLESS = ("increment_counter", "set_status")


def may_keep_state(job: JobDefinition, phase: Phase) -> bool:
    """Return whether the phase may keep state. If it certainly does not, its input can be divided anyhow."""
    step, role = job.steps()[phase.step], phase.role
    # An `_init` may replace any value that the analysis sees now, and a `_final` runs once in each task.
    if phase.command or phase.pre_filter or step[f"{role}_init"] or step[f"{role}_final"]:
        return True
    # A constructor may replace values too, since it can do in a task what it has not done here.
    if job._mr_has_asked_if_task or job._mr_has_own_constructor():
        return True
    protocols = [each for each in job.pick_protocols(phase.step, role) if not _is_mrjobs_own(each)]
    functions = filter(None, [step[role], step[f"{role}_raw"], *protocols])
    return any(effects_of(function, _HARMLESS).keeps_state for function in functions)


def _is_mrjobs_own(method: object) -> bool:
    """Return whether it is a method of one of the built-in protocols, which keep no state."""
    return type(getattr(method, "__self__", None)).__module__ == protocol.__name__
