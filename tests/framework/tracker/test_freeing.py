"""When a stage's blocks are freed, and what a loss costs afterwards."""

from itertools import pairwise

import pytest

from framework.plan import Continue, Metrics, TaskResult
from framework.tracker.events import Reported
from tests.framework.tracker.test_tracker import Story, stage

LARGE_BYTES = 100 << 20


def chain(names):
    return stage(names[0]), *(stage(name, 1, before) for before, name in pairwise(names))


def finish(story, size_bytes=LARGE_BYTES, output=0):
    """Finish the one attempt that runs, and return its result."""
    name = story.only()
    attempt = story.running.pop(name)
    digest = hash((attempt.version, attempt.task, output)) % 2**63
    metrics = Metrics(stats={"block_bytes": size_bytes})
    result = TaskResult(attempt, digest, metrics, started_at=story.now, worker=name.split()[-1])
    story.handle(Reported(result.worker, result))
    return result


def make_copies(story):
    """Returns the copies' results, by the workers that have them."""
    story.wait(0.1)
    copies = {peer: adopt.result for peer, adopt in story.adoptions}
    story.adoptions.clear()
    for peer, copy in copies.items():
        story.handle(Reported(peer, copy))
    return copies


def test_blocks_are_freed_once_their_last_reader_is_complete():
    story = Story(a=4)
    story.submit(
        stage("map"), stage("left", 2, "map"), stage("right", 1, "map"), stage("end", 1, "left", "right")
    )
    mapped = story.finish("map 0 a")
    story.finish("left 0 a"), story.finish("right 0 a")
    assert not story.freed
    story.finish("left 1 a")
    assert story.freed == {mapped.attempt.id}


def test_freed_blocks_are_made_again_when_a_later_one_is_lost():
    story = Story(a=1)
    story.submit(*chain("ABCD"))
    *_, last = (finish(story) for _ in "ABC")
    story.fail("D 0 a", "input", last.attempt.id)
    assert [finish(story).attempt.stage for _ in "ABCD"] == list("ABCD")
    assert story.ended["job"].state == "succeeded" and len(story.freed) == 4


def test_a_stage_that_may_add_others_holds_on_to_its_later_reads():
    story = Story(a=1)
    story.submit(*chain("ABC"), stage("barrier", 1, "C", later_reads=("A",)))
    first, second, _ = (finish(story) for _ in "ABC")
    assert story.freed == {second.attempt.id}
    story.finish("barrier 0 a", continuation=Continue((stage("added", 1, "A"), stage("end", 1, "added"))))
    assert story.sources["added 0 a"] == [first.attempt.id]
    finish(story)
    assert first.attempt.id in story.freed


@pytest.mark.parametrize("added", [stage("added", 1, "A"), stage("added", later_reads=("A",))])
def test_an_added_stage_may_not_read_what_was_not_spared_for_it(added):
    story = Story(a=1)
    story.submit(*chain("ABC"))
    finish(story), finish(story)
    story.finish("C 0 a", continuation=Continue((added,)))
    assert "added reads A, which is not in C's later_reads" in story.ended["job"].error


def test_with_several_workers_blocks_are_freed_only_behind_a_stage_that_has_been_copied():
    story = Story(a=1, b=1)
    story.submit(*chain("ABCDE"))
    first, second = finish(story), finish(story)
    assert not make_copies(story)
    third = finish(story)
    assert not story.freed
    (copy,) = make_copies(story).values()
    assert (copy.attempt.stage, story.freed) == ("C", {first.attempt.id, second.attempt.id})
    story.lose(third.worker)
    assert story.only().startswith("D 0")


@pytest.mark.parametrize("sizes", [(1000, 1000, 1), (LARGE_BYTES, 2 * LARGE_BYTES, 4 * LARGE_BYTES)])
def test_nothing_is_copied_if_that_would_free_little(sizes):
    story = Story(a=1, b=1)
    story.submit(*chain("ABCD"))
    for size_bytes in sizes:
        finish(story, size_bytes)
    assert not make_copies(story)


def test_nothing_is_copied_for_a_commit():
    story = Story(a=1, b=1)
    story.submit(*chain("AB"), stage("commit", 1, "B", role="minor"))
    finish(story), finish(story, 1)
    assert not make_copies(story)


def test_a_freed_result_gets_a_new_witness_when_one_is_lost():
    story = Story(a=1, b=1)
    story.submit(*chain("ABC"))
    first, _ = finish(story), finish(story, 1)
    make_copies(story)
    assert story.witnessed == {"a": [first], "b": [first]}
    story.join("c"), story.lose("a")
    assert list(make_copies(story)) == ["c"]
    assert story.witnessed["c"] == [first]


def test_a_new_tracker_goes_on_from_freed_results_and_has_no_copy_made_twice():
    old = Story(a=1, b=1)
    old.submit(*chain("ABC"))
    first, second = finish(old), finish(old, 1)
    held = make_copies(old) | {second.worker: second}
    new = Story(expected=["a", "b"])
    new.submit(*chain("ABC"))
    for worker in "ba":
        new.join(worker, jobs=("job",), finished=(held[worker],), freed=tuple(old.witnessed[worker]))
    assert new.only().startswith("C 0") and not make_copies(new)
    assert new.tracker.jobs["job"].view(attempts=True).attempts[0].worker == first.worker == "a"


@pytest.mark.parametrize("output", [0, 1], ids=["same", "different"])
def test_a_worker_that_returns_with_blocks_that_were_freed_meanwhile_disturbs_nothing(output):
    story = Story(a=1)
    story.submit(*chain("ABC"))
    stale = finish(story)
    story.lose("a"), story.wait(31), story.join("b")
    finish(story, output=output), finish(story, 1)
    story.join("a", jobs=("job",), finished=(stale,))
    assert story.only() == "C 0 b"
