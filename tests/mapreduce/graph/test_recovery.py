import operator
import os
import random
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mapreduce import JobFailed, mapreduce, submit
from mapreduce.graph import GraphJob, VertexProgram
from tests.support.programs import ROOT, parts, python, until, write

SUPERSTEPS = 12


class Mixing(VertexProgram):
    """Its result depends on the order of every sum. Vertex 0 keeps a diary, and may wait at a gate."""

    aggregates = {"total": operator.add}
    combine = operator.add

    def __init__(self, gate_at=None):
        self.folder, self.gate_at = Path.cwd(), gate_at

    def compute(self, vertex, messages):
        if vertex.id == "0":
            with (self.folder / "diary").open("a") as diary:
                print(vertex.superstep, file=diary)
            while vertex.superstep == self.gate_at and not (self.folder / "open").exists():
                time.sleep(0.02)
        self.context.count("calls")
        vertex.value = (int(vertex.id) / 7 + sum(messages) + vertex.aggregated("total", 0)) * 1e3 % 1.1
        vertex.aggregate("total", vertex.value)
        if vertex.superstep == SUPERSTEPS - 1:
            vertex.vote_to_halt()
            return
        vertex.send_to_neighbours(vertex.value)
        if vertex.superstep % 2:
            vertex.send(str(int(vertex.id) % 5), vertex.value / 3)


def job(folder, gate_at=None, **options):
    return GraphJob("graph.txt", Mixing(gate_at), folder, partitions=3, **options)


def diary():
    return [int(line) for line in Path("diary").read_text().split()]


@pytest.fixture
def expected(work):
    rng = random.Random(0)
    write("graph.txt", "".join(f"{n} {' '.join(map(str, rng.sample(range(90), 6)))}\n" for n in range(90)))
    mapreduce(job("undisturbed"), cluster="inline")
    write("diary", "")
    return parts("undisturbed")


def test_the_bytes_are_the_same_on_every_engine_and_through_checkpoints(expected, engine):
    result = mapreduce(job("out", checkpoint_every=5), cluster=engine)
    assert parts("out") == expected
    assert (result.stats["checkpoints"], result.counters["calls"]) == (2, 90 * SUPERSTEPS)
    assert sorted(os.listdir("out")) == ["_SUCCESS", *expected]


def test_losing_the_master_and_a_worker_goes_back_to_the_last_checkpoint(expected, cluster):
    cluster.up(workers=2, backups=1)
    running = submit(job("out", gate_at=10, checkpoint_every=4))
    until(lambda: 10 in diary())
    before = len(diary())
    for node in (cluster.master, cluster.workers[0]):
        node.kill()
        node.wait()
    write("open", "")
    result = running.wait(120)
    assert parts("out") == expected
    assert result.counters["calls"] == 90 * SUPERSTEPS
    assert min(diary()[before:]) >= 8


def test_the_loop_goes_on_without_its_client_and_without_any_of_its_first_workers(expected, cluster):
    cluster.up(workers=1)
    client = f"""
        import sys
        sys.path.insert(0, {str(ROOT)!r})
        from tests.mapreduce.graph import test_recovery as tests
        tests.submit(tests.job("out", gate_at=6, checkpoint_every=4))
    """
    python(write("client.py", client))
    until(lambda: 6 in diary())
    cluster.workers[0].kill()
    cluster.workers[0].wait()
    cluster.start("worker", "--slots", 1)
    write("open", "")
    until(Path("out/_SUCCESS").exists)
    assert parts("out") == expected
    assert diary()[:7] == [*range(7)] and min(diary()[7:]) == 4


def test_checkpoints_need_no_shared_disk(expected, cluster, work):
    unshare, hide = ["unshare", "--mount", "--map-root-user", "sh", "-c"], f"mount -t tmpfs none {work}"
    if sys.platform != "linux" or subprocess.run([*unshare, hide], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    cluster.up(workers=0)
    cluster.start("worker", "--slots", 1, prefix=[*unshare, f'{hide} && exec "$@"', "sh"])
    result = mapreduce(job("out", checkpoint_every=3))
    assert parts("out") == expected
    assert (result.stats["checkpoints"], diary()) == (3, [])


def test_old_supersteps_and_checkpoints_are_freed(expected, work):
    (work / "scratch").mkdir()
    running = submit(job("out", gate_at=11, checkpoint_every=1), cluster="local", scratch=work / "scratch")
    try:
        until(lambda: 11 in diary())
        until(
            lambda: any(
                stage.name.startswith("superstep 11 (last: 90 active, 540 messages)")
                for stage in running.status().stages
            )
        )
        assert len(list(work.glob("out/_temporary/*/*-*"))) == 3 * (1 + 2)  # the edges, and two checkpoints
        assert 0 < len([path for path in work.glob("scratch/**/job-*/*") if path.is_file()]) <= 3 * 3 + 1
    finally:
        write("open", "")
    running.wait(60)
    assert parts("out") == expected


def test_a_checkpoint_comes_early_when_blocks_pile_up(expected, monkeypatch):
    monkeypatch.setattr("mapreduce.graph.loop.HELD_BYTES", 1000)
    assert mapreduce(job("out"), cluster="inline").stats["checkpoints"] == 2
    assert parts("out") == expected


def test_a_damaged_checkpoint_is_an_error_and_never_a_wrong_result(expected, work):
    running = submit(job("out", gate_at=3, checkpoint_every=2), cluster="local")
    try:
        until(lambda: 3 in diary())
        for path in work.glob("out/_temporary/*/*"):
            path.write_bytes(path.read_bytes()[:-1] + b"?")
    finally:
        write("open", "")
    with pytest.raises(JobFailed, match=r"checkpoint in out has been changed"):
        running.wait(60)
