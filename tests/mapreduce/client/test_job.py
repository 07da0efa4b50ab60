import copy
import os
import pty
import re
import signal
import subprocess
import sys

import psutil
import pytest

from framework.errors import ClusterError
from framework.net.client import Client
from framework.protocol.messages import Submit
from framework.views import JobView
from mapreduce import Items, JobCancelled, JobFailed, MapReduce, get_job, mapreduce, submit
from mapreduce.engines.local import LocalEngine
from tests.support.cluster import ended
from tests.support.jobs import add, run, words
from tests.support.programs import ROOT, python, rows, until, write

HANGING = """
    import os, subprocess, sys
    from mapreduce import Items, MapReduce, mapreduce

    def hang(*_):
        shell = subprocess.Popen("sleep 300 | cat", shell=True)
        os.rename(write_pid(), "pid")
        shell.wait()

    def write_pid():
        with open("pid.new", "w") as file:
            return file.write(str(os.getpid())) and file.name

    try:
        mapreduce(MapReduce(Items([0]), hang, output_folder="out"))
    except KeyboardInterrupt:
        if sys.argv[1:] != ["notebook"]:
            raise
        print(list(mapreduce(MapReduce(Items("a")))))
"""


def start_hanging(work, *arguments):
    """The program, and every process of its task."""
    command = [sys.executable, write("job.py", HANGING), *arguments]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A test runner in the background may ignore SIGINT, and the program would inherit that.
    program = subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    )
    until((work / "pid").exists)
    task = psutil.Process(int((work / "pid").read_text()))
    until(lambda: {"sleep", "cat"} <= {child.name() for child in task.children(recursive=True)})
    return program, [task, *task.children(recursive=True)]


@pytest.mark.parametrize("on_cluster", [False, True])
def test_ctrl_c_stops_the_tasks_and_leaves_nothing(work, home, request, monkeypatch, on_cluster):
    if on_cluster:
        monkeypatch.setenv("MAPREDUCE_CLUSTER", request.getfixturevalue("shared_cluster").token)
    program, tasks = start_hanging(work)
    program.send_signal(signal.SIGINT)
    _, errors = program.communicate()
    assert program.returncode == 130 and "cancelled" in errors and "Traceback" not in errors
    until(lambda: ended(tasks))
    assert not list(home.glob("scratch/*")) and not (work / "out").exists()


def test_ctrl_c_while_the_master_takes_the_job_cancels_it(work, shared_cluster, monkeypatch):
    request, submitted = Client.request, []

    def interrupted(client, body, *args, **options):
        reply = request(client, body, *args, **options)
        if isinstance(body, Submit):
            submitted.append(body.plan.job)
            raise KeyboardInterrupt
        return reply

    monkeypatch.setattr(Client, "request", interrupted)
    with pytest.raises(KeyboardInterrupt):
        mapreduce(MapReduce(Items("a"), lambda *_: signal.pause()), shared_cluster.token)
    assert shared_cluster.job(*submitted).state == "cancelled"


def test_a_cancel_that_no_master_confirms_says_that_the_job_may_go_on(work, cluster, monkeypatch, capsys):
    monkeypatch.setattr("mapreduce.client.job.CANCEL_WAIT_S", 0.01)
    cluster.up(workers=0)
    job = submit(MapReduce(Items("a")))
    cluster.master.send_signal(signal.SIGSTOP)
    job.cancel()
    assert f"`mapreduce kill {job.id}`" in capsys.readouterr().err
    cluster.master.send_signal(signal.SIGCONT)
    with pytest.raises(JobCancelled):
        job.wait(60)


def test_after_ctrl_c_the_next_job_works(work):
    program, _ = start_hanging(work, "notebook")
    program.send_signal(signal.SIGINT)
    assert program.communicate()[0] == "[(1, 'a')]\n"


def test_a_killed_program_leaves_no_process_and_the_next_clears_its_scratch(work, home):
    program, tasks = start_hanging(work)
    everything = psutil.Process(program.pid).children(recursive=True)
    program.kill()
    program.communicate()
    until(lambda: ended(everything + tasks))
    assert list(home.glob("scratch/*"))
    run(Items("a"), output_folder="out")
    assert not list(home.glob("scratch/*")) and sorted(os.listdir("out")) == ["_SUCCESS", "part-00000"]


@pytest.mark.parametrize("engine", ["local", "cluster"], indirect=True)
def test_a_submitted_job_has_a_status_and_can_be_waited_for_or_cancelled(work, engine):
    def gated(_, item):
        until((work / item).exists)
        return [(item, 1)]

    job, doomed = (submit(MapReduce(Items([name]), gated), cluster=engine) for name in ("go", "never"))
    with pytest.raises(TimeoutError):
        job.wait(0.01)
    assert job.status() == job.status().state == "running" and get_job(job.id) is job

    doomed.cancel()
    (work / "go").touch()

    assert list(job.wait()) == [("go", 1)] and job.status() == "succeeded"
    assert job.wait().engine == ("local" if engine == "local" else "cluster")
    with pytest.raises(JobCancelled):
        doomed.wait()
    assert doomed.status() == "cancelled"
    assert copy.deepcopy(job.status()).stages == job.status().stages


def test_a_result_that_cannot_be_loaded_fails_its_job(work, engine):
    class Foreign:
        def __reduce__(self):
            return __import__, ("only_on_the_workers",)

    job = submit(MapReduce(Items("a"), None, lambda *_: Foreign()), engine)
    with pytest.raises(JobFailed, match=r"cannot load its result.*only_on_the_workers"):
        job.wait(60)
    assert job.status() == "failed"


def test_a_job_that_has_committed_succeeds_even_if_its_engine_is_lost_before_it_says_so(work):
    class Lost(LocalEngine):
        def follow(self, show):
            super().follow(show)
            raise ClusterError("Host one stopped.")

    assert list(mapreduce(MapReduce(Items("a")), Lost(inline=True))) == [(1, "a")]


def test_a_program_gets_its_result_even_if_the_job_has_left_the_history_meanwhile(work):
    class Forgetful(LocalEngine):
        def follow(self, show):
            return JobView(super().follow(show).id, "", "succeeded", 0)

    assert list(mapreduce(MapReduce(Items("a")), Forgetful(inline=True))) == [(1, "a")]


def test_another_program_gets_no_empty_result_for_a_job_that_has_left_the_history():
    class Forgetful(LocalEngine):
        def attach(self, job):
            return JobView(job, "", "succeeded", 0)

        def follow(self, show):
            return self.attach("old")

    job = get_job("old", Forgetful(inline=True))
    with pytest.raises(JobFailed, match="succeeded, but has left the history"):
        job.wait()
    assert job.status() == "succeeded"


def test_an_embedded_job_is_waited_for_at_exit_and_found_afterwards(work):
    program = "from mapreduce import *\nprint(submit(MapReduce(Items('ab'), output_folder='out')).id)"
    job = get_job(python("-c", program).stdout.strip())
    assert rows("out") == [("1", "a"), ("2", "b")]
    assert job.status() == "succeeded" and job.wait().files == [str(work / "out/part-00000")]
    with pytest.raises(JobFailed, match="no job"):
        get_job("0" * 12)


def test_a_job_with_a_folder_and_a_result_in_memory_outlives_its_program_and_then_frees_its_scratch(
    work, home, cluster
):
    def scratch():
        return list(home.glob("scratch/*/items-*"))

    program = """
        from mapreduce import *
        print(submit([MapReduce(Items("ab"), output_folder="out"), MapReduce(Items("c"))]).id)
    """
    cluster.up(workers=0)
    job = python(write("job.py", program)).stdout.strip()
    submit(MapReduce(Items("d"))).cancel()
    assert len(scratch()) == 2

    cluster.start("worker")
    assert until(lambda: cluster.job(job).has_ended) and rows("out") == [("1", "a"), ("2", "b")]
    mapreduce(MapReduce(Items("d")))
    assert not scratch()


def test_an_uncaught_failure_shows_the_cause_and_none_of_our_frames(work, engine):
    program = """\
        from mapreduce import MapReduce, mapreduce

        def split(_, line):
            day, verb, path = line.split()

        mapreduce(MapReduce("logs", split, output_folder="out/"))
    """
    write("logs/march.txt", "a b c\n" * 4811 + "2026-03-04 GET\n")
    done = python(write("program.py", program), check=False, env={"MAPREDUCE_CLUSTER": engine})
    assert done.returncode == 1 and done.stdout == ""
    assert re.sub(r".* kept. To reuse .*\n", "", done.stderr).endswith(
        'Job failed in map, at logs/march.txt line 4812: "2026-03-04 GET"\n'
        '  File "program.py", line 4, in split\n'
        "    day, verb, path = line.split()\n"
        "ValueError: not enough values to unpack (expected 3, got 2)\n"
        "Nothing was written to out/. To pass over such lines, set skip_bad_records.\n"
    )


def test_the_example_program_says_its_engine_first_and_its_output_last(work):
    done = python("program.py", work / "out", cwd=ROOT)
    first, *_, last = done.stderr.splitlines()
    assert (
        "embedded" in first and str(work / "out") in last and "\x1b" not in done.stderr and done.stdout == ""
    )
    assert dict(rows("out"))["doesn't"] == "1"


def test_a_terminal_gets_bars(work):
    program = """
        import os, time
        from mapreduce import Items, MapReduce, mapreduce

        def wait(*_):
            print("[bold]as typed")
            while not os.path.exists("go"):
                time.sleep(0.01)

        mapreduce(MapReduce(Items([0]), wait))
    """
    ours, theirs = pty.openpty()
    command = [sys.executable, write("job.py", program)]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"}):
        screen = b""
        while not re.search(rb"map .*0/1 tasks", screen):
            screen += os.read(ours, 4096)
        running = screen
        (work / "go").touch()
        while b"succeeded" not in screen:
            screen += os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert b"[bold]as typed" in screen
    assert running.rfind(b"\x1b[?25l") <= running.rfind(
        b"\x1b[?25h"
    )  # a kill now would leave the cursor shown


def test_task_processes_have_a_fixed_hash_seed_and_load_neither_zmq_nor_rich(work):
    program = """
        import sys
        from mapreduce import Items, MapReduce, mapreduce
        look = lambda *_: [(hash("text"), sorted({"zmq", "rich", "fsspec"} & set(sys.modules)))]
        print(list(mapreduce(MapReduce(Items([0]), look))), look()[0][1])
    """
    first, second = (python(write("job.py", program), env={"PYTHONHASHSEED": seed}).stdout for seed in "12")
    assert first == second and ", [])]" in first


def test_a_glob_that_found_nothing_is_called_an_empty_list(work):
    with pytest.raises(JobFailed, match="The input is an empty list"):
        mapreduce(MapReduce(work.glob("*.txt"), words, add), "inline")


def test_an_unknown_engine_is_an_error_and_not_a_fallback(work):
    with pytest.raises(JobFailed, match="must be local"):
        mapreduce(MapReduce(write("in", "a"), words, add), cluster="spark://host")


def test_a_scratch_folder_may_start_with_a_tilde(work, engine, monkeypatch):
    monkeypatch.setenv("HOME", str(work / "me"))
    mapreduce(MapReduce(Items("a")), engine, scratch="~/tmp")
    assert os.listdir() == ["me"] and os.listdir("me") == ["tmp"]


def test_a_scratch_url_is_refused_where_a_folder_is_needed(work, engine):
    with pytest.raises(JobFailed, match="must be a folder"):
        mapreduce(MapReduce(Items("a")), engine, scratch="s3://bucket/tmp")
    assert os.listdir() == []
