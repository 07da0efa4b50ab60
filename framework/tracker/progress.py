"""How much of a job is done, as one figure that never falls.

A stage weighs as much as its input. Until that input exists its size is a forecast, which keeps changing. So
newly finished work moves the figure by its share of the work that seems to be left, and a new forecast
changes only the pace.
"""

from collections.abc import Iterable

from framework.tracker.stage import TrackedStage

UNKNOWN_OUTPUT = 0.25  # a stage's assumed output as a share of its input, until it has finished a task
# A stage weighs at least this share of the heaviest before it, since a small input may still take long.
LEAST_WEIGHT = 0.1


class ProgressMeter:
    """Holds the fraction of a job that is done."""

    def __init__(self) -> None:
        self.fraction = 0.0
        self._done = 0.0  # the weight done in the present stages. Lost blocks and checkpoints lower it.
        self._gained = 0.0  # the sum of all rises in `_done` since the job began

    def update(self, stages: Iterable[TrackedStage]) -> None:
        """Move the fraction on by what these stages, which are in order, have gained."""
        done = left = heaviest = 0.0
        loops = False
        outputs: dict[TrackedStage, float] = {}
        for tracked in stages:
            if tracked.is_hidden:
                outputs[tracked] = 0.0
                continue
            forecast = sum(outputs[other] for other in tracked.after)
            weight = tracked.total_bytes or forecast or 1.0
            outputs[tracked] = tracked.output_forecast() or UNKNOWN_OUTPUT * weight
            if tracked.stage.role == "loop" and not tracked.complete:
                loops = True
            if tracked.stage.role == "major":
                heaviest = max(heaviest, weight)
                weight = max(weight, LEAST_WEIGHT * heaviest)
                fraction = 1 if tracked.complete else tracked.view().fraction_done
                done += weight * fraction
                left += weight * (1 - fraction)
        gain = max(0, done - self._done)
        self._done = done
        self._gained += gain
        if loops:  # Nothing tells how long a loop will run, so it is taken for as long again.
            left += self._gained
        if gain:
            self.fraction += (1 - self.fraction) * gain / (gain + left)
