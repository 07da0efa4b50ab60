"""Shares a machine's GPUs out among all of one user's workers and embedded jobs.

A **claim** is a locked file, whose name says how much of which GPU its holder has. The kernel frees the lock
when the holder dies.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from framework.plan import ROUNDING
from framework.system.locks import lock, try_lock

WAITING = "waiting"  # in place of a GPU's name: the holder wants one, and has found none free


class Claim(NamedTuple):
    """A share of one GPU. Closing the file gives it up."""

    gpu: str
    file: BinaryIO


def claim(gpus: Sequence[str], amount: float) -> list[Claim]:
    """Claim so many whole GPUs among these, or a fraction of the least used. Return none if that fails."""
    share, count = min(amount, 1), max(1, int(amount))
    with lock(_folder() / "turn"):
        used = defaultdict[str, float](float)
        for name, its_share in _claims():
            used[name] += its_share
        chosen: list[str] = []
        for gpu in sorted(gpus, key=lambda gpu: used[_name_of(gpu)]):
            if len(chosen) < count and used[_name_of(gpu)] + share <= 1 + ROUNDING:
                chosen.append(gpu)
        return [Claim(gpu, _hold(_name_of(gpu), share)) for gpu in chosen] if len(chosen) == count else []


def begin_waiting() -> BinaryIO:
    """Let others know that this process waits for a GPU, until the returned file is closed."""
    with lock(_folder() / "turn"):
        return _hold(WAITING, 0)


def is_anyone_waiting() -> bool:
    with lock(_folder() / "turn"):
        return any(name == WAITING for name, _ in _claims())


def _folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"mapreduce-gpus-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def _name_of(gpu: str) -> str:
    return gpu.replace("/", "-").replace(" ", "-")


def _hold(name: str, share: float) -> BinaryIO:
    return lock(_folder() / f"{name} {share} {os.urandom(8).hex()}.claim")


def _claims() -> Iterator[tuple[str, float]]:
    """Yield the name and share in each claim that is held, and remove all others."""
    for path in _folder().glob("*.claim"):
        if abandoned := try_lock(path):
            path.unlink()
            abandoned.close()
        else:
            name, share, _ = path.name.split(" ")
            yield name, float(share)
