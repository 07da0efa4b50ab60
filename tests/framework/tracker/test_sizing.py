"""Stages whose number of tasks follows what earlier ones have emitted."""

import cProfile

import pytest

from framework.plan import Continue, Metrics, Read, Sizing, TaskResult
from framework.tracker.events import Reported
from tests.framework.tracker.test_tracker import Story, stage


def sized(name, counts, *reads, by=("map",)):
    """`counts` has the number of tasks for each least number of bytes."""
    return stage(name, max(counts.values()), *reads, sizing=Sizing(by, tuple(counts.items())))


def emit(story, name, size_bytes):
    attempt = story.running.pop(name)
    digest = hash((attempt.version, attempt.task, size_bytes)) % 2**63
    result = TaskResult(attempt, digest, Metrics({attempt.stage: 1}, emitted_bytes=size_bytes))
    story.handle(Reported(name.split()[-1], result))
    return result


def shown(story):
    view = story.ended.get("job") or story.tracker.jobs["job"].view()
    return {stage.name: stage.tasks for stage in view.stages}


ALTERNATIVES = (
    stage("map"),
    sized("few", {0: 1, 100: 0}, "map"),
    sized("many", {0: 0, 100: 3}, "map"),
    sized("beside", {0: 0, 100: 3}, Read("many", aligned=True)),
    stage("commit", 1, "few", "beside"),
)


@pytest.mark.parametrize(("each_bytes", "tasks"), [(0, 1), (49, 1), (50, 2), (500, 4)])
def test_a_stage_has_as_many_tasks_as_the_bytes_of_its_ancestors_call_for(each_bytes, tasks):
    story = Story(a=8)
    reduce = sized("reduce", {0: 1, 100: 2, 1000: 4}, "between", by=("map", "other"))
    story.submit(stage("map"), stage("other"), stage("between", 1, "map", "other"), reduce)
    assert shown(story)["reduce"] == 1
    emit(story, "map 0 a", each_bytes), emit(story, "other 0 a", each_bytes)
    emit(story, "between 0 a", 10**6)
    assert list(story.running) == [f"reduce {task} a" for task in range(tasks)]
    assert story.assignments["reduce 0 a"].tasks == shown(story)["reduce"] == tasks
    story.finish_all()
    assert story.ended["job"].metrics.counters["reduce"] == tasks


def test_stages_with_no_tasks_are_complete_at_once_and_are_never_shown():
    story = Story(a=4)
    story.submit(*ALTERNATIVES)
    assert shown(story) == {"map": 1, "few": 1, "commit": 1}
    emit(story, "map 0 a", 99)
    few = story.finish("few 0 a")
    assert story.sources["commit 0 a"] == [few.attempt.id]
    story.finish("commit 0 a")
    assert shown(story) == {"map": 1, "few": 1, "commit": 1}


def test_a_stage_with_no_tasks_is_no_part_of_the_progress():
    def after_the_map(*stages):
        story = Story(a=1)
        story.submit(*stages)
        story.wait(1.1)
        emit(story, "map 0 a", 0)
        story.wait(1.1)
        return story.tracker.jobs["job"].view().fraction_done

    assert after_the_map(*ALTERNATIVES) == after_the_map(*ALTERNATIVES[:2], stage("commit", 1, "few")) > 0


def test_a_job_ends_when_its_last_stages_have_no_tasks():
    story = Story(a=1)
    story.submit(ALTERNATIVES[0], *ALTERNATIVES[2:4])
    emit(story, "map 0 a", 0)
    assert story.ended["job"].state == "succeeded"


def test_a_rerun_that_emits_more_chooses_the_other_alternative():
    story = Story(a=4)
    story.submit(*ALTERNATIVES)
    small = emit(story, "map 0 a", 99)
    story.fail("few 0 a", "input", small.attempt.id)
    emit(story, "map 0 a", 100)
    story.finish_all()
    assert (
        story.ended["job"].metrics.counters == shown(story) == {"map": 1, "many": 3, "beside": 3, "commit": 1}
    )


def test_a_change_passes_through_a_stage_with_no_tasks():
    story = Story(a=4)
    empty, after = sized("empty", {0: 0}, "map"), sized("after", {0: 1, 100: 2}, "empty")
    story.submit(stage("map"), empty, after, stage("commit", 1, "after", "map"))
    small = emit(story, "map 0 a", 1)
    story.finish("after 0 a")
    story.fail("commit 0 a", "input", small.attempt.id)
    emit(story, "map 0 a", 100)
    assert list(story.running) == ["after 0 a", "after 1 a"]
    assert story.assignments["after 0 a"].earlier.emitted_bytes == 100


def test_aligned_reads_go_by_the_tasks_that_exist():
    story = Story(a=8)
    halves = sized("halves", {0: 4, 100: 16}, Read("reduce", aligned=True))
    story.submit(stage("map"), sized("reduce", {0: 2, 100: 16}, "map"), halves)
    emit(story, "map 0 a", 0)
    first, second = (story.finish(f"reduce {task} a").attempt.id for task in range(2))
    assert [story.sources[name] for name in story.running] == [[first], [first], [second], [second]]


def test_a_new_tracker_comes_to_the_same_size():
    old = Story(a=4)
    old.submit(*ALTERNATIVES)
    finished = emit(old, "map 0 a", 100), old.finish("many 1 a")
    new = Story(expected=["a"])
    new.submit(*ALTERNATIVES)
    new.join("a", 4, jobs=("job",), finished=finished[::-1])
    assert list(new.running) == ["many 0 a", "many 2 a"]


def test_an_added_stage_is_sized_by_the_ancestors_of_the_one_that_added_it():
    story = Story(a=4)
    story.submit(stage("map"), stage("barrier", 1, "map"))
    emit(story, "map 0 a", 100)
    story.finish("barrier 0 a", continuation=Continue((sized("added", {0: 1, 100: 2}),)))
    assert list(story.running) == ["added 0 a", "added 1 a"]


@pytest.mark.parametrize(
    ("last", "fault"),
    [
        (sized("last", {0: 1}), "sized by map, which it does not follow from"),
        (sized("last", {0: 1}, "map", by=("last",)), "sized by last"),
        (sized("last", {0: 1}, "map", by=("nowhere",)), "sized by nowhere"),
        (sized("last", {5: 1}, "map"), "no number of tasks for 0 bytes"),
        (stage("last", 1, "map", sizing=Sizing(("map",), ((0, 2),))), "tasks that it does not have"),
        (stage("last", 1, Read("many", aligned=True)), "aligned with many, which has no tasks"),
    ],
)
def test_a_sizing_that_cannot_work_fails_its_job(last, fault):
    story = Story(a=1)
    story.submit(ALTERNATIVES[0], ALTERNATIVES[2], last)
    story.finish_all()
    assert fault in story.ended["job"].error


def test_the_work_of_tracking_a_chain_of_alternatives_is_linear_in_its_stages():
    def calls(steps):
        stages = [stage("0")]
        for step in range(steps):
            before, idle, skipped = str(step), f"idle{step}", f"skipped{step}"
            stages += [
                sized(idle, {0: 0, 100: 1}, before, by=(before,)),
                sized(skipped, {0: 0, 100: 1}, idle, by=(before,)),
                sized(str(step + 1), {0: 1, 100: 0}, skipped, by=(before,)),
            ]
        story = Story(a=1)
        with cProfile.Profile(builtins=False) as profile:
            story.submit(*stages)
            story.finish_all()
        assert len(story.ended["job"].metrics.counters) == steps + 1
        return sum(entry.callcount for entry in profile.getstats() if not isinstance(entry.code, str))

    assert calls(200) < 4.5 * calls(50)
