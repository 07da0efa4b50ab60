"""How much of a job is done, as one figure that never falls.

A stage weighs as much as its input. Until that exists it is a forecast, which keeps changing. So each gain
moves the figure by its share of the work that seems to be left, and a new forecast changes only the pace.
"""

from collections.abc import Iterable

from framework.tracker.stage import TrackedStage

UNKNOWN_OUTPUT = 0.25  # of its input, for a stage that has yet to finish a task
LEAST_WEIGHT = 0.1  # of the heaviest stage so far, since a small input may still take long


class ProgressMeter:
    """Holds the fraction of a job that is done."""

    def __init__(self) -> None:
        self.fraction = 0.0
        self._done = 0.0  # in the present stages. It falls when blocks are lost, and at a checkpoint.
        self._gained = 0.0  # since the job began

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
