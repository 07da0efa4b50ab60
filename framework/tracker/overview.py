"""What a tick needs to know of a whole job, worked out only once between two changes.

A job changes when an attempt starts or ends, or its stages are refreshed. In between, only the **busy**
stages, those with a running attempt, can look different. So a tick with nothing to do visits only those,
however many stages the plan has.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from framework.plan import Demand, Metrics, Plan
from framework.tracker.holdups import HoldupFinder
from framework.tracker.progress import Weights
from framework.tracker.stage import TrackedStage
from framework.tracker.stage_graph import StageGraph
from framework.views import AttemptView, StageView


@dataclass
class DoneStages:
    """Sums up the first stages of a job as they finish, so that a long loop's are each visited only once."""

    metrics: Metrics
    views: list[StageView] = field(default_factory=list)
    count: int = 0  # how many of the job's stages are summed up here, hidden ones too

    def catch_up(self, ordered: list[TrackedStage]) -> None:
        """Add the stages up to the first that still has work to do to `metrics`, `views` and `count`."""
        for tracked in ordered[self.count :]:
            if not tracked.complete or tracked.queue is not None or tracked.task_set.running:
                break
            self.count += 1
            if not tracked.is_hidden:
                self.views.append(tracked.view())
                self.metrics = Metrics.sum([self.metrics, tracked.metrics()])


class Overview:
    """Answers questions about all of a job's stages, each when it is first asked. A change outdates it."""

    def __init__(
        self,
        plan: Plan,
        graph: StageGraph,
        done: DoneStages,
        timeline: Iterable[AttemptView],
        busy: set[TrackedStage],
    ) -> None:
        self._plan, self._graph, self._done, self._timeline, self._busy = plan, graph, done, timeline, busy

    @cached_property
    def metrics(self) -> Metrics:
        """The sum over all the tasks that have finished, those before a checkpoint too."""
        self._done.catch_up(self._graph.ordered)
        rest = self._graph.ordered[self._done.count :]
        begun = [tracked.metrics() for tracked in rest if tracked.version is not None]
        return Metrics.sum([self._done.metrics, *begun])

    def stage_views(self) -> tuple[StageView, ...]:
        """Return a view of each stage that people are shown, with the busy ones as they are now."""
        views, places_of_busy = self._first_views
        for place, tracked in places_of_busy.items():
            views[place] = tracked.view()
        return tuple(views)

    @cached_property
    def _first_views(self) -> tuple[list[StageView], dict[int, TrackedStage]]:
        """The stages' views, and the busy stages by their places among those."""
        self._done.catch_up(self._graph.ordered)
        # A hidden stage is a sized one that has turned out to have no tasks.
        shown = [tracked for tracked in self._graph.ordered[self._done.count :] if not tracked.is_hidden]
        places = enumerate(shown, len(self._done.views))
        places_of_busy = {place: tracked for place, tracked in places if tracked in self._busy}
        return [*self._done.views, *(tracked.view() for tracked in shown)], places_of_busy

    @cached_property
    def weights(self) -> Weights:
        return Weights(self._graph.ordered, self._busy)

    @cached_property
    def holdups(self) -> HoldupFinder:
        return HoldupFinder(self._plan, self._timeline, self._graph.by_name)

    @cached_property
    def demands(self) -> list[Demand]:
        """A demand for each different set of resources that the unfinished stages need."""
        stated = (each.stage.demand for each in self._graph.ordered if each.tasks and not each.complete)
        return list({demand.describe(): demand for demand in stated if demand and demand.needs}.values())

    @cached_property
    def unread(self) -> list[TrackedStage]:
        """The stages that have blocks which have yet to be read, the latest first."""
        with_blocks = (tracked for tracked in reversed(self._graph.ordered) if tracked.task_set.holders)
        return [
            tracked
            for tracked in with_blocks
            if not (tracked.complete and all(user.complete for user in tracked.users))
        ]

    @cached_property
    def anchors(self) -> list[TrackedStage]:
        """The anchors that have all their blocks, the earliest first. Freeing must have decided on them."""
        return [tracked for tracked in self._graph.ordered if tracked.is_anchor and tracked.readable]
