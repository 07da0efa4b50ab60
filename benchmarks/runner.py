"""Runs a workload's contenders in turn, compares their answers and judges the targets."""

import shutil
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from benchmarks.workload import Bench, Contender, Failed, Figures, OutOfTime, Target, Workload


@dataclass
class Score:
    """What became of one contender."""

    runs: list[Figures] = field(default_factory=list)
    error: str = ""
    stopped_at_s: float | None = None
    answer: Literal["unchecked", "agrees", "differs"] = "unchecked"

    def figures(self) -> Figures:
        """Return the highest of the runs for megabytes, and the median for anything else."""
        if self.error or self.stopped_at_s:
            return {}
        summary = {}
        for name in dict.fromkeys(name for run in self.runs for name in run):
            values = [run[name] for run in self.runs if name in run]
            summary[name] = max(values) if name.endswith("_mb") else statistics.median(values)
        return summary


@dataclass(frozen=True)
class Verdict:
    """Says whether a target was met, and by what value."""

    target: Target
    value: float | None
    state: Literal["met", "missed", "not measured"]


@dataclass(frozen=True)
class Outcome:
    """What became of one workload."""

    scores: dict[str, Score]
    verdicts: list[Verdict]

    @property
    def sound(self) -> bool:
        return not any(score.error or score.answer == "differs" for score in self.scores.values())


def run_workload(
    workload: Workload, bench: Bench, contenders: Sequence[Contender], runs: int, peer_runs: int
) -> Outcome:
    """Run each contender as often as it is to be, and judge the results."""
    scores = {contender.name: Score() for contender in contenders}
    answers: list[tuple[Contender, Any]] = []
    # Round by round, so that a drift in the machine's speed falls on all alike.
    for round_number in range(max(runs, peer_runs)):
        for contender in contenders:
            score = scores[contender.name]
            wanted = peer_runs if contender.peer else runs
            if contender.once:
                wanted = 1
            if round_number < wanted and not score.error and not score.stopped_at_s:
                answer = _run_once(contender, score, bench.folder())
                if answer is not None:
                    answers.append((contender, answer))
    _compare(workload, answers, scores)
    return Outcome(scores, [_judge(target, scores) for target in workload.targets])


def _run_once(contender: Contender, score: Score, folder: Path) -> Any:
    """Add one run to a contender's score, and return its answer if it has one."""
    if sys.stderr.isatty():
        print(f"  {contender.name}, run {len(score.runs) + 1}\x1b[K", end="\r", file=sys.stderr)
    try:
        score.runs.append(contender.run(folder / "output"))
        return contender.read(folder / "output") if contender.read else None
    except OutOfTime as stop:
        score.stopped_at_s = stop.limit_s
        score.error = "" if contender.peer else f"still running after {stop.limit_s:g} s"
    except Exception as error:
        score.error = str(error) if isinstance(error, Failed) else repr(error)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if sys.stderr.isatty():
            print("\x1b[K", end="", file=sys.stderr, flush=True)
    return None


def _compare(workload: Workload, answers: list[tuple[Contender, Any]], scores: dict[str, Score]) -> None:
    """Hold every run against one answer of its case, a peer's where there is one."""
    references: dict[str, tuple[Contender, Any]] = {}
    for contender, answer in sorted(answers, key=lambda entry: not entry[0].peer):
        source, expected = references.setdefault(contender.case, (contender, answer))
        if not workload.agree(expected, answer):
            scores[contender.name].answer = "differs"
        elif source is not contender:
            for score in (scores[source.name], scores[contender.name]):
                if score.answer == "unchecked":
                    score.answer = "agrees"


def _judge(target: Target, scores: dict[str, Score]) -> Verdict:
    def look_up(reference: str) -> float | None:
        name, _, figure = reference.partition(".")
        score = scores.get(name)
        return score.figures().get(figure) if score and score.answer != "differs" else None

    value, divisor = look_up(target.figure), look_up(target.over) if target.over else 1.0
    if value is None or not divisor:
        return Verdict(target, None, "not measured")
    value /= divisor
    too_low = target.at_least is not None and value < target.at_least
    too_high = target.at_most is not None and value > target.at_most
    return Verdict(target, value, "missed" if too_low or too_high else "met")
