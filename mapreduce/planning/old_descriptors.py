"""Reads the job descriptors that release 0.1.0 stored."""

import io
import json
import os
import pickle
from typing import Any

_FORMAT_1_TAGS = {
    ("mapreduce.ending", "Brief"): "job",
    ("mapreduce.files.folder", "Folder"): "folder",
    ("mapreduce.files.bucket", "Bucket"): "bucket",
    ("mapreduce.files.store.output", "StoreFolder"): "store",
}


def upgrade(stored: bytes) -> bytes:
    """Return a descriptor as JSON. Format 1 was a pickle, with at most one output."""
    if not stored.startswith(pickle.PROTO):
        return stored
    job = _Format1(io.BytesIO(stored)).load()
    output, in_memory = vars(job).pop("output", None), getattr(job, "in_memory", False)
    job.outputs, job.in_memory = [output] if output else [], [0] if in_memory else []
    return json.dumps(job, default=_as_json).encode()


class _Format1(pickle.Unpickler):
    """Reads format 1 and imports nothing: each of the few names that it may hold has a stand-in."""

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "pathlib" | "pathlib._local", "PosixPath":
                return os.path.join
            case "mapreduce.files.output", "Origin":
                return lambda input_, code: {"input": input_, "code": code}
            case known if known in _FORMAT_1_TAGS:
                return type(name, (), {"tag": _FORMAT_1_TAGS[known]})
        raise pickle.UnpicklingError(f"a job descriptor cannot hold {module}.{name}")


def _as_json(value: Any) -> object:
    return sorted(value) if isinstance(value, set) else {"type": value.tag, **vars(value)}
