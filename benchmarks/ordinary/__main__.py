"""Times each ordinary job interpreted and compiled, and fails unless both give the same results."""

import argparse
import hashlib
import json
import os
import pkgutil
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from statistics import median

from benchmarks.ordinary.inputs import prepare
from mapreduce import MapReduce

Job = Callable[[Path, Path], MapReduce]

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
ROW = "{:<26}{:>10}{:>10}{:>10}{:>10}{:>10}"


class Failure(Exception):
    """A job failed, or two of its runs gave different results."""


@dataclass(frozen=True)
class Run:
    wall_s: float
    cpu_s: float
    digests: dict[str, str]
    counters: dict[str, float]
    summary: str


def find_jobs(job_set: str) -> list[Job]:
    """Return the `JOBS` of every module in the set."""
    jobs = []
    for found in pkgutil.iter_modules([str(HERE / job_set)]):
        module = import_module(f"benchmarks.ordinary.{job_set}.{found.name}")
        jobs.extend(getattr(module, "JOBS", []))
    return jobs


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_once(job: Job, data: Path, home: Path, setting: str) -> Run:
    """Run the job in a new process, with MAPREDUCE_COMPILE set to `setting`."""
    environment = {**os.environ, "MAPREDUCE_COMPILE": setting, "MAPREDUCE_HOME": str(home)}
    with tempfile.TemporaryDirectory() as scratch:
        output, report = Path(scratch, "output"), Path(scratch, "report.json")
        command = [sys.executable, "-m", "benchmarks.ordinary.job", job.__module__, job.__name__]
        cpu_before_s, started_s = children_cpu_s(), time.perf_counter()
        process = subprocess.run(
            [*command, data, output, report],
            cwd=ROOT,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        wall_s, cpu_s = time.perf_counter() - started_s, children_cpu_s() - cpu_before_s
        if process.returncode != 0:
            raise Failure(
                f"exit status {process.returncode} at MAPREDUCE_COMPILE={setting}\n{process.stdout}"
            )
        result = json.loads(report.read_text())
        digests = {
            os.path.relpath(part, output): hashlib.sha256(Path(part).read_bytes()).hexdigest()
            for part in result["parts"]
        }
    return Run(wall_s, cpu_s, digests, result["counters"], process.stdout)


def check_same(first: Run, run: Run, setting: str) -> None:
    """Raise a Failure unless the run has the parts and the counters of the first."""
    which = f"a run at MAPREDUCE_COMPILE={setting} differs from the first at 0"
    names = sorted(first.digests.keys() | run.digests.keys())
    changed = [name for name in names if first.digests.get(name) != run.digests.get(name)]
    if changed:
        raise Failure(f"{which} in {', '.join(changed)}")
    if run.counters != first.counters:
        raise Failure(f"{which} in its counters: {run.counters}, not {first.counters}")


def compare(job: Job, data: Path, home: Path, repeats: int) -> float:
    """Run the job both ways, print its row, and return its speed-up."""
    runs: dict[str, list[Run]] = {"0": [], "1": []}
    # The settings take turns, so that a change in the machine's load falls on both.
    for _ in range(repeats):
        for setting in runs:
            run = run_once(job, data, home, setting)
            runs[setting].append(run)
            check_same(runs["0"][0], run, setting)
    wall_s = {setting: median(run.wall_s for run in runs[setting]) for setting in runs}
    cpu_s = {setting: median(run.cpu_s for run in runs[setting]) for setting in runs}
    speed_up = wall_s["0"] / wall_s["1"]
    seconds = [f"{value:.2f} s" for value in (*wall_s.values(), *cpu_s.values())]
    print(ROW.format(job.__name__, *seconds, f"{speed_up:.2f}x"))
    for line in runs["1"][-1].summary.splitlines():
        if "compiled" in line.lower() or "interpreted" in line.lower():
            print(f"    {line.strip()}")
    return speed_up


def main() -> int:
    sets = [found.name for found in pkgutil.iter_modules([str(HERE)]) if found.ispkg]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ordinary", description=__doc__)
    parser.add_argument("names", nargs="*", help="the jobs to run (default: all of the set)")
    parser.add_argument("--set", default="first", choices=sets, help="the set of jobs (default: first)")
    parser.add_argument("--scale", type=float, default=1, help="1, the default, is 60 MB for each input")
    parser.add_argument("--runs", type=int, default=3, help="runs of each job at each setting (default: 3)")
    parser.add_argument("--cache", type=Path, default=ROOT / ".bench/ordinary", help="where inputs are kept")
    arguments = parser.parse_intermixed_args()
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be above 0")
    jobs = find_jobs(arguments.set)
    known = [job.__name__ for job in jobs]
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"no job is named {', '.join(unknown)}. The set has {', '.join(known)}")
    if arguments.names:
        jobs = [job for job in jobs if job.__name__ in arguments.names]

    data = prepare(arguments.cache, arguments.scale)
    print(ROW.format("MAPREDUCE_COMPILE=", "wall 0", "wall 1", "CPU 0", "CPU 1", "speed-up"))
    speed_ups, failed = [], []
    # With a home of their own, the jobs find no cluster and leave nothing in the user's history.
    with tempfile.TemporaryDirectory() as home:
        for job in jobs:
            try:
                speed_ups.append(compare(job, data, Path(home), arguments.runs))
            except Failure as failure:
                failed.append(job.__name__)
                print(f"{job.__name__} FAILED: {failure}")
            sys.stdout.flush()
    print(f"{sum(speed_up >= 2 for speed_up in speed_ups)} of {len(jobs)} jobs ran at least twice as fast.")
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
