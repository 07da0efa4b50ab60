"""Ctrl-C cancels a job at whatever instant it comes."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from framework.views import JobView
from mapreduce import Items, JobCancelled, MapReduce, get_job, mapreduce, submit
from mapreduce.client.job import Job
from mapreduce.engines.local import LocalEngine
from tests.support.programs import rows, until, write


@pytest.fixture(autouse=True)
def _usual_handler(work):
    yield
    assert signal.signal(signal.SIGINT, signal.default_int_handler) is signal.default_int_handler


def press():
    signal.raise_signal(signal.SIGINT)


def job_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("job-")}


def at_every_instant(run, files):
    """Call `run` again and again, with a SIGINT at each new place in these files where Python could see one.

    Those are the start of a function, and the return from a compiled one. It yields after each.
    """
    tried = set()

    def interrupt_once(frame, event, _):
        place = frame.f_code, frame.f_lineno, event
        if event in ("call", "c_return") and frame.f_code.co_filename.endswith(files) and place not in tried:
            tried.add(place)
            sys.setprofile(None)
            press()

    while True:
        before = len(tried)
        try:
            sys.setprofile(interrupt_once)
            run()
        except KeyboardInterrupt:
            yield
        else:
            assert len(tried) == before, "a Ctrl-C was lost"
            return
        finally:
            sys.setprofile(None)


class Endless(LocalEngine):
    """Its job runs no task, and ends only when it is cancelled."""

    def __init__(self):
        super().__init__(inline=True)
        self.inline = False  # So the job is followed in a thread, though no task process is started.
        self.cancelled = threading.Event()

    def start(self, plan, serve):
        self.view = JobView.at_start(plan)

    def follow(self, show):
        self.cancelled.wait(60)
        return replace(self.view, state="cancelled")

    def cancel(self):
        self.cancelled.set()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Some fall in a finaliser.
@pytest.mark.parametrize("where", ["embedded", "cluster"])
def test_a_job_that_is_being_started_or_waited_for_is_cancelled(where, cluster, monkeypatch):
    def await_end(job, ctrl_c):
        """Wait briefly, so that there is a last instant."""
        real_await_end(job, ctrl_c, 0.001)
        if not ctrl_c.was_pressed:
            sys.setprofile(None)
            job.cancel()

    def run():
        try:
            mapreduce(MapReduce(Items("a"), output_folder="out"), None if on_cluster else Endless())
        except JobCancelled:
            return

    real_await_end, others, instants = Job._await_end, job_threads(), 0
    monkeypatch.setattr(Job, "_await_end", await_end)
    files = "client/job.py", "client/interrupts.py", "client/submission.py", "/threading.py"
    files += ("storage/folder.py", "storage/folder_commit.py")
    if on_cluster := where == "cluster":
        cluster.up(workers=0)
        files = "client/job.py", "engines/cluster.py"
    for _ in at_every_instant(run, files):
        instants += 1
        until(lambda: job_threads() <= others, timeout_s=10)
        assert not os.path.exists("out")
        assert not on_cluster or {job.state for job in cluster.status().jobs} <= {"cancelled"}
    assert instants > 20


def test_an_inline_job_leaves_its_whole_output_or_nothing():
    def run():
        mapreduce(MapReduce(Items("a"), output_folder=f"out-{len(outcomes)}"), "inline")

    outcomes = []
    for _ in at_every_instant(run, ("client/job.py", "client/finalise.py", "framework/driver.py")):
        folder = f"out-{len(outcomes)}"
        outcomes.append(tuple(rows(folder)) if os.path.exists(folder) else None)
    assert set(outcomes) == {None, (("1", "a"),)}


def test_ctrl_c_that_a_finaliser_swallows_still_counts(monkeypatch):
    def items():
        weakref.finalize(set(), press)
        yield "a"

    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)
    with pytest.raises(KeyboardInterrupt):
        mapreduce(MapReduce(Items(items()), output_folder="out"), "inline")
    assert not os.path.exists("out")


def test_a_handler_of_the_programs_that_raises_nothing_cancels_nothing():
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append("it"))
    assert list(mapreduce(MapReduce(Items("a"), lambda *pair: press() or [pair]), "inline")) == [(1, "a")]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    assert heard == ["it"]


def test_a_handlers_own_kind_of_interrupt_reaches_the_program():
    class Abort(KeyboardInterrupt):
        pass

    def abort(*_):
        raise Abort

    signal.signal(signal.SIGINT, abort)
    with pytest.raises(Abort):
        mapreduce(MapReduce(Items("a"), lambda *_: press()), "inline")
    signal.signal(signal.SIGINT, signal.default_int_handler)


async def blocking(run):
    run()


def in_a_pool(run):
    with ThreadPoolExecutor() as pool:
        pool.submit(run).result()


@pytest.mark.parametrize(
    "call",
    [lambda run: asyncio.run(blocking(run)), lambda run: asyncio.run(asyncio.to_thread(run)), in_a_pool],
    ids=["in a coroutine", "from a coroutine", "in a pool"],
)
def test_a_job_is_cancelled_wherever_the_program_waits_for_it(call):
    class Interrupting(Endless):
        def follow(self, show):
            time.sleep(0.05)  # A pool does not wait for a thread that it is still starting.
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            return super().follow(show)

    engine = Interrupting()
    with pytest.raises(KeyboardInterrupt):
        call(lambda: mapreduce(MapReduce(Items("a")), engine))
    assert engine.cancelled.is_set()


def test_ctrl_c_in_wait_cancels_only_a_job_that_this_program_submitted(cluster):
    def interrupted(job):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            job.wait()
        return cluster.job(job.id).state

    cluster.up(workers=0)
    program = "from mapreduce import *; print(submit(MapReduce(Items('a'), output_folder='out')).id)"
    theirs = get_job(subprocess.check_output([sys.executable, "-c", program], text=True).strip())
    assert interrupted(theirs) == "running"
    assert interrupted(submit(MapReduce(Items("a")))) == "cancelled"
    theirs.cancel()


SUBMITTING = """
    import signal, sys, threading, time
    from mapreduce import Items, MapReduce, submit

    def say_when_exiting():
        while not threading._SHUTTING_DOWN:
            time.sleep(0.01)
        print(job.id, flush=True)

    job = submit(MapReduce(Items("a"), lambda *_: signal.pause(), output_folder="out"))
    if sys.argv[1] == "at exit":
        threading.Thread(target=say_when_exiting).start()
    else:
        print(job.id, flush=True)
        while True:
            time.sleep(0.01)
"""


@pytest.mark.parametrize(
    ("engine", "when"),
    [("local", "in its code"), ("local", "at exit"), ("cluster", "in its code")],
    indirect=["engine"],
)
def test_ctrl_c_that_ends_a_program_cancels_the_jobs_that_it_submitted(engine, when, monkeypatch):
    monkeypatch.setenv("MAPREDUCE_CLUSTER", engine)
    arguments = [sys.executable, write("job.py", SUBMITTING), when]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as program:
        try:
            job = program.stdout.readline().strip()
            program.send_signal(signal.SIGINT)
            assert f"Job {job} was cancelled" in program.communicate(timeout=30)[1]
        finally:
            program.kill()
    assert not os.path.exists("out")
