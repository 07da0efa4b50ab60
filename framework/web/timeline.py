"""A job's attempts, laid out by worker and time. The dashboard and `mapreduce plot` draw the same one."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from itertools import count
from statistics import median

from framework.tracker.tasksets import STRAGGLER_MIN_S
from framework.views import OUTLIER_FACTOR, AttemptView, JobView
from framework.web.palette import Palette
from framework.web.rendering import duration, render

# Lengths are in pixels.
MIN_WIDTH, MAX_WIDTH, MARGIN = 280, 1120, 16
TOP, AXIS_HEIGHT, WORKER_GAP = 22, 28, 10
LANES_HEIGHT, MIN_LANE, MAX_LANE = 420, 4, 26
MIN_BAR = 5  # Narrower attempts share a bar, which bounds the picture however many tasks there are.
CHAR_WIDTH, NAME_CHAR_WIDTH, NAME_CHARS = 6.6, 7.3, 28
LEGEND_ROW = 20
MIN_TICKS, TICK_WIDTH = 5, 110
DAY_S = 86400
# The round times that may lie between two ticks.
_STEPS_S = (
    *(step * scale for scale in (0.001, 0.01, 0.1) for step in (1, 2, 5)),
    *(step * scale for scale in (1, 60) for step in (1, 2, 5, 10, 20, 30)),
    *(hours * 3600 for hours in (1, 2, 6, 12)),
)
# What can be unusual about an attempt: its class in the style sheet, and its words in the legend.
_MARKS = {
    "failed": "failed",
    "lost": "lost with its worker",
    "dropped": "stopped",
    "retry": "retry",
    "straggler": "straggler",
    "speculative": "raced a straggler",
}


@dataclass
class Bar:
    """The rectangle for one attempt, or for several short ones in a row."""

    attempts: list[AttemptView]
    stage: str  # the stage's title
    colour: int
    marks: tuple[str, ...]  # what is unusual about the attempt, as keys of _MARKS
    x: float
    end_x: float
    y: float
    seconds: float

    @property
    def width(self) -> float:
        """The width to draw, which leaves a gap before the next bar but is never too thin to see."""
        return max(2 if self.marks else 1, self.end_x - self.x - 0.75)

    def can_absorb(self, stage: str, end_x: float) -> bool:
        """Return whether an unmarked attempt of this stage, which ends there, is to share this bar."""
        return not self.marks and self.attempts[0].stage == stage and end_x - self.x < MIN_BAR

    @property
    def label(self) -> str:
        """The longest text that fits inside the bar, which may be none."""
        if len(self.attempts) > 1:
            return ""
        task = self.attempts[0].task
        margin = 36 if self.marks else 12  # A mark needs room for its badge.
        for text in (f"{self.stage} #{task}", str(task)):
            if len(text) * CHAR_WIDTH + margin < self.width:
                return text
        return ""

    @property
    def tooltip(self) -> str:
        """The text that is shown on hover or focus."""
        first, took = self.attempts[0], duration(self.seconds)
        if len(self.attempts) > 1:
            return f"{self.stage}: {len(self.attempts):,} tasks in {took}"
        states = [_MARKS[mark] for mark in self.marks]
        if first.state not in _MARKS:
            states.append(first.state)
        name = f"{self.stage} task {first.task} on {first.worker}"
        return f"{name}: {', '.join(states)}, {took}\n{first.reason}".strip()


@dataclass(frozen=True)
class Band:
    """The strip that holds one worker's lanes."""

    worker: str
    y: float
    height: float


@dataclass(frozen=True)
class LegendEntry:
    """An entry of the legend."""

    style: str
    text: str
    x: float
    y: float


class Timeline:
    """The positions of all that `charts.svg` draws for a job.

    Each worker has a band. A band has a lane for each attempt that ran at once, and a lane has bars.
    """

    top = TOP

    def __init__(self, job: JobView, now: float, width: int = MAX_WIDTH) -> None:
        self.width = min(MAX_WIDTH, max(MIN_WIDTH, width))
        self.right = self.width - MARGIN
        self._now = job.ended_at or now
        attempts = sorted(job.attempts, key=lambda attempt: attempt.started_at)
        self._origin = job.submitted_at
        self._start = attempts[0].started_at if attempts else self._now
        self._span_s = max(0.001, max([self._now, *map(self._end, attempts)]) - self._start)
        self.palette = Palette(job)
        self._titles = {stage.name: stage.title for stage in job.stages}
        self._marks = self._find_marks(attempts)

        lanes = self._lanes(attempts)
        name_chars = min(NAME_CHARS * self.width // MAX_WIDTH, max(map(len, lanes), default=0))
        self.left = MARGIN + NAME_CHAR_WIDTH * name_chars
        lane_count = max(1, sum(map(len, lanes.values())))
        self.lane_height = min(MAX_LANE, max(MIN_LANE, LANES_HEIGHT // lane_count))
        self.bands: list[Band] = []
        self.bars: list[Bar] = []
        y = TOP
        for worker, own in sorted(lanes.items()):
            self.bands.append(Band(worker[-name_chars:], y, len(own) * self.lane_height))
            for lane in own:
                self.bars += self._bars(lane, y)
                y += self.lane_height
            y += WORKER_GAP
        self.bars.sort(key=lambda bar: bool(bar.marks))  # The unusual ones are drawn last, on top.
        self.bottom = y
        self.takeovers = [self._x(max(at, self._start)) for at in job.takeovers]
        self.ticks = list(self._ticks())
        self.legend = list(self._legend(y + AXIS_HEIGHT))
        self.height = max((entry.y for entry in self.legend), default=y) + LEGEND_ROW

    def _end(self, attempt: AttemptView) -> float:
        return max(attempt.started_at, attempt.ended_at or self._now)

    def _x(self, at: float) -> float:
        return self.left + (self.right - self.left) * (at - self._start) / self._span_s

    def _find_marks(self, attempts: list[AttemptView]) -> dict[str, tuple[str, ...]]:
        """Return the marks of each attempt, by its id. The attempts must be in the order of their starts."""
        finished = defaultdict(list)
        for attempt in attempts:
            if attempt.state == "finished":
                finished[attempt.stage].append(attempt.seconds(self._now))
        usual_s = {stage: median(seconds) for stage, seconds in finished.items()}
        marks: dict[str, list[str]] = {}
        earlier: dict[tuple[int, str, int], AttemptView] = {}
        for attempt in attempts:
            own = marks[attempt.id] = [attempt.state] if attempt.state in _MARKS else []
            task = attempt.generation, attempt.stage, attempt.task
            before = earlier.get(task)
            # Two attempts at one task that overlap on different workers are a race, and not a retry.
            if before and self._end(before) > attempt.started_at and before.worker != attempt.worker:
                own.append("speculative")
                marks[before.id].append("straggler")
            elif before:
                own.append("retry")
            if attempt.stage in usual_s:
                limit_s = max(STRAGGLER_MIN_S, OUTLIER_FACTOR * usual_s[attempt.stage])
                if attempt.seconds(self._now) > limit_s:
                    own.append("straggler")
            earlier[task] = attempt
        return {id_: tuple(dict.fromkeys(own)) for id_, own in marks.items()}

    def _lanes(self, attempts: list[AttemptView]) -> dict[str, list[list[AttemptView]]]:
        """Return each worker's attempts in as few lanes as keep them from overlapping."""
        lanes: defaultdict[str, list[list[AttemptView]]] = defaultdict(list)
        for attempt in attempts:
            own = lanes[attempt.worker]
            for lane in own:
                if self._end(lane[-1]) <= attempt.started_at:
                    lane.append(attempt)
                    break
            else:
                own.append([attempt])
        return lanes

    def _bars(self, lane: Iterable[AttemptView], y: float) -> list[Bar]:
        """Return the bars of one lane."""
        bars: list[Bar] = []
        for attempt in lane:
            marks, seconds = self._marks[attempt.id], attempt.seconds(self._now)
            x, end_x = self._x(attempt.started_at), self._x(self._end(attempt))
            if bars and not marks and bars[-1].can_absorb(attempt.stage, end_x):
                last = bars[-1]
                last.attempts.append(attempt)
                last.end_x, last.seconds = end_x, last.seconds + seconds
            else:
                title = self._titles.get(attempt.stage, attempt.stage)
                colour = self.palette.colour(attempt.stage)
                bars.append(Bar([attempt], title, colour, marks, x, end_x, y, seconds))
        return bars

    def _ticks(self) -> Iterator[tuple[float, str]]:
        """Yield the position and text of each tick, at round times since the job was submitted."""
        least_s = self._span_s / max(MIN_TICKS, self.width // TICK_WIDTH)
        step_s = next((step for step in _STEPS_S if step >= least_s), math.ceil(least_s / DAY_S) * DAY_S)
        unit_s, unit = _unit_for(step_s)
        first = math.ceil((self._start - self._origin) / step_s)
        for number in count(first):
            x = self._x(self._origin + number * step_s)
            if x > self.right:
                return
            yield x, f"{number * step_s / unit_s:,.10g} {unit}"

    def _legend(self, y: float) -> Iterator[LegendEntry]:
        """Yield an entry for each colour and mark that is in use, in rows from `y` down."""
        in_order = sorted(self.bars, key=lambda bar: bar.x)
        colours = {self.palette.label(bar.attempts[0].stage): bar.colour for bar in in_order}
        marks = {mark for bar in self.bars for mark in bar.marks}
        entries = [(f"c{colour}", label) for label, colour in colours.items()]
        entries += [(mark, text) for mark, text in _MARKS.items() if mark in marks]
        x = self.left
        for style, text in entries:
            width = 40 + len(text) * CHAR_WIDTH
            if x > self.left and x + width > self.width:
                x, y = self.left, y + LEGEND_ROW
            yield LegendEntry(style, text, x, y)
            x += width


def _unit_for(step_s: float) -> tuple[int, str]:
    """Return the seconds in the unit that suits ticks so far apart, and its name."""
    if step_s >= 3600:
        return 3600, "h"
    if step_s >= 60:
        return 60, "min"
    return 1, "s"


def plot(job: JobView, now: float) -> str:
    """Return a job's timeline as an SVG file that needs no other."""
    style = (files("framework.web") / "static" / "charts.css").read_text()
    return render("plot.svg", job=job, now=now, timeline=Timeline(job, now), style=style)
