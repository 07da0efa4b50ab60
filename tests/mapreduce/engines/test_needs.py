"""`needs=` and `concurrency=` with real processes. A script stands in for nvidia-smi."""

import os
import tempfile
import time
from itertools import combinations
from pathlib import Path

import pytest

from framework.errors import ClusterError
from framework.system.resources import find_resources
from mapreduce import BatchMapper, Items, JobFailed, MapReduce, mapreduce, submit
from tests.support.programs import command, until, write

pytestmark = pytest.mark.usefixtures("work")


@pytest.fixture(autouse=True)
def nvidia_smi(tmp_path, home, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(home))  # Claims on GPUs are kept there, and other tests have their own.
    monkeypatch.setattr("tempfile.tempdir", None)
    script = write(tmp_path / "bin/nvidia-smi", "#!/bin/sh\necho GPU-aa\necho GPU-bb\n")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return script


def model(tasks=6, gated=False, **options):
    """Gives, for each task: its process and GPUs at loading, and when it began and ended."""
    folder = Path.cwd()

    class Model(BatchMapper):
        def setup_process(self):
            self.context.count("loads")
            self.place = os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES")

        def map_batch(self, keys, values):
            began = time.time()
            (folder / f"began-{keys[0]}").touch()
            while gated and not (folder / "open").exists():
                time.sleep(0.02)
            time.sleep(0.03)  # so that tasks which run at once overlap
            yield self.place, (began, time.time())

    return MapReduce(Items(range(tasks)), Model(), split_size=1, speculate=False, **options)


def gpus_of(result):
    """Checks that each process loaded once, and that no GPU had two tasks at a time."""
    for ((_, one), (start, end)), ((_, other), (other_start, other_end)) in combinations(result, 2):
        assert one != other or end <= other_start or other_end <= start
    places = {place for place, _ in result}
    assert result.counters["loads"] == len(places)
    return sorted(gpus for _, gpus in places)


def test_resources_come_from_flags_the_environment_and_nvidia_smi(monkeypatch, nvidia_smi):
    assert find_resources() == ({"gpu": 2}, ("GPU-aa", "GPU-bb"))
    monkeypatch.setenv("MAPREDUCE_RESOURCES", "licence=3, GPU=0")
    assert find_resources() == ({"licence": 3}, ())
    assert find_resources({"gpu": 1}) == ({"licence": 3, "gpu": 1}, ("GPU-aa",))
    with pytest.raises(ClusterError, match="more than the 2 that nvidia-smi lists"):
        find_resources({"gpu": 3})
    monkeypatch.delenv("MAPREDUCE_RESOURCES")
    nvidia_smi.write_text("#!/bin/sh\necho 'it could not reach the driver'\nexit 9\n")
    assert (find_resources().gpus, find_resources({"gpu": 2}).gpus) == ((), ("0", "1"))
    for visible, gpus in [("3,5", ("3", "5")), ("", ()), ("-1", ())]:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        assert find_resources().gpus == gpus


def test_gpus_go_by_number_unless_there_are_mig_slices(nvidia_smi):
    def found(*lines):
        nvidia_smi.write_text("#!/bin/sh\n" + "".join(f"echo '{line}'\n" for line in lines))
        return find_resources().gpus

    def order(*_):
        return [(os.environ["CUDA_VISIBLE_DEVICES"], os.environ["CUDA_DEVICE_ORDER"])]

    first, second = "GPU 0: A100 (UUID: GPU-aa)", "GPU 1: T4 (UUID: GPU-bb)"
    slices = [f"  MIG 1g.5gb     Device  {number}: (UUID: MIG-{number}c)" for number in range(2)]
    assert found(first, *slices, second) == ("MIG-0c", "MIG-1c", "GPU-bb")
    assert found(first, second) == ("0", "1")
    job = MapReduce(Items([0]), order, needs={"gpu": 2})
    assert list(mapreduce(job, cluster="local")) == [("0,1", "PCI_BUS_ID")]


def test_bad_settings_are_refused():
    for name, value in [
        ("concurrency", 0),
        ("needs", {"gpu": 1.5}),
        ("needs", {"cpu": 0.5}),
        ("needs", "gpu"),
        ("needs", {"a b": 1}),
    ]:
        with pytest.raises(ValueError, match=f"{name} must be"):
            MapReduce("in", **{name: value})
    assert "as in gpu=2, not 'gpu'" in command("worker", "--resource", "gpu", check=False).stderr


def test_embedded_a_step_has_its_gpus_to_itself():
    def in_second(place, _):
        try:
            os.kill(place[0], 0)
        except ProcessLookupError:
            return [(os.environ["CUDA_VISIBLE_DEVICES"], "the first step's process is gone")]
        return [("alive", place)]

    result = mapreduce(MapReduce(model(needs={"gpu": 1}), in_second, needs={"gpu": 2}), cluster="local")
    assert {(frozenset(gpus.split(",")), said) for gpus, said in result} == {
        (frozenset(["GPU-aa", "GPU-bb"]), "the first step's process is gone")
    }


def test_embedded_tasks_share_a_gpu_in_fractions(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5")
    monkeypatch.setattr("mapreduce.engines.default_slots", lambda: 3)
    job = submit(model(gated=True, needs={"gpu": 0.4}), cluster="local", slots=3)
    until(lambda: len(list(Path().glob("began-*"))) == 2)
    Path("open").touch()
    assert sorted(gpus for _, gpus in {place for place, _ in job.wait()}) == ["5", "5"]


def test_embedded_jobs_on_one_machine_share_its_gpus_out():
    step = model(tasks=1, gated=True, needs={"gpu": 1})
    jobs = [submit(step, cluster="local") for _ in range(3)]
    until(lambda: len(list(Path(tempfile.gettempdir()).glob("mapreduce-gpus-*/waiting*"))) == 1)
    Path("open").touch()
    pairs = [pair for job in jobs for pair in job.wait()]
    assert {gpus for (_, gpus), _ in pairs} == {"GPU-aa", "GPU-bb"}
    for ((_, one), (start, end)), ((_, other), (other_start, other_end)) in combinations(pairs, 2):
        assert one != other or end <= other_start or other_end <= start


def test_embedded_a_job_that_cannot_be_served_fails_at_once():
    with pytest.raises(JobFailed, match=r"each need gpu=3:\n  this machine has gpu=2"):
        mapreduce(model(needs={"gpu": 3}), cluster="local")
    assert len(list(mapreduce(model(needs={"gpu": 3}), cluster="inline"))) == 6


def test_a_cluster_waits_for_a_worker_and_keeps_the_limits_through_a_takeover(cluster, capfd, monkeypatch):
    cluster.up(workers=0, backups=1)
    plain = cluster.start("worker", "--slots", 2, "--resource", "gpu=0")
    with monkeypatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "7")  # The program's own choice must not reach the tasks.
        job = submit(model(gated=True, needs={"gpu": 1, "cpu": 2}), cluster=cluster.token)
    until(lambda: "--resource gpu=1 --slots 2" in capfd.readouterr().err)
    cluster.start("worker", "--slots", 6)
    until(lambda: len(list(Path().glob("began-*"))) == 2)
    cluster.master.kill()
    cluster.until_status(lambda status: status.master.pid != cluster.master.pid and len(status.workers) == 2)
    Path("open").touch()
    assert gpus_of(job.wait()) == ["GPU-aa", "GPU-bb"]
    assert "map task" not in plain.log()


def test_over_ssh(sshd):
    def threads(*_):
        return [(os.environ["TEST_HOST"], os.environ["OMP_NUM_THREADS"])]

    job = MapReduce(model(concurrency=1), threads, needs={"cpu": 2})
    result = mapreduce(job, cluster="ssh://one,two,two")
    assert (set(result), result.counters) == ({("two", "2")}, {"loads": 1})
    with pytest.raises(JobFailed, match="has licence=0"):
        mapreduce(model(needs={"licence": 1}), cluster="ssh://one")


@pytest.mark.peers
def test_on_dask_needs_are_its_resources(dask, capfd):
    dask.add_workers(threads=2)
    job = submit(model(needs={"gpu": 1}), cluster=dask.url)
    until(lambda: "dask worker --resources GPU=1" in capfd.readouterr().err)
    dask.add_workers(threads=3, resources="GPU=2")
    assert gpus_of(job.wait()) == ["GPU-aa", "GPU-bb"]
    assert gpus_of(mapreduce(model(concurrency=1), cluster=dask.url)) == [None]


@pytest.mark.peers
def test_dask_workers_on_one_machine_take_different_gpus(dask, work):
    dask.add_workers(2, resources="GPU=1", env={"TMPDIR": str(work)})
    job = submit(model(gated=True, needs={"gpu": 1}), cluster=dask.url)
    until(lambda: len(list(Path().glob("began-*"))) == 2)
    Path("open").touch()
    assert gpus_of(job.wait()) == ["GPU-aa", "GPU-bb"]


@pytest.mark.peers
def test_the_thread_limits_of_dasks_nanny_do_not_reach_tasks(dask, monkeypatch):
    def threads(*_):
        return [(os.environ["OMP_NUM_THREADS"], os.environ.get("OPENBLAS_NUM_THREADS"))]

    monkeypatch.delenv("OPENBLAS_NUM_THREADS")  # The suite sets it.
    as_by_a_nanny = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
    dask.add_workers(threads=2, resources="CPU=2", env=as_by_a_nanny)
    assert list(mapreduce(MapReduce(Items([0]), threads, needs={"cpu": 2}), cluster=dask.url)) == [
        ("2", None)
    ]
