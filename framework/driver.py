"""Drives a JobsTracker through one plan, in the submitting program."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from framework.plan import Plan
from framework.protocol.orders import Order
from framework.system import clock
from framework.tracker import events
from framework.tracker.tracker import JobsTracker
from framework.views import JobView, Update

TICK_S = 0.1


class Driver(ABC):
    """Passes events to a tracker of its own. A subclass carries out the orders, and brings back the news."""

    def __init__(self, plan: Plan, slots: int, joined: events.WorkerJoined | events.SchedulerJoined) -> None:
        self.plan = plan
        self.cancels = 0  # how often it has been cancelled. After the second time no attempt winds down.
        self.ended: JobView | None = None
        self._slots, self._joined = slots, joined
        self._tracker = JobsTracker("0", clock.now())

    @abstractmethod
    def poll(self, timeout_s: float) -> None:
        """Wait for one piece of news, and `handle` it."""

    @abstractmethod
    def execute(self, orders: list[Order]) -> None:
        """Carry out the orders that one event has led to."""

    @abstractmethod
    def free_blocks(self) -> None:
        """Delete the blocks of all finished attempts, which a checkpoint has made needless."""

    def run(self, show: Callable[[Update], None]) -> JobView:
        """Run the plan to its end, and return the job's last view. `show` hears of it at each tick."""
        self._show = show
        ticked_at = 0.0
        self.handle(self._joined)
        self.handle(events.JobSubmitted(self.plan))
        while self.ended is None:
            self.poll(TICK_S)
            if self.cancels:
                self.handle(events.CancelRequested(self.plan.job, at_once=self.cancels > 1))
            if self.ended is None and clock.now() - ticked_at > TICK_S:
                ticked_at = clock.now()
                self.show(b"")
                self.handle(events.Tick())
        return self.ended

    def show(self, output: bytes) -> None:
        """Tell whoever follows the job how it stands, and what its tasks have printed."""
        self._show(Update(self._tracker.jobs[self.plan.job].view(), output, slots=self._slots))

    def handle(self, event: events.Event) -> None:
        """Give the tracker an event, and carry out its effects."""
        orders: list[Order] = []
        for effect in self._tracker.handle(event, clock.now()):
            match effect:
                case events.Tell():
                    orders.append(effect.order)
                case events.Checkpointed():
                    self.free_blocks()
                case events.JobEnded():
                    self.ended = effect.view
        self.execute(orders)
