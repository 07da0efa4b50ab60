"""Which stages of a job share a colour, and what the legend calls them."""

from framework.views import JobView

COLOURS = 16
STEP_CHARS = 28


class Palette:
    """Gives a colour to each kind of stage in each step.

    A minor stage, which only prepares or concludes the work of others, has the same colour in all steps.
    """

    def __init__(self, job: JobView) -> None:
        # Minor stages get the last colours, so that jobs look alike with or without them.
        stages = sorted(job.stages, key=lambda stage: stage.is_minor)
        steps = {stage.name: stage.step for stage in stages if stage.step and not stage.is_minor}
        has_several_steps = len(set(steps.values())) > 1
        self._steps = steps if has_several_steps else {}
        self._kinds = {each.stage: each.kind for each in job.attempts} | {s.name: s.kind for s in stages}
        # A stage from before a checkpoint is no longer listed, but others of its kind are.
        self._step_of_kind = {self._kinds[stage]: step for stage, step in self._steps.items()}
        names = dict.fromkeys((*(stage.name for stage in stages), *(each.stage for each in job.attempts)))
        labels = dict.fromkeys(map(self.label, names))
        self._colours = {label: number % COLOURS for number, label in enumerate(labels)}

    def label(self, stage: str) -> str:
        """Return what the legend calls a stage: its kind, after its step if the job has several."""
        kind = self._kinds[stage]
        step = self._steps.get(stage) or self._step_of_kind.get(kind, "")
        if len(step) > STEP_CHARS:
            step = f"{step[: STEP_CHARS - 1]}…"
        return f"{step}: {kind}" if step else kind

    def colour(self, stage: str) -> int:
        """Return the number of a stage's colour in the style sheet."""
        return self._colours[self.label(stage)]
