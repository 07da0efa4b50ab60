"""What a worker has besides its slots: named resources, and the GPUs that it finds."""

import os
import re
from collections.abc import Iterable, Mapping
from itertools import takewhile, zip_longest
from typing import NamedTuple

from framework.errors import ClusterError
from framework.plan import CPU, GPU

SETTING = "MAPREDUCE_RESOURCES"
VISIBLE = "CUDA_VISIBLE_DEVICES"
LISTING_S = 20.0  # A driver that is not in persistence mode takes seconds to wake.
MOST_GPUS = 1024


class Resources(NamedTuple):
    """How much a worker has of each named resource, and which GPUs are its own."""

    amounts: dict[str, int]
    gpus: tuple[str, ...]  # as CUDA_VISIBLE_DEVICES names them


def find_resources(given: Mapping[str, int] | None = None) -> Resources:
    """Return this worker's resources.

    `given` overrides the environment's setting, and that overrides the number of GPUs that are found.
    """
    amounts = parse_resources(os.environ.get(SETTING, "").split(","), SETTING)
    amounts |= parse_resources((f"{name}={n}" for name, n in (given or {}).items()), "--resource")
    gpus = find_gpus(amounts.get(GPU))
    amounts.setdefault(GPU, len(gpus))
    if amounts[GPU] > len(gpus):
        raise ClusterError(f"gpu={amounts[GPU]} is more than {VISIBLE}={os.environ.get(VISIBLE)!r} allows.")
    return Resources({name: amount for name, amount in amounts.items() if amount}, gpus)


def parse_resources(texts: Iterable[str], source: str) -> dict[str, int]:
    """Return the amounts in texts of the form `name=number`. `source` names their origin in errors."""
    amounts = {}
    for text in filter(str.strip, texts):
        if not (match := re.fullmatch(r"\s*([\w.-]+)\s*=\s*(\d{1,18})\s*", text)):
            raise ClusterError(f"{source} takes a name and a whole number, as in gpu=2, not {text!r}.")
        name, amount = match[1].lower(), int(match[2])
        if name == CPU:
            raise ClusterError(f"{source} cannot set cpu, which is the number of slots. Use --slots.")
        amounts[name] = amount
    return amounts


def find_gpus(count: int | None = None) -> tuple[str, ...]:
    """Return the GPUs that this process may use, or the first `count` of them.

    If nvidia-smi lists none, `count` is taken on trust and the GPUs are numbered from 0.
    """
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
    """Return nvidia-smi's GPUs by their numbers, since some libraries crash on any other kind of name.

    A MIG slice, which is a part of a divided GPU, has no number. So on a machine with slices every device
    goes by its UUID.
    """
    import subprocess

    try:
        listing = subprocess.run(
            ["nvidia-smi", "-L"], stdin=subprocess.DEVNULL, capture_output=True, timeout=LISTING_S, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ()
    text = listing.stdout.decode(errors="replace")
    uuids: list[str] = re.findall(r"\b(?:GPU|MIG)-[\w/-]+", text)
    numbers = re.findall(r"^GPU (\d+):", text, re.MULTILINE)
    if numbers == [str(number) for number in range(len(uuids))]:
        return tuple(numbers)
    # A GPU's slices are listed right after it, and take its place.
    followed = zip_longest(uuids, uuids[1:], fillvalue="")
    return tuple(uuid for uuid, after in followed if uuid.startswith("MIG") or not after.startswith("MIG"))
