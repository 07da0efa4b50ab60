"""What a plan can ask of any engine."""

import pytest

from framework.plan import Sizing
from tests.support.plans import gather, run_plan, scatter, stage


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
