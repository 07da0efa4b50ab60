"""An event with nothing to do costs the same however long the plan is. Work is counted in lines run."""

import sys

import pytest

from framework.plan import Demand, Load
from framework.protocol.orders import Progress
from framework.tracker.events import Reported, WorkerDraining
from framework.tracker.job import TrackedJob
from tests.framework.simulation.chaos import play
from tests.framework.tracker.test_freeing import finish
from tests.framework.tracker.test_tracker import Story, stage


def lines_run(action):
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += event == "line"
        return count

    before = sys.gettrace()
    sys.settrace(count)
    try:
        action()
    finally:
        sys.settrace(before)
    return lines


def halfway(length, demand):
    """Return a story in which a chain has come to its middle stage, which has two tasks."""
    story, middle = Story(), length // 2
    story.join("a", 2, resources={"gpu": 1})
    story.submit(
        *(
            stage(f"s{n}", 2 if n == middle else 1, *[f"s{n - 1}"][:n], demand=demand(n), speculate=False)
            for n in range(length)
        )
    )
    for _ in range(middle):
        finish(story, size_bytes=1000)
    return story


def idle(story):
    """Let two seconds pass, in which the tasks only report progress and the job is watched."""
    for _ in range(20):
        story.wait(0.1)
        for attempt in story.running.values():
            story.handle(Reported("a", Progress(attempt, int(story.now), Load(1000))))
        story.tracker.jobs["job"].view()
        story.tracker.is_drained("b")


DEMANDS = {
    "plain": lambda n: None,
    "at its concurrency": lambda n: Demand(f"step {n}", concurrency=1),
    "short of a resource": lambda n: Demand(f"step {n}", needs={"gpu": 1}, setup=f"model {n}"),
}


@pytest.mark.parametrize("is_draining", [False, True], ids=["steady", "draining"])
@pytest.mark.parametrize("demand", DEMANDS.values(), ids=DEMANDS)
def test_idle_work_does_not_grow_with_the_length_of_a_chain(demand, is_draining):
    def work(length):
        story = halfway(length, demand)
        story.join("b", 0)
        if is_draining:
            story.handle(WorkerDraining("b"))
        story.wait(3)
        idle(story)  # The first look after a change may visit every stage.
        return lines_run(lambda: idle(story))

    assert work(500) == work(5)


def test_an_overview_is_never_out_of_date(monkeypatch):
    review, reviews = TrackedJob.review, []

    def answers(overview, now):
        return (
            (overview.stage_views(), overview.metrics, overview.demands),
            (overview.weights.done_and_left(), overview.holdups.find(2, now)),
            [tracked for tracked in overview.unread if tracked.task_set.holders],
        )

    def checked_review(job, slots, now):
        remembered = answers(job.overview, now)
        job.forget_overview()
        assert answers(job.overview, now) == remembered
        reviews.append(now)
        review(job, slots, now)

    monkeypatch.setattr(TrackedJob, "review", checked_review)
    for seed in range(10):
        play(seed)
    assert len(reviews) > 100
