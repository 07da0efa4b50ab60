"""Shows outcomes as text and as JSON."""

import os
import platform
import textwrap
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from typing import Any

import psutil

from benchmarks.runner import Outcome, Score, Verdict
from benchmarks.workload import CORES

ROW = "  {:<14}{:>9}{:>7}{:>6}{:>12}{:>10}  {:<11}{}"


def machine() -> dict[str, Any]:
    """Return the facts about this machine that bear on a run's figures."""
    facts = {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": CORES,
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "load": round(os.getloadavg()[0], 2),
        "python": platform.python_version(),
    }
    for package in ("pyspark", "dask"):
        with suppress(metadata.PackageNotFoundError):
            facts[package] = metadata.version(package)
    return facts


def as_text(outcome: Outcome) -> str:
    """Return a workload's table of contenders, with its verdicts below."""
    base_s = next(iter(outcome.scores.values())).figures().get("seconds")
    lines = [ROW.format("", "seconds", "ratio", "runs", "largest MB", "total MB", "answer", "")]
    lines += [_row(name, score, base_s) for name, score in outcome.scores.items()]
    lines += map(_verdict, outcome.verdicts)
    return "\n".join(line.rstrip() for line in lines)


def as_json(outcome: Outcome) -> dict[str, Any]:
    """Return all of a workload's figures and verdicts, for `--json`."""
    return {
        "contenders": {name: asdict(score) | score.figures() for name, score in outcome.scores.items()},
        "targets": [asdict(verdict) for verdict in outcome.verdicts],
    }


def _row(name: str, score: Score, base_s: float | None) -> str:
    if score.error:
        return f"  {name:<14}   FAILED\n{textwrap.indent(score.error, '      ')}"
    if limit_s := score.stopped_at_s:
        ratio = f">{limit_s / base_s:.1f}" if base_s else ""
        return ROW.format(name, f">{limit_s:g}", ratio, "", "", "", "", "stopped at its time limit")
    figures = score.figures()
    seconds, largest, total = (figures.pop(key, None) for key in ("seconds", "largest_mb", "total_mb"))
    return ROW.format(
        name,
        f"{seconds:.2f}" if seconds else "",
        f"{seconds / base_s:.2f}" if seconds and base_s else "",
        len(score.runs),
        f"{largest:.0f}" if largest else "",
        f"{total:.0f}" if total else "",
        "DIFFERS" if score.answer == "differs" else score.answer,
        ", ".join(f"{key.replace('_', ' ')} {value:.2f}" for key, value in figures.items()),
    )


def _verdict(verdict: Verdict) -> str:
    target = verdict.target
    limits = {"at least": target.at_least, "at most": target.at_most}
    bounds = ", ".join(f"{words} {limit:.3g}" for words, limit in limits.items() if limit is not None)
    value = "" if verdict.value is None else f": {verdict.value:.2f}"
    return f"  [{verdict.state}] {target.text}{value} ({bounds})"
