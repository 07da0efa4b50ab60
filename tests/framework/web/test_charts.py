from itertools import count
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from framework.plan import HotKey
from framework.views import AttemptView, ClusterView, JobView, NodeView, StageView
from framework.web.palette import Palette
from framework.web.rendering import render
from framework.web.skew import hot_keys, input_sizes
from framework.web.timeline import Timeline, plot

_ids = count()


def attempt(task, worker, started_at, ended_at, state="finished", stage="map", **more):
    return AttemptView(str(next(_ids)), stage, task, worker, started_at, ended_at, state, **more)


def job(*attempts, name="count", **more):
    tasks = {a.stage: 1 + max(b.task for b in attempts if b.stage == a.stage) for a in attempts[-1:]}
    stages = tuple(StageView(stage, number, 0, 0, 0, 0) for stage, number in tasks.items())
    return JobView("j", name, "running", 0, stages=stages, attempts=attempts, **more)


def marks(view, now):
    return {(bar.attempts[0].task, bar.attempts[0].worker): bar.marks for bar in Timeline(view, now).bars}


def test_a_retry_and_the_failure_before_it_are_marked():
    view = job(attempt(0, "a", 0, 1, "failed", reason="killed by SIGKILL"), attempt(0, "b", 1, 2))
    assert marks(view, 2) == {(0, "a"): ("failed",), (0, "b"): ("retry",)}
    assert "killed by SIGKILL" in plot(view, 2)


def test_a_stage_that_reuses_a_name_after_a_checkpoint_is_no_retry():
    view = job(attempt(0, "a", 0, 1), attempt(0, "b", 1, 2, generation=1))
    assert marks(view, 2) == {(0, "a"): (), (0, "b"): ()}


def test_a_straggler_and_the_attempt_that_raced_it_are_marked():
    view = job(attempt(0, "a", 0, 2.6, "dropped"), attempt(1, "b", 0, 1), attempt(0, "b", 1.6, 2.6))
    assert marks(view, 3) == {(0, "a"): ("dropped", "straggler"), (1, "b"): (), (0, "b"): ("speculative",)}


def test_a_straggler_that_nothing_races_is_marked_while_it_runs():
    view = job(attempt(0, "a", 0, None, "running"), attempt(1, "b", 0, 1))
    assert marks(view, 2)[0, "a"] == ()
    assert marks(view, 4)[0, "a"] == ("straggler",)


def test_a_failover_is_drawn_when_it_happened():
    timeline = Timeline(job(attempt(0, "a", 0, 10), takeovers=(5,)), 10)
    assert timeline.takeovers == [(timeline.left + timeline.right) / 2]


def test_a_worker_gets_a_row_for_each_attempt_that_ran_at_once():
    timeline = Timeline(job(attempt(0, "a", 0, 2), attempt(1, "a", 1, 3), attempt(2, "a", 2, 3)), 3)
    rows = {bar.attempts[0].task: bar.y for bar in timeline.bars}
    assert rows[0] == rows[2] != rows[1]


def test_thousands_of_attempts_make_a_small_picture_in_which_one_failure_still_shows():
    attempts = [attempt(n, "ab"[n % 2], n // 2, n // 2 + 1) for n in range(5000)]
    attempts[2500].state = "failed"
    bars = Timeline(job(*attempts), 2500).bars
    assert len(bars) < 1000
    assert sum(len(bar.attempts) for bar in bars) == 5000
    assert [bar.attempts for bar in bars if bar.marks] == [[attempts[2500]]]


@pytest.mark.parametrize("seconds", [0, 0.004, 0.7, 45, 3000, 40_000, 9_000_000])
def test_the_time_axis_has_a_few_distinct_ticks_at_any_scale(seconds):
    texts = [text for _, text in Timeline(job(attempt(0, "a", 0, seconds)), seconds).ticks]
    assert 2 <= len(texts) == len(set(texts)) <= 11


def test_numbered_stages_share_one_entry_in_the_legend():
    steps = [attempt(0, "a", n, n + 1, stage=f"superstep {n} (last: {n} active)") for n in range(40)]
    assert [key.text for key in Timeline(job(*steps), 40).legend] == ["superstep"]


def test_a_job_that_has_started_nothing_can_be_plotted():
    assert "0 attempts" in "".join(ElementTree.fromstring(plot(job(), 1)).itertext())


def test_users_text_in_a_plot_stays_text():
    text = "</title><script>&\x00\x1b\uffff"
    root = ElementTree.fromstring(plot(job(attempt(0, "a", 0, 1, "failed", text, reason=text), name=text), 1))
    assert not root.findall(".//{*}script")
    assert root.find("{*}title").text == "</title><script>&␀␛\ufffd"


@pytest.mark.parametrize("tasks", [2, 5000])
def test_one_hot_partition_stands_out(tasks):
    sizes = [9_000_000 if task == 1 else 100_000 for task in range(tasks)]
    (chart,) = input_sizes(job(*(attempt(n, "a", 0, 1, input_bytes=size) for n, size in enumerate(sizes))))
    assert (chart.largest_task, chart.largest, chart.median) == (1, 9_000_000, 100_000)
    assert [1 in column.tasks for column in chart.columns if column.outsized] == [True]


def test_even_partitions_are_not_called_skewed_while_some_still_run():
    running = [attempt(n, "a", 0, None, "running", input_bytes=1000) for n in (1, 2, 3)]
    (chart,) = input_sizes(job(attempt(0, "a", 0, 1, input_bytes=9_000_000), *running))
    assert not chart.skewed


@pytest.mark.parametrize("state", ["running", "dropped", "finished"])
@pytest.mark.parametrize("load", [{"pairs": 9000, "input_bytes": 900}, {"input_bytes": 2_500_000}])
def test_a_task_with_many_pairs_or_bytes_is_marked_whether_or_not_it_finishes(state, load):
    usual = [attempt(n, "a", 0, 1, pairs=300, input_bytes=100_000 + n) for n in range(3)]
    (chart,) = input_sizes(job(*usual, attempt(3, "a", 0, None, state, **load)))
    assert chart.largest_task == 3
    assert [column.outsized for column in chart.columns] == [False, False, False, True]


def test_later_stages_do_not_push_a_skewed_one_off_the_page():
    stages = tuple(StageView(f"reduce {n}", 2, 2, 0, 0, 0) for n in range(9))
    attempts = [attempt(task, "a", 0, 1, stage=each.name, pairs=100) for each in stages for task in (0, 1)]
    attempts[0].pairs = 9000
    charts = input_sizes(JobView("j", "", "running", 0, stages=stages, attempts=tuple(attempts)))
    assert [chart.stage.name[-1] for chart in charts] == [*"045678"]


def test_a_hot_keys_share_is_of_all_that_was_shuffled_and_a_second_attempt_does_not_double_it():
    keys = HotKey("'the'", 900), HotKey("'of'", 50)
    attempts = tuple(attempt(1, worker, 0, None, "running", pairs=960, hot_keys=keys) for worker in "ab")
    view = JobView(
        "j", "", "running", 0, stages=(StageView("map", 4, 0, 1, 0, 0, pairs=1000),), attempts=attempts
    )
    assert [(hot.key, hot.share, hot.task) for hot in hot_keys(view)] == [("'the'", 0.9, 1)]


def test_each_kind_of_stage_in_each_step_has_its_own_colour():
    graph = (
        "count lines",
        "number lines",
        "parse",
        "build",
        "superstep 9",
        "barrier 9",
        "save 9",
        "checkpoint 9",
    )
    steps = dict.fromkeys([*graph, "restore edges 9", "restore 9", "write", "commit"], "rank")
    steps |= {"map": "links", "reduce": "links", "map 2": "top", "reduce 2": "top"}
    stages = tuple(StageView(name, 2, 0, 0, 0, 0, step) for name, step in steps.items())
    earlier = attempt(0, "a", 0, 1, stage="superstep 0")
    palette = Palette(JobView("j", "", "running", 0, stages=stages, attempts=(earlier,)))
    assert len(set(map(palette.colour, steps))) == len(steps)
    assert palette.label("superstep 0") == palette.label("superstep 9") == "rank: superstep"


@pytest.mark.parametrize(
    ("short", "lost", "health"),
    [(0, 0, "all copies present"), (2, 0, "2 short of copies"), (2, 1, "1 with no live copy")],
)
def test_the_cluster_page_tells_the_worst_of_the_stores_health(short, lost, health):
    gauges = {"store_files": 3, "store_bytes": 9, "store_files_short": short, "store_files_lost": lost}
    cluster = ClusterView(NodeView("m", 1, "host", "127.0.0.1:1", gauges=gauges), 1, (), (), ())
    assert f"3 files, {health}<" in render("cluster.html", cluster=cluster, now=0)
    of_three = replace(cluster, backups=(cluster.master,), members_away=("b",))
    assert f"{health}, has its majority" in render("cluster.html", cluster=of_three, now=0)
