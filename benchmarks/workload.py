"""The terms in which a workload is written."""

import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from operator import eq
from pathlib import Path
from typing import Any

from benchmarks import answers

CHECKOUT = Path(__file__).resolve().parent.parent
CACHE = CHECKOUT / ".bench"
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
MB = 1_000_000

# What one run measured. The table has columns for "seconds", "largest_mb" and "total_mb";
# any other name is printed beside them, and a target can refer to any.
Figures = dict[str, float]


class Failed(Exception):
    """A contender gave no result."""


class OutOfTime(Exception):
    """A contender was stopped at its time limit."""

    def __init__(self, limit_s: float) -> None:
        self.limit_s = limit_s


@dataclass(frozen=True)
class Bench:
    """The settings of a run, and the resources that last as long as one workload."""

    scale: float
    seed: int
    text: Path | None
    dask_limit_s: float
    stack: ExitStack
    baseline: Path | None = None  # another checkout, such as the last release
    cache: Path = CACHE  # where inputs are kept between runs

    def scaled(self, amount: float) -> int:
        """Return an amount times `--scale`, and at least 1."""
        return max(1, round(amount * self.scale))

    def folder(self) -> Path:
        """Return a new folder, which is removed when the workload ends."""
        folder = tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True)
        return Path(self.stack.enter_context(folder))

    def environment(self) -> dict[str, str]:
        """Return an environment with a new home, so that no earlier run or running cluster takes part."""
        folder = self.folder()
        (folder / "tmp").mkdir()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("MAPREDUCE_")}
        return inherited | {
            "MAPREDUCE_HOME": str(folder / "home"),
            "TMPDIR": str(folder / "tmp"),
            "PYTHONPATH": str(CHECKOUT),
        }


@dataclass(frozen=True)
class Contender:
    """One way to do a workload's job: ours on some engine, or a peer's."""

    name: str
    run: Callable[[Path], Figures]  # writes its answer to the path, which does not exist yet
    peer: bool = False
    once: bool = False  # for those whose time no target depends on
    case: str = ""  # contenders of one case read the same input, so must agree
    read: Callable[[Path], Any] | None = answers.pairs  # None where there is no answer to check
    by_default: bool = True


@dataclass(frozen=True)
class Target:
    """A bound on a figure, or on the ratio of two. Each is named "contender.figure"."""

    text: str
    figure: str
    over: str | None = None
    at_least: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Workload:
    """A job, the contenders that do it, and the targets for their figures."""

    name: str
    title: str
    contenders: Callable[[Bench], Sequence[Contender]]  # the first is the base of the printed ratios
    targets: Sequence[Target] = ()
    agree: Callable[[Any, Any], bool] = eq
    by_default: bool = True


def faster_than(peer: str, times: float) -> Target:
    """Return the target that the embedded engine be so many times as fast as a peer."""
    return Target(f"embedded speed over {peer}'s", f"{peer}.seconds", "embedded.seconds", at_least=times)


def near_embedded(engine: str, times: float) -> Target:
    """Return the target that an engine take at most so many times the embedded one's time."""
    return Target(f"{engine} time over embedded", f"{engine}.seconds", "embedded.seconds", at_most=times)


def aim(peer: str, times: float) -> Target:
    """Return a speed beyond the target, which shows how far tuning has still to go."""
    target = faster_than(peer, times)
    return replace(target, text=f"aim: {target.text}")


def near_baseline(times: float) -> Target:
    """Return the target that we take at most so many times the time of `--baseline`."""
    return Target("embedded time over the baseline's", "embedded.seconds", "baseline.seconds", at_most=times)
