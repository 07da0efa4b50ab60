"""What a worker has besides its slots: named resources, and the GPUs that it finds."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import NamedTuple

from framework.errors import ClusterError
from framework.plan import CPU, GPU

SETTING = "MAPREDUCE_RESOURCES"
VISIBLE = "CUDA_VISIBLE_DEVICES"
LISTING_S = 20.0  # A driver that is not in persistence mode takes seconds to wake.
MOST_GPUS = 1024


class Resources(NamedTuple):
    amounts: dict[str, int]
    gpus: tuple[str, ...]  # as CUDA_VISIBLE_DEVICES names them


def find_resources(given: Mapping[str, int] | None = None) -> Resources:
    """`given` comes before the environment's setting, and that before the GPUs that are found."""
    amounts = parse_resources(os.environ.get(SETTING, "").split(","), SETTING)
    amounts |= parse_resources((f"{name}={n}" for name, n in (given or {}).items()), "--resource")
    gpus = find_gpus(amounts.get(GPU))
    if amounts.setdefault(GPU, len(gpus)) > len(gpus):
        raise ClusterError(f"gpu={amounts[GPU]} is more than {VISIBLE}={os.environ.get(VISIBLE)!r} allows.")
    return Resources({name: amount for name, amount in amounts.items() if amount}, gpus)


def parse_resources(texts: Iterable[str], source: str) -> dict[str, int]:
    amounts = {}
    for text in filter(str.strip, texts):
        if not (match := re.fullmatch(r"\s*([\w.-]+)\s*=\s*(\d{1,18})\s*", text)):
            raise ClusterError(f"{source} takes a name and a whole number, as in gpu=2, not {text!r}.")
        if match[1].lower() == CPU:
            raise ClusterError(f"{source} cannot set cpu, which is the number of slots. Use --slots.")
        amounts[match[1].lower()] = int(match[2])
    return amounts


def find_gpus(count: int | None = None) -> tuple[str, ...]:
    """Those that this process may use, or the first `count`. A count is believed if no GPU is found."""
    if count is not None and count > MOST_GPUS:
        raise ClusterError(f"gpu={count} is more than the {MOST_GPUS} that a worker can have.")
    if VISIBLE in os.environ:
        names = (name.strip() for name in os.environ[VISIBLE].split(","))
        # CUDA also stops at the first entry that names no device, such as -1.
        return tuple(takewhile(re.compile(r"\d+|(GPU|MIG)-\S+").fullmatch, names))[:count]
    found = () if count == 0 else _listed_gpus()
    if count is None or 0 < count <= len(found):
        return found[:count]
    if count and found:
        raise ClusterError(f"gpu={count} is more than the {len(found)} that nvidia-smi lists.")
    return tuple(map(str, range(count)))


def _listed_gpus() -> tuple[str, ...]:
    """By UUID, since CUDA and nvidia-smi may number the same devices differently."""
    import subprocess

    try:
        command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        listing = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=LISTING_S, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ()
    return tuple(re.findall(r"^GPU-\S+", listing.stdout.decode(errors="replace"), re.MULTILINE))
