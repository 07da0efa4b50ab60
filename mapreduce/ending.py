"""From the last view of a job to what its program gets: a Result, or a JobFailed."""

import pickle
import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from framework.views import JobView
from mapreduce.engines import Engine
from mapreduce.errors import SKIP_HINT, JobCancelled, JobFailed
from mapreduce.files.output import Manifest, Output
from mapreduce.result import Result


@dataclass
class Brief:
    """What a client needs in order to see a job to its end, even if another submitted it."""

    output: Output | None = None
    in_memory: bool = False
    files: int = 0
    skipped_files: int = 0
    side_files: set[str] = field(default_factory=set)  # their locations
    engine: str = "local"

    @staticmethod
    def of(pickled: bytes) -> "Brief":
        brief: Brief = pickle.loads(pickled) if pickled else Brief()
        return brief


def conclude(
    view: JobView, brief: Brief, engine: Engine | None, *, submitted_here: bool
) -> Result | JobFailed:
    """Also clears what a job that did not succeed has staged."""
    manifest, aftermath = Manifest.decode(view.outcome), ""
    forgotten = not view.brief  # it has left the history, and only its folder can say what it wrote
    if (view.state != "succeeded" or forgotten) and brief.output:
        # The commit may have been quicker than the cancel.
        manifest, account = brief.output.abandon(engine.store_token() if engine else None)
        aftermath = "" if brief.in_memory else account
    if manifest or view.state == "succeeded":
        if forgotten and not (manifest or submitted_here):
            return JobFailed(f"Job {view.id} succeeded, but has left the history, and its result with it.")
        name = engine.name if engine else brief.engine
        return _result(view, manifest, brief, name, load=brief.in_memory and submitted_here)
    if view.state == "cancelled":
        return JobCancelled(f"Job {view.id} was cancelled. {aftermath}".strip())
    cause = view.error.removesuffix(SKIP_HINT)
    last = f"{aftermath} {view.error[len(cause) :]}".strip()
    return JobFailed(f"{cause.rstrip()}\n{last}".rstrip())


def _result(
    view: JobView, manifest: Manifest | None, brief: Brief, engine: str, *, load: bool
) -> Result | JobFailed:
    files = [brief.output.path_of(part) for part in manifest.parts] if manifest and brief.output else []
    tally = manifest or view.tally
    stats: dict[str, Any] = Counter(tally.stats)
    stats["input_files"], stats["skipped_files"] = brief.files, brief.skipped_files
    stats["tasks"] = sum(stage.tasks for stage in view.stages)
    stats["map_tasks"] = sum(stage.tasks for stage in view.stages if stage.name.split()[0] == "map")
    stats["seconds"] = max(0, (view.ended_at or 0) - view.submitted_at)
    try:
        pairs = _load(files) if load else None
    except Exception as error:  # such as a package that only the workers have
        return JobFailed(f"Job failed: this program cannot load its result. {type(error).__name__}: {error}")
    warnings = view.warnings if view.state == "succeeded" else ()
    kept = [] if brief.in_memory else files
    return Result(view.id, engine, kept, Counter(tally.counters), stats, warnings + tally.notes, pairs)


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
