import ctypes
import os
import re
import shutil

import pytest

from framework.roles.election import SILENCE_S
from mapreduce import mapreduce, submit
from mapreduce.config import Items, Mapper, MapReduce
from mapreduce.errors import JobFailed
from tests.support.gates import FILES, Gate, word_count
from tests.support.programs import ROOT, command, parts, until, write


@pytest.mark.parametrize("master_too", [False, True])
def test_records_with_random_keys_count_once_when_a_worker_dies_mid_shuffle(cluster, work, master_too):
    gate = Gate(work, "reduce")

    class Scatter(Mapper):
        def map(self, key, record):
            self.context.count("records")
            gate.note("mapped-by", os.getppid())
            until(lambda: len(set(gate.notes("mapped-by"))) == 2)  # so that both workers hold blocks
            yield os.urandom(8).hex(), record

    def gather(key, records):
        gate.note("reduced", key)
        if len(gate.notes("reduced")) > 50:
            gate.pass_through("reduce")
        return ((record, 1) for record in records)

    cluster.up(workers=2, backups=1)
    job = submit(MapReduce(Items(range(100)), Scatter(), gather, partitions=8))
    until(lambda: len(gate.notes()) == 2)
    assert any(stage.name == "reduce" and stage.finished for stage in cluster.job(job.id).stages)
    for node in cluster.workers[0], *[cluster.master] * master_too:
        node.kill()
        node.wait()
    gate.open()
    result = job.wait(120)
    assert sorted(record for record, _ in result) == list(range(100))
    assert result.counters["records"] == 100 < len(gate.notes("mapped-by"))


@pytest.mark.parametrize("damage", ["truncated", "flipped"])
def test_damaged_blocks_are_noticed_and_made_again(cluster, work, undisturbed, damage):
    cluster.up(workers=2)
    gate = Gate(work, "map")
    job = submit(word_count(work, gate))
    until(lambda: any(s.name == "map" and s.finished == FILES - 1 for s in job.status().stages))
    for path in [path for path in cluster.home.glob("scratch/*/job-*/1.*") if path.is_file()]:
        content = path.read_bytes()
        flipped = content[:20] + bytes([content[20] ^ 1]) + content[21:]
        path.write_bytes(flipped if damage == "flipped" else content[: len(content) // 2])
    gate.open()
    assert job.wait(120).counters == undisturbed[1]
    assert parts(work / "out") == undisturbed[0]
    assert len(gate.notes("maps")) == 2 * FILES - 1


def test_a_mapper_that_aborts_fails_its_job_and_harms_no_daemon_or_other_job(cluster, work, undisturbed):
    cluster.up(slots=2)
    gate = Gate(work, "map")
    other = submit(word_count(work, gate))
    until(gate.notes)

    def abort(key, line):
        os.abort()

    with pytest.raises(JobFailed, match=r"file0 line 1: .*\nIts process was killed by SIGABRT"):
        mapreduce(MapReduce(work / "in" / "file0", abort, split_size="1MB"))
    gate.open()
    assert other.wait(120).counters == undisturbed[1]
    assert [node.poll() for node in cluster.nodes] == [None, None]


def test_a_call_that_holds_the_gil_for_three_heartbeat_timeouts_finishes_in_one_attempt(cluster):
    def hold(key, seconds):
        yield "unslept", ctypes.PyDLL(None).sleep(seconds)

    cluster.up()
    result = mapreduce(MapReduce(Items([int(3 * SILENCE_S)]), hold))
    assert dict(result) == {"unslept": 0}
    assert {attempt.state for attempt in cluster.job(result.id).attempts} == {"finished"}


def test_a_task_that_hangs_on_one_worker_is_finished_by_another(cluster, work):
    gate = Gate(work, "map")

    class HangsOnce(Mapper):
        def map(self, key, record):
            self.context.count("records")
            if record == 3 and not gate.notes():
                gate.pass_through("map")
            yield record, 1

    cluster.up(workers=2)
    result = mapreduce(MapReduce(Items(range(8)), HangsOnce()))
    assert (list(result), result.counters["records"]) == ([(record, 1) for record in range(8)], 8)
    assert any(a.speculative and a.state == "finished" for a in cluster.job(result.id).attempts)


def test_workers_with_a_full_disk_or_without_a_package_are_benched_and_named(cluster, work):
    def needs_both(key, record):
        import only_on_some_workers  # noqa: F401

        yield record, os.urandom(300_000).hex()

    equipped = {"PYTHONPATH": f"{write(work / 'site/only_on_some_workers.py', '').parent}:{ROOT}"}
    cluster.up(workers=0)
    bare = cluster.start("worker", "--slots", 1)
    full = cluster.start(
        "worker", "--slots", 1, env=equipped, prefix=("sh", "-c", 'ulimit -f 200 && exec "$@"', "sh")
    )
    cluster.until_status(lambda status: len(status.workers) == 2)
    config = MapReduce(Items(range(6)), needs_both, lambda key, texts: len(texts), split_size=1)
    with pytest.raises(JobFailed, match=r"lacks the package only_on_some_workers|is full"):
        mapreduce(config)

    cluster.start("worker", "--slots", 1, env=equipped)
    ids = {
        node.pid: node.id for node in cluster.until_status(lambda status: len(status.workers) == 3).workers
    }
    result = mapreduce(config)
    assert dict(result) == dict.fromkeys(range(6), 1)
    for told in "\n".join(result.notes), command("status").stdout:
        assert re.search(
            f"Worker {ids[bare.pid]} .* benched: it lacks the package only_on_some_workers", told
        )
        assert re.search(f"Worker {ids[full.pid]} .* benched: the scratch folder .* is full", told)


def test_a_worker_whose_scratch_vanishes_goes_on(cluster, work, undisturbed):
    cluster.up(workers=2)
    gate = Gate(work, "map")
    job = submit(word_count(work, gate))
    until(lambda: any(s.name == "map" and s.finished == FILES - 1 for s in job.status().stages))
    shutil.rmtree(cluster.home / "scratch")
    gate.open()
    assert job.wait(120).counters == undisturbed[1]
    assert parts(work / "out") == undisturbed[0]
    assert [node.poll() for node in cluster.nodes] == [None] * 3


def test_a_command_that_is_killed_is_tried_again(work):
    killed_once = f"cat | sh -c 'if mkdir {work}/killed 2>/dev/null; then kill -9 $$; fi; cat'"
    assert command("sort", "-r", killed_once, input="b\na\n").stdout == "a\nb\n"
    assert (work / "killed").exists()
    always = command("sort", "-r", "kill -9 $$", input="a\n", check=False)
    assert "after 4 tries: `kill -9 $$` was killed by SIGKILL" in always.stderr
