"""The command line that the benchmark suites share."""

import argparse
import importlib
import json
import pkgutil
import signal
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType

from benchmarks import report
from benchmarks.runner import Outcome, run_workload
from benchmarks.workload import CACHE, Bench, Contender, Workload


def main(suite: ModuleType) -> int:
    """Run the chosen workloads of a suite, and return the exit status.

    That is 1 if a contender failed or answers differed. A missed target is only reported.
    """
    known = _discover(suite)
    parser = _parser(known)
    options = parser.parse_args()
    if unknown := [name for name in options.names if not _named(name, known)]:
        parser.error(f"no workload named {', '.join(unknown)}; there are {', '.join(known)}")
    if min(options.scale, options.runs, options.peer_runs, options.dask_limit) <= 0:
        parser.error("--scale, --runs, --peer-runs and --dask-limit must be above zero")
    if options.text and not options.text.is_dir():
        parser.error(f"--text: {options.text} is not a folder")
    if options.baseline and not (options.baseline / "mapreduce" / "__init__.py").exists():
        parser.error(f"--baseline: {options.baseline} is not a checkout of this project")
    # Children have process groups of their own, so only unwinding ends them.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    setting = report.machine() | {"scale": options.scale, "seed": options.seed}
    setting["text"] = str(options.text or "generated")
    print(", ".join(f"{name} {value}" for name, value in setting.items()))
    if options.scale != 1:
        print("Titles and targets are for --scale 1.")
    outcomes: dict[str, Outcome] = {}
    for name in _chosen(options.names, known):
        if outcome := _run(known[name], options):
            outcomes[name] = outcome
            if options.json:
                results = {name: report.as_json(outcome) for name, outcome in outcomes.items()}
                options.json.write_text(json.dumps(setting | {"workloads": results}, indent=2) + "\n")
    if not outcomes:
        parser.error("--only matches no contender")

    states = Counter(verdict.state for outcome in outcomes.values() for verdict in outcome.verdicts)
    print("\nTargets:", ", ".join(f"{count} {state}" for state, count in states.items()) or "none")
    if unsound := [name for name, outcome in outcomes.items() if not outcome.sound]:
        print("Failed or disagreed:", ", ".join(unsound))
    return 1 if unsound else 0


def _chosen(names: list[str], known: dict[str, Workload]) -> list[str]:
    """Return the workloads to run, each once, in the order in which they were asked for."""
    if not names:
        return [name for name in known if known[name].by_default]
    return list(dict.fromkeys(found for name in names for found in _named(name, known)))


def _named(name: str, known: dict[str, Workload]) -> list[str]:
    """Return the workload of that name, or else its family: "table" is "table-csv", "table-json" and more."""
    if name in known:
        return [name]
    return [member for member in known if member.startswith(f"{name}-")]


def _run(workload: Workload, options: argparse.Namespace) -> Outcome | None:
    print(f"\n{workload.name}: {workload.title}", flush=True)
    with ExitStack() as stack:
        bench = Bench(
            scale=options.scale,
            seed=options.seed,
            text=options.text,
            dask_limit_s=options.dask_limit,
            stack=stack,
            baseline=options.baseline,
            cache=options.cache.resolve(),
        )
        offered = workload.contenders(bench)
        chosen = [contender for contender in offered if _is_chosen(contender, options)]
        if not chosen:
            print(f"  skipped: its contenders are {', '.join(contender.name for contender in offered)}")
            return None
        outcome = run_workload(workload, bench, chosen, options.runs, min(options.peer_runs, options.runs))
    print(report.as_text(outcome), flush=True)
    return outcome


def _is_chosen(contender: Contender, options: argparse.Namespace) -> bool:
    if not options.only:
        return contender.by_default or options.all_peers
    # "embedded" also picks "embedded@10x": the same contender on another input.
    return bool(options.only & {contender.name, contender.name.split("@")[0]})


def _discover(suite: ModuleType) -> dict[str, Workload]:
    names = [module.name for module in pkgutil.iter_modules(suite.__path__) if module.name[0] != "_"]
    modules = [importlib.import_module(f"{suite.__name__}.{name}") for name in names]
    return {workload.name: workload for module in modules for workload in module.WORKLOADS}


def _parser(known: dict[str, Workload]) -> argparse.ArgumentParser:
    listing = [
        f"  {w.name:<20}{w.title}{'' if w.by_default else ' (only when named)'}" for w in known.values()
    ]
    parser = argparse.ArgumentParser(
        prog="benchmarks",
        epilog="\n".join(["workloads:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="workloads, or a family: compiled runs every compiled-*")
    add("--scale", type=float, default=1.0, metavar="F", help="multiplies the size of the inputs")
    add("--runs", type=int, default=3, metavar="N", help="runs for each median (default 3)")
    add("--peer-runs", type=int, default=sys.maxsize, metavar="N", help="run the peers at most N times")
    add("--only", type=lambda names: set(names.split(",")), metavar="CONTENDER,...", help="as in the table")
    add("--text", type=Path, metavar="DIR", help="real text, repeated up to each size, for generated words")
    add("--all-peers", action="store_true", help="also the contenders that no target needs")
    add("--baseline", type=lambda path: Path(path).resolve(), metavar="DIR", help="another checkout to time")
    add("--cache", type=Path, default=CACHE, metavar="DIR", help="where inputs are kept (default .bench)")
    add("--seed", type=int, default=1)
    add("--dask-limit", type=float, default=30.0, metavar="SECONDS", help="for a Dask Bag job (default 30)")
    add("--json", type=Path, metavar="FILE", help="also write every figure to this file")
    return parser
