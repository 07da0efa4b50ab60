import json
import os
import signal
import subprocess
import sys

import pytest

from mapreduce import JobFailed, mapreduce, submit
from mapreduce.config import Items, MapReduce
from tests.support.dashboard import gated_job
from tests.support.programs import command, python, until, write


@pytest.fixture
def running(shared_cluster, tmp_path, monkeypatch):
    """A job, and the home in which commands find it."""
    monkeypatch.setenv("MAPREDUCE_HOME", str(shared_cluster.home))
    job = gated_job(tmp_path / "gate")
    yield job
    job.cancel()


def test_status_shows_nodes_running_jobs_and_the_dashboard(running, shared_cluster):
    status = json.loads(command("status", "--json").stdout)
    assert (status["master"]["pid"], len(status["workers"]), status["backups"]) == (
        shared_cluster.master.pid,
        2,
        [],
    )
    assert (running.id, "running") in [(job["id"], job["state"]) for job in status["jobs"]]
    text = command("status").stdout
    assert all(
        word in text for word in (status["master"]["address"], status["master"]["dashboard"], running.id)
    )


def test_kill_finds_a_job_of_the_cluster_even_if_new_jobs_run_embedded(running):
    assert "cancelled" in command("kill", running.id, env={"MAPREDUCE_CLUSTER": "local"}).stderr
    with pytest.raises(JobFailed, match="cancelled"):
        running.wait(60)
    assert command("wait", running.id, check=False).returncode == 1


def test_ctrl_c_ends_wait_and_leaves_the_job_running(running, tmp_path):
    arguments = [sys.executable, "-m", "mapreduce", "wait", running.id]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as waiting:
        assert any("at the gate" in line for line in waiting.stderr)
        waiting.send_signal(signal.SIGINT)
        assert waiting.wait() == 130
    (tmp_path / "gate").touch()
    assert "succeeded" in command("wait", running.id).stderr


def test_wait_clears_what_a_job_staged_before_it_failed_with_no_client(shared_cluster, work):
    program = """
        import os, time
        from mapreduce import Items, MapReduce, submit

        def fail(key, gate):
            while not os.path.exists(gate):
                time.sleep(0.02)
            1 / 0

        print(submit(MapReduce(Items([os.path.abspath("gate")]), fail, None, "out")).id)
    """
    job = python(write("program.py", program), env=shared_cluster.env).stdout.strip()
    write("gate", "")
    until(lambda: shared_cluster.job(job).state == "failed")
    assert os.listdir("out") == ["_temporary"]
    assert "ZeroDivisionError" in command("wait", job, env=shared_cluster.env, check=False).stderr
    assert not os.path.exists("out")


def test_kill_fails_when_it_comes_too_late():
    job = mapreduce(MapReduce(Items([1])), "inline")
    done = command("kill", job.id, check=False)
    assert (done.returncode, done.stderr) == (1, f"Job {job.id} has already succeeded.\n")


def test_logs_prints_what_tasks_printed_and_then_the_error_on_its_own_line():
    def fail(key, value):
        print("no newline", end="", flush=True)
        raise ValueError("no good")

    job = submit(MapReduce(Items([1]), fail), "local")
    with pytest.raises(JobFailed):
        job.wait(60)
    output = command("logs", job.id).stdout
    assert output.startswith("no newline\nJob failed in map") and "ValueError: no good" in output
    assert [(job["id"], job["state"]) for job in json.loads(command("jobs", "--json").stdout)] == [
        (job.id, "failed")
    ]


@pytest.mark.parametrize("name", ["logs", "wait", "kill"])
def test_an_unknown_job_is_named(name):
    done = command(name, "nope", check=False)
    assert done.returncode == 1 and "There is no job nope" in done.stderr


def test_stop_with_a_token_ends_every_node_and_no_backup_takes_over(cluster, tmp_path):
    cluster.up(workers=1, backups=1)
    command("stop", env={"MAPREDUCE_HOME": str(tmp_path), "MAPREDUCE_TOKEN": cluster.token})
    assert [node.wait(60) for node in cluster.nodes] == [0, 0, 0]
    assert "leading as master" not in cluster.backups[0].log()
    assert "make master" in command("status", check=False).stderr


def test_stop_ends_a_worker_that_has_no_master(cluster):
    worker = cluster.start("worker").until_logged("waiting for a master")
    command("stop")
    assert worker.wait(60) == 0
