"""From the last view of a job to what its program gets: a Result, or a JobFailed."""

import pickle
import sys
from collections import Counter
from typing import Any

from framework.views import JobView
from mapreduce.client.result import Result
from mapreduce.engines import Engine
from mapreduce.errors import SKIP_HINT, JobCancelled, JobFailed
from mapreduce.planning.descriptor import JobDescriptor
from mapreduce.storage.manifest import Manifest


def finalise(
    view: JobView, descriptor: JobDescriptor, engine: Engine | None, *, submitted_here: bool
) -> Result | JobFailed:
    """Also clears what a job that did not succeed has staged."""
    manifest, aftermath = Manifest.decode(view.outcome), ""
    forgotten = not view.descriptor  # it has left the history, and only its folder can say what it wrote
    if (view.state != "succeeded" or forgotten) and descriptor.output:
        # The commit may have been quicker than the cancel.
        manifest, account = descriptor.output.abandon(engine.store_token() if engine else None)
        aftermath = "" if descriptor.in_memory else account
    if manifest or view.state == "succeeded":
        if forgotten and not (manifest or submitted_here):
            return JobFailed(f"Job {view.id} succeeded, but has left the history, and its result with it.")
        name = engine.name if engine else descriptor.engine
        return _result(view, manifest, descriptor, name, load=descriptor.in_memory and submitted_here)
    if view.state == "cancelled":
        return JobCancelled(f"Job {view.id} was cancelled. {aftermath}".strip())
    cause = view.error.removesuffix(SKIP_HINT)
    last = f"{aftermath} {view.error[len(cause) :]}".strip()
    return JobFailed(f"{cause.rstrip()}\n{last}".rstrip())


def _result(
    view: JobView, manifest: Manifest | None, descriptor: JobDescriptor, engine: str, *, load: bool
) -> Result | JobFailed:
    files = (
        [descriptor.output.path_of(part) for part in manifest.parts] if manifest and descriptor.output else []
    )
    metrics = manifest or view.metrics
    stats: dict[str, Any] = Counter(metrics.stats)
    stats["input_files"], stats["skipped_files"] = descriptor.files, descriptor.skipped_files
    stats["tasks"] = sum(stage.tasks for stage in view.stages)
    stats["map_tasks"] = sum(stage.tasks for stage in view.stages if stage.name.split()[0] == "map")
    stats["seconds"] = max(0, (view.ended_at or 0) - view.submitted_at)
    try:
        pairs = _load(files) if load else None
    except Exception as error:  # such as a package that only the workers have
        return JobFailed(f"Job failed: this program cannot load its result. {type(error).__name__}: {error}")
    warnings = view.warnings if view.state == "succeeded" else ()
    kept = [] if descriptor.in_memory else files
    return Result(view.id, engine, kept, Counter(metrics.counters), stats, warnings + metrics.notes, pairs)


def _load(files: list[str]) -> list[tuple[Any, Any]]:
    pairs: list[tuple[Any, Any]] = []
    for path in files:
        with open(path, "rb") as file:
            while file.peek(1):
                pairs += _ResultUnpickler(file).load()
    return pairs


class _ResultUnpickler(pickle.Unpickler):
    """Leaves the program's classes as they are.

    When one comes back by value, cloudpickle replaces its methods with copies that have their own globals.
    """

    _own: set[type] | None = None

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if not module.startswith("cloudpickle"):
            return found
        if self._own is None:  # before this pickle has made any class
            self._own = set(getattr(sys.modules[module], "_DYNAMIC_CLASS_TRACKER_BY_CLASS", ()))
        own = self._own
        return (lambda kind, state: kind in own or found(kind, state)) if name == "_class_setstate" else found
