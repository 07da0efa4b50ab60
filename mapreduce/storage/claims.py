"""A job's claim on a folder, which lies among its staged files and tells whether it can still commit.

Jobs that replace only their own partitions share a table, so none may clear away another's staged files
unless that job has died.
"""

import os
import socket
import time
from contextlib import suppress

import msgspec

CLAIM = "claim"
LONGEST_JOB_S = 7 * 24 * 3600  # After this, a job that cannot be seen from here is taken to have died.


class Claim(msgspec.Struct, frozen=True):
    """Says which job has staged files in a folder, and where its client runs."""

    job: str
    made_at: float
    host: str  # the client's machine, as `_host` names it, or empty if the job can outlive its client
    pid: int  # the client's process id


def new_claim(job: str, *, outlives_client: bool) -> bytes:
    """Return the bytes of a claim for a job that this process submits."""
    return msgspec.json.encode(Claim(job, time.time(), "" if outlives_client else _host(), os.getpid()))


def is_abandoned(content: bytes | None) -> bool:
    """Return whether the job that stored this claim can no longer commit. None stands for no claim."""
    try:
        claim = msgspec.json.decode(content or b"", type=Claim)
    except msgspec.DecodeError:  # The job has given up its claim, or an earlier release made it.
        return True
    if claim.host == _host():
        import psutil

        return not psutil.pid_exists(claim.pid)
    return time.time() - claim.made_at > LONGEST_JOB_S


def _host() -> str:
    """Return this machine's name with its namespace of process ids.

    Containers can share a host name and yet not see each other's processes.
    """
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace}".strip()
