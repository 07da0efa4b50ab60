"""The job descriptor: tagged JSON that the journal and the history keep with a job, and only clients read."""

import json
import os
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from mapreduce.planning.old_descriptors import upgrade
from mapreduce.storage.output import Output

# The class of each kind of output, by tag. Each is imported only for a job that has one, since most of them
# are slow to import.
_OUTPUTS = {
    "folder": "storage.folder:Folder",
    "bucket": "storage.bucket:Bucket",
    "store": "storage.store.output:StoreFolder",
    "delta": "formats.delta.output:DeltaOutput",
}


class Trial(msgspec.Struct):
    """A run with `limit=`."""

    limit: int
    folders: list[str] = []  # the folder that each output would have gone to, or ""

    def __str__(self) -> str:
        records = "record" if self.limit == 1 else f"{self.limit:,} records"
        return f"This was a trial on the first {records} of each input. No folder was written."


class JobDescriptor(msgspec.Struct, tag="job"):
    """What a client needs in order to finalise a job, even if another submitted it."""

    outputs: list[Output] = []  # in the order of their commits
    in_memory: set[int] = set()  # the indexes of the outputs that are results with no folder
    ends: tuple[int, ...] = (0,)  # the output of each step that was submitted
    is_list: bool = False  # whether the steps were submitted as a list, so that the result is one too
    files: int = 0
    file_reads: int = 0  # A file counts for each input that has it.
    skipped_files: int = 0
    side_files: set[str] = set()  # their locations
    engine: str = "local"
    trial: Trial | None = None
    # These are for a later run that resumes the job.
    identity: str = ""  # a digest that is the same for each run of the job
    slots: int = 0  # the number of slots that the input was divided for
    hosts: dict[str, str] = {}  # each worker's machine, by the worker's id, if there are several machines

    def encode(self) -> bytes:
        record = msgspec.to_builtins(self, enc_hook=os.fspath)
        for stored, output in zip(record["outputs"], self.outputs, strict=True):
            stored["type"] = output.tag
        return json.dumps(record).encode()  # msgspec's own encoders refuse a path that is not Unicode.

    @staticmethod
    def decode(stored: bytes) -> "JobDescriptor":
        """Read a descriptor of any format, since a master passes on what an old journal holds."""
        record: dict[str, Any] = json.loads(upgrade(stored) or "{}")
        outputs = record.pop("outputs", ())
        descriptor = msgspec.convert(record, JobDescriptor)
        for output in outputs:
            if "replaces" in output:  # Releases before 0.3.0 stored the job to replace, and no permit.
                output["permit"] = {
                    "overwrite": True,
                    "jobs": [output["replaces"]] if output["replaces"] else [],
                }
            module, name = _OUTPUTS[output.pop("type")].split(":")
            kind = getattr(import_module(f"mapreduce.{module}"), name)
            descriptor.outputs.append(msgspec.convert(output, kind, dec_hook=lambda _, path: Path(path)))
        return descriptor
