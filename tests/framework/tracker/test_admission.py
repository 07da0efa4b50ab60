from framework.plan import Demand, Plan
from framework.protocol.orders import Progress, Run
from framework.tracker.events import JobSubmitted, Tell, Tick, WorkerJoined
from framework.tracker.tracker import JobsTracker
from tests.framework.tracker.test_tracker import Story, stage

GPU = Demand("step", needs={"gpu": 1})


def test_concurrency_is_shared_by_a_steps_stages_and_counts_second_attempts():
    story, two = Story(a=2, b=2), Demand("step", 2)
    story.submit(stage("left", 2, demand=two), stage("right", 1, demand=two))
    assert set(story.running) == {"left 0 a", "left 1 b"}
    story.finish("left 0 a")
    story.wait(10)
    assert set(story.running) == {"left 1 b", "right 0 a"}
    story.finish("right 0 a")
    story.wait(1)
    assert set(story.running) == {"left 1 b", "left 1 a"}


def test_jobs_share_a_resource_and_leave_the_other_slots_to_others():
    story = Story(plain=1)
    story.submit(stage("one", 2, demand=GPU), job="one")
    story.wait(3)
    assert not story.running
    assert "has gpu=1" in story.tracker.jobs["one"].view().waiting[0]
    story.join("big", 3, resources={"gpu": 1})
    story.submit(stage("two", 2, demand=GPU), job="two")
    story.submit(stage("three", 3), job="three")
    story.wait(3)
    assert sorted(name.split()[0] for name in story.running) == ["one", "three", "three", "three"]
    assert not story.tracker.jobs["one"].view().waiting


def test_a_job_keeps_a_gpu_for_a_turn_and_then_gives_it_up():
    story = Story()
    story.join("a", 2, resources={"gpu": 1})
    story.submit(stage("one", 9, demand=GPU), job="one")
    story.submit(stage("two", 9, demand=GPU), job="two")
    turns = []
    for _ in range(4):
        story.wait(11)
        turns.append(story.only().split()[0])
        story.finish(story.only())
    assert turns == ["one", "one", "one", "two"]


def test_a_task_takes_several_slots_and_small_tasks_do_not_starve_it():
    story = Story(a=3)
    story.submit(stage("small", 9), job="small")
    story.submit(stage("wide", 2, demand=Demand("step", needs={"cpu": 2})), job="wide")
    story.finish("small 0 a")
    assert set(story.running) == {"small 1 a", "small 2 a"}
    story.finish("small 1 a")
    assert set(story.running) == {"small 2 a", "wide 0 a"}


def test_a_task_goes_back_to_the_only_worker_that_can_serve_it():
    story = Story(plain=1)
    story.join("big", resources={"gpu": 1})
    story.submit(stage("map", demand=GPU))
    story.fail("map 0 big")
    assert story.only() == "map 0 big"
    story.fail("map 0 big", "worker")
    assert story.ended["job"].state == "failed"


def test_tasks_follow_the_process_that_is_set_up():
    story = Story(a=1, b=1, c=1)
    story.submit(stage("map", 3, demand=Demand("step", 1, setup="model")))
    for task in range(3):
        story.finish(f"map {task} a")


def test_a_new_master_counts_what_already_runs():
    stages = stage("gpu", 4, demand=GPU), stage("few", 4, demand=Demand("other", 1))
    old = Story()
    old.join("a", 4, resources={"gpu": 1})
    old.submit(*stages)
    new = Story(expected=["a"])
    new.submit(*stages)
    new.running = dict(old.running)
    new.join("a", 4, resources={"gpu": 1}, jobs=("job",), running=tuple(map(Progress, old.running.values())))
    new.wait(3)
    assert set(new.running) == {"gpu 0 a", "few 0 a"}
    new.finish("gpu 0 a")
    assert set(new.running) == {"gpu 1 a", "few 0 a"}


def test_a_worker_gets_no_such_task_to_start_without_a_master():
    def spares(demand):
        tracker = JobsTracker("1", 0.0, spares=True)
        tracker.handle(WorkerJoined("a", "a", 1, resources={"gpu": 1}), 0.0)
        tracker.handle(JobSubmitted(Plan("job", "job", (stage("map", 4, demand=demand),))), 0.0)
        orders = [effect.order for effect in tracker.handle(Tick(), 0.1) if isinstance(effect, Tell)]
        return sum(isinstance(order, Run) and order.spare for order in orders)

    assert [spares(demand) for demand in (None, GPU, Demand("step", 1))] == [1, 0, 0]
