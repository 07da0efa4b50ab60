"""What the tracker tells of a job's progress, and of what holds it up."""

import pytest

from framework.plan import Continue, HotKey, Load, Metrics, Read, Stage, Task, TaskResult
from framework.protocol.orders import Progress
from framework.tracker.events import Reported
from mapreduce.planning.remedies import REMEDIES
from tests.framework.tracker.test_tracker import Story, stage

USUAL = Load(1000, 100)


def view(story):
    return story.ended.get("job") or story.tracker.jobs["job"].view(attempts=True)


def progress(story):
    story.wait(1.1)
    return view(story).fraction_done


def tell(story, name, load, done_bytes=0):
    story.handle(Reported("a", Progress(story.running[name], done_bytes, load)))


def finish(story, name, load=USUAL, then=None, **stats):
    story.handle(Reported("a", TaskResult(story.running.pop(name), 0, Metrics(stats=stats), then, load=load)))


def one_slow_task(work, load, usual=USUAL):
    story = Story(a=4)
    story.submit(work, remedies=REMEDIES)
    tell(story, f"{work.name} 0 a", load)
    story.wait(1)
    for task in range(1, len(work.tasks)):
        finish(story, f"{work.name} {task} a", usual)
    story.wait(9)
    return story


def test_a_hot_key_is_named_while_its_task_runs_and_after():
    load = Load(1000, 2700, (HotKey("'the'", 2600),))
    story = one_slow_task(stage("reduce", 4, step="count"), load)
    assert "the key 'the' has 86.7 %" in view(story).holdup.cause
    finish(story, "reduce 0 a", load)
    holdup = view(story).holdup
    assert str(holdup).startswith('Held up for 9 s by reduce task 0 of step "count", where the key')
    assert "combiner" in holdup.remedy


@pytest.mark.parametrize(
    ("sizes", "load", "cause", "remedy"),
    [
        ([9000, 1000, 1000], Load(), r"which reads \x1b0.zip", "cannot be split"),
        ([9 << 20], Load(), r"which reads \x1b0.zip", "cannot be split"),
        ([1000, 1000, 1000], Load(), r"which reads \x1b0.zip", "profile=True"),
        ([0, 0, 0], Load(9000, 100), "far more input", "more partitions"),
        ([0, 0, 0], USUAL, "on worker a", "profile=True"),
    ],
)
def test_the_remedy_follows_the_cause(sizes, load, cause, remedy):
    tasks = tuple(Task(label=f"\x1b{number}.zip", size_bytes=size) for number, size in enumerate(sizes))
    holdup = view(one_slow_task(Stage("work", b"", tasks), load)).holdup
    assert cause in holdup.cause and remedy in holdup.remedy


def test_nothing_is_blamed_when_tasks_are_alike_or_the_only_one_is_small():
    story = Story(a=2)
    story.submit(stage("map", 3), stage("commit", 1, "map", role="minor"))
    for name in "map 0 a", "map 1 a", "map 2 a", "commit 0 a":
        story.wait(0.5 if name == "map 1 a" else 10)
        assert view(story).holdup is None
        finish(story, name)
    assert view(story).holdup is None


def test_a_slow_task_holds_nothing_up_while_the_other_slots_have_work():
    story = Story(a=2)
    story.submit(stage("map", 11))
    for task in range(1, 11):
        story.wait(1)
        finish(story, f"map {task} a")
    finish(story, "map 0 a")
    assert view(story).holdup is None


def test_a_stage_and_its_attempts_say_their_kind():
    story = Story(a=2)
    story.submit(stage("map 2", kind="restore"), stage("count lines 2"))
    assert [each.kind for each in view(story).stages] == ["restore", "count lines"]
    assert [each.kind for each in view(story).attempts] == ["restore", "count lines"]


def sized(name, tasks, *reads):
    return Stage(name, b"", (Task(size_bytes=1000),) * tasks, tuple(map(Read, reads)))


@pytest.mark.parametrize(
    ("sent", "expected"),
    [({"block_bytes": 1}, 1 / 1.1), ({"block_bytes": 1000}, 0.5), ({"pairs_shuffled": 250}, 0.5)],
)
def test_a_stage_weighs_as_much_as_its_input_and_a_minor_one_nothing(sent, expected):
    story = Story(a=2)
    story.submit(stage("count", role="minor"), sized("map", 2, "count"), stage("reduce", 2, "map"))
    finish(story, "count 0 a")
    assert progress(story) == 0
    finish(story, "map 0 a", **sent)
    assert progress(story) == pytest.approx(expected / 2)
    finish(story, "map 1 a", **sent)
    assert progress(story) == pytest.approx(expected)


def test_progress_does_not_fall_when_a_later_stage_turns_out_larger():
    story = Story(a=2)
    story.submit(sized("map", 2), stage("reduce", 2, "map"))
    for name in "map 0 a", "map 1 a":
        tell(story, name, USUAL, done_bytes=900)
    before = progress(story)
    finish(story, "map 0 a", block_bytes=10**6)
    assert 0.7 < before < progress(story) < 0.75


def test_progress_rises_with_each_round_of_a_loop_and_leaves_room_for_more():
    story, seen = Story(a=1), []
    story.submit(sized("round 0", 1), stage("barrier 0", 1, "round 0", role="loop"))
    for n in range(5):
        finish(story, f"round {n} 0 a")
        seen.append(progress(story))
        more = sized(f"round {n + 1}", 1), stage(f"barrier {n + 1}", 1, f"round {n + 1}", role="loop")
        finish(story, f"barrier {n} 0 a", then=Continue(more))
    assert seen == pytest.approx([1 / 2, 2 / 3, 3 / 4, 4 / 5, 5 / 6])


@pytest.mark.parametrize(
    ("small", "large"), [(Load(100), Load(900)), (Load(60, 10), Load(60, 210))], ids=["bytes", "packed pairs"]
)
def test_a_large_partition_weighs_more_in_its_stage(small, large):
    story = Story(a=2)
    story.submit(stage("map"), stage("reduce", 2, "map"))
    finish(story, "map 0 a", block_bytes=1000)
    finish(story, "reduce 0 a", small)
    tell(story, "reduce 1 a", large, done_bytes=large.input_bytes // 3)
    assert view(story).stages[1].fraction_done == pytest.approx(0.4, abs=0.001)


def test_an_attempt_has_one_bar_from_its_start_when_its_worker_joins_again():
    story = Story(a=1)
    story.submit(Stage("map", b"", (Task(size_bytes=1000),)))
    story.wait(12)
    story.join("a", jobs=("job",), running=(Progress(story.running["map 0 a"], 500, USUAL, seconds=12),))
    (attempt,) = view(story).attempts
    assert (attempt.state, attempt.seconds(story.now)) == ("running", pytest.approx(12))
    assert progress(story) == 0.5
