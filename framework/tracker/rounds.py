"""The attempts at one version of one stage."""

from dataclasses import dataclass, field
from statistics import median

from framework.plan import Attempt, Result, Source, Stage, Tally
from framework.views import AttemptView

STRAGGLER_FACTOR = 1.5
STRAGGLER_MIN_S = 1.0


@dataclass(eq=False, slots=True)
class Running:
    attempt: Attempt
    view: AttemptView
    done_bytes: int = 0


@dataclass(eq=False, slots=True)
class Round:
    """A stage that reads changed input gets a new version, and so a new round.

    Nothing is ever invalidated: results built from old blocks stay in a round that no stage points to.
    """

    results: dict[int, Result] = field(default_factory=dict)
    holders: dict[int, tuple[str, Source]] = field(default_factory=dict)  # no entry once blocks are lost
    running: dict[int, list[Running]] = field(default_factory=dict)
    digest: int = 0
    located: set[str] = field(default_factory=set)  # workers that know the present holders
    _sources: tuple[Source, ...] | None = None
    _tally: Tally | None = None

    def accept(self, result: Result, worker: str, address: str) -> bool:
        """Count this result for its task. True if it replaces one that differs."""
        task = result.attempt.task
        old = self.results.get(task)
        self.digest ^= result.digest ^ (old.digest if old else 0)
        self.results[task] = result
        self.holders[task] = worker, Source(result.attempt.id, address)
        self._sources = self._tally = None
        self.located.clear()
        return old is not None and old.digest != result.digest

    def sources(self) -> tuple[Source, ...]:
        if self._sources is None:
            self._sources = tuple(self.holders[task][1] for task in range(len(self.results)))
        return self._sources

    def tally(self) -> Tally:
        if self._tally is None:
            # In task order, so that sums of floats and lists of notes do not depend on timing.
            self._tally = Tally.sum(self.results[task].tally for task in sorted(self.results))
        return self._tally

    def stragglers(self, stage: Stage, now: float) -> list[Running]:
        """Lone attempts that have run much longer than their size predicts, oldest first."""
        if not (stage.speculate and self.results and self.running):
            return []
        usual_s = median(result.seconds for result in self.results.values())
        usual_bytes = median(stage.tasks[task].size_bytes for task in self.results) or 1

        def late(running: Running) -> bool:
            expected_s = usual_s * max(1, stage.tasks[running.attempt.task].size_bytes / usual_bytes)
            return now - running.view.started_at > max(STRAGGLER_MIN_S, STRAGGLER_FACTOR * expected_s)

        return [tries[0] for tries in self.running.values() if len(tries) == 1 and late(tries[0])]
