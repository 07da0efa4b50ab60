import base64
import getpass
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from mapreduce import Items, JobFailed, MapReduce, mapreduce, submit
from mapreduce.client import history
from tests.support.cluster import ended
from tests.support.programs import until, write


def squares(gate=None):
    """With a gate, each task says that it has begun, and waits until that file exists."""

    def square(_, number):
        if gate:
            Path(f"{gate}-{os.environ['TEST_HOST']}").touch()
            while not os.path.exists(gate):
                time.sleep(0.02)
        yield number % 2, number * number

    return MapReduce(Items(range(10)), square, lambda _, values: sum(values))


def assert_nothing_is_left(sshd):
    until(lambda: not sshd.left_running())
    assert list(sshd.folder.glob("scratch/*")) == []


def test_a_repeated_host_is_one_more_slot_and_nothing_is_left_running(sshd, capsys):
    result = mapreduce(squares(), f"ssh://one,{getpass.getuser()}@two:{sshd.port}, one")
    assert dict(result) == {0: 120, 1: 165}
    assert "over ssh: 2 hosts, 3 slots" in capsys.readouterr().err
    assert_nothing_is_left(sshd)
    assert {attempt.stage for attempt in history.recall(result.id).view.attempts} >= {"map", "reduce"}


def test_nothing_is_left_running_when_the_client_is_killed(sshd, work):
    program = f"""
        import subprocess
        from mapreduce import Items, MapReduce, mapreduce
        def wait(key, value):
            subprocess.run("touch {work}/begun; sleep 300 | cat", shell=True)
        mapreduce(MapReduce(Items([1]), wait), "ssh://one")
    """
    with subprocess.Popen([sys.executable, write("program.py", program)]) as client:
        try:
            until((work / "begun").exists)
            (ssh,) = psutil.Process(client.pid).children()
        finally:
            client.kill()
    assert_nothing_is_left(sshd)
    until(lambda: ended([ssh]))


def test_the_secret_is_on_no_command_line_and_no_other_cluster_is_touched(
    sshd, work, home, shared_cluster, monkeypatch
):
    monkeypatch.setenv("MAPREDUCE_TOKEN", shared_cluster.token)  # which ssh passes on to the host
    job = submit(squares(work / "gate"), "ssh://one")
    try:
        until((work / "gate-one").exists)
        (path,) = sshd.folder.glob("scratch/*/secret")
        secret = bytes.fromhex(path.read_text())
        processes = [*psutil.Process().children(recursive=True), *sshd.left_running()]
        shown = until(lambda: str([p.as_dict(["cmdline", "environ"]) for p in processes if p.is_running()]))
        assert "mapreduce.engines.ssh.host" in shown
        for form in (secret.hex().encode(), base64.b32encode(secret).lower(), base64.b64encode(secret)):
            assert form.decode().rstrip("=") not in shown
        status = shared_cluster.status()
        assert (len(status.workers), len(status.backups)) == (2, 0)
        assert job.id not in [view.id for view in status.jobs]
    finally:
        (work / "gate").touch()
    assert dict(job.wait()) == {0: 120, 1: 165}
    assert not any(
        (each / name).exists() for each in (home, sshd.folder / "home") for name in ("secret", "nodes")
    )


def test_the_job_survives_the_loss_of_its_first_host(sshd, work):
    job = submit(squares(work / "gate"), "ssh://one,two")
    try:
        until(lambda: (work / "gate-one").exists() and (work / "gate-two").exists())
        sshd.host("one").terminate()
        until(lambda: all(process.environ().get("TEST_HOST") != "one" for process in sshd.left_running()))
    finally:
        (work / "gate").touch()
    assert dict(job.wait()) == {0: 120, 1: 165}
    assert_nothing_is_left(sshd)


def test_the_job_fails_when_its_only_host_is_lost(sshd, work):
    job = submit(squares(work / "gate"), "ssh://one")
    until((work / "gate-one").exists)
    sshd.host("one").terminate()
    with pytest.raises(JobFailed, match="Host one stopped"):
        job.wait()
    assert "Host one stopped" in history.recall(job.id).view.error
    assert_nothing_is_left(sshd)


def test_a_host_that_lacks_the_package_is_told_so(sshd):
    with pytest.raises(JobFailed, match=r"Host bare lacks the mapreduce package for Python 3\.\d+\. Install"):
        mapreduce(squares(), "ssh://one,bare")
    assert_nothing_is_left(sshd)


def test_a_host_that_is_down_is_named_with_what_ssh_said(sshd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(JobFailed, match=r"Cannot log in to one:\d+: .*Connection (refused|timed out)"):
            mapreduce(squares(), f"ssh://one:{closed.getsockname()[1]}")


def test_a_scratch_folder_that_a_host_cannot_use_is_named(sshd, work):
    with pytest.raises(JobFailed, match=r"Host one stopped: Cannot use .*/file/below for scratch"):
        mapreduce(squares(), "ssh://one", scratch=write(work / "file", "") / "below")


@pytest.mark.parametrize(
    "hosts",
    ["", "one,", "-V", "-oProxyCommand=touch ran", "me@-V", "-l@one", "$(touch ran)", "one;id", "a\nb"],
)
def test_a_host_name_is_never_taken_as_a_flag_or_run(hosts, work, monkeypatch):
    write("bin/ssh", f"#!/bin/sh\n: > {work}/ran\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(work / "bin"))
    with pytest.raises(JobFailed, match="is not a host"):
        mapreduce(squares(), f"ssh://{hosts}")
    assert not (work / "ran").exists()
