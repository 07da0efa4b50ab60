import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from mapreduce import Items, JobCancelled, JobFailed, Mapper, MapReduce, mapreduce, submit
from mapreduce.client import history
from tests.support.cluster import ended
from tests.support.programs import ROOT, command, parts, python, rows, until, write
from tests.support.s3 import serving

pytestmark = pytest.mark.peers
COUNTS = sorted((f"w{number}", "20") for number in range(10))


def word_count(before_reduce=lambda: None, output="out", **options):
    def reduce(_, ones):
        before_reduce()
        return sum(ones)

    for number in range(4):
        write(f"in/{number}.txt", "w0 w1 w2 w3 w4 w5 w6 w7 w8 w9\n" * 5)
    return MapReduce("in", lambda _, line: ((word, 1) for word in line.split()), reduce, output, **options)


def gate(folder):
    """Says which worker has reached it, and waits until it is opened."""

    def wait():
        (folder / f"reached-{os.environ['TEST_NODE']}").touch()
        while not (folder / "open").exists():
            time.sleep(0.02)

    return wait


def task_processes(workers):
    return [child for worker in workers for child in psutil.Process(worker.pid).children(recursive=True)]


def test_a_job_leaves_its_output_its_history_and_nothing_else(shared_dask, work, monkeypatch, capsys):
    monkeypatch.setenv("MAPREDUCE_CLUSTER", shared_dask.url)
    result = mapreduce(word_count(partitions=3))
    assert (result.engine, sorted(rows("out"))) == ("dask", COUNTS)
    assert f"on Dask at {shared_dask.address}: 2 workers, 4 slots" in capsys.readouterr().err
    assert sorted(os.listdir()) == ["in", "out"]
    assert task_processes(shared_dask.workers) == []
    assert list(shared_dask.folder.rglob("mapreduce-scratch-*")) == []
    attempts = history.recall(result.id).view.attempts
    assert len(attempts) == result.stats["tasks"]
    assert {attempt.worker for attempt in attempts} == set(shared_dask.client.nthreads())
    assert result.id in command("jobs").stdout
    assert (
        python("-c", f"from mapreduce import *; print(get_job('{result.id}').wait().engine)").stdout
        == "dask\n"
    )
    command("plot", result.id, "-o", "job.svg")
    assert "reduce" in Path("job.svg").read_text()


def test_a_worker_that_is_killed_in_mid_shuffle_costs_no_map_task(dask, work):
    workers = dask.add_workers(2)
    job = submit(word_count(gate(work), partitions=4), dask.client)
    try:
        until(lambda: all((work / f"reached-{worker.name}").exists() for worker in workers))
        until(lambda: [stage.running for stage in job.status().stages if stage.name == "reduce"] == [2])
        orphans = task_processes(workers[:1])
        workers[0].kill()
        until(lambda: ended(orphans))
    finally:
        (work / "open").touch()
    result = job.wait()
    assert sorted(rows("out")) == COUNTS
    attempts = history.recall(job.id).view.attempts
    assert [attempt.stage for attempt in attempts if attempt.state == "lost"] == ["reduce"]
    assert sum(attempt.stage == "map" for attempt in attempts) == result.stats["map_tasks"]


def test_a_worker_that_lacks_a_package_leaves_the_job_to_the_others(dask, work):
    def needs_it():
        import only_on_one_worker  # noqa: F401

    dask.add_workers()
    site = write(work / "site/only_on_one_worker.py", "").parent
    dask.add_workers(env={"PYTHONPATH": f"{site}{os.pathsep}{ROOT}"})
    result = mapreduce(word_count(needs_it, partitions=6), dask.client)
    assert sorted(rows("out")) == COUNTS
    assert "lacks the package only_on_one_worker" in result.notes[0]


def test_a_task_whose_workers_keep_dying_is_named(dask, work):
    (worker,) = dask.add_workers()
    dask.client.run_on_scheduler(lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0))
    job = submit(word_count(gate(work)), dask.client)
    until(lambda: list(work.glob("reached-*")))
    worker.kill()
    with pytest.raises(JobFailed, match=r"in reduce, at partition 0, after 1 tries: its worker was lost"):
        job.wait()


def test_a_damaged_block_is_made_again(shared_dask, work):
    def damage(key, value):
        if not (work / "damaged").exists():
            (work / "damaged").touch()
            for path in work.glob(".out.scratch/*/0-*"):
                path.write_bytes(b"")
        yield key, value

    def mapper(_, line):
        for word in line.split():
            yield word, 1

    word_count()
    first = MapReduce("in", mapper, lambda _, ones: sum(ones))
    result = mapreduce(MapReduce(first, damage, lambda _, values: values[0], "out"), shared_dask.client)
    assert sorted(rows("out")) == COUNTS
    assert "failed" in {attempt.state for attempt in history.recall(result.id).view.attempts}


def test_output_is_shown_while_a_task_runs_and_cancel_ends_it(shared_dask, work, capsys):
    def hang():
        print("still here")
        subprocess.run("sleep 300 | cat", shell=True)

    job = submit(word_count(hang), shared_dask.client)
    try:
        until(lambda: "still here" in capsys.readouterr().err)
        until(lambda: "sleep" in [process.name() for process in task_processes(shared_dask.workers)])
        running = task_processes(shared_dask.workers)
    finally:
        job.cancel()
    with pytest.raises(JobCancelled):
        job.wait()
    until(lambda: ended(running))
    assert os.listdir() == ["in"]


def test_the_tasks_of_a_killed_client_end_and_the_next_run_clears_its_scratch(dask, work):
    workers = dask.add_workers()
    program = """
        import os, sys, time
        from mapreduce import Items, MapReduce, mapreduce
        def wait(key, value):
            with open("pid.new", "w") as file:
                file.write(str(os.getpid()))
            os.rename("pid.new", "pid")
            time.sleep(300)
        mapreduce(MapReduce(Items([1]), wait, output_folder="out"), sys.argv[1])
    """
    with subprocess.Popen([sys.executable, write("program.py", program), dask.url]) as client:
        try:
            until((work / "pid").exists)
        finally:
            client.kill()
    until(lambda: int(Path("pid").read_text()) not in [process.pid for process in task_processes(workers)])
    assert Path(".out.scratch").exists()
    mapreduce(word_count(), dask.client)
    assert not Path(".out.scratch").exists()


def test_two_jobs_keep_their_own_modules_and_folders_and_a_fixed_hash_seed(shared_dask, work):
    program = """
        import os, sys, time, helper
        from mapreduce import Items, MapReduce, mapreduce
        def look(key, value):
            open("begun", "w").close()
            while not all(os.path.exists(f"../{name}/begun") for name in "ab"):
                time.sleep(0.02)
            yield helper.name(), os.path.basename(os.getcwd()) + str(hash("seed"))
        print(*dict(mapreduce(MapReduce(Items([1]), look), sys.argv[1])).popitem())
    """
    clients = []
    for name in "ab":
        write(f"{name}/helper.py", f"def name(): return {name!r}")
        arguments = [sys.executable, write(work / name / "program.py", program), shared_dask.url]
        clients.append(subprocess.Popen(arguments, cwd=name, stdout=subprocess.PIPE, text=True))
    seeded = python("-c", "print(hash('seed'))", env={"PYTHONHASHSEED": "0"}).stdout
    assert [client.communicate()[0] for client in clients] == [f"a a{seeded}", f"b b{seeded}"]


def test_what_dask_is_sent_does_not_grow_with_maps_times_reduces(shared_dask, work, monkeypatch):
    sizes, send = [], shared_dask.client.map

    def measure(function, specs, **options):
        sizes.extend(map(len, specs))
        return send(function, specs, **options)

    monkeypatch.setattr(shared_dask.client, "map", measure)
    result = mapreduce(word_count(split_size=6, partitions=4), shared_dask.client)
    assert result.stats["map_tasks"] == 100
    assert max(sizes[-5:]) < 1500  # the reduces and the commit; a list of 100 sources takes 3,000


def test_a_job_on_s3_keeps_its_blocks_beside_its_output_and_waits_for_a_worker(dask, work, capsys):
    with serving() as s3:
        s3.backend.create_bucket("bucket", "us-east-1")
        job = submit(word_count(output="s3://bucket/out", partitions=2), dask.client)
        dask.add_workers()
        job.wait()
        assert any(path.startswith("/bucket/.out.scratch/") and part for _, path, part in s3.requests)
        objects = s3.objects("")
    assert "Waiting for a Dask worker" in capsys.readouterr().err
    mapreduce(word_count(partitions=2), "inline")
    assert objects.pop("out/_SUCCESS")
    assert objects == {f"out/{name}": content for name, content in parts("out").items()}


def test_a_scratch_url_with_a_password_is_refused_and_not_shown(shared_dask, work):
    with pytest.raises(JobFailed, match="holds a password") as caught:
        submit(word_count(), shared_dask.client, scratch="local://me:hunter2@/tmp")
    assert "hunter2" not in str(caught.value)


def test_a_worker_that_lacks_the_package_is_named_before_any_work(dask, work, tmp_path_factory):
    bare = write(tmp_path_factory.mktemp("bare") / "mapreduce.py", "raise ModuleNotFoundError('mapreduce')")
    dask.add_workers(env={"PYTHONPATH": str(bare.parent)})
    with pytest.raises(JobFailed, match=r"Dask worker tcp://\S+ lacks the mapreduce package .* Install"):
        submit(word_count(), dask.client)
    assert os.listdir() == ["in"]


def test_a_worker_with_no_view_of_the_clients_disk(dask, work, home, tmp_path_factory):
    unshare = ["unshare", "--mount", "--map-root-user", "sh", "-c"]
    hide = f"mount -t tmpfs none {work} && mount -t tmpfs none {home}"
    if sys.platform != "linux" or subprocess.run([*unshare, hide], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    dask.add_workers(prefix=[*unshare, f'{hide} && exec "$@"', "sh"])
    shared = tmp_path_factory.mktemp("shared")
    url = f"local://{shared}"

    with pytest.raises(JobFailed, match=r"Dask worker \S+ Cannot use .*\.out\.scratch.* Give scratch="):
        submit(word_count(), dask.client)
    with pytest.raises(JobFailed, match=r"cannot see the input .*/in/\d\.txt\. Put it on a disk"):
        mapreduce(word_count(), dask.client, scratch=url)
    with pytest.raises(JobFailed, match=r"cannot see the output folder .*/out\. Put it on a disk"):
        mapreduce(MapReduce(Items([1]), output_folder="out"), dask.client, scratch=url)

    class Scale(Mapper):
        def map(self, key, value):
            yield key, value * int(Path(self.context.file("factor")).read_text())

    job = MapReduce(Items([1, 2]), Scale(), files=[write("factor", "7")])
    assert dict(mapreduce(job, dask.client, scratch=url)) == {1: 7, 2: 14}
    assert os.listdir(shared) == []


def test_the_schedulers_death_fails_the_job_and_keeps_the_earlier_output(dask, work):
    dask.add_workers()
    (work / "open").touch()
    mapreduce(word_count(gate(work)), dask.client)
    earlier = parts("out")
    for path in [work / "open", *work.glob("reached-*")]:
        path.unlink()
    job = submit(word_count(gate(work)), dask.client)
    until(lambda: list(work.glob("reached-*")))
    dask.scheduler.kill()
    with pytest.raises(JobFailed, match="the Dask scheduler is gone"):
        job.wait()
    assert parts("out") == earlier
    assert not Path(".out.scratch").exists()


def test_a_scheduler_that_cannot_be_reached_is_an_error(work, monkeypatch):
    pytest.importorskip("distributed", reason="needs the dask extra")
    monkeypatch.setattr("mapreduce.engines.dask.engine.CONNECT_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(JobFailed, match=f"No Dask scheduler answered at {address}"):
            mapreduce(word_count(), f"dask://{address}")
    with pytest.raises(JobFailed, match="Write dask://host:port"):
        mapreduce(word_count(), "dask://")
