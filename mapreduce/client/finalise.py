"""Turns the last view of a job into what its program gets: a Result, or a JobFailed.

A view is a job's state at one moment, as a client sees it.
"""

import os
from collections import Counter
from pathlib import Path
from typing import Any

from framework.plan import Evidence
from framework.views import JobView
from mapreduce.client.pairs import StoredPairs, load_object
from mapreduce.client.result import Result
from mapreduce.client.resuming import how_to_resume
from mapreduce.engines import Engine
from mapreduce.errors import SKIP_HINT, JobCancelled, JobFailed
from mapreduce.planning.descriptor import JobDescriptor
from mapreduce.storage.client import StorageClient
from mapreduce.storage.manifest import Manifest


def finalise(
    view: JobView, descriptor: JobDescriptor, engine: Engine | None, storage: StorageClient | None
) -> list[Result] | JobFailed:
    """Return a result for each output of a job that has ended, or else the error to raise.

    It also clears what a job that did not succeed has staged. Only the job's submitter has its `storage`.
    """
    outputs = descriptor.outputs
    accounts = []  # for an error, a sentence on what has become of each output
    # The outcome is the manifests of the committed outputs, joined by NULs. One that is missing gives None.
    manifests = [Manifest.decode(content) for content in view.outcome.split(b"\0")]
    forgotten = not view.descriptor  # It has left the history, so only its folders can say what it wrote.
    view_has_all_manifests = view.state == "succeeded" and not forgotten and len(manifests) >= len(outputs)
    if outputs and not view_has_all_manifests:
        # A commit may have been quicker than a cancel, so `abandon` gives the manifest of a complete output.
        outcomes = [output.abandon(engine.store_token() if engine else None) for output in outputs]
        manifests = [outcome.manifest for outcome in outcomes]
        accounts = [
            outcome.account or f"{output.name} holds this job's output, and is complete."
            for number, (output, outcome) in enumerate(zip(outputs, outcomes, strict=True))
            if number not in descriptor.in_memory
        ]
    # A job whose outputs are all committed has succeeded, whatever its view says.
    if all(manifests) or view.state == "succeeded":
        if forgotten and not (all(manifests) or storage):
            return JobFailed(f"Job {view.id} succeeded, but has left the history, and its result with it.")
        name = engine.name if engine else descriptor.engine
        try:
            return [
                _result(view, manifest, n, descriptor, name, storage) for n, manifest in enumerate(manifests)
            ]
        except JobFailed as error:
            return error
    return _failure(view, aftermath=" ".join(accounts), is_submitter=storage is not None)


def _failure(view: JobView, aftermath: str, *, is_submitter: bool) -> JobFailed:
    """Return the error of a job that failed or was cancelled. `aftermath` tells of its outputs."""
    if view.state == "cancelled":
        return JobCancelled(f"Job {view.id} was cancelled. {aftermath}".strip() + how_to_resume(view))
    cause = view.error.removesuffix(SKIP_HINT)
    hint = SKIP_HINT if view.error.endswith(SKIP_HINT) else ""
    last = f"{aftermath} {hint}".strip()
    failed = JobFailed(f"{cause.rstrip()}\n{last}".rstrip() + how_to_resume(view))
    if view.evidence:
        _add_evidence(failed, view.evidence, is_submitter=is_submitter)
    return failed


def _add_evidence(failed: JobFailed, evidence: Evidence, *, is_submitter: bool) -> None:
    """Give the error the place of the failure and, for the submitter, its key, record and exception.

    Other programs do not get those three, since unpickling them would import the job's modules.
    """
    from mapreduce.tasks.debugging.evidence import objects_in

    failed.path = os.fsdecode(evidence.path) if evidence.path else None
    failed.line = evidence.line
    if is_submitter and evidence.objects:
        vars(failed).update(objects_in(evidence, load_object))
        failed.__cause__ = failed.original


def _result(
    view: JobView,
    manifest: Manifest | None,
    number: int,
    descriptor: JobDescriptor,
    engine: str,
    storage: StorageClient | None,
) -> Result:
    """Return the Result for the output with this number."""
    files = [descriptor.outputs[number].path_of(part) for part in manifest.parts] if manifest else []
    metrics = manifest or view.metrics
    stats: dict[str, Any] = Counter(metrics.stats)
    stats["input_files"], stats["skipped_files"] = descriptor.files, descriptor.skipped_files
    stats["tasks"] = sum(stage.tasks for stage in view.stages)
    stats["map_tasks"] = sum(stage.tasks for stage in view.stages if stage.kind == "map")
    stats["seconds"] = max(0, (view.ended_at or 0) - view.submitted_at)
    pairs = None
    if number in descriptor.in_memory and storage:
        parts = manifest.parts if manifest else ()
        sizes = {Path(file): part.size_bytes for file, part in zip(files, parts, strict=True)}
        pairs = StoredPairs(sizes, storage.scratch.path.parent)
        next(iter(pairs), None)  # A result that cannot be loaded at all fails now, and not at its use.
    warnings = view.warnings if view.state == "succeeded" else ()
    trial = [str(descriptor.trial)] if descriptor.trial else []
    return Result(
        view.id,
        engine,
        files=[] if number in descriptor.in_memory else files,
        counters=Counter(metrics.counters),
        stats=stats,
        notes=(*trial, *warnings, *metrics.notes),
        profile=view.metrics.profile,
        _pairs=pairs,
        _reruns=view.metrics.reruns,
        _calls=view.metrics.calls,
        _agreed=view.metrics.agreed,
    )
