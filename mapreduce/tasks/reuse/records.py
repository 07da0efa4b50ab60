"""The files of a kept task, which `cache` writes and `recall` reads.

They share a stem, `INPUTS-PLACE-RANDOM`, whose two digests are those of `Candidate`. There is a record, a
file of blocks, and a numbered file for each part. The tasks of one run share its `CODE` and its sight logs,
which list what each process has seen of the machine (`sight_log.py`).
"""

import os
import shutil
import sys
from pathlib import Path

import msgspec

from framework.blocks import framed, locate, unframed
from framework.plan import Metrics
from framework.release import RELEASE
from mapreduce.tasks.output.parts import Staged

CODE = "code"  # the file that has a run's RUNTIME, and the digests of its code
RUNTIME = f"mapreduce {RELEASE} on Python {sys.version.split()[0]}"


class Record(msgspec.Struct, frozen=True):
    """Describes a kept task. It lies beside the task's blocks and parts."""

    body: int  # the index of its stage's body in the code bundle
    metrics: Metrics
    imported: list[str]  # the packages that its process had loaded
    drew_from: list[str]  # the libraries whose global random generators it has used
    has_parts: bool
    log: str  # the file that has what its process has seen
    log_bytes: int  # how much of that file had been written by the end of this task
    stage: str = ""
    number: int = 0  # in that stage
    may_move: bool = False  # Its result would have been the same under another number.
    side_effect: str = ""  # If there is one, the task is kept only to say why it must be run again.
    saved_bytes: int = 0  # With any, the task is unfinished, and has a file of results in place of blocks.

    def encode(self) -> bytes:
        """Return the record's bytes, with a checksum."""
        return framed(msgspec.msgpack.encode(self))

    @staticmethod
    def decode(stored: bytes) -> "Record":
        """Return the record that `encode` wrote, or raise if it is damaged."""
        return msgspec.msgpack.decode(unframed(stored), type=Record)

    def parts_in(self, blocks: Path) -> list[Staged]:
        """Return the parts that the task has written. The first block in its file of `blocks` lists them."""
        if not self.has_parts:
            return []
        return [msgspec.msgpack.decode(frame, type=Staged) for frame in locate(blocks, "", 0).frames()]


def link_or_copy(source: Path, target: Path) -> None:
    """Make a hard link, or a copy where the file systems allow no link."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
