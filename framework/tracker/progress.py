"""How much of a job is done, as one figure that never falls.

A stage weighs as much as its input. Until that input exists its size is a forecast, which keeps changing. So
newly finished work moves the figure by its share of the work that seems to be left, and a new forecast
changes only the pace.
"""

from collections.abc import Collection, Iterable

from framework.tracker.stage import TrackedStage

UNKNOWN_OUTPUT = 0.25  # a stage's assumed output as a share of its input, until it has finished a task
# A stage weighs at least this share of the heaviest before it, since a small input may still take long.
LEAST_WEIGHT = 0.1


class Weights:
    """Holds the weight of a job's work, done and left. It is valid until an attempt starts or ends."""

    def __init__(self, stages: Iterable[TrackedStage], busy: Collection[TrackedStage]) -> None:
        """Weigh the stages, which are in order. Those in `busy` have attempts that are running."""
        self.loops = False  # whether the job has a loop that may go on
        self._busy: dict[TrackedStage, float] = {}
        self._others_done = self._others_left = 0.0
        heaviest = 0.0
        outputs: dict[TrackedStage, float] = {}
        for tracked in stages:
            if tracked.is_hidden:  # It turned out to need no tasks.
                outputs[tracked] = 0.0
                continue
            forecast = sum(outputs[other] for other in tracked.after)
            weight = tracked.total_bytes or forecast or 1.0
            outputs[tracked] = tracked.output_forecast() or UNKNOWN_OUTPUT * weight
            if tracked.stage.role == "loop" and not tracked.complete:
                self.loops = True
            if tracked.stage.role != "major":  # A minor stage, or one of a loop, has no weight.
                continue
            heaviest = max(heaviest, weight)
            weight = max(weight, LEAST_WEIGHT * heaviest)
            if tracked in busy:
                self._busy[tracked] = weight
            else:
                fraction = _fraction_done(tracked)
                self._others_done += weight * fraction
                self._others_left += weight * (1 - fraction)

    def done_and_left(self) -> tuple[float, float]:
        """Return the weight that is done by now, and the weight that is left."""
        done, left = self._others_done, self._others_left
        for tracked, weight in self._busy.items():
            fraction = _fraction_done(tracked)
            done += weight * fraction
            left += weight * (1 - fraction)
        return done, left


class ProgressMeter:
    """Holds the fraction of a job that is done."""

    def __init__(self) -> None:
        self.fraction = 0.0
        self._done = 0.0  # the weight done in the present stages. Lost blocks and checkpoints lower it.
        self._gained = 0.0  # the sum of all rises in `_done` since the job began

    def update(self, weights: Weights) -> None:
        """Move the fraction on by what the job's stages have gained."""
        done, left = weights.done_and_left()
        gain = max(0, done - self._done)
        self._done = done
        self._gained += gain
        if weights.loops:  # Nothing tells how long a loop will run, so it is taken for as long again.
            left += self._gained
        if gain:
            self.fraction += (1 - self.fraction) * gain / (gain + left)


def _fraction_done(tracked: TrackedStage) -> float:
    return 1 if tracked.complete else tracked.view().fraction_done
