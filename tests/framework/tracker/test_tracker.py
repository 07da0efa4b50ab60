import cProfile
from collections import Counter, defaultdict

import pytest
from msgspec import msgpack

from framework.plan import Continue, Failure, Finish, Location, Metrics, Plan, Read, Stage, Task, TaskResult
from framework.protocol.orders import Adopt, Drop, Free, Locate, Progress, Run
from framework.tracker.events import (
    CLIENT,
    CancelRequested,
    Checkpointed,
    JobEnded,
    JobSubmitted,
    Reported,
    Tell,
    Tick,
    WorkerDraining,
    WorkerJoined,
    WorkerLost,
)
from framework.tracker.tracker import JobsTracker


def stage(name, tasks=1, *reads, **options):
    reads = tuple(Read(read) if isinstance(read, str) else read for read in reads)
    return Stage(name, b"", tuple(Task(label=f"split {n}") for n in range(tasks)), reads, **options)


class Story:
    """Plays the workers. A running attempt is named "stage task worker"."""

    def __init__(self, expected=(), **slots):
        self.now, self.tracker = 0.0, JobsTracker("1", 0.0, expected)
        self.running, self.sources, self.ended, self.checkpoints = {}, {}, {}, []
        self.freed, self.witnessed = set(), defaultdict(list)
        self._located, self.assignments, self.adoptions = {}, {}, []
        for worker, count in slots.items():
            self.join(worker, count)

    def join(self, worker, slots=1, **holdings):
        self.handle(WorkerJoined(worker, worker, slots, **holdings))

    def submit(self, *stages, job="job", **more):
        self.handle(JobSubmitted(Plan(job, job, stages, **more)))

    def wait(self, seconds, **tick):
        for _ in range(round(seconds * 10)):
            self.now += 0.1
            self.handle(Tick(**tick))

    def finish(self, name, output=0, continuation=None):
        attempt = self.running.pop(name)
        digest = hash((attempt.version, attempt.task, output)) % 2**63
        result = TaskResult(attempt, digest, Metrics({attempt.stage: 1}), continuation, seconds=1.0)
        self.handle(Reported(name.split()[-1], result))
        return result

    def finish_all(self):
        while self.running:
            self.finish(next(iter(self.running)))

    def fail(self, name, kind="crash", *lost):
        self.handle(Reported(name.split()[-1], Failure(self.running.pop(name), kind, "it broke", lost)))

    def lose(self, worker, **how):
        self.running = {name: each for name, each in self.running.items() if name.split()[-1] != worker}
        self.handle(WorkerLost(worker, **how))

    def only(self):
        (name,) = self.running
        return name

    def handle(self, event):
        for effect in self.tracker.handle(event, self.now):
            match effect:
                case Tell(worker, Locate() as locate):
                    self._located[worker, locate.stage] = locate.sources
                case Tell(worker, Run(assignment, located)):
                    name = f"{assignment.attempt.stage} {assignment.attempt.task} {worker}"
                    self.running[name], self.assignments[name] = assignment.attempt, assignment
                    read = assignment.sources | {each: self._located[worker, each] for each in located}
                    self.sources[name] = [source.attempt for some in read.values() for source in some]
                    assert self.freed.isdisjoint(self.sources[name])
                case Tell(worker, Free(_, attempts, results)):
                    self.freed.update(attempts)
                    self.witnessed[worker] += results
                case Tell(_, Drop(attempt=dropped)):
                    self.running = {name: each for name, each in self.running.items() if each.id != dropped}
                case Tell(worker, Adopt() as adopt):
                    self.adoptions.append((worker, adopt))
                case Checkpointed():
                    self.checkpoints.append(effect.plan)
                case JobEnded():
                    self.ended[effect.view.id] = effect.view


def test_a_stage_starts_when_all_that_it_reads_is_there_and_gets_it_in_task_order():
    story = Story(a=2)
    story.submit(stage("map", 2), stage("reduce", 1, "map"))
    second = story.finish("map 1 a")
    assert story.only() == "map 0 a"
    first = story.finish("map 0 a")
    assert story.sources["reduce 0 a"] == [first.attempt.id, second.attempt.id]
    story.finish("reduce 0 a")
    assert story.ended["job"].metrics.counters == {"map": 2, "reduce": 1}


def test_a_worker_is_told_in_a_few_bytes_where_each_block_is():
    sources = tuple(Location(f"1.a1b2c3-{task}", f"10.0.0.{task * 37 % 100}:40000") for task in range(5000))
    sent = msgpack.encode(Locate.of("job", "map", sources))
    assert msgpack.decode(sent, type=Locate).sources == sources
    assert len(sent) < 7 * len(sources)


def test_jobs_come_to_share_the_slots_equally():
    story = Story(a=4)
    story.submit(stage("early", 100), job="early")
    story.submit(stage("late", 100), job="late")
    for _ in range(10):
        story.wait(0.1)
        story.finish(next(iter(story.running)))
    assert Counter(attempt.job for attempt in story.running.values()) == {"early": 2, "late": 2}


def test_a_small_job_does_not_wait_for_long_tasks_to_end():
    story = Story(a=1)
    story.submit(stage("long", 5), job="big")
    story.submit(stage("quick", 2), job="small")
    story.wait(2.5)
    story.finish("quick 0 a")
    story.finish("quick 1 a")
    assert story.ended["small"].state == "succeeded"
    assert story.only() == "long 0 a"


def test_a_task_that_crashes_is_tried_elsewhere_and_given_up_after_four_tries():
    story = Story(a=1, b=1)
    story.submit(stage("map"))
    for worker in "abab":
        story.fail(f"map 0 {worker}")
    assert story.ended["job"].error == "Job failed in map, at split 0, after 4 tries: it broke (worker b)."
    assert not story.running


def test_damage_sends_a_task_elsewhere_and_uses_up_none_of_its_own_tries():
    story = Story(a=1, b=1)
    story.submit(stage("map"))
    for worker, kind in zip("ababab", ["damage", "crash"] * 3, strict=True):
        story.fail(f"map 0 {worker}", kind)
    story.finish("map 0 a")
    assert story.ended["job"].warnings == ("A task of worker a ran again: it broke.",)


def test_a_job_fails_once_a_task_has_found_damage_four_times_on_one_worker():
    story = Story(a=1, b=1)
    story.submit(stage("map"))
    for worker in "abababa":
        story.fail(f"map 0 {worker}", "damage")
    assert story.ended["job"].error == "Job failed in map, at split 0, after 7 tries: it broke (worker a)."


def test_an_error_in_user_code_fails_the_job_at_once_and_stops_its_other_tasks():
    story = Story(a=2)
    story.submit(stage("map", 5))
    story.fail("map 0 a", "fatal")
    assert (story.ended["job"].state, story.running) == ("failed", {})


@pytest.mark.parametrize("left_cleanly", [False, True])
def test_a_task_that_takes_six_workers_down_is_given_up_but_not_if_they_left_cleanly(left_cleanly):
    story = Story()
    story.submit(stage("map"))
    for worker in "abcdef":
        assert not story.ended
        story.join(worker)
        story.lose(worker, left_cleanly=left_cleanly)
    assert ("job" in story.ended) != left_cleanly


def test_tasks_that_all_take_their_workers_down_do_not_excuse_each_other():
    story = Story(a=1, b=1)
    story.submit(stage("map", 100))
    for worker in "ab" * 7:
        story.lose(worker)
        story.join(worker)
    assert "its worker was lost" in story.ended["job"].error


def test_a_task_is_not_blamed_for_its_workers_while_others_are_lost_too():
    story = Story()
    story.submit(stage("map"))
    for number in range(12):
        story.join(f"busy{number}"), story.join(f"idle{number}")
        story.lose(f"idle{number}"), story.lose(f"busy{number}")
    story.join("last")
    story.finish("map 0 last")
    assert story.ended["job"].state == "succeeded"


def test_the_neighbour_of_a_task_that_takes_its_worker_down_is_not_given_up_with_it():
    story = Story(a=2)
    story.submit(stage("killer"), job="guilty")
    story.submit(stage("long"), job="innocent")
    while "guilty" not in story.ended:
        if "killer 0 a" not in story.running:
            story.finish("long 0 a")
        story.lose("a")
        story.join("a", 2)
    assert story.ended.get("innocent") is None or story.ended["innocent"].state == "succeeded"


def test_a_task_that_crashes_on_one_worker_waits_for_another_that_is_busy():
    story = Story(a=1, b=1)
    story.submit(stage("map", 2))
    story.fail("map 0 a")
    story.wait(10)
    assert story.only() == "map 1 b"
    story.finish("map 1 b")
    assert story.only() == "map 0 b"


def test_a_worker_that_cannot_run_tasks_is_benched_until_it_is_well():
    story = Story(a=1, b=1)
    story.submit(stage("map", 20))
    for bench_s in (2, 4, 8, 16, 32):
        story.fail(next(name for name in story.running if name.endswith("a")), "worker")
        story.wait(bench_s - 0.2)
        assert story.only() == "map 1 b" and story.tracker.workers["a"].fault == "it broke"
        story.wait(0.4)
    story.finish(next(name for name in story.running if name.endswith("a")))
    assert not story.tracker.workers["a"].fault
    while story.running:
        story.finish(next(iter(story.running)))
    assert story.ended["job"].warnings == ("Worker a was benched: it broke",)


def test_a_job_fails_once_no_worker_can_run_it_and_none_is_about_to_return():
    story = Story(a=1, b=1, c=1)
    story.lose("c")
    story.submit(stage("map"))
    while not story.ended:
        for name in list(story.running):
            story.fail(name, "worker")
        story.wait(0.1)
    assert story.ended["job"].error == "it broke" and 30 < story.now < 35
    story = Story(a=1, b=1)
    story.submit(stage("map"))
    story.fail("map 0 a", "worker"), story.fail("map 0 b", "worker")
    assert story.ended["job"].error == "it broke"


def test_a_job_that_no_worker_can_run_fails_although_workers_come_and_go():
    story = Story(a=1)
    story.submit(stage("map"))
    while not story.ended and story.now < 100:
        story.join(passing := f"w{round(story.now)}"), story.lose(passing, left_cleanly=True)
        for name in list(story.running):
            story.fail(name, "worker")
        story.wait(1)
    assert story.ended["job"].error == "it broke"


def test_a_worker_on_which_every_task_crashes_is_benched():
    story = Story(a=1, b=1)
    story.submit(stage("map", 1000))
    crashes = 0
    while name := next((name for name in story.running if name.endswith("a")), None):
        story.fail(name)
        crashes += 1
    assert crashes < 10 and story.tracker.workers["a"].fault == "it broke"


def test_a_task_that_has_lost_workers_is_not_kept_on_the_newest_when_it_fails_there():
    story = Story()
    story.submit(stage("map"))
    for worker in "xyz":
        story.join(worker), story.lose(worker)
    story.join("new"), story.join("old")
    for _ in range(2):
        failed_on = story.only()
        story.fail(failed_on)
        assert story.only() != failed_on


def test_unreadable_input_ends_a_job_only_if_it_lasts_and_no_lost_worker_explains_it():
    story = Story(a=1)
    story.submit(stage("map"), stage("reduce", 1, "map"))
    while not story.ended:
        story.fail("reduce 0 a", "input", story.finish("map 0 a").attempt.id)
        story.wait(1)
        if round(story.now) == 100:
            story.join("b"), story.lose("b")
    assert story.now > 220


def test_a_draining_worker_gets_no_task_and_its_blocks_are_read_from_a_peer():
    story = Story(a=1, b=1)
    story.submit(stage("map", 3), stage("reduce", 1, "map"))
    story.handle(WorkerDraining("a"))
    made = story.finish("map 0 a")
    story.wait(0.2)
    ((peer, adopt),) = story.adoptions
    assert (story.only(), peer, adopt.source.attempt) == ("map 1 b", "b", made.attempt.id)
    assert not story.tracker.is_drained("a")
    story.handle(Reported("b", adopt.result))
    story.wait(0.1)
    assert story.tracker.is_drained("a")
    story.lose("a", left_cleanly=True)
    story.finish("map 1 b"), story.finish("map 2 b")
    assert story.sources["reduce 0 b"][0] == adopt.result.attempt.id


def test_a_straggler_gets_a_second_attempt_and_the_first_to_finish_counts_once():
    story = Story(a=1, b=1)
    story.submit(stage("map", 2))
    story.finish("map 0 a")
    story.wait(1.4)
    assert story.only() == "map 1 b"
    story.wait(0.3)
    story.finish("map 1 a")
    assert (story.ended["job"].metrics.counters, story.running) == ({"map": 2}, {})


def test_a_stage_with_side_effects_gets_no_second_attempts():
    story = Story(a=1, b=1)
    story.submit(stage("map", 2, speculate=False))
    story.finish("map 0 a")
    story.wait(30)
    assert story.only() == "map 1 b"


@pytest.mark.parametrize(("output", "reduces_left"), [(0, 1), (1, 2)], ids=["same", "different"])
def test_what_was_built_from_a_lost_block_stands_only_if_it_is_made_the_same_again(output, reduces_left):
    story = Story(a=1, b=1)
    story.submit(stage("map", 2), stage("reduce", 2, "map"))
    story.finish("map 0 a")
    story.finish("map 1 b")
    story.finish("reduce 0 a")
    story.lose("b")
    story.finish("map 1 a", output)
    for _ in range(reduces_left):
        story.finish(story.only())
    assert story.ended["job"].metrics.counters == {"map": 2, "reduce": 2}


def test_lost_blocks_that_nothing_still_reads_are_not_made_again():
    story = Story(a=1, b=1)
    story.submit(stage("map", 2), stage("reduce", 1, "map"), stage("commit", 1, "reduce"))
    story.finish("map 0 a")
    story.finish("map 1 b")
    story.finish("reduce 0 a")
    story.lose("b")
    assert story.only() == "commit 0 a"


def test_a_corrupt_block_is_made_again_on_another_worker():
    story = Story(a=1, b=1)
    story.submit(stage("map"), stage("reduce", 1, "map"))
    corrupt = story.finish("map 0 a")
    story.fail(story.only(), "input", corrupt.attempt.id)
    again = story.finish("map 0 b")
    assert story.sources[story.only()] == [again.attempt.id]


def test_a_stage_that_returns_to_an_earlier_version_is_read_from_that_version():
    story = Story(a=1)
    story.submit(stage("toss"), stage("middle", 1, "toss"), stage("last", 1, "middle", "toss"))
    heads = story.finish("toss 0 a", 0)
    from_heads = story.finish("middle 0 a")
    story.fail("last 0 a", "input", heads.attempt.id)
    tails = story.finish("toss 0 a", 1)
    story.finish("middle 0 a")
    story.fail("last 0 a", "input", tails.attempt.id)
    heads = story.finish("toss 0 a", 0)
    assert story.sources["last 0 a"] == [from_heads.attempt.id, heads.attempt.id]


def test_an_aligned_task_runs_beside_the_one_block_that_it_reads():
    story = Story(a=1, b=1)
    story.submit(stage("load", 2), stage("step", 2, Read("load", aligned=True)))
    second, first = story.finish("load 1 b"), story.finish("load 0 a")
    assert [story.sources[name] for name in ("step 0 a", "step 1 b")] == [
        [first.attempt.id],
        [second.attempt.id],
    ]


def test_a_checkpoint_replaces_the_plan_and_carries_the_counters():
    story = Story(a=1)
    story.submit(stage("step"))
    story.finish("step 0 a", continuation=Continue((stage("save", 1, "step"),)))
    story.finish("save 0 a", continuation=Continue((stage("step"),), checkpoint=True))
    story.finish("step 0 a")
    assert [(plan.generation, len(plan.stages)) for plan in story.checkpoints] == [(1, 1)]
    assert story.ended["job"].metrics.counters == {"step": 2, "save": 1}


@pytest.mark.parametrize("added", [stage("map"), stage("next", 1, "nowhere")])
def test_a_plan_that_cannot_run_fails_its_job_and_not_the_master(added):
    story = Story(a=1)
    story.submit(stage("map"))
    story.finish("map 0 a", continuation=Continue((added,)))
    assert "its plan cannot run" in story.ended["job"].error


def test_a_cancel_frees_the_slots_for_other_jobs():
    story = Story(a=1)
    story.submit(stage("first", 3))
    story.submit(stage("second"), job="other")
    story.handle(CancelRequested("job"))
    assert (story.ended["job"].state, story.only()) == ("cancelled", "second 0 a")


def test_a_job_without_its_client_fails_but_not_while_the_client_may_be_beyond_a_split():
    story = Story(a=1)
    story.submit(stage("map"))
    story.wait(0.1, network_may_be_split=True)
    for _ in range(20):
        story.fail("map 0 a", "input", CLIENT)
    story.wait(6)
    for _ in range(3):  # The first of these began during the split.
        assert not story.ended
        story.fail("map 0 a", "input", CLIENT)
    assert story.ended["job"].state == "failed"


def test_a_new_tracker_goes_on_from_what_the_workers_hold():
    stages = stage("map", 3), stage("reduce", 1, "map")
    old = Story(a=1, b=1)
    old.submit(*stages)
    finished = old.finish("map 0 a")
    new = Story(expected=["a", "b"])
    new.submit(*stages)
    new.join("b", 2, jobs=("job",), running=(Progress(old.running["map 1 b"]),))
    assert not new.running
    new.join("a", jobs=("job",), finished=(finished,))
    assert new.only().startswith("map 2")


def test_a_new_tracker_does_not_wait_long_for_a_worker_that_died_with_the_master():
    story = Story(expected=["a", "dead"], a=1)
    story.submit(stage("map"))
    story.wait(2)
    assert story.only() == "map 0 a"


def test_a_commit_stands_even_if_the_blocks_that_led_to_it_are_gone():
    stages = stage("map"), stage("commit", 1, "map")
    old = Story(a=1)
    old.submit(*stages)
    old.finish("map 0 a")
    committed = old.finish("commit 0 a", continuation=Finish(b"manifest", Metrics({"n": 7})))
    new = Story(expected=["a"])
    new.submit(*stages)
    new.join("a", jobs=("job",), finished=(committed,))
    assert (new.ended["job"].outcome, new.ended["job"].metrics.counters) == (b"manifest", {"n": 7})
    assert not new.running


def test_a_task_goes_to_a_free_holder_however_long_others_have_been_idle():
    story = Story(a=1, b=1, c=1)
    story.wait(5)
    story.submit(Stage("map", b"", (Task(near=("c",)),)))
    assert story.only() == "map 0 c"
    story.submit(Stage("late", b"", (Task(near=("c",)),)), job="second")
    assert set(story.running) == {"map 0 c", "late 0 a"}


def test_the_work_of_tracking_a_chain_is_linear_in_its_stages():
    def calls(stages):
        story = Story(a=1)
        with cProfile.Profile(builtins=False) as profile:
            story.submit(stage("0"), *(stage(str(n + 1), 1, str(n)) for n in range(stages)))
            while story.running:
                story.finish(story.only())
        assert story.ended["job"].state == "succeeded"
        # Later Pythons count built-in functions all the same, and name them with a string.
        return sum(entry.callcount for entry in profile.getstats() if not isinstance(entry.code, str))

    assert calls(200) < 4.5 * calls(50)


@pytest.mark.parametrize(
    ("reason", "error"),
    [
        ("Job failed in map, at a.txt", r'Job failed in step "de\1dupe", in map, at a.txt'),
        ("Job failed: no room", r'Job failed in step "de\1dupe": no room'),
    ],
)
def test_an_error_names_the_step(reason, error):
    story = Story(a=1)
    story.submit(stage("map", step=r"de\1dupe"))
    story.handle(Reported("a", Failure(story.running["map 0 a"], "fatal", reason)))
    assert story.ended["job"].error == error
