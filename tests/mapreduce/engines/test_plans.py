"""What a plan can ask of any engine."""

import pytest

from framework.plan import Sizing
from tests.support.plans import gather, link, relay, run_plan, scatter, stage


@pytest.fixture(params=["inline", "local", "cluster", pytest.param("dask", marks=pytest.mark.peers)])
def anywhere(request):
    """A value for `cluster=`."""
    if request.param == "cluster":
        return request.getfixturevalue("shared_cluster").token
    return request.getfixturevalue("shared_dask").url if request.param == "dask" else request.param


def test_the_tasks_of_a_sized_stage_share_out_a_range_of_blocks(anywhere, tmp_path):
    stages = (
        stage("map", 3, scatter, [9, 2, 0, 2]),
        stage("unused", 4, scatter, [0], reads=["map"], sizing=Sizing(("map",), ((0, 4), (30, 0)))),
        stage(
            "reduce",
            16,
            gather,
            ["unused", "map"],
            16,
            reads=["unused", "map"],
            sizing=Sizing(("map",), ((0, 1), (30, 4), (31, 16))),
        ),
    )
    view = run_plan(stages, anywhere, tmp_path)
    assert view.metrics.notes == ("0:0 0:2 0:2 1:0 1:2 1:2 2:0 2:2 2:2", "", "0:9 1:9 2:9", "")
    assert [(stage.name, stage.tasks) for stage in view.stages] == [("map", 3), ("reduce", 4)]


@pytest.mark.parametrize("engine", ["local", "cluster", pytest.param("dask", marks=pytest.mark.peers)])
def test_a_long_chain_holds_scratch_only_for_its_latest_stages(engine, request, home, tmp_path):
    # Besides a stage's own two files there are those that it reads. On a cluster there may also be those of
    # the stage before, with their copies.
    where, scratch, most_files = engine, tmp_path, 4
    if engine == "cluster":
        where, scratch, most_files = request.getfixturevalue("cluster").up(workers=2).token, home, 8
    elif engine == "dask":
        where = request.getfixturevalue("shared_dask").url
    stages = tuple(
        stage(str(n), 2, relay, str(scratch), 5 << 20, most_files, reads=[str(n - 1)] if n else [])
        for n in range(8)
    )
    files = [int(note) for note in run_plan(stages, where, tmp_path).metrics.notes]
    assert min(files[2:]) >= 2 and max(files) <= most_files


def test_a_task_is_told_how_much_of_the_freed_blocks_links_still_hold(tmp_path):
    stages = (
        stage("linked", 2, link, str(tmp_path)),
        stage("plain", 2, scatter, [0], reads=["linked"]),
        stage("next", 1, scatter, [0], reads=["plain"]),
        stage("last", 1, link, str(tmp_path), reads=["next"]),
    )
    notes = run_plan(stages, "inline").metrics.notes
    assert notes == ("0", "0", str(sum(path.stat().st_size for path in tmp_path.glob("linked-*"))))
