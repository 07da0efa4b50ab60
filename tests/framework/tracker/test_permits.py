"""A step's permits never add up to more than it has, however late orders and reports arrive."""

import random
from collections import deque

import pytest

from framework.executor.permits import Permits
from framework.plan import Demand, Plan, Stage, Task, TaskResult
from framework.protocol.orders import Allow, Progress, Run, Use
from framework.tracker import events
from framework.tracker.permits import fair_shares
from framework.tracker.tracker import JobsTracker

PERMITS = 10


@pytest.mark.parametrize(
    ("wants", "shares"),
    [([10, 10, 10], [3, 3, 4]), ([1, 10, 0], [1, 9, 0]), ([1, 0, 3], [4, 0, 6]), ([0], [0])],
)
def test_shares_are_even_but_for_those_that_want_less(wants, shares):
    assert fair_shares(PERMITS, wants) == shares


class Attempt:
    """A task with its worker's end, and the messages on their way in each direction."""

    def __init__(self, attempt):
        self.attempt, self.orders, self.reports = attempt, deque(), deque()
        self.desk = Permits(lambda: self.reports.append(Progress(attempt, holding=self.desk.holding)))
        self.allowed = self.in_flight = self.wanted = 0

    def ask(self):
        self.allowed = self.desk.exchange(Use(self.wanted, max(self.allowed, self.in_flight)))


class World:
    def __init__(self, **demand):
        self.attempts, self.ended = {}, None
        stage = Stage("map", b"", (Task(),) * 3, demand=Demand("step", permits=PERMITS, **demand))
        self.plan = Plan("job", "", (stage,))
        self.tracker = JobsTracker("1", 0)
        self.handle(events.WorkerJoined("worker", "address", 3))
        self.handle(events.JobSubmitted(self.plan))

    def handle(self, event, now=0):
        for effect in self.tracker.handle(event, now):
            match effect:
                case events.Tell(order=Run(assignment=assignment)):
                    self.attempts[assignment.attempt.id] = Attempt(assignment.attempt)
                case events.Tell(order=Allow() as order):
                    self.attempts[order.attempt].orders.append(order)
                case events.JobEnded():
                    self.ended = effect.view

    def take_over(self):
        self.tracker = JobsTracker("2", 0, expected=["worker"])
        self.handle(events.JobSubmitted(self.plan))
        running = tuple(Progress(each.attempt, holding=each.desk.holding) for each in self.attempts.values())
        for each in self.attempts.values():
            each.orders.clear()
            each.reports.clear()
        self.handle(events.WorkerJoined("worker", "address", 3, jobs=("job",), running=running))

    def settle(self):
        for each in list(self.attempts.values()) * 8:
            each.ask()
            while each.reports:
                self.handle(events.Reported("worker", each.reports.popleft()))
            while each.orders:
                each.desk.obey(each.orders.popleft())


@pytest.mark.parametrize("seed", range(20))
def test_the_limit_holds_at_every_moment_and_all_permits_come_to_be_used(seed):
    world, generator = World(), random.Random(seed)
    attempts = list(world.attempts.values())
    for _ in range(600):
        each, action = generator.choice(attempts), generator.randrange(200)
        if action < 50 and each.orders:
            each.desk.obey(each.orders.popleft())
        elif action < 100 and each.reports:
            world.handle(events.Reported("worker", each.reports.popleft()))
        elif action < 150:
            each.ask()
        elif action < 185:
            each.in_flight = generator.randint(0, max(each.in_flight, each.allowed))
        elif action < 198:
            each.wanted = generator.choice([0, 1, PERMITS])
        else:
            world.take_over()
        assert sum(max(each.allowed, each.in_flight) for each in attempts) <= PERMITS
    for each in attempts:
        each.in_flight, each.wanted = 0, PERMITS
    world.settle()
    assert sorted(each.allowed for each in attempts) == [3, 3, 4]


@pytest.mark.parametrize("ends_in_time", [True, False])
def test_a_cancelled_job_waits_for_attempts_to_wind_down_but_not_for_ever(ends_in_time):
    world = World(wind_down_s=60)
    busy, *_ = world.attempts.values()
    busy.wanted = 1
    world.settle()
    world.handle(events.CancelRequested("job"))
    assert [order.must_stop for order in busy.orders] == [True]
    view = world.tracker.jobs["job"].view()
    assert (world.ended, view.is_winding_down, view.stages[0].running) == (None, True, 1)
    if ends_in_time:
        world.handle(events.Reported("worker", TaskResult(busy.attempt, 0)))
    else:
        world.handle(events.Tick(), now=61)
    assert world.ended.state == "cancelled"
    assert len(world.attempts) == 3
